"""The first commands that a newcomer runs."""

# Sanitizers: none

import json
import re
import shlex

import pytest
from harness import BUILD, ROOT, cmake_setting, environment, kprofctl, run

EXAMPLE_COUNTS = {"gemm": 400, "add_relu": 400, "softmax": 200}
TRAINING_COUNTS = dict.fromkeys(
    ("gemm_forward", "mse_loss", "gemm_backward", "all_reduce", "sgd_update"), 4 * 50
)


@pytest.fixture
def fake(folder):
    """Puts a script first in the PATH. To begin with, there is no GPU and apt-get only logs."""
    (folder / "bin").mkdir()

    def make(name, body):
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / "bin" / name).chmod(0o755)

    make("nvidia-smi", "exit 9")
    make("dpkg-query", "echo install ok installed")
    make("apt-get", f'echo "$*" >>{folder}/apt.log')
    return make


@pytest.fixture
def quickstart(folder, fake):
    def start(*arguments, **options):
        env = environment(KPROF_BUILD=BUILD, CUDA_VISIBLE_DEVICES="")
        env["PATH"] = f"{folder}/bin:{env['PATH']}"
        return run(ROOT / "tools/quickstart", *arguments, env=env, cwd=folder, **options)

    return start


def counts(answer):
    return {row["name"]: row["count"] for row in json.loads(answer.stdout)["rows"]}


def stored():
    return counts(kprofctl("query", "--db", BUILD / "quickstart.db", "--format", "json"))


def test_without_a_gpu_it_explains_a_job_on_the_cpu_afresh_each_time(quickstart, folder):
    for _ in range(2):
        result = quickstart()
        assert re.search(r"\bgemm_forward\b.*\b200\b", result.stdout)
        assert re.search(r"^\d. The GPUs wait for input", result.stdout, re.M)
        assert stored() == TRAINING_COUNTS
    assert not (folder / "apt.log").exists()

    suggestions = [
        line for line in result.stdout.split("Try next:")[1].splitlines() if " --db " in line
    ]
    assert suggestions
    for line in suggestions:
        assert "gemm" in run(*shlex.split(line), cwd=folder).stdout


def test_a_trace_is_imported_instead(quickstart, folder):
    events = [{"ph": "X", "cat": "kernel", "name": "my_step", "ts": i, "dur": 1} for i in (1, 5)]
    (folder / "my trace.json").write_text(json.dumps({"traceEvents": events}))
    assert "my_step" in quickstart("my trace.json").stdout
    assert stored() == {"my_step": 2}


def test_a_wrong_file_is_named(quickstart, folder):
    assert "cannot read absent.json" in quickstart("absent.json", status=1).stderr
    (folder / "notes.txt").write_text("not a trace")
    assert "notes.txt" in quickstart("notes.txt", status=1).stderr


def test_a_gpu_that_does_not_work_leads_back_to_the_cpu(quickstart, fake):
    fake("nvidia-smi", "echo 'GPU 0: Not really (UUID: GPU-0)'")
    messages = quickstart().stderr
    assert "the CUDA example did not work" in messages
    if cmake_setting("KPROF_WITH_CUPTI") == "ON" and "NOTFOUND" not in cmake_setting("KPROF_NVCC"):
        assert "cuda_kernels: " in messages, "it compiles, and says what CUDA said"
    assert stored() == TRAINING_COUNTS


@pytest.mark.parametrize("uid", [0, 1000])
def test_only_missing_packages_are_installed(quickstart, fake, folder, uid):
    fake("dpkg-query", 'case "$*" in *libuv1-dev) exit 1 ;; *) echo install ok installed ;; esac')
    fake("id", f"echo {uid}")
    fake("sudo", f'touch {folder}/sudo-ran; exec "$@"')
    assert "installing libuv1-dev\n" in quickstart().stderr
    update, install = (folder / "apt.log").read_text().splitlines()
    assert update.endswith(" update")
    assert install.endswith(" install -y --no-install-recommends libuv1-dev")
    assert (folder / "sudo-ran").exists() == (uid != 0)


def test_a_failed_installation_stops_it(quickstart, fake):
    fake("dpkg-query", "exit 1")
    fake("id", "echo 0")
    fake("apt-get", "exit 100")
    assert "could not install gcc " in quickstart(status=1).stderr


def test_an_installation_profiles_a_program_built_against_it(folder):
    prefix = folder / "prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    assert sorted(path.name for path in (prefix / "bin").iterdir()) == ["kprofctl", "kprofd"]
    libdir = prefix / cmake_setting("CMAKE_INSTALL_LIBDIR")
    assert not list(prefix.rglob("libcu*")), "the stand-in is never installed"

    options = [f"-I{prefix}/include", f"-L{libdir}", f"-Wl,-rpath,{libdir}", "-lkprof", "-lm"]
    source = ROOT / "tools/examples/cpu_kernels.c"
    run(cmake_setting("CMAKE_C_COMPILER"), "-O2", source, "-o", folder / "example", *options)
    installed, db = prefix / "bin/kprofctl", folder / "kprof.db"
    run(installed, "run", "--db", db, "--", folder / "example")
    assert counts(run(installed, "query", "--db", db, "--format", "json")) == EXAMPLE_COUNTS
