"""The GPU check's bundle, and a rehearsal of the check on the stand-in. No GPU is used."""

# Sanitizers: none

import gzip
import io
import json
import math
import re
import shutil
import sys
from pathlib import Path

import pytest
from expected import trace_path
from harness import BUILD, QUICK, ROOT, environment, run
from kineto import read_steps
from standin import PLAYER, cupti, step

sys.path.insert(0, str(ROOT / "tests/gpu"))
from gpucheck import groups, main  # noqa: E402
from gpucheck.lab import Lab  # noqa: E402

GLIBC = re.compile(r"lib(c|m|dl|pthread|rt|resolv)\.so")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """Made in one place and used in another."""
    if not PLAYER.exists():
        pytest.skip("the GPU check needs a CUDA toolkit to build")
    folder = tmp_path_factory.mktemp("bundle")
    run(ROOT / "tests/gpu/bundle", BUILD, folder / "made")
    return shutil.move(folder / "made", folder / "moved here")


def test_with_no_gpu_the_check_says_so_and_exits_77():
    result = run(ROOT / "tests/gpu/run", env=environment(CUDA_VISIBLE_DEVICES=""), status=77)
    assert result.stdout.startswith("No GPU, so nothing was checked")


def test_with_no_gpu_the_moved_bundle_says_so_and_exits_77(bundle, folder):
    env = environment(CUDA_VISIBLE_DEVICES="")
    assert run(bundle / "run", env=env, cwd=folder, status=77).stdout.startswith("No GPU")


@pytest.mark.parametrize("program", ["kprofd", "kprofctl"])
def test_the_bundle_takes_only_glibc_from_the_machine(bundle, program):
    found = dict(re.findall(r"(\S+) => (.*) \(0x", run("ldd", bundle / "bin" / program).stdout))
    outside = [name for name, path in found.items() if not path.startswith(str(bundle))]
    assert len(outside) < len(found)
    assert [name for name in outside if not GLIBC.match(name)] == []


def test_the_bundle_also_carries_what_is_loaded_on_first_use(bundle):
    arguments = [bundle / "bin/kprofd", "--clickhouse", "nonsense"]
    log = run(*arguments, env=environment(LD_DEBUG="libs"), status=2).stderr
    started = [Path(path) for path in re.findall(r"calling init: (/.*)", log)]
    assert "libcurl.so.4" in [path.name for path in started]
    outside = [path.name for path in started if not path.is_relative_to(bundle)]
    assert [name for name in outside if not (GLIBC.match(name) or name.startswith("ld-"))] == []
    assert (bundle / "private/libmicrohttpd.so.12").exists()


def test_the_moved_bundle_traces_a_program_and_keeps_its_libraries_to_itself(
    bundle, player, folder
):
    kprofctl = [bundle / "bin/kprofctl", "--db", folder / "kprof.db"]
    env = environment(KPROF_CUPTI=cupti())
    player.run(step("kernel", name="_Z1kv", count=7), env=env, prefix=[*kprofctl, "run", "--"])
    rows = json.loads(run(*kprofctl, "query", "--format", "json").stdout)["rows"]
    assert [(row["name"], row["count"]) for row in rows] == [("k()", 7)]

    inside = run(*kprofctl, "run", "--", "cat", "/proc/self/environ", "/proc/self/maps").stdout
    assert str(bundle / "lib") in inside
    assert "/private" not in inside and "LD_LIBRARY_PATH" not in inside


def test_a_folder_that_is_not_a_bundle_is_left_alone(bundle, folder):
    (folder / "precious").touch()
    assert "is not a bundle" in run(ROOT / "tests/gpu/bundle", BUILD, folder, status=1).stderr
    assert (folder / "precious").exists()


@pytest.mark.parametrize(("missing", "verdict"), [(0, "pass"), (1, "FAIL")])
def test_the_pytorch_checks_compare_with_a_real_profile(
    bundle, player, traces, folder, missing, verdict
):
    """In the model's place, a real trace is played, and handed over as the profiler's output."""
    source = trace_path(traces, "a100_nccl")  # two of its names are mangled
    (folder / "real.json").write_bytes(gzip.decompress(source.read_bytes()))
    kernels = [line for line in read_steps(source) if line.startswith("kernel")]
    report = step("print", text=json.dumps({"torch": "2", "step_ns": 1e6}))
    command = player.command(*kernels[missing:], report)

    class PlayedLab(Lab):
        def model(self, *arguments):
            if "--trace" in arguments:
                shutil.copy(folder / "real.json", arguments[-1])
            return command

    lab = PlayedLab(bundle, None, None, cupti(), folder, io.StringIO(), quick=True)
    checks = groups.select(["torch-counts", "training-overhead"])[1:]
    rows = list(main.run_checks(checks, lab, math.inf))
    assert [row.verdict.value for row in rows] == [verdict, "pass", "pass"], rows


def share(bundle, folder, check, **variables):
    """Runs a check of sharing, with the player and its profilers in the framework's place."""

    class PlayedLab(Lab):
        def script(self, name, packages, *arguments):
            settings = {"PYTHONPATH": bundle / "programs", "KPROF_CUPTI": cupti(), **variables}
            guest = [sys.executable, "-B", ROOT / "tests/gpu/played_guest.py", PLAYER, *arguments]
            return ["env", *(f"{key}={value}" for key, value in settings.items()), *guest]

    lab = PlayedLab(bundle, None, None, cupti(), folder, io.StringIO(), quick=True)
    return list(main.run_checks(groups.select([check])[1:], lab, math.inf))


