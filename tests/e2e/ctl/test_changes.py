"""`kprofctl changes`, on simulated nights with planted faults and a real daemon."""

# Sanitizers: address

import json
import random
import shlex

import pytest
from client import only
from folding import expire, fold
from harness import QUICK, SANITIZE, kprofctl
from nights import FAULTS, Fault, Night, heaviest_kernels
from tracing import time_ns
from wire import EPOCH, MINUTE

KERNELS = {
    f"kernel_{letter}": share
    for letter, share in zip("abcde", (0.4, 0.2, 0.2, 0.1, 0.1), strict=True)
}
REAL_TRACES = ["v100_resnet50_2021", "a100_nccl", "v100_fractional_epoch", "steps/a100_dlrm"]


def night(*faults, minutes=80, **options):
    return Night(KERNELS, 1, minutes=minutes, faults=faults, **options)


def minute_of(row):
    return (time_ns(row["time"]) - EPOCH) / MINUTE


def is_right(row, fault):
    cause, of_one_rank = FAULTS[fault.kind]
    wanted = cause, fault.rank if of_one_rank else None
    return abs(minute_of(row) - fault.minute) <= 2 and (row["cause"], row["rank"]) == wanted


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_dated_and_explained_with_no_job_named(daemon, kind):
    fault = Fault(kind, 41.5, 0.2, rank=2)
    night(fault, ranks=3).store(daemon, "sick")
    night().store(daemon, "healthy")
    answer = daemon.json("changes")
    row = only(answer["rows"])
    assert is_right(row, fault), row
    assert (row["job"], answer["summary"]["jobs"]) == ("sick", 2)
    assert row["ratio"] == pytest.approx(1.2, abs=0.03)
    assert row["before_ns"] == pytest.approx(5e9, rel=0.03)
    assert ("kernel_c" in row["reason"]) == (kind == "slow kernel")


def test_a_fault_that_ends_gives_two_changes_and_a_short_one_none(daemon):
    long, short = Fault("throttled", 30, 0.3, 1, 55), Fault("stalled loader", 80, 1, 0, 85)
    night(long, short, minutes=110).store(daemon, "job")
    rows = daemon.rows("changes")
    assert [(row["cause"], row["rank"], row["ratio"] > 1) for row in rows] == [
        ("gpu", 1, True),
        ("gpu", 1, False),
    ]
    assert [minute_of(row) for row in rows] == pytest.approx([30, 55], abs=2)


def test_a_fault_that_comes_and_goes_is_not_taken_for_noise(daemon):
    faults = [Fault("slow kernel", at, 0.5, until_minute=at + 20) for at in (20, 60)]
    night(*faults, minutes=100).store(daemon, "job")
    minutes = [minute_of(row) for row in daemon.rows("changes")]
    assert minutes == pytest.approx([20, 40, 60, 80], abs=2)


def test_larger_inputs_are_more_work_and_a_phase_of_them_is_no_change(daemon):
    night(Fault("larger batch", 40, 0.5)).store(daemon, "grown")
    night(Fault("larger batch", 25, 0.5, until_minute=50)).store(daemon, "phase")
    row = only(daemon.rows("changes"))
    assert (row["job"], row["cause"], row["rank"]) == ("grown", "work", None)
    assert "more work" in row["reason"]


def test_the_threshold_decides_what_is_large(daemon):
    night(Fault("throttled", 40, 0.07)).store(daemon, "job")
    assert "No lasting change of 10% or more in the steps of 1 job" in daemon.ctl("changes").stdout
    assert only(daemon.rows("changes", "--threshold", "5%"))["cause"] == "gpu"
    assert "above 0%" in daemon.ctl("changes", "--threshold", "0%", status=2).stderr


def test_a_short_job_and_an_empty_store_are_not_called_healthy(daemon):
    assert "No steps were found" in daemon.ctl("changes").stdout
    night(minutes=12).store(daemon, "job")
    text = daemon.ctl("changes").stdout
    assert "Not judged: 1 job" in text and "No lasting change" not in text


def test_processes_with_no_job_are_judged_one_by_one(daemon):
    night(Fault("throttled", 40, 0.15), ranks=1).store(daemon, imported=True, host="a", pid=7)
    night(ranks=1).store(daemon, imported=True, host="a", pid=8)
    row = only(daemon.rows("changes"))
    assert (row["job"], row["host"], row["pid"], row["cause"]) == (None, "a", 7, "gpu")


def test_the_command_of_a_change_is_the_diff_across_it(daemon):
    job = "it's $HOME; a job"
    night(Fault("slow kernel", 40, 0.2)).store(daemon, job)
    command = only(daemon.rows("changes"))["command"]
    assert command in daemon.ctl("changes").stdout.splitlines()
    daemon.stop()
    of_file = kprofctl("changes", "--db", daemon.db, "--format=json").stdout
    command = only(json.loads(of_file)["rows"])["command"]
    top = json.loads(kprofctl(*shlex.split(command)[1:], "--format=json").stdout)["rows"][0]
    assert (top["name"], top["status"]) == ("kernel_c", "slower")


def test_it_still_answers_when_the_records_are_gone(daemon):
    fault = Fault("throttled", 40, 0.2, rank=1)
    night(fault).store(daemon, "job")
    expire(daemon, "records")
    assert daemon.rows("trace", "--limit", "1") == []
    row = only(daemon.rows("changes"))
    assert is_right(row, fault) and "shapes are not kept" in row["reason"]


def test_planted_changes_are_found_and_healthy_nights_raise_no_alarm(daemon, traces):
    count = 8 if QUICK or SANITIZE else 100
    models = [heaviest_kernels(traces / f"{name}.json.gz") for name in REAL_TRACES[: count // 8]]
    chance = random.Random(14)
    planted = {}
    for number in range(count):
        kind = list(FAULTS)[number % len(FAULTS)]
        size = 0.12 if number % 3 == 0 else chance.uniform(0.12, 0.3)
        fault = planted[f"sick{number}"] = Fault(kind, chance.uniform(25, 95), size, number % 2)
        options = {"minutes": 120, "kernels": chance.choice(models), "drifts": number % 5 == 0}
        Night(seed=number, faults=[fault], **options).store(daemon, f"sick{number}")
        options["drifts"] = number % 2 == 0
        Night(seed=1000 + number, **options).store(daemon, f"healthy{number}")
        # This waits for the steps, so that the daemon is never far behind.
        daemon.rows("steps", "--job", f"healthy{number}")
    fold(daemon)
    answer = daemon.json("changes")
    assert (answer["summary"]["jobs"], answer["summary"]["short_jobs"]) == (2 * count, 0)
    rows = answer["rows"]
    right = [row for row in rows if row["job"] in planted and is_right(row, planted[row["job"]])]
    alarms = [row for row in rows if row["job"] not in planted]
    print(f"found {len(right)} of {count}; {len(alarms)} false alarms; {len(rows)} rows")
    assert len({row["job"] for row in right}) >= count * 95 // 100, planted
    assert len(alarms) <= count // 100, alarms
