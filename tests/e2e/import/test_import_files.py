"""Trace files as people really have them, and files that are not to be imported."""

# Sanitizers: address

import codecs
import gzip
import json
import re
import tarfile

import pytest
from harness import environment, kprofctl, run
from importing import EPOCH_US, document, host_event, kernel, write_long_trace

NAME = "gemm<é, 🙂>"
EVENTS = [kernel(NAME, EPOCH_US + 10 * i, i + 0.5) for i in range(600)]
TEXT = document(EVENTS).replace(json.dumps(NAME), f'"{NAME}"')
PLAIN = TEXT.encode()
PACKED = gzip.compress(PLAIN, mtime=0)


def zstd(data, *options):
    return run("zstd", *options, input=data, text=False).stdout


SPELLINGS = {
    "plain": PLAIN,
    "gzip": PACKED,
    "gzip in members": b"".join(map(gzip.compress, (PLAIN[:1], b"", PLAIN[1:9999], PLAIN[9999:]))),
    "gzip with padding": PACKED + bytes(700),
    "zstd": zstd(PLAIN),
    "zstd in frames": b"\x50\x2a\x4d\x18\1\0\0\0x" + zstd(PLAIN[:9999]) + zstd(PLAIN[9999:]),
    "zstd with a long window": zstd(PLAIN, "--long=28"),
    "open array": json.dumps(EVENTS).encode()[:-1],
    "open array with a comma": json.dumps(EVENTS).encode()[:-1] + b",\n",
    "byte-order mark": codecs.BOM_UTF8 + PLAIN,
    "CRLF": PLAIN.replace(b"\n", b"\r\n"),
    "as PowerShell writes": codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    "gzipped UTF-16BE": gzip.compress(codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be")),
    "UTF-16 with no mark": TEXT.encode("utf-16-le"),
    "UTF-32": TEXT.encode("utf-32"),
    "bare array": json.dumps(EVENTS).encode(),
    "sorted keys": json.dumps({"traceEvents": EVENTS}, sort_keys=True).encode(),
    "exponents": re.sub(rb'"dur": 0?(\d*)\.5', rb'"dur": \g<1>5E-1', PLAIN),
    "numbers in quotes": re.sub(rb'"(ts|dur)": ([\d.]+)', rb'"\1": "\2"', PLAIN),
    "inf and nan": PLAIN.replace(
        b'"stream"', b'"bandwidth": inf, "share": -nan, "x": N/A, "stream"'
    ),
    "Windows path": PLAIN.replace(b"{", rb'{"traceName": "C:\Users\x\a.json",', 1),
}


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]


