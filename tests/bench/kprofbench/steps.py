"""The share of the daemon's CPU time that finding steps and their idle causes takes.

The daemon's own metric gives that time, once `kprofctl steps` has seen the search end. The whole is
the daemon's life. A live node runs meanwhile, for long enough that steps are found as it goes.
"""

import os
import random
import re
import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

from kprofbench.lab import Daemon, Json, Lab, Process, Usage, check
from kprofbench.report import Report, at_most, median_usage
from kprofbench.traces import write_model_stream, write_stream

ALLOWED_PERCENT = 15
SOURCES = 8
# The trace has three steps of this many kernels.
TRACE_STEP = 900
HEADER, KERNEL = struct.Struct("4Q"), struct.Struct("2q14I")


@dataclass
class Search:
    """What a daemon found, and its usage for that and for everything."""

    rows: list[Json]
    seconds: float
    whole: Usage

    def usage(self) -> Usage:
        return Usage(self.seconds, self.whole.peak_bytes)


def _search_seconds(daemon: Daemon) -> float:
    log = os.pread(daemon.process.errors.fileno(), 1 << 20, 0).decode()
    url = re.findall(r"serving (http://\S+)", log)[0]
    with build_opener(ProxyHandler({})).open(url) as page:
        text = page.read().decode()
    return float(re.findall(r"^kprof_step_search_cpu_seconds_total (\S+)", text, re.M)[0])


@contextmanager
def _searching(lab: Lab, name: str) -> Iterator[tuple[Daemon, Search]]:
    """The search is filled in when the block ends."""
    (lab.folder / name).mkdir(exist_ok=True)
    search = Search([], 0, Usage(0, 0))
    with lab.daemon(lab.new_file(f"{name}/kprof.db"), "--metrics", "127.0.0.1:0") as daemon:
        yield daemon, search
        # It waits for the search, and with so early a window it adds nothing to the whole.
        daemon.ctl("query", "--kind", "step", "--until", "1970-01-02")
        search.seconds = _search_seconds(daemon)
    search.whole = daemon.usage
    with closing(sqlite3.connect(daemon.db)) as db:
        pending = db.execute("SELECT * FROM step_tracks WHERE pending").fetchall()
    check(not pending, "the daemon stopped before it had found all steps")
    with lab.daemon(daemon.db) as reader:
        search.rows = reader.ctl("steps").json()["rows"]


def _fill(lab: Lab, program: str, *arguments: object) -> Search:
    with _searching(lab, "bulk") as (daemon, search):
        Process(lab.program(program), daemon.dir, *arguments).finish()
    return search


def _check_steps(search: Search, found_by: str, each: int, step_kernels: int) -> None:
    """The last step counts only if the next one has begun."""
    steps = each // step_kernels
    found = [(row["found_by"], row["steps"]) for row in search.rows]
    check(
        len(found) == SOURCES
        and all(f in ((found_by, steps), (found_by, steps - 1)) for f in found),
        f"{found} are not {steps} steps by {found_by} for each source",
    )


def _write_unsteady_stream(lab: Lab) -> Path:
    """Random parts of the trace, for longer than any step may be."""
    whole = write_stream(lab).read_bytes()
    count, names, _, _ = HEADER.unpack_from(whole)
    end = HEADER.size + count * KERNEL.size
    kernels = [k for k in KERNEL.iter_unpack(whole[HEADER.size : end]) if k[4] == 0][1:]
    chance = random.Random(1)
    chosen: list[tuple[int, ...]] = []
    while len(chosen) < lab.size(150_000, 2000):
        first = chance.randrange(len(kernels))
        chosen += kernels[first : first + chance.randrange(20, 400)]
    length_ns = sum(kernel[0] + kernel[1] for kernel in chosen)
    packed = [KERNEL.pack(*kernel[:6], number, *kernel[7:]) for number, kernel in enumerate(chosen)]
    path = lab.folder / "unsteady.stream"
    path.write_bytes(
        b"".join([HEADER.pack(len(chosen), names, length_ns, len(chosen)), *packed, whole[end:]])
    )
    return path


