"""Blocks that are summed up on several threads give what their records give one by one."""

import os
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction

import pytest
from wire import EPOCH, HOUR, MINUTE, Control, Source, common, control, store

# Each rank sends this many. A query of 64 blocks or more gets helper threads.
BLOCKS = 48


def make_block(rng, number):
    """It lasts for over an hour, so that it is not merged, and overlaps the next one."""
    first = EPOCH + number * HOUR
    records = [
        {
            "name": f"kernel{call % 3}",
            "grid": (call % 2 + 1, 1, 1),
            "start": first + call % 3 * 31 * MINUTE + rng.randrange(MINUTE),
            "duration": int(rng.lognormvariate(9, 2)) * (rng.random() > 0.02),
            "device": rng.randrange(2),
            "stream": rng.randrange(3),
            "graph": rng.choice((None, 5)),
        }
        for call in range(24)
    ]
    odd = rng.choice(records)
    if number % 29 == 11:
        odd["grid"] = (number, 1, 1)
    elif number % 29 == 17:
        odd |= {"name": "outlasts the job", "duration": 500 * HOUR}
    elif number % 29 == 23:
        odd["duration"] = 300 * HOUR
    elif number % 3 == 0:
        odd |= {"kind": "memcpy", "name": "copy", "grid": None, "bytes": rng.randrange(10**6)}
    elif number % 3 == 1:
        odd["metrics"] = {"cycles": rng.randrange(1000) / 4}
    return records


def fill(daemon, ranks=3):
    """The last rank sends its blocks in no order."""
    sent = []
    for rank in range(ranks):
        rng = random.Random(rank)
        blocks = [make_block(rng, number) for number in range(BLOCKS)]
        if rank == ranks - 1:
            rng.shuffle(blocks)
        source = Source(daemon, job=f"job{rank // 2}", rank=rank)
        source.send(devices=[common.Device(ordinal=n, uuid=f"G{n}", index=n) for n in range(2)])
        for block in blocks:
            source.flush(block)
            sent += block
        source.finish()
    return sent


def ask(daemon, by, exact=False, **filters):
    with Control(daemon) as client:
        replies = client.ask(filters, query=control.QueryRequest(by=by, exact=exact))
    return [group for reply in replies for group in reply.groups], replies[-1].coverage


def spreads(groups):
    """Maps all else that each group says to its m2."""
    found = {}
    for group in groups:
        m2, group.statistics.m2 = group.statistics.m2, 0
        group.ClearField("exact_percentiles_ns")
        found[group.SerializeToString()] = m2
    assert len(found) == len(groups) > 0
    return found


def check_against_single_records(daemon, by, **filters):
    """Exact percentiles make the daemon take the records one by one, on one thread."""
    groups, coverage = ask(daemon, by, **filters)
    plain_groups, plain_coverage = ask(daemon, by, exact=True, **filters)
    assert spreads(groups) == pytest.approx(spreads(plain_groups), rel=1e-9), (by, filters)
    assert coverage == plain_coverage
    return coverage


def test_all_keys_and_filters_give_what_single_records_give(daemon):
    sent = fill(daemon)
    window = {"since": EPOCH + 5 * HOUR + 12345, "until": EPOCH + 44 * HOUR + 31 * MINUTE + 10**10}
    for by in ("kernel shape", "shape stream", "class graph", "shape gpu", "stream job rank"):
        for filters in ({}, window, {"gpu": 1}, {"kernel": "kernel1"}, {"kind": "memcpy"}):
            check_against_single_records(daemon, by.split(), **filters)
    for by in ("shape hour", "graph minute", "kernel"):
        check_against_single_records(daemon, by.split(), job="job1", **window)

    durations = [r["duration"] for r in sent if r["name"] == "kernel0" and r["grid"] == (1, 1, 1)]
    groups, _ = ask(daemon, ["shape"], kernel="kernel0")
    (found,) = (group.statistics for group in groups if group.shape.grid[0] == 1)
    assert (found.count, found.total_ns) == (len(durations), sum(durations))
    m2 = sum(d * d for d in durations) - Fraction(sum(durations) ** 2, len(durations))
    assert found.m2 == pytest.approx(float(m2), rel=1e-12)