FOREIGN = "not a PyTorch trace or an Nsight Systems export"
LINE_900 = len(b"".join(PLAIN.splitlines(keepends=True)[:899]))
REFUSALS = {
    "cut off": (PLAIN[: LINE_900 + 3], "cut off at line 900, column 4"),
    "cut off before the last brace": (PLAIN[:-2], "cut off at line"),
    "cut off bare array": (json.dumps(EVENTS).encode()[:-2], "cut off at line 1"),
    "cut off zstd": (zstd(PLAIN)[:-3], "cut off at byte .*zstd"),
    "bad zstd checksum": (flip(zstd(PLAIN), len(zstd(PLAIN)) - 2), "damaged .* byte .*zstd"),
    "cut off gzip": (PACKED[:2000], "cut off at byte 2000"),
    "cut off gzip trailer": (PACKED[:-1], f"cut off at byte {len(PACKED) - 1}"),
    "cut off UTF-16": (TEXT.encode("utf-16")[:5001], "cut off at byte 5000"),
    "bad checksum": (flip(PACKED, len(PACKED) - 6), "damaged .* byte .*incorrect data check"),
    "bad compressed data": (flip(PACKED, 1500), "(damaged|cut off) .*byte .*gzip"),
    "text after gzip": (PACKED + b"done\n", "damaged .* byte .*gzip"),
    "bad JSON between events": (
        PLAIN.replace(b"},\n    {", b"},\n?{", 1),
        "damaged at line 17, column 1",
    ),
    "a zeroed block": (
        PLAIN[:LINE_900] + bytes(4096) + PLAIN[LINE_900 + 4096 :],
        "damaged at line 900",
    ),
    "two traces in one": (PLAIN + PLAIN, "damaged at line .*more text follows"),
    "endless string": (b'{"traceEvents":[{"name":"' + b"x" * 9_000_000, "longer than 8 MiB"),
    "empty": (b"", f"{FOREIGN}: it is empty"),
    "CSV": (b"kernel,us\ngemm,3\n", f"{FOREIGN}: .* line 1, column 1"),
    "other JSON": (b'{"learning_rate": 0.1}', f"{FOREIGN}: .*no traceEvents"),
    "a browser's trace": (b'{"traceEvents":[{"ph":"X","cat":"v8"}]}', "none of its events"),
    "tar": (gzip.compress(tarfile.TarInfo("t.json").tobuf() + PLAIN), "tar archive"),
    "GNU tar": (tarfile.TarInfo("t.json").tobuf(tarfile.GNU_FORMAT) + PLAIN, "tar archive"),
    "last event deleted": (
        b'{"traceEvents": [{"ph": "X"},\n ]}',
        "damaged at line 2, column 2: a comma stands before this bracket",
    ),
    "a bad base time": (b'{"baseTimeNanoseconds": NaN}', "damaged .*baseTimeNanoseconds"),
    "zip": (b"PK\x03\x04" + bytes(30), "zip archive"),
    "a missing comma": (b'{"traceEvents": [{"ts": 1 "dur": 2}]}', "line 1, .*I expect ','"),
} | {
    f"bare quotes in {name}": (
        f'{{"traceEvents": [\n{{"name": "{name}", "ph": "X"}}]}}'.encode(),
        r'damaged at line 2, column 1\d: .*a quote inside a string has to be written \\"',
    )
    for name in ('k<"abc">', 'a " b', 'x"', 'say "1"', 'a "n"')
}


def import_bytes(daemon, folder, data):
    (folder / "trace").write_bytes(data)
    return daemon.json("import", folder / "trace")


def test_every_spelling_of_a_trace_gives_the_same_records(daemon, folder):
    for spelling, data in SPELLINGS.items():
        import_bytes(daemon, folder, data)
        rows = daemon.rows("trace")
        assert [(row["name"], row["duration_ns"]) for row in rows] == [
            (NAME, 1000 * i + 500) for i in range(600)
        ], spelling
        assert rows[1]["start"] == "2023-11-14T22:13:20.000010000Z", spelling
        daemon.ctl("clear", "--all")


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_file_gets_one_line_and_stores_nothing(folder, case):
    data, cause = REFUSALS[case]
    path = folder / "trace.json"
    path.write_bytes(data)
    result = kprofctl("--db", folder / "new.db", "import", path, status=1)
    assert re.fullmatch(f"kprofctl: {path}: .*{cause}.*\n", result.stderr)
    assert result.stdout == ""
    assert not (folder / "new.db").exists()


@pytest.mark.parametrize("bare", [False, True])
def test_bad_events_are_skipped_and_counted(daemon, folder, bare):
    names = ['{"mode": "x"}(3): go', 'a " b', 'x"', 'f([{"a": 1}, {"b": 2}])', '"' + "y" * 200_000]
    bad = [host_event("python_function", f"BAD{i}", EPOCH_US, 1) for i in range(len(names))]
    events = [bad[0], *EVENTS[:300], bad[1], bad[2], bad[3], *EVENTS[300:], bad[4]]
    text = json.dumps(events) if bare else document(events, distributedInfo={"rank": 4})
    for i, name in enumerate(names):
        text = text.replace(f"BAD{i}", name)
    [warning] = import_bytes(daemon, folder, text.encode())["coverage"]["warnings"]
    assert "Skipped 5 events" in warning and "the first at line" in warning
    answer = daemon.json("query", "--by", "rank")
    assert [(row["rank"], row["count"]) for row in answer["rows"]] == [(None if bare else 4, 600)]
    assert answer["coverage"]["invalid"] == 5


def test_an_open_array_may_end_with_a_bad_event(daemon, folder):
    text = f'[{json.dumps(kernel())},\n{{"name": "a"b", "ph": "X"}},\n'
    [row] = import_bytes(daemon, folder, text.encode())["rows"]
    assert (row["kernels"], row["invalid"]) == (1, 1)


