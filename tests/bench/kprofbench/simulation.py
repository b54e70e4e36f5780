"""Fills the fleet's tables as many nodes would: a day of hours, and the last hour in minutes.

A real daemon sends a real trace. Each simulated GPU then runs those kernels, with the same shares
of time and the same histograms, blurred by two buckets and by noise of its own.
"""

import importlib
import json
import sys
import time
from collections import Counter
from dataclasses import dataclass

from kprofbench.engine import Engine
from kprofbench.lab import Lab, Process
from kprofbench.traces import USUAL

MINUTE_NS = 60 * 10**9
HOUR_NS = 60 * MINUTE_NS
GPUS_PER_NODE = 8
BUSY_SHARE = 0.9
BLUR = {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}
# Six buckets are 14%.
SLOW_BUCKETS = 6
SLOW_JOB = "job0"


@dataclass(frozen=True)
class Fleet:
    """Each job has as many ranks as there are GPUs left, up to `ranks`."""

    nodes: int
    ranks: int
    slow_rank: int
    hours: int
    minutes: int
    end_ns: int

    @property
    def gpus(self) -> int:
        return self.nodes * GPUS_PER_NODE

    def periods(self) -> list[tuple[int, int, int]]:
        """Of each: whether it is hourly, its start and its length."""
        return [
            (hourly, self.end_ns - ago * length_ns, length_ns)
            for hourly, count, length_ns in ((1, self.hours, HOUR_NS), (0, self.minutes, MINUTE_NS))
            for ago in range(count, 0, -1)
        ]


def _make_template(lab: Lab, engine: Engine) -> None:
    """Leaves the trace's names in the fleet, and its launches per nanosecond in a table."""
    kprofctl = lab.build / "bin/kprofctl"
    Process(kprofctl, "fleet", "init", "--clickhouse", engine.url).finish()
    with lab.daemon(None, "--clickhouse", engine.url) as daemon:
        Process(kprofctl, "import", lab.traces / f"{USUAL}.json.gz", env=daemon.env).finish()
        while not engine.send("SELECT node FROM kprof.periods LIMIT 1"):
            daemon.ctl("flush")
            time.sleep(0.2)
    kernels = json.loads(
        engine.send(
            "SELECT kernel, any(class), any(base), sum(total_ns), sumMap(buckets, bucket_counts)"
            " FROM kprof.rollups FINAL WHERE hourly = 1 AND kind = 0 GROUP BY kernel"
            " FORMAT JSONCompact"
        )
    )["data"]
    scale = BUSY_SHARE / sum(int(kernel[3]) for kernel in kernels) / sum(BLUR.values())
    rows = []
    for kernel, kind, base, _, (buckets, counts) in kernels:
        rates: Counter[int] = Counter()
        for bucket, count in zip(buckets, counts, strict=True):
            rates.update({bucket + step: weight * int(count) for step, weight in BLUR.items()})
        used = sorted(rates)
        values_ns = [2 ** ((bucket - 0.5) / 32) for bucket in used]
        rows.append(
            repr((int(kernel), kind, int(base), used, [rates[b] * scale for b in used], values_ns))
        )
    engine.send(
        "CREATE TABLE kprof.template (kernel UInt64, class String, base UInt64, used Array(UInt16),"
        " rates Array(Float64), values_ns Array(Float64)) ENGINE = Memory",
        f"INSERT INTO kprof.template VALUES {', '.join(rows)}",
        *(f"TRUNCATE TABLE kprof.{t}" for t in ("rollups", "busy", "periods", "sources", "nodes")),
    )


def _insert(table: str, columns: dict[str, object], rest: str) -> str:
    values = ", ".join(map(str, columns.values()))
    return f"INSERT INTO kprof.{table} ({', '.join(columns)}) SELECT {values} FROM {rest}"


