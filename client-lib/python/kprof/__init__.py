"""kprof, the always-on GPU kernel profiler: mark a program's work, and ask what ran.

    with kprof.range("forward"):
        ...
    kprof.step()

    with kprof.profile() as p:
        model(x)
    p.kernels("gemm")

    kprof.query(db="kprof.db", kernel="gemm", since="1h").rows

This package only passes calls on to libkprof and kprofctl, which it carries.
"""

from ._answer import Answer
from ._commands import (
    changes,
    collectives,
    diff,
    explain,
    hang,
    idle,
    import_traces,
    jobs,
    overview,
    query,
    ranges,
    series,
    status,
    steps,
    stragglers,
    trace,
)
from ._errors import CoverageWarning, Error, UsageError
from ._library import version as _version
from ._marks import flush, set_job, set_label, set_rank, step
from ._marks import range as range
from ._profile import KernelStatistics, profile

__version__ = _version()

# `range` is public too, but a star import must not hide Python's own.
__all__ = [
    "Answer",
    "CoverageWarning",
    "Error",
    "KernelStatistics",
    "UsageError",
    "changes",
    "collectives",
    "diff",
    "explain",
    "flush",
    "hang",
    "idle",
    "import_traces",
    "jobs",
    "overview",
    "profile",
    "query",
    "ranges",
    "series",
    "set_job",
    "set_label",
    "set_rank",
    "status",
    "step",
    "steps",
    "stragglers",
    "trace",
]
