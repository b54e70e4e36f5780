"""Real ClickHouse servers on loopback, alone or as the shards of a cluster."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.error
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path

import pytest
from harness import BUILD, ROOT, environment, kprofctl, wait_for
from scraping import fetch
from wire import Control

SERVER = shutil.which(
    "clickhouse-server", path=f"{BUILD}/servers/usr/sbin:{os.environ['PATH']}:/usr/sbin"
)
SQL = ROOT / "daemon/fleet/schema"
TABLES = ["rollups", "busy", "periods", "names", "sources", "cleared", "nodes", "holes"]

SETTINGS = "insert_distributed_sync=1&output_format_json_quote_64bit_integers=0"
CONFIG = """<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>127.0.0.1</listen_host>
<http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{folder}/data/</path><tmp_path>{folder}/tmp/</tmp_path>
<users_config>users.xml</users_config><default_profile>default</default_profile>
<mark_cache_size>268435456</mark_cache_size><timezone>UTC</timezone>
<remote_servers><kprof>{shards}</kprof></remote_servers>{more}
</yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
USER = """<{0}><password>{1}</password><profile>{2}</profile><quota>default</quota>
<networks><ip>127.0.0.1</ip></networks></{0}>"""
USERS = f"""<yandex>
<profiles>
<default><background_pool_size>2</background_pool_size></default>
<reading><readonly>1</readonly></reading>
</profiles>
<users>
{USER.format("default", "", "default")}
{USER.format("writer", "s3cret: word", "default")}
{USER.format("reader", "letmein", "reading")}
</users>
<quotas><default></default></quotas>
</yandex>"""


class Port:
    """A free port of loopback, which stays ours while the server that uses it is down."""

    def __init__(self):
        self.holder = socket.socket()
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.holder.bind(("127.0.0.1", 0))
        self.number = self.holder.getsockname()[1]


class Server:
    """Its users are default, writer and reader: see USERS."""

    def __init__(self, folder):
        if not SERVER:
            pytest.skip("there is no clickhouse-server; tests/run fetches it")
        self.folder = folder
        self.folder.mkdir(parents=True)
        self.http, self.tcp = Port(), Port()
        self.url = f"http://127.0.0.1:{self.http.number}"
        self.process = None
        self.configure([self])

    def configure(self, shards, more=""):
        config = CONFIG.format(
            http=self.http.number,
            tcp=self.tcp.number,
            folder=self.folder,
            shards="".join(SHARD.format(shard.tcp.number) for shard in shards),
            more=more,
        )
        (self.folder / "config.xml").write_text(config)
        (self.folder / "users.xml").write_text(USERS)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [SERVER, f"--config-file={self.folder}/config.xml"],
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=environment(),
            )
        wait_for(self._answers, "ClickHouse to start", timeout=120)
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return fetch(f"{self.url}/ping")
        except OSError:
            return False

    def kill(self):
        process, self.process = self.process, None
        if process:
            process.kill()
            process.wait()

    def execute(self, sql, encoding="utf-8"):
        """With latin-1, any bytes pass unchanged."""
        try:
            return fetch(f"{self.url}/?{SETTINGS}", encoding, data=sql.encode(encoding))
        except urllib.error.HTTPError as error:
            raise AssertionError(error.read().decode()) from None

    def rows(self, sql):
        """Lists of values, with exact numbers."""
        text = self.execute(f"{sql} FORMAT JSONCompact")
        return json.loads(text, parse_float=Decimal)["data"]

    def value(self, sql):
        return self.rows(sql)[0][0]

    def init(self, *flags):
        kprofctl("fleet", "init", "--clickhouse", self.url, *flags)
        return self

    def empty(self, database="kprof"):
        """Quicker than a new server. On a shard, the database is kprof_shard."""
        for table in [*TABLES, "rollups_by_job"]:
            self.execute(f"TRUNCATE TABLE {database}.{table}")


@contextmanager
def servers(count, kind=Server):
    """Not started yet. They write many small files, which a disk is slow to delete."""
    has_room = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 2**31
    with ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="kprof-test-", dir="/dev/shm" if has_room else None)
        )
        made = [kind(Path(folder) / f"server{number}") for number in range(count)]
        for server in made:
            stack.callback(server.kill)
        yield made


def statements(path):
    lines = [line for line in path.read_text().splitlines() if not line.startswith("--")]
    return [statement for statement in "\n".join(lines).split(";") if statement.strip()]


def start_cluster(shards, *flags):
    """Sets up servers that are not started yet, as cluster.sql says. The first gets the flags."""
    for shard in shards:
        shard.configure(shards)
        shard.start().init(*(flags if shard is shards[0] else ()))
    for shard in shards:
        for statement in statements(SQL / "cluster.sql"):
            shard.execute(statement)
    shards[0].init("--clickhouse", ",".join(shard.url for shard in shards))
    return shards


def wake(daemon):
    """A flush starts a round of sending. No source has this pid, so it does nothing else."""
    with Control(daemon) as control:
        control.ask({"pid": 2**31 - 1}, order={"action": "ACTION_FLUSH"})


def wait_sent(*daemons):
    """Waits until the fleet has all that the daemons have now."""

    def has_caught_up(daemon):
        with Control(daemon) as control:
            waited_ns = time.time_ns() - asked_ns
            if control.ask(status={})[0].daemon.fleet_lag_ns < waited_ns:
                return True
        # On a busy machine a round trip is long, and only a later round settles it.
        if waited_ns > 10**9:
            wake(daemon)
        return False

    asked_ns = time.time_ns()
    # The lag is known only to within a round trip, so the round must begin well after that.
    time.sleep(0.02)
    for daemon in daemons:
        wake(daemon)
    wait_for(lambda: all(map(has_caught_up, daemons)), "the fleet to catch up", timeout=60)
