"""Each call of NCCL gets a record, with the times of the kernel that carried it out."""

# Sanitizers: address

import pytest
from client import NCCL_CALLS, NcclProgram, only
from folding import expire

pytestmark = pytest.mark.skipif(not NCCL_CALLS.exists(), reason="NVTX comes with CUDA's toolkit")

ALL_REDUCE = "_Z41ncclDevKernel_AllReduce_Sum_bf16_RING_LL24ncclDevKernelArgsStorageILm4096EE"
SCATTER = "ncclDevKernel_ReduceScatter_Sum_f32_RING_LL"
SEND_RECV = "ncclDevKernel_SendRecv"
MILLISECOND = 10**6
# However slowly the calls that follow are made, the GPU has not been idle since.
BUSY = f"kernel gemm 7 0 {5000 * MILLISECOND}"


def records(daemon, *lines):
    with NcclProgram(daemon) as program:
        program.finish("init 1 4 0", "init 2 2 1", *lines)
    rows = daemon.rows("trace", "--kind=collective")
    return [
        (int(row["category"], 16), row["name"], row["bytes"], row["duration_ns"]) for row in rows
    ]


def test_kernels_that_overtake_each_other_find_their_calls_by_stream(daemon):
    found = records(
        daemon,
        "call AllReduce 1 10",
        f"kernel {ALL_REDUCE} 20 0 11",
        "call AllReduce 2 20",
        f"kernel {ALL_REDUCE} 24 0 21",
        "flush",
        BUSY,
        # The host runs ahead, and the second communicator's kernels start first.
        "call AllReduce 1 30",
        "call ReduceScatter 1 40",
        "call AllReduce 2 50",
        "call AllReduce 2 60",
        "clock",
        f"kernel {ALL_REDUCE} 24 100 51",
        f"kernel {ALL_REDUCE} 24 200 61",
        f"kernel {SCATTER} 20 400 41",
        f"kernel {ALL_REDUCE} 20 300 31",
    )
    assert [(row[0], row[2], row[3]) for row in found] == [
        (1, 10, 11), (2, 20, 21), (2, 50, 51), (2, 60, 61), (1, 30, 31), (1, 40, 41),
    ]  # fmt: skip
    last = daemon.rows("trace", "--kind=collective")[-1]
    assert (last["name"], last["stream"], last["gpu"]) == ("ReduceScatter", 20, 0)
    assert last["metrics"] == {"calls": 1, "ranks": 4, "sequence": 3}


def test_a_call_with_no_kernel_does_not_shift_the_later_ones(daemon):
    found = records(
        daemon,
        # These two are captured in a graph, and the third has nothing to send.
        "call AllReduce 1 10",
        "call AllReduce 1 20",
        "sleep 10",
        BUSY,
        "call AllReduce 1 0",
        "call AllReduce 1 30",
        "call AllReduce 1 40",
        "clock",
        f"kernel {ALL_REDUCE} 20 100 5 9",
        f"kernel {ALL_REDUCE} 20 200 31",
        f"kernel {ALL_REDUCE} 20 300 41",
    )
    assert [row[2:] for row in found] == [(10, 0), (20, 0), (0, 0), (30, 31), (40, 41)]


def test_a_busy_gpu_keeps_calls_waiting_for_as_long_as_it_takes(daemon):
    found = records(
        daemon,
        "clock",
        f"kernel gemm 7 1 {5000 * MILLISECOND}",
        "call AllReduce 1 10",
        "sleep 10",
        "call AllReduce 1 20",
        f"kernel {ALL_REDUCE} 20 {5000 * MILLISECOND} 11",
        f"kernel {ALL_REDUCE} 20 {5001 * MILLISECOND} 21",
    )
    assert [row[2:] for row in found] == [(10, 11), (20, 21)]


def test_a_gpu_that_idles_with_kernels_queued_does_not_shift_them(daemon):
    """The second kernel would have no call if the first took the later one."""
    found = records(
        daemon,
        *("call AllReduce 1 10", "sleep 20", "call AllReduce 1 20", "clock"),
        f"kernel gemm 7 1 {5000 * MILLISECOND}",
        f"kernel {ALL_REDUCE} 20 {5000 * MILLISECOND} 11",
        # They come in two batches.
        "sleep 600",
        f"kernel {ALL_REDUCE} 20 {5001 * MILLISECOND} 21",
    )
    assert [row[2:] for row in found] == [(10, 11), (20, 21)]


def test_a_stream_that_waits_for_long_keeps_its_calls_while_others_go_on(daemon):
    found = records(
        daemon,
        *("call AllReduce 1 10", f"kernel {ALL_REDUCE} 20 0 11", "flush"),
        *("call AllReduce 2 20", f"kernel {ALL_REDUCE} 24 0 21", "flush"),
        *("call AllReduce 1 30", "sleep 20", "call AllReduce 2 40", "call AllReduce 2 50", "clock"),
        f"kernel {ALL_REDUCE} 24 100 41",
        f"kernel {ALL_REDUCE} 20 200 31",
        f"kernel {ALL_REDUCE} 24 300 51",
    )
    assert [row[2:] for row in found[2:]] == [(40, 41), (30, 31), (50, 51)]


def test_calls_that_share_a_kernel_have_one_record(daemon):
    everybody = [f"call {verb} 1 100 1 {peer}" for peer in range(4) for verb in ("Send", "Recv")]
    found = records(
        daemon,
        BUSY,
        *("group", "call AllReduce 1 10", "group", "call AllReduce 1 20", "end", "end"),
        *("group", *everybody, "end"),
        *("group", "call Send 2 70", "call Recv 2 80", "end"),
        "call Recv 2 90",
        "clock",
        f"kernel {ALL_REDUCE} 20 100 1",
        f"kernel {SEND_RECV} 20 200 2",
        f"kernel {SEND_RECV} 24 300 3",
        f"kernel {SEND_RECV} 24 400 4",
    )
    assert found == [
        (1, "AllReduce", 30, 1),
        (1, "AlltoAll", 100, 2),
        (2, "SendRecv", 80, 3),
        (2, "Recv", 90, 4),
    ]
    metrics = [row["metrics"] for row in daemon.rows("trace", "--kind=collective")]
    assert [(each["calls"], each.get("sequence")) for each in metrics] == [
        (2, 2), (1, 3), (2, None), (1, None),
    ]  # fmt: skip


def test_a_call_that_was_sent_without_its_kernel_is_not_sent_again(daemon):
    found = records(
        daemon,
        *("clock", f"kernel gemm 7 1 {5000 * MILLISECOND}"),
        *("call AllReduce 1 10", "flush", "call AllReduce 1 20"),
        f"kernel {ALL_REDUCE} 20 {5000 * MILLISECOND} 11",
        f"kernel {ALL_REDUCE} 20 {5001 * MILLISECOND} 21",
    )
    assert [row[2:] for row in found] == [(10, 0), (20, 21)]


def test_collectives_count_in_no_other_answer_and_outlive_their_records(daemon):
    with NcclProgram(daemon, KPROF_TRACE="gpu") as program:
        program.finish("init 1 4 0", *["call AllReduce 1 10", f"kernel {ALL_REDUCE} 20 0 7"] * 3)
    assert only(daemon.rows("status"))["records"] == 3
    assert only(daemon.rows("query"))["count"] == 3
    assert only(daemon.rows("overview"))["busy_ns"] == 21
    expire(daemon, "records")
    row = only(daemon.rows("query", "--kind=collective"))
    assert (row["name"], row["count"], row["total_ns"], row["bytes"]) == ("AllReduce", 3, 21, 30)
