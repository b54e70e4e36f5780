"""kprofctl idle splits the idle time of overview by cause, and forces none."""

# Sanitizers: address

import folding
import pytest
from ctl_data import GPU, INPUT, LAUNCH, MS, STEP, SYNC, UNEXPLAINED, training
from harness import run
from importing import EPOCH_US, document, host_event, kernel
from wire import EPOCH, MINUTE, SECOND, Source, common, ingest, store


def at(seconds):
    return f"{EPOCH // SECOND + seconds:.3f}"


def idle(daemon, *filters):
    """The answer, with its rows by cause. They are checked to add up to overview's idle time."""
    answer = daemon.json("idle", *filters)
    total = sum(row["idle_ns"] for row in daemon.rows("overview", *filters))
    assert sum(row["idle_ns"] for row in answer["rows"]) == total == answer["summary"]["idle_ns"]
    codes = {caveat["code"] for caveat in answer["coverage"]["caveats"]}
    return {**answer, **{row["cause"]: row for row in answer["rows"]}, "codes": codes}


def times(answer, field="idle_ns"):
    return {row["cause"]: row[field] for row in answer["rows"]}


def test_each_interval_has_its_cause_and_a_step_its_share(daemon):
    store(daemon, training(20), GPU, job="train", rank=3, imported=True)
    answer = idle(daemon)
    per_step = {"input": INPUT, "sync": SYNC, "launch": LAUNCH, "unexplained": UNEXPLAINED}
    # Two long intervals of the first step end in a kernel's first call, but every step has them.
    assert list(times(answer).items()) == [
        ("input", 19 * INPUT),
        ("sync", 20 * SYNC),
        ("unexplained", 20 * UNEXPLAINED),
        ("launch", 20 * LAUNCH),
    ]
    shares = times(answer, "per_step_ns")
    assert {cause: shares[cause] for cause in per_step} == pytest.approx(per_step, rel=0.06)
    assert sum(shares.values()) == pytest.approx(daemon.rows("steps")[0]["idle_ns"], abs=3)
    assert sum(times(answer, "percent").values()) == pytest.approx(100, abs=0.01)
    assert answer["summary"]["step_ns"] == STEP and not answer["codes"]
    assert (answer["input"]["job"], answer["input"]["rank"]) == ("train", 3)
    assert "loader" in answer["input"]["advice"] and answer["launch"]["advice"] is None

    lines = daemon.ctl("idle", env=daemon.env(COLUMNS=80)).stdout.splitlines()
    assert lines[0] == "The GPU is idle 35% of the time, mostly waiting for input."
    assert lines[3].split()[:3] == ["input", "5.70s", "300ms"]
    assert len(lines) == 11 and max(map(len, lines)) <= 80


@pytest.mark.parametrize("folded", [False, True])
def test_a_window_takes_its_part_of_the_intervals_at_its_edges(daemon, folded):
    records = training(70)
    with Source(daemon, imported=True) as source:
        # Later records come first, in blocks of their own.
        for first in reversed(range(0, len(records), 540)):
            source.flush(records[first : first + 540])
        source.finish()
    if folded:
        folding.fold(daemon)
    assert times(idle(daemon, "--since", at(29.8), "--until", at(29.9))) == {"input": 100 * MS}
    answer = idle(daemon, "--since", at(9.9), "--until", at(61.8))
    assert answer["input"]["idle_ns"] == 51 * INPUT + 200 * MS
    assert answer["sync"]["idle_ns"] == 52 * SYNC


def test_only_a_kernels_first_call_ever_is_startup(daemon):
    def call(name, seconds):
        return {"name": name, "start": EPOCH + seconds * SECOND, "duration": SECOND, "device": 0}

    with Source(daemon, imported=True) as source:
        for records in ([call("a", 0), call("b", 5)], [call("a", 100)], [call("a", 200)]):
            source.flush(records)
        source.finish([call("b", 210), call("c", 213)])
    for _ in range(2):
        assert idle(daemon)["startup"]["idle_ns"] == 6 * SECOND
        late = idle(daemon, "--since", at(205))
        assert times(late) == {"unexplained": 5 * SECOND, "startup": 2 * SECOND}
        assert late["startup"]["per_step_ns"] is None
        folding.fold(daemon)


