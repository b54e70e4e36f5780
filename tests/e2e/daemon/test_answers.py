"""The daemon's statistics against plain arithmetic, at every resolution that it reads."""

import math
import random
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest
from harness import wait_for
from wire import EPOCH, HOUR, MINUTE, SECOND, Control, RefusedError, Source, common, control, store

KEYS = {
    "kernel": (lambda r: r["name"], lambda g: g.kernel.name),
    "gpu": (lambda r: r["device"], lambda g: g.gpu.index),
    "job": (lambda r: r["job"], lambda g: g.job),
    "stream": (lambda r: r["stream"], lambda g: g.stream),
    "minute": (lambda r: r["start"] // MINUTE * MINUTE, lambda g: g.minute_ns),
    "hour": (lambda r: r["start"] // HOUR * HOUR, lambda g: g.hour_ns),
}


def make_records(seed, job, count=1500):
    """Three hours of records in no order, some of them on the edges of minutes."""
    rng = random.Random(seed)
    starts = [rng.randrange(3 * HOUR) for _ in range(count)]
    starts += [rng.randrange(180) * MINUTE + rng.choice((-1, 0)) for _ in range(60)]
    return [
        {
            "name": f"kernel{rng.randrange(5)}",
            "start": EPOCH + start,
            "duration": int(rng.lognormvariate(9, 2)) * (rng.random() > 0.02),
            "device": rng.randrange(2),
            "stream": rng.randrange(3),
            "job": job,
        }
        for start in starts
    ]


def send(daemon, job, seed):
    records = make_records(seed, job)
    devices = [{"ordinal": n, "uuid": f"GPU-{n}", "index": n} for n in range(2)]
    store(daemon, records, devices, job=job)
    return records


def ask(daemon, by=(), exact=False, **filters):
    with Control(daemon) as client:
        replies = client.ask(filters, query=control.QueryRequest(by=by, exact=exact))
    return [group for reply in replies for group in reply.groups], replies[-1].coverage


def summary(groups, by):
    keyed = {tuple(KEYS[key][1](g) for key in by): g.statistics for g in groups}
    assert len(keyed) == len(groups)
    return {key: (s.count, s.total_ns, s.min_ns, s.max_ns) for key, s in keyed.items()}


def grouped(records, by, since=0, until=2**63):
    durations = defaultdict(list)
    for record in records:
        if since <= record["start"] < until:
            durations[tuple(KEYS[key][0](record) for key in by)].append(record["duration"])
    return durations


def expected(records, by, **window):
    groups = grouped(records, by, **window)
    return {key: (len(d), sum(d), min(d), max(d)) for key, d in groups.items()}


def windows(count):
    rng = random.Random(1)
    for _ in range(count):
        edges = [rng.randrange(-MINUTE, 3 * HOUR + MINUTE) for _ in range(2)]
        since, until = sorted(EPOCH + e - e % rng.choice((1, MINUTE, HOUR)) for e in edges)
        yield {"since": since, "until": until}


def reach(daemon):
    return daemon.json("status")["daemon"]


def check_windows(daemon, records, key_sets):
    for window in windows(25):
        for by in key_sets:
            groups, coverage = ask(daemon, by, **window)
            assert summary(groups, by) == expected(records, by, **window), (window, by)
            assert not coverage.warnings


def test_any_window_is_exact_over_folded_and_new_blocks(daemon):
    records = send(daemon, "folded", 1)
    daemon.stop()
    daemon.start()
    records += send(daemon, "new", 2)
    key_sets = [(), ("kernel", "gpu"), ("job", "hour"), ("minute",), ("stream", "kernel")]
    check_windows(daemon, records, key_sets)


def test_exact_percentiles_are_nearest_ranks_and_the_spread_survives_merging(daemon):
    records = send(daemon, "a", 1) + send(daemon, "b", 2)
    daemon.stop()
    daemon.start()
    durations = grouped(records, ["kernel"])
    groups, rows = ask(daemon, ["kernel"], exact=True)[0], daemon.rows("query")
    assert len(groups) == len(rows) == len(durations) == 5
    for group in groups:
        ordered = sorted(durations[group.kernel.name,])
        ranks = [-(-len(ordered) * percent // 100) for percent in (50, 90, 99)]
        assert list(group.exact_percentiles_ns) == [ordered[rank - 1] for rank in ranks]
    for row in rows:
        values = durations[row["name"],]
        mean = sum(values) / len(values)
        spread = math.sqrt(sum((value - mean) ** 2 for value in values) / len(values))
        assert abs(row["stddev_ns"] - spread) <= 1


@pytest.mark.parametrize(
    ("settings", "gone", "unit"),
    [
        ({"keep_records": "1s"}, "oldest_record", MINUTE),
        ({"keep_records": "1s", "keep_minutes": "1s"}, "oldest_minute", HOUR),
    ],
)
def test_without_finer_data_a_window_widens_and_says_so(new_daemon, settings, gone, unit):
    daemon = new_daemon(**settings).start()
    records = send(daemon, "job", 3)
    wait_for(lambda: {reach(daemon)[k] for k in ("oldest_record", gone)} == {None}, "expiry")
    widened = 0
    for window in windows(40):
        groups, coverage = ask(daemon, ["kernel"], **window)
        found = summary(groups, ["kernel"])
        if not coverage.warnings:
            assert found == expected(records, ["kernel"], **window)
            continue
        widened += 1
        assert "widened" in coverage.warnings[0]
        since, until = coverage.from_ns, max(r["start"] for r in records) + 1
        assert window["since"] - unit < since
        until = min(until, -(-window["until"] // unit) * unit)
        possible = [
            expected(records, ["kernel"], since=since, until=end)
            for end in (window["until"], until)
        ]
        assert found in possible
    assert 0 < widened < 40

    groups, coverage = ask(daemon, ["minute"])
    assert sum(group.statistics.count for group in groups) == len(records)
    assert [group.HasField("minute_ns") for group in groups].count(False) == (unit == HOUR)
    assert ["by the hour" in text for text in coverage.warnings] == [True] * (unit == HOUR)
    for command in ("trace", "query --exact", "query --by shape"):
        answer = daemon.json(*command.split())
        assert answer["rows"] == []
        assert "no longer kept" in answer["coverage"]["warnings"][0]


def test_minutes_that_are_gone_are_read_from_the_records(new_daemon):
    daemon = new_daemon(keep_minutes="1s").start()
    records = send(daemon, "job", 4)
    daemon.stop()
    daemon.start()
    wait_for(lambda: reach(daemon)["oldest_minute"] is None, "the minutes to expire")
    check_windows(daemon, records, [("kernel",), ("minute",)])


def test_a_window_whose_statistics_have_expired_says_so(new_daemon):
    daemon = new_daemon(keep_records="1s", keep_hours="1s").start()
    send(daemon, "job", 5)
    wait_for(lambda: not daemon.rows("status"), "the source to expire")
    assert "expired" in ask(daemon, since=EPOCH)[1].warnings[0]
    with closing(sqlite3.connect(daemon.db)) as db:
        assert db.execute("SELECT count(*) FROM names").fetchone() == (0,)


def test_a_trace_is_in_order_across_sources_blocks_and_pages(daemon):
    count = 50_000
    for job in range(3):
        starts = [EPOCH + n // 3 * 7 + job % 2 for n in reversed(range(count))]
        store(daemon, [{"start": start, "duration": job} for start in starts], job=str(job))
    with Control(daemon) as client:
        replies = client.ask(trace=control.TraceRequest())
        first = client.ask({"since": EPOCH + 7}, trace=control.TraceRequest(limit=8))
    found = [
        (record.start_ns, record.duration_ns, reply.records.sources[record.source].job)
        for reply in replies
        for record in reply.records.records
    ]
    assert [start for start, _, _ in found] == sorted(start for start, _, _ in found)
    assert sorted(found) == sorted(
        (EPOCH + n // 3 * 7 + job % 2, job, str(job)) for job in range(3) for n in range(count)
    )
    assert [r.start_ns - EPOCH for r in first[0].records.records] == [7] * 6 + [8] * 2


def test_losses_and_gaps_belong_to_their_time(daemon):
    def at(minute):
        return {"since": EPOCH + minute * MINUTE, "until": EPOCH + (minute + 1) * MINUTE}

    Source(daemon).finish(
        [{"start": EPOCH, "duration": 1}, {"start": EPOCH, "duration": None}],
        losses=[
            {"cause": cause, "count": 10**cause, "time_ns": EPOCH + MINUTE} for cause in (1, 2)
        ],
        states=[
            {"state": common.STATE_PAUSED, "time_ns": EPOCH + 2 * MINUTE + SECOND},
            {"state": common.STATE_TRACING, "time_ns": EPOCH + 2 * MINUTE + 9 * SECOND},
        ],
    )
    coverages = [ask(daemon, **at(minute))[1] for minute in range(4)]
    assert [list(c.losses) for c in coverages] == [[0, 0, 0, 1], [0, 10, 100, 0], [0] * 4, [0] * 4]
    paused = "Tracing was paused in one source, from 2026-03-01T03:02:01Z to 2026-03-01T03:02:09Z."
    assert [list(c.warnings) for c in coverages] == [[], [], [paused], []]


def test_a_pattern_is_an_id_or_a_full_name_before_it_is_a_part(daemon):
    names = ["gemm", "gemm_NT", "big_GEMM_tn", "_Z5saxpyIfEviT_"]
    store(daemon, [{"name": name, "start": EPOCH, "duration": 1} for name in names])

    def matches(pattern):
        return sorted(row["name"] for row in daemon.rows("query", "--kernel", pattern))

    assert matches("gemm") == ["gemm"]
    assert matches("Gemm") == ["big_GEMM_tn", "gemm", "gemm_NT"]
    assert matches("gemm*t") == ["big_GEMM_tn", "gemm_NT"]
    assert matches("t*gemm") == []
    assert matches(names[3]) == ["void saxpy<float>(int, float)"]
    (row,) = daemon.rows("query", "--kernel", "saxpy")
    # XXH3-64 of the demangled name. Stored data and scripts rely on it.
    assert row["kernel_id"] == "45e515525a299e0d"
    assert matches(row["kernel_id"].upper()) == [row["name"]]


def test_a_gpu_is_its_uuid_whatever_its_ordinal(daemon):
    for job, uuids in (("a", "01"), ("b", "10")):
        devices = [{"ordinal": n, "uuid": f"GPU-{u}", "index": int(u)} for n, u in enumerate(uuids)]
        records = [
            {"start": EPOCH, "duration": 10 ** int(u), "device": n} for n, u in enumerate(uuids)
        ]
        store(daemon, records, devices, job=job)
    rows = daemon.rows("query", "--by", "gpu")
    assert [(r["gpu"], r["gpu_uuid"], r["total_ns"]) for r in rows] == [
        (1, "GPU-1", 20),
        (0, "GPU-0", 2),
    ]
    assert [daemon.rows("query", "--gpu", gpu)[0]["total_ns"] for gpu in ("0", "gpu-1")] == [2, 20]

    store(daemon, [{"start": EPOCH, "duration": 1, "device": 0}], [{"ordinal": 0, "uuid": "MIG-7"}])
    assert "name it by its UUID" in daemon.json("query", "--gpu", "0")["coverage"]["warnings"][0]


def test_a_kernel_belongs_to_the_innermost_range_of_its_launching_thread(daemon):
    def host(kind, name, start, duration, thread, **more):
        return {
            "kind": kind,
            "name": name,
            "start": EPOCH + start,
            "duration": duration,
            "thread": thread,
            **more,
        }

    records = [host("range", "step", 0, 10**6, 1), host("range", "loader", 0, 10**6, 2)]
    for n in range(20_000):
        records.append(host("range", f"layer{n % 2}", 30 * n, 10, 1))
        for offset, thread in ((5, 1), (10, 1), (6, 2), (7, 3)):
            correlation = len(records)
            records.append(
                host(
                    "launch",
                    "cudaLaunchKernel",
                    30 * n + offset,
                    1,
                    thread,
                    correlation=correlation,
                )
            )
            records.append(
                {"start": EPOCH + 2 * HOUR + n, "duration": 1, "correlation": correlation}
            )
    records.append({"start": EPOCH + 3 * HOUR, "duration": 1})
    store(daemon, records)
    answer = daemon.json("query", "--by", "range")
    assert {row["range"]: row["count"] for row in answer["rows"]} == {
        "layer0": 10_000,
        "layer1": 10_000,
        "step": 20_000,
        "loader": 20_000,
        None: 20_001,
    }
    assert "(1 here)" in answer["coverage"]["warnings"][0]


def test_range_names_past_the_limit_roll_up_together_and_say_so(daemon):
    ranges = [
        {"kind": "range", "name": f"step {n}", "start": EPOCH, "duration": 1} for n in range(5000)
    ]
    store(daemon, ranges)
    daemon.stop()
    daemon.start()
    groups, _ = ask(daemon, ["kernel"], kind="range")
    assert len(groups) == 1025
    assert summary(groups, ["kernel"])["(other)",][0] == 5000 - 1024
    groups, coverage = ask(daemon, kind="range", kernel="step 4999")
    assert (groups, "(other)" in coverage.warnings[0]) == ([], True)
    assert len(ask(daemon, kind="range", kernel="step 4999", exact=True)[0]) == 1


def test_a_span_selects_each_sources_own_window(daemon):
    for offset in (0, 100):
        spans = [
            {"number": n, "from_ns": EPOCH + offset + 10 * n, "to_ns": EPOCH + offset + 10 * n + 5}
            for n in range(2)
        ]
        Source(daemon).finish(
            [{"start": EPOCH + n, "duration": n} for n in range(200)], spans=spans
        )
    (group,), _ = ask(daemon, span=1)
    assert group.statistics.total_ns == sum(range(10, 15)) + sum(range(110, 115))
    assert ask(daemon, span=2)[0] == []


@pytest.mark.parametrize(
    ("filters", "command", "words"),
    [
        ({"colour": "red"}, {"clear": control.ClearRequest()}, "colour"),
        ({"kernel": "gemm"}, {"clear": control.ClearRequest()}, "whole sources"),
        ({}, {"clear": control.ClearRequest()}, "--all"),
        ({}, {"clear": control.ClearRequest.FromString(b"\x08\x01\x78\x01")}, "does not know"),
        ({"rank": "x"}, {"clear": control.ClearRequest()}, "--rank"),
        ({}, {"query": control.QueryRequest(by=["colour"])}, "colour"),
        ({"class": "fast"}, {"query": control.QueryRequest()}, "gemm, conv"),
        ({"gpu": "first"}, {"query": control.QueryRequest()}, "UUID"),
        ({}, {}, "does not know"),
        ({}, {"version": 2, "clear": control.ClearRequest(all=True)}, "version 2"),
    ],
)
def test_what_the_daemon_does_not_know_is_refused(daemon, filters, command, words):
    store(daemon, [{"start": EPOCH, "duration": 1}])
    with Control(daemon) as client:
        with pytest.raises(RefusedError, match=words):
            client.ask(filters, **command)
        assert client.ask(query=control.QueryRequest())[0].groups[0].statistics.count == 1
