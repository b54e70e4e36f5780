"""`policy --fleet` and `fleet nodes`, with real daemons and a real ClickHouse."""

# Sanitizers: address

import json
import os
import time

import pytest
import wire
from clickhouse import servers, wait_sent
from client import CLIENT, only, start_client
from engines import ENGINES, running
from harness import can_unshare, kprofctl, run, wait_for
from sending import wait_failing, work
from tracing import source
from users import ALICE, ask

ODD_JOB = 'it\'s \\ "é"; DROP TABLE kprof.policy --'


@pytest.fixture(scope="module")
def started():
    with servers(1) as (server,):
        yield server.start()


@pytest.fixture
def server(started):
    started.execute("DROP DATABASE IF EXISTS kprof")
    return started.init()


@pytest.fixture
def node(new_daemon):
    def make(server, name):
        return new_daemon(clickhouse=server.url, clickhouse_interval="1s", node_name=name)

    return make


def on_fleet(server, *words, **options):
    return kprofctl(*words, "--clickhouse", server.url, **options)


def fleet_rows(server, *words):
    return json.loads(on_fleet(server, "--format=json", *words).stdout)["rows"]


def nodes(server):
    return {row["node"]: row for row in fleet_rows(server, "fleet", "nodes")}


def wait_until_all_follow(server, count):
    def states():
        return [row["fleet_policy"] for row in nodes(server).values()]

    wait_for(lambda: states() == ["current"] * count, "the nodes to follow")


def starts_traced(daemon, job):
    env = daemon.env(KPROF_LOG=1, KPROF_JOB=job)
    return "not tracing" not in run(CLIENT, "record", "k", "1", env=env).stderr


@pytest.mark.parametrize("engine", ENGINES)
def test_it_reaches_every_node_and_only_narrows_their_own(engine, folder, node):
    with running(engine, folder) as shards:
        first, last = shards[0], shards[-1]
        a, b = node(first, "a").start(), node(last, "b").start()
        b.ctl("policy", "--trace", "off", "--job", "local")
        program = start_client("record k 1 wait", a.env(KPROF_JOB="running"))
        source(a)

        on_fleet(last, "policy", "--trace", "off")
        wait_for(lambda: source(a)["state"] == "paused", "the kill switch")
        wait_until_all_follow(first, 2)
        assert not starts_traced(b, "new")
        b.ctl("policy", "--trace", "on", "--job", "new")
        assert not starts_traced(b, "new")

        a.ctl("policy", "--fleet", "--trace", "on", "--job", "local", "--job", ODD_JOB)
        wait_until_all_follow(first, 2)
        assert [starts_traced(each, "local") for each in (a, b)] == [True, False]
        assert starts_traced(b, ODD_JOB)
        listed = [(row["origin"], row["trace"], row["job"]) for row in fleet_rows(first, "policy")]
        assert sorted(listed[1:]) == [("fleet", "on", ODD_JOB), ("fleet", "on", "local")]
        assert [row["origin"] for row in b.rows("policy")] == ["node"] * 2 + ["fleet"] * 3
        assert b.json("status")["daemon"]["fleet_policy"].startswith("off; on for job ")

        on_fleet(first, "policy", "--remove")
        wait_for(lambda: a.rows("status", "--job", "running")[0]["state"] == "tracing", "its end")
        program.finish()
        found = nodes(last)
        version = kprofctl("--version").stdout.split()[-1]
        assert {(row["version"], row["error"]) for row in found.values()} == {(version, None)}
        assert found["a"]["policy"] == "on" and "off for job local" in found["b"]["policy"]
        a.stop()
        b.stop()


def test_a_node_keeps_rules_that_the_fleet_has_lost_until_they_are_changed(server, node):
    daemon = node(server, "a").start()
    on_fleet(server, "policy", "--trace", "off")
    wait_until_all_follow(server, 1)
    server.execute("TRUNCATE TABLE kprof.policy")
    daemon.stop()
    assert not starts_traced(daemon, "j")
    wait_sent(daemon.start())
    assert not starts_traced(daemon, "j") and nodes(server)["a"]["fleet_policy"] == "ahead"
    on_fleet(server, "policy", "--remove", "--all")
    wait_until_all_follow(server, 1)
    assert starts_traced(daemon, "j")

    on_fleet(server, "policy", "--trace", "off")
    wait_until_all_follow(server, 1)
    daemon.stop()
    assert nodes(server)["a"]["fleet_policy"] == "current"
    on_fleet(server, "policy", "--trace", "5%")
    assert nodes(server)["a"]["fleet_policy"] == "behind"
    daemon.configure()
    assert daemon.start().rows("policy") == [] and starts_traced(daemon, "j")


