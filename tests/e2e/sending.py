"""Compares what the fleet's tables hold with what the nodes answer."""

import random
from collections import Counter

from clickhouse import wait_sent
from wire import EPOCH, SECOND, Control

NAMES = ["ampere_sgemm_128x64_nn", "_Z5saxpyIfEvifPKT_PS0_", "ncclDevKernel_AllReduce", "it's \\ é"]


def work(seed, count=300, start=EPOCH, seconds=150):
    """Launches of a few kernels on two GPUs, over some minutes."""
    dice = random.Random(seed)
    return [
        {
            "name": dice.choice(NAMES),
            "start": start + dice.randrange(seconds * SECOND),
            "duration": dice.randrange(10 ** dice.randrange(9)),
            "device": dice.randrange(2),
        }
        for _ in range(count)
    ]


def add(totals, key, count, total_ns, min_ns, max_ns, buckets, bucket_counts):
    before = totals.get(key, (0, 0, min_ns, max_ns, Counter()))
    totals[key] = (
        before[0] + count,
        before[1] + total_ns,
        min(before[2], min_ns),
        max(before[3], max_ns),
        before[4] + Counter(dict(zip(buckets, bucket_counts, strict=True))),
    )


def node_totals(daemons, period):
    """Statistics by job, kernel, and minute or hour."""
    totals = {}
    for daemon in daemons:
        with Control(daemon) as control:
            replies = control.ask(query={"by": ["job", "kernel", period]})
        for group in (group for reply in replies for group in reply.groups):
            key = (group.job, group.kernel.name, getattr(group, f"{period}_ns"))
            s = group.statistics
            add(totals, key, s.count, s.total_ns, s.min_ns, s.max_ns, s.buckets, s.bucket_counts)
    return totals


def fleet_totals(server, period):
    names = dict(server.rows("SELECT kernel, name FROM kprof.names"))
    totals = {}
    for job, kernel, start_ns, *statistics in server.rows(
        "SELECT job, kernel, start_ns, records, total_ns, min_ns, max_ns, buckets, bucket_counts"
        f" FROM kprof.rollups FINAL WHERE hourly = {int(period == 'hour')} AND kind = 0"
        " AND records > 0"
    ):
        add(totals, (job, names[kernel], start_ns), *statistics)
    return totals


def records_in(server, hourly=1):
    return server.value(f"SELECT sum(records) FROM kprof.rollups FINAL WHERE hourly = {hourly}")


def assert_fleet_is_exact(server, daemons, records):
    for daemon in daemons:
        wait_sent(daemon)
    busy_ns = sum(row.busy_ns for daemon in daemons for row in busy_rows(daemon))
    for hourly, period in enumerate(["minute", "hour"]):
        assert fleet_totals(server, period) == node_totals(daemons, period)
        assert records_in(server, hourly) == records
        busy = f"SELECT sum(busy_ns[1]) FROM kprof.busy FINAL WHERE hourly = {hourly}"
        assert server.value(busy) == busy_ns


def busy_rows(daemon):
    with Control(daemon) as control:
        replies = control.ask(busy={})
    return [row for reply in replies for row in reply.busy]
