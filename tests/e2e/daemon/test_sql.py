"""The SQLite extension, in the sqlite3 shell and in Python."""
# Sanitizers: address

import json
import re
import sys

import pytest
import wire
from expected import assert_matches, read_expected
from folding import damage_block, fold, value
from harness import BUILD, LIBKPROF, ROOT, SANITIZE, cmake_setting, environment, run
from step_streams import in_a_row, made_up_step
from wire import EPOCH, HOUR, MINUTE, common, ingest

EXTENSION = LIBKPROF.with_name("libkprof_sqlite.so")
STATISTICS = """SELECT name, sum(count) AS count, sum(total_ns) AS total_ns, min(min_ns) AS min_ns,
    max(max_ns) AS max_ns, kprof_percentile(statistics, 50) AS p50_ns,
    kprof_percentile(statistics, 90) AS p90_ns, kprof_percentile(statistics, 99) AS p99_ns,
    kprof_stddev(statistics) AS stddev_ns FROM {} WHERE kind = 'kernel' GROUP BY name"""


def host_environment(**extra):
    """A program that was built with no sanitizer needs its library first."""
    if "address" in SANITIZE:
        compiler = cmake_setting("CMAKE_C_COMPILER")
        extra["LD_PRELOAD"] = run(compiler, "-print-file-name=libasan.so").stdout.strip()
    return environment(**extra)


def shell(db, *statements, extension=EXTENSION, **options):
    command = ["sqlite3", "-readonly", "-json", db, f".load {extension}", *statements]
    return run(*command, env=host_environment(), **options)


def rows(daemon, sql):
    return json.loads(shell(daemon.db, sql).stdout or "[]")


def column(daemon, sql):
    return [next(iter(row.values())) for row in rows(daemon, sql)]


def error(db, *statements):
    result = shell(db, *statements, status=None)
    assert result.returncode != 0
    return result.stderr


def python(code, *arguments, **options):
    env = host_environment(ASAN_OPTIONS="detect_leaks=0", PYTHONPATH=BUILD / "python")
    return run(sys.executable, "-B", "-c", code, *arguments, env=env, **options).stdout


def kernels(start, count=3):
    return [{"start": start + 10 * i, "duration": i + 1, "device": 0} for i in range(count)]


def test_a_real_trace_is_the_same_in_sql_live_and_stopped(daemon, traces):
    daemon.ctl("import", traces / "h100_qwen.json.gz")
    expected = read_expected(traces, "h100_qwen")
    traced = daemon.rows("trace")
    assert len(traced) == sum(kernel["count"] for kernel in expected.values())
    spread = {row["name"]: row["stddev_ns"] for row in daemon.rows("query")}
    same = ["name", "short_name", "kernel_id", "duration_ns", "stream", "correlation"]
    same += ["gpu", "gpu_name", "registers", "shared_bytes", "job", "pid"]
    for step in (lambda: None, lambda: fold(daemon), daemon.stop):
        step()
        records = rows(daemon, "SELECT * FROM kernel_records ORDER BY start_ns")
        for record, wanted in zip(records, traced, strict=True):
            assert [record[key] for key in same] == [wanted[key] for key in same]
            assert [record[f"grid_{axis}"] for axis in "xyz"] == wanted["grid"]
            assert record["occupancy"] == pytest.approx(wanted["occupancy"])
        for table in ("minute_rollups", "hour_rollups"):
            statistics = rows(daemon, STATISTICS.format(table))
            assert_matches(statistics, expected)
            assert all(abs(row["stddev_ns"] - spread[row["name"]]) <= 1 for row in statistics)


