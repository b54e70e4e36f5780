"""Slow ranks and GPUs, planted in simulated jobs and in real traces."""

# Sanitizers: address

import gzip
import json
import random

import pytest
import wire
from folding import expire
from harness import environment, kprofctl
from overhearing import overheard

KERNELS = {"sgemm": 400_000, "softmax": 90_000, "vectorized_add": 20_000, "adam_step": 50_000}
GAP = 15_000


def store_rank(daemon, job, rank, gpu, records, model="H100"):
    device = {"ordinal": 0, "index": gpu % 8, "uuid": f"GPU-{gpu}", "name": model}
    records = [{**record, "device": 0} for record in records]
    wire.store(daemon, records, [device], job=job, rank=rank, host=f"n{gpu // 8}", imported=True)


def simulate(daemon, job="train", gpus=range(8), *, faults=None, size=1, collective=True, seed=1):
    """Ranks that meet after every step, with 3% jitter per launch and 2% per kernel.

    A fault has factors for `kernels`, `gaps` or one kernel by name, or `extra` work, or a `model`.
    """
    rng = random.Random(seed)
    faults = [(faults or {}).get(rank, {}) for rank in range(len(gpus))]
    bias = [{name: rng.uniform(0.98, 1.02) for name in KERNELS} for _ in gpus]
    records = [[] for _ in gpus]
    now = wire.EPOCH
    for _ in range(10):
        arrivals = []
        for own, fault, factors in zip(records, faults, bias, strict=True):
            time = now
            for name in list(KERNELS) * 3:
                time += round(GAP * fault.get("gaps", 1) * rng.uniform(0.7, 1.3))
                factor = size * factors[name] * fault.get("kernels", 1) * fault.get(name, 1)
                duration = round(KERNELS[name] * factor * rng.uniform(0.97, 1.03))
                own.append({"name": name, "start": time, "duration": duration})
                time += duration
            if "extra" in fault:
                own.append({"name": "log_metrics", "start": time, "duration": fault["extra"]})
            arrivals.append(time + fault.get("extra", 0))
        now = max(arrivals) + 50_000
        for own, arrival in zip(records, arrivals, strict=True) if collective else ():
            own.append({"name": "ncclAllReduce", "start": arrival, "duration": now - arrival})
    for rank, gpu in enumerate(gpus):
        store_rank(daemon, job, rank, gpu, records[rank], faults[rank].get("model", "H100"))


def flagged(daemon, *arguments, key="rank"):
    rows = daemon.rows("stragglers", *arguments)
    order = [(not row["flagged"], -(row["slowdown"] or 0)) for row in rows]
    assert order == sorted(order)
    return {row[key]: row["cause"] for row in rows if row["flagged"]}


def test_a_slow_gpu_and_a_slow_host_are_told_apart(daemon):
    simulate(daemon, "gpu", faults={5: {"kernels": 1.15}})
    simulate(daemon, "host", range(8, 16), faults={2: {"gaps": 3}})
    simulate(daemon, "both", range(16, 24), faults={5: {"kernels": 1.15}, 2: {"gaps": 3}})
    assert flagged(daemon, "--job", "gpu") == {5: "gpu"}
    assert flagged(daemon, "--job", "host") == {2: "host"}
    assert flagged(daemon, "--job", "both") == {5: "gpu", 2: "host"}
    assert flagged(daemon, "--job", "gpu", "--threshold", "20%") == {}
    assert flagged(daemon, "--job", "host", "--class", "gemm") == {2: "host"}

    row = daemon.rows("stragglers", "--job", "gpu")[0]
    assert (row["host"], row["gpu"], row["gpu_uuid"]) == ("n0", 5, "GPU-5")
    assert row["slowdown"] == row["kernel_ratio"] == pytest.approx(1.15, abs=0.03)
    assert row["gap_ratio"] == pytest.approx(1, abs=0.05)
    assert row["wait_ratio"] < 0.3
    assert row["reason"].startswith("slow GPU") and "less in collectives" in row["reason"]
    row = daemon.rows("stragglers", "--job", "host")[0]
    assert row["gap_ratio"] == pytest.approx(3, abs=0.15)
    assert row["slowdown"] == pytest.approx(1 + 8 * GAP / (560_000 + 4 * GAP), abs=0.03)
    assert row["reason"].startswith("slow host")

    table = daemon.ctl("stragglers", env=environment(COLUMNS=80)).stdout
    assert max(map(len, table.splitlines())) <= 80
    assert "Rank 2 of job host on n1: slow host" in table and "4 of 24 ranks flagged" in table

    before = daemon.rows("stragglers")
    expire(daemon, "minutes")
    # Only single steps can be counted.
    assert daemon.rows("stragglers") == [{**row, "slow_steps_percent": None} for row in before]