def _add_period(engine: Engine, fleet: Fleet, hourly: int, start_ns: int, length_ns: int) -> None:
    """In the statements, g is the number of a GPU and of its one source."""
    noise = f"intHash64(g + {start_ns})"
    key: dict[str, object] = {
        "node": f"intHash64(intDiv(g, {GPUS_PER_NODE}))",
        "source": "intHash64(g)",
        "hourly": hourly,
        "start_ns": start_ns,
        "version": f"intDiv({start_ns}, 1000000) + {noise} % 100000",
        "first_ns": f"{start_ns} + {noise} % 1000",
    }
    last_ns = f"{start_ns + length_ns - 1} - {noise} % 1000"
    busy_ns = f"toUInt64({length_ns * BUSY_SHARE} * (1 + {noise} % 10000 / 1e6))"
    gpus = f"(SELECT number AS g FROM numbers({fleet.gpus}))"
    rollup = {
        "kernel": "kernel",
        "class": "class",
        "base": "base",
        "born": f"intDiv({start_ns}, 1000000) + {noise} % 100000",
        "host": f"concat('node', toString(intDiv(g, {GPUS_PER_NODE})))",
        "job": f"concat('job', toString(intDiv(g, {fleet.ranks})))",
        "rank": f"g % {fleet.ranks}",
        "pid": "1000 + g",
        "gpu": "intHash64(g + 1000000)",
        "gpu_uuid": "concat('GPU-', hex(MD5(toString(g))))",
        "gpu_index": f"g % {GPUS_PER_NODE}",
        "gpu_name": "'NVIDIA A100-SXM4-80GB'",
        "first_ns": f"{start_ns} + seed % 100000000",
        "last_ns": f"{start_ns + length_ns - 1} - intHash64(seed) % 100000000",
        "end_ns": f"{start_ns + length_ns} - intHash64(seed) % 100000000 + toUInt64(mean_ns)",
        "records": "arraySum(counts)",
        "total_ns": "toUInt64(mean_ns * arraySum(counts))",
        "min_ns": "toUInt64(values_ns[1] * slowness * (1 - seed % 100 / 1e4))",
        "max_ns": "toUInt64(values_ns[-1] * slowness * (1 + seed % 97 / 1e4))",
        "m2": "pow(mean_ns / 20, 2) * arraySum(counts)",
        "buckets": "shifted",
        "bucket_counts": "counts",
    }
    launches = f"""(SELECT g, kernel, class, base, used, values_ns,
        intHash64(bitXor({noise}, kernel)) AS seed,
        if(g = {fleet.slow_rank} AND class != 'communication', {SLOW_BUCKETS}, 0) AS shift,
        exp2(shift / 32) AS slowness, arrayMap(b -> toUInt16(b + shift), used) AS shifted,
        arrayMap((b, rate) -> toUInt64(1 + rate * {length_ns} *
            (0.9 + intHash64(seed + b) % 1000 / 5000)), used, rates) AS counts,
        slowness * arraySum((n, ns) -> n * ns, counts, values_ns) / arraySum(counts) AS mean_ns
        FROM (SELECT *, arrayJoin(range({fleet.gpus})) AS g FROM kprof.template))"""
    times = f"arrayMap(share -> toUInt64(share * {busy_ns}), [1, 0.7, 0.4, 0.01, 0.71])"
    period = {"until_ns": f"{last_ns} + 1", "arrival_ns": last_ns, "losses": "[0, 0, 0, 0]"}
    engine.send(
        _insert("rollups", key | rollup, launches),
        _insert("busy", key | {"last_ns": last_ns, "busy_ns": times}, gpus),
        _insert("periods", key | period, gpus),
    )


def _add_sources(lab: Lab, engine: Engine, fleet: Fleet) -> None:
    sys.path.insert(0, str(lab.build / "tests/python"))
    status_type = importlib.import_module("proto.control_pb2").SourceStatus
    life = fleet.end_ns - fleet.hours * HOUR_NS, fleet.end_ns
    uuids = engine.send(f"SELECT hex(MD5(toString(number))) FROM numbers({fleet.gpus})").split()
    keys = engine.numbers(f"SELECT intHash64(number) FROM numbers({fleet.gpus})")
    rows = []
    for g, digits in enumerate(uuids):
        node, index = divmod(g, GPUS_PER_NODE)
        job, rank = divmod(g, fleet.ranks)
        who = {"host": f"node{node}", "job": f"job{job}", "rank": rank, "pid": 1000 + g}
        gpu = {"ordinal": 0, "uuid": f"GPU-{digits.decode()}", "index": index}
        status = status_type(source=who, state="finished", devices=[gpu], records=1)
        packed = "".join(f"\\x{byte:02x}" for byte in status.SerializeToString())
        row = (keys[node], keys[g], *who.values(), [gpu["uuid"]], [index], 1, *life, *life)
        rows.append(f"{repr(row)[:-1]}, [0], [[{life[0]}, {life[1]}, 0, 0]], '{packed}')")
    now_ns = time.time_ns()
    nodes = (
        repr((keys[node], f"node{node}", now_ns, now_ns, HOUR_NS, 0)) for node in range(fleet.nodes)
    )
    engine.send(
        "INSERT INTO kprof.sources (node, source, host, job, rank, pid, gpu_uuids, gpu_indexes,"
        " finished, life_from_ns, life_until_ns, reach_from_ns, reach_until_ns, track_devices,"
        f" track_windows, status) VALUES {', '.join(rows)}",
        "INSERT INTO kprof.nodes (node, name, seen_ns, complete_ns, interval_ns, stopped)"
        f" VALUES {', '.join(nodes)}",
    )


def fill(lab: Lab, engine: Engine, fleet: Fleet) -> None:
    """Returns once the engine has no more merges to do. None is forced."""
    _make_template(lab, engine)
    for period in fleet.periods():
        _add_period(engine, fleet, *period)
    _add_sources(lab, engine, fleet)
    while not lab.quick:
        time.sleep(5)
        if not engine.send("SELECT 1 FROM system.merges"):
            break
