"""kprofctl explain ranks what costs a job its GPU time, and counts nothing twice."""

# Sanitizers: address

import gzip
import json
import shlex
import time
from contextlib import ExitStack

import pytest
from client import only
from ctl_data import GPU, HOSTILE, INPUT, MS, STEP, training
from harness import BUILD, environment, kprofctl, wait_for
from nights import STEP_NS, Fault, Night
from tracing import time_ns
from wire import EPOCH, MINUTE, SECOND, Source, common, ingest, store

KERNELS = {f"kernel_{letter}": 0.2 for letter in "abcde"}


def explain(daemon, *filters):
    """The answer, with the first finding of each name. What holds for every answer is checked."""
    answer = daemon.json("explain", *filters)
    rows, summary = answer["rows"], answer["summary"]
    losses = [row["lost_ns"] for row in rows if row["finding"] != "hang"]
    assert losses == sorted(losses, reverse=True)
    assert sum(row["lost_ns"] for row in rows) <= (summary["gpu_ns"] or 0)
    for row in rows:
        assert row["lost_percent"] == pytest.approx(100 * row["lost_ns"] / summary["gpu_ns"])
        assert row["evidence"].endswith(".") and row["advice"].endswith(".")
        shown = kprofctl(*shlex.split(row["command"])[1:], "--format=json").stdout
        assert json.loads(shown)["rows"], row["command"]
    names = [row["finding"] for row in rows]
    return {**answer, "names": names, **{row["finding"]: row for row in reversed(rows)}}


def busy(names, seconds, start=EPOCH):
    """Kernels of those names in turn, each of 100 ms, with no time between them."""
    starts = range(start, start + seconds * SECOND, 100 * MS)
    return [
        {"name": names[i % len(names)], "start": at, "duration": 100 * MS, "device": 0}
        for i, at in enumerate(starts)
    ]


def test_the_answer_fits_a_screen_and_has_the_figures_of_idle(daemon):
    store(daemon, training(20), [{**GPU[0], "name": "H100"}], job="a b", host="n1", imported=True)
    answer = explain(daemon)
    assert answer["names"] == ["input"] and answer["input"]["lost_ns"] == 19 * INPUT
    assert (answer["summary"]["step_ns"], answer["summary"]["gpu_name"]) == (STEP, "H100")
    text = daemon.ctl("explain", env=daemon.env(COLUMNS=200)).stdout
    assert text.splitlines()[:6] == [
        "Job a b ran for 19.7s on 1 x H100 of host n1. A step takes 1.00s: 60% compute,"
        " 3% communication, 1% copies, 36% idle.",
        "",
        "1. The GPU waits for input: 29% of the GPU time (5.70s).",
        "   It is idle for 300ms of each step, until data is copied from the host.",
        "   Try: Add loader workers, pin the memory and prefetch batches.",
        f"   More: kprofctl idle --dir {daemon.dir} --job 'a b'",
    ]


def test_a_healthy_job_and_an_empty_store_are_told_apart(daemon):
    assert "No job was found" in daemon.ctl("explain").stdout
    store(daemon, busy(list(KERNELS), 20), GPU, job="good")
    assert explain(daemon)["rows"] == []
    assert "\nNothing stands out.\n" in daemon.ctl("explain").stdout
    assert "Nothing stands out" not in daemon.ctl("explain", "--job", "other").stdout


