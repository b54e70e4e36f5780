"""A program that profiles itself twice under `kprofctl run`: both it and kprof must get their due.

programs/timeline.py has the program's course, and says what a batch, a marker and the flood are.
"""

import statistics
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpucheck import judge
from gpucheck.judge import SECOND_NS, Row
from gpucheck.lab import Broken, Json, Lab

RETURN_NS = 2 * SECOND_NS  # from the end of a profile to the end of its gap
EARLY_NS = SECOND_NS // 2  # how long before its profile a gap may begin
CLOCK_ERROR_NS = 5_000_000  # well under the sleep between two batches
DURATION_FACTOR = 1.5  # a processor's ticks, taken for nanoseconds, are further off than this


@dataclass(frozen=True)
class Profiler:
    title: str
    argument: str  # of programs/guests.py
    packages: tuple[str, ...]
    marker: str  # part of its name; empty if it is the only kernel
    flood: int
    sees_kernels: bool = True
    # If not, kprof may also trace on with no gap, and then has to miss nothing.
    takes_our_cupti: bool = True


# A profiler that keeps kprof's buffers takes 84 MiB for every 400,000 kernels.
TORCH = Profiler("torch.profiler", "torch", ("torch",), "spin_kernel", 600_000)
TORCH_CPU = Profiler(
    "torch.profiler, CPU only",
    "torch-cpu",
    ("torch",),
    "spin_kernel",
    600_000,
    sees_kernels=False,
    takes_our_cupti=False,
)
JAX = Profiler("jax.profiler", "jax", ("jax",), "", 300_000)
PROTON = Profiler(
    "Proton", "proton", ("torch", "triton"), "spin_kernel", 600_000, takes_our_cupti=False
)


def _similar(first: float, second: float) -> bool:
    return first / DURATION_FACTOR <= second <= first * DURATION_FACTOR


def check_baseline(profiler: Profiler, alone: Json) -> None:
    """Raises Broken if the profiler fails with no kprof, since nothing could be compared."""
    for profile in alone["profiles"]:
        if not profile["counts"]:
            raise Broken(f"{profiler.title} records nothing even without kprof")
        markers = sum(n for name, n in profile["counts"].items() if profiler.marker in name)
        if profiler.sees_kernels and markers != alone["markers_per_profile"]:
            launched = alone["markers_per_profile"]
            raise Broken(f"{profiler.title} has {markers} of {launched} kernels without kprof")


def profile_problems(profiler: Profiler, alone: Json, beside: Json) -> list[str]:
    problems = []
    for wanted, seen in zip(alone["profiles"], beside["profiles"], strict=True):
        problems += judge.count_problems(seen["counts"], wanted["counts"])
        if profiler.sees_kernels and not _similar(wanted["total_ns"], seen["total_ns"]):
            took = [f"{profile['total_ns'] / 1000:.0f} us" for profile in (seen, wanted)]
            problems.append(f"the kernels took {took[0]}, but {took[1]} without kprof")
    return problems


def gap_row(profiler: Profiler, beside: Json, answer: Json) -> Row:
    gaps = judge.gaps_of(answer)
    problems = [f"it stood down: {s['reason']}" for s in answer["status"] if s["reason"]]
    problems += [
        f"a gap's reason is: {gap['reason']}"
        for gap in gaps
        if "another profiler" not in (gap["reason"] or "")
    ]
    delays, unexplained = [], [judge.edges_ns(gap) for gap in gaps]
    for number, profile in enumerate(beside["profiles"], 1):
        earliest_ns, stop_ns = profile["start_ns"] - EARLY_NS, profile["stop_ns"]
        own = [edges for edges in unexplained if earliest_ns <= edges[0] <= stop_ns]
        unexplained = [edges for edges in unexplained if edges not in own]
        if profiler.takes_our_cupti and len(own) != 1:
            problems.append(f"profile {number} has {len(own)} gaps")
        if own:
            delay_ns = max(to_ns for _, to_ns in own) - stop_ns
            delays.append(f"{delay_ns / SECOND_NS:+.2f} s")
            if delay_ns > RETURN_NS:
                problems.append(f"a gap lasts until {delays[-1]} after profile {number}")
    if unexplained:
        problems.append(f"gaps that begin outside the profiles: {len(unexplained)}")
    evidence = f"they end {' and '.join(delays)} after their profiles" if delays else "none"
    return judge.decide("  kprof's gaps", problems, evidence)