def test_after_the_records_have_expired_the_steps_still_give_the_causes(daemon):
    store(daemon, training(150), GPU, imported=True)
    before = idle(daemon)
    folding.expire(daemon, "records")
    answer = idle(daemon)
    assert answer["codes"] == {"idle_from_steps"}
    assert times(answer, "per_step_ns") == times(before, "per_step_ns")
    assert answer["input"]["idle_ns"] == answer["summary"]["steps"] * INPUT >= 147 * INPUT
    minute = idle(daemon, "--since", at(70), "--until", at(80))
    assert minute["input"]["idle_ns"] == pytest.approx(60 * INPUT, abs=INPUT)
    folding.expire(daemon, "minutes")
    assert times(idle(daemon)) == times(answer)


def test_of_a_window_with_too_many_records_only_the_latest_are_read(daemon):
    store(daemon, training(150), GPU, imported=True)
    before = idle(daemon)
    folding.fold(daemon)
    folding.value(daemon, "UPDATE sources SET records = 50000000")
    answer = idle(daemon)
    assert answer["codes"] == {"idle_window_long"} and answer["summary"] == before["summary"]
    assert times(answer) == times(before)


PAUSE = [
    {"state": common.STATE_PAUSED, "time_ns": EPOCH + 69_800 * MS},
    {"state": common.STATE_TRACING, "time_ns": EPOCH + 99_900 * MS},
]
DROP = [ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=1620, time_ns=EPOCH + 70 * SECOND)]


@pytest.mark.parametrize("notes", [{"states": PAUSE}, {"losses": DROP}], ids=["pause", "drop"])
def test_time_that_was_not_traced_gets_no_cause(daemon, notes):
    records = [r for r in training(200) if not 70 <= (r["start"] - EPOCH) / SECOND < 100]
    with Source(daemon, imported=True) as source:
        source.send(records[:4000], **notes).send(records[4000:8000]).finish(records[8000:])
    for _ in range(2):
        answer = idle(daemon)
        assert answer["unexplained"]["idle_ns"] > 30 * SECOND
        assert 10 * INPUT < answer["input"]["idle_ns"] <= 168 * INPUT
        assert "idle_untraced" in answer["codes"]
        assert daemon.ctl("idle").stdout.startswith("The GPU is idle or untraced 4")
        folding.expire(daemon, "records")


def test_processes_and_gpus_are_followed_apart(daemon):
    second_gpu = [{**r, "device": 1, "start": r["start"] + 400 * MS} for r in training(5)]
    store(daemon, training(5) + second_gpu, job="a", pid=1, imported=True)
    # Two traces of one process, with a minute between them.
    for start in (EPOCH, EPOCH + MINUTE):
        store(daemon, training(5, start), GPU, job="b", pid=2, imported=True)
    assert idle(daemon, "--job", "a")["input"]["idle_ns"] == 8 * INPUT
    assert idle(daemon, "--job", "a", "--gpu", 1)["input"]["idle_ns"] == 4 * INPUT
    assert idle(daemon, "--job", "b")["input"]["idle_ns"] == 8 * INPUT
    assert idle(daemon)["input"]["job"] is None
    assert "choose one with --job" in " ".join(daemon.ctl("idle").stdout.split())
    filtered = idle(daemon, "--job", "a", "--class", "communication")
    assert filtered["input"]["idle_ns"] == 8 * INPUT
    assert "filtered_counts_as_idle" in filtered["codes"]
    assert "nothing matches" in daemon.ctl("idle", "--job", "c").stderr


def waiting_trace(wait):
    """The host waits for each kernel, and launches the next one 400 us after its end."""
    events = []
    for number in range(1, 6):
        ts = EPOCH_US + 1400 * number
        events += [
            host_event("cuda_runtime", "cudaLaunchKernel", ts - 8, 5, correlation=number),
            kernel(ts=ts, dur=1000, correlation=number),
            host_event("user_annotation", "log_loss", ts + 1, 1020),
            host_event("cuda_runtime", wait, ts + 2, 1005, correlation=100 + number),
        ]
    return document(events)