def test_nobody_is_flagged_among_equals(daemon):
    for seed, ranks in enumerate([2, 2, 3, 4, 8, 8, 16]):
        simulate(daemon, f"job{seed}", range(ranks), seed=seed, collective=seed != 5)
    assert flagged(daemon) == flagged(daemon, "--by", "gpu", key="gpu") == {}
    assert daemon.rows("stragglers", "--by", "gpu")
    assert [0.95 < row["slowdown"] < 1.05 for row in daemon.rows("stragglers")] == [True] * 43


@pytest.mark.parametrize(
    ("ranks", "faults", "collective", "causes"),
    [
        (2, {1: {"kernels": 1.15}}, True, {1: "gpu"}),
        (2, {0: {"gaps": 3}}, True, {0: "host"}),
        # The other rank waits on its host, which makes its gaps longer.
        (2, {1: {"kernels": 1.15}}, False, {1: "gpu"}),
        (8, {r: {"gaps": 3} for r in range(4)}, True, dict.fromkeys(range(4), "host")),
        (4, {3: {"softmax": 2}}, True, {3: "kernel"}),
        (4, {0: {"extra": 500_000}}, True, {0: "late"}),
    ],
)
def test_other_ways_to_be_slow(daemon, ranks, faults, collective, causes):
    simulate(daemon, gpus=range(ranks), faults=faults, collective=collective)
    assert flagged(daemon) == causes


def test_by_gpu_finds_a_gpu_that_is_slow_across_jobs(daemon):
    for job, gpus in enumerate([[0, 1, 2, 3], [3, 2, 9, 8], [9, 3, 0, 1], [1, 2, 8, 0]]):
        faults = {gpus.index(3): {"kernels": 1.15}} if 3 in gpus else {0: {"kernels": 1.3}}
        simulate(daemon, f"job{job}", gpus, faults=faults, size=1 + job, seed=job)
    simulate(daemon, "older", [16, 17], faults={r: {"kernels": 3, "model": "V100"} for r in (0, 1)})
    assert flagged(daemon, "--by", "gpu", key="gpu_uuid") == {"GPU-3": "gpu"}
    rows = daemon.rows("stragglers", "--by", "gpu")
    assert len(rows) == 8
    assert (rows[0]["jobs"], rows[0]["slow_jobs"], rows[0]["host"]) == (3, 3, "n0")
    assert rows[0]["slowdown"] == pytest.approx(1.15, abs=0.03)


def test_jobs_of_one_gpu_blame_it_only_if_several_agree(daemon):
    for job, gpu in enumerate([0, 1, 2, 0, 1, 2]):
        simulate(daemon, f"sweep{job}", [gpu], size=1.15 if gpu == 2 else 1, seed=job)
    simulate(daemon, "larger", [3], size=2)
    assert flagged(daemon, "--by", "gpu", key="gpu") == {2: "gpu"}


def test_what_cannot_be_judged_is_said(daemon):
    assert "no kernels are stored" in daemon.ctl("stragglers").stderr
    simulate(daemon, "lone", [0])
    simulate(daemon, "mixed", [1, 2], faults={1: {"model": "A100"}})
    wire.store(daemon, [{"start": wire.EPOCH, "duration": 5}], job="unranked")
    answer = daemon.json("stragglers")
    assert (answer["rows"][-1]["job"], answer["rows"][-1]["slowdown"]) == ("lone", None)
    for words in ("no rank", "cannot be judged", "different GPU models"):
        assert any(words in warning for warning in answer["coverage"]["warnings"])
    assert "rank or gpu" in daemon.ctl("stragglers", "--by", "host", status=2).stderr
    assert "not a percentage" in daemon.ctl("stragglers", "--threshold", "5", status=2).stderr


