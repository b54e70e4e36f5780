"""Which CUPTI the library loads, and what it does about each release's known faults."""

import re
import shutil
from pathlib import Path

import pytest
from client import counts, warnings
from harness import run
from standin import cupti, real_cupti, step, traced


def kernel(name, **options):
    return step("kernel", name=name, **options)


OBSTACLES = {
    "no driver, 13": ("13.0", {"STANDIN_DRIVER": "none"}, "no NVIDIA driver.*error 999"),
    "no driver, 12": ("12.6", {"STANDIN_DRIVER": "none"}, "no NVIDIA driver.*error 15"),
    "an old driver": ("13.0", {"STANDIN_DRIVER": "old"}, "too old.*error 15"),
    "not CUPTI": ("13.0", {"KPROF_CUPTI": "libm.so.6"}, "has no cupti"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_program_runs_on_untraced_with_the_reason_on_record(player, daemon, obstacle):
    release, extra, reason = OBSTACLES[obstacle]
    script = kernel("k"), "print text=done", "exit status=3"
    result = player.run(*script, env=traced(daemon.env(), release, **extra), status=3)
    assert (result.stdout, result.stderr, counts(daemon)) == ("done\n", "", {})
    assert re.search(reason, warnings(daemon))


def test_the_real_cupti_with_no_driver_does_no_harm(player, daemon):
    if not real_cupti() or Path("/proc/driver/nvidia").exists():
        pytest.skip("it needs the toolkit's CUPTI, and a machine with no driver")
    env = traced(daemon.env(), STANDIN_DRIVER="none", KPROF_CUPTI=real_cupti())
    # The real library leaks a little.
    env["ASAN_OPTIONS"] = "detect_leaks=0"
    result = player.run("init", "print text=done", "exit status=3", env=env, status=3)
    assert (result.stdout, result.stderr) == ("done\n", "")
    assert "no NVIDIA driver" in warnings(daemon)


def test_the_programs_own_cupti_is_preferred(player, daemon):
    """The stand-in aborts if two copies are in use."""
    script = step("load", path=cupti("12.6")), kernel("k"), "takeover", "release"
    player.run(*script, env=traced(daemon.env(), "13.0"))
    assert any(
        call.caller.startswith("libkprof.so") for call in player.calls("cuptiActivityEnable")
    )


def test_cupti_is_found_beside_the_cuda_runtime(player, daemon, folder):
    """As pip lays out the wheels of CUDA 12. Any library will do as the runtime."""
    runtime, beside = (folder / wheel / "lib" for wheel in ("cuda_runtime", "cuda_cupti"))
    runtime.mkdir(parents=True)
    beside.mkdir(parents=True)
    shutil.copy(cupti("12.6"), beside)
    run("cc", "-shared", "-x", "c", "/dev/null", "-o", runtime / "libcudart.so.12")
    env = traced(daemon.env(), KPROF_CUPTI="")
    player.run(step("load", path=runtime / "libcudart.so.12"), kernel("k"), env=env)
    assert counts(daemon) == {"k": 1}
