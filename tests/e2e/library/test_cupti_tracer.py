"""The CUPTI tracer, on the stand-in GPU and a real daemon."""

import re
import signal
import time
from collections import Counter

import pytest
from client import counts, coverage, only, warnings
from harness import SANITIZE, environment, wait_for
from standin import RELEASES, step, traced, uuid
from tracing import WORK_KINDS, calls_of_kprof, gate, kernel, source, switched, time_ns

CONCURRENT_KERNEL = 10
FORCED = 1


@pytest.mark.parametrize("release", RELEASES)
def test_each_release_gives_kernels_graphs_copies_and_memsets(player, daemon, release):
    shape = {"grid": (4, 3, 2), "block": (128, 1, 1), "registers": 64}
    player.run(
        "init count=2",
        kernel("_Z1kv", **shape, static_shared=100, dynamic_shared=28, stream=9, duration=4100),
        step("threads", kernel("many", count=1500), count=3),
        step("graph", kernel("node", count=24), id=7, count=10),
        kernel(None),
        step("memcpy", bytes=4096, direction="DtoH", source="device", target="pinned"),
        step("memcpy2", bytes=1 << 33),
        step("memset", bytes=64),
        env=traced(daemon.env(), release),
    )
    assert counts(daemon) == {"k()": 1, "many": 4500, "node": 240, "(unnamed)": 1}
    record = only(daemon.rows("trace", "--kernel", "k()"))
    wanted = {"grid": [4, 3, 2], "block": [128, 1, 1], "registers": 64, "shared_bytes": 128}
    wanted |= {"stream": 9, "duration_ns": 4100, "graph": None, "active_blocks": 8}
    assert {key: record[key] for key in wanted} == wanted
    nodes = daemon.rows("trace", "--kernel", "node")
    assert [node["graph"] for node in nodes] == [7] * 240
    transfers = daemon.rows("query", "--kind", "memcpy", "--kind", "memset")
    assert {row["name"]: row["bytes"] for row in transfers} == {
        "Memcpy DtoH (Device -> Pinned)": 4096,
        "Memcpy PtoP (Device -> Device)": 1 << 33,
        "Memset (Device)": 64,
    }
    assert len(calls_of_kprof(player, "cuptiActivityRegisterCallbacks")) == 1
    assert not calls_of_kprof(player, "cuptiActivityEnableDriverApi")


def test_drops_and_impossible_times_are_counted_by_cause(player, daemon):
    player.run(
        kernel("good", count=5, duration=0),
        kernel("untimed", count=3, untimed=1),
        kernel("backwards", count=2, start=2000, end=1000),
        step("drop", count=7),
        "sleep ms=300",
        step("drop", count=4),
        kernel("unfinished", state="running"),
        env=traced(daemon.env()),
    )
    lost = coverage(daemon)
    assert counts(daemon) == {"good": 5}
    assert (lost["invalid"], lost["dropped"], lost["dropped_by_cause"]["cupti"]) == (6, 11, 11)


@pytest.mark.parametrize(("value", "kib"), [("16", 16), ("15", 128), ("large", 128)])
def test_the_size_of_buffers_can_be_tuned(player, daemon, value, kib):
    env = traced(daemon.env(), KPROF_CUPTI_BUFFER_KIB=value)
    player.run(kernel("k", count=3000), env=env)
    assert counts(daemon) == {"k": 3000}
    assert (kib - 1) << 10 < max(switched(player, "cuptiActivityGetNextRecord")) <= kib << 10


def test_the_flush_period_can_be_shortened(player, daemon):
    script = kernel("stuck", state="running"), gate("stuck")
    began = time.monotonic()
    program = player.start(*script, env=traced(daemon.env(), KPROF_FLUSH_MS=1))
    program.expect("stuck")
    wait_for(lambda: len(calls_of_kprof(player, "cuptiActivityFlushAll")) > 100, "the flushes")
    # The usual period could not have made so many yet.
    assert time.monotonic() - began < 100 * 0.25
    program.finish()