def test_every_table_has_its_values_and_null_for_what_is_unknown(daemon):
    odd = 'a "b"\\\né'
    source = wire.Source(
        daemon, job="train", rank=3, host="n1", imported=True, program="p", labels={odd: odd}
    )
    device = common.Device(ordinal=0, index=5, uuid="GPU-5", name="H100")
    times = {"start": EPOCH + 1, "duration": 20}
    full = {"grid": (1, 2, 3), "block": (4, 5, 6), "device": 0, "stream": 7, "correlation": 8}
    source.send(
        [
            {"name": "full", **times, **full, "graph": 9, "metrics": {odd: 0.1}},
            {"name": "bare", **times},
            {"name": "HtoD", "kind": "memcpy", **times, "bytes": 64},
            {"name": "invalid"},
        ],
        devices=[device],
        losses=[ingest.Loss(cause=common.LOSS_CUPTI, count=4, time_ns=EPOCH)],
    )
    host = {"kind": "range", "category": "op", "thread": 2, "depth": 0, "self": 15}
    source.send([{"name": "step", **times, **host}])
    source.finish([{"name": "cuLaunch", "kind": "launch", **times, "correlation": 8}])

    def known(table, condition=1):
        [row] = rows(daemon, f"SELECT * FROM {table} WHERE {condition}")
        whose = [row.pop(key) for key in ("source_id", "job", "rank", "host")]
        assert whose == [1, "train", 3, "n1"]
        left_out = ("pid", "uid", "kernel_id", "short_name", "statistics")
        return {key: row[key] for key in row if row[key] is not None and key not in left_out}

    ran = {"start_ns": EPOCH + 1, "duration_ns": 20, "end_ns": EPOCH + 21}
    assert known("kernel_records", "name = 'bare'") == {"name": "bare", "class": "other", **ran}
    row = known("kernel_records", "name = 'full'")
    assert json.loads(row.pop("metrics")) == {odd: 0.1}
    assert list(row.values())[5:] == [5, "GPU-5", "H100", 7, 8, 9, 1, 2, 3, 4, 5, 6]
    assert known("copy_records") == {"name": "HtoD", "kind": "memcpy", "bytes": 64, **ran}
    assert known("launch_records") == {"name": "cuLaunch", "correlation": 8, **ran}
    wanted = {"name": "step", "category": "op", "thread": 2, "depth": 0, "self_ns": 15}
    assert known("range_records") == {**wanted, **ran}
    row = known("record_sources")
    assert json.loads(row.pop("labels")) == {odd: odd}
    wanted = {"program": "p", "imported": 1, "finished": 1, "records": 5, "dropped": 4}
    assert row == {**wanted, "invalid": 1}
    for _ in range(2):
        sums = "SELECT start_ns, self_ns, bytes FROM minute_rollups WHERE name IN ('HtoD', 'step')"
        assert [list(row.values()) for row in rows(daemon, sums + " ORDER BY kind")] == [
            [EPOCH, None, 64],
            [EPOCH, 15, None],
        ]
        fold(daemon)


def test_conditions_select_the_same_rows_as_without_their_help(daemon):
    """A + in front of a column keeps SQLite from handing its condition to the table."""
    for rank, job in enumerate(["Train", "4812", "04812"]):
        records = [each for start in (0, MINUTE + 5, HOUR) for each in kernels(EPOCH + start)]
        wire.store(daemon, records, job=job, rank=rank, host=f"n{rank}", imported=True)
        if rank == 1:
            fold(daemon)
    moments = [EPOCH, EPOCH + 10, EPOCH + MINUTE, f"{EPOCH + HOUR}.5", -1, 2**63 - 1, 1e30, "NULL"]
    conditions = [f"@start_ns {op} {at}" for op in ("=", "<", "<=", ">", ">=") for at in moments]
    conditions += [
        f"@start_ns BETWEEN {EPOCH + 1} AND {EPOCH + HOUR}",
        f"@start_ns < {EPOCH + 15} OR @rank = 1",
        "@job = 'train' COLLATE NOCASE",
        "@job IN ('Train', '4812')",
        "@job = 'Train' AND @job = '4812'",
        "@rank = 1.0 AND @host = 'n1'",
        "@source_id IN (0, 2, 9)",
    ]
    for table in ("kernel_records", "minute_rollups", "hour_rollups"):
        count = f"(SELECT count(*) FROM {table} WHERE {{}})".format
        counts = [
            column(
                daemon, "VALUES " + ",".join(f"({count(c.replace('@', mark))})" for c in conditions)
            )
            for mark in ("", "+")
        ]
        assert dict(zip(conditions, counts[0], strict=True)) == dict(
            zip(conditions, counts[1], strict=True)
        )
        assert len(set(counts[0])) > 3
    assert column(daemon, "SELECT DISTINCT rank FROM kernel_records WHERE job = 4812") == [1]
    assert column(daemon, f"SELECT count(*) FROM kernel_records WHERE end_ns <= {EPOCH + 12}") == [
        6
    ]
    joined = "SELECT count(*) FROM record_sources AS s JOIN kernel_records USING (source_id)"
    assert column(daemon, joined + " WHERE s.rank > 0") == [18]


