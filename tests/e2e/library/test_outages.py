"""Every window that lacks records says so, however long no daemon listened.

The program gives its kernels the times of a simulated clock, so hours pass in a moment.
"""

# Sanitizers: address

from client import only, start_client
from harness import wait_for
from wire import EPOCH, MINUTE

MIB = 1 << 20
FIRST = EPOCH // MINUTE
DAY = 24 * 60


def minutes(first, end, count):
    return f"minutes {FIRST + first} {FIRST + end} {count}"


def window(first, end):
    return "--since", round((FIRST + first) * 60), "--until", round((FIRST + end) * 60)


def outlast_outage(daemon, length, count, first_commands=""):
    """Returns a program that has recorded for two minutes before an outage, and two after it."""
    script = (
        f"configure {MIB} {first_commands} {minutes(-2, 0, 100)} flush 100000 wait "
        f"{minutes(0, length, count)} flush 100000 wait "
        f"flush 100000 {minutes(length, length + 2, 100)} flush 100000 wait"
    )
    program = start_client(script, daemon.env())
    assert "flush 0\n" in program.process.stdout
    daemon.stop()
    program.proceed()
    assert program.process.stdout.readline().startswith("flush -")
    daemon.start()
    wait_for(lambda: only(daemon.rows("status"))["state"] == "tracing", "the program to connect")
    program.proceed()
    program.expect("flush 0")
    program.expect("flush 0")
    return program


def stored(answer):
    return sum(row["count"] for row in answer["rows"])


def assert_whole(daemon, *flags):
    answer = daemon.json("query", *flags)
    coverage = answer["coverage"]
    assert (stored(answer), coverage["dropped"], coverage["warnings"]) == (200, 0, [])
    assert "nothing dropped" in daemon.ctl("overview", *flags).stdout


def test_each_minute_of_an_hours_outage_has_its_own_exact_count(daemon):
    count = 10_000
    outlast_outage(daemon, 60, count).finish()
    for minute in range(60):
        answer = daemon.json("query", *window(minute, minute + 1))
        dropped = answer["coverage"]["dropped"]
        assert (stored(answer) + dropped, answer["coverage"]["warnings"]) == (count, []), minute
        assert dropped == count or minute < 20, minute
        text = daemon.ctl("overview", *window(minute, minute + 1)).stdout
        noun = "record" if dropped == 1 else "records"
        assert (f"{dropped:,} {noun} dropped" in text) == (dropped > 0), text
        assert ("dropped records counts as idle" in text) == (dropped > 0), text
    assert_whole(daemon, *window(-2, 0))
    assert_whole(daemon, *window(60, 62))

    part = daemon.json("query", *window(40.5, 40.75))["coverage"]
    assert part["dropped"] == count
    assert part["warnings"] == [
        "Losses are counted by whole minutes or hours, so some of those from 2026-03-01T03:40:00Z "
        "to 2026-03-01T03:41:00Z may lie outside the window."
    ]


def test_an_outage_of_days_is_a_gap_with_exact_counts_for_whole_hours(daemon):
    length, count = 5 * DAY, 200
    program = outlast_outage(daemon, length, count)
    program.finish()
    answer = daemon.json("query", *window(0, length))
    assert stored(answer) + answer["coverage"]["dropped"] == length * count
    assert {gap["state"] for gap in answer["coverage"]["gaps"]} == {"partial"}
    for minute in [*range(DAY, length, 211), length - 1]:
        answer = daemon.json("query", *window(minute, minute + 1))
        assert answer["rows"] == [], minute
        assert "their count for a part of this time is not exact" in only(
            answer["coverage"]["warnings"]
        )
        assert "nothing dropped" not in daemon.ctl("overview", *window(minute, minute + 1)).stdout
    hour = daemon.json("query", *window(4 * DAY, 4 * DAY + 60))["coverage"]
    assert hour["dropped"] == 60 * count
    assert_whole(daemon, *window(-2, 0))
    assert_whole(daemon, *window(length, length + 2))


def test_the_gap_of_a_long_outage_leaves_the_present_state_as_it_is(daemon):
    program = outlast_outage(daemon, 4 * DAY, 200, "collect nothing")
    answer = daemon.json("status")
    *outage, present = answer["coverage"]["gaps"]
    assert outage and all("records were lost" in gap["reason"] and gap["to"] for gap in outage)
    assert "collector 'nothing'" in present["reason"] and present["to"] is None
    source = only(answer["rows"])
    assert (source["reason"], source["state_since"]) == (present["reason"], present["from"])
    program.finish()
