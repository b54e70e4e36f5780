"""kprofctl query, trace and ranges: filters, keys, orders, formats and drawings."""

import csv
import io
import json
import math
import os
import pty
import random
import re
import shlex
import statistics
import subprocess
import tempfile
import unicodedata

import pytest
from ctl_data import HOSTILE, MINUTE, START, Feed
from harness import KPROFCTL, TIMEOUT, Daemon
from pytest import approx

GEMM = "void blas::sgemm<float, 128>(float*)"
GEMM64 = "void blas::sgemm<float, 64>(float*)"
SMALL = {"grid": (8, 1, 1), "block": (128, 1, 1)}
LARGE = {"grid": (64, 2, 1), "block": (256, 1, 1)}
SOURCES = [
    {"job": "999", "rank": 0, "host": "n1", "pid": 10, "labels": {"team": "a", "phase": "x"}},
    {"job": "999", "rank": 1, "host": "n2", "pid": 20, "labels": {"team": "a"}},
    {"job": "1000", "host": "n1", "pid": 30, "labels": {"team": "b"}},
]
# Each has one duration, a power of two, so a total tells which of them it holds.
LAUNCHES = [
    # source, name, minute, gpu, stream, shape
    (0, GEMM, 0, 0, 7, SMALL),
    (0, GEMM, 1, 0, 7, LARGE),
    (0, "plain_one", 1, 0, 9, {}),
    (1, GEMM64, 0, 1, 7, SMALL),
    (1, "ncclDevKernel_AllReduce", 61, 1, 9, SMALL),
    (2, GEMM, 2, 2, 7, SMALL),
]
COPY = len(LAUNCHES)


@pytest.fixture(scope="module")
def node():
    with tempfile.TemporaryDirectory(prefix="kprof-test-") as folder:
        daemon = Daemon(folder).start()
        for number, identity in enumerate(SOURCES):
            with Feed(daemon, gpu=number, **identity) as feed:
                for i, (source, name, minute, _, stream, shape) in enumerate(LAUNCHES):
                    if source == number:
                        start = START + minute * MINUTE + i * 10**6
                        feed.add(name, [1000 << i], start=start, stream=stream, **shape)
                if number == 0:
                    feed.add("Memcpy HtoD", [1000 << COPY], kind="memcpy", bytes=4096)
                    feed.span(3, START + MINUTE, START + 2 * MINUTE)
        yield daemon
        daemon.stop()


def launches_in(total_ns):
    return [i for i in range(COPY + 1) if total_ns // 1000 >> i & 1]


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def table(daemon, *arguments, **variables):
    return daemon.ctl(*arguments, env=daemon.env(**variables)).stdout


@pytest.mark.parametrize(
    ("flags", "selected"),
    [
        ("", [0, 1, 2, 3, 4, 5]),
        ("--kernel SGEMM", [0, 1, 3, 5]),
        ("--kernel 'sgemm*64'", [3]),
        (f"--kernel '{GEMM}'", [0, 1, 5]),
        ("--kernel _one --kernel allreduce", [2, 4]),
        ("--kind memcpy", [COPY]),
        ("--kind memcpy --kind kernel --rank 0", [0, 1, 2, COPY]),
        ("--class communication", [4]),
        ("--since '2026-03-01 03:13'", [1, 2, 4, 5]),
        ("--since 2026-03-01T04:13:00.002+01:00 --until 2026-03-01T03:14:00.005Z", [2]),
        (f"--until {START // 10**9 + 60}", [0, 3]),
        ("--job 1000", [5]),
        ("--job 999 --rank 1", [3, 4]),
        ("--gpu 1 --gpu 2", [3, 4, 5]),
        ("--gpu GPU-2", [5]),
        ("--host n1", [0, 1, 2, 5]),
        ("--pid 20", [3, 4]),
        (f"--user {os.getuid()} --class gemm", [0, 1, 3, 5]),
        ("--label team=a", [0, 1, 2, 3, 4]),
        ("--label team=a --label phase=x", [0, 1, 2]),
        ("--span 3", [1, 2]),
    ],
)
def test_a_filter_selects_the_same_in_query_and_trace(node, flags, selected):
    flags = shlex.split(flags)
    assert launches_in(sum(row["total_ns"] for row in node.rows("query", *flags))) == selected
    assert launches_in(sum(row["duration_ns"] for row in node.rows("trace", *flags))) == selected


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ("query --kernel zzz", "no kernel matches 'zzz'"),
        ("trace --job 1", "nothing matches the filters"),
        (f"query --user {os.getuid() + 1}", "nothing matches the filters"),
        ("query --since 2100-01-01", "nothing matches since 2100-01-01"),
        ("query --since 1h --until 2h", "is not before --until"),
        ("ranges", "no ranges are stored"),
    ],
)
def test_no_match_is_an_empty_answer_and_a_hint(node, flags, hint):
    result = node.ctl(*flags.split(), "--format", "json")
    assert json.loads(result.stdout)["rows"] == []
    assert hint in result.stderr


