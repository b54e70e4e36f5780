"""The daemon's speed, its file's size and its answers, beside a row per record in SQLite."""

import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from kprofbench.lab import Finished, Json, Lab, Process, Usage, check, check_answer
from kprofbench.report import Report, at_least, at_most, median_usage
from kprofbench.traces import write_stream

SOURCES = 8
MONTH_S = 30 * 24 * 3600
GROUP_BY = """SELECT count(*), sum(duration_ns), min(duration_ns), max(duration_ns),
    total(duration_ns * duration_ns) FROM records GROUP BY {}"""


@dataclass(frozen=True)
class Filled:
    db: Path
    made: Json
    usage: Usage

    def per_second(self) -> float:
        return float(self.made["count"] / self.usage.seconds)

    def bytes_each(self) -> float:
        return float(self.db.stat().st_size / self.made["count"])


def _fill(lab: Lab, stream: Path, sources: int, each: int, life_s: int = 0) -> Filled:
    with lab.daemon() as kprofd:
        feed = Process(lab.program("feed"), kprofd.dir, stream, sources, each, life_s)
        made = feed.finish().json()
    lab.check_stored(kprofd.db, made)
    return Filled(kprofd.db, made, kprofd.usage)


def _fill_rows(lab: Lab, stream: Path, sources: int, each: int, per_statement: int) -> Filled:
    db = lab.new_file("rows.db")
    made = Process(lab.program("rows"), db, stream, sources, each, per_statement).finish().json()
    with closing(sqlite3.connect(db)) as rows:
        found = rows.execute("SELECT count(*), sum(duration_ns) FROM records").fetchone()
    check(found == (made["count"], made["total_ns"]), f"SQLite has {found}, not {made}")
    return Filled(db, made, Usage(made["cpu_ns"] / 1e9, 0))


def daemon(lab: Lab, report: Report) -> None:
    stream, each = write_stream(lab), lab.size(1_250_000, 2000)
    # The rows' speed does not depend on their number, and they take long.
    rounds = [
        (
            _fill(lab, stream, SOURCES, each),
            _fill_rows(lab, stream, SOURCES, each // 5, 1),
            _fill_rows(lab, stream, SOURCES, each // 5, 50),
        )
        for _ in lab.rounds(5)
    ]
    own, single, multiple = (
        median(run.per_second() for run in runs) for runs in zip(*rounds, strict=True)
    )
    report.cost(
        "Daemon, socket to commit",
        f"{own / 1e6:.1f}M records per CPU-second: {own / single:.1f} times",
        f"a row per record: {single / 1e6:.2f}M; 50 rows to a statement: {multiple / 1e6:.2f}M",
        "10 times the first",
        at_least(own / single, 10),
    )
    if not lab.tenfold:
        return
    small = median_usage(runs[0].usage for runs in rounds)
    for what, other, sources, count in (
        ("records", stream, SOURCES, 10 * each),
        ("names", write_stream(lab, copies=10), SOURCES, each),
        ("sources, 8 at a time", stream, 10 * SOURCES, each // 10),
    ):
        report.growth("Daemon", what, small, _fill(lab, other, sources, count).usage)


def _ask(lab: Lab, db: Path, *arguments: str) -> Finished:
    """A new daemon, which has nothing cached."""
    with lab.daemon(db) as kprofd:
        return kprofd.ctl(*arguments)


def _group_by(db: Path, column: str) -> tuple[float, Counter[tuple[int, ...]]]:
    with closing(sqlite3.connect(db)) as rows:
        rows.executescript("PRAGMA mmap_size = 2000000000; PRAGMA temp_store = MEMORY")
        before = time.process_time()
        groups = rows.execute(GROUP_BY.format(column)).fetchall()
        return time.process_time() - before, Counter(group[:4] for group in groups)


def statistics(lab: Lab, report: Report) -> None:
    stream, each = write_stream(lab), lab.size(1_250_000, 2000)
    db = _fill(lab, stream, SOURCES, each).db
    rows = _fill_rows(lab, stream, SOURCES, each, 50).db
    small = {}
    for source, key, column, target in (
        ("rollups", "kernel", "name", 200),
        ("blocks", "shape", "shape", 20),
    ):
        answers, times = [], []
        for _ in lab.rounds(3):
            seconds, groups = _group_by(rows, column)
            times.append(seconds)
            answers += [_ask(lab, db, "query", "--by", key) for _ in lab.rounds(3)]
            found = Counter(
                (row["count"], row["total_ns"], row["min_ns"], row["max_ns"])
                for row in answers[-1].json()["rows"]
            )
            check(found == groups, f"query --by {key} and GROUP BY differ")
        own = small[source, key] = median_usage(answer.usage for answer in answers)
        ratio = median(times) / own.seconds
        report.cost(
            f"All kernels' statistics, from {source}",
            f"{own.seconds * 1000:.1f} ms: {ratio:.0f} times as fast",
            f"`GROUP BY`: {median(times):.2f} s",
            f"{target} times",
            at_least(ratio, target),
        )

    larger = (("records", stream, 10 * each), ("names", write_stream(lab, copies=10), each))
    for what, other, count in larger if lab.tenfold else ():
        filled = _fill(lab, other, SOURCES, count)
        for (source, key), own in small.items():
            answers = [_ask(lab, filled.db, "query", "--by", key) for _ in lab.rounds(3)]
            check_answer(answers[0].json(), filled.made)
            large = median_usage(answer.usage for answer in answers)
            report.growth(f"Statistics from {source}", what, own, large)


def _time_month(lab: Lab, sources: int, life_s: int) -> tuple[Usage, list[float]]:
    """The query's usage; then its time and those of `status`, from start to exit."""
    filled = _fill(lab, write_stream(lab), sources, 2700, life_s)
    with lab.daemon(filled.db) as kprofd:
        top = kprofd.ctl("query", "--sort", "count").json()["rows"][0]
        rounds = [
            (
                kprofd.ctl("query", "--kernel", top["kernel_id"]),
                kprofd.ctl("status"),
                # With no row for each of the sources, which flatters the query.
                kprofd.ctl("status", "--job", "job0"),
            )
            for _ in lab.rounds(9)
        ]
    answer = rounds[0][0].json()
    check_answer(answer, top)
    check(answer["coverage"]["sources"] == sources, f"sources are missing: {answer['coverage']}")
    times = [median(done.wall_seconds for done in runs) for runs in zip(*rounds, strict=True)]
    return median_usage(runs[0].usage for runs in rounds), times


def month(lab: Lab, report: Report) -> None:
    sources, life_s = lab.size(1000, 2), MONTH_S * SOURCES // 1000
    query, (query_s, status_s, one_job_s) = _time_month(lab, sources, life_s)
    more_ms = (query_s - min(status_s, one_job_s)) * 1000
    report.cost(
        f"One kernel over a month, {sources:,} sources",
        f"{query_s * 1000:.0f} ms: {more_ms:.0f} ms more; {query.seconds * 1000:.0f} ms of CPU",
        f"`status`: {status_s * 1000:.0f} ms; of one job: {one_job_s * 1000:.0f} ms",
        "100 ms more than the faster",
        at_most(more_ms, 100),
    )
    if lab.tenfold:
        large, _ = _time_month(lab, 10 * sources, life_s // 10)
        report.growth("One kernel over a month", "sources in that month", query, large)
