"""Other profilers' files are read rightly, or refused with the profiler's name."""

# Sanitizers: address

import json
import sqlite3
from contextlib import closing

import pytest
from harness import kprofctl
from importing import paddle_document, xpu_document


def event(name="k", **fields):
    return dict(ph="X", name=name, pid=1, tid=1, ts=5, dur=2) | fields


def track(name):
    return dict(ph="M", name="process_name", pid=1, args={"name": name})


def trace(*events):
    return {"displayTimeUnit": "ns", "traceEvents": events}


ORT_KERNEL = event(cat="Kernel", args={"op_name": "Add", "stream": "7", "block_x": "256"})
FILES = [
    ("ONNX Runtime", [event(cat="Session"), event(cat="Node")]),
    ("ONNX Runtime", [ORT_KERNEL]),
    ("Ascend", [event(cat="cpu_op"), event(args={"Task Type": "AI_CORE"})]),
    ("Ascend", trace(event(cat="cpu_op"), track("Ascend Hardware")) | {"schemaVersion": 1}),
    ("Ascend", b"Name,Type,Accelerator Core,Duration(us)\n"),
    ("ROCm", trace({}, event(args={"BeginNs": "5000"}))),
    ("ROCm", {"rocprofiler-sdk-tool": [{}]}),
    ("ROCm", b'"Kind","Agent_Id","Dispatch_Id","Kernel_Name"\n'),
    ("ROCm", "rocpd_op"),
    ("ROCm", trace(event(args={"desc": "KernelExecution"}))),
    ("XLA", trace(track("/device:TPU:0"), event()) | {"schemaVersion": 1}),
    ("XLA", trace(track("/device:GPU:0"), event())),
    ("XLA", trace(event(args={"hlo_op": "fusion.1"}))),
    ("XLA", b"\x0a\x90\x01\x12\x0d/device:GPU:0\x1a"),
    ("TensorFlow", trace(track("/job:localhost/replica:0/task:0 Compute"), event(cat="Op"))),
    ("nvprof", "StringTable"),
    ("nvprof", b"==812== NVPROF is profiling process 812\n"),
    ("Proton", [{"children": [], "frame": {"name": "ROOT"}, "metrics": {}}, {"CUDA": {}}]),
    ("Proton", trace(event("load", cat="matmul", args={"call_stack": ["ROOT"]}))),
]


@pytest.mark.parametrize(("producer", "content"), FILES)
def test_a_file_that_is_not_read_is_refused_with_its_producer(folder, producer, content):
    path = folder / "t"
    if isinstance(content, str):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"CREATE TABLE {content} (id)")
            database.execute("CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end)")
    else:
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    [line] = kprofctl("--db", folder / "db", "import", path, status=1).stderr.splitlines()
    assert producer in line and "damaged" not in line
    assert not (folder / "db").exists()


@pytest.mark.parametrize(
    ("text", "name", "range_name"),
    [(paddle_document(), "gemm[4]", "Linear"), (xpu_document(), "saxpy", "op0")],
    ids=["Paddle", "XPU"],
)
def test_kernels_keep_one_name_and_find_their_ranges(daemon, text, name, range_name):
    assert daemon.json("import", "-", input=text)["coverage"]["warnings"] == []
    [row] = daemon.rows("query", "--by", "kernel,range")
    assert (row["name"], row["range"], row["count"], row["total_ns"]) == (
        name,
        range_name,
        3,
        30_000,
    )


def test_proton_has_a_document_for_each_stream(daemon):
    kernel = event(cat="kernel", args={"call_stack": ["ROOT", "k"]})
    text = "".join(json.dumps(trace(kernel | {"tid": tid})) + "\n" for tid in (7, 13, 14))
    daemon.ctl("import", "-", input=text)
    assert sorted(row["stream"] for row in daemon.rows("trace")) == [7, 13, 14]


def test_unknown_events_get_no_producer_and_no_advice_to_trace(daemon):
    unknown = trace(event(cat="tpu_op", args={"desc": "x"}))
    assert "ROCm" not in daemon.ctl("import", "-", input=json.dumps(unknown), status=1).stderr
    answer = daemon.json("import", "-", input=json.dumps(unknown | {"schemaVersion": 1}))
    advice, count = answer["coverage"]["warnings"]
    assert "among the events that kprof cannot read" in advice and "tpu_op 1" in count
