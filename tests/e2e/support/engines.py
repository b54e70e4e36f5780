"""The engines that the fleet's statements must work on: Debian's ClickHouse, and a current one."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from clickhouse import Port, Server, start_cluster
from harness import BUILD, QUICK, ROOT, SANITIZE, environment, wait_for

# chdb adds nothing for a sanitizer to see, and a quick run does not download it.
ENGINES = ["two shards"] + ([] if SANITIZE or QUICK else ["chdb"])
CONFIG = "<clickhouse><users_config>{folder}/users.xml</users_config>{more}</clickhouse>"
USERS = """<clickhouse><profiles><default/></profiles><quotas><default/></quotas>
<roles>{roles}</roles><users><default><password/><networks><ip>127.0.0.1</ip></networks>
<profile>default</profile><quota>default</quota>{grants}</default></users></clickhouse>"""


class CurrentServer(Server):
    """It has no shards, and one user, who may do anything unless it is given a role."""

    def __init__(self, folder):
        if not (BUILD / "chdb/pins").exists():
            pytest.skip("there is no chdb; tests/run --all fetches it")
        self.folder = folder
        self.folder.mkdir(parents=True)
        self.http = Port()
        self.url = f"http://127.0.0.1:{self.http.number}"
        self.process = None
        self.configure()

    def configure(self, settings="", roles=None, role=None):
        """`roles` has each role's GRANT statements, without their TO. The user gets one of them."""
        grants = "<grants>{}</grants>".format
        listed = "".join(
            f"<{name}>{grants(''.join(f'<query>{line}</query>' for line in lines))}</{name}>"
            for name, lines in (roles or {}).items()
        )
        own = grants(f"<query>GRANT {role}</query>") if role else ""
        (self.folder / "users.xml").write_text(USERS.format(roles=listed, grants=own))
        (self.folder / "config.xml").write_text(CONFIG.format(folder=self.folder, more=settings))

    def start(self):
        script = ROOT / "tests/e2e/support/chdb_server.py"
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-B", script, self.folder, str(self.http.number)],
                stderr=log,
                env=environment(PYTHONPATH=BUILD / "chdb"),
            )
        wait_for(self._answers, "chdb to start", timeout=120)
        return self


@contextmanager
def running(engine, folder):
    """Gives the servers of one fleet, with its tables."""
    with ExitStack() as stack:
        if engine == "chdb":
            servers = [CurrentServer(folder / "chdb")]
        else:
            servers = [Server(folder / f"shard{i}") for i in range(2)]
        for server in servers:
            stack.callback(server.kill)
        yield [servers[0].start().init()] if engine == "chdb" else start_cluster(servers)
