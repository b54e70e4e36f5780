"""An import, beside release 0.1.0, Python's parser alone and HolisticTraceAnalysis."""

import csv
import json
import shutil
import sys
from pathlib import Path

from kprofbench.baseline import Turns, in_turns
from kprofbench.lab import Json, Lab, Process, Usage, check
from kprofbench.report import Report, at_least, at_most, median_usage
from kprofbench.traces import write_longer_file

# One round can differ from the next by half, and the target is a tenth.
ROUNDS = 41

# Both time themselves, so that starting Python and loading their modules is not held against them.
JSON_LOAD = """
import gzip, json, sys, time
before = time.process_time()
trace = json.load(gzip.open(sys.argv[1]))
seconds = time.process_time() - before
count = sum(event.get("cat") == "kernel" for event in trace["traceEvents"])
print(json.dumps({"seconds": seconds, "count": count}))
"""
HTA = """
import json, os, sys, time
from hta.common.trace import Trace
before = time.process_time()
trace = Trace(trace_files={0: sys.argv[1]}, trace_dir=os.path.dirname(sys.argv[1]))
trace.parse_traces(use_multiprocessing=False)
events = trace.get_trace(0)
kernels = events[events["cat"] == trace.symbol_table.get_sym_id_map()["kernel"]]
table = kernels.groupby("name")["dur"].agg(["count", "sum", "min", "max", "std"])
print(json.dumps({"seconds": time.process_time() - before, "count": int(table["count"].sum())}))
"""


def _import(lab: Lab, file: Path, expected: Json, *, makes_store: bool = False) -> Usage:
    """The daemon's whole life counts, and with `makes_store` the making of its tables too."""
    db = lab.new_file()
    if not makes_store:
        with lab.daemon(db):
            pass
    with lab.daemon(db) as daemon:
        own = Process(daemon.build / "bin/kprofctl", "import", file, env=daemon.env).finish().usage
    lab.check_stored(daemon.db, expected)
    return own + daemon.usage


def _python(python: Path | str, script: str, file: Path, expected: Json) -> Usage:
    done = Process(python, "-c", script, file).finish()
    found = json.loads(done.output.splitlines()[-1])
    check(found["count"] == expected["count"], f"Python found {found['count']} kernels")
    return Usage(found["seconds"], done.usage.peak_bytes)


def _compare(report: Report, what: str, turns: Turns[Usage]) -> Usage:
    turns.report(report, what, lambda usage: usage.seconds * 1000, "{:,.0f} ms")
    turns.report(report, f"{what}, memory", lambda usage: usage.peak_bytes / 1e6, "{:.1f} MB")
    return median_usage(turns.new)


def _expected(lab: Lab, name: str) -> Json:
    kernels = list(csv.DictReader((lab.traces / f"expected/{name}.csv").read_text().splitlines()))
    return {key: sum(int(row[key]) for row in kernels) for key in ("count", "total_ns")}


def measure(lab: Lab, report: Report) -> None:
    name = "nsys2025_rtx3060_graphs" if lab.quick else "nsys2026_h100_2gpu"
    turns = in_turns(lab, ROUNDS, _import, lab.traces / f"{name}.sqlite.gz", _expected(lab, name))
    _compare(report, "Import of a small Nsight export", turns)

    name = "a100_long_names" if lab.quick else "a100_graphs_triton"
    file = Path(shutil.copy(lab.traces / f"{name}.json.gz", lab.folder))
    expected = _expected(lab, name)
    hta_python = lab.build / "bench-venv/bin/python"
    small = _compare(report, "Import", in_turns(lab, ROUNDS, _import, file, expected))
    turns = in_turns(lab, ROUNDS, _import, file, expected, makes_store=True)
    own = _compare(report, "Import that makes a new store", turns)
    loads, analyses = [], []
    for _ in lab.rounds(3):
        loads.append(_python(sys.executable, JSON_LOAD, file, expected))
        if hta_python.exists():
            analyses.append(_python(hta_python, HTA, file, expected))

    load = median_usage(loads)
    for rival, runs, target in (("`json.load`", loads, 2), ("HolisticTraceAnalysis", analyses, 8)):
        if not runs:
            report.cost("Import", f"{own.seconds * 1000:.0f} ms", f"{rival}: not installed")
            continue
        seconds = median_usage(runs).seconds
        report.cost(
            "Import",
            f"{own.seconds * 1000:.0f} ms: {seconds / own.seconds:.1f} times as fast",
            f"{rival}: {seconds * 1000:,.0f} ms",
            f"{target} times",
            at_least(seconds / own.seconds, target),
        )
    share = own.peak_bytes / load.peak_bytes
    report.cost(
        "Import, memory",
        f"{own.peak_bytes / 1e6:.1f} MB: {share:.2f} of it",
        f"`json.load`: {load.peak_bytes / 1e6:.0f} MB",
        "a tenth",
        at_most(share, 0.1),
    )
    if lab.tenfold:
        longer = lab.folder / "longer.json.gz"
        write_longer_file(file, longer, 10)
        tenfold = {key: 10 * value for key, value in expected.items()}
        turns = in_turns(lab, 3, _import, longer, tenfold)
        large = _compare(report, "Import, ten times the file", turns)
        report.growth("Import", "file size", small, large)