def test_what_is_passed_over_is_counted_and_gpu_work_among_it_stays_in_coverage(daemon, folder):
    events = [kernel(), host_event("python_function", "f", 1, 1), kernel() | {"ph": "f"}]
    answer = import_bytes(daemon, folder, document(events).encode())
    assert (answer["rows"][0]["passed_over"], answer["coverage"]["warnings"]) == (1, [])
    events += [kernel(dur=3), kernel() | {"cat": "npu_op"}, kernel() | {"ph": "B"}]
    answer = import_bytes(daemon, folder, document(events).encode())
    assert answer["rows"][0]["passed_over"] == 3
    for warnings in (answer["coverage"]["warnings"], daemon.json("query")["coverage"]["warnings"]):
        assert any("2 events (npu_op 1, kernel 1)" in warning for warning in warnings)


def test_a_loss_that_pytorch_logged_stays_in_coverage(daemon, folder):
    log = ["A harmless remark", "Exceeded max GPU buffer count (33) - terminating tracing"]
    import_bytes(daemon, folder, document([kernel()], WARNING=log).encode())
    warnings = daemon.json("query")["coverage"]["warnings"]
    assert [log[1] in warning for warning in warnings if "reported" in warning] == [True]


@pytest.mark.parametrize(
    ("inner", "outer", "warned"),
    [({}, {}, True), ({"stream": 8}, {}, False), ({"correlation": 3}, {"correlation": 3}, False)],
)
def test_a_kernel_that_spans_later_ones_of_its_stream_is_reported(
    daemon, folder, inner, outer, warned
):
    events = [kernel(dur=1000, **outer)]
    events += [kernel(ts=EPOCH_US + 10 * i, **inner) for i in range(1, 5)]
    import_bytes(daemon, folder, document(events).encode())
    warnings = daemon.json("overview")["coverage"]["warnings"]
    assert any("1 kernel spans 4 later kernels" in warning for warning in warnings) == warned


def test_names_keep_their_control_characters_and_stray_bytes(daemon, folder):
    text = document([kernel(f"name{i}") for i in range(4)]).encode()
    for i, raw in enumerate((b"a\tb\nc\x1b", b"a\xff", b"a\xfe", b"a\0b")):
        text = text.replace(b"name%d" % i, raw)
    import_bytes(daemon, folder, text)
    names = {row["name"] for row in daemon.rows("query")}
    assert names == {"a\tb\nc\x1b", r"a\xff", r"a\xfe", r"a\x00b"}


def test_long_names_stay_apart_and_one_over_the_limit_is_counted(daemon, folder):
    stem = "k" * (2**20 - 1)
    import_bytes(
        daemon, folder, document([kernel(stem + end) for end in ("a", "b", "cc")]).encode()
    )
    answer = daemon.json("query")
    assert sorted(row["name"] for row in answer["rows"]) == [stem + "a", stem + "b"]
    assert answer["coverage"]["dropped"] == 1


def test_times_are_exact_to_the_nanosecond(daemon, folder):
    text = document([kernel(ts="TS", dur=1.001)]).replace('"TS"', "1712195495519689.047")
    import_bytes(daemon, folder, text.encode())
    [row] = daemon.rows("trace")
    assert (row["start"], row["duration_ns"]) == ("2024-04-04T01:51:35.519689047Z", 1001)


def test_what_follows_the_events_applies_to_them(daemon, folder):
    device = dict(id=3, name="A100", computeMajor=8, computeMinor=0, numSms=108, warpSize=32)
    device |= dict(maxThreadsPerBlock=1024, maxThreadsPerMultiprocessor=2048, regsPerBlock=65536)
    device |= dict(regsPerMultiprocessor=65536, sharedMemPerBlock=49152)
    device |= dict(sharedMemPerBlockOptin=166912, sharedMemPerMultiprocessor=167936)
    shape = dict(grid=[4, 3, 2], block=[256, 1, 1], registers_per_thread=64, shared_memory=512)
    events = [
        kernel(ts=2.5, device=3, graph_id=12, correlation=5, **shape),
        host_event("cuda_runtime", "cudaGraphLaunch", 1, 1, pid=4812, correlation=5),
    ]
    text = document(
        events,
        baseTimeNanoseconds=EPOCH_US * 1000 + 1,
        deviceProperties=[{"id": 0, "name": "other"}, device],
        distributedInfo={"pg_config": [{"rank": 9}], "rank": 6},
        host_name="node7",
    )
    import_bytes(daemon, folder, text.encode())
    wanted = dict(start="2023-11-14T22:13:20.000002501Z", rank=6, host="node7", pid=4812)
    wanted |= dict(gpu=3, gpu_name="A100", stream=7, graph=12, correlation=5, grid=[4, 3, 2])
    wanted |= dict(block=[256, 1, 1], registers=64, shared_bytes=512, active_blocks=4)
    [row] = daemon.rows("trace")
    assert {key: row[key] for key in wanted} == wanted


