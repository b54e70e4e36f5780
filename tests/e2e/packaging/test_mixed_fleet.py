"""Daemons of release 0.1.0 and of this build that send to one ClickHouse, as during a rollout."""

# Sanitizers: none

from functools import partial

import pytest
import releases
import wire
from clickhouse import TABLES, servers, wait_sent
from releases import FREE, assert_answers
from sending import assert_fleet_is_exact, work
from versions import BOTH, NEW, OLD, build_old
from wire import EPOCH, SECOND

# It needs a build of the earlier release.
pytestmark = pytest.mark.slow

QUESTIONS = [
    "query --histogram",
    "query --by host,gpu,job,rank,minute --label team=vision",
    "query --kind memcpy",
    "ranges",
    "overview",
    "diff --base rank=0 --new rank=1",
]
FOREVER = ["--keep-minutes", releases.FOREVER, "--keep-hours", releases.FOREVER]


@pytest.fixture(scope="module")
def running_server():
    build_old()
    with servers(1) as (server,):
        yield server.start()


def init(ctl, server):
    ctl.ctl("fleet", "init", "--clickhouse", server.url, *FOREVER)


def store_rank(daemon, rank):
    when = {"start": EPOCH + rank * SECOND, "duration": 9000}
    others = [
        {"kind": "memcpy", "name": "HtoD", "bytes": 1 << 33, "device": 0, **when},
        {"kind": "range", "name": "step", "self": 700, "metrics": {"loss": 0.5}, **when},
    ]
    gpus = [{"ordinal": i, "index": i, "uuid": f"GPU-{rank}-{i}", "name": "H100"} for i in range(2)]
    who = {"job": "train", "rank": rank, "host": f"n{rank}", "labels": {"team": "vision"}}
    wire.store(daemon, work(rank) + others, gpus, imported=True, **who)


@pytest.fixture
def node(daemon_of, server):
    """Starts a daemon that sends to the server, and stores one rank in it."""

    def start(version, rank):
        daemon = daemon_of(version, clickhouse=server.url, **releases.settings()).start()
        store_rank(daemon, rank)
        return daemon

    return start


@pytest.fixture
def assert_answers_of(daemon_of):
    """Checks that each way of asking gives the rows of one old daemon that holds all ranks."""

    def check(ranks, *ways):
        whole = daemon_of(OLD, **releases.settings()).start()
        for rank in range(ranks):
            store_rank(whole, rank)
        answers = {question: {"rows": whole.rows(*question.split())} for question in QUESTIONS}
        for ask in ways:
            assert_answers(answers, ask, FREE)

    return check


@pytest.mark.parametrize(
    "makers", [[OLD], [NEW], [OLD, NEW], [NEW, OLD]], ids=lambda m: " then ".join(map(str, m))
)
def test_both_daemons_send_and_both_kprofctls_ask(server, node, assert_answers_of, makers):
    for maker in makers:
        init(maker, server)
    daemons = [node(version, rank) for rank, version in enumerate(BOTH)]
    assert_fleet_is_exact(server, daemons, 2 * 302)
    ways = [partial(ctl.ctl, "--clickhouse", server.url) for ctl in BOTH]
    ways += [partial(ctl.ctl, "--dir", d.dir, "--fleet") for ctl in BOTH for d in daemons]
    assert_answers_of(2, *ways)
    for ctl in BOTH:
        status = ctl.rows("--clickhouse", server.url, "status")
        assert sorted((row["rank"], row["records"]) for row in status) == [(0, 302), (1, 302)]


def test_a_rollout_counts_everything_once(server, node, assert_answers_of):
    init(OLD, server)
    daemons = [node(OLD, 0), node(OLD, 1)]
    wait_sent(*daemons)
    # The first node is upgraded with one rank sent, and one that it may not have sent yet.
    store_rank(daemons[0], 2)
    daemons[0].restart_as(NEW)
    assert_fleet_is_exact(server, daemons, 3 * 302)
    init(NEW, server)
    store_rank(daemons[0], 3)
    store_rank(daemons[1], 4)
    assert_fleet_is_exact(server, daemons, 5 * 302)
    assert_answers_of(5, *(partial(ctl.ctl, "--clickhouse", server.url) for ctl in BOTH))
    assert server.value("SELECT uniqExact(node) FROM kprof.nodes") == 2


def test_both_daemons_work_with_tables_that_have_gained_columns(server, node, assert_answers_of):
    init(OLD, server)
    daemons = [node(OLD, 0), node(NEW, 1)]
    wait_sent(*daemons)
    for table in [*TABLES, "settings"]:
        server.execute(f"ALTER TABLE kprof.{table} ADD COLUMN later Int64 DEFAULT -1 AFTER node")
        server.execute(f"ALTER TABLE kprof.{table} ADD COLUMN later_texts Array(String)")
    for ctl in BOTH:
        init(ctl, server)
        ctl.ctl("fleet", "expire", "--clickhouse", server.url)
    for number, daemon in enumerate(daemons):
        store_rank(daemon, 2 + number)
        store_rank(daemon, 4 + number)
    assert_fleet_is_exact(server, daemons, 6 * 302)
    for number, daemon in enumerate(daemons):
        daemon.ctl("clear", "--rank", 4 + number)
    wait_sent(*daemons)
    assert_answers_of(4, *(partial(ctl.ctl, "--clickhouse", server.url) for ctl in BOTH))
    assert server.rows("SELECT DISTINCT later FROM kprof.rollups") == [[-1]]


def test_a_released_daemon_is_listed_as_ignoring_the_fleets_policy(server, node):
    place = ["--clickhouse", server.url]
    init(NEW, server)
    daemon = node(OLD, 0)
    wait_sent(daemon)
    assert "ignored by 1 node" in NEW.ctl("policy", "--trace", "off", *place).stderr
    [row] = NEW.rows("fleet", "nodes", *place)
    assert (row["state"], row["version"], row["fleet_policy"]) == ("current", None, "ignored")
    wait_sent(daemon.restart_as(NEW))
    [row] = NEW.rows("fleet", "nodes", *place)
    assert row["version"] and row["fleet_policy"] == "current"
    assert daemon.json("status")["daemon"]["fleet_policy"] == "off"


def test_the_copy_by_job_follows_what_the_release_sends_clears_and_expires(server, node):
    place = ["--clickhouse", server.url]

    def count():
        old, new = (ctl.rows(*place, "query", "--job", "train", "--by", "job") for ctl in BOTH)
        assert [row["count"] for row in old] == [row["count"] for row in new]
        return sum(row["count"] for row in new)

    def copied(condition):
        return server.value(
            f"SELECT sum(records) FROM kprof.rollups_by_job FINAL WHERE kind = 0 AND {condition}"
        )

    init(OLD, server)
    daemon = node(OLD, 0)
    wait_sent(daemon)
    init(NEW, server)
    init(OLD, server)
    store_rank(daemon, 1)
    wait_sent(daemon)
    assert count() == copied("hourly") == 600

    daemon.ctl("clear", "--rank", 1)
    wait_sent(daemon)
    assert count() == 300
    NEW.ctl("fleet", "expire", *place)
    assert count() == copied("hourly") == 300

    daemon.stop()
    OLD.ctl("fleet", "init", *place, "--keep-hours", "1ms")
    OLD.ctl("fleet", "expire", *place)
    assert (count(), copied("hourly")) == (0, 300)
    NEW.ctl("fleet", "expire", *place)
    assert copied("1") == 0

    # What arrives after its partition was dropped counts again.
    init(NEW, server)
    wait_sent(node(OLD, 2))
    assert count() == 300
