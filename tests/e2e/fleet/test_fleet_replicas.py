"""Two replicas with a real ZooKeeper, and daemons that know the URLs of both."""

# Sanitizers: none

import json
import shutil
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from clickhouse import Port, servers, statements, wait_sent
from harness import BUILD, kprofctl, wait_for
from sending import Relay, assert_fleet_is_exact, records_in, wait_failing, work
from wire import EPOCH, HOUR, store

pytestmark = pytest.mark.slow

ZOOKEEPER = Path("/usr/share/java/zookeeper.jar")
ZOOKEEPER_CONFIG = """dataDir={folder}
clientPortAddress=127.0.0.1
clientPort={port}
tickTime=3000
forceSync=no
admin.enableServer=false
"""
REPLICA = """<interserver_http_host>127.0.0.1</interserver_http_host>
<interserver_http_port>{port}</interserver_http_port>
<zookeeper><node><host>127.0.0.1</host><port>{zookeeper}</port></node></zookeeper>
<macros><shard>1</shard><replica>{name}</replica></macros>"""
PENDING = "SELECT count() FROM system.replicas WHERE queue_size OR log_pointer < log_max_index"


def is_serving(port):
    try:
        with socket.create_connection(("127.0.0.1", port.number), timeout=2) as probe:
            probe.sendall(b"srvr")
            return b"Mode: standalone" in probe.makefile("rb").read()
    except OSError:
        return False


@pytest.fixture(scope="module")
def replicas():
    if not ZOOKEEPER.exists() or not shutil.which("java"):
        pytest.skip("there is no ZooKeeper; tests/run --all installs it")
    with servers(2) as made:
        folder, port = made[0].folder.parent, Port()
        config = folder / "zoo.cfg"
        config.write_text(ZOOKEEPER_CONFIG.format(folder=folder / "zoo", port=port.number))
        java = ["java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", ZOOKEEPER]
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        with subprocess.Popen([*java, main, config], stdout=subprocess.DEVNULL) as zookeeper:
            try:
                wait_for(lambda: is_serving(port), "ZooKeeper to start", timeout=120)
                for name, replica in enumerate(made):
                    replica.exchange = Port()
                    ports = {"port": replica.exchange.number, "zookeeper": port.number}
                    replica.configure([replica], REPLICA.format(name=name, **ports))
                    replica.start()
                    for statement in statements(BUILD / "daemon/fleet/replicated.sql"):
                        replica.execute(statement)
                made[0].init("--clickhouse", urls_of(made))
                yield made
            finally:
                zookeeper.kill()


@pytest.fixture(autouse=True)
def emptied(replicas):
    replicas[0].empty()
    wait_for(lambda: not any(r.value("SELECT count() FROM kprof.nodes") for r in replicas), "both")


def urls_of(ways):
    return ",".join(way.url for way in ways)


def wait_replicated(replica, records):
    def has_all():
        return records_in(replica) == records and not replica.value(PENDING)

    wait_for(has_all, "the replica to catch up", timeout=60)


def caveats_of(replica):
    answer = kprofctl("query", "--clickhouse", replica.url, "--format", "json").stdout
    return [caveat["code"] for caveat in json.loads(answer)["coverage"]["caveats"]]


def test_a_lagging_replica_gets_only_new_data_and_tells_its_readers(replicas, new_daemon):
    first, second = replicas
    second.execute("SYSTEM STOP FETCHES")
    with closing(Relay(first)) as near, closing(Relay(second)) as far:
        node = new_daemon(clickhouse=urls_of([near, far]), clickhouse_interval="1h").start()
        store(node, work(1), job="sent")
        assert_fleet_is_exact(first, [node], 300)
        assert records_in(second) == 0
        wait_for(lambda: "replica_behind" in caveats_of(second), "the lag to show")
        assert caveats_of(first) == []

        near.fault = lambda _: "refuse"
        store(node, work(2, 20), job="new")
        for _ in range(2):
            wait_sent(node)
        assert f"the replica at {far.url} is behind" in node.log()
        assert second.rows("SELECT DISTINCT job FROM kprof.rollups") == [["new"]]

        second.execute("SYSTEM START FETCHES")
        wait_replicated(second, 320)
        far.inserts.clear()
        assert_fleet_is_exact(second, [node], 320)
        assert {table for table, _ in far.inserts} == {"kprof.nodes"}
        assert "has lost data" not in node.log()
        assert caveats_of(second) == []