@pytest.mark.parametrize("check", ["torch-mid-run", *([] if QUICK else ["jax", "proton"])])
def test_the_checks_of_sharing_pass_on_the_stand_in(bundle, folder, check):
    rows = share(bundle, folder, check)
    assert [row.verdict.value for row in rows] == ["pass"] * 4, rows
    assert rows[0].detail == "all 200 events"


@pytest.mark.slow
def test_the_checks_of_sharing_fail_when_kprof_does_not_come_back(bundle, folder):
    rows = share(bundle, folder, "torch-mid-run", KPROF_SHARE=0)
    assert [row.verdict.value for row in rows[1:]] == ["FAIL"] * 3, rows
    assert "0 of 2,000 kernels were stored" in rows[3].detail


def rehearse(bundle, folder, *checks, **variables):
    """nvcc compiles the real CUDA programs, but links them with the stand-in runtime."""
    driver = BUILD / "tests/standin/lib/driver"
    env = environment(
        LD_LIBRARY_PATH=f"{driver}:{cupti().parent}",
        KPROF_CUPTI=cupti(),
        NVCC_APPEND_FLAGS=f"-cudart none -cudadevrt none -L{driver} -l:libstandin_runtime.so.1 "
        "-Werror all-warnings -Xcompiler -Wall,-Wextra",
        **variables,
    )
    command = [bundle / "run", "--quick", "--output", folder, *checks]
    result = run(*command, env=env, status=None, timeout=480)
    rows = json.loads((folder / "results.json").read_text())["rows"]
    verdicts = {row["verdict"] for row in rows}
    status = 1 if "FAIL" in verdicts else 3 * ("unsure" in verdicts)
    assert result.returncode == status, result.stderr
    assert "on Stand-in GPU" in result.stdout and "not the whole check" in result.stdout
    return rows


def assert_passes(rows):
    """Gives the details by subject. The overhead's verdicts depend on this machine's load."""
    certain = [row for row in rows if "+/-" not in row["detail"]]
    assert [row for row in certain if row["verdict"] in ("FAIL", "not run")] == []
    return {row["subject"]: row["detail"] for row in rows}


def test_the_basics_pass_on_the_stand_in(bundle, folder):
    details = assert_passes(rehearse(bundle, folder, "basics"))
    assert details["counts: 100 replays of a graph"] == "2,400 in all, 24 distinct"
    assert details["counts: graphs after a pause"] == "4,000 in all, 3 distinct"
    assert details["a missing injection file"] == "the program runs as without it"
    assert details["versions"].startswith("CUPTI 13.0")
    assert details["attribution"] == "331 launches under 4 ranges"
    assert details["spans: with no daemon or injection"] == "10 and 21 kernels"
    assert details["SIGTERM"].startswith("status -15")
    assert details["fork, and the child exits"].startswith("status 3, 100 of 100")
    assert details["CUDA calls in InitializeInjection"].endswith("exit status -6")
    assert "outstanding buffers included" in details["callbacks registered twice"]
    assert details["forced flush of a running kernel"] == "it names it, with a start time"
    assert details["kprofctl flush --force"] == "harmless; it lists the kernel"


@pytest.mark.slow
def test_the_long_run_passes_on_the_stand_in(bundle, folder):
    details = assert_passes(rehearse(bundle, folder, "long-run"))
    assert details["long run: nothing is lost"] == "200,000 in all, 1 distinct"
    assert details["long run: CPU of the other threads"].startswith("a tenth took")
    assert "0 of 100,000 kernels" in details["graph leak: kernels only"]
    assert details["graph leak: under kprof"] == "100,000 in all, 1 distinct"


@pytest.mark.slow
def test_the_cost_of_graphs_is_measured_on_the_stand_in(bundle, folder):
    rows = rehearse(bundle, folder, "graph-cost")
    details = assert_passes(rows)
    assert sum("+/-" in row["detail"] for row in rows) == 5
    assert "n=2" in details["overhead: decode step"]
    assert details["  bare client with GRAPH_TRACE"] == "this CUPTI gave no records of graphs"


@pytest.mark.slow
def test_the_sweep_tries_each_setting_on_the_stand_in(bundle, folder):
    details = assert_passes(rehearse(bundle, folder, "tuning"))
    assert sum("against the default" in detail for detail in details.values()) == 6
    assert "sweep: result" in details
    log = (folder / "log.txt").read_text()
    assert log.count("KPROF_CUPTI_BUFFER_KIB=1024 KPROF_FLUSH_MS=50 ") == 2


def test_the_groups_are_listed_with_no_gpu_and_a_wrong_name_is_refused():
    lines = run(ROOT / "tests/gpu/run", "--list").stdout.splitlines()
    assert [line.split()[0] for line in lines] == list(groups.GROUPS)
    assert "long-run       at most 450 s  soak graph-leak" in lines
    assert "no such group or check: sok" in run(ROOT / "tests/gpu/run", "sok", status=2).stderr


def test_a_setting_that_the_library_would_pass_over_is_refused():
    result = run(ROOT / "tests/gpu/run", "--flush-ms", 251, status=2)
    assert "--flush-ms takes a number from 1 to 250" in result.stderr


@pytest.mark.slow
def test_the_checks_fail_when_kprof_traces_nothing(bundle, folder):
    checks = ["graph", "durations", "soak", "launch-overhead"]
    rows = rehearse(bundle, folder, *checks, "--buffer-kib", 64, STANDIN_DRIVER="old")
    assert "KPROF_CUPTI_BUFFER_KIB=64" in (folder / "log.txt").read_text()
    assert [row["verdict"] for row in rows] == ["pass"] + ["FAIL"] * 10
