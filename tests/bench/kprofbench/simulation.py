"""Fills the fleet's tables as many nodes would: a day of hours, and its end in minutes.

A real daemon sends a real trace. Each simulated GPU then runs those kernels and collectives, with
the same shares of time and the same histograms, blurred by two buckets and by noise of its own. It
makes a step each second. One rank of the first job is slow, that job waits longer for its input in
the last half hour, and one rank of the second job has hung at the end. The first job's other idle
time follows synchronisation, and that of the others comes from launching.
"""

import importlib
import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from kprofbench.engine import Engine
from kprofbench.lab import Lab, Process, check
from kprofbench.traces import USUAL

MINUTE_NS = 60 * 10**9
HOUR_NS = 60 * MINUTE_NS
GPUS_PER_NODE = 8
BUSY_SHARE = 0.9
BLUR = {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}
# Six buckets are 14%.
SLOW_BUCKETS = 6
SLOW_JOB = "job0"
HUNG_JOB = "job1"
HUNG_RANK = 2
STEP_NS = 10**9
STALL_MINUTES = 30
STALL_NS = STEP_NS // 4
KIND_STEP = 5
KIND_COLLECTIVE = 7
# Parts of this size are what merges would make of single periods, in much more time.
PERIODS_PER_INSERT = 6
ONE_PART = "max_block_size = 4096, min_insert_block_size_bytes = 0"
# In the statements, g is the number of a GPU and of its one source, and t the start of a period.
NOISE = "intHash64(g + t)"
UUID = "concat('GPU-', hex(MD5(toString(g))))"


@dataclass(frozen=True)
class Fleet:
    """Each job has as many ranks as there are GPUs left, up to `ranks`.

    Kernels and collectives have `minutes` minutes, and steps and busy time have `step_minutes`.
    """

    nodes: int
    ranks: int
    slow_rank: int
    hours: int
    minutes: int
    end_ns: int
    step_minutes: int = 60
    # The GPUs before this one are in the tables already.
    first_gpu: int = 0

    @property
    def gpus(self) -> int:
        return self.nodes * GPUS_PER_NODE

    @property
    def numbers(self) -> str:
        """A table whose column g has the number of each GPU, and of its one source."""
        return f"(SELECT number AS g FROM numbers({self.first_gpu}, {self.gpus - self.first_gpu}))"

    def starts(self, count: int, length_ns: int) -> list[int]:
        """The starts of the last periods. As a text, it is an array of SQL."""
        return [self.end_ns - ago * length_ns for ago in range(count, 0, -1)]


def _make_template(lab: Lab, engine: Engine) -> None:
    """Leaves the trace's names in the fleet, and its launches per nanosecond in a table."""
    kprofctl = lab.build / "bin/kprofctl"
    Process(kprofctl, "fleet", "init", "--clickhouse", engine.url).finish()
    with lab.daemon(None, "--clickhouse", engine.url) as daemon:
        Process(kprofctl, "import", lab.traces / f"{USUAL}.json.gz", env=daemon.env).finish()
        while not engine.send(f"SELECT node FROM kprof.rollups WHERE kind = {KIND_STEP} LIMIT 1"):
            daemon.ctl("flush")
            time.sleep(0.2)
    kernels = json.loads(
        engine.send(
            "SELECT kernel, kind, any(class), any(base), sum(total_ns),"
            " sumMap(buckets, bucket_counts) FROM kprof.rollups FINAL WHERE hourly = 1"
            f" AND kind IN (0, {KIND_COLLECTIVE}) GROUP BY kernel, kind FORMAT JSONCompact"
        )
    )["data"]
    check(any(kernel[1] == KIND_COLLECTIVE for kernel in kernels), "the trace has no collectives")
    kernel_ns = sum(int(kernel[4]) for kernel in kernels if kernel[1] == 0)
    scale = BUSY_SHARE / kernel_ns / sum(BLUR.values())
    rows = []
    for kernel, kind, class_name, base, _, (buckets, counts) in kernels:
        rates: Counter[int] = Counter()
        for bucket, count in zip(buckets, counts, strict=True):
            rates.update({bucket + step: weight * int(count) for step, weight in BLUR.items()})
        used = sorted(rates)
        values_ns = [2 ** ((bucket - 0.5) / 32) for bucket in used]
        per_ns = [rates[bucket] * scale for bucket in used]
        rows.append(repr((int(kernel), kind, class_name, int(base), used, per_ns, values_ns)))
    sent = ("rollups", "rollups_by_job", "busy", "periods", "sources", "nodes")
    engine.send(
        "CREATE TABLE kprof.template (kernel UInt64, kind UInt8, class String, base UInt64,"
        " used Array(UInt16), rates Array(Float64), values_ns Array(Float64)) ENGINE = Memory",
        f"INSERT INTO kprof.template VALUES {', '.join(rows)}",
        "CREATE TABLE kprof.step ENGINE = Memory AS SELECT kernel, class, base, metric_ids,"
        f" metric_names FROM kprof.rollups WHERE kind = {KIND_STEP} LIMIT 1",
        *(f"TRUNCATE TABLE IF EXISTS kprof.{table}" for table in sent),
    )


