"""A busy node whose programs have 1,000 kernel names, beside one whose programs have 100.

All nodes run at the same time, so that whatever else the machine does slows them alike. A daemon's
whole life counts. It lasts just under two minutes, in which the statistics of many names are
written twice: a little more often than on a node that runs for days.
"""

import resource
from contextlib import ExitStack
from dataclasses import dataclass

from kprofbench.lab import Daemon, Lab, Process, Usage, check, check_answer
from kprofbench.report import Report, at_most
from kprofbench.traces import write_model_stream

ALLOWED_RATIO = 1.5
# The search runs on the tenfold load too, but finds no step among so many names.
MOST_NAMES_WITH_STEPS = 1000
DAY_S = 24 * 3600


@dataclass(frozen=True)
class Load:
    names: int
    # Each name has this many shapes, and the kernels run on as many streams.
    variety: int = 1


@dataclass(frozen=True)
class Cost:
    usage: Usage
    written_bytes: int


def _start_daemon(lab: Lab, load: Load) -> Daemon:
    folder = lab.folder / f"node_{load.names}_{load.variety}"
    folder.mkdir()
    return Daemon(lab.build, folder / "kprof.db", "--metrics", "127.0.0.1:0")


def _stop(daemon: Daemon, load: Load, costs: dict[Load, Cost]) -> None:
    """The kernel adds a child's writes to ours when it ends, so its last fold is among them."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock
    daemon.stop()
    blocks = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock - before
    costs[load] = Cost(daemon.usage, 512 * blocks)


def _run(lab: Lab, report: Report, loads: list[Load], seconds: int) -> dict[Load, Cost]:
    processes, rate = lab.size(8, 1), lab.size(10_000, 2000)
    streams = {load: write_model_stream(lab, load.names, load.variety) for load in loads}
    costs: dict[Load, Cost] = {}
    with ExitStack() as stack:
        daemons = {}
        for load in loads:
            daemon = daemons[load] = _start_daemon(lab, load)
            stack.callback(_stop, daemon, load, costs)
        jobs = {
            load: [
                Process(lab.program("job"), streams[load], seed, rate, seconds, env=daemon.env)
                for seed in range(processes)
            ]
            for load, daemon in daemons.items()
        }
        made = {load: [job.finish().json() for job in jobs[load]] for load in loads}

    for load in loads:
        slowest = max(job["took_ns"] for job in made[load]) / 1e9
        check(lab.quick or slowest < 1.1 * seconds, f"the rate was not kept: {slowest:.1f} s")
        with lab.daemon(daemons[load].db) as reader:
            answer = reader.ctl("query", "--limit", "all").json()
            steps = reader.ctl("steps").json()["rows"]
        dropped, sent = answer["coverage"]["dropped"], sum(job["count"] for job in made[load])
        stored = sum(row["count"] for row in answer["rows"])
        check(stored + dropped == sent, f"{stored} stored and {dropped} dropped of {sent}: {load}")
        if dropped:
            what = f"Busy node, {load.names:,} names on {load.variety} streams"
            report.cost(what, f"{dropped:,} of {sent:,} dropped", "", "no drops", "**missed**")
        else:
            check_answer(answer, *made[load])
        check(len(answer["rows"]) == load.names, f"{len(answer['rows'])} names for {load}")
        found = sum(bool(row["steps"]) for row in steps)
        needs_steps = not lab.quick and load.names <= MOST_NAMES_WITH_STEPS
        check(found == processes or not needs_steps, f"{found} processes have steps for {load}")
    return costs


def measure(lab: Lab, report: Report) -> None:
    seconds, few = lab.size(110, 1), lab.size(100, 10)
    pairs = [(Load(few, variety), Load(10 * few, variety)) for variety in (1, 4)]
    tenfold = [Load(100 * few)] * lab.tenfold
    costs = _run(lab, report, [load for pair in pairs for load in pair] + tenfold, seconds)

    def describe(cost: Cost) -> str:
        return (
            f"{100 * cost.usage.seconds / seconds:.1f}% of a core, "
            f"{cost.usage.peak_bytes / 1e6:.0f} MB, "
            f"{cost.written_bytes / seconds * DAY_S / 1e9:.0f} GB written a day"
        )

    for small, large in pairs:
        ratio = costs[large].usage.seconds / costs[small].usage.seconds
        variety = f", {large.variety} shapes and streams" if large.variety > 1 else ""
        report.cost(
            f"Busy node, {large.names:,} names{variety}",
            f"{describe(costs[large])}: {ratio:.2f} times the CPU",
            f"{small.names} names: {describe(costs[small])}",
            f"{ALLOWED_RATIO} times",
            at_most(ratio, ALLOWED_RATIO),
        )
    for load in tenfold:
        report.growth("Busy node", "names", costs[pairs[0][1]].usage, costs[load].usage)
