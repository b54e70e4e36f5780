"""A window passes over the programs that ended before it, and still tells of those that did not."""

# Sanitizers: none

import json
import sqlite3
from contextlib import closing

import pytest
from folding import value
from harness import kprofctl, wait_for
from releases import wait_until_all_left
from scraping import Page
from wire import EPOCH, HOUR, MINUTE, Control, Source, common, control, ingest

NOON = EPOCH + 9 * HOUR


def state(time_ns, which=common.STATE_PAUSED):
    return ingest.StateChange(time_ns=time_ns, state=which)


def kill(daemon, job, start, duration=1000, rank=0, **notes):
    with Source(daemon, job=job, rank=rank) as source:
        source.flush([{"start": start, "duration": duration, "device": 0}], **notes)


def counts(*communicators, issued=5):
    return [
        common.Communicator(id=each, issued=issued, last_ns=EPOCH, size=2) for each in communicators
    ]


@pytest.fixture
def node(daemon):
    """Each process was last heard of at the hour that its rank gives, counted from EPOCH."""
    kill(daemon, "early", EPOCH, rank=1, states=[state(EPOCH + MINUTE)], communicators=counts(7))
    kill(daemon, "paused", EPOCH, rank=10, states=[state(EPOCH + MINUTE)])
    kill(daemon, "late", NOON + MINUTE, rank=10)
    kill(daemon, "long", EPOCH, duration=10 * HOUR, rank=11)
    # These two clocks were ahead, so the gaps are later than their sources.
    gap = [state(NOON), state(NOON + MINUTE, common.STATE_TRACING)]
    kill(daemon, "closed gap", EPOCH, rank=1, states=gap)
    kill(daemon, "open gap", EPOCH, rank=1, states=[state(NOON + MINUTE)])
    kill(daemon, "hung", EPOCH, rank=10, communicators=counts(1))
    kill(daemon, "hung", EPOCH, rank=2, communicators=counts(1, 2))
    kill(daemon, "hung", EPOCH, rank=1, communicators=counts(2, issued=4))
    Source(daemon, job="clean", rank=1).finish([{"start": EPOCH, "duration": 1, "device": 0}])
    wait_until_all_left(daemon)
    ranks = [rank for _, rank in sources(daemon)]
    daemon.stop()
    with closing(sqlite3.connect(daemon.db)) as db, db:
        for source, rank in enumerate(ranks, 1):
            db.execute(
                "UPDATE sources SET hello_ns = ?, heard_ns = ? WHERE id = ?",
                (EPOCH, EPOCH + rank * HOUR, source),
            )
    return daemon


def sources(daemon, **wanted):
    """Gives the job and rank of each source, in the order of their hellos."""
    with Control(daemon) as client:
        replies = client.ask(status=control.StatusRequest(**wanted))
    return [(each.source.job, each.source.rank) for reply in replies for each in reply.sources]


def ask(db, *command):
    return json.loads(kprofctl("--db", db, "--format", "json", *command).stdout)


def test_answers_equal_those_that_read_every_source(node):
    # A file of version 2 has no index, and is read as it is.
    plain = node.folder / "plain.db"
    plain.write_bytes(node.db.read_bytes())
    with closing(sqlite3.connect(plain)) as db:
        db.execute("PRAGMA user_version = 2")
    for since in (EPOCH + 30 * MINUTE, NOON, NOON + 90 * MINUTE, NOON + 24 * HOUR):
        window = ("--since", str(since // 10**9))
        for command in ("query", "overview", "steps", "jobs", "explain"):
            assert ask(node.db, command, *window) == ask(plain, command, *window), command
        assert ask(node.db, "hang", *window)["rows"] == ask(plain, "hang", *window)["rows"]

    window = ("--since", str(NOON // 10**9))
    coverage = ask(node.db, "query", *window)["coverage"]
    assert (coverage["sources"], coverage["incomplete"]) == (6, 4)
    assert sorted(gap["job"] for gap in coverage["gaps"]) == ["closed gap", "open gap", "paused"]
    assert [row["rank"] for row in ask(node.db, "hang", *window)["rows"] if row["suspect"]] == [1]


def test_a_status_since_a_time_has_the_ranks_that_died_before_it(node):
    found = sources(node.start(), since_ns=NOON)
    assert found == [("paused", 10), ("late", 10), ("long", 11), *(("hung", r) for r in (10, 2, 1))]
    assert sources(node, since_ns=2**64 - 1) == []


def test_the_counts_of_sources_follow_exits_kills_and_clearing(new_daemon):
    daemon = new_daemon(metrics="127.0.0.1:0").start()

    def check(*expected):
        states = ("tracing", "finished", "incomplete")
        wait_for(
            lambda: tuple(Page(daemon).sum("kprof_sources", state=s) for s in states) == expected,
            f"the counts {expected}",
        )

    with Source(daemon, job="a") as running:
        running.flush()
        for job in "aab":
            kill(daemon, job, EPOCH)
            Source(daemon, job=job).finish()
        check(1, 3, 3)
        daemon.ctl("clear", "--job", "a")
        wait_for(lambda: value(daemon, "SELECT count(*) FROM sources") == 3, "the deletion")
        check(1, 1, 1)
