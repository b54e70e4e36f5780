"""The player's own behaviour, alone or beside the GPU check's bare client, and without kprof."""

# Sanitizers: address

import json
import signal

import pytest
from harness import BUILD, environment, run
from standin import FAULTY_RELEASES, RELEASES, cupti, step


def probed(mode="count", **extra):
    probe = BUILD / "tests/lib/libgpu_probe.so"
    return environment(CUDA_INJECTION64_PATH=probe, PROBE_MODE=mode, PROBE_CUPTI=cupti(), **extra)


def seen_by_probe(result):
    return json.loads(result.stdout.splitlines()[-1])


def test_threads_graphs_and_repeats_multiply_launches(player):
    graph = step("graph", "kernel name=a", "kernel name=b count=2", "memset", count=5)
    script = step("threads", step("repeat", graph, "kernel", count=100), count=4)
    seen = seen_by_probe(player.run(script, env=probed()))
    assert (seen["kernels"], seen["untimed"]) == (4 * 100 * (5 * 3 + 1), 0)


def test_bad_and_unfinished_timestamps_reach_the_client(player):
    script = ["kernel untimed=1", "kernel start=9 end=8", "kernel state=queued", "sync"]
    seen = seen_by_probe(player.run(*script, "kernel state=running name=stuck", env=probed()))
    assert (seen["kernels"], seen["untimed"], seen["unfinished_named"]) == (4, 3, 1)


PROFILERS = ("kineto", "xla", "proton")
WORK = step("kernel", count=500, duration=1_000_003)


def profile(name, *steps, **options):
    return "\n".join([step("profile_start", **{"as": name}, **options), *steps, "profile_stop"])


def printed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("release", [*RELEASES, *FAULTY_RELEASES])
@pytest.mark.parametrize("name", PROFILERS)
def test_a_profiler_alone_sees_exactly_its_own_work(player, name, release):
    once = profile(name, WORK, "memcpy count=3", "drop count=2")
    script = step("load", path=cupti(release)), "kernel", once, "kernel", once, "profile_report"
    first, second, report = printed(player.run(*script))
    wanted = dict(kernels=500, copies=3, kernel_ns=500 * 1_000_003, other=0, dropped=2)
    wanted |= dict(foreign_buffers=0, pool_limit=250)
    if name == "proton":
        wanted |= dict(copies=0, dropped=0)
    assert first == wanted
    if name == "kineto":  # registering its clock again spoils one kernel
        wanted["kernel_ns"] -= 1_000_003
    assert (second, report) == (wanted, {"kept_bytes": 0})


@pytest.mark.parametrize("binding", ["lazy", "now", "got"])
def test_kineto_is_bound_as_asked(player, binding):
    script = step("load_kineto", binding=binding), "init", profile("kineto", "kernel start=9")
    assert printed(player.run(*script))[0]["kernel_ns"] == 1000
    (call,) = player.calls("cuptiActivityRegisterCallbacks")
    elf = run("readelf", "-drW", BUILD / "tests/standin/lib/kineto" / call.caller).stdout
    (slot,) = [line for line in elf.splitlines() if "cuptiActivityEnable@libcupti.so.13" in line]
    assert ("GLOB_DAT" in slot, "BIND_NOW" in elf) == (binding == "got", binding == "now")


@pytest.mark.parametrize("name", PROFILERS)
def test_profilers_start_and_stop_while_threads_launch(player, name):
    launching = step("background", step("threads", "kernel count=1000 pace_us=200", count=2))
    profiles = step("repeat", profile(name, WORK), count=3)
    seen = printed(player.run("init", launching, profiles, "join"))
    assert [500 <= one["kernels"] <= 2500 for one in seen] == [True] * 3


