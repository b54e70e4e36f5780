"""From release 0.1.0 to this one, under a Slurm job that runs all the while."""

from node import LIBRARY, OLD_DEB, until
from slurm import Slurm

PROLOG = "/etc/slurm/task-prolog"
# Each task launches for 40 s or more, and ends only when the test has made the file.
JOB = """srun -n 2 bash -c '
    until [ -e upgraded ]; do sleep 0.2; done | play \\
        "kernel name=before count=500" \\
        background "kernel name=during count=20000 pace_us=2000" end \\
        wait "kernel name=after count=700" join'"""


def test_a_job_loses_nothing_and_then_obeys_a_policy_with_its_old_library(node):
    node.install(OLD_DEB)
    node.write(PROLOG, f"#!/bin/sh\necho export CUDA_INJECTION64_PATH={LIBRARY}\n", 0o755)
    slurm = Slurm(node, f"TaskProlog={PROLOG}")
    finished = slurm.run("srun play 'kernel name=earlier count=300 duration=1000'")
    running = slurm.submit(JOB, "-n 2")
    waiting = slurm.submit(
        "until [ -e judged ]; do sleep 0.2; done | play 'kernel name=idle' wait", "-p debug"
    )
    until(lambda: node.launches("--job", running) > 1000, "the job's first kernels")
    until(lambda: node.launches("--job", waiting) == 1, "the other job's kernel")
    node.sh("kprofctl policy", status=2)

    node.install()
    assert node.launches("--job", running) < 2 * 20500, "the job must outlast the upgrade"
    node.sh("touch upgraded", "alice")
    node.sh(f"ln -sf /usr/share/kprof/slurm/kprof-task-prolog {PROLOG}")
    node.sh("kprofctl policy --trace off --label SLURM_JOB_PARTITION=debug")
    until(lambda: node.rows("status", "--job", waiting)[0]["state"] == "paused", "the pause")
    node.sh("touch judged", "alice")
    slurm.wait(running)
    slurm.wait(waiting)

    answer = node.answer("query", "--job", running)
    counts = {row["name"]: row["count"] for row in answer["rows"]}
    assert counts == {"before": 1000, "during": 40000, "after": 1400}
    sources = node.rows("status", "--job", running)
    assert [(row["state"], row["dropped"]) for row in sources] == [("finished", 0)] * 2
    assert [row["total_ns"] for row in node.rows("query", "--job", finished)] == [300_000]
    assert node.launches("--job", slurm.run("srun play 'kernel name=later count=40'")) == 40
