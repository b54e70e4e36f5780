"""Sharing CUPTI with a program's own profiler, on the stand-in GPU and a real daemon."""

import json
import re
import signal
import time

import pytest
from client import counts, coverage, only, warnings
from harness import QUICK, SANITIZE, wait_for
from standin import cupti, step, traced
from tracing import calls_of_kprof, gate, kernel, source, switched, time_ns

PROFILERS = ["kineto", "xla", "proton"]
RELEASES = ["13.0"] if QUICK else ["12.6", "13.0"]
BACK_WITHIN_NS = (5 if SANITIZE else 2) * 10**9


def profile(profiler, *body, **options):
    return "\n".join([step("profile_start", **{"as": profiler}, **options), *body, "profile_stop"])


def reports(output):
    return [json.loads(line) for line in output.splitlines()]


def next_report(program):
    line = program.process.stdout.readline()
    assert line, program.process.stderr.read()
    return json.loads(line)


def wait_for_gaps_to_end(daemon, count):
    def ended():
        gaps = coverage(daemon)["gaps"]
        return len(gaps) == count and gaps[-1]["to"] and gaps

    return wait_for(ended, "kprof to come back")


def assert_same_profile(seen, alone):
    """The profilers convert the cycle counter themselves, to within a nanosecond a kernel."""
    assert abs(seen["kernel_ns"] - alone["kernel_ns"]) <= alone["kernels"]
    assert {**seen, "kernel_ns": 0} == {**alone, "kernel_ns": 0}


def untraced(daemon, release="13.0", **extra):
    return traced(daemon.env(), release, CUDA_INJECTION64_PATH="", **extra)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("profiler", PROFILERS)
def test_a_guest_gets_what_it_gets_alone_and_kprof_all_the_rest(player, daemon, profiler, release):
    def work(name, count):
        return f"{kernel(name, count=count, duration=4100)}\n{step('memcpy', count=3)}"

    first = profile(profiler, work("theirs", 50), step("memcpy2"), step("drop", count=9))
    second = profile(profiler, work("theirs", 5000))
    alone = reports(player.run("init", first, second, env=untraced(daemon, release)).stdout)
    assert [report["kernels"] for report in alone] == [50, 5000]

    script = work("before", 700), first, "wait", work("between", 900), second, "wait"
    program = player.start(*script, work("after", 800), env=traced(daemon.env(), release))
    for number, wanted in enumerate(alone, 1):
        assert_same_profile(next_report(program), wanted)
        stopped_ns = time.time_ns()
        gaps = wait_for_gaps_to_end(daemon, number)
        assert time_ns(gaps[-1]["to"]) < stopped_ns + BACK_WITHIN_NS
        program.proceed()
    assert program.finish().stderr == ""

    assert counts(daemon) == {"before": 700, "between": 900, "after": 800}
    for row in daemon.rows("query"):
        assert 4099 <= row["min_ns"] <= row["max_ns"] <= 4101
    assert list(counts(daemon, "--kind", "memcpy").values()) == [9]
    lost = coverage(daemon)
    assert (lost["dropped"], lost["invalid"], len(lost["gaps"])) == (0, 0, 2)
    assert {(gap["state"], gap["reason"]) for gap in lost["gaps"]} == {
        ("stood down", "another profiler is using CUPTI")
    }
    starts = [time_ns(record["start"]) for record in daemon.rows("trace", "--limit", "all")]
    edges = [time_ns(gap[edge]) for gap in gaps for edge in ("from", "to")]
    assert [sum(start < edge for start in starts) for edge in edges] == [700, 700, 1600, 1600]
    assert max(starts) < time.time_ns()


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("binding", ["lazy", "now", "got"])
def test_kineto_is_seen_however_and_whenever_it_is_linked(player, daemon, binding, order):
    steps = [step("load_kineto", binding=binding), kernel("ours", count=3)]
    script = *(steps if order == "before" else reversed(steps)), profile("kineto", kernel("k"))
    result = player.run(*script, env=traced(daemon.env()))
    report = only(reports(result.stdout))
    assert (report["kernels"], report["foreign_buffers"], result.stderr) == (1, 0, "")
    assert counts(daemon) == {"ours": 3}