@pytest.mark.parametrize("flags", ["--kind kernal", "--class gem"])
def test_a_value_that_the_daemon_refuses_is_wrong_usage(node, flags):
    for command in ("query", "trace"):
        result = node.ctl(command, *flags.split(), "--format", "json", status=2)
        assert flags.split()[1] in result.stderr
        assert result.stdout == ""


@pytest.mark.parametrize(
    ("keys", "fields", "groups"),
    [
        ("kernel", "name", {GEMM: [0, 1, 5], GEMM64: [3], "plain_one": [2]}),
        ("base", "base", {"blas::sgemm": [0, 1, 3, 5]}),
        ("class", "class", {"gemm": [0, 1, 3, 5], "communication": [4], "other": [2]}),
        ("shape", "name grid", {f"{GEMM} [8, 1, 1]": [0, 5], "plain_one None": [2]}),
        ("base,shape", "base block", {"blas::sgemm [128, 1, 1]": [0, 3, 5]}),
        ("stream", "stream", {"7": [0, 1, 3, 5], "9": [2, 4]}),
        ("gpu", "host gpu gpu_uuid gpu_name", {"n2 1 GPU-1 H100": [3, 4]}),
        ("job", "job", {"999": [0, 1, 2, 3, 4], "1000": [5]}),
        ("rank", "rank", {"0": [0, 1, 2], "1": [3, 4], "None": [5]}),
        ("host,pid", "host pid", {"n1 10": [0, 1, 2], "n1 30": [5], "n2 20": [3, 4]}),
        ("minute", "minute", {"2026-03-01T03:13:00.000000000Z": [1, 2]}),
        ("hour", "hour", {"2026-03-01T03:00:00.000000000Z": [0, 1, 2, 3, 5]}),
    ],
)
def test_each_key_groups(node, keys, fields, groups):
    rows = node.rows("query", "--by", keys)
    found = {" ".join(str(r[f]) for f in fields.split()): launches_in(r["total_ns"]) for r in rows}
    assert found.items() >= groups.items()
    assert sum(row["count"] for row in rows) == len(LAUNCHES)
    assert sum(row["percent"] for row in rows) == approx(100)
    assert list(read_csv(table(node, "query", "--by", keys, "--format", "csv"))[0]) == list(rows[0])


def test_statistics_sort_downwards_and_keys_upwards(node):
    for column in ("count", "total", "min", "avg", "max", "stddev", "p50", "P90", "p99_ns"):
        field = "count" if column == "count" else column.lower().removesuffix("_ns") + "_ns"
        values = [row[field] for row in node.rows("query", "--sort", column)]
        assert values == sorted(values, reverse=True) != sorted(values)
    for key, values in {"job": ["999", "1000"], "rank": [0, 1, None]}.items():
        assert [row[key] for row in node.rows("query", "--by", key, "--sort", key)] == values
    minutes = [row["minute"] for row in node.rows("query", "--by", "kernel,minute")]
    assert len(set(minutes)) > 1 and minutes == sorted(minutes)


