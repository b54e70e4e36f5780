"""stragglers on real jobs whose causes are published, and on simulated ones, step by step."""

# Sanitizers: none

import gzip
import json
import random
import time
from contextlib import ExitStack
from datetime import datetime

import pytest
from clickhouse import servers, wait_sent
from folding import expire
from harness import Daemon, environment
from training_jobs import gpu, only, pause, store_job, train
from wire import EPOCH, HOUR, MINUTE, SECOND, Source, common, store


def flagged(answer, key="rank"):
    assert answer["rows"]
    return {row[key]: row["cause"] for row in answer["rows"] if row["flagged"]}


def patterns(answer):
    return {each["pattern"]: each["ranks"] for each in answer["summary"]["patterns"]}


def codes(answer):
    return {caveat["code"]: caveat["count"] for caveat in answer["coverage"]["caveats"]}


def times_ideal(answer):
    return 100 / (100 - sum(each["lost_percent"] for each in answer["summary"]["patterns"]))


def seconds(instant):
    return datetime.fromisoformat(instant[:19] + "+00:00").timestamp() - EPOCH / SECOND


@pytest.fixture(scope="module")
def node():
    """A daemon that sends to a fleet. Each test has its own jobs in it."""
    with servers(1) as (server,):
        server.start().init()
        daemon = Daemon(server.folder / "node", clickhouse=server.url, clickhouse_interval="1h")
        daemon.server = server
        yield daemon.start()
        daemon.stop()


@pytest.fixture
def real(node, traces):
    if not node.rows("status", "--job", "two_of_128"):
        for path in [*(traces / "jobs").iterdir(), traces / "steps/two_of_128"]:
            node.ctl("import", "--job", path.name, path)
        wait_sent(node)


@pytest.mark.parametrize("place", [[], ["--fleet"]], ids=["node", "fleet"])
def test_the_real_jobs_get_their_published_causes(node, real, place):
    answer = node.json("stragglers", *place, "--job", "slow_worker")
    assert (flagged(answer), patterns(answer)) == ({0: "gpu"}, {"rank": [0]})
    assert times_ideal(answer) == pytest.approx(1.97, abs=0.05)
    assert answer["summary"]["lacked_shapes"] == bool(place)

    answer = node.json("stragglers", *place, "--job", "heavy_stage")
    assert (flagged(answer), patterns(answer)) == ({}, {"group": [6, 7]})
    assert times_ideal(answer) == pytest.approx(1.18, abs=0.03)
    heaviest = answer["rows"][0]
    assert heaviest["slowdown"] == pytest.approx(1.61, abs=0.01)
    assert (heaviest["peers"], round(heaviest["step_ratio"], 1)) == (1, 1)

    answer = node.json("stragglers", *place, "--job", "uneven_inputs")
    assert (flagged(answer), set(patterns(answer))) == ({}, {"group", "rotating"})
    assert patterns(answer)["group"] == list(range(32, 64))
    # The study has 1.54, with the delays that a pipeline passes on.
    assert 1.25 < times_ideal(answer) < 1.6

    answer = node.json("stragglers", *place, "--job", "two_of_128")
    assert (flagged(answer), patterns(answer)) == ({}, {"group": [1]})
    assert codes(answer)["some_ranks"] == 126

    rows = node.rows("stragglers", *place, "--by", "gpu", "--until", "2025-01-01")
    assert [(r["job"], r["gpu"]) for r in rows if r["flagged"]] == [("slow_worker", 0)]
    assert {r["slowdown"] < 1.05 for r in rows if r["job"] == "heavy_stage"} == {True}


def test_a_slow_gpu_is_found_within_a_heavy_stage(daemon, traces, folder):
    for path in (traces / "jobs/heavy_stage").iterdir():
        trace = json.loads(gzip.decompress(path.read_bytes()))
        # The kernels of rank 7 get shorter, so that they do not overlap.
        for event in trace["traceEvents"] if path.name.startswith("rank7") else ():
            event["dur"] *= 1 if "nccl" in event["name"] else 0.8
        (folder / path.stem).write_text(json.dumps(trace))
    daemon.ctl("import", "--job", "both", *folder.glob("rank*.json"))
    answer = daemon.json("stragglers")
    assert (flagged(answer), patterns(answer)) == ({6: "gpu"}, {"rank": [6], "group": [6, 7]})


