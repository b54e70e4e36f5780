"""Overhead: rounds of three fresh processes: untraced, with a bare CUPTI client, with kprof."""

import itertools
import statistics
import time
from collections.abc import Iterator

from gpucheck import judge
from gpucheck.judge import Row, Verdict
from gpucheck.lab import Broken, Command, Json, Lab

TRAINING_TARGET_PERCENT = 1.0
GRAPH_TARGET_PERCENT = 2.0
ABOVE_BARE_TARGET_POINTS = 0.3

# A Latin square, then its mirror image: drift and the run before favour no mode.
ORDERS = [
    order[::direction]
    for direction in (1, -1)
    for order in (("none", "bare", "kprof"), ("bare", "kprof", "none"), ("kprof", "none", "bare"))
]

Runs = dict[str, list[Json]]


def _measure(lab: Lab, command: Command) -> Runs:
    """As many rounds as time allows. A run that traced nothing would look fast, so it fails."""
    runs: Runs = {"none": [], "bare": [], "kprof": []}
    longest = 0.0
    with lab.daemon() as daemon:
        for number, order in zip(range(lab.size(12, 2)), itertools.cycle(ORDERS)):
            if lab.seconds_left() < 1.3 * longest:
                break
            started, job = time.monotonic(), f"round{number}"
            variables = {"none": {}, "bare": lab.probe("discard"), "kprof": daemon.traced(job)}
            for mode in order:
                runs[mode].append(lab.run(command, variables[mode]).merged_json())
            answer = daemon.query(job)
            if not runs["bare"][-1].get("used_bytes"):
                raise Broken("the bare client got no records")
            if not answer["rows"] or judge.loss_problems(answer):
                raise Broken(f"kprof did not store every kernel: {answer['coverage']}")
            longest = max(longest, time.monotonic() - started)
    return runs


def _times(runs: Runs, key: str) -> Iterator[list[float]]:
    return ([run[key] for run in runs[mode]] for mode in ("none", "bare", "kprof"))


def slowdown_rows(subject: str, runs: Runs, key: str, target_percent: float) -> Iterator[Row]:
    plain, bare, kprof = _times(runs, key)
    total = judge.percent_above(kprof, plain, plain)
    base = f"of {statistics.fmean(plain) / 1e6:.3f} ms, n={total.samples}"
    detail = f"{total.text('%')} {base} (at most {target_percent:g}%)"
    yield Row(f"overhead: {subject}", judge.at_most(total, target_percent), detail)

    own = judge.percent_above(kprof, bare, plain)
    detail = (
        f"{own.text(' points')} (at most {ABOVE_BARE_TARGET_POINTS:g}); "
        f"bare client {judge.percent_above(bare, plain, plain).text('%')}"
    )
    yield Row("  above the bare client", judge.at_most(own, ABOVE_BARE_TARGET_POINTS), detail)


def launch_row(runs: Runs) -> Row:
    plain, bare, kprof = _times(runs, "launch_ns")
    added = [
        judge.interval([(t - p) / 1000 for t, p in zip(times, plain, strict=True)]).text(" us")
        for times in (kprof, bare)
    ]
    base = f"{statistics.fmean(plain) / 1000:.2f} us a launch, n={len(plain)}"
    return Row("overhead: empty kernels", Verdict.NOTE, f"{added[0]} on {base}; bare {added[1]}")


def launches(lab: Lab) -> Iterator[Row]:
    runs = _measure(lab, lab.workload("speed", lab.size(150_000, 2000), lab.size(1000, 40)))
    yield launch_row(runs)
    yield from slowdown_rows("graph replay", runs, "replay_ns", GRAPH_TARGET_PERCENT)


def training(lab: Lab) -> Iterator[Row]:
    runs = _measure(lab, lab.model("speed", "--batch", 128, "--steps", lab.size(100, 5)))
    yield from slowdown_rows("training step", runs, "step_ns", TRAINING_TARGET_PERCENT)