def test_a_name_at_a_reused_address_is_read_anew(player, daemon):
    player.run(kernel("first", count=2), "unload", kernel("other"), env=traced(daemon.env()))
    assert counts(daemon) == {"first": 2, "other": 1}


def test_what_an_unknown_record_hides_shows_in_coverage(player, daemon):
    # CUPTI keeps a buffer while a kernel in it runs, so no flush can separate these records.
    script = kernel("seen", state="running"), "unknown", "sleep ms=20", kernel("hidden"), "sync"
    player.run(*script, env=traced(daemon.env(), KPROF_FLUSH_MS=1))
    assert counts(daemon) == {"seen": 1}
    assert "unknown kind" in warnings(daemon)


@pytest.mark.parametrize("ending", ["as it runs", "after the driver is gone"])
@pytest.mark.parametrize("mig", [False, True])
def test_reordered_devices_keep_their_uuids(player, daemon, mig, ending):
    extra = {"STANDIN_DEVICES": 4, "CUDA_VISIBLE_DEVICES": "3,1"}
    extra |= {"STANDIN_MIG": 1} if mig else {}
    gone = ending != "as it runs"
    work = [kernel("on0", device=0), kernel("on1", device=1)]
    script = ["init", "shutdown", *work] if gone else [*work, "wait", *work]
    program = player.start(*script, env=traced(daemon.env(), **extra))
    if not gone:
        wait_for(lambda: len(source(daemon)["gpus"]) == 2, "the devices")
    program.finish()
    rows = daemon.rows("query", "--by", "kernel,gpu")
    assert {r["name"]: r["gpu_uuid"] for r in rows} == {"on0": uuid(3, mig), "on1": uuid(1, mig)}
    asked = [call.argument for call in player.calls("cuDeviceGetAttribute")]
    assert len(asked) == len(set(asked)) and (gone or asked)


@pytest.mark.parametrize("release", ["12.6", "13.0.48"])
def test_where_disabling_kernels_can_deadlock_a_pause_discards_them(player, daemon, release):
    script = [f"{kernel(name, count=5)}\n{gate(name)}" for name in "abc"]
    program = player.start(*script, env=traced(daemon.env(), release))
    for name, order in ("a", "pause"), ("b", "resume"):
        program.expect(name)
        source(daemon)
        daemon.ctl(order)
        program.proceed()
    program.finish()
    assert counts(daemon) == {"a": 5, "c": 5}
    assert switched(player, "cuptiActivityDisable") == WORK_KINDS - {CONCURRENT_KERNEL}


def test_running_out_of_device_buffers_stops_tracing_and_says_so(player, daemon):
    script = kernel("good", count=7), "exhaust_device_buffers", kernel("lost", count=1500)
    program = player.start(*script, "wait", kernel("later"), env=traced(daemon.env()))
    wait_for(lambda: source(daemon)["state"] == "stood down", "kprof to stop")
    assert "out of device buffers" in source(daemon)["reason"]
    wait_for(lambda: switched(player, "cuptiActivityDisable") == WORK_KINDS, "its kinds to go")
    program.finish()
    assert counts(daemon) == {"good": 7}
    assert "out of device buffers" in only(coverage(daemon)["gaps"])["reason"]


def test_untimed_records_among_timed_ones_or_cut_off_by_force_do_not_stop_it(player, daemon):
    mixed = step(
        "repeat", kernel("untimed", count=900, untimed=1), kernel("good", count=3), count=5
    )
    script = mixed, "sleep ms=600", kernel("queued", count=1500, state="queued"), gate("queued")
    program = player.start(*script, kernel("after"), env=traced(daemon.env()))
    program.expect("queued")
    source(daemon)
    daemon.ctl("flush", "--force")
    program.finish()
    assert counts(daemon) == {"good": 15, "after": 1}
    assert (coverage(daemon)["invalid"], coverage(daemon)["gaps"]) == (6000, [])


