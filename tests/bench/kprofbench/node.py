"""A node's processes report through libkprof.so in real time."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

from kprofbench.lab import Json, Lab, Process, Usage, check
from kprofbench.report import Report, at_most, median_usage
from kprofbench.traces import write_stream

# From rollups and from blocks, without a pause.
QUESTIONS = [("query",), ("query", "--by", "shape", "--since", "5s"), ("overview",), ("status",)]


@dataclass(frozen=True)
class Run:
    usage: Usage
    made: int
    dropped: int
    answers: int
    written_bytes: int
    stored_bytes: int


def _is_running(process: Process) -> bool:
    return Path(f"/proc/{process.child.pid}/stat").read_text().rpartition(") ")[2][0] != "Z"


def _run(lab: Lab, processes: int, rate: int, seconds: int, *, asking: bool = False) -> Run:
    stream, answers = write_stream(lab), 0
    with lab.daemon() as daemon:
        jobs = [
            Process(lab.program("job"), stream, seed, rate, seconds, env=daemon.env)
            for seed in range(processes)
        ]
        while asking and any(map(_is_running, jobs)):
            daemon.ctl(*QUESTIONS[answers % len(QUESTIONS)])
            answers += 1
        finished = [job.finish() for job in jobs]
        written_bytes = daemon.written_bytes()
    made: list[Json] = [job.json() for job in finished]
    # Its timetable alone: the wait for the last commit is not part of the rate.
    slowest = max(job["took_ns"] for job in made) / 1e9
    check(lab.quick or slowest < 1.1 * seconds, f"the rate was not kept: it took {slowest:.1f} s")

    count = sum(job["count"] for job in made)
    with lab.daemon(daemon.db) as reader:
        answer = reader.ctl("query", "--by", "class").json()
    dropped, stored = answer["coverage"]["dropped"], sum(row["count"] for row in answer["rows"])
    check(stored + dropped == count, f"{stored} stored and {dropped} dropped of {count}")
    if not (asking and dropped):
        lab.check_stored(daemon.db, *made)
    return Run(daemon.usage, count, dropped, answers, written_bytes, daemon.db.stat().st_size)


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


def burst(lab: Lab, report: Report) -> None:
    seconds, processes, rate = lab.size(30, 1), lab.size(8, 1), lab.size(250_000, 10_000)
    for times in (1, 10) if lab.tenfold else (1,):
        run = _run(lab, processes * times, rate // times, seconds, asking=True)
        report.cost(
            f"Burst, {processes * times} processes at {rate // times:,} kernels/s",
            f"{run.dropped:,} of {run.made:,} dropped, beside {run.answers:,} queries; "
            f"{run.usage.peak_bytes / 1e6:.0f} MB",
            "",
            "no drops",
            "**missed**" if run.dropped else "met",
        )
