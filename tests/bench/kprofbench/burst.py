"""A node's processes report 2 million kernels a second through libkprof.so, in real time."""

from dataclasses import dataclass
from pathlib import Path

from kprofbench.baseline import in_turns
from kprofbench.lab import Lab, Process, Usage, check, check_answer
from kprofbench.report import Report, median_usage
from kprofbench.traces import write_stream

# From rollups and from blocks, without a pause.
QUESTIONS = [("query",), ("query", "--by", "shape", "--since", "5s"), ("overview",), ("status",)]


@dataclass(frozen=True)
class Burst:
    daemon: Usage
    jobs_seconds: float
    made: int
    dropped: int
    answers: int

    def describe_drops(self) -> str:
        return f"{self.dropped:,} of {self.made:,} dropped, beside {self.answers:,} queries"


def _is_running(process: Process) -> bool:
    return Path(f"/proc/{process.child.pid}/stat").read_text().rpartition(") ")[2][0] != "Z"


def _run(lab: Lab, processes: int, seconds: int, *, asking: bool) -> Burst:
    stream, rate, answers = write_stream(lab), lab.size(2_000_000, 10_000) // processes, 0
    with lab.daemon() as daemon:
        jobs = [
            Process(lab.program("job"), stream, seed, rate, seconds, env=daemon.env)
            for seed in range(processes)
        ]
        while asking and any(map(_is_running, jobs)):
            daemon.ctl(*QUESTIONS[answers % len(QUESTIONS)])
            answers += 1
        finished = [job.finish() for job in jobs]
    made = [job.json() for job in finished]
    # Its timetable alone: the wait for the last commit is not part of the rate.
    slowest = max(job["took_ns"] for job in made) / 1e9
    check(lab.quick or slowest < 1.1 * seconds, f"the rate was not kept: it took {slowest:.1f} s")

    with lab.daemon(daemon.db) as reader:
        answer = reader.ctl("query", "--by", "class").json()
    count = sum(job["count"] for job in made)
    dropped, stored = answer["coverage"]["dropped"], sum(row["count"] for row in answer["rows"])
    check(stored + dropped == count, f"{stored} stored and {dropped} dropped of {count}")
    if not (asking and dropped):
        check_answer(answer, *made)
    return Burst(daemon.usage, sum(job.usage.seconds for job in finished), count, dropped, answers)


def _report_cpu(lab: Lab, report: Report, what: str, processes: int) -> Usage:
    """With no queries, since the version that answers faster would be asked more of them."""
    turns = in_turns(lab, 3, _run, processes, lab.size(3, 1), asking=False)
    turns.report(
        report,
        f"{what}, daemon's CPU",
        lambda run: run.daemon.seconds / run.made * 1e9,
        "{:.0f} ns per record",
    )
    turns.report(
        report,
        f"{what}, jobs' CPU",
        lambda run: run.jobs_seconds / run.made * 1e9,
        "{:.0f} ns per record",
    )
    return median_usage(run.daemon for run in turns.new)


def _report_drops(lab: Lab, report: Report, what: str, processes: int) -> None:
    turns = in_turns(lab, 1, _run, processes, lab.size(20, 1), asking=True)
    new, old = turns.new[0], turns.old[0]
    verdict = "**missed**" if new.dropped else "met"
    report.cost(what, new.describe_drops(), f"0.1.0: {old.describe_drops()}", "no drops", verdict)
    turns.report(
        report, f"{what}, daemon's memory", lambda run: run.daemon.peak_bytes / 1e6, "{:.0f} MB"
    )


def measure(lab: Lab, report: Report) -> None:
    usages = []
    for times in (1, 10) if lab.tenfold else (1,):
        processes = times * lab.size(8, 1)
        what = f"Burst, {processes} processes"
        _report_drops(lab, report, what, processes)
        # Each run takes a second at least, so a quick one tries this only once.
        if times == 1 or not lab.quick:
            usages.append(_report_cpu(lab, report, what, processes))
    if len(usages) == 2:
        report.growth("Burst", "processes, at the same rate in all", *usages)