def test_what_the_file_does_not_say_is_not_known(daemon, folder):
    import_bytes(daemon, folder, b'[{"ph":"X","cat":"kernel","name":"k","ts":0,"dur":0}]')
    [row] = daemon.rows("trace")
    assert (row["start"], row["duration_ns"]) == ("1970-01-01T00:00:00.000000000Z", 0)
    assert {row[key] for key in ("gpu", "stream", "grid", "rank", "host", "pid")} == {None}


def test_missing_and_negative_times_are_counted_as_invalid(daemon, folder):
    bad = [kernel(ts=value) for value in (None, -5, 0, "soon", 1e30, float("nan"))]
    bad += [kernel(dur=value) for value in (None, -1, 8e15)]
    bad += [{key: value for key, value in kernel().items() if key != "dur"}]
    summary = import_bytes(daemon, folder, document([*bad, kernel(dur=0), kernel(dur=4)]).encode())
    answer = daemon.json("query")
    assert [(row["count"], row["total_ns"]) for row in answer["rows"]] == [(2, 4000)]
    assert answer["coverage"]["invalid"] == summary["rows"][0]["invalid"] == len(bad)


def test_only_the_category_makes_gpu_work(daemon, folder):
    events = [
        kernel("fused_memset"),
        kernel("step") | {"cat": "gpu_user_annotation"},
        kernel("Stream Sync") | {"cat": "cuda_sync"},
        kernel("flow") | {"ph": "f"},
        kernel("Memset (Device)", bytes=64) | {"cat": "Memset"},
    ]
    import_bytes(daemon, folder, document(events).encode())
    assert [row["name"] for row in daemon.rows("trace")] == ["fused_memset"]
    assert [row["bytes"] for row in daemon.rows("trace", "--kind", "memset")] == [64]


def test_ranges_nest_by_thread_in_whatever_order_they_come(daemon, folder):
    events = [
        host_event("cpu_op", "inner", 20, 10, External_id=3),
        host_event("Operator", "elsewhere", 15, 50, tid="200"),
        host_event("cpu_op", "outer", 20, 10, External_id=2),
        host_event("user_annotation", "step", 10, 100, External_id=1),
        host_event("cpu_op", "other process", 20, 1, pid=101),
    ]
    assert len(import_bytes(daemon, folder, document(events).encode())["rows"]) == 2
    rows = daemon.rows("trace", "--kind", "range")
    assert {
        r["name"]: (r["category"], r["pid"], r["thread"], r["depth"], r["self_ns"]) for r in rows
    } == {
        "step": ("user_annotation", 100, 100, 0, 90_000),
        "outer": ("cpu_op", 100, 100, 1, 0),
        "inner": ("cpu_op", 100, 100, 2, 10_000),
        "elsewhere": ("cpu_op", 100, 200, 0, 50_000),
        "other process": ("cpu_op", 101, 100, 0, 1000),
    }


def test_an_import_with_no_launch_calls_is_not_told_to_set_a_variable(daemon, folder):
    import_bytes(daemon, folder, document([kernel(correlation=5)]).encode())
    [warning] = daemon.json("query", "--by", "range")["coverage"]["warnings"]
    assert "not in the trace" in warning and "(1 here)" in warning and "KPROF_" not in warning


def test_a_spool_that_cannot_be_written_says_where(folder):
    path = write_long_trace(folder / "long.json", 10_000)
    env = environment(TMPDIR=folder / "absent")
    result = kprofctl("--db", folder / "new.db", "import", path, env=env, status=1)
    assert f"temporary file in {folder}/absent" in result.stderr and "TMPDIR" in result.stderr
