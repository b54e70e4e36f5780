"""What one ClickHouse server gets from daemons, whatever happens on the way."""

import shutil
import time
import zlib
from collections import Counter

import pytest
from clickhouse import servers, wait_sent, wake
from folding import expire, fold, value
from harness import wait_for
from scraping import Page, gpu
from sending import (
    Relay,
    assert_fleet_is_exact,
    fleet_status,
    fleet_totals,
    node_totals,
    records_in,
    wait_failing,
    work,
)
from wire import EPOCH, HOUR, MINUTE, SECOND, Source, common, control, store

DAY = 24 * HOUR


@pytest.fixture(scope="module")
def running_server():
    with servers(1) as (server,):
        yield server.start().init()


@pytest.fixture
def server(running_server):
    running_server.empty()
    return running_server


@pytest.fixture
def relay(server):
    made = Relay(server)
    yield made
    made.close()


@pytest.fixture
def node(relay, new_daemon):
    """It sends through the relay, and keeps those settings when a test changes others."""
    daemon = new_daemon()
    configure = daemon.configure
    fixed = {"clickhouse": relay.url, "clickhouse_interval": "1s", "metrics": "127.0.0.1:0"}
    daemon.configure = lambda **settings: configure(**{**fixed, **settings})
    daemon.configure()
    wait_sent(daemon.start())
    return daemon


def cut_off(relay, node):
    relay.fault = lambda _: "refuse"
    wait_failing(node, "cannot reach ClickHouse")


def mend(relay):
    relay.fault = lambda _: None


def test_the_tables_hold_all_that_a_source_has_told(server, node):
    source = Source(node, job="train", rank=3, labels={"team": "a=b"})
    source.send(
        [
            {"name": "_Z4stepv", "start": EPOCH, "duration": 0, "device": 0},
            {"name": "_Z4stepv", "start": EPOCH + 10, "duration": 1024, "device": 0},
            {"kind": "memcpy", "name": "Memcpy HtoD", "start": EPOCH, "duration": 7, "bytes": 64},
        ],
        devices=[common.Device(**gpu(0))],
        losses=[{"time_ns": EPOCH, "cause": "LOSS_CUPTI", "count": 5}],
        states=[{"time_ns": EPOCH + SECOND, "state": "STATE_PAUSED"}],
    )
    host = {"kind": "range", "name": "load", "category": "io", "start": EPOCH, "duration": 9}
    source.flush([{**host, "self": 4, "metrics": {"faults": 2.5}}])
    wait_sent(node)
    assert server.rows("SELECT connected, finished FROM kprof.sources FINAL") == [[1, 0]]
    source.finish()
    wait_sent(node)

    assert server.rows(
        "SELECT name, raw_name, category, job, rank, device, gpu_uuid, records, total_ns, m2,"
        " buckets, bytes, self_ns, metric_names, metric_sums FROM kprof.rollups FINAL"
        " ANY LEFT JOIN kprof.names USING kernel WHERE hourly = 1 ORDER BY name"
    ) == [
        ["Memcpy HtoD", "", "", "train", 3, -1, "", 1, 7, 0, [90], 64, 0, [], []],
        ["load", "", "io", "train", 3, -1, "", 1, 9, 0, [102], 0, 4, ["faults"], [2.5]],
        [
            *["step()", "_Z4stepv", "", "train", 3, 0, gpu(0)["uuid"]],
            *[2, 1024, 2 * 512**2, [0, 321], 0, 0, [], []],
        ],
    ]
    assert server.rows("SELECT losses FROM kprof.periods FINAL") == [[[0, 5, 0, 0]]] * 2
    [[*facts, status]] = server.rows(
        "SELECT connected, finished, labels, gap_states, gap_windows, hex(status)"
        " FROM kprof.sources FINAL"
    )
    assert facts == [0, 1, ["team=a=b"], [common.STATE_PAUSED], [[EPOCH + SECOND, 0]]]
    status = control.SourceStatus.FromString(bytes.fromhex(status))
    assert (status.state, status.records, status.losses) == ("finished", 4, [0, 5, 0, 0])


