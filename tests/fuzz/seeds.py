"""seeds.py BUILD FOLDER: writes first inputs for each fuzz target into FOLDER/TARGET/."""

import gzip
import importlib
import json
import sqlite3
import struct
import subprocess
import sys
import tempfile
from pathlib import Path


def import_seeds() -> list[bytes]:
    shape = {"grid": [4, 1, 1], "block": [128, 1, 1], "registers per thread": 32}
    args = {"device": 0, "stream": 7, "correlation": 5, "shared memory": 0, "graph id": 2, **shape}
    events = [
        {"ph": "X", "cat": cat, "name": cat, "pid": 1, "tid": tid, "ts": ts, "dur": 9.5 - ts}
        | {"args": args if cat == "kernel" else {"correlation": 5, "External id": ts, "bytes": 8}}
        for ts, (cat, tid) in enumerate(
            [("user_annotation", 1), ("cpu_op", "1"), ("cuda_runtime", -9), ("kernel", 7)]
            + [("Memcpy", "stream 7"), ("gpu_memset", 7), ("Operator", "main")]
        )
    ]
    extras = {"kprof process": 2, "kprof name": "n", "kprof category": "c", "kprof depth": 1}
    events.append(events[0] | {"args": extras})
    trace = {
        "kprofProcesses": [{"id": 2, "pid": 9, "rank": 1, "host": "h"}],
        "schemaVersion": 1,
        "deviceProperties": [{"id": 0, "name": "A100", "computeMajor": 8, "numSms": 108}],
        "traceEvents": events,
        "distributedInfo": {"rank": 3},
        "baseTimeNanoseconds": 1711964646000000000,
        "host_name": "n\u00e9\U0001f642",
    }
    text = json.dumps(trace)
    small = json.dumps(events[3:4]).encode()
    return [
        text.encode(),
        text.encode("utf-16"),
        small.replace(b"6.5", b"65e-1").replace(b"32", b"-inf").replace(b'e": "', b'e": "\t\\x'),
        gzip.compress(small[:9], mtime=0) + gzip.compress(small[9:], 0, mtime=0),
    ]


def nsys_seeds() -> list[bytes]:
    """Small pages, so that a mutation is likely to land on something."""
    work = "start, end, globalPid, correlationId, deviceId, streamId"
    tables = {
        "StringIds(id INTEGER PRIMARY KEY, value)": "(1, 'k'), (2, 'cudaLaunchKernel_v7000')",
        "TARGET_INFO_SESSION_START_TIME(utcEpochNs)": "(1700000000000000000)",
        "TARGET_INFO_GPU(id, cuDevice, name, uuid, smCount)": "(1, 0, 'A100', 'ab', 108)",
        f"CUPTI_ACTIVITY_KIND_KERNEL({work}, demangledName, gridX, gridY, gridZ)": (
            "(5, 900, 1 << 24, 3, 0, 7, 1, 4, 1, 1)"
        ),
        f"CUPTI_ACTIVITY_KIND_MEMCPY({work}, bytes, copyKind, srcKind, dstKind)": (
            "(-5, 9, 1 << 24, 4, 0, 7, 64, 11, 2, 3)"
        ),
        "CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId)": (
            "(2, 4, 1 << 24 | 9, 3, 2)"
        ),
        "NVTX_EVENTS(start, end, eventType, globalTid, text)": (
            "(2, 50, 59, 1 << 24 | 9, 'mm, seq = 3, op_id = 4'), (2, 3, 39, 1 << 24, 'MPI Rank 2')"
        ),
    }
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.execute("PRAGMA page_size = 512")
    for table, rows in tables.items():
        database.execute(f"CREATE TABLE {table}")
        database.execute(f"INSERT INTO {table.split('(')[0]} VALUES {rows}")
    with tempfile.TemporaryDirectory() as folder:
        database.execute("VACUUM INTO ?", [f"{folder}/report"])
        return [Path(folder, "report").read_bytes()]


