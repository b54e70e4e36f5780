"""Which CUPTI the library loads, and what it does about each release's known faults."""

import json
import re
import shutil
import socket
from pathlib import Path

import pytest
from client import client, counts, coverage, only, warnings
from harness import BUILD, kprofctl, run, wait_for
from standin import cupti, real_cupti, step, traced
from wire import RefusedError, Source, common

DRIVER = BUILD / "tests/standin/lib/driver"
CONCURRENT_KERNEL = 10


def kernel(name, **options):
    return step("kernel", name=name, **options)


OBSTACLES = {
    "no driver, 13": ("13.0", {"STANDIN_DRIVER": "none"}, "no NVIDIA driver: libcuda.so.1"),
    "no driver, 12": ("12.6", {"STANDIN_DRIVER": "none"}, "no NVIDIA driver: libcuda.so.1"),
    "no driver, 13.2": ("13.2", {"STANDIN_DRIVER": "none"}, "no NVIDIA driver: libcuda.so.1"),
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
    script = (
        step("load", path=cupti("12.6")),
        kernel("k"),
        "profile_start as=kineto",
        "profile_stop",
    )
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


def doctor(env, check):
    result = kprofctl("doctor", "--format", "json", env=env, status=None)
    rows = json.loads(result.stdout)["rows"]
    assert result.returncode == any(row["result"] == "fault" for row in rows), result.stderr
    return [row for row in rows if row["check"] == check]


def announce(daemon, job="train", rank=0, **versions):
    source = Source(daemon, job=job, rank=rank)
    source.send(versions=common.Versions(**versions), flush=True).wait_stored()
    return source


CRASH, LEAK, SLOWING = "can crash", "device buffers", "can slow"


@pytest.mark.parametrize(
    ("api", "release", "faults"),
    [
        (18, "12.0 or 12.1", [CRASH, LEAK]),
        (25, "API 25", [CRASH, LEAK]),
        (28, "12.9", [CRASH, LEAK]),
        (130000, "13.0.0", [CRASH, LEAK]),
        (130001, "13.0.1", [LEAK]),
        (130101, "13.1.1", [LEAK]),
        (130200, "13.2.0", [LEAK, SLOWING]),
        (130202, "13.2.2", [LEAK, SLOWING]),
        (130300, "13.3.0", []),
    ],
)
def test_status_warns_of_each_releases_known_faults(daemon, api, release, faults):
    with announce(daemon, cupti_api=api, driver_cuda=12080):
        row = only(daemon.rows("status"))
    assert (row["cupti_version"], row["driver_version"]) == (release, "12.8")
    assert len(row["warnings"]) == len(faults)
    assert all(fault in text for fault, text in zip(faults, row["warnings"], strict=True))


def test_a_source_that_sends_no_versions_has_none_and_no_warnings(daemon):
    with Source(daemon) as source:
        source.send(flush=True).wait_stored()
        row = only(daemon.rows("status"))
    assert (row["cupti_version"], row["driver_version"], row["warnings"]) == (None, None, [])


def test_a_fault_that_eight_processes_share_is_told_once(daemon):
    sources = [announce(daemon, rank=rank, cupti_api=130001) for rank in range(8)]
    line = only([line for line in daemon.ctl("status").stdout.splitlines() if LEAK in line])
    assert "rank 0 and 7 more sources: with CUPTI 13.0.1, " in line and "CUPTI 13.3" in line
    assert "7 more sources" in only(doctor(daemon.env(), "sources' CUPTI"))["detail"]
    with announce(daemon, rank=8, cupti_api=130100):
        assert "8 more sources: with their releases" in daemon.ctl("status").stdout
    for source in sources:
        source.close()


def test_later_versions_replace_earlier_ones_and_outlast_a_restart(daemon):
    with announce(daemon, cupti_api=130300) as source:
        later = common.Versions(cupti_api=130300, unshared_reason="Pages are\x1b sealed.")
        source.send(versions=later).send(flush=True).wait_stored()
    daemon.stop()
    daemon.start()
    with Source(daemon, source.id, job="other"):
        row = only(daemon.rows("status"))
    assert (row["job"], row["cupti_version"]) == ("train", "13.3.0")
    assert only(row["warnings"]).startswith("Pages are\x1b sealed; ")
    table = daemon.ctl("status").stdout
    assert "sealed" in table and "\x1b" not in table


@pytest.mark.parametrize("field", ["driver_release", "unshared_reason"])
def test_a_text_over_the_limit_is_refused(daemon, field):
    with Source(daemon) as source, pytest.raises(RefusedError, match="longer than 512 bytes"):
        source.send(versions=common.Versions(**{field: "x" * 513}), flush=True).wait_stored()


@pytest.mark.parametrize(("release", "faults"), [("12.6", [CRASH, LEAK]), ("13.1", [LEAK])])
def test_doctor_warns_of_the_faults_of_the_cupti_that_it_finds(player, daemon, release, faults):
    rows = doctor(traced(daemon.env(LD_LIBRARY_PATH=DRIVER), release), "known faults")
    assert [row["result"] for row in rows] == ["warning"] * len(faults)
    assert all(fault in row["detail"] for fault, row in zip(faults, rows, strict=True))


@pytest.fixture
def driverless(daemon, player):
    """CUPTI 13.2 crashes in its first call here."""
    if Path("/proc/driver/nvidia").exists():
        pytest.skip("it needs a machine with no driver")
    return traced(daemon.env(), "13.2", STANDIN_DRIVER="none")


def test_with_no_driver_a_profiler_object_is_told_why(driverless):
    assert "no NVIDIA driver" in only(client("check_cupti", driverless))


def test_with_no_driver_doctor_does_not_call_cupti(driverless):
    assert only(doctor(driverless, "driver"))["result"] == "fault"
    assert "with no driver it was not tried" in only(doctor(driverless, "CUPTI"))["detail"]


def test_with_no_driver_the_gpu_checks_probe_does_not_call_cupti(player, driverless):
    probe = only(list(BUILD.rglob("libgpu_probe.so")))
    env = {**driverless, "CUDA_INJECTION64_PATH": str(probe), "PROBE_CUPTI": str(cupti("13.2"))}
    assert "libcuda.so.1" in player.run("init", env=env, status=98).stderr


@pytest.mark.parametrize(
    ("release", "named"), [("12.6", "12.6"), ("13.0.48", "13.0.0"), ("13.2", "13.2.2")]
)
def test_even_a_short_program_sends_its_versions(player, daemon, release, named):
    player.run(kernel("k"), env=traced(daemon.env(), release, STANDIN_DRIVER_VERSION=13020))
    row = only(daemon.rows("status"))
    assert (row["cupti_version"], row["driver_version"]) == (named, "13.2")
    assert len(row["warnings"]) == 2


def test_versions_are_sent_where_the_driver_is_too_old(player, daemon):
    env = traced(daemon.env(), STANDIN_DRIVER="old", STANDIN_DRIVER_VERSION=12040)
    player.run(kernel("k"), env=env)
    row = only(daemon.rows("status"))
    assert (row["cupti_version"], row["driver_version"]) == ("13.0.1", "12.4")


def test_each_source_of_a_process_has_the_versions(player, daemon):
    client("cuda launch a 0 0 event sync job second launch b 0 0 event sync", traced(daemon.env()))
    assert [row["cupti_version"] for row in daemon.rows("status")] == ["13.0.1"] * 2


def test_a_cupti_that_is_not_shared_is_a_warning(player, daemon):
    program = player.start(kernel("k"), "wait", env=traced(daemon.env(KPROF_SHARE=0)))
    found = wait_for(lambda: [row for row in daemon.rows("status") if row["warnings"]], "a warning")
    assert "KPROF_SHARE" in only(found)["warnings"][0]
    assert "KPROF_SHARE" in daemon.ctl("status").stdout
    assert "KPROF_SHARE" in doctor(daemon.env(), "sources' CUPTI")[0]["detail"]
    program.finish()


@pytest.fixture
def under_mps(daemon, folder):
    with socket.socket(socket.AF_UNIX) as control:
        control.bind(str(folder / "control"))
    return traced(daemon.env(), CUDA_MPS_PIPE_DIRECTORY=folder, STANDIN_MPS=1)


def kernels_were_enabled(player):
    return any(call.argument == CONCURRENT_KERNEL for call in player.calls("cuptiActivityEnable"))


def test_under_mps_before_hopper_no_kernel_is_ever_traced(player, daemon, under_mps):
    program = player.start(kernel("early"), "wait", kernel("late"), env=under_mps)
    wait_for(lambda: "before Hopper" in warnings(daemon), "the reason")
    for order in "pause", "resume":
        daemon.ctl(order)
    assert only(daemon.rows("status"))["state"] == "stood down"
    program.finish()
    assert not kernels_were_enabled(player) and counts(daemon) == {}
    assert "KPROF_MPS=1" in only(daemon.rows("status"))["reason"]


def test_under_mps_before_hopper_a_profiler_object_is_told_why(player, under_mps):
    env = {**under_mps, "STANDIN_CALLS": str(player.calls_file)}
    assert "before Hopper" in only(client("cuda check_cupti", env))
    assert not kernels_were_enabled(player)


def test_kprof_mps_traces_from_the_first_kernel(player, daemon, under_mps):
    player.run(kernel("k"), env={**under_mps, "KPROF_MPS": "1"})
    assert (counts(daemon), coverage(daemon)["gaps"]) == ({"k": 1}, [])


@pytest.mark.parametrize("safe", [{"STANDIN_COMPUTE": "9.0"}, {"STANDIN_MPS": "0"}])
def test_on_hopper_or_with_a_stale_socket_tracing_starts_after_a_gap(
    player, daemon, under_mps, safe
):
    program = player.start("init", "wait", kernel("k"), env={**under_mps, **safe})
    wait_for(lambda: kernels_were_enabled(player), "tracing to start")
    program.finish()
    assert counts(daemon) == {"k": 1}
    gap = only(coverage(daemon)["gaps"])
    assert "under MPS" in gap["reason"] and gap["to"]


def test_with_no_control_socket_mps_costs_nothing(player, daemon, folder):
    player.run(kernel("k"), env=traced(daemon.env(), CUDA_MPS_PIPE_DIRECTORY=folder))
    assert (counts(daemon), coverage(daemon)["gaps"]) == ({"k": 1}, [])
    assert not player.calls("cuDeviceGetCount")


def test_doctor_warns_under_mps_before_hopper(player, under_mps):
    env = {**under_mps, "LD_LIBRARY_PATH": str(DRIVER)}
    assert "no kernels are traced" in only(doctor(env, "MPS"))["detail"]
    assert "unset KPROF_MPS" in only(doctor({**env, "KPROF_MPS": "1"}, "MPS"))["advice"]
    assert doctor({**env, "STANDIN_COMPUTE": "9.0"}, "MPS") == []


def test_a_program_that_ends_during_the_wait_for_mps_still_has_a_gap(player, daemon, under_mps):
    player.run(kernel("k"), env={**under_mps, "STANDIN_COMPUTE": "9.0"})
    assert "under MPS" in only(coverage(daemon)["gaps"])["reason"]