def test_a_row_that_is_no_rule_is_an_error_and_sending_goes_on(server, node):
    daemon = node(server, "a").start()
    server.execute("INSERT INTO kprof.policy (rule, set_ns, body) VALUES (1, 1, 'x')")
    assert "rows that are no rules" in on_fleet(server, "policy", status=1).stderr
    wire.store(daemon, work(1), job="j")
    wait_sent(daemon)
    assert fleet_rows(server, "query") and "rows that are no rules" in nodes(server)["a"]["error"]


def test_nodes_shows_the_lag_and_why_a_node_does_not_send(server, node):
    daemon = node(server, "a").start()
    wait_sent(daemon)
    whole = server.execute("SHOW CREATE TABLE kprof.rollups FORMAT TSVRaw")
    server.execute("DROP TABLE kprof.rollups")
    server.execute(whole.replace("job String", "job Array(Array(String))"))
    wire.store(daemon, work(1), job="j")
    wait_failing(daemon, "ClickHouse")
    row = wait_for(lambda: (row := nodes(server)["a"])["error"] and row, "the error")
    assert row["error"] == daemon.json("status")["daemon"]["fleet_error"]
    time.sleep(0.1)
    later = nodes(server)["a"]
    assert later["lag_ns"] >= row["lag_ns"] + 10**8 and later["seen"] == row["seen"]
    assert "1 with an error" in on_fleet(server, "fleet", "nodes").stdout

    server.execute("DROP TABLE kprof.rollups")
    server.init()
    wait_sent(daemon)
    row = nodes(server)["a"]
    assert (row["state"], row["error"]) == ("current", None) and row["last_error_time"]


@pytest.mark.skipif(not can_unshare(), reason="a full disk needs root and namespaces")
def test_a_node_with_a_full_disk_follows_the_kill_switch_and_reports_its_error(server, node):
    daemon = node(server, "a")
    disk = daemon.folder / "disk"
    disk.mkdir()
    daemon.db = disk / "kprof.db"
    mount = f'mount -t tmpfs -o size=16m tmpfs {disk} && exec "$0" "$@"'
    wait_sent(daemon.start(prefix=["unshare", "--mount", "sh", "-c", mount]))
    filler = f"/proc/{daemon.process.pid}/root{disk}/filler"
    run("dd", "if=/dev/zero", f"of={filler}", "bs=1M", status=1)
    program = start_client("distinct names 0 20000 wait", daemon.env())
    wait_for(lambda: daemon.json("status")["daemon"]["write_error"], "the store to fail")
    wait_for(lambda: "full" in (nodes(server)["a"]["error"] or ""), "the error")
    on_fleet(server, "policy", "--trace", "off")
    wait_for((daemon.dir / "ingest/policy").exists, "the kill switch")
    os.unlink(filler)
    program.finish()


def test_tables_and_nodes_of_the_last_release_are_named(server, node):
    now = time.time_ns()
    rows = [(1, "old", now), (2, "gone", now - 3600 * 10**9), (3, "retired", now - 10**15)]
    values = ",".join(f"({key}, '{name}', {ns}, {ns}, 60000000000)" for key, name, ns in rows)
    server.execute(
        f"INSERT INTO kprof.nodes (node, name, seen_ns, complete_ns, interval_ns) VALUES {values}"
    )
    found = [(row["state"], row["version"], row["fleet_policy"]) for row in nodes(server).values()]
    assert found == [("missing", None, "ignored"), ("current", None, "ignored")]
    assert "ignored by 2 nodes" in on_fleet(server, "policy", "--trace", "off").stderr

    server.execute("DROP TABLE kprof.policy")
    server.execute("ALTER TABLE kprof.nodes DROP COLUMN policy, DROP COLUMN last_error_ns")
    wait_sent(node(server, "new").start())
    assert nodes(server)["new"]["fleet_policy"] is None
    for words in ["fleet", "nodes"], ["policy", "--trace", "off"]:
        result = on_fleet(server, *words, status=None)
        assert "run 'kprofctl fleet init'" in result.stdout + result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")
def test_only_administrators_change_it(server, node, folder):
    with pytest.raises(wire.RefusedError, match="only an administrator"):
        ask(ALICE, node(server, "a").start(), fleet=True, policy={"share": 0})
    (folder / "reader").write_text("reader:letmein")
    as_reader = ["policy", "--clickhouse-credentials", folder / "reader"]
    on_fleet(server, *as_reader, "--trace", "off", status=1)
    assert "The fleet has no rule" in on_fleet(server, *as_reader).stdout
    on_fleet(server, "policy", "--trace", "1%")
    assert only(fleet_rows(server, *as_reader))["percent"] == 1