def ingest_seeds(build: Path) -> list[bytes]:
    sys.path.insert(0, str(build / "tests/python"))
    from_source = importlib.import_module("proto.ingest_pb2").FromSource

    def frame(**message: object) -> bytes:
        payload: bytes = from_source(**message).SerializeToString()
        return struct.pack("<I", len(payload)) + payload

    def batch(number: int, shapes: bytes, **notes: object) -> bytes:
        columns = [{"tag": 0, "width": 1, "origin": 0, "data": shapes}]
        for tag, width in enumerate((8, 4, 0, 2, 1, 0, 0, 1, 0, 0), start=1):
            data = b"".join(i.to_bytes(8, "little")[:width] for i in range(len(shapes)))
            columns.append({"tag": tag, "width": width, "origin": 5, "data": data})
        fields = {"number": number, "count": len(shapes), "columns": columns}
        return frame(batch=fields | {"metrics": [{"name": "m", "values": columns[1]}]} | notes)

    labels = [{"key": "k", "value": "v"}]
    hello = frame(hello={"version": 1, "source_id": bytes(16), "job": "j", "labels": labels})
    names = [{"kind": kind, "text": b"_Z1fv"} for kind in range(5)]
    names[3]["category"] = b"compile"
    shapes = [{"name": i, "shape": {"grid": [1, 2, 3], "registers": 8}} for i in range(5)]
    definitions = frame(definitions={"reset": True, "names": names, "shapes": shapes})
    notes = {
        "devices": [{"ordinal": 5, "uuid": "GPU-1", "name": "H100", "limits": {"warp_size": 32}}],
        "losses": [{"cause": 1, "count": 2, "time_ns": 3}],
        "states": [{"state": 1, "time_ns": 4, "reason": "r"}],
        "spans": [{"number": 0, "from_ns": 1, "to_ns": 2}],
    }
    done = frame(order_done={"id": 1, "unfinished": [{"name": b"k"}]})
    start = hello + definitions
    return [
        start + batch(1, b"\0\1\2\0", **notes) + done,
        start + batch(1, b"\3\3") + definitions + batch(2, b"\4", goodbye=True),
    ]


def store_seeds(build: Path, target: str) -> list[bytes]:
    program = build / "tests/bin/seed_store"
    return [subprocess.check_output([program, target, str(count)]) for count in (1, 2, 9, 300)]


def rollups_that_wrap() -> list[bytes]:
    """Mutation seldom makes a varint of ten bytes, and only those make a sum wrap."""
    top = b"\xff" * 9 + b"\x01"
    sums, m2 = bytes(5), bytes(8)
    return [
        b"\x05" + top + b"\0\1\7\7\0" + sums + m2 + b"\1",  # the latest start
        b"\x05\0" + top + b"\1\7\7\0" + sums + m2 + b"\1",  # the end
        b"\0\0\0\2\7\x64\2" + sums + m2 + top + b"\3",  # the counts of two buckets
        b"\0\0\0" + top + b"\7\7\0" + sums + m2 + top,  # the count, once it is merged
    ]


def of_a_later_release(rollup: bytes) -> tuple[bytes, bytes]:
    """Returns a block of two records that has a column with tag 40, and a rollup with a tail."""
    mask = b"\x87\x80\x80\x80\x80\x20"
    header = b"\2\1\1" + mask + b"\0" + b"\7\0" + bytes(10)
    columns = bytes(3) * 3 + b"\5\1\0\0\x09"
    return bytes([len(header), 0]) + header + columns, rollup + b"\1\3abc\x7f\0"


def main(build: Path, folder: Path) -> None:
    corpora = {"import": import_seeds() + nsys_seeds(), "ingest": ingest_seeds(build)}
    corpora |= {target: store_seeds(build, target) for target in ("block", "rollup")}
    later_block, later_rollup = of_a_later_release(corpora["rollup"][0])
    corpora["block"].append(later_block)
    corpora["rollup"] += [later_rollup, *rollups_that_wrap()]
    # A busy rollup with one overlap, in version 1 and then with a tail.
    times, overlap = b"\x09\x09\0\0\x09", b"\6\2\2\0\0\2"
    corpora["rollup"].append(b"\1\x09\0" + times + overlap)
    corpora["rollup"].append(b"\1\x09\2" + times + b"\1" + overlap + b"\1\1a")
    for target, seeds in corpora.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / target / f"seed{number}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