def _insert(table: str, columns: dict[str, object], rest: str) -> str:
    values = ", ".join(map(str, columns.values()))
    return f"INSERT INTO kprof.{table} ({', '.join(columns)}) SELECT {values} FROM {rest}"


def _key(length_ns: int) -> dict[str, object]:
    return {
        "node": f"intHash64(intDiv(g, {GPUS_PER_NODE}))",
        "source": "intHash64(g)",
        "hourly": int(length_ns == HOUR_NS),
        "start_ns": "t",
        "version": f"intDiv(t, 1000000) + {NOISE} % 100000",
        "first_ns": f"t + {NOISE} % 1000",
    }


def _rollup(fleet: Fleet, length_ns: int) -> dict[str, object]:
    """The columns that kernels and steps fill alike. Each has its own `seed` and `mean_ns`."""
    last_ns = f"t + {length_ns - 1} - intHash64(seed + t) % 100000000"
    return _key(length_ns) | {
        "kernel": "kernel",
        "class": "class",
        "base": "base",
        "born": f"intDiv(t, 1000000) + {NOISE} % 100000",
        "host": f"concat('node', toString(intDiv(g, {GPUS_PER_NODE})))",
        "job": f"concat('job', toString(intDiv(g, {fleet.ranks})))",
        "rank": f"g % {fleet.ranks}",
        "pid": "1000 + g",
        "gpu": "intHash64(g + 1000000)",
        "gpu_uuid": "uuid",
        "gpu_index": f"g % {GPUS_PER_NODE}",
        "gpu_name": "'NVIDIA A100-SXM4-80GB'",
        "first_ns": "t + intHash64(seed - t) % 100000000",
        "last_ns": last_ns,
        "end_ns": f"{last_ns} + toUInt64(mean_ns)",
        "records": "calls",
        "total_ns": "toUInt64(mean_ns * calls * (1 + intHash64(seed + t) % 1000 / 1e6))",
        "m2": "pow(mean_ns / 20, 2) * calls * (1 + intHash64(seed - t) % 1000 / 1e4)",
    }


