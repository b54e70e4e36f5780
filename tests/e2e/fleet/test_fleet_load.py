"""A server that pushes back, limits what may be dropped, or is one of several."""

# Sanitizers: none

import shlex
import time
from contextlib import closing

import pytest
from clickhouse import Port, servers, wait_sent
from harness import kprofctl, wait_for
from sending import Relay, assert_fleet_is_exact, fleet_status, records_in, wait_failing, work
from wire import EPOCH, HOUR, MINUTE, Source, store

TINY_DROPS = "<max_partition_size_to_drop>100</max_partition_size_to_drop>"


@pytest.fixture(scope="module")
def running_server():
    with servers(1) as (server,):
        server.configure([server], TINY_DROPS)
        yield server.start()


@pytest.fixture
def server(server):
    return server.init()


@pytest.fixture
def relay(server):
    with closing(Relay(server)) as made:
        yield made


def test_too_many_parts_slows_the_inserts_and_not_the_checks(server, relay, new_daemon):
    create = server.value("SHOW CREATE TABLE kprof.rollups")
    server.execute("DROP TABLE kprof.rollups")
    server.execute(f"{create}, parts_to_delay_insert = 1, parts_to_throw_insert = 1")
    node = new_daemon(clickhouse=relay.url, clickhouse_interval="1s").start()
    source = Source(node, job="a").flush(work(1))
    wait_sent(node)
    assert "async_insert" not in relay.settings

    checks, tries = [], []

    def note_time(statement):
        if "system.columns" in statement:
            checks.append(time.monotonic())
        if "INTO kprof.rollups" in statement:
            tries.append(time.monotonic())

    relay.fault = note_time
    source.finish(work(2))
    wait_for(lambda: len(tries) >= 3, "three rounds", timeout=120)
    assert "is overloaded" in fleet_status(node)["fleet_error"]
    assert "Too many parts" in fleet_status(node)["fleet_error"]
    assert tries[1] - tries[0] > 1.7 and tries[2] - tries[1] > 3.7
    # Each round has one check. Any more came while the node was waiting.
    wait_for(lambda: sum(check > tries[0] for check in checks) > len(tries), "a check", timeout=120)

    node.stop()
    server.execute("DROP TABLE kprof.rollups")
    assert_fleet_is_exact(server.init(), [node.start()], 600)


def test_a_node_waits_while_the_server_has_many_parts_to_merge(server, relay, new_daemon):
    server.execute("SYSTEM STOP MERGES kprof.cleared")
    for source in range(100):
        server.execute(f"INSERT INTO kprof.cleared VALUES (0, {source})")
    assert (
        server.value("SELECT count() FROM system.parts WHERE active AND table = 'cleared'") == 100
    )
    checks = []
    relay.fault = lambda statement: checks.append(1) if "system.parts" in statement else None
    started = time.monotonic()
    node = new_daemon(clickhouse=relay.url, clickhouse_interval="1s").start()
    store(node, work(1), job="a")
    wait_for(lambda: len(checks) >= 3, "three checks", timeout=120)
    # It waits for seven intervals at most, which a busy machine may have used up.
    assert relay.inserts == [] or time.monotonic() - started > 7
    assert "sending waits for its merges" in node.log()
    server.execute("TRUNCATE TABLE kprof.cleared")
    wait_for(lambda: records_in(server) == 300, "the records", timeout=120)


@pytest.mark.parametrize(
    "reply", [(429, "Slow down"), (500, "Code: 202. DB::Exception: Too many simultaneous queries")]
)
def test_other_refusals_count_as_overload(relay, new_daemon, reply):
    relay.fault = lambda _: reply
    wait_failing(new_daemon(clickhouse=relay.url).start(), "is overloaded")


def test_a_node_of_a_large_fleet_reports_its_longer_interval(server, new_daemon):
    server.execute(
        "INSERT INTO kprof.nodes (node, seen_ns)"
        f" SELECT number, if(number < 250, {time.time_ns()}, 1) FROM numbers(1000)"
    )
    wait_sent(new_daemon(clickhouse=server.url, node_name="n").start())
    assert server.value("SELECT interval_ns FROM kprof.nodes FINAL WHERE name = 'n'") == 2 * MINUTE