def test_the_clock_of_wsl2_is_converted_and_is_no_takeover(player, daemon):
    began_ns = time.time_ns()
    script = kernel("k", duration=4100), "sleep ms=600", kernel("k", duration=4100)
    player.run(*script, env=traced(daemon.env(), STANDIN_WSL=1))
    records = daemon.rows("trace")
    assert [record["duration_ns"] for record in records] == [4100, 4100]
    first_ns, second_ns = (time_ns(record["start"]) for record in records)
    assert began_ns < first_ns < first_ns + 6 * 10**8 < second_ns < time.time_ns()
    assert coverage(daemon)["gaps"] == []


def test_a_correlation_id_of_zero_is_unknown(player, daemon):
    player.run(kernel("k"), step("memcpy"), step("memset"), env=traced(daemon.env()))
    records = daemon.rows("trace", "--kind", "kernel", "--kind", "memcpy", "--kind", "memset")
    assert [record["correlation"] for record in records] == [None] * 3


def test_a_program_with_no_records_for_a_while_is_silent_until_the_next(player, daemon):
    script = kernel("k"), "wait", kernel("k"), "wait"
    program = player.start(*script, env=traced(daemon.env()))
    time.sleep(4)
    wait_for(lambda: source(daemon)["state"] == "silent", "silence")
    assert re.search("idle.*another profiler", warnings(daemon))
    program.proceed()
    wait_for(lambda: source(daemon)["state"] == "tracing", "the next record")
    program.finish()
    assert counts(daemon) == {"k": 2}


def test_pause_and_resume_switch_the_kinds_within_a_second(player, daemon):
    script = [f"{kernel(name, count=5)}\nmark text={name}\n{gate(name)}" for name in "abc"]
    program = player.start(*script, env=traced(daemon.env(KPROF_TRACE="gpu,launch")))
    for name, order, call in ("a", "pause", "Disable"), ("b", "resume", "Enable"):
        program.expect(name)
        source(daemon)
        began = time.monotonic()
        assert only(daemon.rows(order))["done"]
        assert time.monotonic() - began < (5 if SANITIZE else 1)
        assert switched(player, f"cuptiActivity{call}", after=name) == WORK_KINDS
        assert source(daemon)["state"] == ("paused" if order == "pause" else "tracing")
        program.proceed()
    program.finish()
    assert counts(daemon) == {"a": 5, "c": 5}
    assert counts(daemon, "--kind", "launch") == {"cuLaunchKernel": 10}
    assert min(switched(player, "cuptiActivityEnableDriverApi")) < 0
    assert "paused" in warnings(daemon)


def test_a_pause_for_a_while_ends_by_itself_even_with_no_daemon(player, daemon):
    script = "init", "mark text=started", gate("ready"), kernel("after")
    program = player.start(*script, env=traced(daemon.env()))
    program.expect("ready")
    source(daemon)
    daemon.ctl("pause", "--for", "1s")
    daemon.kill()
    wait_for(lambda: switched(player, "cuptiActivityEnable", "started") == WORK_KINDS, "its end")
    daemon.start()
    program.finish()
    assert counts(daemon) == {"after": 1}


def test_only_a_forced_flush_fetches_what_a_stuck_kernel_holds_and_names_it(player, daemon):
    stuck = kernel("_Z5stuckv", state="running", device=1, stream=3)
    script = kernel("done", count=4), stuck, kernel("behind", state="queued"), gate("stuck")
    program = player.start(*script, env=traced(daemon.env()))
    program.expect("stuck")
    source(daemon)
    daemon.ctl("flush")
    flags = switched(player, "cuptiActivityFlushAll")
    assert flags and FORCED not in flags
    rows = {row["unfinished"]: row for row in daemon.rows("flush", "--force")}
    assert (set(rows), counts(daemon)) == ({"stuck()", "behind"}, {"done": 4})
    assert (rows["stuck()"]["device"], rows["stuck()"]["stream"]) == (1, 3)
    assert rows["stuck()"]["start"] and rows["behind"]["start"] is None
    program.finish()


