"""Millions of kernels in graphs: whether records stay whole, and memory and CPU use flat."""

from collections.abc import Iterator

from gpucheck import judge
from gpucheck.judge import ALLOWED_GROWTH_BYTES, MIB, Row, Verdict
from gpucheck.lab import Json, Lab

GRAPH_KERNELS = 1000
# How many device buffers libkprof lets a context have.
POOL_LIMIT = 32


def _run_traced(lab: Lab, replays: int) -> tuple[Json, Json]:
    """Gives what the program printed, and kprof's answer."""
    with lab.daemon() as daemon:
        command = lab.workload("soak", GRAPH_KERNELS, replays)
        printed = lab.run(command, daemon.traced("soak")).merged_json()
        # The driver may run the graph's copy and fill as kernels of its own.
        return printed, daemon.query("soak", "--kernel", "empty()")


def soak(lab: Lab) -> Iterator[Row]:
    replays = lab.size(30_000, 200)
    printed, answer = _run_traced(lab, replays)
    wanted = {"empty()": GRAPH_KERNELS * replays}
    yield judge.exact_counts("long run: nothing is lost", answer, wanted)
    for row in (
        judge.flat_memory("long run: host memory", printed["host_bytes"], ALLOWED_GROWTH_BYTES),
        judge.flat_memory("long run: device memory", printed["device_bytes"], ALLOWED_GROWTH_BYTES),
        judge.flat_cpu("long run: CPU of the launching thread", printed["launcher_cpu_ns"]),
        judge.flat_cpu("long run: CPU of the other threads", printed["others_cpu_ns"]),
    ):
        # A tracer that has stopped is flat too, so these depend on the coverage.
        yield judge.covered(row, answer)


def stored_or_reported(answer: Json, launched: int) -> Row:
    """CUPTI may run out of device buffers. kprof then has to stop, and say so."""
    subject = "graph leak: under kprof"
    gaps = judge.gaps_of(answer)
    if not any("device buffers" in (gap["reason"] or "") for gap in gaps):
        return judge.exact_counts(subject, answer, {"empty()": launched})
    stored = judge.counts_of(answer).total()
    detail = f"it stopped after {stored:,} of {launched:,} kernels, and said: {gaps[0]['reason']}"
    expected = judge.Expected(gaps=("stood down",), invalid=launched)
    return judge.covered(Row(subject, Verdict.NOTE, detail), answer, expected)


def graph_leak(lab: Lab) -> Iterator[Row]:
    """The leak that is known from CUPTI 13.0 would use up our pool after about 3M kernels."""
    replays = lab.size(5000, 100)
    for mode, subject in ("kernels-only", "kernels only"), ("count", "with copies and memsets"):
        command = lab.workload("soak", GRAPH_KERNELS, replays)
        seen = lab.run(command, {**lab.probe(mode), "PROBE_POOL_LIMIT": POOL_LIMIT}).merged_json()
        detail = (
            f"device memory grew by {judge.growth_bytes(seen['device_bytes']) / MIB:.1f} MiB; "
            f"{seen['untimed']:,} of {seen['kernels']:,} kernels had no timestamps, "
            f"with a pool of {POOL_LIMIT}"
        )
        yield Row(f"graph leak: {subject}", Verdict.NOTE, detail)
    yield stored_or_reported(_run_traced(lab, replays)[1], GRAPH_KERNELS * replays)