def test_long_durations_and_launch_calls_are_right_under_kinetos_clock(player, daemon):
    script = "init", profile("kineto", kernel("theirs")), "wait", kernel("k", duration=10**9)
    program = player.start(*script, env=traced(daemon.env(KPROF_TRACE="launch")))
    next_report(program)
    wait_for_gaps_to_end(daemon, 1)
    began_ns = time.time_ns()
    program.finish()
    record, launch = only(daemon.rows("trace")), only(daemon.rows("trace", "--kind", "launch"))
    assert abs(record["duration_ns"] - 10**9) < 1000
    assert all(began_ns < time_ns(each["start"]) < time.time_ns() for each in (record, launch))
    assert (launch["correlation"], launch["thread"]) == (record["correlation"], program.pid)


@pytest.mark.parametrize("release", RELEASES)
def test_after_a_cpu_only_profile_kineto_gets_no_buffers(player, daemon, release):
    cpu_only = profile("kineto", kernel("unseen", count=30000), cpu_only=1)
    script = kernel("before"), cpu_only, "wait", kernel("after", count=30000), "profile_report"
    program = player.start(*script, env=traced(daemon.env(), release))
    assert next_report(program)["kernels"] == 0
    wait_for_gaps_to_end(daemon, 1)
    assert reports(program.finish().stdout) == [{"kept_bytes": 0}]
    found = counts(daemon)
    # kprof comes back a second after Kineto's last call, when a slow machine is still launching.
    if found.pop("unseen", 0):
        first = only(daemon.rows("trace", "--kernel", "unseen", "--limit", 1))
        assert time_ns(first["start"]) >= time_ns(coverage(daemon)["gaps"][0]["from"]) + 10**9
    assert found == {"before": 1, "after": 30000}


def test_the_record_that_a_second_clock_leaves_on_wall_time_is_not_converted(player, daemon):
    script = "init", *[profile("kineto", cpu_only=1)] * 2, "wait"
    program = player.start(*script, kernel("k", count=3, duration=4100), env=traced(daemon.env()))
    wait_for_gaps_to_end(daemon, 1)
    began_ns = time.time_ns()
    program.finish()
    records = daemon.rows("trace")
    assert [abs(record["duration_ns"] - 4100) <= 1 for record in records] == [True] * 3
    assert all(began_ns < time_ns(record["start"]) < time.time_ns() for record in records)


def test_a_long_profile_with_no_calls_in_it_is_left_alone(player, daemon):
    body = kernel("theirs"), "mark text=taken", gate("during"), kernel("theirs"), "mark text=end"
    program = player.start(kernel("ours"), profile("kineto", *body), env=traced(daemon.env()))
    program.expect("during")
    wait_for(lambda: source(daemon)["state"] == "stood down", "the gap to show")
    assert only(coverage(daemon)["gaps"])["to"] is None
    for order in ["pause"], ["resume"], ["flush", "--force"]:
        daemon.ctl(*order)
    time.sleep(2)
    assert not calls_of_kprof(player, after="taken")
    assert only(reports(program.finish().stdout))["kernels"] == 2


@pytest.mark.parametrize("release", RELEASES)
def test_profilers_take_turns_while_threads_launch(player, daemon, release):
    busy = step("background", step("threads", kernel("busy", count=4000, pace_us=900), count=2))
    turns = [
        f"{profile(profiler, kernel('theirs', count=100))}\nsleep ms={pause_ms}"
        # Kineto comes last, since it never gives up its subscription.
        for profiler in reversed(PROFILERS)
        for pause_ms in (0, 1100)
    ]
    script = "init", busy, *turns, "join", "sleep ms=1000", gate("done"), kernel("last")
    program = player.start(*script, env=traced(daemon.env(), release))
    for _ in turns:
        report = next_report(program)
        assert (report["kernels"] >= 100, report["foreign_buffers"]) == (True, 0)
    program.expect("done")
    wait_for(lambda: source(daemon)["state"] == "tracing", "kprof to come back")
    program.finish()
    stored = counts(daemon)
    assert (set(stored), stored["last"]) == ({"busy", "last"}, 1)


