"""The wall clock is set while ranges, a host-timed kernel and a profiler's span are open."""

# Sanitizers: address

import json

import pytest
from client import counts, coverage
from harness import LIBKPROF, PROGRAMS, run
from tracing import time_ns

MILLISECOND = 1_000_000
WITH_NVTX = (PROGRAMS / "nvtx_user").exists()
AROUND = {"outer", "inner", "kernel"} | ({"nvtx pushed", "nvtx started"} if WITH_NVTX else set())
AFTER = {"after", "given", "given kernel"} | ({"nvtx mark"} if WITH_NVTX else set())

steps = pytest.mark.parametrize("seconds", [0, 1, -1, 600, -600])


def step_clock(daemon, seconds):
    env = daemon.env(NVTX_INJECTION64_PATH=LIBKPROF)
    return json.loads(run(PROGRAMS / "clock_stepper", seconds, env=env).stdout)


def stored(daemon):
    rows = daemon.rows("trace", "--kind", "range") + daemon.rows("trace")
    return {row["name"]: row | {"start": time_ns(row["start"])} for row in rows}


@steps
def test_durations_and_self_times_leave_out_a_step_and_starts_follow_it(daemon, seconds):
    seen = step_clock(daemon, seconds)
    records = stored(daemon)
    assert set(records) - {"nvtx earlier"} == AROUND | AFTER
    assert coverage(daemon)["invalid"] == coverage(daemon, "--kind", "range")["invalid"] == 0
    for name in AROUND:
        assert 20 * MILLISECOND <= records[name]["duration_ns"] < seen["elapsed_ns"], name
    for name in "outer", "after":
        earliest, latest = seen[name]
        assert earliest <= records[name]["start"] <= latest

    outer, inner = records["outer"], records["inner"]
    nested = set(records) & {"outer", "nvtx pushed", "inner", "after", "given"}
    assert sum(records[name]["self_ns"] for name in nested) == outer["duration_ns"]
    assert 0 < inner["start"] - outer["start"] < outer["duration_ns"] - inner["duration_ns"]


@steps
def test_a_span_keeps_its_length_and_its_records_across_a_step(daemon, seconds):
    seen = step_clock(daemon, seconds)
    assert seen["durations"]["outer"] < seen["span_ns"] < seen["elapsed_ns"]
    records = stored(daemon)
    assert seen["durations"] == {name: records[name]["duration_ns"] for name in AROUND | AFTER}
    assert "clock was set" in seen["warning"] if seconds else not seen["warning"]
    if seconds >= 0:
        assert counts(daemon, "--span", 1) == {"kernel": 1, "given kernel": 1}