def _report(report: Report, what: str, searches: list[Search], records: int) -> None:
    percent = median(100 * search.seconds / search.whole.seconds for search in searches)
    own, whole = (
        median(seconds) * 1e9 / records
        for seconds in ([s.seconds for s in searches], [s.whole.seconds for s in searches])
    )
    report.cost(
        f"Finding steps, {what}",
        f"{percent:.0f}% of the daemon's time: {own:.0f} ns a kernel",
        f"the whole daemon: {whole:.0f} ns",
        f"{ALLOWED_PERCENT}%",
        at_most(percent, ALLOWED_PERCENT),
    )


def _measure_bulk(lab: Lab, report: Report) -> Usage:
    """Returns the usage for the usual trace."""
    each = lab.size(1_250_000, 4500)
    trace, names = write_stream(lab), lab.size(1000, 100)
    models = [write_model_stream(lab, names, variety) for variety in (1, 4)]
    plain = (SOURCES, each, 0)
    cases: list[tuple[str, str, Sequence[object], str | None, int]] = [
        ("a real trace", "feed", (trace, *plain), "kernels", TRACE_STEP),
        ("1,000 names", "feed", (models[0], *plain), "kernels", names),
        ("1,000 names, 4 shapes and streams", "feed", (models[1], *plain), "kernels", 4 * names),
        (
            "with ranges and collectives",
            "steps",
            (trace, each, TRACE_STEP, "ranges"),
            "marks",
            TRACE_STEP,
        ),
        (
            "with launch calls too",
            "steps",
            (trace, each, TRACE_STEP, "launches"),
            "marks",
            TRACE_STEP,
        ),
        ("one process with 8 GPUs", "devices", (trace, each), "kernels", TRACE_STEP),
        ("no steady step", "feed", (_write_unsteady_stream(lab), *plain), None, 0),
    ]
    usages: list[Usage] = []
    for what, program, arguments, found_by, step_kernels in cases[:: lab.size(1, 4)]:
        searches = [_fill(lab, program, *arguments) for _ in lab.rounds(1 if usages else 3)]
        if found_by:
            _check_steps(searches[0], found_by, each, step_kernels)
        else:
            check(not any(row["steps"] for row in searches[0].rows), "random kernels have steps")
        _report(report, what, searches, SOURCES * each)
        usages.append(median_usage(search.usage() for search in searches))
    return usages[0]


def _measure_growth(lab: Lab, report: Report, usual: Usage) -> None:
    trace, each = write_stream(lab), lab.size(12_500_000, 45_000)
    large = _fill(lab, "feed", trace, SOURCES, each, 0)
    _check_steps(large, "kernels", each, TRACE_STEP)
    report.growth("Finding steps", "records", usual, large.usage())
    counts = lab.size(200, 1), lab.size(2000, 10)
    few, many = (_fill(lab, "feed", trace, count, 4 * TRACE_STEP, 1) for count in counts)
    for search, count in (few, counts[0]), (many, counts[1]):
        steps = [row["steps"] for row in search.rows]
        check(steps == [3] * count, f"{count} short jobs have {sum(steps)} steps")
    report.growth("Finding steps", "sources", few.usage(), many.usage())


def measure(lab: Lab, report: Report) -> None:
    seconds, rate, trace = lab.size(90, 1), lab.size(10_000, 4500), write_stream(lab)
    # The other cases write that file again.
    live_trace = trace.rename(trace.with_name("live.stream"))
    with _searching(lab, "live") as (daemon, live):
        jobs = [
            Process(lab.program("job"), live_trace, seed, rate, seconds, env=daemon.env)
            for seed in range(SOURCES)
        ]
        try:
            usual = _measure_bulk(lab, report)
            if lab.tenfold:
                _measure_growth(lab, report, usual)
        finally:
            for job in jobs:
                job.finish()
    _check_steps(live, "kernels", rate * seconds, TRACE_STEP)
    _report(report, "a busy node", [live], SOURCES * rate * seconds)