def test_a_gap_shows_though_the_process_was_suspended_right_after_it(player, daemon):
    script = kernel("ours"), profile("xla", kernel("theirs")), step("signal", number=signal.SIGSTOP)
    program = player.start(*script, "wait", kernel("ours"), env=traced(daemon.env()))
    assert next_report(program)["kernels"] == 1
    time.sleep(1.5)
    program.process.send_signal(signal.SIGCONT)
    wait_for_gaps_to_end(daemon, 1)
    program.finish()
    assert counts(daemon) == {"ours": 2}


def test_an_idle_time_before_a_profile_is_no_gap(player, daemon):
    script = kernel("ours"), "wait", profile("kineto", kernel("theirs"))
    program = player.start(*script, env=traced(daemon.env()))
    wait_for(lambda: source(daemon)["state"] == "silent", "silence")
    began_ns = time.time_ns()
    program.finish()
    gap = only(coverage(daemon)["gaps"])
    assert (gap["state"], time_ns(gap["from"]) > began_ns) == ("stood down", True)


def test_a_pause_outlasts_a_guest(player, daemon):
    script = "init", gate("ready"), profile("xla", kernel("theirs")), "sleep ms=1800"
    script += kernel("paused"), gate("back"), kernel("after")
    program = player.start(*script, env=traced(daemon.env()))
    program.expect("ready")
    source(daemon)
    daemon.ctl("pause")
    program.proceed()
    assert next_report(program)["kernels"] == 1
    program.expect("back")
    daemon.ctl("resume")
    wait_for(lambda: source(daemon)["state"] == "tracing", "kprof to come back")
    program.finish()
    assert counts(daemon) == {"after": 1}


def test_after_kinetos_teardown_it_stays_down(player, daemon):
    script = kernel("ours"), profile("kineto", kernel("theirs")), kernel("finalizes")
    script += "sleep ms=2000", kernel("after"), profile("kineto", kernel("k"))
    result = player.run(*script, env=traced(daemon.env(), TEARDOWN_CUPTI=1))
    assert [report["kernels"] for report in reports(result.stdout)] == [1, 1]
    assert counts(daemon) == {"ours": 1}
    assert "TEARDOWN_CUPTI=1" in coverage(daemon)["gaps"][-1]["reason"]


@pytest.mark.parametrize("profiler", PROFILERS)
def test_a_profiler_that_came_first_is_waited_for(player, daemon, profiler):
    body = kernel("theirs", count=4), "sleep ms=1600", kernel("theirs")
    script = step("load", path=cupti()), profile(profiler, *body), "wait", kernel("ours")
    program = player.start(*script, env=traced(daemon.env()))
    assert next_report(program)["kernels"] == 5
    wait_for_gaps_to_end(daemon, 1)
    program.finish()
    assert counts(daemon) == {"ours": 1}


def test_a_subscriber_that_came_first_and_never_shows_itself_keeps_cupti(player, daemon):
    script = step("load", path=cupti()), "subscribe", kernel("k"), "sleep ms=1600", kernel("k")
    player.run(*script, env=traced(daemon.env()))
    assert "another profiler" in warnings(daemon)
    touched = {call.function for call in calls_of_kprof(player)}
    assert touched == {"cuptiGetVersion", "cuptiSubscribe", "cuptiGetTimestamp"}