def test_many_jobs_are_judged_in_batches_with_the_same_answer(daemon, folder):
    """Over 120 filters leave no room for those of a batch, and so give the plain way."""

    def add(slowness, gpus=1, **who):
        devices = [{"ordinal": i, "uuid": f"GPU-{i}"} for i in range(gpus)]
        launch = {"start": wire.EPOCH, "duration": round(1000 * slowness)}
        launches = [{"name": name, "device": i, **launch} for i in range(gpus) for name in KERNELS]
        wire.store(daemon, launches, devices, host="n", imported=True, **who)

    # Jobs share pids with each other and with the processes that have no job.
    for job in range(4):
        for rank in (0, 1, 3):
            add(1 + job / 10 * (rank == 1), 100, job=f"j{job}", rank=rank, pid=rank + 1)
    add(1, job="j0", rank=0, pid=1, labels={"POD_NAMESPACE": "other"})
    for rank in range(3):
        add(1 + (rank == 2), rank=rank, pid=rank + 1)
    add(1, pid=9)

    def ask(*filters):
        """Gives the answer, and whether some requests named pids."""
        heard.clear()
        done = kprofctl("--dir", folder / "heard", "--format=json", "stragglers", *filters)
        return json.loads(done.stdout), any(b"pid" in sent for sent, _ in heard)

    with overheard(daemon, "control.sock", folder / "heard") as heard:
        for filters in ([], ["--kernel", "sgemm"]):
            answer, is_batched = ask(*filters)
            assert is_batched and ask(*filters, *["--host=n"] * 121) == (answer, False)
            slow = {(row["job"], row["rank"]) for row in answer["rows"] if row["flagged"]}
            assert slow == {(None, 2), ("j1", 1), ("j2", 1), ("j3", 1)}
            assert len(answer["rows"]) == 16


def test_unlisted_gaps_withhold_verdicts_only_in_their_batch(daemon):
    launch = {"name": "sgemm", "start": wire.EPOCH, "duration": 40_000_000}

    def verdicts(*filters):
        rows = daemon.rows("stragglers", "--limit=99", *filters)
        return [(r["flagged"], r["withheld"]) for r in rows if (r["job"], r["rank"]) == ("a", 2)]

    simulate(daemon, "a", faults={2: {"gaps": 3}})
    paused = wire.Source(daemon, job="z", imported=True)
    changes = [{"state": 1 - i % 2, "time_ns": wire.EPOCH + i * 80_000} for i in range(240)]
    paused.finish([{**launch, "duration": 50_000_000}], states=changes)
    assert verdicts() == [(False, True)]
    assert verdicts("--job=a") == [(True, False)]
    # Jobs are taken by their ends, and this one fills a batch between those of "a" and "z".
    devices = [{"ordinal": i} for i in range(210)]
    for rank in range(5):
        records = [{**launch, "device": i} for i in range(len(devices))]
        wire.store(daemon, records, devices, job="m", rank=rank, imported=True)
    assert verdicts() == [(True, False)]


def plant(path, target, kernels=1, gaps=1):
    """Writes a trace's GPU work with longer kernels, or longer gaps, and all else moved up."""
    trace = json.loads(gzip.decompress(path.read_bytes()))
    events = [e for e in trace["traceEvents"] if e.get("cat") in ("kernel", "gpu_memcpy")]
    end = shift = 0
    for event in sorted(events, key=lambda event: event["ts"]):
        start, duration = event["ts"], event["dur"]
        shift += (gaps - 1) * max(0, start - end) if end else 0
        end = max(end, start + duration)
        longer = 0 if "nccl" in event["name"] else (kernels - 1) * duration
        event.update(ts=start + shift, dur=round(duration + longer, 3))
        shift += longer
    target.write_text(json.dumps({**trace, "traceEvents": events}))
    return target


def test_faults_planted_in_a_real_job_are_found(daemon, traces, folder):
    files = sorted((traces / "v100_dlrm_8rank").iterdir())
    for job, fault in {"real": {}, "gpu": {"kernels": 1.15}, "host": {"gaps": 2}}.items():
        planted = plant(files[6], folder / f"{job}.json", **fault)
        daemon.ctl("import", "--job", job, *files[:6], planted, files[7])
        assert flagged(daemon) == ({6: job} if fault else {})
        assert f"Rank 7 of job {job} waits least" in daemon.ctl("stragglers").stdout
        daemon.ctl("clear", "--all")
