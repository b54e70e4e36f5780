"""`kprofctl series` and `kprofctl timeline`, from which the dashboard draws."""

# Sanitizers: address

from collections import Counter

import pytest
import wire
from ctl_data import GPU, INPUT, MS, START, STEP, SYNC, US, Feed, training
from expected import read_expected, trace_files
from folding import fold
from harness import NO_TRACES, TRACES, wait_for
from wire import EPOCH, HOUR, MINUTE, SECOND


def window(from_ns, until_ns):
    ends = {"since": from_ns, "until": until_ns}
    return [f"--{key}={ns // SECOND}.{ns % SECOND:09}" for key, ns in ends.items()]


def running(answer):
    return [(row["running_ns"], row["count"]) for row in answer["rows"]]


def codes(answer):
    return [caveat["code"] for caveat in answer["coverage"]["caveats"]]


def lanes(answer, kind):
    return [row for row in answer["rows"] if row["lane"] == kind]


def test_a_kernel_is_shared_among_the_intervals_that_it_crosses(daemon):
    with Feed(daemon) as feed:
        feed.add("gemm", [9500 * US, 200 * US], start=START + 250 * US)
    whole = daemon.json("series", "--bins=20", *window(START, START + 10 * MS))
    assert whole["summary"]["interval_ns"] == 500 * US
    assert running(whole) == [(250 * US, 1), *[(500 * US, 0)] * 18, (450 * US, 1)]
    assert [row["max_ns"] for row in whole["rows"][:2]] == [9500 * US, None]
    inside = daemon.json("series", "--bins=2", *window(START + 2 * MS, START + 3500 * US))
    assert running(inside) == [(MS, 0), (500 * US, 0)]


def test_a_kernel_from_before_the_window_keeps_its_range(daemon):
    with Feed(daemon) as feed:
        feed.add("forward", [100 * US], kind="range", thread=1, depth=0)
        feed.add("cudaLaunchKernel", [US], start=START + US, kind="launch", thread=1, correlation=7)
        feed.add("gemm", [9 * MS], start=START + 10 * US, correlation=7)
    rows = daemon.rows("series", "--by=range", "--bins=1", *window(START + MS, START + 2 * MS))
    assert [(row["range"], row["running_ns"]) for row in rows] == [("forward", MS)]


@pytest.mark.parametrize("flag", ["--by=range", "--range=epoch"])
def test_records_of_the_host_from_before_the_window_count_once_in_their_range(daemon, flag):
    """The search for their ranges runs within the search for them."""
    with Feed(daemon) as feed:
        feed.add("epoch", [9 * MS], kind="range", thread=1, depth=0)
        feed.add("forward", [8 * MS], start=START + US, kind="range", thread=1, depth=1)
        feed.add("cudaLaunchKernel", [1500 * US], start=START + 2 * US, kind="launch", thread=1)
    inside = ["--bins=1", *window(START + MS, START + 2 * MS)]
    for kind, running_ns in (("range", 2 * MS), ("launch", 502 * US)):
        rows = daemon.rows("series", "--kind", kind, flag, *inside)
        assert sum(row["running_ns"] for row in rows) == running_ns, kind


def test_a_kernel_of_minutes_is_shared_from_its_rollup_too(daemon):
    with Feed(daemon) as feed:
        feed.add("hung", [SECOND, 150 * SECOND], start=START + 29 * SECOND)
    fold(daemon)
    answer = daemon.json("series", "--bins=60", *window(EPOCH, EPOCH + HOUR))
    assert running(answer) == [(31 * SECOND, 2), (MINUTE, 0), (MINUTE, 0)]


def test_intervals_join_minutes_and_hours_and_have_true_percentiles(daemon):
    with Feed(daemon) as feed:
        feed.add("gemm", [1000] * 30, start=EPOCH)
        feed.add("gemm", [9000] * 70, start=EPOCH + 7 * MINUTE)
        feed.add("gemm", [5000], start=EPOCH + 2 * HOUR)
    fold(daemon)
    for length, interval, counts in ((3, 10 * MINUTE, [100, 1]), (300, 12 * HOUR, [101])):
        answer = daemon.json("series", *window(EPOCH, EPOCH + length * HOUR))
        assert answer["summary"]["interval_ns"] == interval
        assert [row["count"] for row in answer["rows"]] == counts
        assert answer["rows"][0]["p50_ns"] == pytest.approx(9000, rel=0.011)


def test_a_series_of_steps_has_their_parts(daemon):
    wire.store(daemon, training(21), GPU, job="train", rank=3, imported=True)
    rows = daemon.rows("series", "--kind=step", "--by=rank", "--bins=5")
    assert sum(row["running_ns"] for row in rows) == 20 * STEP
    rows = [row for row in rows if row["count"]]
    assert [row["count"] for row in rows] == [5] * 4
    assert {(row["rank"], row["avg_ns"], row["idle_input_ns"]) for row in rows} == {
        (3, STEP, INPUT)
    }


