"""Nsight Systems exports: real ones, and made-up ones with what those lack."""

# Sanitizers: address

import gzip
import re
import shlex
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from expected import assert_matches, read_expected
from harness import kprofctl

SAXPY, GRAPHS, TWO_GPUS = "nsys2022_a100_saxpy", "nsys2025_rtx3060_graphs", "nsys2026_h100_2gpu"
KERNEL = "CUPTI_ACTIVITY_KIND_KERNEL"


def unpacked(traces, name, folder):
    path = folder / f"{name}.sqlite"
    path.write_bytes(gzip.decompress((traces / f"{name}.sqlite.gz").read_bytes()))
    return path


def select(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


def kernel_row(pid=5, **columns):
    row = dict(start=100, end=130, globalPid=global_id(pid), deviceId=0, demangledName=1)
    return row | columns


def write_report(path, **tables):
    """Each table is a list of rows, and has only the columns that they name."""
    strings = [dict(id=1, value="k"), dict(id=2, value="cudaLaunchKernel_v7000")]
    with closing(sqlite3.connect(path)) as database, database:
        for table, rows in {"StringIds": strings, **tables}.items():
            columns = list({column: 0 for row in rows for column in row})
            database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            database.executemany(
                f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
                [[row.get(column) for column in columns] for row in rows],
            )
    return path


def fields(rows, *keys):
    return Counter(tuple(row[key] for key in keys) for row in rows)


@pytest.mark.parametrize("name", [SAXPY, GRAPHS, TWO_GPUS])
def test_a_report_gives_its_known_statistics_once(daemon, traces, folder, name):
    daemon.ctl("import", traces / f"{name}.sqlite.gz")
    again = daemon.rows("import", unpacked(traces, name, folder))
    assert {row["result"] for row in again} == {"already stored"}
    answer = daemon.json("query", "--job", name)
    assert_matches(answer["rows"], read_expected(traces, name))
    assert (answer["coverage"]["dropped"], answer["coverage"]["invalid"]) == (0, 0)
    assert_matches(daemon.rows("query", "--exact"), read_expected(traces, name), exact=True)


def test_an_old_report_has_its_device_rank_copies_ranges_and_calls(daemon, traces):
    daemon.ctl("import", traces / f"{SAXPY}.sqlite.gz")
    wanted = dict(start="2023-06-26T21:00:58.562219690Z", pid=1230493, rank=0, stream=7, gpu=0)
    wanted |= dict(gpu_uuid="GPU-74e128b2-90b6-b409-07c8-33bee5ff6f88", correlation=140)
    wanted |= dict(gpu_name="NVIDIA A100-SXM4-40GB", grid=[2, 1, 1], block=[512, 1, 1])
    wanted |= dict(registers=26, shared_bytes=0, active_blocks=4)
    first = daemon.rows("trace")[0]
    assert {key: first[key] for key in wanted} == wanted
    assert fields(daemon.rows("trace", "--kind", "memcpy"), "name") == {
        ("Memcpy HtoD (Pageable -> Device)",): 10,
        ("Memcpy DtoH (Device -> Pageable)",): 5,
    }
    calls = daemon.rows("trace", "--kind", "launch")
    assert fields(calls, "name") == {("cudaMemcpy",): 15, ("cudaLaunchKernel",): 5}
    assert fields(daemon.rows("trace", "--kind", "range"), "category") == {
        ("nvtx",): 5,
        ("MPI",): 17,
    }
    assert fields(daemon.rows("query", "--by", "range"), "range", "count") == {("saxpy", 5): 1}


def test_two_processes_keep_their_own_records(daemon, traces, folder):
    path = unpacked(traces, TWO_GPUS, folder)
    daemon.ctl("import", path)
    for kind in ("memcpy", "memset"):
        rows = daemon.rows("trace", "--kind", kind)
        assert rows, kind
        assert fields(rows, "pid", "gpu", "stream", "bytes", "duration_ns") == Counter(
            select(
                path,
                "SELECT globalPid >> 24 & 0xffffff, deviceId, streamId, bytes, end - start "
                f"FROM CUPTI_ACTIVITY_KIND_{kind}",
            )
        )
    ranges = select(path, "SELECT globalTid, text, end - start FROM NVTX_EVENTS")
    assert ranges
    assert fields(
        daemon.rows("trace", "--kind", "range"), "pid", "thread", "name", "duration_ns"
    ) == Counter(
        (tid >> 24 & 0xFFFFFF, tid & 0xFFFFFF, re.sub(r", (seq|op_id) = \d+", "", text), duration)
        for tid, text, duration in ranges
    )
    work = daemon.rows("trace", "--kind", "kernel", "--kind", "memcpy", "--kind", "memset")
    calls = select(
        path, "SELECT globalTid >> 24 & 0xffffff, correlationId FROM CUPTI_ACTIVITY_KIND_RUNTIME"
    )
    assert set(calls) & set(fields(work, "pid", "correlation"))
    assert fields(daemon.rows("trace", "--kind", "launch"), "pid", "correlation") == Counter(
        set(calls) & set(fields(work, "pid", "correlation"))
    )


def test_graph_launches_with_no_kernels_are_in_every_coverage(daemon, traces):
    for answer in (daemon.json("import", traces / f"{GRAPHS}.sqlite.gz"), daemon.json("query")):
        [warning] = answer["coverage"]["warnings"]
        assert "2 CUDA graph launches" in warning and "--cuda-graph-trace=node" in warning
    assert not daemon.json("query", "--since", "2026-08-02")["coverage"]["warnings"]


GPUS = [dict(id=0, cuDevice=1, name="T4", uuid="aa"), dict(id=1, cuDevice=0, name="L4", uuid="bb")]


@pytest.mark.parametrize(
    ("tables", "wanted"),
    [
        ({}, [(None, None)] * 2),
        (dict(TARGET_INFO_GPU=GPUS), [("L4", "GPU-bb")] * 2),
        (dict(TARGET_INFO_GPU=[gpu | dict(cuDevice=0) for gpu in GPUS]), [(None, None)] * 2),
        (
            dict(
                TARGET_INFO_GPU=GPUS,
                TARGET_INFO_CUDA_DEVICE=[dict(pid=5 + i, cudaId=0, gpuId=i) for i in (0, 1)],
            ),
            [("T4", "GPU-aa"), ("L4", "GPU-bb")],
        ),
    ],
)
def test_a_device_is_the_one_that_its_process_calls_so(daemon, folder, tables, wanted):
    kernels = {KERNEL: [kernel_row(5), kernel_row(6, start=101)]}
    daemon.ctl("import", write_report(folder / "r", **kernels, **tables))
    assert [(row["gpu_name"], row["gpu_uuid"]) for row in daemon.rows("trace")] == wanted


def test_missing_columns_are_unknown_and_bad_times_invalid(daemon, folder):
    path = write_report(
        folder / "r",
        **{KERNEL: [kernel_row(start=-7), kernel_row(end=99), kernel_row(end=None)]},
        TARGET_INFO_SESSION_START_TIME=[dict(utcEpochNs=1_700_000_000 * 10**9)],
        TARGET_INFO_SYSTEM_ENV=[dict(name="Hostname", value="node7")],
        CUPTI_ACTIVITY_KIND_MEMCPY=[kernel_row(copyKind=12, srcKind=4, dstKind=7)],
    )
    daemon.ctl("import", "-", input=path.read_bytes(), text=False)
    answer = daemon.json("trace")
    assert fields(answer["rows"], "start", "duration_ns", "host", "stream", "grid") == {
        ("2023-11-14T22:13:19.999999993Z", 137, "node7", None, None): 1
    }
    assert answer["coverage"]["invalid"] == 2
    [copy] = daemon.rows("trace", "--kind", "memcpy")
    assert (copy["name"], copy["bytes"]) == ("Memcpy DtoH (Unified Memory)", None)


def test_a_call_belongs_to_the_work_of_its_own_process(daemon, folder):
    call = dict(start=1, end=2, correlationId=9, nameId=2)
    path = write_report(
        folder / "r",
        **{KERNEL: [kernel_row(5, correlationId=9)]},
        CUPTI_ACTIVITY_KIND_RUNTIME=[call | dict(globalTid=global_id(pid, 8)) for pid in (5, 6)],
    )
    daemon.ctl("import", path)
    calls = daemon.rows("trace", "--kind", "launch")
    assert fields(calls, "name", "pid", "thread") == {("cudaLaunchKernel", 5, 8): 1}


def test_a_report_with_only_nvtx_is_imported_with_a_warning(daemon, folder):
    event = dict(start=1, end=9, eventType=59, globalTid=global_id(5, 5))
    texts = ["a, b", "aten::mm, seq = 7, op_id = 12, sizes = [[2]], input_op_ids = [(3,0)]"]
    events = [event | dict(text=text) for text in texts]
    events += [event | dict(eventType=60, textId=1), event | dict(eventType=34, text="mark")]
    answer = daemon.json("import", write_report(folder / "r", NVTX_EVENTS=events))
    assert "--trace=cuda" in answer["coverage"]["warnings"][0]
    names = {row["name"] for row in daemon.rows("query", "--kind", "range")}
    assert names == {"a, b", "aten::mm, sizes = [[2]]", "k"}


def test_a_report_in_wal_mode_is_read_and_left_alone(daemon, folder):
    (folder / "reports").mkdir()
    path = write_report(folder / "reports/r?x=1#.sqlite", **{KERNEL: [kernel_row()]})
    assert select(path, "PRAGMA journal_mode = WAL") == [("wal",)]
    before = path.read_bytes()
    assert daemon.rows("import", path)[0]["kernels"] == 1
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_bad_report_gets_one_line_and_stores_nothing(folder):
    whole = write_report(folder / "r", **{KERNEL: [kernel_row()] * 1000}).read_bytes()
    nameless = write_report(folder / "n", **{KERNEL: [dict(start=1, end=2)]}).read_bytes()
    select(folder / "other", "CREATE TABLE runs (loss)")
    cases = {
        whole[:50]: "cut off at byte 50",
        whole[:-1]: f"cut off at byte {len(whole) - 1}: the database has {len(whole)} bytes",
        gzip.compress(whole)[:-5]: "cut off at byte .*gzip",
        whole[:-4096] + bytes(4096): f"damaged in {KERNEL}: .*malformed",
        nameless: f"{KERNEL}: no such column: .*demangledName",
        (folder / "other").read_bytes(): "an SQLite database with other tables",
    }
    for data, cause in cases.items():
        (folder / "bad").write_bytes(data)
        result = kprofctl("--db", folder / "new.db", "import", folder / "bad", status=1)
        assert re.fullmatch(f"kprofctl: {folder}/bad: .*{cause}.*\n", result.stderr)
        assert not (folder / "new.db").exists()


def test_a_report_that_is_not_exported_gets_the_command_to_run(folder):
    (folder / "it's 1.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 2025@3@1" + bytes(99))
    [line] = kprofctl("import", "it's 1.nsys-rep", cwd=folder, status=1).stderr.splitlines()
    words = ["nsys", "export", "--type", "sqlite", "-o", "it's 1.sqlite", "it's 1.nsys-rep"]
    assert shlex.split(line[line.index("nsys export") :]) == words


def test_kernels_copies_and_memsets_keep_their_graph_nodes(daemon, folder):
    node = 2 << 32
    path = write_report(
        folder / "graph.sqlite",
        CUPTI_ACTIVITY_KIND_KERNEL=[kernel_row(graphNodeId=node), kernel_row(graphNodeId=0)],
        CUPTI_ACTIVITY_KIND_MEMCPY=[kernel_row(graphNodeId=node + 1)],
        CUPTI_ACTIVITY_KIND_MEMSET=[kernel_row(graphNodeId=node + 2)],
    )
    daemon.ctl("import", path)
    rows = daemon.rows("trace", "--kind=kernel", "--kind=memcpy", "--kind=memset")
    assert fields(rows, "kind", "graph_node") == Counter(
        [("kernel", node), ("kernel", None), ("memcpy", node + 1), ("memset", node + 2)]
    )


def call_row(thread, correlation):
    return dict(start=5, end=6, globalTid=global_id(5, thread), correlationId=correlation, nameId=2)


def test_a_started_range_covers_other_threads_that_have_no_range(daemon, folder):
    event = dict(start=1, end=9, globalTid=global_id(5, 1))
    path = write_report(
        folder / "r",
        **{KERNEL: [kernel_row(correlationId=i) for i in (1, 2, 3)]},
        CUPTI_ACTIVITY_KIND_RUNTIME=[call_row(i, i) for i in (1, 2, 3)],
        NVTX_EVENTS=[
            event | dict(eventType=60, text="step", start=2),
            event | dict(eventType=59, text="pushed here"),
            event | dict(eventType=59, text="own", globalTid=global_id(5, 3)),
        ],
    )
    daemon.ctl("import", path)
    rows = daemon.rows("query", "--by", "range")
    assert {row["range"]: row["count"] for row in rows} == {"step": 2, "own": 1}


def test_traced_calls_with_no_gpu_work_get_no_advice_to_trace(daemon, folder):
    path = write_report(folder / "r", CUPTI_ACTIVITY_KIND_RUNTIME=[call_row(1, 1)])
    [warning] = daemon.json("import", path)["coverage"]["warnings"]
    assert warning.endswith("CUDA was traced, and no GPU work was recorded.")


@pytest.mark.parametrize(
    ("severity", "text", "warned"),
    [
        (2, "Not all CUDA events might have been collected", True),
        (3, "CUPTI dropped 12 records", True),
        (2, "Not all OS runtime libraries events might have been collected", False),
        (1, "Number of CUDA events collected: 1", False),
    ],
)
def test_a_declared_loss_stays_in_coverage(daemon, folder, severity, text, warned):
    diagnostics = [dict(severity=severity, text=text + ".")]
    path = write_report(folder / "r", **{KERNEL: [kernel_row()]}, DIAGNOSTIC_EVENT=diagnostics)
    for answer in (daemon.json("import", path), daemon.json("query")):
        assert any(text in warning for warning in answer["coverage"]["warnings"]) == warned


def test_unknown_tables_of_gpu_work_are_named(daemon, folder):
    path = write_report(folder / "a", **{KERNEL + "_V2": [kernel_row()]})
    assert f"the table {KERNEL}_V2" in daemon.ctl("import", path, status=1).stderr
    tables = {KERNEL: [kernel_row()], "CUPTI_ACTIVITY_KIND_MEMCPY2": [kernel_row()] * 2}
    assert daemon.rows("import", write_report(folder / "b", **tables))[0]["passed_over"] == 2
    assert any("MEMCPY2 2" in text for text in daemon.json("query")["coverage"]["warnings"])