def test_a_damaged_block_is_an_error_unless_conditions_skip_it(daemon):
    """A query that succeeds cannot have read the damaged block."""
    wire.store(daemon, kernels(EPOCH), job="11", rank=0, host="a", imported=True)
    source = wire.Source(daemon, job="22", rank=1, host="b")
    source.flush(kernels(EPOCH)).flush(kernels(EPOCH + HOUR)).flush(kernels(EPOCH + 2 * HOUR))
    fold(daemon)
    damage_block(daemon, 3)
    count = "SELECT count(*) FROM kernel_records WHERE "
    for condition in ("1", "+job = '11'", "rank = 1", f"start_ns >= {EPOCH + HOUR + 20}"):
        message = error(daemon.db, count + condition)
        assert f"damaged, of source_id 2 with start_ns from {EPOCH + HOUR} to" in message
    for condition in ("job = '11'", "job = 11", "rank = 0", "host = 'a'", "source_id IN (1, 7)"):
        assert column(daemon, count + condition) == [3]
    assert column(daemon, count + "pid = 0") == column(daemon, count + "uid = 54321") == [0]
    assert column(daemon, count + f"start_ns > {EPOCH + HOUR + 20}") == [3]
    assert column(daemon, count + f"start_ns < {EPOCH + HOUR}") == [6]
    assert column(daemon, "SELECT sum(count) FROM hour_rollups") == [12]

    value(daemon, "UPDATE rollups SET data = randomblob(40) WHERE hourly")
    assert "statistics are damaged" in error(daemon.db, "SELECT count(*) FROM hour_rollups")
    # What a fold notes when it meets a damaged block.
    value(daemon, "UPDATE periods SET damaged = 1 WHERE source = 2")
    assert "statistics are damaged" in error(daemon.db, "SELECT count(*) FROM minute_rollups")
    assert column(daemon, "SELECT sum(count) FROM minute_rollups WHERE rank = 0") == [3]


def test_a_cleared_source_is_hidden_before_it_is_deleted(daemon):
    for job in ("kept", "cleared"):
        wire.store(daemon, kernels(EPOCH), job=job)
    daemon.stop()
    # What clear does at once. No daemon runs that would go on to delete the rows.
    value(daemon, "UPDATE sources SET source_id = NULL WHERE id = 2")
    for table in ("kernel_records", "minute_rollups", "hour_rollups", "record_sources"):
        assert column(daemon, f"SELECT DISTINCT job FROM {table}") == ["kept"]
        assert rows(daemon, f"SELECT job FROM {table} WHERE source_id = 2") == []
    daemon.start().ctl("clear", "--job", "kept")
    assert rows(daemon, "SELECT * FROM kernel_records") == []


def test_a_query_sees_one_moment_while_the_daemon_goes_on(daemon):
    source = wire.Source(daemon, job="old")
    for i in range(3):
        source.flush(kernels(EPOCH + 100 * i))
    code = """if True:
        import sqlite3, subprocess, sys
        db = sqlite3.connect(sys.argv[1])
        db.enable_load_extension(True)
        db.load_extension(sys.argv[2])
        reading = db.execute("SELECT start_ns FROM kernel_records")
        first = reading.fetchone()
        subprocess.run(sys.argv[3:], check=True, capture_output=True)
        print(1 + len(reading.fetchall()), *db.execute("SELECT count(*) FROM kernel_records"))
        db.close()"""
    clear = [BUILD / "bin/kprofctl", "--dir", daemon.dir, "clear", "--all"]
    assert python(code, daemon.db, EXTENSION, *clear) == "9 (0,)\n"


def test_percentiles_take_the_nearest_rank_and_check_their_arguments(daemon):
    durations = [1000] * 998 + [5000, 9000]
    wire.store(
        daemon, [{"start": EPOCH + i * MINUTE, "duration": d} for i, d in enumerate(durations)]
    )
    percentile = "SELECT kprof_percentile({}) FROM minute_rollups".format
    for percent, wanted in [(0, 1000), (99.8, 1000), (99.9, 5000), (100, 9000)]:
        [got] = column(daemon, percentile(f"statistics, {percent}"))
        assert got == pytest.approx(wanted, rel=0.011)
    assert column(daemon, percentile("statistics, 50") + " WHERE job = 'absent'") == [None]
    for arguments in ("statistics, 101", "statistics, 'p99'", "statistics, NULL"):
        assert "from 0 to 100" in error(daemon.db, percentile(arguments))
    for arguments in ("total_ns, 50", "substr(statistics, 2), 50"):
        assert "takes the statistics column" in error(daemon.db, percentile(arguments))