def test_late_records_add_up_and_only_what_changed_is_sent_compressed(server, relay, node):
    def rollup_bytes():
        bodies = [body for table, body in relay.inserts if table == "kprof.rollups"]
        relay.inserts.clear()
        return sum(map(len, bodies)), sum(len(zlib.decompress(body)) for body in bodies)

    source = Source(node, job="a").flush(work(1, 3000, seconds=3600))
    assert_fleet_is_exact(server, [node], 3000)
    packed, plain = rollup_bytes()
    assert packed < plain / 3
    wait_sent(node)
    assert rollup_bytes() == (0, 0)
    source.finish(work(2, 1))
    assert_fleet_is_exact(server, [node], 3001)
    assert 0 < rollup_bytes()[1] < plain / 50


def test_a_record_that_comes_after_its_hour_expired_on_the_node_is_added(server, node):
    source = Source(node, job="a").flush(work(1))
    wait_sent(node)
    expire(node, "hours")
    source.finish(work(1))
    wait_sent(node)
    assert records_in(server, hourly=0) == records_in(server) == 600
    assert fleet_status(node)["fleet_expired_records"] == 0


@pytest.mark.parametrize("fault", ["lose", "cut"])
def test_totals_are_exact_whichever_insert_fails(server, relay, node, fault):
    """Each table's insert fails once, and the rows change before they are sent again."""
    source = Source(node, job="a")
    tables = ["sources", "names", "periods", "rollups", "busy", "nodes"]
    failed = []

    def break_next(statement):
        if tables and statement.startswith(f"INSERT INTO kprof.{tables[0]} "):
            source.flush(work(len(tables)))
            failed.append(tables.pop(0))
            wake(node)
            return fault
        return None

    relay.fault = break_next
    wake(node)
    wait_for(lambda: len(failed) == 6, "each insert to fail")
    assert_fleet_is_exact(server, [node], 1800)


def test_a_backlog_of_many_pages_and_partitions_arrives_whole(server, relay, node):
    cut_off(relay, node)
    # More days than one page may span, and more names in one minute than fit one.
    days = [{"start": EPOCH - day * DAY, "duration": day, "device": 0} for day in range(1, 36)]
    names = [{"name": f"k{i:0>4000}", "start": EPOCH + i, "duration": 1} for i in range(600)]
    store(node, days, job="days")
    store(node, names, job="names")
    mend(relay)
    assert_fleet_is_exact(server, [node], 635)
    pages = [len(zlib.decompress(body)) for table, body in relay.inserts if table == "kprof.names"]
    assert max(pages) < 4.1 * 2**20 < sum(pages)
    node.ctl("clear", "--job", "days")
    assert_fleet_is_exact(server, [node], 600)


def test_what_expires_unsent_is_counted_and_shown(server, relay, node):
    source = Source(node, job="a").flush(work(1, 100))
    wait_sent(node)
    cut_off(relay, node)
    source.finish(work(2, 30) + work(3, 7, start=EPOCH + HOUR))
    expire(node, "hours")
    wait_for(lambda: fleet_status(node)["fleet_expired_records"] == 37, "the count")
    assert "lacks up to 37 records that expired here" in node.ctl("status").stdout
    assert Page(node).sum("kprof_fleet_expired_records_total") == 37

    node.kill()
    mend(relay)
    wait_sent(node.start())
    assert records_in(server) == 100
    assert fleet_status(node)["fleet_expired_records"] == 37
    assert server.rows(
        "SELECT cause, from_ns, until_ns, records FROM kprof.holes FINAL ORDER BY from_ns"
    ) == [["unsent", EPOCH, EPOCH + HOUR, 30], ["unsent", EPOCH + HOUR, EPOCH + 2 * HOUR, 7]]


def test_an_hour_says_so_if_its_minutes_expired_unsent(server, relay, node):
    store(node, work(1), job="sent")
    wait_sent(node)
    cut_off(relay, node)
    store(node, work(2), job="unsent")
    expire(node, "minutes")
    mend(relay)
    wait_sent(node)
    assert fleet_totals(server, "hour") == node_totals([node], "hour")
    assert records_in(server, hourly=0) == 300
    assert fleet_status(node)["fleet_expired_records"] == 0
    assert server.rows(
        "SELECT job, lacks_minutes FROM kprof.periods FINAL ANY LEFT JOIN kprof.sources"
        " USING source WHERE hourly = 1 AND first_ns < until_ns ORDER BY job"
    ) == [["sent", 0], ["unsent", 1]]


