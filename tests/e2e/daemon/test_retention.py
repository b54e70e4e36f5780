"""A wrong wall clock deletes nothing, and an answer says when its job has partly expired."""

# Sanitizers: address

import os
import sqlite3
from contextlib import closing

import pytest
from clocks import TWO_YEARS, WallClock, needs_faketime
from harness import wait_for
from users import ALICE, BOB, acting_as, ask
from wire import EPOCH, HOUR, Source, control, store


def records_in(hours):
    return [{"start": EPOCH + hour * HOUR, "duration": 1000} for hour in hours]


def check_kept(daemon, count):
    """Retention runs between two commits that are a second apart, or right after a clear."""
    store(daemon, records_in([0]), job="marker")
    daemon.ctl("clear", "--job", "marker")
    wait_for(
        lambda: not query(daemon, "SELECT 1 FROM sources WHERE source_id IS NULL"), "retention"
    )
    assert query(daemon, "SELECT sum(count) FROM blocks") == [(count,)]
    assert query(daemon, "SELECT sum(records) FROM periods GROUP BY hourly") == [(count,)] * 2


def query(daemon, sql):
    with closing(sqlite3.connect(daemon.db)) as db:
        return db.execute(sql).fetchall()


@needs_faketime
@pytest.mark.parametrize("errors", [(0, TWO_YEARS, 0), (-TWO_YEARS, 0)], ids=["ahead", "behind"])
def test_a_jump_of_the_clock_deletes_nothing_and_is_logged(new_daemon, errors):
    daemon = new_daemon(keep_records="1d")
    clock = WallClock(daemon.folder, errors[0])
    store(daemon.start(env=clock.env()), records_in(range(5)))
    for jumps, error in enumerate(errors[1:], 1):
        clock.set_error(error)
        wait_for(lambda n=jumps: daemon.log().count("clock has jumped") == n, "the log")
        check_kept(daemon, 5)
    assert f"jumped ahead by {TWO_YEARS} s" in daemon.log()


@needs_faketime
def test_a_restart_under_a_clock_that_is_ahead_deletes_nothing(new_daemon):
    daemon = new_daemon(keep_records="1d").start()
    store(daemon, records_in(range(5)))
    daemon.stop()
    daemon.start(env=WallClock(daemon.folder, TWO_YEARS).env())
    wait_for(lambda: "clock has jumped ahead" in daemon.log(), "the log")
    check_kept(daemon, 5)


@needs_faketime
def test_a_rate_outlasts_a_jump_of_the_clock(new_daemon):
    daemon = new_daemon()
    clock = WallClock(daemon.folder)
    with Source(daemon.start(env=clock.env())) as source:
        for error in (0, TWO_YEARS, -TWO_YEARS):
            clock.set_error(error)
            source.flush(records_in([0] * 1000))
            assert daemon.rows("status")[0]["records_per_second"] > 10


def expire_hour(daemon, hour):
    """Makes one hour of every source look old."""
    daemon.stop()
    chosen = f"hourly AND start_ns = {EPOCH + hour * HOUR}"
    with closing(sqlite3.connect(daemon.db)) as db, db:
        assert db.execute(f"UPDATE periods SET arrival_ns = 1 WHERE {chosen}").rowcount
    daemon.start()
    wait_for(lambda: not query(daemon, f"SELECT 1 FROM periods WHERE {chosen}"), "the expiry")


def total_and_warning(daemon, *filters):
    answer = daemon.json("query", *filters)
    warned = any("have expired" in text for text in answer["coverage"]["warnings"])
    return sum(row["count"] for row in answer["rows"]), warned


def test_a_half_expired_job_warns_with_no_time_given_and_others_do_not(daemon):
    store(daemon, records_in([0, 1]), job="long")
    for hour in (0, 1):
        store(daemon, records_in([hour]), job="restarted")
    store(daemon, records_in([-1, 1]), job="unharmed")
    store(daemon, records_in([0]), job="reused")
    expire_hour(daemon, 0)
    store(daemon, records_in([2]), job="reused")

    assert total_and_warning(daemon, "--job", "long") == (1, True)
    assert total_and_warning(daemon, "--job", "restarted") == (1, True)
    assert total_and_warning(daemon, "--job", "unharmed") == (2, False)
    assert total_and_warning(daemon, "--job", "reused") == (1, False)
    assert total_and_warning(daemon) == (5, True)


def test_an_expired_hour_of_the_future_casts_no_doubt_on_the_present(daemon):
    far = 70 * 365 * 24
    store(daemon, records_in([0]))
    store(daemon, records_in([far]))
    expire_hour(daemon, far)
    assert total_and_warning(daemon, "--since", "2026-03-01", "--until", "2026-03-02") == (1, False)
    assert total_and_warning(daemon, "--since", "2090-01-01", "--until", "2100-01-01") == (0, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
def test_one_users_expired_hours_are_not_in_anothers_answer(daemon):
    for uid, hour in ((ALICE, 0), (BOB, 1)):
        with acting_as(uid):
            store(daemon, records_in([hour]))
    expire_hour(daemon, 0)
    for uid, warnings in ((ALICE, 1), (BOB, 0)):
        replies = ask(uid, daemon, {"since": EPOCH}, query=control.QueryRequest())
        assert len(replies[-1].coverage.warnings) == warnings


def test_records_in_many_minutes_are_stored_in_pieces_and_come_back_whole(daemon):
    """A block is folded in one transaction, behind which every other user waits."""
    records = [
        {"name": f"k{n // 100}", "start": EPOCH + n * HOUR, "duration": n + 1, "stream": n % 7}
        | {"grid": (n % 3 + 1, 1, 1), "metrics": {"loss": n / 2} if n > 700 else {}}
        for n in range(1000)
    ]
    store(daemon, records[1::2] + records[::2])
    pieces = query(daemon, f"SELECT count, (last_ns - first_ns) / {HOUR} FROM blocks ORDER BY id")
    assert pieces == [(256, 255)] * 3 + [(232, 231)]
    rows = daemon.rows("trace", "--limit", "2000")
    found = [(row["name"], row["duration_ns"], row["stream"], row["grid"][0]) for row in rows]
    assert found == [(r["name"], r["duration"], r["stream"], r["grid"][0]) for r in records]
    assert [row["metrics"] or {} for row in rows] == [record["metrics"] for record in records]
