"""Five minutes on two GPUs, and the busy time and losses that each minute must have."""

from wire import EPOCH, MINUTE, SECOND, Source, common, ingest

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
# The busy seconds of minutes 58 to 62. The second has only the end of a kernel, and one is idle.
SECONDS = {58: 10 + 20, 59: 5 + 3, 60: 0, 61: 7, 62: 2}


def report(daemon):
    """Two processes overlap on one GPU, and a third has another GPU for a few seconds."""
    work = [
        ("GPU-a", [("gemm", 58, 0, 10), ("gemm", 58, 40, 25), ("gemm", 62, 0, 2)]),
        ("GPU-a", [("gemm", 58, 5, 5), (ALL_REDUCE, 59, 30, 3)]),
        ("GPU-b", [("gemm", 61, 10, 7)]),
    ]
    for uuid, kernels in work:
        records = [
            {"name": name, "start": EPOCH + minute * MINUTE + second * SECOND, "device": 0}
            | {"duration": seconds * SECOND}
            for name, minute, second, seconds in kernels
        ]
        loss = ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=4, time_ns=EPOCH + 60 * MINUTE)
        devices = [common.Device(ordinal=0, uuid=uuid)]
        Source(daemon).finish(records, devices=devices, losses=[loss])


def assert_trend(daemon, *flags):
    answer = daemon.json("overview", "--by", "minute", *flags)
    rows = answer["rows"]
    assert [row["busy_ns"] for row in rows] == [busy * SECOND for busy in SECONDS.values()]
    assert [row["wall_ns"] // SECOND for row in rows] == [60, 60, 60, 67, 2]
    assert [row["gpu_count"] for row in rows] == [1, 1, 1, 2, 1]
    assert [row["exposed_communication_ns"] // SECOND for row in rows] == [0, 3, 0, 0, 0]
    assert [row["dropped"] for row in rows] == [0, 0, 12, 0, 0]
    assert rows[2]["minute"] == "2026-03-01T04:00:00.000000000Z"
    lost = [(each["from"], each["dropped"]) for each in answer["coverage"]["loss_series"]]
    assert lost == [(rows[2]["minute"], 12)]
    by_query = daemon.json("query", "--by", "minute", *flags)["coverage"]["loss_series"]
    assert by_query == answer["coverage"]["loss_series"]
    hours = daemon.rows("overview", "--by", "hour", *flags)
    assert [(row["busy_ns"] // SECOND, row["dropped"]) for row in hours] == [(38, 0), (9, 12)]
