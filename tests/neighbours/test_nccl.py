"""The NVTX ranges of the real NCCL, which it emits even with no GPU."""

import sys
from pathlib import Path

import pytest
from client import coverage
from harness import LIBKPROF
from wheels import versions, wheel

PACKAGE = "nvidia-nccl-cu13"
JOB = Path(__file__).with_name("nccl_job.py")
# Here nvtxRangePopPayload closes ncclCommFinalize, and in 2.32 also ncclCommSplit.
CALLS = [
    "ncclCommInitRank",
    "ncclCommSplit",
    "ncclAllReduce",
    "ncclCommFinalize",
    "ncclAllReduce",
    "ncclCommDestroy",
    "ncclCommAbort",
]


@pytest.mark.parametrize("version", versions(PACKAGE))
def test_every_range_of_a_communicators_life_is_closed_where_it_ends(daemon, version):
    nccl = wheel(PACKAGE, version) / "nvidia/nccl/lib/libnccl.so.2"
    daemon.ctl("run", "--", sys.executable, JOB, nccl, LIBKPROF, *CALLS)

    assert coverage(daemon, "--kind", "range")["invalid"] == 0
    step, *calls = daemon.rows("trace", "--kind", "range")
    assert (step["name"], step["depth"]) == ("step", 0)
    assert [(row["category"], row["name"], row["depth"]) for row in calls] == [
        ("NCCL", name, 1) for name in ["ncclGroupStart", *CALLS]
    ]
    assert all(row["self_ns"] == row["duration_ns"] > 0 for row in calls)
    assert step["self_ns"] == step["duration_ns"] - sum(row["duration_ns"] for row in calls)