def test_a_flush_that_never_returns_holds_the_exit_for_two_seconds_at_most(player, daemon):
    script = kernel("k", state="running"), "hang", gate("hung"), "exit status=5"
    program = player.start(*script, env=traced(daemon.env()))
    program.expect("hung")
    began = time.monotonic()
    program.finish(5)
    assert time.monotonic() - began < (6 if SANITIZE else 3)
    wait_for(lambda: source(daemon)["state"] == "incomplete", "the daemon to notice")


@pytest.mark.parametrize(
    ("ending", "status"), [("exit status=3 abrupt=1", 3), ("signal number=15", -signal.SIGTERM)]
)
def test_an_abrupt_end_keeps_its_status_and_is_incomplete(player, daemon, ending, status):
    program = player.start(kernel("k"), "wait", ending, env=traced(daemon.env()))
    wait_for(lambda: counts(daemon), "the kernel")
    program.finish(status)
    wait_for(lambda: source(daemon)["state"] == "incomplete", "the daemon to notice")


def test_a_forked_child_calls_no_cupti_and_repeats_nothing(player, daemon):
    script = kernel("k", count=2), step("fork", "exit status=7"), kernel("k")
    env = {**traced(daemon.env()), "ASAN_OPTIONS": "detect_leaks=0"}
    assert player.run(*script, env=env).stdout == "child 7\n"
    assert (counts(daemon), source(daemon)["state"]) == ({"k": 3}, "finished")


@pytest.mark.parametrize("trouble", ["sleep", "hang"])
def test_with_no_daemon_nothing_shows_and_the_exit_does_not_wait(player, trouble):
    script = kernel("k", count=2000), trouble, kernel("k"), "sleep ms=400", gate("done")
    program = player.start(*script, "exit status=3", env=traced(environment()))
    program.expect("done")
    began = time.monotonic()
    result = program.finish(3)
    assert time.monotonic() - began < (1.8 if SANITIZE else 0.5)
    assert (result.stdout, result.stderr) == ("", "")
    assert switched(player, "cuptiActivityEnable")
    assert FORCED not in switched(player, "cuptiActivityFlushAll")


@pytest.mark.parametrize("setting", [{"KPROF_DISABLE": 1}, {"KPROF_TRACE": "host"}])
def test_switched_off_it_does_not_even_load_cupti(player, daemon, setting):
    player.run(kernel("k"), env=traced(daemon.env(**setting)))
    assert not calls_of_kprof(player) and not daemon.rows("status")


def test_launch_calls_of_every_form_are_recorded_with_their_thread(player, daemon):
    stems = "cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel", "cuGraphLaunch"
    calls = [stem + ending for stem in stems for ending in ("", "_ptsz")]
    script = [kernel(call, call=call) for call in calls]
    player.run(*script, step("memcpy"), env=traced(daemon.env(KPROF_TRACE="launch")))
    launches = daemon.rows("trace", "--kind", "launch")
    kernels = {row["name"]: row["correlation"] for row in daemon.rows("trace")}
    assert {row["name"]: row["correlation"] for row in launches} == kernels
    assert len(kernels) == 8 and {row["thread"] for row in launches} == {source(daemon)["pid"]}


def test_the_kernels_of_one_graph_launch_share_a_correlation_id(player, daemon):
    graph = step("graph", kernel("node", count=24), id=7, count=10)
    player.run(graph, env=traced(daemon.env(KPROF_TRACE="launch")))
    ids = Counter(node["correlation"] for node in daemon.rows("trace"))
    assert None not in ids and list(ids.values()) == [24] * 10