def test_where_records_are_gone_a_series_is_coarser_and_a_timeline_says_so(new_daemon):
    daemon = new_daemon(keep_records="1s").start()
    with Feed(daemon) as feed:
        feed.add("gemm", [MS] * 10)
    wait_for(lambda: daemon.json("status")["daemon"]["oldest_record"] is None, "the expiry")
    answer = daemon.json("series")
    assert answer["summary"]["interval_ns"] == MINUTE and running(answer) == [(10 * MS, 10)]
    answer = daemon.json("timeline")
    assert answer["rows"] == [] and "records_gone" in codes(answer)
    for question in ("timeline", "trace", "trace --kernel gemm", "query --exact --since 1"):
        assert "older ones have expired" in daemon.ctl(*question.split()).stderr, question
    assert "nothing matches the filters" in daemon.ctl("trace", "--job=other").stderr


def test_a_timeline_has_steps_streams_and_the_causes_of_gaps(daemon):
    wire.store(daemon, training(9), GPU, job="train", imported=True)
    answer = daemon.json("timeline", "--bins=4000", *window(EPOCH + 4 * STEP, EPOCH + 5 * STEP))
    assert [row["lane"] for row in answer["rows"]] == ["steps", "stream", "idle"]
    steps, stream, idle = (row["slices"] for row in answer["rows"])
    labels = answer["summary"]["labels"]
    assert {duration for _, duration, *_ in steps} == {STEP}
    assert stream[0][:4] == [0, 5 * MS, 1, 5 * MS] and labels[stream[0][4]]["kind"] == "memcpy"
    causes = Counter()
    for *_, busy, label in idle:
        causes[labels[label]["cause"]] += busy
    assert (causes["input"], causes["sync"]) == (INPUT, SYNC)
    assert sum(part[3] for part in stream + idle) == STEP

    # A window in the middle of a wait for input has no record, but it has that cause.
    middle = EPOCH + 5 * STEP - INPUT // 2
    answer = daemon.json("timeline", *window(middle, middle + US))
    ((start, duration, _, _, label),) = lanes(answer, "idle")[0]["slices"]
    assert (start, duration) == (-INPUT // 2, INPUT)
    assert answer["summary"]["labels"][label]["cause"] == "input"
    assert "#" in daemon.ctl("timeline").stdout.splitlines()[2]


def test_a_timeline_has_what_started_before_its_window(daemon):
    with Feed(daemon, gpu=2) as feed:
        feed.add("epoch", [HOUR], kind="range", thread=5, depth=0)
        feed.add("hung", [MINUTE], stream=9)
    inside = window(START + 30 * SECOND, START + 31 * SECOND)
    stream, ranges = daemon.rows("timeline", "--gpu=2", *inside)
    assert (stream["gpu"], stream["stream"], ranges["thread"]) == (2, 9, 5)
    assert stream["slices"][0][:3] == [-30 * SECOND, MINUTE, 1]
    assert ranges["slices"][0][:3] == [-30 * SECOND, HOUR, 1]
    assert daemon.rows("timeline", "--gpu=3", *inside) == []


def test_a_timeline_bounds_its_work_and_says_what_it_left_out(daemon):
    for rank in (2, 0, 1):
        source = wire.Source(daemon, job="big", rank=rank, imported=True)
        source.send([{"start": START, "duration": 5, "device": 0}])
        for batch in range(126):
            first = START + (batch + 1) * MS
            values = {"shape": 0, "start": range(first, first + 8192 * 100, 100), "duration": 50}
            columns = [wire.column(*pair) for pair in {**values, "device": 0}.items()]
            source.send_batch(count=8192, columns=columns)
        source.finish()
    each = 126 * 8192 + 1
    answer = daemon.json("timeline", "--limit=1", "--bins=100")
    (stream,) = lanes(answer, "stream")
    assert (stream["rank"], stream["count"]) == (0, each) and len(stream["slices"]) <= 100
    assert "timeline_sources" in codes(answer)
    answer = daemon.json("timeline")
    assert [row["count"] for row in lanes(answer, "stream")] == [each] * 3
    assert answer["rows"][0]["slices"][0][3:] == [None, None] and "timeline_unread" in codes(answer)


@pytest.mark.skipif(not TRACES, reason=NO_TRACES)
def test_a_real_trace_adds_up_at_any_detail(daemon):
    daemon.ctl("import", *trace_files(TRACES, "a100_graphs_triton"))
    expected = read_expected(TRACES, "a100_graphs_triton").values()
    total = sum(kernel["total_ns"] for kernel in expected)
    idle = daemon.json("idle")["summary"]["idle_ns"]
    for bins in (3, 2000):
        answer = daemon.json("timeline", f"--bins={bins}", "--kind=kernel")
        slices = [part for lane in lanes(answer, "stream") for part in lane["slices"]]
        assert (sum(part[2] for part in slices), sum(part[3] for part in slices)) == (6080, total)
        assert sum(part[3] for part in lanes(answer, "idle")[0]["slices"]) == idle
        assert sum(row["running_ns"] for row in daemon.rows("series", f"--bins={bins}")) == total


def test_wrong_flags_are_named(daemon):
    with Feed(daemon) as feed:
        feed.add("gemm", [MS])
    for words, fault in (
        (("series", "--bins=2001"), "at most 2000"),
        (("series", "--by=minute"), "--bins"),
        (("timeline", "--bins=5000"), "1 to 4096"),
        (("timeline", "--range=x"), "no --range"),
    ):
        assert fault in daemon.ctl(*words, status=2).stderr
