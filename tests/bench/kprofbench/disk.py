"""The size of the file for each record, beside that of release 0.1.0 for the same records."""

from pathlib import Path

from kprofbench.baseline import in_turns
from kprofbench.lab import Lab, Process, check_answer
from kprofbench.report import Report, at_most
from kprofbench.traces import write_stream

TRACES = ("h100_qwen", "a100_nccl", "v100_fractional_epoch")


def _bytes_each(lab: Lab, stream: Path, count: int) -> float:
    """The whole file counts, with the steps that only this build finds."""
    with lab.daemon() as daemon:
        made = Process(lab.program("feed"), daemon.dir, stream, 1, count, 0).finish().json()
    size = daemon.db.stat().st_size
    with lab.daemon(daemon.db) as reader:
        # By shape, so from the records themselves.
        check_answer(reader.ctl("query", "--by", "shape").json(), made)
    return size / count


def _row_bytes(lab: Lab, stream: Path, count: int) -> float:
    db = lab.new_file("rows.db")
    Process(lab.program("rows"), db, stream, 1, count, 50).finish()
    return db.stat().st_size / count


def measure(lab: Lab, report: Report) -> None:
    count = lab.size(3_000_000, 5000)
    for trace in TRACES[: lab.size(3, 1)]:
        what, stream, sizes = f"Disk per record, `{trace}`", write_stream(lab, trace), []
        for times in (1, 10) if lab.tenfold else (1,):
            turns = in_turns(lab, 1, _bytes_each, stream, times * count)
            turns.report(report, f"{what}, {times * count:,} records", float, "{:.2f} bytes")
            sizes += turns.new
        beside = f"a row per record: {_row_bytes(lab, stream, count // 4):.1f}"
        report.cost(what, f"{max(sizes):.2f} bytes", beside, "4 bytes", at_most(max(sizes), 4))
