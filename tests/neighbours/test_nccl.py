"""The NVTX ranges of the real NCCL, which it emits even with no GPU."""

import sys
from pathlib import Path

import pytest
from client import coverage
from harness import LIBKPROF
from wheels import versions, wheel
from wire import Control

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


def communicators(daemon):
    with Control(daemon) as control:
        sources = [source for reply in control.ask(status={}) for source in reply.sources]
    return {each.id: each for source in sources for each in source.communicators}


def check_calls(daemon, nccl, calls):
    daemon.ctl("run", "--", sys.executable, JOB, nccl, LIBKPROF, *calls)

    assert coverage(daemon, "--kind", "range")["invalid"] == 0
    step, *rows = daemon.rows("trace", "--kind", "range")
    assert (step["name"], step["depth"]) == ("step", 0)
    assert [(row["category"], row["name"], row["depth"]) for row in rows] == [
        ("NCCL", name, 1) for name in ["ncclGroupStart", *calls]
    ]
    assert all(row["self_ns"] == row["duration_ns"] > 0 for row in rows)
    assert step["self_ns"] == step["duration_ns"] - sum(row["duration_ns"] for row in rows)


@pytest.mark.parametrize("version", versions(PACKAGE))
def test_every_range_of_a_communicators_life_is_closed_where_it_ends(daemon, version):
    nccl = wheel(PACKAGE, version) / "nvidia/nccl/lib/libnccl.so.2"
    check_calls(daemon, nccl, CALLS)


def test_an_nccl_with_the_first_payload_extension_keeps_its_ranges(daemon):
    nccl = wheel("nvidia-nccl-cu12", "2.21.5") / "nvidia/nccl/lib/libnccl.so.2"
    calls = ["ncclAllReduce", "ncclCommFinalize", "ncclAllReduce", "ncclCommDestroy"]
    check_calls(daemon, nccl, calls)
    # Its payloads name no communicator, so counts would mix them all.
    assert daemon.rows("collectives") == [] and communicators(daemon) == {}


@pytest.mark.parametrize("version", versions(PACKAGE))
def test_each_call_is_recorded_with_its_communicator_and_its_bytes(daemon, version):
    nccl = wheel(PACKAGE, version) / "nvidia/nccl/lib/libnccl.so.2"
    sizes = {"AllGather": 2000, "ReduceScatter": 4000, "Broadcast": 2000, "Reduce": 4000}
    sizes |= {"AlltoAll": 2000, "Send": 4000, "Recv": 4000}
    calls = ["GroupEnd", "CommSplit", *sizes, "AllReduce", "AllReduce", "CommDestroy"]
    command = [sys.executable, JOB, nccl, LIBKPROF, *(f"nccl{call}" for call in calls)]
    hash_ = int(
        daemon.ctl("run", "--", *command, env=daemon.env(KPROF_TRACE="gpu")).stdout.split()[0]
    )

    rows = daemon.rows("collectives")
    found = {(row["communicator"], row["operation"], row["bytes"], row["count"]) for row in rows}
    expected = {(f"{hash_:016x}", name, size, 1) for name, size in sizes.items()}
    assert found == expected | {("0" * 16, "AllReduce", 4, 2)}
    assert {row["total_ns"] for row in rows} == {None}
    counts = communicators(daemon)
    assert {number: (each.issued, each.ended) for number, each in counts.items()} == {
        hash_: (5, True),
        0: (2, False),
    }
