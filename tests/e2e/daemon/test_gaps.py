"""Coverage lists the times in which a source did not trace."""

# Sanitizers: address

from wire import EPOCH, MINUTE, SECOND, Source, common

KERNEL = [{"start": EPOCH, "duration": 1}]
REASON = "another profiler ran"


def stood_down(*windows):
    """The changes of state for windows in nanoseconds after EPOCH; an end may be None."""
    states = []
    for start, end in windows:
        states.append(
            {"state": common.STATE_STOOD_DOWN, "time_ns": EPOCH + start, "reason": REASON}
        )
        if end:
            states.append({"state": common.STATE_TRACING, "time_ns": EPOCH + end})
    return states


def test_two_gaps_are_listed_and_named(daemon):
    states = stood_down((SECOND + 7, 3 * SECOND), (MINUTE, MINUTE + SECOND + 9))
    Source(daemon, job="train", rank=3).finish(KERNEL, states=states)
    (source,) = daemon.rows("status")
    who = {"host": source["host"], "pid": source["pid"], "job": "train", "rank": 3}
    rest = {"state": "stood down", "reason": REASON, "namespace": None, **who}
    gaps = [
        {"from": "2026-03-01T03:00:01.000000007Z", "to": "2026-03-01T03:00:03.000000000Z", **rest},
        {"from": "2026-03-01T03:01:00.000000000Z", "to": "2026-03-01T03:01:01.000000009Z", **rest},
    ]
    for command in ("query", "overview", "trace", "status"):
        coverage = daemon.json(command)["coverage"]
        assert (coverage["gaps"], coverage["gaps_left_out"]) == (gaps, 0), command
    assert (source["state"], source["reason"]) == ("finished", None)
    assert daemon.json("query")["coverage"]["warnings"] == [
        "GPU tracing was off 2 times, from 2026-03-01T03:00:01Z to 2026-03-01T03:00:03Z and from "
        f"2026-03-01T03:01:00Z to 2026-03-01T03:01:02Z: {REASON}."
    ]
    between = ("--since", "2026-03-01T03:00:03Z", "--until", "2026-03-01T03:01:00Z")
    assert daemon.json("query", *between)["coverage"]["gaps"] == []
    both = daemon.json("diff", "--base", "job=train", "--new", "job=train")["coverage"]
    assert both["gaps"] == [gaps[0], gaps[0], gaps[1], gaps[1]]


def test_a_gap_that_lasts_has_no_end(daemon):
    with Source(daemon) as source:
        source.flush(KERNEL, states=stood_down((SECOND, 2 * SECOND), (5 * SECOND, None)))
        gaps = daemon.json("query")["coverage"]["gaps"]
        assert [gap["to"] for gap in gaps] == ["2026-03-01T03:00:02.000000000Z", None]
        (row,) = daemon.rows("status")
        assert (row["state"], row["reason"]) == ("stood down", REASON)


def test_of_many_gaps_the_earliest_are_listed_and_all_are_added_up(daemon):
    for rank in (1, 0):
        starts = range(rank * SECOND, 300 * SECOND, 2 * SECOND)
        states = stood_down(*((start, start + SECOND // 2) for start in starts))
        Source(daemon, rank=rank).finish(KERNEL, states=states)
    coverage = daemon.json("query")["coverage"]
    assert [(gap["from"][14:19], gap["rank"]) for gap in coverage["gaps"]] == [
        (f"{second // 60:02}:{second % 60:02}", second % 2) for second in range(100)
    ]
    assert coverage["gaps_left_out"] == 200
    assert coverage["warnings"] == [
        "GPU tracing was off 300 times, between 2026-03-01T03:00:00Z and 2026-03-01T03:05:00Z, "
        f"for 150 s in all (summed over sources): {REASON}."
    ]
    part = daemon.json("query", "--rank", "0", "--until", "2026-03-01T03:00:08.25Z")["coverage"]
    assert ", for 2.25 s in all: " in part["warnings"][0]