@pytest.mark.parametrize(
    ("fault", "causes", "found"),
    [
        (only(set()), {}, {}),
        (only({2}, kernels=1.2), {2: "gpu"}, {"rank": [2]}),
        (
            only({4, 5, 6, 7}, kernels=1.2),
            dict.fromkeys(range(4, 8), "gpu"),
            {"rank": [4, 5, 6, 7]},
        ),
        (only({2}, size=1.2), {2: "kernel"}, {"rank": [2]}),
        (only({2}, sgemm_nn=1.4), {2: "kernel"}, {"rank": [2]}),
        (only({2}, gaps=6), {2: "host"}, {"rank": [2]}),
        (only({4, 5, 6, 7}, size=1.3), {}, {"group": [4, 5, 6, 7]}),
        (only({1, 5}, size=1.3), {}, {"group": [1, 5]}),
        (lambda rank, seconds: {"kernels": 3} if rank == 2 and 20 < seconds < 21 else {}, {}, {}),
    ],
    ids=["healthy", "gpu", "node", "inputs", "kernel", "host", "half", "strided", "once"],
)
def test_only_a_rank_that_is_slow_in_most_steps_is_flagged(daemon, fault, causes, found):
    store_job(daemon, "job", train(fault, ranks=8, steps=60))
    answer = daemon.json("stragglers")
    assert (flagged(answer), patterns(answer)) == (causes, found)
    assert {row["steps"] for row in answer["rows"]} == {59}


def test_the_cost_is_the_time_that_the_job_would_save(daemon):
    healthy, slow = train(only(set())), train(only({2}, kernels=1.5))
    store_job(daemon, "job", slow)
    saved_ns = 4 * (slow[0][-1]["start"] - healthy[0][-1]["start"])
    assert daemon.json("stragglers")["summary"]["lost_ns"] == pytest.approx(saved_ns, rel=0.05)
    table = daemon.ctl("stragglers", env=environment(COLUMNS=80)).stdout
    assert "The others wait for rank 2. That costs " in table


