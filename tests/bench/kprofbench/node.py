"""A node's processes report through libkprof.so in real time."""

from dataclasses import dataclass
from statistics import median

from kprofbench.lab import Json, Lab, Process, Usage, check
from kprofbench.report import Report, at_most, median_usage
from kprofbench.traces import write_stream


@dataclass(frozen=True)
class Run:
    usage: Usage
    made: int
    written_bytes: int
    stored_bytes: int


def _run(lab: Lab, processes: int, rate: int, seconds: int) -> Run:
    stream = write_stream(lab)
    with lab.daemon() as daemon:
        jobs = [
            Process(lab.program("job"), stream, seed, rate, seconds, env=daemon.env)
            for seed in range(processes)
        ]
        finished = [job.finish() for job in jobs]
        written_bytes = daemon.written_bytes()
    made: list[Json] = [job.json() for job in finished]
    # Its timetable alone: the wait for the last commit is not part of the rate.
    slowest = max(job["took_ns"] for job in made) / 1e9
    check(lab.quick or slowest < 1.1 * seconds, f"the rate was not kept: it took {slowest:.1f} s")

    lab.check_stored(daemon.db, *made)
    count = sum(job["count"] for job in made)
    return Run(daemon.usage, count, written_bytes, daemon.db.stat().st_size)


def busy(lab: Lab, report: Report) -> None:
    seconds, rate = lab.size(30, 1), lab.size(10_000, 1000)
    runs = [_run(lab, lab.size(8, 1), rate, seconds) for _ in lab.rounds(3)]
    usage = median_usage(run.usage for run in runs)
    percent, megabytes = 100 * usage.seconds / seconds, usage.peak_bytes / 1e6
    written = median(run.written_bytes / run.stored_bytes for run in runs)
    stored = median(run.stored_bytes / run.made for run in runs)
    report.cost(
        "Busy node, daemon's CPU", f"{percent:.1f}% of a core", "", "3%", at_most(percent, 3)
    )
    report.cost(
        "Busy node, daemon's memory", f"{megabytes:.0f} MB", "", "48 MB", at_most(megabytes, 48)
    )
    report.cost(
        "Busy node, disk",
        f"{written:.1f} bytes written per byte stored; {stored:.2f} stored per record",
    )
    if lab.tenfold:
        large = _run(lab, lab.size(80, 10), rate, seconds)
        report.growth("Busy node", "processes", usage, large.usage)
