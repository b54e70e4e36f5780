"""GPU records for the tests of steps: passes of real traces or made-up ones, in a row."""

import bisect
import functools
import gzip
import json
from dataclasses import dataclass
from decimal import Decimal

import wire

MILLISECOND = 10**6
GPU_KINDS = {"kernel": "kernel", "memcpy": "memcpy", "memset": "memset"}
GPU_KINDS |= {"gpu_memcpy": "memcpy", "gpu_memset": "memset"}
PARTS = ("compute_ns", "exposed_communication_ns", "exposed_copy_ns", "idle_ns")
CAUSES = ("input", "sync", "launch", "startup", "unexplained")


@dataclass
class Pass:
    """Records whose starts count from 0, and the time until whatever follows them."""

    records: list
    length: int

    def part(self, first, end):
        """Returns the records between two indexes as a pass of their own."""
        start = self.records[first]["start"]
        until = self.records[end]["start"] if end < len(self.records) else self.length
        chosen = [{**r, "start": r["start"] - start} for r in self.records[first:end]]
        return Pass(chosen, until - start)


@functools.cache
def read_trace(path):
    """Returns a trace's GPU records by start, each with its launch's time, and its ranges."""
    events = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)["traceEvents"]
    records, launches, ranges = [], {}, []
    for event in events:
        if event.get("ph") != "X":
            continue
        category, args = event.get("cat", "").lower(), event.get("args", {})
        start, duration = int(event["ts"] * 1000), int(event["dur"] * 1000)
        if category in GPU_KINDS:
            known = {key: args[key] for key in ("stream", "correlation", "bytes") if key in args}
            record = {"kind": GPU_KINDS[category], "name": event["name"], "device": 0, **known}
            records.append({**record, "start": start, "duration": duration})
        elif category in ("cuda_runtime", "cuda_driver", "runtime"):
            launches[args.get("correlation")] = start
        elif category in ("user_annotation", "operator"):
            ranges.append((start, event["name"]))
    for record in records:
        record["launched"] = launches.get(record.get("correlation"), 0)
    return sorted(records, key=lambda record: record["start"]), sorted(ranges)


def whole_trace(path):
    records, _ = read_trace(path)
    end = max(record["start"] + record["duration"] for record in records)
    return Pass(records, end + 100_000).part(0, len(records))


def real_step(path):
    """Returns the second step of a trace with one stream, and where its optimizer begins."""
    records, ranges = read_trace(path)
    launched = [record["launched"] for record in records]
    marks = [start for start, name in ranges if name.startswith("ProfilerStep#")]
    optimizer = next(s for s, name in ranges if name.startswith("Optimizer.step") and s > marks[1])
    first, end, middle = (bisect.bisect_left(launched, t) for t in (marks[1], marks[2], optimizer))
    return Pass(records, 0).part(first, end), middle - first


def made_up_step(length=100 * MILLISECOND, model="net"):
    """A copy from the host, a forward and a backward pass, and an optimizer, in half its time."""
    names = [f"{model}_embed", *[f"{model}_gemm", f"{model}_relu"] * 3, f"{model}_loss"]
    names += [f"{model}_loss_backward", *[f"{model}_relu_backward", f"{model}_wgrad"] * 3, "adam"]
    slot = length // 2 // (len(names) + 1)
    records = [{"kind": "memcpy", "name": "Memcpy HtoD (Pinned -> Device)", "bytes": 4096}]
    records += [{"name": name} for name in names]
    timing = {"device": 0, "stream": 7, "duration": slot}
    return Pass([{**r, **timing, "start": i * slot} for i, r in enumerate(records)], length)


def checkpoint(length):
    copy = {"kind": "memcpy", "name": "Memcpy DtoH (Device -> Pageable)", "bytes": 10**8}
    return Pass([{**copy, "device": 0, "stream": 7, "start": 0, "duration": 10**7}], length)


def in_a_row(passes, start=wire.EPOCH):
    """Returns the records of all passes. Correlation ids keep rising, as a program's do."""
    records = []
    for number, one in enumerate(passes):
        for record in one.records:
            records.append({**record, "start": record["start"] + start})
            if "correlation" in record:
                records[-1]["correlation"] += number << 24
        start += one.length
    return records


def stored_steps(daemon, *filters):
    """Returns the steps by start, and checks that the parts of each add up."""
    steps = daemon.rows("trace", "--kind", "step", "--limit", "all", *filters)
    for step in steps:
        metrics = step["metrics"]
        assert sum(metrics[part] for part in PARTS) == step["duration_ns"]
        assert sum(metrics[f"idle_{cause}_ns"] for cause in CAUSES) == metrics["idle_ns"]
        assert min(metrics.values()) >= 0
    return sorted(steps, key=lambda step: step["start"])


def durations(steps):
    return [step["duration_ns"] for step in steps]