def _add_kernels(engine: Engine, fleet: Fleet, count: int, length_ns: int) -> None:
    """Each GPU's histograms are worked out once, since that takes longer than to insert them."""
    if count == 0:
        return
    engine.send(
        "DROP TABLE IF EXISTS kprof.launches",
        f"""CREATE TABLE kprof.launches ENGINE = Memory AS SELECT g, kernel, kind, class, base,
        {UUID} AS uuid, intHash64(bitXor(intHash64(g), kernel)) AS seed,
        if(g = {fleet.slow_rank} AND kind = 0 AND class != 'communication', {SLOW_BUCKETS}, 0)
        AS shift, exp2(shift / 32) AS slowness, arrayMap(b -> toUInt16(b + shift), used) AS shifted,
        arrayMap((b, rate) -> toUInt64(1 + rate * {length_ns} *
            (0.9 + intHash64(seed + b) % 1000 / 5000)), used, rates) AS counts,
        arraySum(counts) AS calls, values_ns[1] * slowness AS least_ns,
        values_ns[-1] * slowness AS most_ns,
        slowness * arraySum((n, ns) -> n * ns, counts, values_ns) / calls AS mean_ns
        FROM (SELECT *, {fleet.first_gpu} + arrayJoin(range({fleet.gpus - fleet.first_gpu})) AS g
        FROM kprof.template)""",
    )
    collective = f"kind = {KIND_COLLECTIVE}"
    rollup = _rollup(fleet, length_ns) | {
        "kind": "kind",
        "min_ns": "toUInt64(least_ns * (1 - intHash64(seed + t) % 100 / 1e4))",
        "max_ns": "toUInt64(most_ns * (1 + intHash64(seed + t) % 97 / 1e4))",
        "bytes_records": f"calls * ({collective})",
        "bytes": f"calls * ({collective}) * 25000000",
        "buckets": "shifted",
        "bucket_counts": "counts",
    }

    def insert(first: int) -> None:
        starts = fleet.starts(count, length_ns)[first : first + PERIODS_PER_INSERT]
        rows = f"(SELECT *, arrayJoin({starts}) AS t FROM kprof.launches) SETTINGS {ONE_PART}"
        Engine(engine.port, engine.pid).send(_insert("rollups", rollup, rows))

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(insert, range(0, count, PERIODS_PER_INSERT)))


def _add_steps_and_busy_time(engine: Engine, fleet: Fleet, count: int, length_ns: int) -> None:
    starts = f"arrayJoin({fleet.starts(count, length_ns)}) AS t"
    stalled_ns = f"t + {length_ns} - {fleet.end_ns - STALL_MINUTES * MINUTE_NS}"
    stalled_share = f"least(1, greatest(0, {stalled_ns}) / {length_ns})"
    steps = f"""(SELECT *, {starts}, {UUID} AS uuid, intHash64(g) AS seed,
        (g < {fleet.ranks}) * {STALL_NS} * {stalled_share} AS stall_ns,
        {STEP_NS} + stall_ns AS mean_ns, toUInt64({length_ns} / mean_ns) AS calls,
        {STEP_NS} * if(g = {fleet.slow_rank}, 0.8, 0.7) + {NOISE} % 1000000 AS compute_ns
        FROM (SELECT *, {fleet.first_gpu} + arrayJoin(range({fleet.gpus - fleet.first_gpu})) AS g
        FROM kprof.step))"""
    idle_ns = round(STEP_NS * (1 - BUSY_SHARE))
    parts = {
        "compute_ns": "compute_ns",
        "exposed_communication_ns": f"{STEP_NS - idle_ns} - compute_ns",
        "idle_ns": f"{idle_ns} + stall_ns",
        "idle_input_ns": "stall_ns",
        "idle_sync_ns": f"{idle_ns} * (g < {fleet.ranks})",
        "idle_launch_ns": f"{idle_ns} * (g >= {fleet.ranks})",
        "kernels": "1000",
        "kernel_ns": str(STEP_NS - idle_ns),
    }
    names = engine.send("SELECT arrayJoin(metric_names) FROM kprof.step").decode().split()
    sums = ", ".join(f"toFloat64(calls * ({parts.get(name, 0)}))" for name in names)
    rollup = _rollup(fleet, length_ns) | {
        "kind": KIND_STEP,
        "total_ns": "toUInt64(mean_ns * calls)",
        "m2": "pow(mean_ns / 100, 2) * calls",
        "min_ns": "toUInt64(mean_ns * 0.98)",
        "max_ns": "toUInt64(mean_ns * 1.02)",
        "buckets": "arrayMap(step -> toUInt16(32 * log2(mean_ns) + step), [0, 1, 2])",
        "bucket_counts": "[intDiv(calls, 4) AS tail, toUInt64(calls - 2 * tail), tail]",
        "metric_ids": "metric_ids",
        "metric_names": "metric_names",
        "metric_counts": f"[{', '.join(['calls'] * len(names))}]",
        "metric_sums": f"[{sums}]",
    }
    last_ns = f"t + {length_ns - 1} - {NOISE} % 1000"
    busy_ns = f"{STEP_NS - idle_ns} * calls"
    times = (busy_ns, "compute_ns * calls", f"0.4 * {busy_ns}", 0, "compute_ns * calls")
    busy = {"last_ns": last_ns, "busy_ns": f"[{', '.join(f'toUInt64({ns})' for ns in times)}]"}
    period = {"until_ns": f"{last_ns} + 1", "arrival_ns": last_ns, "losses": "[0, 0, 0, 0]"}
    engine.send(
        _insert("rollups", rollup, steps),
        _insert("busy", _key(length_ns) | busy, steps),
        _insert("periods", _key(length_ns) | period, steps),
    )


