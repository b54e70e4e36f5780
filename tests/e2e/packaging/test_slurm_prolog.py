"""The installed task prolog and the Apptainer wrapper. tests/cluster/run has a real Slurm."""

# Sanitizers: none

import os
import re
import shutil

import pytest
from client import client
from harness import BUILD, LIBKPROF, ROOT, environment, run, wait_for
from standin import cupti

WRAPPER = ROOT / "tools/deploy/slurm/kprof-apptainer"


@pytest.fixture
def library(folder):
    """In an installation of just the library and tools/deploy."""
    run("cmake", "--install", BUILD / "tools/deploy", "--prefix", folder)
    path = folder / LIBKPROF.relative_to(BUILD)
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(LIBKPROF, path)


@pytest.fixture
def exports(folder, library):
    """Runs the prolog through a link, and with no PATH, as Slurm may."""
    (folder / "link").symlink_to(folder / "share/kprof/slurm/kprof-task-prolog")

    def run_prolog(**variables):
        printed = run(folder / "link", env={"SLURM_JOB_ID": "1", **variables}).stdout
        return dict(re.findall(r"^export (\w+)=(.*)$", printed, re.M))

    return run_prolog


def test_the_prolog_turns_tracing_on(daemon, player, library, exports):
    assert exports() == {f"{kind}_INJECTION64_PATH": str(library) for kind in ("CUDA", "NVTX")}
    task = daemon.env(SLURM_JOB_ID=4812, KPROF_CUPTI=cupti(), **exports())
    player.run("kernel name=step", env=task)
    assert wait_for(lambda: daemon.rows("query", "--job", 4812), "the kernel")


def test_the_prolog_leaves_other_tools_alone_and_succeeds_without_the_library(library, exports):
    assert exports(CUDA_INJECTION64_PATH="/tool.so") == {}
    assert list(exports(NVTX_INJECTION64_PATH="/tool.so")) == ["CUDA_INJECTION64_PATH"]
    library.unlink()
    assert exports() == {}


def test_a_job_that_a_task_of_an_array_submits_is_no_part_of_the_array(daemon, exports):
    def start(inherited, **from_slurm):
        """The prolog runs for the batch script, and again for each task of srun."""
        variables = inherited | from_slurm
        for _ in range(2):
            variables |= exports(**variables)
        client("record k 1", daemon.env(**variables))
        return variables

    task = start({}, SLURM_JOB_ID="18", SLURM_ARRAY_JOB_ID="17", SLURM_ARRAY_TASK_ID="1")
    start(task, SLURM_JOB_ID="25")
    start(task, SLURM_JOB_ID="31", SLURM_ARRAY_JOB_ID="30", SLURM_ARRAY_TASK_ID="1")
    arrays = {row["job"]: row["array_job"] for row in daemon.rows("status")}
    assert arrays == {"18": "17", "25": None, "31": "30"}


def given_to_apptainer(folder, **variables):
    (folder / "apptainer").symlink_to(shutil.which("env"))
    env = environment(PATH=f"{folder}:{os.environ['PATH']}", **variables)
    return dict(re.findall(r"^(APPTAINER\w+)=(.*)$", run(WRAPPER, env=env).stdout, re.M))


def test_the_wrapper_adds_its_paths_and_passes_on_only_plain_values(folder):
    (folder / "ingest").mkdir()
    given = given_to_apptainer(
        folder,
        CUDA_INJECTION64_PATH=LIBKPROF,
        KPROF_DIR=folder,
        APPTAINER_BIND="/data",
        SLURM_JOB_ID=17,
        SLURM_JOB_NAME="$(date)",
        SLURM_NTASKS=2,
    )
    assert given == {
        "APPTAINER_BIND": f"/data,{LIBKPROF}:{LIBKPROF}:ro,{folder}/ingest:{folder}/ingest:ro",
        "APPTAINERENV_CUDA_INJECTION64_PATH": str(LIBKPROF),
        "APPTAINERENV_KPROF_DIR": str(folder),
        "APPTAINERENV_SLURM_JOB_ID": "17",
    }


def test_a_clean_container_of_a_batch_script_is_not_taken_for_rank_0(daemon, folder):
    script = {"SLURM_JOB_ID": 17, "SLURM_PROCID": 0, "SLURM_TASK_PID": 99}
    given = given_to_apptainer(
        folder, CUDA_INJECTION64_PATH=LIBKPROF, KPROF_DIR=daemon.dir, **script
    )
    inside = {name.removeprefix("APPTAINERENV_"): value for name, value in given.items()}
    client("record k 1", daemon.env() | inside)
    assert [(row["job"], row["rank"]) for row in daemon.rows("status")] == [("17", None)]
    assert "batch script" in daemon.ctl("query", "--job", 17, "--rank", 0).stderr


def test_the_wrapper_binds_nothing_that_is_missing(folder):
    given = given_to_apptainer(folder, CUDA_INJECTION64_PATH=LIBKPROF)
    assert given["APPTAINER_BIND"] == f"{LIBKPROF}:{LIBKPROF}:ro"


def test_the_wrapper_changes_nothing_in_an_untraced_job(folder):
    assert given_to_apptainer(folder, SLURM_JOB_ID=17) == {}