def test_clear_reaches_the_fleet_even_across_an_outage_and_a_restart(server, relay, node):
    store(node, work(1), job="kept")
    store(node, [], job="secret")
    store(node, work(2), job="secret", labels={"secret": "too"})
    wait_sent(node)
    cut_off(relay, node)
    node.ctl("clear", "--job", "secret")
    wait_for(lambda: value(node, "SELECT count(*) FROM sources") == 1, "the deletion")
    node.kill()
    mend(relay)
    assert_fleet_is_exact(server, [node.start()], 300)
    for table in ("rollups", "sources"):
        jobs = server.rows(f"SELECT DISTINCT job FROM kprof.{table} FINAL ORDER BY job")
        assert jobs == [[""], ["kept"]]
    assert server.value("SELECT count() FROM kprof.cleared FINAL") == 2


def test_a_program_that_is_cleared_while_it_runs_goes_on_in_the_fleet(server, relay, node):
    source = Source(node, job="a").flush(work(1))
    wait_sent(node)
    relay.fault = lambda statement: "refuse" if "SELECT node, source" in statement else None
    node.ctl("clear", "--all")
    source.finish(work(1, 20))
    wait_failing(node)
    wait_for(lambda: records_in(server) == 320, "new data to pass the erasure that fails")
    mend(relay)
    assert_fleet_is_exact(server, [node], 20)


def test_a_gpu_that_is_described_late_is_put_right(server, node):
    source = Source(node, job="a").flush(work(1))
    wait_sent(node)
    source.finish(devices=[common.Device(**gpu(number)) for number in (0, 1)])
    assert_fleet_is_exact(server, [node], 300)
    uuids = server.rows("SELECT DISTINCT gpu_uuid FROM kprof.rollups FINAL ORDER BY gpu_uuid")
    assert uuids == [[gpu(0)["uuid"]], [gpu(1)["uuid"]]]


def test_a_damaged_rollup_is_left_out_and_its_period_goes_on_saying_so(server, relay, node):
    cut_off(relay, node)
    source = Source(node, job="a").flush([{"name": "lost", "start": EPOCH, "duration": 1}])
    fold(node)
    value(node, "UPDATE rollups SET data = randomblob(length(data))")
    mend(relay)
    wait_sent(node)
    source.finish(work(1, 10, seconds=60))
    wait_sent(node)
    assert records_in(server) == 10
    assert server.rows("SELECT damaged FROM kprof.periods FINAL") == [[1], [1]]


def test_a_store_that_is_rebuilt_stays_one_node_and_counts_nothing_twice(server, relay, node):
    source = Source(node, job="a").flush(work(1))
    wait_sent(node)
    value(node, "UPDATE names SET kind = 99 WHERE id = 1")
    assert sum(row["count"] for row in node.rows("query")) == 300
    assert "was damaged" in node.log()
    source.finish(work(2))
    wait_sent(node)
    node.stop()
    wait_sent(node.start())
    assert records_in(server) == records_in(server, hourly=0) == 600
    assert server.value("SELECT uniqExact(node) FROM kprof.nodes") == 1


def test_a_source_goes_on_in_the_fleet_when_its_store_is_removed(server, relay, node):
    source = Source(node, job="a").flush(work(1))
    wait_sent(node)
    node.db.unlink()
    source.finish(work(2))
    wait_sent(node)
    assert records_in(server) == 600


def test_a_fleet_that_has_lost_everything_is_filled_again(server, relay, node):
    store(node, work(1), job="a")
    wait_sent(node)
    node.stop()
    server.empty()
    assert_fleet_is_exact(server, [node.start()], 300)
    assert server.value("SELECT count() FROM kprof.sources FINAL") == 1
    assert "the fleet has lost data of this node" in node.log()


def test_rows_that_the_server_confirmed_and_lost_in_a_crash_are_sent_again(server, relay, node):
    store(node, work(1), job="a")
    wait_sent(node)
    cut_off(relay, node)
    server.execute("TRUNCATE TABLE kprof.rollups")
    mend(relay)
    assert_fleet_is_exact(server, [node], 300)


