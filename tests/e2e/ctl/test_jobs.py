"""kprofctl jobs has a row for each job, and counts each GPU once."""

# Sanitizers: address

import csv
import io
import os

import pytest
from client import only
from ctl_data import GPU, HOSTILE, MS, STEP, training
from users import ALICE, acting_as
from wire import EPOCH, HOUR, SECOND, Source, common, store


def gpu(number):
    return [{"ordinal": 0, "index": number, "uuid": f"GPU-{number}"}]


def kernels(*seconds, length=1):
    """Kernels that start at those seconds."""
    common_fields = {"name": "gemm", "duration": length * SECOND, "device": 0}
    return [{**common_fields, "start": EPOCH + second * SECOND} for second in seconds]


def flags_of(row):
    return [f"--{key}={value}" for key, value in row["select"].items()]


def test_a_row_has_the_owner_the_gpus_and_the_times_of_overview(daemon):
    for rank in range(3):
        hello = {"job": "4812", "rank": rank, "host": f"n{rank // 2}", "pid": 7 + rank}
        store(daemon, training(20), gpu(rank), imported=True, **hello)
    row = only(daemon.rows("jobs"))
    parts = daemon.rows("overview")
    assert (row["job"], row["hosts"], row["gpus"], row["ranks"]) == ("4812", 2, 3, 3)
    assert row["gpu_ns"] == sum(part["wall_ns"] for part in parts) == 3 * (20 * STEP - 300 * MS)
    assert row["idle_ns"] == sum(part["idle_ns"] for part in parts)
    assert row["busy_percent"] == pytest.approx(parts[0]["busy_percent"])
    assert (row["from"], row["to"]) == (parts[0]["from"], parts[0]["to"])
    assert (row["step_ns"], row["state"]) == (STEP, "finished")
    assert row["user"] == daemon.rows("query", "--by", "user")[0]["user"]


