"""What libkprof.so costs the program, beside release 0.1.0: for a CUPTI record, and for a range."""

from pathlib import Path
from statistics import median

from kprofbench.baseline import in_turns
from kprofbench.lab import Lab, Process, Usage, check, check_answer
from kprofbench.report import Report, at_most, median_usage
from kprofbench.traces import write_stream

NAMES = 20
# Ranges that are switched off need more repeats to be timed.
SWITCHED_OFF_TIMES = 5


def _buffers(lab: Lab, stream: Path, count: int) -> Usage:
    with lab.daemon() as daemon:
        done = Process(lab.program("buffers"), stream, count, "kprof", env=daemon.env).finish()
        check_answer(daemon.ctl("query", "--by", "class").json(), done.json())
    return Usage(done.json()["cpu_ns"] / 1e9, done.usage.peak_bytes)


def _compare_buffers(lab: Lab, report: Report, what: str, stream: Path, count: int) -> Usage:
    """The time to fill the buffers and walk them is not the library's, and is taken off."""
    walk = (lab.program("buffers"), stream, count, "walk")
    walk_ns = median(Process(*walk).finish().json()["cpu_ns"] for _ in lab.rounds(5))
    turns = in_turns(lab, 15, _buffers, stream, count)
    turns.report(
        report, what, lambda usage: (usage.seconds * 1e9 - walk_ns) / count, "{:.0f} ns per record"
    )
    return median_usage(turns.new)


def buffers(lab: Lab, report: Report) -> None:
    what = "Library, CUPTI buffer to socket"
    if not lab.program("buffers").exists():
        report.cost(what, "not measured: it needs a CUDA toolkit")
        return
    stream, count = write_stream(lab), lab.size(2_000_000, 5000)
    own = _compare_buffers(lab, report, what, stream, count)
    if lab.tenfold:
        report.growth("Library", "records", own, _buffers(lab, stream, 10 * count))
        names = write_stream(lab, copies=10)
        large = _compare_buffers(lab, report, f"{what}, ten times the names", names, count)
        report.growth("Library", "names", own, large)


def _ranges(lab: Lab, /, threads: int, count: int, names: int, **variables: str) -> Usage:
    """A thread's time. The variables are those that switch ranges off."""
    with lab.daemon() as daemon:
        env = daemon.env | variables
        done = Process(lab.program("ranges"), threads, count, names, env=env).finish()
        answer = daemon.ctl("ranges").json()
    stored, wanted = sum(row["count"] for row in answer["rows"]), threads * count * (not variables)
    check(stored == wanted, f"{stored} ranges are stored, not {wanted}: {answer['coverage']}")
    return Usage(done.json()["cpu_ns"] / 1e9 / threads, done.usage.peak_bytes)


def _compare_ranges(
    lab: Lab, report: Report, what: str, threads: int, count: int, names: int
) -> Usage:
    turns = in_turns(lab, 11, _ranges, threads, count, names)
    turns.report(report, what, lambda usage: usage.seconds / count * 1e9, "{:.0f} ns")
    return median_usage(turns.new)


def _report_switched_off(lab: Lab, report: Report, count: int) -> None:
    repeats = SWITCHED_OFF_TIMES * count
    rounds = [
        (
            _ranges(lab, 1, count, NAMES).seconds / count,
            _ranges(lab, 1, repeats, NAMES, KPROF_DISABLE="1").seconds / repeats,
            _ranges(lab, 1, repeats, NAMES, KPROF_LEVEL="0").seconds / repeats,
        )
        for _ in lab.rounds(7)
    ]
    recorded, off, above = (median(seconds) * 1e9 for seconds in zip(*rounds, strict=True))
    share = max(off, above) / recorded
    report.cost(
        "One host range, switched off",
        f"{off:.1f} ns with `KPROF_DISABLE`, {above:.1f} ns above the level: {share:.3f} of it",
        f"a recorded one: {recorded:.0f} ns",
        "a tenth",
        at_most(share, 0.1),
    )


def ranges(lab: Lab, report: Report) -> None:
    what, count = "One host range", lab.size(1_000_000, 1000)
    one = _compare_ranges(lab, report, what, 1, count, NAMES)
    _compare_ranges(lab, report, f"{what}, on each of two threads", 2, count // 2, NAMES)
    _report_switched_off(lab, report, count)
    if lab.tenfold:
        report.growth("Host ranges", "ranges", one, _ranges(lab, 1, 10 * count, NAMES))
        large = _compare_ranges(lab, report, f"{what}, ten times the names", 1, count, 10 * NAMES)
        report.growth("Host ranges", "names", one, large)
