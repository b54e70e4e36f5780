"""A store that the daemon of release 0.1.0 has just written, under this build, and the reverse."""

# Sanitizers: none

from functools import partial

import pytest
import releases
import wire
from client import counts
from folding import fold, value
from harness import run, wait_for
from releases import assert_answers, assert_kept
from sending import work
from step_streams import in_a_row, made_up_step, stored_steps
from versions import BOTH, NEW, OLD
from wire import EPOCH, MINUTE, SECOND

# It needs a build of the earlier release.
pytestmark = pytest.mark.slow

QUESTIONS = [
    "status",
    "query --histogram",
    "query --exact --by kernel,job",
    "query --by minute,gpu",
    "query --by hour,rank --kind memcpy",
    "ranges",
    "trace --limit 1000",
    "trace --kind range",
    "trace --kind launch",
    "overview",
    "diff --base rank=0 --new rank=1",
]


def store_rank(daemon, rank):
    """Stores 300 kernels, some of them in graphs, and one record of each other family."""
    kernels = [{**record, "graph": i % 3 or None} for i, record in enumerate(work(rank))]
    when = {"start": EPOCH + MINUTE + rank * SECOND, "duration": 9000}
    others = [
        {"kind": "memcpy", "name": "HtoD", "bytes": 1 << 33, "device": 0, **when},
        {"kind": "range", "name": "step", "self": 700, "metrics": {"loss": 0.5}, **when},
        {"kind": "launch", "name": "cudaLaunchKernel", "correlation": 4, **when},
    ]
    wire.store(daemon, kernels + others, job="train", rank=rank, imported=True)


def old_answers(daemon):
    return {question: daemon.json(*question.split()) for question in QUESTIONS}


@pytest.fixture
def old(daemon_of):
    """An old daemon with one rank in its rollups, and one only in its blocks."""
    daemon = daemon_of(OLD, **releases.settings()).start()
    store_rank(daemon, 0)
    fold(daemon)
    store_rank(daemon, 1)
    assert sum(counts(daemon).values()) == 600
    return daemon


def content(daemon):
    """The bytes of the file and of its write-ahead log, which is empty if it is missing."""
    log = daemon.db.with_name(f"{daemon.db.name}-wal")
    return daemon.db.read_bytes(), log.read_bytes() if log.exists() else b""


def test_the_sql_extension_reads_beside_the_old_daemon(old):
    tables = releases.sql_tables(old.db, OLD.library)
    assert len(tables["kernel_records"]) == 600
    assert_kept(tables, releases.sql_tables(old.db))
    store_rank(old, 2)
    assert sum(counts(old).values()) == 900


def test_kprofctl_and_the_sql_extension_read_it_without_changing_a_byte(old):
    answers = old_answers(old)
    old.stop()
    before, tables = content(old), releases.sql_tables(old.db, OLD.library)
    assert_answers(answers, partial(NEW.ctl, "--db", old.db))
    assert_kept(tables, releases.sql_tables(old.db))
    assert content(old) == before
    assert_answers(answers, old.start().ctl)


def test_reading_what_a_killed_daemon_left_keeps_it_open_to_the_release(old):
    """Its last commits are in the write-ahead log, which a reader may move into the file."""
    answers = old_answers(old)
    old.kill()
    assert_answers(answers, partial(NEW.ctl, "--db", old.db))
    assert value(old, "PRAGMA user_version") == 1
    assert_answers(answers, old.start().ctl)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_the_new_daemon_migrates_it_with_equal_answers(old, ending):
    answers = old_answers(old)
    getattr(old, ending)()
    daemon = old.restart_as(NEW)
    assert_answers(answers, daemon.ctl)
    assert_answers(answers, partial(OLD.ctl, "--dir", daemon.dir))
    fold(daemon)
    assert_answers(answers, daemon.ctl)
    assert value(daemon, "PRAGMA user_version") > 1
    assert value(daemon, "PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("folded", [False, True])
def test_its_records_give_the_same_steps_after_the_migration(daemon_of, folded):
    records = in_a_row([made_up_step((400 + n % 7 * 20) * SECOND // 1000) for n in range(300)])
    migrated, fresh = (daemon_of(version, **releases.settings()).start() for version in (OLD, NEW))
    for daemon in (migrated, fresh):
        wire.store(daemon, records, job="train", pid=1, imported=True)
    if folded:
        fold(migrated)
    migrated.restart_as(NEW)

    def outline(daemon):
        return [(s["start"], s["duration_ns"], s["metrics"]) for s in stored_steps(daemon)]

    wait_for(lambda: len(outline(migrated)) >= 299, "the steps of the old records")
    assert outline(migrated) == outline(fresh)
    assert migrated.rows("steps") == fresh.rows("steps")


def test_new_records_join_the_old_ones_in_their_minutes_and_hours(old, daemon_of):
    upgraded = daemon_of(OLD, **releases.settings()).start()
    for rank in range(3):
        store_rank(upgraded, rank)
        fold(upgraded)
        upgraded.restart_as(NEW)
    store_rank(old, 2)
    fold(old)
    answers = old_answers(old)
    del answers["status"]
    assert_answers(answers, upgraded.ctl)
    assert_kept(releases.sql_tables(old.db, OLD.library), releases.sql_tables(upgraded.db))


@pytest.mark.parametrize("origin", BOTH, ids=["migrated", "made anew"])
def test_the_release_refuses_a_new_store_and_leaves_it_untouched(daemon_of, origin):
    daemon = daemon_of(origin).start()
    store_rank(daemon, 0)
    daemon.restart_as(NEW).stop()
    before = content(daemon)

    daemon.version = OLD
    assert "is from a newer kprof" in run(*daemon.command(), status=1).stderr
    assert "is from a newer kprof" in OLD.ctl("--db", daemon.db, "query", status=1).stderr
    extension = OLD.library.with_name("libkprof_sqlite")
    shell = [
        "sqlite3",
        "-readonly",
        daemon.db,
        f".load {extension}",
        "SELECT * FROM kernel_records",
    ]
    refused = run(*shell, status=None)
    assert refused.returncode and "newer kprof" in refused.stderr
    assert content(daemon) == before
    assert sum(counts(daemon.restart_as(NEW)).values()) == 300


def test_diff_does_without_the_steps_that_the_old_daemon_lacks(old):
    sides = ("--dir", old.dir, "diff", "--base", "rank=0", "--new", "rank=1")
    result = NEW.ctl(*sides)
    assert result.stdout.startswith("Kernel time") and result.stderr == ""
    gate = NEW.ctl(*sides, "--gate", "step", "--fail-above", "5%", status=1)
    assert "too old to find steps" in gate.stderr