def test_error_39_with_no_hooks_is_a_reason_to_leave_cupti_alone(player, daemon):
    script = step("load", path=cupti()), "subscribe", kernel("k")
    player.run(*script, env=traced(daemon.env(), KPROF_SHARE=0))
    assert re.search("another profiler.*error 39", warnings(daemon))
    assert not switched(player, "cuptiActivityEnable")


UNHOOKED = {
    "switched off": ([], {"KPROF_SHARE": 0}, "KPROF_SHARE is 0"),
    "pages stay read-only": (["deny_mprotect"], {}, "may not make CUPTI's symbols writable"),
}


@pytest.mark.parametrize("buffers", [{}, {"STANDIN_BUFFERS_TO_OWNER": 1}])
@pytest.mark.parametrize("cause", UNHOOKED)
def test_with_no_hooks_it_falls_silent_and_says_so(player, daemon, cause, buffers):
    first, extra, text = UNHOOKED[cause]
    body = "mark text=taken", kernel("theirs", count=5), gate("during")
    program = player.start(
        *(step("load", path=cupti()), "load_kineto", *first),
        *(kernel("ours", count=3), gate("before"), profile("kineto", *body)),
        env=traced(daemon.env(), KPROF_LOG=1, **extra, **buffers),
    )
    program.expect("before")
    wait_for(lambda: counts(daemon) == {"ours": 3}, "the first kernels")
    program.proceed()
    program.expect("during")
    wait_for(lambda: source(daemon)["state"] == "stood down", "kprof to notice")
    for order in ["pause"], ["resume"], ["flush", "--force"]:
        daemon.ctl(*order)
    result = program.finish()
    assert only(reports(result.stdout))["kernels"] == 5
    assert text in result.stderr
    assert {call.function for call in calls_of_kprof(player, after="taken")} <= {
        "cuptiGetTimestamp",
        # Of a round that had begun, and that changes nothing.
        "cuptiActivityGetNumDroppedRecords",
    }
    assert counts(daemon) == {"ours": 3}
    assert "another profiler took over" in warnings(daemon)


def test_with_no_hooks_a_guest_loses_at_most_a_small_buffer(player, daemon):
    script = kernel("ours"), profile("kineto", kernel("theirs", count=5000))
    result = player.run(*script, env=traced(daemon.env(), KPROF_SHARE=0))
    assert only(reports(result.stdout))["kernels"] >= 5000 - (16 << 10) // 208


@pytest.mark.slow
@pytest.mark.skipif(bool(SANITIZE), reason="it waits for a minute")
def test_with_no_hooks_kinetos_memory_stops_growing_after_a_minute(player, daemon):
    burst = f"{kernel('k', count=60000)}\nprofile_report"
    script = kernel("ours"), profile("kineto", cpu_only=1), burst, "sleep ms=62000", burst
    programs = [
        player.start(*script, env=traced(daemon.env(), release, KPROF_SHARE=0))
        for release in ("12.6", "13.0")
    ]
    for program in programs:
        _, first, second = reports(program.finish().stdout)
        assert 0 < first["kept_bytes"] == second["kept_bytes"]


@pytest.mark.skipif(bool(SANITIZE), reason="a sanitizer keeps freed memory")
def test_a_tracer_that_stopped_with_its_kinds_on_keeps_no_buffers(player, daemon):
    burst = step("repeat", kernel("k", count=2000), "sleep ms=2", count=50) + "\nmemory"
    script = kernel("ours"), "subscribe", gate("ready"), burst, burst
    program = player.start(*script, env=traced(daemon.env(), KPROF_SHARE=0))
    program.expect("ready")
    wait_for(lambda: counts(daemon) == {"ours": 1}, "the first kernel")
    daemon.ctl("pause")
    daemon.ctl("resume")
    assert source(daemon)["state"] == "stood down"
    first_kib, second_kib = map(int, program.finish().stdout.split())
    assert second_kib - first_kib < 8 << 10
    assert counts(daemon) == {"ours": 1}
