"""A wrong clock on a node drops nothing from the fleet, and a half-expired job says so."""

# Sanitizers: none

import time

import pytest
from clickhouse import wait_sent, wake
from clocks import TWO_YEARS, WallClock, needs_faketime
from harness import wait_for
from sending import fleet_status, records_in, work
from wire import HOUR, MINUTE, SECOND, store

DAY = 24 * HOUR


@needs_faketime
def test_a_node_that_is_ahead_drops_nothing_and_reports_no_future_time(server, new_daemon):
    daemon = new_daemon(clickhouse=server.init().url).start()
    store(daemon, work(1))
    wait_sent(daemon)
    ahead = new_daemon(clickhouse=server.url)
    store(ahead.start(env=WallClock(ahead.folder, TWO_YEARS).env()), work(2))
    # The first round ends with the expiry, so a later one shows that it is over.
    for _ in range(2):
        wait_sent(ahead)
    assert records_in(server) == records_in(server, hourly=0) == 600
    latest_ns = server.value("SELECT max(greatest(seen_ns, complete_ns)) FROM kprof.nodes")
    assert latest_ns < time.time_ns() + MINUTE


@needs_faketime
@pytest.mark.parametrize("error", [TWO_YEARS, -TWO_YEARS])
def test_arrivals_and_lag_do_not_follow_a_jump(server, new_daemon, error):
    daemon = new_daemon(clickhouse=server.init().url)
    clock = WallClock(daemon.folder)
    wait_sent(daemon.start(env=clock.env()))
    clock.set_error(error)
    assert 0 < fleet_status(daemon)["fleet_lag_ns"] < 5 * MINUTE
    store(daemon, work(1))
    wait_for(lambda: wake(daemon) or records_in(server) == 300, "the records")
    (arrivals,) = server.rows("SELECT min(arrival_ns), max(arrival_ns) FROM kprof.periods")
    assert time.time_ns() - 5 * MINUTE < arrivals[0] <= arrivals[1] < time.time_ns() + SECOND


def test_a_half_expired_job_warns_with_no_time_given(server, new_daemon):
    daemon = new_daemon(clickhouse=server.init().url).start()
    old, new = (work(1, 10, start=time.time_ns() - days * DAY) for days in (500, 1))
    store(daemon, old + new, job="long")
    store(daemon, new, job="unharmed")
    wait_sent(daemon)
    server.init("--keep-hours", "1ms")
    server.execute(
        "INSERT INTO kprof.periods (source, hourly, start_ns, arrival_ns)"
        f" VALUES (1, 1, {new[0]['start']}, {time.time_ns() + DAY})"
    )
    daemon.ctl("fleet", "expire")
    for job, warns in (("long", True), ("unharmed", False)):
        answer = daemon.json("query", "--fleet", "--job", job)
        assert sum(row["count"] for row in answer["rows"]) == 10
        assert any("have expired" in text for text in answer["coverage"]["warnings"]) == warns