def test_of_several_jobs_the_latest_is_explained(daemon):
    store(daemon, training(9), GPU, job="old", imported=True)
    store(daemon, training(5, EPOCH + MINUTE), GPU, job=HOSTILE, imported=True)
    summary = explain(daemon)["summary"]
    assert (summary["job"], summary["other_jobs"]) == (HOSTILE, 1)
    text = daemon.ctl("explain").stdout
    assert "Of 2 jobs" in text and "\x1b" not in text
    assert explain(daemon, "--until", EPOCH // SECOND + 30)["summary"]["job"] == "old"
    codes = [c["code"] for c in explain(daemon, "--kernel", "embed")["coverage"]["caveats"]]
    assert "filter_ignored" in codes


def test_ranks_that_share_a_gpu_each_keep_their_wait_for_a_step(daemon):
    for rank in range(2):
        store(daemon, training(20), GPU, job="7", rank=rank, pid=rank + 1, imported=True)
    answer = explain(daemon, "--exact-job", "7")
    assert answer["summary"]["gpus"] == 1 and "300ms of each step" in answer["input"]["evidence"]
    assert answer["input"]["lost_ns"] <= answer["summary"]["idle_ns"]
    assert answer["input"]["command"].endswith(f"{daemon.dir} --job 7")


def test_a_dominant_kernel_is_named(daemon):
    store(daemon, busy(["sort", "sort", "sort", "scan"], 20), GPU, job="a", imported=True)
    row = only(explain(daemon)["rows"])
    assert (row["finding"], row["lost_percent"]) == ("kernel", 75)
    assert only(daemon.rows(*shlex.split(row["command"])[1:]))["name"] == "sort"


@pytest.mark.parametrize(
    ("kind", "shows_as"), [("slow collective", "communication"), ("slow kernel", None)]
)
def test_a_slowdown_costs_what_it_added_and_that_counts_nowhere_else(daemon, kind, shows_as):
    Night(KERNELS, 1, minutes=80, faults=[Fault(kind, 40, 0.5)]).store(daemon, "sick")
    Night(KERNELS, 1, minutes=80).store(daemon, "healthy")
    sick, healthy = (explain(daemon, "--job", job) for job in ("sick", "healthy"))
    assert "change" not in healthy and sick["names"].count("change") == 1
    assert time_ns(sick["change"]["time"]) == pytest.approx(EPOCH + 40 * MINUTE, abs=2 * MINUTE)
    # For half of the time, a third of each step is what the fault added.
    assert sick["change"]["lost_percent"] == pytest.approx(100 / 6, abs=1.5)
    assert sick.get(shows_as, {"lost_percent": 0})["lost_percent"] < 12


def test_slowdowns_that_ended_cost_only_while_they_lasted_and_more_work_is_no_loss(daemon):
    faults = [Fault("slow kernel", at, 1, until_minute=at + 20) for at in (20, 60)]
    Night(KERNELS, 1, minutes=100, faults=faults).store(daemon, "twice")
    change = explain(daemon, "--job", "twice")["change"]
    assert change["lost_percent"] == pytest.approx(20, abs=2)
    assert "until" in change["evidence"] and "2 times" in change["evidence"]
    Night(KERNELS, 1, minutes=80, faults=[Fault("larger batch", 40, 0.5)]).store(daemon, "grown")
    grown = explain(daemon, "--job", "grown")
    assert "change" not in grown and "more work" in grown["summary"]["description"]
    assert grown["summary"]["step_ns"] > STEP_NS


@pytest.mark.parametrize("kind", ["throttled", "stalled loader"])
def test_a_rank_that_became_slow_is_one_finding_and_not_three(daemon, kind):
    Night(KERNELS, 1, minutes=80, ranks=3, faults=[Fault(kind, 40, 0.5, 2)]).store(daemon, "sick")
    answer = explain(daemon)
    row = answer["rows"][0]
    assert (row["finding"], row["rank"]) == ("straggler", 2)
    assert row["lost_percent"] == pytest.approx(100 / 6, abs=2)
    assert time_ns(row["time"]) == pytest.approx(EPOCH + 40 * MINUTE, abs=2 * MINUTE)
    assert ("waits for input" in row["evidence"]) == (kind == "stalled loader")
    # A healthy night waits for input, and communicates, for about a tenth of its time each.
    assert "change" not in answer and all(r["lost_percent"] < 12 for r in answer["rows"][1:])


@pytest.mark.parametrize(
    ("job", "rank", "published_slowdown"), [("slow_worker", 0, 1.97), ("heavy_stage", None, 1.18)]
)
def test_a_real_straggler_costs_what_its_study_says(traces, daemon, job, rank, published_slowdown):
    daemon.ctl("import", traces / "jobs" / job)
    answer = explain(daemon)
    assert answer["names"] == ["straggler"] and answer["straggler"]["rank"] == rank
    assert "bubble" in answer["summary"]["description"]
    lost_percent = 100 * (1 - 1 / published_slowdown)
    assert answer["straggler"]["lost_percent"] == pytest.approx(lost_percent, rel=0.1)


def test_uneven_inputs_within_a_heavy_stage_are_one_finding(traces, daemon):
    daemon.ctl("import", traces / "jobs/uneven_inputs")
    row = only(explain(daemon)["rows"])
    assert (row["title"], row["rank"]) == ("A different rank is late in each step", None)
    assert "ranks 32-63" in row["evidence"]
    # The slowest rank's own time accounts for 22%, and the study gives 35%.
    assert 25 < row["lost_percent"] < 35


def import_kernels(daemon, folder, paths, change=lambda kernels: None):
    """Imports only the GPU's kernels of some traces, as `change` leaves them."""
    (folder / "changed").mkdir()
    for path in paths:
        trace = json.loads(gzip.decompress(path.read_bytes()))
        kernels = [each for each in trace["traceEvents"] if each.get("cat") == "kernel"]
        trace["traceEvents"] = sorted(kernels, key=lambda each: each["ts"])
        change(trace["traceEvents"])
        (folder / "changed" / path.stem).write_text(json.dumps(trace))
    daemon.ctl("import", "--job=changed", folder / "changed")


def wait_inside_sends(kernels):
    """The study timed only transfers. A real NCCL kernel also runs while it waits."""
    end = kernels[0]["ts"]
    for kernel in kernels:
        if "nccl" in kernel["name"] and kernel["ts"] > end:
            kernel["ts"], kernel["dur"] = round(end, 3), round(kernel["ts"] + kernel["dur"] - end)
        end = max(end, kernel["ts"] + kernel["dur"])


@pytest.mark.parametrize("ranks", [8, 6])
def test_stages_that_wait_inside_their_sends_are_not_told_to_send_less(
    traces, daemon, folder, ranks
):
    paths = sorted((traces / "jobs/heavy_stage").iterdir())[:ranks]
    import_kernels(daemon, folder, paths, wait_inside_sends)
    answer = explain(daemon)
    if ranks == 8:
        assert "ranks 6-7" in only(answer["rows"])["title"]
    else:
        assert "stages" in answer["communication"]["title"]
        assert "rank that is not here" in answer["communication"]["evidence"]


def test_all_to_alls_are_not_taken_for_a_pipeline(traces, daemon, folder):
    import_kernels(daemon, folder, [traces / "a100_graphs_triton.json.gz"])
    answer = explain(daemon)
    assert answer["names"][0] == "unexplained" and "pipeline" not in json.dumps(answer)


def test_the_collectives_of_a_long_job_are_judged_by_their_statistics(daemon):
    for rank in range(2):
        call = {"kind": "collective", "name": "AllReduce", "category": "c0", "bytes": 8}
        places = [{"start": EPOCH + k * 10 * MS, "duration": 10 * MS} for k in range(10_001)]
        records = [
            {**kind, **place, "device": 0}
            for place in places
            for kind in ({"name": "ncclDevKernel_AllReduce"}, call)
        ]
        store(daemon, records, job="long", rank=rank, pid=rank + 1, imported=True)
    assert "wait for 0% of their time in 10,001" in explain(daemon)["communication"]["evidence"]
    listed = only(daemon.rows("jobs", "--findings"))["evidence"]
    assert "at least 0%" in listed and "take turns" in listed


def test_a_late_rank_and_a_slower_link_get_different_advice(traces, daemon):
    daemon.ctl("import", "--job", "dlrm", traces / "v100_dlrm_8rank")
    waiting = explain(daemon)["communication"]
    assert "Rank 7 comes last to 5 of 8" in waiting["evidence"]
    assert "network would not help" in waiting["advice"]

    for rank in range(2):
        records = []
        for k in range(40):
            at = EPOCH + k * SECOND
            place = {"start": at + 800 * MS, "duration": (40 + 60 * (k >= 20)) * MS, "device": 0}
            call = {"kind": "collective", "name": "AllReduce", "category": "c0", "bytes": 2**20}
            call["metrics"] = {"ranks": 2, "sequence": k + 1, "calls": 1}
            records += busy(list(KERNELS), 1, at)[:8]
            records += [{"name": "ncclDevKernel_AllReduce", **place}, call | place]
        store(daemon, records, job="link", rank=rank, pid=rank + 1, imported=True)
    link = explain(daemon, "--job", "link")["communication"]
    assert (link["title"], link["lost_ns"]) == ("Transfers became slower", 2 * 20 * 60 * MS)


def test_the_time_of_dropped_records_is_no_finding(daemon):
    loss = ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=300, time_ns=EPOCH + 20 * SECOND)
    records = busy(list(KERNELS), 20) + busy(list(KERNELS), 20, EPOCH + 50 * SECOND)
    with Source(daemon, job="lossy", imported=True) as source:
        source.finish(records, losses=[loss])
    store(daemon, records, GPU, job="whole", imported=True)
    lossy = explain(daemon, "--job", "lossy")
    assert lossy["names"] == [] and "time is missing" in lossy["summary"]["verdict"]
    assert explain(daemon, "--job", "whole")["unexplained"]["lost_ns"] == 30 * SECOND