@pytest.mark.parametrize("symptom", [{"gaps": 12}, {"size": 1.5}], ids=["pauses", "inputs"])
@pytest.mark.parametrize("skew_ns", [0, SECOND // 2])
def test_ranks_that_take_turns_are_not_flagged(daemon, symptom, skew_ns):
    dice = random.Random(1)
    records = train(lambda *_: symptom if dice.random() < 0.15 else {}, 4, 100, SECOND // 10)
    for record in records[1]:
        record["start"] += skew_ns
    store_job(daemon, "job", records)
    answer = daemon.json("stragglers")
    assert (flagged(answer), patterns(answer)) == ({}, {"rotating": [0, 1, 2, 3]})
    assert 1.1 < times_ideal(answer) < 1.25


def test_steps_that_vary_alike_on_all_ranks_are_no_pattern_under_skewed_clocks(daemon):
    def same_for_all(_, seconds):
        return {"size": random.Random(seconds).uniform(1, 2)}

    records = train(same_for_all, 4, 100, SECOND // 10)
    for record in records[1] + records[2]:
        record["start"] += SECOND // 2
    store_job(daemon, "job", records)
    answer = daemon.json("stragglers")
    assert (flagged(answer), patterns(answer)) == ({}, {})


def test_an_hour_of_a_day_is_found_and_dated(node):
    def fault(rank, seconds):
        if rank == 1 and 37_000 < seconds < 40_600:
            return {"kernels": 1.2}
        return {"gaps": 7} if rank == 3 and seconds > 70_000 else {}

    def check(answer, within):
        assert flagged(answer) == {1: "gpu", 3: "host"}
        rows = {row["rank"]: row for row in answer["rows"]}
        assert rows[1]["kernel_ratio"] < 1.02
        assert seconds(rows[1]["since"]) == pytest.approx(37_000, abs=within)
        assert seconds(rows[1]["until"]) == pytest.approx(40_600, abs=within)
        assert seconds(rows[3]["since"]) == pytest.approx(70_000, abs=within)
        assert (rows[3]["until"], rows[0]["since"]) == (None, None)
        lost = {each["ranks"][0]: each["lost_ns"] for each in answer["summary"]["patterns"]}
        assert lost[1] == pytest.approx(4 * HOUR * 0.16 / 1.1, rel=0.15)

    store_job(node, "day", train(fault, steps=330, step_ns=4 * MINUTE))
    wait_sent(node)
    check(node.json("stragglers", "--job", "day"), 300)
    check(node.json("stragglers", "--fleet", "--job", "day"), 300)


def test_a_fleet_that_is_catching_up_blames_only_the_slow_gpu(node):
    """The late node has sent only the first steps, and its ranks have been idle ever since."""
    start = time.time_ns() - 2 * MINUTE
    with ExitStack() as running_ranks:
        for rank, own in enumerate(train(only({1}, kernels=1.3), 8, 2, 20 * SECOND, start)):
            source = running_ranks.enter_context(Source(node, job="catching up", rank=rank))
            source.flush(own[:5] if rank > 4 else own, devices=[common.Device(**gpu(rank))])
        wait_sent(node)
        now = time.time_ns()
        node.server.execute(
            "INSERT INTO kprof.nodes (node, name, seen_ns, complete_ns, interval_ns)"
            f" VALUES (1, 'behind', {now}, {start}, {SECOND * 10})"
        )
        answer = node.json("stragglers", "--fleet", "--job", "catching up")
    assert (answer["coverage"]["late_nodes"], flagged(answer)) == (["behind"], {1: "gpu"})
    assert {row["rank"] for row in answer["rows"] if row["withheld"]} == {5, 6, 7}


def test_ranks_whose_records_stop_while_the_job_goes_on_get_no_verdict(node):
    """No node is known to be late, and the silent ranks look idle ever since."""
    start = time.time_ns() - 5 * MINUTE
    with ExitStack() as running_ranks:
        for rank, own in enumerate(train(only({1}, kernels=1.3), 16, 12, 15 * SECOND, start)):
            source = running_ranks.enter_context(Source(node, job="silent", rank=rank))
            sent = own[: 3 + 7 * (rank - 10)] if rank >= 10 else own
            source.flush(sent, devices=[common.Device(**gpu(rank))])
        answer = node.json("stragglers", "--job", "silent")
    assert flagged(answer) == {1: "gpu"}
    assert 10 in {row["rank"] for row in answer["rows"] if row["withheld"]}


def test_a_short_slowdown_counts_only_if_nearly_all_its_steps_are_slow(daemon):
    def begins(rank, seconds):
        return {"kernels": 1.2} if rank == 1 and seconds > 40 else {}

    def streak(rank, seconds):
        return begins(rank, seconds) if int(seconds) % 6 else {}

    store_job(daemon, "lasting", train(begins, steps=70))
    store_job(daemon, "streak", train(streak, steps=70))
    (row,) = [row for row in daemon.rows("stragglers") if row["flagged"]]
    assert (row["job"], row["rank"], row["cause"]) == ("lasting", 1, "gpu")
    assert seconds(row["since"]) == pytest.approx(40, abs=1.5)


def test_a_slowdown_is_dated_to_the_hour_once_the_minutes_are_gone(daemon):
    def fault(rank, seconds):
        return {"kernels": 1.2} if rank == 1 and seconds > 10 * 3600 else {}

    store_job(daemon, "job", train(fault, steps=200, step_ns=4 * MINUTE))
    expire(daemon, "minutes")
    row = daemon.rows("stragglers")[0]
    assert (row["rank"], row["cause"], seconds(row["since"])) == (1, "gpu", 10 * 3600)


def store_with(daemon, records, rank, **trouble):
    for each, own in enumerate(records):
        with Source(daemon, job="job", rank=each, imported=True) as source:
            source.send(devices=[common.Device(**gpu(each))])
            source.finish(own, **(trouble if each == rank else {}))


def dropped(count):
    return {"losses": [{"cause": common.LOSS_BUFFER_FULL, "count": count, "time_ns": EPOCH + 1}]}


@pytest.mark.parametrize("trouble", ["dropped", "paused"])
def test_missing_records_that_look_like_gaps_get_no_verdict(daemon, trouble):
    records = train(only(set()), steps=2)
    gone = records[2][2:8]
    records[2] = records[2][:2] + records[2][8:]
    states = {"states": pause(gone[0]["start"], gone[-1]["start"])}
    store_with(daemon, records, 2, **(states if trouble == "paused" else dropped(len(gone))))
    answer = daemon.json("stragglers")
    assert (flagged(answer), patterns(answer), codes(answer)["verdict_withheld"]) == ({}, {}, 1)
    assert [row["rank"] for row in answer["rows"] if row["withheld"]] == [2]
    assert answer["rows"][0]["reason"].startswith("no verdict")


@pytest.mark.parametrize(
    ("fault", "lost", "causes"),
    [({"gaps": 8}, 100, {}), ({"gaps": 8}, 1, {2: "host"}), ({"kernels": 1.2}, 100, {2: "gpu"})],
)
def test_losses_withhold_only_what_they_could_explain(daemon, fault, lost, causes):
    store_with(daemon, train(only({2}, **fault)), 2, **dropped(lost))
    assert flagged(daemon.json("stragglers")) == causes


def test_a_job_that_is_seen_in_part_says_so(daemon):
    for rank, own in enumerate(train(only(set()))):
        store(daemon, own, [gpu(rank)], job="labelled", rank=rank, labels={"WORLD_SIZE": "16"})
        store(daemon, own, [gpu(rank)], job="upper", rank=rank + 8)
        store(daemon, own, [gpu(rank)], job="whole", rank=rank, labels={"WORLD_SIZE": "4"})
    warnings = daemon.json("stragglers")["coverage"]["warnings"]
    assert [text.split(" are seen")[0] for text in warnings] == [
        "Only 4 of 16 ranks of job labelled",
        "Only 4 of at least 12 ranks of job upper",
    ]


def test_gpus_are_compared_only_on_like_work(daemon):
    def single(job, number, **factors):
        store_job(daemon, job, train(only({0}, **factors), ranks=1), number)

    for number in range(3):
        single(f"small{number}", number)
    single("large", 3, size=3)
    single("hot0", 4, kernels=1.3)
    single("hot1", 4, kernels=1.3)
    other = [r for r in train(only({0}, kernels=3), ranks=1)[0] if r["name"] == "sgemm_nn"]
    store_job(daemon, "unrelated", [other], 5)
    answer = daemon.json("stragglers", "--by", "gpu")
    assert flagged(answer, "gpu") == {4: "gpu"}
    ratios = {row["gpu"]: row["slowdown"] and round(row["slowdown"], 1) for row in answer["rows"]}
    assert ratios == {0: 1, 1: 1, 2: 1, 3: None, 4: 1.3, 5: None}
    expire(daemon, "records")
    rows = daemon.rows("stragglers", "--by", "gpu")
    assert {row["gpu"]: row["slowdown"] for row in rows}[3] is None


def pipeline(fault, ranks):
    names = {"ncclAllReduce": "ncclDevKernel_SendRecv"}
    return [
        [{**record, "name": names.get(record["name"], record["name"])} for record in own]
        for own in train(fault, ranks, steps=12)
    ]


@pytest.mark.parametrize("heavy", [range(12, 16), range(3, 16, 4)], ids=["blocks", "interleaved"])
@pytest.mark.parametrize("missing", [{0}, {15}, {2, 5}, {1, 2, 6, 13}], ids=str)
def test_a_heavy_stage_is_no_fault_when_ranks_are_missing(daemon, heavy, missing):
    def fault(rank, _):
        return {"size": 1.3 if rank in heavy else 1, "kernels": 1.15 if rank == 9 else 1}

    for rank, own in enumerate(pipeline(fault, 16)):
        if rank not in missing:
            store(daemon, own, [gpu(rank)], job="job", rank=rank, imported=True)
    answer = daemon.json("stragglers")
    assert flagged(answer) == {9: "gpu"}
    assert patterns(answer) == {"rank": [9], "group": sorted(set(heavy) - missing)}


@pytest.mark.parametrize(
    "seen", [[*range(1, 8)], [*range(7)], [0, 1, 2, 3, 7], [1, 3, 6, 7]], ids=str
)
def test_a_stage_of_which_one_rank_is_seen_is_not_taken_for_another(daemon, traces, seen):
    files = [traces / f"jobs/heavy_stage/rank{rank}.json.gz" for rank in seen]
    daemon.ctl("import", "--job", "part", *files)
    answer = daemon.json("stragglers")
    assert (flagged(answer), patterns(answer)) == ({}, {"group": [r for r in seen if r > 5]})
    assert flagged(daemon.json("stragglers", "--by", "gpu"), "gpu") == {}


def test_a_slow_gpu_is_found_without_its_neighbour(node, real):
    seen = [f"--rank={rank}" for rank in range(16) if rank != 1]
    assert flagged(node.json("stragglers", "--job", "slow_worker", *seen)) == {0: "gpu"}


def test_a_gpu_that_had_a_few_long_inputs_is_not_slow(daemon):
    """Each kernel is called many times in a step, and its shape does not show the input's size."""

    def in_layers(record):
        part = record["duration"] // 30
        return [
            {**record, "start": record["start"] + i * part, "duration": part} for i in range(30)
        ]

    def fault(rank, seconds):
        if rank == 1:
            return {"kernels": 1.3}
        return {"kernels": 2} if rank == 5 and 3 < seconds < 7 else {}

    records = [
        [part for r in own for part in ([r] if "nccl" in r["name"] else in_layers(r))]
        for own in train(fault, ranks=8, steps=12)
    ]
    store_job(daemon, "job", records)
    answer = daemon.json("stragglers", "--by", "gpu")
    assert flagged(answer, "gpu") == {1: "gpu"}
    assert {row["gpu"] for row in answer["rows"] if row["slowdown"] > 1.1} == {1, 5}