def test_what_it_cannot_read_is_refused(daemon):
    query = "SELECT * FROM kernel_records"
    assert "is not kprof's" in error(":memory:", query)
    assert "rename it" in error(daemon.db, "CREATE TEMP TABLE Blocks (id)", query)
    daemon.stop()
    value(daemon, "PRAGMA user_version = 99")
    assert "newer kprof" in error(daemon.db, query)


def test_the_installed_extension_runs_the_examples_of_its_page(daemon, traces, folder):
    run("cmake", "--install", BUILD / "daemon/sql", "--prefix", folder / "usr")
    [installed] = (folder / "usr").rglob("libkprof_sqlite.so")
    assert "sqlite3_" not in run("nm", "--dynamic", "--undefined-only", installed).stdout
    daemon.ctl("import", traces / "h100_qwen.json.gz", "--job", "4812")
    daemon.stop()
    page = (ROOT / "docs/reference/sql.md").read_text()
    examples = re.findall(r"```sql\n(.*?)```", page, re.S)
    assert len(examples) >= 3
    for example in examples:
        assert json.loads(shell(daemon.db, example.split("\n", 1)[1], extension=installed).stdout)
    [code] = re.findall(r"```python\n(.*?)```", page, re.S)
    assert python(code, cwd=daemon.folder) == "1465\n"

    tables = re.findall(r"^\| `(\w+_(?:records|rollups|sources))`", page, re.M)
    assert "kernel_records" in tables
    for table in tables:
        names = column(daemon, f"SELECT name FROM pragma_table_info('{table}')")
        assert names and [name for name in names if f"`{name}`" not in page] == [], table


def test_the_configurations_classes_hold_in_sql(daemon):
    daemon.stop()
    daemon.configure(class_attention="my_*_pass")
    daemon.start()
    wire.Source(daemon).finish([{"name": "my_first_pass", "start": EPOCH, "duration": 1}])
    assert column(daemon, "SELECT class FROM kernel_records") == ["attention"]


def test_steps_have_tables_of_their_own(daemon):
    step = made_up_step()
    wire.store(daemon, in_a_row([step] * 6), imported=True)
    sums = "found_by, sum(kernels) AS kernels, sum(compute_ns + exposed_copy_ns + idle_ns) AS ns"
    for table in ("step_records", "step_minutes", "step_hours"):
        assert rows(daemon, f"SELECT {sums} FROM {table}") == [
            {"found_by": "kernels", "kernels": 5 * 16, "ns": 5 * step.length}
        ]
    assert column(daemon, "SELECT sum(count) FROM hour_rollups") == [6 * len(step.records)]


def test_collectives_have_tables_of_their_own(daemon):
    record = {"kind": "collective", "name": "AllReduce", "category": "00ff", "device": 0}
    record |= {"start": EPOCH, "duration": 5, "bytes": 64, "stream": 20}
    metrics = [{"ranks": 8, "sequence": number, "calls": 1} for number in (3, 4)]
    wire.store(daemon, kernels(EPOCH) + [record | {"metrics": each} for each in metrics])
    wanted = "communicator, operation, bytes, ranks, sequence, calls, duration_ns, stream"
    found = rows(daemon, f"SELECT {wanted} FROM collective_records ORDER BY sequence")
    assert [tuple(row.values()) for row in found] == [
        ("00ff", "AllReduce", 64, 8, number, 1, 5, 20) for number in (3, 4)
    ]
    sums = "communicator, operation, sum(count), sum(total_ns), sum(bytes)"
    for table in ("collective_minutes", "collective_hours"):
        [row] = rows(daemon, f"SELECT {sums} FROM {table}")
        assert tuple(row.values()) == ("00ff", "AllReduce", 2, 10, 128)
    assert column(daemon, "SELECT sum(count) FROM hour_rollups") == [3]
    assert column(daemon, "SELECT records FROM record_sources") == [3]