def test_the_idlest_job_comes_first_and_any_column_sorts(daemon):
    store(daemon, kernels(0, 7199), gpu(0), job="9", imported=True)
    store(daemon, kernels(0, 9000, 18000, length=8000), gpu(1), job="10", imported=True)
    store(daemon, kernels(0, 1), gpu(2), job="11", imported=True)

    def order(*flags):
        return [row["job"] for row in daemon.rows("jobs", *flags)]

    assert order() == order("--sort", "busy") == order("--sort", "job") == ["9", "10", "11"]
    assert order("--sort", "gpu") == order("--sort", "gpu_ns") == ["10", "9", "11"]
    assert order("--sort", "to", "--limit", "1") == ["10"]
    assert order("--since", (EPOCH + 3 * HOUR) // SECOND) == ["10"]
    assert "jobs takes idle" in daemon.ctl("jobs", "--sort", "size", status=2).stderr
    lines = daemon.ctl("jobs", env=daemon.env(COLUMNS=80)).stdout.splitlines()
    assert lines[0].split()[:6] == ["JOB", "USER", "GPUS", "GPU-H", "%BUSY", "IDLE-H"]
    assert lines[1].split()[2:6] == ["1", "2", "0.0", "2"] and max(map(len, lines)) <= 80


def test_a_gpu_that_processes_share_counts_once(daemon):
    store(daemon, kernels(0, 8, length=2), GPU, job="a", pid=1, rank=0, imported=True)
    store(daemon, kernels(1, 7, length=2), GPU, job="a", pid=2, rank=1, imported=True)
    store(daemon, kernels(4), GPU, job="neighbour", pid=3, imported=True)
    row = daemon.rows("jobs")[0]
    assert (row["gpus"], row["gpu_ns"], row["idle_ns"]) == (1, 10 * SECOND, 4 * SECOND)
    assert sum(f["lost_ns"] for f in daemon.rows("explain", "--job", "a")) <= row["gpu_ns"]


def test_tasks_namespaces_and_processes_stay_apart_and_select_finds_each(daemon):
    array = {"SLURM_ARRAY_JOB_ID": "17"}
    hellos = [
        {"job": "18", "labels": {**array, "SLURM_ARRAY_TASK_ID": "0"}},
        {"job": "17", "labels": {**array, "SLURM_ARRAY_TASK_ID": "1"}},
        {"job": "train", "labels": {"POD_NAMESPACE": "a"}},
        {"job": "train", "labels": {"POD_NAMESPACE": "b"}},
        {"job": "train"},
        {"job": HOSTILE},
        {},
        {},
    ]
    for pid, hello in enumerate(hellos, 1):
        store(daemon, kernels(0, pid), gpu(pid), host="n1", pid=pid, imported=True, **hello)
    rows = daemon.rows("jobs")
    assert [row["gpu_ns"] // SECOND for row in rows] == list(range(9, 1, -1))
    for row in rows:
        assert only(daemon.rows("jobs", *flags_of(row)))["gpu_ns"] == row["gpu_ns"]
    assert [row["array_task"] for row in daemon.rows("jobs", "--job", "17")] == [1, 0]
    assert "\n17_0 " in daemon.ctl("jobs").stdout and "\x1b" not in daemon.ctl("jobs").stdout
    table = list(csv.DictReader(io.StringIO(daemon.ctl("jobs", "--format=csv").stdout)))
    assert len(table) == 8 and table[2]["job"].startswith("'=")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_two_users_may_give_their_jobs_one_name(daemon):
    store(daemon, kernels(0, 1), gpu(0), job="train", pid=1, imported=True)
    with acting_as(ALICE):
        source = Source(daemon, job="train", pid=2, imported=True)
    source.finish(kernels(0, 9))
    hers, mine = daemon.rows("jobs")
    assert (hers["uid"], hers["gpu_ns"], mine["gpu_ns"]) == (ALICE, 10 * SECOND, 2 * SECOND)
    assert daemon.json("explain", *flags_of(hers))["summary"]["other_jobs"] == 0


def test_time_that_was_not_traced_is_neither_busy_nor_idle(daemon):
    states = [
        {"state": common.STATE_PAUSED, "time_ns": EPOCH + 2 * SECOND},
        {"state": common.STATE_TRACING, "time_ns": EPOCH + 98 * SECOND},
    ]
    with Source(daemon, job="paused", imported=True) as source:
        source.finish(kernels(0, 99), states=states)
    row = only(daemon.rows("jobs"))
    assert (row["gpu_ns"], row["untraced_ns"]) == (100 * SECOND, 96 * SECOND)
    assert (row["idle_ns"], row["busy_percent"]) == (2 * SECOND, 50)
    answer = daemon.json("explain")
    assert answer["rows"] == [] and "missing" in answer["summary"]["verdict"]


def test_a_job_that_is_not_traced_has_a_row_with_no_figures(daemon):
    down = {"state": common.STATE_STOOD_DOWN, "time_ns": EPOCH, "reason": "no CUPTI"}
    with Source(daemon, job="dark") as source:
        source.flush(states=[down])
        row = only(daemon.rows("jobs", "--findings", "--since", "1h"))
        assert (row["job"], row["state"], row["reason"]) == ("dark", "stood down", "no CUPTI")
        assert row["gpu_ns"] is row["busy_percent"] is row["idle_ns"] is row["finding"] is None
        assert "nothing to judge" in daemon.ctl("explain").stdout


def test_findings_are_those_of_explain_and_the_largest_loss_comes_first(daemon):
    for job, loader_ms in (("mild", 300), ("starved", 3000)):
        store(daemon, training(20, loader=lambda _, ms=loader_ms: ms * MS), GPU, job=job)
    rows = daemon.rows("jobs", "--findings")
    assert [(row["job"], row["finding"]) for row in rows] == [
        ("starved", "input"),
        ("mild", "input"),
    ]
    for row in rows:
        assert daemon.rows("explain", "--job", row["job"])[0].items() <= row.items()
    assert daemon.rows("jobs", "--sort", "lost", "--limit", "1") == rows[:1]
    assert "finding" not in daemon.rows("jobs")[0]
