"""Every check with its time limit, in groups that each fit into one run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gpucheck import (
    cuda_checks,
    host_checks,
    library_checks,
    long_checks,
    overhead,
    questions,
    sharing_checks,
    torch_checks,
)
from gpucheck.judge import Row
from gpucheck.lab import Lab


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Lab], Iterator[Row]]
    limit_seconds: float


# Comes first in every run.
COMPILE = Check("compile", cuda_checks.compile_programs, 60)

# With that of COMPILE, the limits of a group add up to less than main.TOTAL_SECONDS.
GROUPS = {
    "basics": (
        Check("streams", cuda_checks.streams, 30),
        Check("graph", cuda_checks.graph, 20),
        Check("unaided", cuda_checks.unaided, 20),
        Check("durations", cuda_checks.durations, 20),
        Check("endings", cuda_checks.endings, 60),
        Check("pause", cuda_checks.pause, 20),
        Check("graph-pause", cuda_checks.graph_pause, 20),
        Check("missing-injection", cuda_checks.missing_injection, 20),
        Check("host-side", host_checks.host_side, 90),
        Check("driver-call", questions.driver_call, 8),
        Check("registration", questions.registration, 20),
        Check("forced-flush", questions.forced_flush, 30),
    ),
    "torch": (
        Check("torch-counts", torch_checks.counts, 110),
        Check("torch-mid-run", sharing_checks.torch_profiler, 140),
        Check("torch-cpu-only", sharing_checks.torch_cpu_profiler, 140),
    ),
    "neighbours": (
        Check("jax", sharing_checks.jax_profiler, 110),
        Check("proton", sharing_checks.proton, 110),
        Check("nccl", library_checks.nccl, 100),
        Check("cupy-first", library_checks.cupy_first, 70),
    ),
    "long-run": (
        Check("soak", long_checks.soak, 240),
        Check("graph-leak", long_checks.graph_leak, 150),
    ),
    "graph-cost": (
        Check("launch-overhead", overhead.launches, 120),
        Check("decode-overhead", overhead.decoding, 300),
    ),
    "training-cost": (Check("training-overhead", overhead.training, 510),),
    "tuning": (Check("sweep", overhead.sweep, 390),),
}


def select(names: Sequence[str]) -> list[Check]:
    """Gives the checks that are named or in a named group, or all of them for no names."""
    pairs = [(group, check) for group, checks in GROUPS.items() for check in checks]
    known = {COMPILE.name, *GROUPS, *(check.name for _, check in pairs)}
    if unknown := set(names) - known:
        raise ValueError(f"no such group or check: {', '.join(sorted(unknown))}")
    chosen = [check for group, check in pairs if not names or group in names or check.name in names]
    return [COMPILE, *chosen]


def limit_seconds(group: str) -> float:
    return sum(check.limit_seconds for check in select([group]))


def describe() -> str:
    return "\n".join(
        f"{group:13}  at most {limit_seconds(group):g} s  {' '.join(c.name for c in checks)}"
        for group, checks in GROUPS.items()
    )