def test_a_wait_in_a_synchronising_call_is_named_and_counts_as_no_record(daemon):
    for job, call in (("waits", "cudaDeviceSynchronize"), ("works", "cudaGetDevice")):
        text = waiting_trace(call).replace("saxpy", job)
        (row,) = daemon.rows("import", "--job", job, "-", input=text)
        assert (row["launches"], row["ranges"]) == (5, 5)
    assert [row["records"] for row in daemon.rows("status")] == [15, 15]
    assert times(idle(daemon, "--job", "works")) == {"launch": 1600_000}
    (row,) = idle(daemon, "--job", "waits")["rows"]
    assert (row["cause"], row["idle_ns"]) == ("sync", 1600_000)
    assert (row["call"], row["range"]) == ("cudaDeviceSynchronize", "log_loss")
    assert "cudaDeviceSynchronize, log_loss" in daemon.ctl("idle", "--job", "waits").stdout


def test_a_wait_in_an_nsight_trace_is_named(daemon, folder):
    tables = """CREATE TABLE StringIds (id, value);
        INSERT INTO StringIds VALUES (1, 'k'), (2, 'cudaStreamSynchronize_v3020');
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, demangledName, globalPid);
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
            (1000, 2000, 0, 1, 5 << 24), (92000, 93000, 0, 1, 5 << 24);
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, nameId);
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
            (1100, 2500, (5 << 24) + 5, 2), (1100, 2500, (6 << 24) + 6, 2)"""
    run("sqlite3", folder / "report.sqlite", tables)
    assert [row["pid"] for row in daemon.rows("import", folder / "report.sqlite")] == [5]
    (row,) = idle(daemon)["rows"]
    assert (row["cause"], row["idle_ns"], row["range"]) == ("sync", 90_000, "cudaStreamSynchronize")


def import_both(daemon, path):
    """Imports a trace as the job `host`, and its GPU events alone as the job `gpu`."""
    daemon.ctl("import", "--job", "host", path)
    kinds = [f"--kind={kind}" for kind in ("kernel", "memcpy", "memset")]
    bare = daemon.dir.parent / "bare.json"
    daemon.ctl("export", *kinds, "-o", bare)
    (row,) = daemon.rows("import", "--job", "gpu", bare)
    assert row["ranges"] == row["launches"] == 0
    return idle(daemon, "--job", "host"), idle(daemon, "--job", "gpu")


def test_the_starved_loader_is_found_with_and_without_host_events(traces, daemon):
    host, gpu = import_both(daemon, traces / "steps/v100_resnet50_no_workers.json.gz")
    for answer in (host, gpu):
        assert answer["rows"][0]["cause"] == "input"
        assert answer["input"]["idle_ns"] == pytest.approx(287 * MS, rel=0.15)
    assert "DataLoader" in host["input"]["range"] and gpu["input"]["range"] is None


def test_there_is_nothing_to_say_of_a_job_that_the_gpu_bounds(traces, daemon):
    for answer in import_both(daemon, traces / "v100_fractional_epoch.json.gz"):
        assert answer["rows"] and not any(row["advice"] for row in answer["rows"])
    text = daemon.ctl("idle", "--job", "gpu").stdout
    assert text.startswith("The GPU is busy 98.4% of the time") and "Advice" not in text


@pytest.mark.parametrize(
    ("name", "cause", "least_with_host", "least_without"),
    [
        ("a100_graphs_triton", "unexplained", 667, 667),
        pytest.param("a100_nccl", "launch", 495, 330, marks=pytest.mark.slow),
        pytest.param("steps/rtx2080_launch_bound", "launch", 625, 575, marks=pytest.mark.slow),
        pytest.param("v100_resnet50_2021", "launch", 150, 150, marks=pytest.mark.slow),
    ],
)
def test_the_main_cause_of_real_traces(traces, daemon, name, cause, least_with_host, least_without):
    answers = import_both(daemon, traces / f"{name}.json.gz")
    for answer, least_ms in zip(answers, (least_with_host, least_without), strict=True):
        assert answer[cause]["idle_ns"] >= least_ms * MS
        assert times(answer).get("input", 0) < 15 * MS and "startup" not in answer


def test_waiting_for_another_stage_of_a_pipeline_is_not_startup(traces, daemon):
    daemon.ctl("import", traces / "jobs/slow_worker")
    answer = idle(daemon)
    assert answer["unexplained"]["percent"] > 99.9
    steps = daemon.rows("steps")
    assert len(steps) == 16 and all(row["idle_startup_ns"] < row["idle_ns"] / 100 for row in steps)