def test_the_next_url_is_used_when_one_fails(server, relay, new_daemon):
    down = Port()
    nowhere = f"http://127.0.0.1:{down.number}"
    node = new_daemon(clickhouse=f"{nowhere}, {relay.url}").start()
    store(node, work(1), job="a")
    assert_fleet_is_exact(server, [node], 300)
    assert sum(row["count"] for row in node.rows("query", "--fleet")) == 300
    assert "cannot send" not in node.log()
    relay.fault = lambda _: "refuse"
    wait_failing(node, "all 2 servers have failed")

    both = ["--clickhouse", f"{nowhere},{server.url}"]
    server.execute("DROP TABLE kprof.busy")
    assert nowhere in kprofctl("fleet", "init", *both, status=1).stderr
    assert server.rows("EXISTS TABLE kprof.busy") == [[1]]
    for bad in (f"{server.url},", f"{server.url},host:1", f"{server.url},http://me:pw@127.0.0.1"):
        assert "must be a URL" in kprofctl("query", "--clickhouse", bad, status=2).stderr


def test_a_server_that_restarted_between_rounds_gets_the_last_again(server, new_daemon):
    node = new_daemon(clickhouse=server.url, clickhouse_interval="1h").start()
    store(node, work(1), job="a")
    wait_sent(node)
    server.execute("DROP TABLE kprof.rollups")
    # The server counts its uptime in whole seconds.
    time.sleep(2)
    server.init().kill()
    assert_fleet_is_exact(server.start(), [node], 300)


def test_a_partition_above_the_limit_on_drops_expires_all_the_same(server, new_daemon):
    node = new_daemon(clickhouse=server.url).start()
    store(node, work(1), job="a")
    node.stop()
    partition = server.value("SELECT any(partition) FROM system.parts WHERE table = 'rollups'")
    with pytest.raises(AssertionError, match="Code: 359"):
        server.execute(f"ALTER TABLE kprof.rollups DROP PARTITION {partition}")

    def wait_empty(tables, condition):
        counts = [f"SELECT count() FROM kprof.{table} WHERE {condition}" for table in tables]
        wait_for(lambda: not any(map(server.value, counts)), "the rows to be deleted")

    server.init("--keep-minutes", "1ms")
    assert "Dropped 1 old" in kprofctl("fleet", "expire", "--clickhouse", server.url).stdout
    wait_empty(["rollups", "busy", "periods"], "hourly = 0")
    assert records_in(server) == 300
    server.init("--keep-hours", "1ms")
    kprofctl("fleet", "expire", "--clickhouse", server.url)
    wait_empty(["rollups", "busy", "periods", "names"], "1")


def test_a_need_for_records_names_the_nodes_and_a_command_that_works_there(server, new_daemon):
    nodes = {name: new_daemon(clickhouse=server.url, node_name=name).start() for name in "abc"}
    store(nodes["a"], work(1), job="it's mine")
    store(nodes["b"], work(2), job="other")
    store(nodes["c"], work(3, start=EPOCH + 2 * HOUR), job="it's mine")
    wait_sent(*nodes.values())
    early = ["--until", (EPOCH + HOUR) // 10**9]
    for words, names in [
        (["query", "--exact", "--job", "it's mine"], "a, c"),
        (["query", "--by", "stream", *early], "a, b"),
        (["overview", "--kernel", "gemm", "--job", "it's mine", *early], "a"),
        (["trace", "--limit", 3], "a, b, c"),
    ]:
        words += ["--format", "csv"]
        refusal, advice = nodes["b"].ctl(*words, "--fleet", status=2).stderr.splitlines()
        assert refusal.endswith(f"the records are on {names}")
        program, *command = shlex.split(advice.partition("run this on the node: ")[2])
        assert program == "kprofctl"
        assert nodes["a"].ctl(*command).stdout == nodes["a"].ctl(*words).stdout

    timeline = nodes["a"].folder / "timeline.json"
    words = ["export", "-o", timeline, "--job", "it's mine", "--kernel", "gemm"]
    refusal, advice = nodes["b"].ctl(*words, "--fleet", status=2).stderr.splitlines()
    assert refusal.endswith("the records are on a, c")
    assert not list(timeline.parent.glob("timeline*"))
    nodes["a"].ctl(*shlex.split(advice.partition("run this on the node: kprofctl")[2]))
    assert "gemm" in timeline.read_text()

    direct = kprofctl("trace", "--job", "none", "--clickhouse", server.url, status=2).stderr
    assert "No node has reported" in direct and direct.endswith("kprofctl trace --job none\n")