def figure_row(beside: Json, answer: Json, records: Sequence[Json]) -> Row:
    """`answer` and `records` are those of `query` and `trace` for the markers of all batches."""
    ordered = sorted((judge.instant_ns(r["start"]), r["duration_ns"]) for r in records)
    gaps = [judge.edges_ns(gap) for gap in judge.gaps_of(answer)]
    launched = beside["markers_per_batch"]
    stops_ns = [profile["stop_ns"] for profile in beside["profiles"]]
    # The durations outside the gaps: before the first profile's end, the second's, and after.
    stretches: list[list[int]] = [[], [], []]
    problems, placed = [], 0
    for number, (start_ns, end_ns) in enumerate(beside["batches"]):
        start_ns, end_ns = start_ns - CLOCK_ERROR_NS, end_ns + CLOCK_ERROR_NS
        inside = ordered[bisect_left(ordered, (start_ns, 0)) : bisect_left(ordered, (end_ns, 0))]
        placed += len(inside)
        in_gap = any(from_ns < end_ns and start_ns < to_ns for from_ns, to_ns in gaps)
        if len(inside) > launched or (len(inside) < launched and not in_gap):
            problems.append(f"batch {number} has {len(inside)} of {launched} kernels")
        if not in_gap:
            stretches[bisect_left(stops_ns, start_ns)] += [duration for _, duration in inside]
    if placed != len(ordered):
        problems.insert(0, f"{len(ordered) - placed} kernels have a time at which none ran")

    if not all(stretches):
        problems.insert(0, f"kernels before, between and after: {[len(s) for s in stretches]}")
    else:
        medians = [round(statistics.median(stretch)) for stretch in stretches]
        if not all(_similar(medians[0], median) for median in medians):
            problems.append(f"median nanoseconds before, between and after: {medians}")
    totals = [sum(row[key] for row in answer["rows"]) for key in ("count", "total_ns")]
    if totals != [len(ordered), sum(duration for _, duration in ordered)]:
        problems.append(f"query gives {totals[0]} kernels in {totals[1]} ns, unlike its records")
    evidence = f"all {sum(map(len, stretches)):,} kernels, at their times"
    return judge.decide("  kprof outside the gaps", problems, evidence)


def memory_row(beside: Json, flooded: Json, launched: int) -> Row:
    """Memory is also flat if nothing is traced, so the flood has to be stored."""
    subject = "  memory afterwards"
    stored = judge.counts_of(flooded).total()
    if stored != launched:
        return judge.decide(subject, [f"{stored:,} of {launched:,} kernels were stored"], "")
    return judge.flat_memory(subject, beside["host_bytes"], judge.ALLOWED_GROWTH_BYTES)


def _time_argument(time_ns: int) -> str:
    return f"{time_ns // SECOND_NS}.{time_ns % SECOND_NS:09}"


def _check(lab: Lab, profiler: Profiler) -> Iterator[Row]:
    flood = lab.size(profiler.flood, 2000)
    # With no working GPU, JAX would turn to the CPU.
    variables = {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = lab.script("guests.py", profiler.packages, profiler.argument)
    alone = lab.run([*command, 0], variables).merged_json()
    check_baseline(profiler, alone)
    with lab.daemon() as daemon:
        command = daemon.under_run("guest", [*command, flood])
        beside = lab.run(command, {**variables, **lab.tuning}).merged_json()
        first = _time_argument(beside["batches"][0][0] - CLOCK_ERROR_NS)
        last = _time_argument(beside["batches"][-1][1] + CLOCK_ERROR_NS)
        marker = ["--kernel", f"*{profiler.marker}*"]
        batches = [*marker, "--since", first, "--until", last]
        whole, answer = daemon.query("guest"), daemon.query("guest", *batches)
        records = lab.answer("trace", *daemon.scope("guest"), *batches, "--limit", 100_000)["rows"]
        flooded = daemon.query("guest", *marker, "--since", last)

    events = sum(sum(profile["counts"].values()) for profile in beside["profiles"])
    problems = profile_problems(profiler, alone, beside)
    # gap_row judges how many gaps there are, and when.
    expected = judge.Expected(gaps=("stood down",) * len(judge.gaps_of(whole)))
    for row in (
        judge.decide(f"{profiler.title}, twice", problems, f"all {events:,} events"),
        gap_row(profiler, beside, whole),
        figure_row(beside, answer, records),
        memory_row(beside, flooded, flood),
    ):
        yield judge.covered(row, whole, expected)


def torch_profiler(lab: Lab) -> Iterator[Row]:
    return _check(lab, TORCH)


def torch_cpu_profiler(lab: Lab) -> Iterator[Row]:
    return _check(lab, TORCH_CPU)


def jax_profiler(lab: Lab) -> Iterator[Row]:
    return _check(lab, JAX)


def proton(lab: Lab) -> Iterator[Row]:
    return _check(lab, PROTON)