def test_a_server_that_hangs_holds_up_neither_ingest_nor_the_end(server, relay, node):
    hung = []
    relay.fault = lambda statement: hung.append(statement) or "hang"
    wait_for(lambda: hung, "a request to hang")
    since = time.monotonic()
    store(node, work(1), job="a")
    assert sum(row["count"] for row in node.rows("query")) == 300
    waited = time.monotonic() - since
    assert fleet_status(node)["fleet_lag_ns"] > waited * SECOND
    assert Page(node).sum("kprof_fleet_lag_seconds") > waited
    node.stop()
    assert time.monotonic() - since < 30
    mend(relay)
    assert_fleet_is_exact(server, [node.start()], 300)


def test_an_outage_shows_in_status_and_metrics_and_once_in_the_log(server, relay, node):
    assert Page(node).select("kprof_fleet_failing") == [({}, 0)]
    store(node, work(1), job="a")
    wait_sent(node)
    cut_off(relay, node)
    down_ns = time.time_ns()
    refused = Counter()
    relay.fault = lambda _: refused.update("x") or "refuse"
    wait_for(lambda: refused["x"] >= 2, "more attempts")
    assert Page(node).sum("kprof_fleet_failing") == 1
    assert f"fleet fails: cannot reach ClickHouse at {relay.url}" in node.ctl("status").stdout
    assert node.log().count("cannot send to the fleet") == 1

    node.kill()
    wait_failing(node.start())
    assert time.time_ns() - down_ns < fleet_status(node)["fleet_lag_ns"] < 5 * MINUTE
    mend(relay)
    wait_sent(node)
    assert fleet_status(node)["fleet_error"] is None
    assert "sending to the fleet again" in node.log()


def test_a_reply_that_is_not_from_clickhouse_confirms_nothing(server, relay, node):
    relay.fault = lambda statement: "page" if "INTO kprof.rollups" in statement else None
    store(node, work(1), job="a")
    wait_failing(node, "is not what ClickHouse gives")
    mend(relay)
    assert_fleet_is_exact(server, [node], 300)


def test_a_daemon_that_stops_sends_the_rest_and_reports_that_it_stopped(server, new_daemon):
    daemon = new_daemon(clickhouse=server.url, clickhouse_interval="1h", node_name="n7").start()
    wait_sent(daemon)
    store(daemon, work(1), job="a")
    daemon.stop()
    assert records_in(server) == 300
    assert server.rows("SELECT name, stopped FROM kprof.nodes FINAL") == [["n7", 1]]


def test_a_copy_of_a_store_that_is_in_use_sends_nothing(server, node, new_daemon):
    node.stop()
    twin = new_daemon(clickhouse=server.url, node_name="twin")
    shutil.copy(node.db, twin.db)
    wait_sent(node.start())
    store(twin.start(), work(1), job="a")
    wait_failing(twin, "sends from a copy of this store")
    assert records_in(server) == 0


def test_a_store_that_went_back_to_a_backup_overwrites_nothing(server, node):
    node.stop()
    backup = node.db.read_bytes()
    store(node.start(), work(1), job="forgotten")
    node.stop()
    node.db.write_bytes(backup)
    store(node.start(), work(1, 200), job="new")
    wait_sent(node)
    assert server.rows(
        "SELECT job, sum(records) FROM kprof.rollups FINAL WHERE hourly GROUP BY job ORDER BY job"
    ) == [["forgotten", 300], ["new", 200]]


def test_an_hour_whose_losses_expire_unsent_is_in_doubt_as_a_whole(server, relay, node):
    source = Source(node, job="a").flush(work(1))
    wait_sent(node)
    cut_off(relay, node)
    source.finish(losses=[{"time_ns": EPOCH, "cause": "LOSS_CUPTI", "count": 5}])
    expire(node, "hours")
    mend(relay)
    wait_sent(node)
    [[from_ns, records]] = server.rows("SELECT from_ns, records FROM kprof.holes FINAL")
    assert (from_ns, records) == (EPOCH, 300 + 5)
