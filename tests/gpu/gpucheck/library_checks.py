"""kprof under `kprofctl run` while NCCL starts, and where CuPy starts CUDA before PyTorch."""

from collections.abc import Iterator

from gpucheck import judge
from gpucheck.judge import Row
from gpucheck.lab import Json, Lab

COUNT = 100
NCCL_STARTS = 3


def _launch_problems(answer: Json, wanted: dict[str, int]) -> list[str]:
    """Counts by part of a name, since the whole name depends on a library's version."""
    counts = judge.counts_of(answer)
    seen = {part: sum(counts[name] for name in counts if part in name) for part in wanted}
    return judge.count_problems(seen, wanted)


def nccl_rows(printed: Json, kernels: Json, ranges: Json) -> Iterator[Row]:
    calls = NCCL_STARTS * COUNT
    problems = _launch_problems(kernels, {"spin_kernel": calls})
    if printed["sums"] != [1.0] * NCCL_STARTS:
        problems.append(f"one rank's ones were summed to {printed['sums']}")
    evidence = f"{NCCL_STARTS} starts of NCCL {printed['nccl']}, {calls} kernels"
    yield judge.covered(judge.decide("NCCL starts with one rank", problems, evidence), kernels)

    problems = _launch_problems(ranges, {"ncclCommInitRank": NCCL_STARTS, "ncclAllReduce": calls})
    yield judge.covered(judge.decide("  its ranges", problems, "each was closed"), ranges)


def nccl(lab: Lab) -> Iterator[Row]:
    """Flushing each millisecond makes sure that flushes fall inside NCCL's start."""
    command = lab.script("libraries.py", ["torch"], "nccl", COUNT, "--starts", NCCL_STARTS)
    variables = {"KPROF_FLUSH_MS": 1, "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1}
    with lab.daemon() as daemon:
        command = daemon.under_run("nccl", command)
        printed = lab.run(command, {**variables, **lab.tuning}).merged_json()
        yield from nccl_rows(printed, daemon.query("nccl"), daemon.query("nccl", "--kind", "range"))


def cupy_row(printed: Json, answer: Json) -> Row:
    problems = _launch_problems(answer, {"from_cupy": COUNT, "spin_kernel": COUNT})
    if len(printed["cupti"]) != 1:
        problems.append(f"the copies of CUPTI that are loaded: {printed['cupti']}")
    row = judge.decide("CuPy before torch", problems, f"both were traced by {printed['cupti']}")
    return judge.covered(row, answer)


def cupy_first(lab: Lab) -> Iterator[Row]:
    command = lab.script("libraries.py", ["cupy", "torch"], "cupy-first", COUNT)
    with lab.daemon() as daemon:
        variables = {"CUPY_CACHE_IN_MEMORY": 1, **lab.tuning}
        printed = lab.run(daemon.under_run("cupy", command), variables).merged_json()
        yield cupy_row(printed, daemon.query("cupy"))