def test_replicas_that_have_lost_everything_are_filled_again(replicas, new_daemon):
    node = new_daemon(clickhouse=replicas[0].url).start()
    store(node, work(1), job="a")
    wait_sent(node)
    node.stop()
    replicas[0].empty()
    wait_replicated(replicas[0], 0)
    assert_fleet_is_exact(replicas[0], [node.start()], 300)


def test_init_makes_a_missing_table_replicated_and_adds_columns(replicas, new_daemon):
    shape = """SELECT name, engine_full, columns FROM system.tables ANY LEFT JOIN (SELECT table
    AS name, count() AS columns FROM system.columns WHERE database = 'kprof' GROUP BY table)
    USING name WHERE database = 'kprof' AND name NOT LIKE 'by_job%' ORDER BY name"""
    whole = replicas[0].rows(shape)
    assert all(engine.startswith("Replicated") for _, engine, _ in whole)
    replicas[0].execute("ALTER TABLE kprof.sources DROP COLUMN track_windows")
    for replica in replicas:
        replica.execute("DROP TABLE kprof.cleared")
    wait_failing(new_daemon(clickhouse=urls_of(replicas)).start(), "lacks the table kprof.cleared")
    replicas[0].init("--clickhouse", urls_of(replicas))
    assert [replica.rows(shape) for replica in replicas] == [whole] * 2


def test_the_copy_by_job_is_used_only_once_every_replica_fills_it(replicas, new_daemon):
    for replica in replicas:
        for table in ("by_job_members", "by_job_copied", "by_job_view", "rollups_by_job"):
            replica.execute(f"DROP TABLE kprof.{table}")
    first, second = replicas
    said = kprofctl("fleet", "init", "--clickhouse", urls_of([first, first])).stderr
    assert "the URLs of all replicas" in said
    assert not first.value("EXISTS TABLE kprof.by_job_copied")
    node = new_daemon(clickhouse=second.url).start()
    store(node, work(1), job="a")
    wait_sent(node)
    assert kprofctl("fleet", "init", "--clickhouse", urls_of(replicas)).stderr == ""
    store(node, work(2), job="a")
    wait_sent(node)
    for replica in replicas:
        wait_replicated(replica, 600)
        assert replica.value("EXISTS TABLE kprof.by_job_copied")
        assert_fleet_is_exact(replica, [node], 600)


def test_rows_that_a_new_replica_takes_before_its_init_are_in_every_answer(replicas, new_daemon):
    def ask(job):
        sent = []
        relay.fault = sent.append
        words = ("query", "--job", job, "--clickhouse", relay.url, "--format", "json")
        count = sum(row["count"] for row in json.loads(kprofctl(*words).stdout)["rows"])
        return count, any("FROM kprof.rollups_by_job" in statement for statement in sent)

    first, second = replicas
    # This leaves the tables that replicated.sql makes.
    for (table,) in second.rows("SHOW TABLES FROM kprof LIKE 'by_job%'"):
        second.execute(f"DROP TABLE kprof.{table}")
    node = new_daemon(clickhouse=second.url).start()
    store(node, work(1), job="a")
    wait_sent(node)
    wait_replicated(first, 300)
    with closing(Relay(first)) as relay:
        assert ask("a") == (300, False)
        first.init("--clickhouse", urls_of(replicas))
        wait_for(lambda: ask("a") == (300, True), "the copy to be replicated")


def test_totals_are_exact_across_a_killed_replica(replicas, new_daemon):
    """It is the last test, since ZooKeeper would take half a minute to let the replica back."""
    first, second = replicas
    node = new_daemon(clickhouse=urls_of(replicas)).start()
    store(node, work(1), job="a")
    wait_sent(node)
    wait_replicated(second, 300)
    first.kill()
    store(node, work(2, start=EPOCH + HOUR), job="a")
    assert_fleet_is_exact(second, [node], 600)
    answer = kprofctl("query", "--clickhouse", urls_of(replicas), "--format", "json").stdout
    assert sum(row["count"] for row in json.loads(answer)["rows"]) == 600
