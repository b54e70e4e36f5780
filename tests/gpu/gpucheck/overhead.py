"""Overhead: rounds of fresh processes: untraced, with a bare CUPTI client, and with kprof."""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence

from gpucheck import judge
from gpucheck.judge import Row, Verdict
from gpucheck.lab import Broken, Command, Daemon, Json, Lab

TRAINING_TARGET_PERCENT = 0.5
GRAPH_TARGET_PERCENT = 1.0
ABOVE_BARE_TARGET_POINTS = 0.1

MODES = ("none", "bare", "kprof")
# GRAPH_TRACE is only noted, so it gets few rounds and leaves the time to what is judged.
GRAPH_TRACE_MODES = ("none", "graph-trace")
GRAPH_TRACE_ROUNDS = 4
# The modes that the sweep adds, with the variables of each.
SETTINGS = {
    f"{kib} KiB, {ms} ms": {"KPROF_CUPTI_BUFFER_KIB": kib, "KPROF_FLUSH_MS": ms}
    for kib in (32, 128, 1024)
    for ms in (50, 250)
}

Runs = dict[str, list[Json]]


def orders(modes: Sequence[str]) -> list[list[str]]:
    """A Latin square, then its mirror image: drift and the run before favour no mode."""
    square = [[*modes[first:], *modes[:first]] for first in range(len(modes))]
    return square + [order[::-1] for order in square]


def _run_mode(
    lab: Lab, daemon: Daemon, command: Command, mode: str, job: str, kernels: int | None
) -> Json:
    """A run that traced too little would look fast, so it fails."""
    if mode == "none":
        return lab.run(command).merged_json()
    if mode in ("bare", "graph-trace"):
        result = lab.run(command, lab.probe("discard" if mode == "bare" else mode)).merged_json()
        if mode == "bare" and not result.get("used_bytes"):
            raise Broken("the bare client got no records")
        return result
    result = lab.run(command, {**daemon.traced(job), **SETTINGS.get(mode, {})}).merged_json()
    if problems := round_problems(daemon.query(job), kernels):
        raise Broken(f"kprof did not store every kernel ({mode}): {'; '.join(problems)}")
    return result


def _measure(
    lab: Lab,
    command: Command,
    modes: Sequence[str],
    kernels: int | None = None,
    most_rounds: int | None = None,
) -> Runs:
    """Runs as many rounds as time allows. To stop at a good result would bias the interval."""
    runs: Runs = {mode: [] for mode in modes}
    longest, jobs = 0.0, (f"run{number}" for number in itertools.count())
    with lab.daemon() as daemon:
        for order in itertools.islice(
            itertools.cycle(orders(modes)), 2 if lab.quick else most_rounds
        ):
            if lab.seconds_left() < 1.3 * longest:
                break
            started = time.monotonic()
            for mode in order:
                runs[mode].append(_run_mode(lab, daemon, command, mode, next(jobs), kernels))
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
    yield judge.against_target(f"overhead: {subject}", total, target_percent, detail)

    own = judge.percent_above(kprof, bare, plain)
    detail = (
        f"{own.text(' points')} (at most {ABOVE_BARE_TARGET_POINTS:g}); "
        f"bare client {judge.percent_above(bare, plain, plain).text('%')}"
    )
    yield judge.against_target("  above the bare client", own, ABOVE_BARE_TARGET_POINTS, detail)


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
    plain, whole = ([run["replay_ns"] for run in runs[mode]] for mode in GRAPH_TRACE_MODES)
    return Row(subject, Verdict.NOTE, judge.percent_above(whole, plain, plain).text("%"))


def sweep_rows(runs: Runs) -> Iterator[Row]:
    """Each setting beside the bare client and beside kprof's own choice, in the same rounds."""
    times = {mode: [run["replay_ns"] for run in results] for mode, results in runs.items()}
    bare, default = times["bare"], times["kprof"]
    own = judge.percent_above(default, bare, bare)
    detail = f"{own.text('%')} above the bare client, n={own.samples}"
    yield Row("sweep: the default", Verdict.NOTE, detail)
    changes = {mode: judge.percent_above(times[mode], default, default) for mode in SETTINGS}
    for mode, change in changes.items():
        above = judge.percent_above(times[mode], bare, bare).text("%")
        detail = f"{above} above the bare client; {change.text('%')} against the default"
        yield Row(f"sweep: {mode}", Verdict.NOTE, detail)

    faster = [mode for mode, change in changes.items() if change.mean + change.margin < 0]
    finding = "no setting is faster than the default by more than its margin"
    if faster:
        best = min(faster, key=lambda mode: changes[mode].mean)
        finding = f"{best} looks fastest. One of several can by chance, so run graph-cost with it"
    yield Row("sweep: result", Verdict.NOTE, finding)


def launches(lab: Lab) -> Iterator[Row]:
    singles, replays = lab.size(150_000, 2000), lab.size(1000, 40)
    kernels = (singles + 24 * replays) * 11 // 10  # a tenth more, to warm up
    command = lab.workload("speed", singles, replays)
    whole = _measure(lab, command, GRAPH_TRACE_MODES, most_rounds=GRAPH_TRACE_ROUNDS)
    runs = _measure(lab, command, MODES, kernels)
    yield launch_row(runs)
    yield from slowdown_rows("graph replay", runs, "replay_ns", GRAPH_TARGET_PERCENT)
    yield graph_trace_row(whole)


def _decode(lab: Lab) -> tuple[Command, int]:
    """Gives the command, and how many kernels it launches."""
    steps = lab.size(200, 10)
    return lab.workload("decode", steps), 2000 * steps * 11 // 10


def decoding(lab: Lab) -> Iterator[Row]:
    command, kernels = _decode(lab)
    whole = _measure(lab, command, GRAPH_TRACE_MODES, most_rounds=GRAPH_TRACE_ROUNDS)
    runs = _measure(lab, command, MODES, kernels)
    yield from slowdown_rows("decode step", runs, "replay_ns", GRAPH_TARGET_PERCENT)
    yield graph_trace_row(whole)


def sweep(lab: Lab) -> Iterator[Row]:
    """Decoding makes the most records a second, so buffers and flushing matter most there."""
    command, kernels = _decode(lab)
    yield from sweep_rows(_measure(lab, command, ("bare", "kprof", *SETTINGS), kernels))


def training(lab: Lab) -> Iterator[Row]:
    runs = _measure(lab, lab.model("speed", "--batch", 128, "--steps", lab.size(100, 5)), MODES)
    yield from slowdown_rows("training step", runs, "step_ns", TRAINING_TARGET_PERCENT)
