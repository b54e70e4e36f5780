"""Jobs under a real Slurm, with the installed prolog and epilog, and in Apptainer."""

import re

import pytest
from harness import ROOT
from node import PROGRAMS, until
from slurm import Slurm

MANUAL = (ROOT / "docs/operate/slurm.md").read_text()
WRAPPER = "/usr/share/kprof/slurm/kprof-apptainer"
STEPS = """'repeat count=20' 'memcpy bytes=4096 direction=HtoD' 'kernel name=forward' \
'kernel name=backward' 'kernel name=update' 'sleep ms=20' end"""


def kernels(count):
    return f"play 'kernel name=step count={count}'"


def until_file(name):
    return f"until [ -e {name} ]; do sleep 0.2; done"


@pytest.fixture(scope="module")
def slurm(node):
    """Slurm has just the settings that the manual gives."""
    node.install()
    # The kernel lets a user namespace mount /proc only if a whole one is mounted somewhere.
    node.sh(
        "mkdir -p /run/whole/proc && chmod 700 /run/whole && mount -t proc none /run/whole/proc"
    )
    return Slurm(node, *re.findall(r"^(?:TaskProlog|Epilog)=.*", MANUAL, re.M))


@pytest.fixture
def policy(node):
    yield lambda flags: node.sh(f"kprofctl policy {flags}")
    node.sh("systemctl start kprofd && kprofctl policy --remove --all")


def by_rank(node, job):
    return {row["rank"]: row["count"] for row in node.rows("query", "--job", job, "--by", "rank")}


def state(node, job):
    return [row["state"] for row in node.rows("status", "--job", job)]


def test_an_unchanged_job_is_traced_with_its_ranks(node, slurm):
    job = slurm.run(f"srun {kernels(250)}", "-n 4")
    assert by_rank(node, job) == dict.fromkeys(range(4), 250)
    assert node.launches("--job", job, user="bob") == 0


def test_a_job_that_exports_nothing_is_traced_too(node, slurm):
    job = slurm.run(f"/usr/bin/srun /usr/bin/{kernels(30)}", "-n 2 --export=NONE")
    assert by_rank(node, job) == {0: 30, 1: 30}


def test_workers_of_a_batch_script_are_not_all_rank_0(node, slurm):
    job = slurm.run(f"for rank in 0 1 2; do LOCAL_RANK=$rank {kernels(10)} & done; wait")
    assert by_rank(node, job) == {0: 10, 1: 10, 2: 10}


def test_an_array_is_selected_whole_or_by_task(node, slurm):
    job = slurm.run('srun play "kernel name=step count=${SLURM_ARRAY_TASK_ID}00"', "--array=1-3")
    assert node.launches("--job", job) == 600
    assert [node.launches("--job", f"{job}_{task}") for task in (1, 2, 3)] == [100, 200, 300]
    rows = node.rows("jobs", "--job", job)
    assert [row["user"] for row in rows] == ["alice"] * 3


def test_the_epilog_leaves_the_jobs_explanation_beside_its_output(node, slurm):
    node.sh("mkdir logs", "alice")
    job = slurm.run(f"srun play {STEPS}", "-n 2 -o logs/train-%j.log")
    array = slurm.run(f"srun play {STEPS}", "--array=1-2 -o logs/sweep-%A-%a.log")
    slurm.run("true", "-o logs/no-gpu.log")
    names = [job, f"{array}_1", f"{array}_2"]
    reports = node.sh("cd logs && find * -name 'kprof*' -user alice", "alice").split()
    assert set(reports) == {f"kprof-{name}.txt" for name in names}
    for name in names:
        report = node.sh(f"cat logs/kprof-{name}.txt", "alice")
        assert f"Job {name} " in report and "for input" in report, report


def test_a_policy_leaves_out_a_partition_or_a_user(node, slurm, policy):
    policy("--trace off --label SLURM_JOB_PARTITION=debug")
    policy("--trace off --user bob")
    script = f"STANDIN_CALLS=calls-$SLURM_JOB_ID srun {kernels(10)}"
    jobs = [("", "alice", 10), ("-p debug", "alice", 0), ("", "bob", 0)]
    for flags, user, expected in jobs:
        job = slurm.run(script, flags, user)
        assert node.launches("--job", job) == expected
        assert (" cupti" in node.sh(f"cat calls-{job} || true", user)) == bool(expected)
        (source,) = node.rows("status", "--job", job)
        assert ("policy" in str(source)) == (not expected)


def test_a_share_picks_whole_jobs(node, slurm, policy):
    policy("--trace 50%")
    jobs = [slurm.submit(f"srun {kernels(10)}", "-n 3") for _ in range(12)]
    assert {node.launches("--job", slurm.wait(job)) for job in jobs} == {0, 30}


def test_the_kill_switch_pauses_a_running_job(node, slurm, policy):
    job = slurm.submit(
        f"({until_file('off')}; echo; {until_file('on')}; echo) | play 'kernel name=a count=5' "
        "wait 'kernel name=b count=60' 'print text=launched' wait 'kernel name=c count=700'"
    )
    until(lambda: node.launches("--job", job) == 5, "the first kernels")
    policy("--trace off")
    until(lambda: state(node, job) == ["paused"], "the pause")
    node.sh("touch off", "alice")
    until(lambda: "launched" in slurm.output(job), "the untraced kernels")
    policy("--trace on")
    until(lambda: state(node, job) != ["paused"], "tracing")
    node.sh("touch on", "alice")
    assert node.launches("--job", slurm.wait(job)) == 705


def test_jobs_run_and_the_node_stays_up_while_the_daemon_is_down(node, slurm, policy):
    node.sh("systemctl stop kprofd.socket kprofd")
    assert slurm.output(slurm.run("srun play 'kernel name=step' 'print text=done'")) == "done\n"


def test_apptainer_with_the_manuals_bind_paths_traces_unchanged_jobs(node, slurm):
    script = f"srun apptainer exec /container {kernels(40)}"
    assert node.launches("--job", slurm.run(script, "-n 2")) == 0

    config = PROGRAMS / "etc/apptainer/apptainer.conf"
    binds = re.findall(r"^bind path = .*\n", MANUAL, re.M)
    node.write("/etc/apptainer.conf", config.read_text() + "".join(binds))
    node.sh(f"mount --bind /etc/apptainer.conf {config}")
    try:
        assert by_rank(node, slurm.run(script, "-n 2")) == {0: 40, 1: 40}
    finally:
        node.sh(f"umount {config}")


def test_the_wrapper_traces_a_container_that_inherits_nothing_and_obeys_policy(node, slurm, policy):
    script = f"srun {WRAPPER} exec --containall /container {kernels(40)}"
    job = slurm.run(script, "-n 2 --array=1-2")
    assert by_rank(node, f"{job}_1") == by_rank(node, f"{job}_2") == {0: 40, 1: 40}
    policy("--trace off --label SLURM_JOB_PARTITION=debug")
    job = slurm.run(script, "-p debug")
    assert node.launches("--job", job) == 0
    assert "policy" in str(node.rows("status", "--job", job))
