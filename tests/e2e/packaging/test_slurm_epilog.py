"""The epilog leaves a job's explanation beside its output. Only scontrol is a stand-in here."""

# Sanitizers: none

import os
import shutil

import pytest
from ctl_data import GPU, training
from harness import KPROFCTL, ROOT, run
from users import ALICE, acting_as
from wire import Source, common

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="Slurm runs the epilog as root")

RECORD = """JobId={job} {array}JobName=train
   UserId=alice({uid}) GroupId=alice({uid}) MCS_label=N/A
   NodeList=n[1-2]
   BatchHost=n1
   NumNodes={nodes} NumCPUs=2 NumTasks=2 CPUs/Task=1 ReqB:S:C:T=0:0:*:*
   WorkDir={home}
   StdOut={output}
   Power=

"""


@pytest.fixture
def home(folder):
    path = folder / "alice's home $(id)"
    path.mkdir()
    os.chown(path, ALICE, ALICE)
    return path


@pytest.fixture
def epilog(folder, daemon, home):
    """Runs the epilog from where it is installed, and returns the reports in the user's home."""
    programs, place = folder / "usr/bin", folder / "usr/share/kprof/slurm"
    for path in (programs, place):
        path.mkdir(parents=True)
    shutil.copy(KPROFCTL, programs)
    shutil.copy(ROOT / "tools/deploy/slurm/kprof-epilog", place)
    stand_ins = {
        "scontrol": f'[ "$2" = job ] && cat {folder}/record || printf "n1\\nn2\\n"',
        "logger": f"cat >>{folder}/log",
    }
    for name, body in stand_ins.items():
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)

    def start(job, *records, node="n1"):
        usual = {"job": job, "array": "", "nodes": 1, "output": home / "slurm.out"}
        texts = [RECORD.format(uid=ALICE, home=home, **usual | each) for each in records or [{}]]
        (folder / "record").write_text("".join(texts))
        slurm = {"SLURM_JOB_ID": job, "SLURMD_NODENAME": node, "SLURM_JOB_NODELIST": "n[1-2]"}
        env = daemon.env(SLURM_JOB_UID=ALICE, SLURM_JOB_GID=ALICE, **slurm)
        del env["PATH"]
        run(place / "kprof-epilog", env=env)
        return {path.name: path for path in home.iterdir()}

    return start


def train(daemon, job, steps=5, **labels):
    with acting_as(ALICE):
        source = Source(daemon, job=job, labels=labels)
    source.finish(training(steps), devices=[common.Device(**GPU[0])])


def test_the_first_node_leaves_a_report_that_belongs_to_the_user(daemon, epilog):
    assert epilog("4812") == {}, "a job that kprof never saw gets none"
    train(daemon, "4812")
    assert epilog("4812", node="n2") == epilog("4812", {"output": "/dev/null"}) == {}
    report = epilog("4812", {"output": "relative.out"})["kprof-4812.txt"]
    assert report.stat().st_uid == ALICE
    assert "1. The GPU waits for input" in report.read_text() and "only" not in report.read_text()
    epilog("4812", {"nodes": 2})
    assert report.read_text().endswith("This covers only n1, one of the job's 2 nodes.\n")


def test_the_last_task_of_an_array_gets_a_report_of_its_own(daemon, epilog):
    for job, task, steps in (("18", "0", 9), ("17", "1", 5)):
        train(daemon, job, steps, SLURM_ARRAY_JOB_ID="17", SLURM_ARRAY_TASK_ID=task)
    last = {"array": "ArrayJobId=17 ArrayTaskId=1 "}
    other = {"job": "18", "array": "ArrayJobId=17 ArrayTaskId=0 ", "output": "/dev/null"}
    text = epilog("17", last, other)["kprof-17_1.txt"].read_text()
    assert text.startswith("Job 17_1 ") and "latest" not in text


def test_it_writes_only_where_the_user_may_and_never_fails(daemon, epilog, folder, home):
    train(daemon, "4812")
    (folder / "of_root").write_text("kept")
    (home / "kprof-4812.txt").symlink_to(folder / "of_root")
    epilog("4812")
    assert (folder / "of_root").read_text() == "kept"
    assert "Permission denied" in (folder / "log").read_text()
    (home / "kprof-4812.txt").unlink()
    daemon.stop()
    assert epilog("4812") == {}