@pytest.mark.parametrize(("name", "kernels"), [("kineto", 0), ("xla", 7), ("proton", 7)])
def test_only_kineto_loses_the_records_in_a_strangers_buffer(player, name, kernels):
    script = "kernel count=3", profile(name, "kernel count=4", "unload")
    seen = printed(player.run(*script, env=probed()))[0]
    assert (seen["kernels"], seen["foreign_buffers"]) == (kernels, 1)


def test_a_buffer_can_go_back_to_who_supplied_it(player):
    script = "kernel count=3", profile("xla", "kernel count=4")
    theirs, ours = printed(player.run(*script, env=probed(STANDIN_BUFFERS_TO_OWNER=1)))
    assert (theirs["kernels"], ours["kernels"]) == (0, 7)


def test_after_a_cpu_only_profile_kineto_keeps_the_buffers_of_a_strangers_kinds(player):
    script = "init", profile("kineto", cpu_only=1), "kernel count=60000", "profile_report"
    env = probed()
    # The stranger has promised zeroed buffers. Kineto's are fresh pages, unless ASan fills them.
    env["ASAN_OPTIONS"] += " max_malloc_fill_size=0"
    assert printed(player.run(*script, env=env))[1]["kept_bytes"] >= 8 << 20


def test_kineto_finalizes_in_the_next_call_after_a_teardown(player):
    script = "init", profile("kineto", WORK), "mark text=stopped", "kernel", profile("kineto", WORK)
    seen = printed(player.run(*script, env=environment(TEARDOWN_CUPTI=1)))
    assert [one["kernels"] for one in seen] == [500, 500]
    assert len(player.calls("cuptiFinalize", after="stopped")) == 1
    assert len(player.calls("cuptiSubscribe")) == 2


def test_exhausted_device_buffers_leave_kernels_untimed(player):
    script = "kernel count=2", "exhaust_device_buffers", "kernel count=5"
    seen = seen_by_probe(player.run(*script, env=probed()))
    assert (seen["kernels"], seen["untimed"]) == (7, 5)


def test_memory_is_the_resident_set_in_kib(player):
    before, during, _ = printed(player.run("memory", profile("proton", "kernel", "memory")))
    assert 64 * 1024 <= during - before < 96 * 1024  # Proton's one buffer


def test_calls_are_listed_with_their_caller(player):
    player.run("init", "subscribe", "mark text=end", env=probed())
    assert [call.caller for call in player.calls("cuptiSubscribe")] == ["player"]
    (flush,) = player.calls("cuptiActivityFlushAll", caller="libgpu_probe.so", after="end")
    assert flush.argument == 1
    assert not player.calls("cuptiActivityEnable", after="end")


def test_a_cuda_call_inside_the_injection_aborts(player):
    result = player.run("init", env=probed("driver-call"), status=-signal.SIGABRT)
    assert "a CUDA call inside InitializeInjection" in result.stderr


@pytest.mark.parametrize(
    ("driver", "error"),
    [("none", "cannot find cuInit"), ("old", "cuptiActivityEnable gave CUPTI error 15")],
)
def test_without_a_usable_driver_the_injection_is_refused(player, driver, error):
    result = player.run("init", env=probed(STANDIN_DRIVER=driver), status=98)
    assert error in result.stderr


def test_the_player_waits_forks_and_ends_as_told(player):
    child = step("fork", step("exit", status=4))
    program = player.start(step("print", text="a b%"), "wait", child, step("exit", status=3))
    program.expect("a b%")
    assert program.process.poll() is None
    assert program.finish(status=3).stdout == "child 4\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kernal", "not a command: kernal"),
        ("kernel nmae=a", "not an option of this command: nmae"),
        ("kernel count=-1", "not a number: -1"),
        ("kernel grid=1,x", "not up to three numbers: grid"),
        ("kernel state=late", "not one of the choices: late"),
        ("repeat count=2", "has no end: repeat"),
    ],
)
def test_a_mistake_in_a_script_is_named_with_its_line(player, line, message):
    assert player.run("# first", line, status=125).stderr == f"player: line 2: {message}\n"
