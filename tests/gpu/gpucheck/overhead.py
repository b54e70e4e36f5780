"""Overhead: rounds of fresh processes: untraced, with a bare CUPTI client, and with kprof."""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence

from gpucheck import judge
from gpucheck.judge import Row, Verdict
from gpucheck.lab import Broken, Command, Json, Lab

TRAINING_TARGET_PERCENT = 1.0
GRAPH_TARGET_PERCENT = 2.0
ABOVE_BARE_TARGET_POINTS = 0.3

MODES = ("none", "bare", "kprof")
GRAPH_MODES = (*MODES, "graph-trace")

Runs = dict[str, list[Json]]


def orders(modes: Sequence[str]) -> list[list[str]]:
    """A Latin square, then its mirror image: drift and the run before favour no mode."""
    square = [[*modes[first:], *modes[:first]] for first in range(len(modes))]
    return square + [order[::-1] for order in square]


def _measure(lab: Lab, command: Command, modes: Sequence[str], kernels: int | None = None) -> Runs:
    """As many rounds as time allows. A run that traced too little would look fast, so it fails."""
    runs: Runs = {mode: [] for mode in modes}
    longest = 0.0
    with lab.daemon() as daemon:
        for number, order in zip(range(lab.size(12, 2)), itertools.cycle(orders(modes))):
            if lab.seconds_left() < 1.3 * longest:
                break
            started, job = time.monotonic(), f"round{number}"
            variables = {
                "none": {},
                "bare": lab.probe("discard"),
                "kprof": daemon.traced(job),
                "graph-trace": lab.probe("graph-trace"),
            }
            for mode in order:
                runs[mode].append(lab.run(command, variables[mode]).merged_json())
            if not runs["bare"][-1].get("used_bytes"):
                raise Broken("the bare client got no records")
            if problems := round_problems(daemon.query(job), kernels):
                raise Broken(f"kprof did not store every kernel: {'; '.join(problems)}")
            longest = max(longest, time.monotonic() - started)
    return runs


def round_problems(answer: Json, kernels: int | None) -> list[str]:
    """`kernels` is how many the program launched, where that is known."""
    problems = judge.coverage_problems(answer)
    stored = judge.counts_of(answer).total()
    if not stored or (kernels and stored < kernels):
        problems.append(f"it has {stored:,}")
    return problems


def _times(runs: Runs, key: str) -> Iterator[list[float]]:
    return ([run[key] for run in runs[mode]] for mode in MODES)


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


def graph_trace_row(runs: Runs) -> Row:
    """What CUPTI costs when it times each launch of a graph as a whole."""
    subject = "  bare client with GRAPH_TRACE"
    if not all(run["graphs"] for run in runs["graph-trace"]):
        return Row(subject, Verdict.SKIPPED, "this CUPTI gave no records of graphs")
    plain, whole = ([run["replay_ns"] for run in runs[mode]] for mode in ("none", "graph-trace"))
    return Row(subject, Verdict.NOTE, judge.percent_above(whole, plain, plain).text("%"))


def launches(lab: Lab) -> Iterator[Row]:
    singles, replays = lab.size(150_000, 2000), lab.size(1000, 40)
    kernels = (singles + 24 * replays) * 11 // 10  # a tenth more, to warm up
    runs = _measure(lab, lab.workload("speed", singles, replays), GRAPH_MODES, kernels)
    yield launch_row(runs)
    yield from slowdown_rows("graph replay", runs, "replay_ns", GRAPH_TARGET_PERCENT)
    yield graph_trace_row(runs)


def decoding(lab: Lab) -> Iterator[Row]:
    steps = lab.size(200, 10)
    runs = _measure(lab, lab.workload("decode", steps), GRAPH_MODES, 2000 * steps * 11 // 10)
    yield from slowdown_rows("decode step", runs, "replay_ns", GRAPH_TARGET_PERCENT)
    yield graph_trace_row(runs)


def training(lab: Lab) -> Iterator[Row]:
    runs = _measure(lab, lab.model("speed", "--batch", 128, "--steps", lab.size(100, 5)), MODES)
    yield from slowdown_rows("training step", runs, "step_ns", TRAINING_TARGET_PERCENT)
