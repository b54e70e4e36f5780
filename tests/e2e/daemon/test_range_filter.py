"""Selecting and grouping kernels by the ranges around their launch, and the longest first."""

# Sanitizers: address

import random

import pytest
from client import counts, only
from folding import fold
from wire import EPOCH, SECOND, store


def host(kind, name, start, duration, **more):
    record = {"kind": kind, "name": name, "start": EPOCH + start, "duration": duration}
    return {**record, "thread": 1, **more}


def serve(daemon):
    """Each phase launches a gemm in a layer, and a sampler outside it. Kernels run much later."""
    records = []
    for turn, phase in enumerate(["Prefill", "decode", "decode"] * 2000):
        at, duration = 100 * turn, 70 if phase == "Prefill" else 10
        records += [host("range", phase, at, 90), host("range", "layer", at, 40)]
        for offset, name in (5, "gemm"), (50, "sampler"), (95, "between"):
            launched = {"correlation": len(records)}
            records.append(host("launch", "cudaLaunchKernel", at + offset, 1, **launched))
            ran = {"start": EPOCH + SECOND + 100 * (at + offset), "duration": duration}
            records.append({"name": name, "device": 0, **ran, **launched})
    store(daemon, records)


@pytest.mark.parametrize("folded", [False, True])
def test_a_range_selects_what_was_launched_under_it_at_any_depth(daemon, folded):
    serve(daemon)
    if folded:
        fold(daemon)
    assert counts(daemon, "--range", "prefill") == {"gemm": 2000, "sampler": 2000}
    assert counts(daemon, "--range", "d*de") == {"gemm": 4000, "sampler": 4000}
    assert counts(daemon, "--range", "layer") == {"gemm": 6000}
    assert counts(daemon, "--range", "layer", "--range", "prefill") == {
        "gemm": 6000,
        "sampler": 2000,
    }
    assert counts(daemon, "--range", "prefill", "--kernel", "gemm") == {"gemm": 2000}
    assert counts(daemon, "--range", "nowhere") == {}
    records = daemon.rows("trace", "--range", "prefill")
    assert [record["duration_ns"] for record in records] == [70] * 4000
    whole, part = only(daemon.rows("overview")), only(daemon.rows("overview", "--range", "prefill"))
    assert (part["busy_ns"], part["wall_ns"]) == (4000 * 70, whole["wall_ns"])


def test_kernels_are_grouped_by_their_outermost_range(daemon):
    serve(daemon)
    rows = daemon.rows("query", "--by", "range:outer")
    assert {r["range"]: r["count"] for r in rows} == {"Prefill": 4000, "decode": 8000, None: 6000}
    rows = daemon.rows("query", "--by", "range", "--range", "decode")
    assert {r["range"]: r["count"] for r in rows} == {"layer": 4000, "decode": 4000}
    assert "not both" in daemon.ctl("query", "--by", "range,range:outer", status=2).stderr


def test_a_range_filter_says_when_launch_calls_were_not_traced(daemon):
    store(daemon, [host("range", "decode", 0, 90), {"start": EPOCH + 5, "duration": 9}])
    answer = daemon.json("query", "--range", "decode")
    assert answer["rows"] == []
    assert [caveat["code"] for caveat in answer["coverage"]["caveats"]] == ["no_launch"]


def test_the_longest_records_come_first_across_pages(daemon):
    chance = random.Random(3)
    # More than one page, with many equal durations and some equal starts.
    times = [(chance.randrange(500), EPOCH + chance.randrange(50_000)) for _ in range(70_000)]
    store(daemon, [{"start": start, "duration": duration} for duration, start in times])
    wanted = sorted((duration for duration, _ in times), reverse=True)
    lines = daemon.ctl("trace", "--sort", "duration", "--format", "csv").stdout.splitlines()
    place = lines[0].split(",").index("duration_ns")
    assert [int(line.split(",")[place]) for line in lines[1:]] == wanted
    top = daemon.rows("trace", "--sort", "duration", "--limit", "200")
    assert [record["duration_ns"] for record in top] == wanted[:200]
    assert top == sorted(top, key=lambda record: (-record["duration_ns"], record["start"]))
    assert "start or duration" in daemon.ctl("trace", "--sort", "name", status=2).stderr