def test_a_limit_cuts_rows_but_not_totals(node):
    (row,) = node.rows("query", "--limit", 1)
    assert (row["name"], row["percent"]) == (GEMM, approx(100 * 35 / 63))
    text = table(node, "query", "--limit", 1)
    assert "Total: 63.0us in 6 calls of 4 kernels.\nNot shown: 3 more rows" in text
    assert [r["duration_ns"] for r in node.rows("trace", "--limit", 3)] == [1000, 8000, 2000]
    assert launches_in(node.rows("query", "--kernel", row["kernel_id"])[0]["total_ns"]) == [0, 1, 5]


def test_trace_has_each_launch_with_its_shape_and_null_for_the_unknown(node):
    answer = node.json("trace", "--rank", 0)
    _, shaped, bare = answer["rows"]
    assert (shaped["grid"], shaped["block"]) == ([64, 2, 1], [256, 1, 1])
    wanted = {"start": "2026-03-01T03:13:00.001000000Z", "duration_ns": 2000, "stream": 7}
    assert shaped.items() >= {**wanted, "gpu": 0, "job": "999", "pid": 10, "name": GEMM}.items()
    assert {bare[field] for field in (*LARGE, "registers", "occupancy", "bytes", "graph")} == {None}
    assert answer["coverage"]["from"] == "2026-03-01T03:12:00.000000000Z"
    assert answer["coverage"]["to"] == "2026-03-01T03:13:00.002004000Z"
    row = read_csv(table(node, "trace", "--rank", 0, "--format", "csv"))[1]
    assert (row["grid"], row["bytes"], row["name"]) == ("64x2x1", "", GEMM)
    assert "08:43:00.001000" in table(node, "trace", TZ="IST-5:30")


def test_statistics_and_histograms_agree_with_the_durations(daemon):
    draw = random.Random(1)
    durations = [round(draw.lognormvariate(9, 1)) for _ in range(999)] + [0, 1, 10**9]
    with Feed(daemon) as feed:
        feed.add("k", durations)
    (row,) = daemon.rows("query", "--histogram")
    (exact,) = daemon.rows("query", "--exact")
    assert row["avg_ns"] == round(statistics.mean(durations))
    assert row["stddev_ns"] == round(statistics.pstdev(durations))
    for percent in (50, 90, 99):
        true = sorted(durations)[math.ceil(len(durations) * percent / 100) - 1]
        assert exact[f"p{percent}_ns"] == true == approx(row[f"p{percent}_ns"], rel=0.011)

    assert sum(b["count"] for b in row["histogram"]) == len(durations)
    for b in row["histogram"]:
        assert b["count"] == sum(b["from_ns"] <= ns <= b["to_ns"] for ns in durations)
    (line,) = read_csv(table(daemon, "query", "--histogram", "--format", "csv"))
    assert line["histogram"].startswith("0-0=1,1-1=1,")

    for locale, marks in (("C.UTF-8", "▏▎▍▌▋▊▉█"), ("C", ".#")):
        text = table(daemon, "query", "--histogram", COLUMNS=60, LC_ALL=locale)
        bars = re.findall(rf"^ +\S+ - +\S+ +(\d+) ?([{marks}]*)$", text, re.M)
        assert sum(int(count) for count, _ in bars) == len(durations)
        assert all((count != "0") == bool(bar) for count, bar in bars)
        assert len(bars) <= 21
        assert max(map(len, text.splitlines())) == 60