def test_a_job_that_holds_a_gpu_and_runs_nothing_is_found(daemon):
    start = time.time_ns() - 60 * MINUTE
    with Source(daemon, job="notebook") as source:
        source.flush(busy(list(KERNELS), 10, start), devices=[common.Device(**GPU[0])])
        row = only(explain(daemon)["rows"])
    assert "stopped using" in row["title"] and row["lost_percent"] > 99
    assert time_ns(row["time"]) == start + 10 * SECOND


def hanging(stack, daemon, job, minutes, issued):
    """Connected ranks that worked for a minute, issued so many calls, and then fell silent."""
    last = time.time_ns() - minutes * MINUTE
    sources = []
    for rank, count in enumerate(issued):
        counts = common.Communicator(id=1, issued=count, size=len(issued), calls=[count])
        counts.last_ns = counts.last_call_ns = last
        source = stack.enter_context(Source(daemon, job=job, rank=rank))
        device = common.Device(ordinal=0, uuid=f"GPU-{rank}")
        # Each rank's last kernel ends at another time, so their silences differ.
        records = busy(list(KERNELS), 60, last - MINUTE)[: 600 - 5 * rank]
        sources.append(source.flush(records, devices=[device], communicators=[counts]))
    return sources


def test_a_hang_costs_its_silence_once_while_it_lasts_and_after_the_job_was_killed(daemon):
    with ExitStack() as stack:
        hanging(stack, daemon, "stuck", 19, [8, 7, 8])
        hanging(stack, daemon, "saving", 2, [8, 7])
        hanging(stack, daemon, "pausing", 2, [8, 8])
        live = only(explain(daemon, "--job", "stuck")["rows"])
        assert explain(daemon, "--job", "saving")["names"] == ["hang"]
        assert explain(daemon, "--job", "pausing")["names"] == ["unexplained"]
        listed = [(row["job"], row["finding"]) for row in daemon.rows("jobs", "--findings")]
        assert listed[0] == ("stuck", "hang") and dict(listed)["saving"] == "unexplained"
        long_ago = [*busy(["a"], 1), *busy(["a"], 1, EPOCH + 600 * MINUTE)]
        store(daemon, long_ago, GPU, job="idler", imported=True)
        assert only(daemon.rows("jobs", "--findings", "--limit=1"))["job"] == "stuck"
    wait_for(lambda: daemon.rows("jobs", "--job", "stuck")[0]["state"] == "incomplete", "the end")
    killed = only(explain(daemon, "--job", "stuck")["rows"])
    for row in (live, killed):
        assert (row["finding"], row["rank"]) == ("hang", 1) and "for rank 1" in row["evidence"]
        assert row["lost_percent"] == pytest.approx(95, abs=1)