def test_every_bit_is_the_same_with_and_without_helpers_and_beside_a_job(daemon):
    fill(daemon, ranks=2)

    def answer(_):
        groups, _ = ask(daemon, ["kernel", "shape"], job="job0")
        return tuple(group.SerializeToString() for group in groups)

    # Each connection's thread takes its CPUs from the main thread.
    cpus = os.sched_getaffinity(daemon.process.pid)
    os.sched_setaffinity(daemon.process.pid, [min(cpus)])
    alone = answer(0)
    os.sched_setaffinity(daemon.process.pid, cpus)
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(answer, range(30))
        store(daemon, [{"start": EPOCH + n, "duration": 1} for n in range(20_000)], job="other")
        assert alone and set(answers) == {alone}
    assert daemon.rows("query", "--by", "shape", "--job", "other")[0]["count"] == 20_000


def test_damaged_blocks_are_left_out_with_the_same_warning(daemon):
    sent = fill(daemon, ranks=2)
    daemon.stop()
    with closing(sqlite3.connect(daemon.db)) as db, db:
        assert (
            db.execute("SELECT count(*) FROM blocks WHERE family = 0").fetchone()[0] >= 2 * BLOCKS
        )
        # The last byte before the checksum is of a column that the query does not decode.
        cut = "CAST(substr(data, 1, length(data) - 9) || substr(data, -8) AS BLOB)"
        for block, change in ((1, "data = X''"), (30, f"data = {cut}"), (70, "version = 99")):
            db.execute(f"UPDATE blocks SET {change} WHERE id = {block}")
    daemon.start()
    coverage = check_against_single_records(daemon, ["kernel", "shape"])
    assert [warning for warning in coverage.warnings if "Damaged blocks" in warning]
    rows = daemon.rows("query", "--by", "shape", "--kind", "kernel", "--kind", "memcpy")
    assert sum(row["count"] for row in rows) == len(sent) - 3 * 24


def test_wide_histograms_and_totals_that_overflow_give_what_single_records_give(daemon):
    """These histograms need more memory than the subtotals of some blocks may have."""
    records = [
        {"grid": (shape + 1, 1, 1), "start": EPOCH + call, "duration": duration}
        for call, duration in enumerate((1, 7 * 10**18, 7 * 10**18 - 5, 3, 6 * 10**18))
        for shape in range(2400)
        if call < 2 or shape % 2
    ]
    for record in records[::7]:
        record["metrics"] = {"cycles": 2.0}
    store(daemon, records)
    check_against_single_records(daemon, ["shape"])
    groups, _ = ask(daemon, ["shape"])
    assert sum(group.statistics.count for group in groups) == len(records)
    assert max(group.statistics.total_ns for group in groups) == 2**64 - 1


def test_a_total_stops_at_64_bits_in_the_rollups_too(daemon):
    long = 7 * 10**18
    lasts = {"under": 2**64 - 2 - 2 * long, "over": 2**64 + 5 - 2 * long}
    durations = [(name, ns) for name, last in lasts.items() for ns in (long, last, long)]
    store(daemon, [{"name": name, "start": EPOCH, "duration": ns} for name, ns in durations])
    daemon.stop()
    groups, _ = ask(daemon.start(), ["kernel"])
    assert sorted(group.statistics.total_ns for group in groups) == [2**64 - 2, 2**64 - 1]


def test_more_calls_of_one_shape_than_16_bits_count_give_what_single_records_give(daemon):
    store(
        daemon, [{"start": EPOCH + n, "duration": 500 + 99 * (n % 50 == 0)} for n in range(140_000)]
    )
    check_against_single_records(daemon, ["shape"])
    (row,) = daemon.rows("query", "--by", "shape")
    assert (row["count"], row["avg_ns"], row["stddev_ns"]) == (140_000, 502, 14)