def _add_sources(lab: Lab, engine: Engine, fleet: Fleet) -> None:
    sys.path.insert(0, str(lab.build / "tests/python"))
    status_type = importlib.import_module("proto.control_pb2").SourceStatus
    life = fleet.end_ns - fleet.hours * HOUR_NS, fleet.end_ns
    # A silence counts as a hang only after some minutes.
    now_ns = max(time.time_ns(), fleet.end_ns + 10 * MINUTE_NS)
    gpus = engine.send(
        f"SELECT g, intHash64(g), intHash64(intDiv(g, {GPUS_PER_NODE})), {UUID}"
        f" FROM {fleet.numbers}"
    )
    rows, nodes = [], set()
    for line in gpus.decode().splitlines():
        *numbers, uuid = line.split()
        g, source_key, node_key = map(int, numbers)
        node, index = divmod(g, GPUS_PER_NODE)
        job, rank = divmod(g, fleet.ranks)
        hung = f"job{job}" == HUNG_JOB
        who = {"host": f"node{node}", "job": f"job{job}", "rank": rank, "pid": 1000 + g}
        calls = {"issued": 1000 - (hung and rank == HUNG_RANK), "rank": rank, "ended": not hung}
        status = status_type(
            source=who,
            state="tracing" if hung else "finished",
            devices=[{"ordinal": 0, "uuid": uuid, "index": index}],
            records=1,
            first_ns=life[0],
            last_ns=life[1] - 1,
            communicators=[{"id": job, "last_ns": life[1], "last_call_ns": life[1], **calls}],
        )
        packed = "".join(f"\\x{byte:02x}" for byte in status.SerializeToString())
        state = (now_ns, int(hung), int(not hung), *life, *life)
        row = (node_key, source_key, *who.values(), [uuid], [index], *state)
        rows.append(f"{repr(row)[:-1]}, [0], [[{life[0]}, {life[1]}, 0, 0]], '{packed}')")
        nodes.add(repr((node_key, f"node{node}", now_ns, now_ns, HOUR_NS, 0)))
    engine.send(
        "INSERT INTO kprof.sources (node, source, host, job, rank, pid, gpu_uuids, gpu_indexes,"
        " sent_ns, connected, finished, life_from_ns, life_until_ns, reach_from_ns, reach_until_ns,"
        f" track_devices, track_windows, status) VALUES {', '.join(rows)}",
        "INSERT INTO kprof.nodes (node, name, seen_ns, complete_ns, interval_ns, stopped)"
        f" VALUES {', '.join(nodes)}",
    )


def fill(lab: Lab, engine: Engine, fleet: Fleet) -> None:
    """Returns once the engine has no more merges to do. None is forced."""
    if fleet.first_gpu == 0:
        _make_template(lab, engine)
    _add_kernels(engine, fleet, fleet.hours, HOUR_NS)
    _add_kernels(engine, fleet, fleet.minutes, MINUTE_NS)
    _add_steps_and_busy_time(engine, fleet, fleet.hours, HOUR_NS)
    _add_steps_and_busy_time(engine, fleet, fleet.step_minutes, MINUTE_NS)
    _add_sources(lab, engine, fleet)
    while not lab.quick:
        time.sleep(1)
        if not engine.send("SELECT 1 FROM system.merges"):
            break