REAL = {
    "steps/v100_resnet50_no_workers.json.gz": ["input", "launch"],
    "v100_fractional_epoch.json.gz": [],
    "h100_qwen.json.gz": [],
    "a100_nccl.json.gz": ["launch"],
    "a100_long_names.json.gz": ["startup", "unexplained"],
    "nsys2026_h100_2gpu.sqlite.gz": ["copy"],
    # The kernels of its graphs are missing, so its GPU only looks idle.
    "nsys2025_rtx3060_graphs.sqlite.gz": [],
}


@pytest.mark.parametrize("name", REAL)
def test_the_findings_of_real_traces(traces, daemon, name):
    daemon.ctl("import", traces / name)
    answer = explain(daemon)
    assert answer["names"] == REAL[name]
    is_healthy = not REAL[name] and not answer["coverage"]["gaps"]
    assert (answer["summary"]["verdict"] == "Nothing stands out.") == is_healthy


def test_run_ends_with_the_slow_loader_of_the_example(folder):
    options = {"cwd": folder, "env": environment(COLUMNS=80)}
    result = kprofctl("run", "--db", "a.db", BUILD / "examples/cpu_training", "100", **options)
    first_loss, last_loss = (float(word) for word in result.stdout.split()[-3::2])
    assert last_loss < first_loss / 10
    ending = result.stderr.split("\nTop finding: ")[1]
    assert ending.startswith("The GPUs wait for input") and "DataLoader" in ending
    command = shlex.split(ending.split("More: kprofctl ")[1])
    answer = json.loads(kprofctl(*command, "--format=json", **options).stdout)
    assert command[0] == "explain" and answer["rows"][0]["finding"] == "input"
    assert (answer["summary"]["ranks"], answer["summary"]["steps"]) == (4, 4 * 49)
