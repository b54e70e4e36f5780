"""PyTorch traces as scripts for the player. Reads exact decimals, and shares nothing with kprof."""

import gzip
import json
from decimal import Decimal

from standin import step

COMMANDS = {
    "kernel": "kernel",
    "gpu_memcpy": "memcpy",
    "memcpy": "memcpy",
    "gpu_memset": "memset",
    "memset": "memset",
}


def _nanoseconds(microseconds):
    nanoseconds = Decimal(microseconds) * 1000
    assert nanoseconds == int(nanoseconds)
    return int(nanoseconds)


def _options(command, event, base_ns):
    arguments = event.get("args", {})
    options = {
        "start": base_ns + _nanoseconds(event["ts"]),
        "duration": _nanoseconds(event["dur"]),
        **{key: arguments.get(key) for key in ("device", "stream", "correlation")},
    }
    if command != "kernel":
        return {**options, "bytes": arguments.get("bytes")}
    return {
        **options,
        "name": event["name"],
        "grid": arguments.get("grid"),
        "block": arguments.get("block"),
        "registers": arguments.get("registers per thread"),
        "dynamic_shared": arguments.get("shared memory"),
    }


def read_steps(path):
    """One step for each kernel, copy and fill, in the file's order."""
    with gzip.open(path, "rt") as file:
        trace = json.load(file, parse_float=Decimal)
    return [
        step(command, **_options(command, event, trace.get("baseTimeNanoseconds", 0)))
        for event in trace["traceEvents"]
        if event.get("ph") == "X" and (command := COMMANDS.get(event.get("cat", "").lower()))
    ]