def test_a_sparkline_shows_steps_and_gaps_and_fits(daemon):
    with Feed(daemon, job="short") as feed:
        for minute, ns in {0: 100, 1: 100, 2: 450, 4: 800}.items():
            feed.add("k", [ns] * (800 // ns), start=START + minute * MINUTE)
    with Feed(daemon, job="long") as feed:
        for minute in range(107):
            feed.add("k", [1000], start=START + minute * MINUTE)
    text = table(daemon, "query", "--by", "minute", "--job", "short")
    assert "  total ██▁ █  450ns to 800ns\n  avg   ▁▁▅ █  100ns to 800ns\n" in text
    assert "2026-03-01 03:12 to 2026-03-01 03:16, 1 minute to a mark" in text
    text = table(daemon, "query", "--by", "job,minute", COLUMNS=80)
    assert f"job long\n  total {'▅' * 36}  1.00us to 1.00us\n" in text
    assert text.index("job long") < text.index("job short")


@pytest.fixture
def compiler(daemon):
    """compile holds parse and two passes. Only some of them carry metrics."""
    with Feed(daemon) as feed:
        ranges = {"kind": "range", "thread": 1}
        feed.add("compile", [1000], category="compile", self=100, **ranges)
        feed.add("parse", [300], category="compile", self=300, metrics={"faults": 0}, **ranges)
        for name, faults in (("fuse", 10), ("fuse", 5), ("fuse", None), ("parse", None)):
            metrics = {"faults": faults, "a.b": 0.25} if faults else {}
            feed.add(name, [150], category="pass", self=150, metrics=metrics, **ranges)
        feed.add("kernel", [50, 50], metrics={"flops": 4e9})
    return daemon


def test_ranges_share_out_self_time(compiler):
    fields = ("category", "name", "count", "total_ns", "self_ns", "category_percent", "percent")
    assert [tuple(row[field] for field in fields) for row in compiler.rows("ranges")] == [
        ("pass", "fuse", 3, 450, 450, 75, 45),
        ("compile", "parse", 1, 300, 300, 75, 30),
        ("pass", "parse", 1, 150, 150, 25, 15),
        ("compile", "compile", 1, 1000, 100, 25, 10),
    ]
    assert compiler.rows("query", "--kind", "range") == compiler.rows("ranges")
    assert compiler.rows("ranges", "--sort", "total")[0]["name"] == "compile"
    assert [row["percent"] for row in compiler.rows("ranges", "--kernel", "fuse")] == [100]
    assert "Total: 1.00us of self time in 6 calls of 4 ranges." in table(compiler, "ranges")


def test_a_range_with_no_self_time_has_no_percentage(daemon):
    with Feed(daemon) as feed:
        feed.add("known", [10], kind="range", category="c", self=10)
    with Feed(daemon) as feed:
        feed.add("unknown", [99], kind="range", category="c")
    rows = [(row["self_ns"], row["percent"]) for row in daemon.rows("ranges")]
    assert rows == [(10, 100), (None, None)]
    assert "leave out 1 row whose self time is not known" in table(daemon, "ranges")


def test_metrics_are_columns_and_unknown_is_not_zero(compiler):
    fuse, parse, _, whole = compiler.rows("ranges")
    assert fuse["metric_totals"] == {"a.b": 0.5, "faults": 15}
    assert fuse["metric_averages"] == {"a.b": 0.25, "faults": 7.5}
    assert fuse["metric_counts"] == {"a.b": 2, "faults": 2}
    assert parse["metric_totals"] == {"a.b": None, "faults": 0}
    assert whole["metric_averages"] == {"a.b": None, "faults": None}
    rows = read_csv(table(compiler, "ranges", "--format", "csv"))
    assert [row["metric_averages.faults"] for row in rows] == ["7.5", "0.0", "", ""]

    text = table(compiler, "ranges")
    cells = [" ".join(line.split()[-2:]) for line in text.splitlines()[:4]]
    assert cells == ["faults faults/call", "15 7.5", "0 0", "- -"]
    assert "The figures of faults leave out 1 call with no value." in text
    assert table(compiler, "query").splitlines()[1].split()[-2:] == ["8.00G", "4.00G"]
    assert compiler.rows("trace")[0]["metrics"] == {"flops": 4e9}

    rows = compiler.rows("ranges", "--sort", "metric_totals.faults")
    assert [row["total_ns"] for row in rows] == [450, 300, 1000, 150]
    assert "no row has" in compiler.ctl("ranges", "--sort", "metric_totals.x", status=2).stderr


def test_by_range_names_the_range_that_launched(daemon):
    with Feed(daemon) as feed:
        for i, name in enumerate(("forward", "backward")):
            start = START + i * 1000
            feed.add(name, [500], start=start, kind="range", category="c", thread=1, depth=0)
            feed.add("launch", [5], start=start + 9, kind="launch", thread=1, correlation=i + 1)
        for correlation, ns in ((1, 100), (2, 20), (3, 3)):
            feed.add("k", [ns], start=START + 10**6, correlation=correlation)
    rows = daemon.rows("query", "--by", "range")
    assert [(r["range"], r["total_ns"]) for r in rows] == [
        ("forward", 100),
        ("backward", 20),
        (None, 3),
    ]


READINGS = [
    "query --by kernel,job,host,gpu --histogram",
    "query --by base,job,minute",
    "trace",
    "ranges",
    "status",
    "diff --base rank=1 --new rank=2",
]


def test_names_and_labels_are_only_data(daemon):
    for rank, text in enumerate((HOSTILE, "@SUM(A1)\r" + "長" * 90), 1):
        identity = {"job": text, "host": text, "model": text, "labels": {text: text}}
        with Feed(daemon, rank=rank, **identity) as feed:
            for start in (START, START + MINUTE):
                feed.add(text, [5], start=start, metrics={text: 1})
            feed.add(text, [5], kind="range", category=text, self=5)
            feed.add(b"bad \xff\x00 bytes", [1])

    (row,) = daemon.rows("query", "--job", HOSTILE, "--kernel", HOSTILE, "--by", "kernel,job")
    assert (row["name"], row["job"], row["metric_totals"]) == (HOSTILE, HOSTILE, {HOSTILE: 2})
    assert daemon.rows("status", "--rank", 1)[0]["labels"] == {HOSTILE: HOSTILE}
    assert daemon.rows("query", "--kernel", "\udcff")[0]["name"] == r"bad \xff\x00 bytes"

    for words in map(str.split, READINGS):
        outputs = {}
        for form in ("table", "json", "csv"):
            result = daemon.ctl(*words, "--format", form, env=daemon.env(COLUMNS=100), text=False)
            outputs[form] = result.stdout.decode()
            shown = (result.stdout + result.stderr).decode().replace("\n", "")
            assert not [c for c in shown if unicodedata.category(c) in ("Cc", "Cf")], words
        rows = read_csv(outputs["csv"])
        assert len(rows) == len(json.loads(outputs["json"])["rows"]) > 0
        assert len(rows) == outputs["csv"].count("\n") - 1
        for cell in (cell for row in rows for cell in row.values()):
            assert not re.match(r"[=+@]|-\D", cell), words
        paragraphs = outputs["table"].split("\n\n")
        # diff puts its verdict above the table.
        lines = paragraphs[words[0] == "diff"].splitlines()
        assert len(lines) == len(rows) + 1
        assert max(len(line) + line.count("長") for line in lines) <= 100, words


def test_a_terminal_gets_its_width_and_a_screenful(daemon):
    with Feed(daemon) as feed:
        for i in range(40):
            feed.add(f"kernel_{i}_" + "long" * 30, [1000 + i])
    keyboard, terminal = pty.openpty()
    subprocess.run(["stty", "cols", "70"], stdin=terminal, check=True)
    with subprocess.Popen([KPROFCTL, "query"], stdout=terminal, env=daemon.env()) as process:
        text = b""
        while b"dropped" not in text:
            text += os.read(keyboard, 65536)
        assert process.wait(TIMEOUT) == 0
    os.close(keyboard)
    os.close(terminal)
    assert max(map(len, text.decode().splitlines())) == 70
    assert b"Not shown: 10 more rows" in text
    assert table(daemon, "query").count("long" * 15) == 40


def test_a_reader_may_leave_but_a_full_disk_is_a_failure(daemon):
    with Feed(daemon) as feed:
        feed.add("k", [5] * 16000)
    command = [KPROFCTL, "trace", "--format", "csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": daemon.env()}
    with subprocess.Popen(command, **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, **{**pipes, "stdout": full}, timeout=TIMEOUT)
    assert (result.returncode, b"No space left" in result.stderr) == (1, True)
