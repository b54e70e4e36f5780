"""The player's own behaviour, seen through the GPU check's bare client and not through kprof."""

# Sanitizers: address

import json
import signal

import pytest
from harness import BUILD, environment
from standin import cupti, step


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


@pytest.mark.parametrize(
    ("setting", "ours", "theirs"), [({}, 0, 7), ({"STANDIN_BUFFERS_TO_OWNER": 1}, 7, 0)]
)
def test_a_takeover_gets_the_outstanding_buffer_unless_told_otherwise(
    player, setting, ours, theirs
):
    script = ["kernel count=3", "takeover", "kernel count=4", "release", "kernel"]
    result = player.run(*script, env=probed(**setting))
    assert result.stdout.startswith(f"profiler saw {theirs} kernels\n")
    assert seen_by_probe(result)["kernels"] == ours


def test_calls_are_listed_with_their_caller(player):
    player.run("init", "subscribe", "mark text=end", env=probed())
    assert [call.caller for call in player.calls("cuptiSubscribe")] == ["player"]
    (flush,) = player.calls("cuptiActivityFlushAll", caller="libgpu_probe.so", after="end")
    assert flush.argument == 1
    assert not player.calls("cuptiActivityEnable", after="end")


def test_a_cuda_call_inside_the_injection_aborts(player):
    result = player.run("init", env=probed("driver-call"), status=-signal.SIGABRT)
    assert "a CUDA call inside InitializeInjection" in result.stderr


@pytest.mark.parametrize(("driver", "error"), [("none", 999), ("old", 15)])
def test_without_a_usable_driver_the_injection_is_refused(player, driver, error):
    result = player.run("init", env=probed(STANDIN_DRIVER=driver), status=98)
    assert f"cuptiActivityEnable gave CUPTI error {error}" in result.stderr


def test_it_waits_forks_and_ends_as_told(player):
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
