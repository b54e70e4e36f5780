"""`query --by shape`, beside DuckDB on a Parquet file of the same records."""

import subprocess
from pathlib import Path
from statistics import median

from kprofbench.lab import Json, Lab, Process, Usage, check, check_answer
from kprofbench.report import Report, at_most, median_usage
from kprofbench.traces import write_model_stream, write_stream

SOURCES = 8
FIELDS = ("count", "total_ns", "min_ns", "max_ns", "avg_ns", "stddev_ns")
WRITE_PARQUET = """
import duckdb, sys
duckdb.execute('''COPY (FROM read_csv('/dev/stdin', auto_detect = false, header = false,
    columns = {shape: INTEGER, duration_ns: BIGINT})) TO ? (FORMAT parquet, COMPRESSION zstd)''',
    [sys.argv[1]])
"""
# It times itself, and only its second run, so that starting Python and DuckDB does not count.
GROUP_BY = """
import duckdb, json, sys, time
duckdb.execute("SET enable_progress_bar = false")
for _ in range(2):
    before = time.monotonic()
    rows = duckdb.execute('''SELECT count(*), sum(duration_ns), min(duration_ns), max(duration_ns),
        avg(duration_ns), stddev_pop(duration_ns) FROM read_parquet(?) GROUP BY shape''',
        [sys.argv[1]]).fetchall()
    seconds = time.monotonic() - before
print(json.dumps({"seconds": seconds, "rows": rows}))
"""


def _duckdb_python(lab: Lab) -> Path | None:
    python = lab.build / "bench-venv/bin/python"
    return python if any(python.parents[1].glob("lib/*/site-packages/duckdb")) else None


def _write_parquet(lab: Lab, python: Path, stream: Path, each: int) -> Path:
    parquet = lab.new_file("records.parquet")
    command = map(str, (lab.program("durations"), stream, SOURCES, each))
    with subprocess.Popen(list(command), stdout=subprocess.PIPE) as printer:
        Process(python, "-c", WRITE_PARQUET, parquet, stdin=printer.stdout).finish()
    check(printer.returncode == 0, "bench_durations failed")
    return parquet


def _check_rows(answer: Json, rival: Json) -> None:
    own = sorted([row[field] for field in FIELDS] for row in answer["rows"])
    check(len(own) == len(rival["rows"]), f"{len(own)} rows, but DuckDB has {len(rival['rows'])}")
    for found, expected in zip(own, sorted(rival["rows"]), strict=True):
        # kprof rounds the average and the deviation to whole nanoseconds.
        rounded = all(abs(a - b) <= 0.501 for a, b in zip(found[4:], expected[4:], strict=True))
        check(found[:4] == expected[:4] and rounded, f"{found}, but DuckDB has {expected}")


def _compare(lab: Lab, report: Report, names: str, stream: Path, each: int, rounds: int) -> Usage:
    """Reports wall times, and returns the query's CPU time and memory."""
    with lab.daemon() as daemon:
        made = Process(lab.program("feed"), daemon.dir, stream, SOURCES, each, 0).finish().json()
    python = _duckdb_python(lab)
    parquet = python and _write_parquet(lab, python, stream, each)
    answers, rivals = [], []
    with lab.daemon(daemon.db) as daemon:
        for _ in lab.rounds(rounds):
            answers.append(daemon.ctl("query", "--by", "shape"))
            if python:
                rivals.append(Process(python, "-c", GROUP_BY, parquet).finish().json())
    answer = answers[0].json()
    check_answer(answer, made)
    check(all(other.json()["rows"] == answer["rows"] for other in answers), "the answers differ")

    usage = median_usage(done.usage for done in answers)
    own = median(done.wall_seconds for done in answers)
    what = f"`query --by shape`, {made['count']:,} records of {names}"
    figure = f"{own * 1000:,.0f} ms for {len(answer['rows']):,} rows"
    if not rivals:
        report.cost(what, figure, "DuckDB: not installed")
        return usage
    _check_rows(answer, rivals[0])
    seconds = median(rival["seconds"] for rival in rivals)
    report.cost(
        what,
        f"{figure}: {own / seconds:.2f} times as long",
        f"DuckDB: {seconds * 1000:,.0f} ms",
        "no longer",
        at_most(own / seconds, 1),
    )
    return usage


def measure(lab: Lab, report: Report) -> None:
    each = lab.size(1_250_000, 2000)
    for names, stream in (
        ("a real step", write_stream(lab)),
        ("1,000 names in 4 shapes and 4 streams", write_model_stream(lab, 1000, 4)),
    ):
        small = _compare(lab, report, names, stream, each, 7)
        if lab.tenfold:
            large = _compare(lab, report, names, stream, 10 * each, 3)
            report.growth(f"`query --by shape` of {names}", "records", small, large)
