"""kprofctl collectives tells transfer from waiting, and declines what it cannot match."""

# Sanitizers: address

import gzip
import json
import random

import pytest
from clickhouse import wait_sent
from client import NCCL_CALLS, NcclProgram, only
from engines import ENGINES, running
from folding import expire
from importing import EPOCH_US, document, kernel
from wire import EPOCH, SECOND, Control, store

MILLISECOND = 10**6
MEBIBYTE = 1 << 20
needs_nvtx = pytest.mark.skipif(not NCCL_CALLS.exists(), reason="NVTX comes with CUDA's toolkit")


def codes(answer):
    return {caveat["code"] for caveat in answer["coverage"]["caveats"]}


def last_counts(answer):
    return {row["rank"]: row["last_count"] for row in answer["rows"] if row["last_count"]}


def job(count=20, late=lambda k: 2, transfer=lambda k: MILLISECOND, name="AllReduce", ranks=4):
    """Each rank's records, with clocks a second apart. The others wait 3 ms for the late one."""
    made = {rank: [] for rank in range(ranks)}
    for k in range(count):
        for rank, records in made.items():
            duration = transfer(k) + (0 if rank == late(k) or late(k) is None else 3 * MILLISECOND)
            end = EPOCH + rank * SECOND + (k + 1) * 20 * MILLISECOND
            record = {"kind": "collective", "name": name, "category": "c0", "bytes": MEBIBYTE}
            record |= {"start": end - duration, "duration": duration, "device": 0}
            records.append(record | {"metrics": {"ranks": ranks, "sequence": k + 1, "calls": 1}})
    return made


def send(daemon, made, name="train"):
    for rank, records in made.items():
        store(daemon, records, job=name, rank=rank, pid=rank + 1, imported=True)


@pytest.mark.parametrize("skew_us", [0, 500_000])
def test_rank_7_of_the_dlrm_step_comes_last_to_5_of_8(daemon, traces, folder, skew_us):
    (folder / "dlrm").mkdir()
    for rank, path in enumerate(sorted((traces / "v100_dlrm_8rank").iterdir())):
        trace = json.loads(gzip.decompress(path.read_bytes()))
        trace["traceEvents"] = [
            each for each in trace["traceEvents"] if each.get("cat") == "kernel"
        ]
        for event in trace["traceEvents"]:
            event["ts"] += skew_us * (rank * 3 % 8)
        (folder / f"dlrm/rank{rank}.json").write_text(json.dumps(trace))
    daemon.ctl("import", folder / "dlrm")

    by_rank = daemon.json("collectives", "--by=rank")
    assert last_counts(by_rank) == {7: 5, 5: 2, 4: 1}
    assert (by_rank["rows"][0]["rank"], by_rank["summary"]["late_rank"]) == (7, 7)
    rows = daemon.rows("collectives")
    assert [(row["operation"], row["count"], row["transfer_ns"]) for row in rows] == [
        ("SendRecv", 5, 42_000),
        ("AllReduce", 3, 175_000),
    ]
    waiting = sum(row["total_ns"] - 8 * row["transfer_ns"] for row in rows)
    assert sum(row["wait_ns"] for row in rows) == waiting
    assert sum(row["caused_wait_ns"] for row in by_rank["rows"]) == waiting
    assert "Rank 7 comes last to 5 of 8" in daemon.ctl("collectives").stdout


def test_an_export_gives_the_same_answer_when_it_is_imported(daemon, traces, folder):
    daemon.ctl("import", traces / "v100_dlrm_8rank", "--job=first")
    daemon.ctl("export", "--kernel=nccl", "-o", folder / "export.json")
    daemon.ctl("import", folder / "export.json", "--job=second")
    assert (
        only(daemon.rows("query", "--kind=collective", "--job=second", "--by=job"))["count"] == 64
    )
    assert last_counts(daemon.json("collectives", "--job=second", "--by=rank")) == {
        7: 5,
        5: 2,
        4: 1,
    }


def test_real_traces_that_cannot_be_matched_are_declined(daemon, traces):
    for name in ("steps/two_of_128", "a100_nccl.json.gz", "jobs/heavy_stage"):
        daemon.ctl("import", traces / name, "--job", name)
    shards = daemon.json("collectives", "--job=steps/two_of_128")
    assert [(row["count"], row["wait_ns"]) for row in shards["rows"]] == [(8, None), (2, None)]
    assert "collectives_unmatched" in codes(shards) and shards["summary"]["verdict"] is None

    alone = daemon.rows("collectives", "--job=a100_nccl.json.gz")
    assert sum(row["count"] for row in alone) == 21
    assert ("0", "AllReduce", 2, 4 * 6637568) in [
        (row["communicator"], row["operation"], row["ranks"], row["bytes"]) for row in alone
    ]
    assert {(row["transfer_ns"], row["reason"]) for row in alone} == {
        (None, "only one of its ranks is here")
    }

    stages = daemon.json("collectives", "--job=jobs/heavy_stage")
    matched = {(row["operation"], row["matched"]) for row in stages["rows"]}
    assert matched == {("SendRecv", 0), ("AllReduce", 12), ("AllGather", 12), ("ReduceScatter", 12)}
    assert stages["summary"]["late_rank"] is None
    assert daemon.json("collectives")["summary"]["verdict"] is None


def test_pytorchs_sizes_give_the_bus_bandwidth_of_each_operation(daemon, folder):
    # Every operation has a whole buffer of 4,000 bytes, and takes 1 us on the rank that comes last.
    calls = [
        ("AllReduce", "allreduce", 1000, 1000, "Float"),
        ("AllGather", "_allgather_base", 500, 2000, "BFloat16"),
        ("ReduceScatter", "reduce_scatter_tensor_coalesced", 500, 125, "Long"),
        ("SendRecv", "all_to_allv", 4000, 4000, "Float8_e4m3fn"),
        ("Broadcast", "broadcast", 1000, 1000, "a type to come"),
    ]
    for rank in range(4):
        events = [
            kernel(
                f"ncclDevKernel_{name}(ncclDevKernelArgsStorage<4096ul>)",
                EPOCH_US + 1000 * k - rank,
                1 + rank,
                Collective_name=call,
                In_msg_nelems=given,
                Out_msg_nelems=taken,
                dtype=dtype,
                Group_size=4,
                Process_Group_Name="=tp",
            )
            for k, (name, call, given, taken, dtype) in enumerate(calls)
        ]
        path = folder / f"rank{rank}.json"
        path.write_text(document(events, distributedInfo={"rank": rank}))
        for _ in range(2):
            daemon.ctl("import", path, "--job=j")
    rows = daemon.rows("collectives")
    assert {row["operation"]: (row["bytes"], row["bus_bytes_per_second"]) for row in rows} == {
        "AllReduce": (4000, 6e9),
        "AllGather": (1000, 3e9),
        "ReduceScatter": (1000, 3e9),
        "AlltoAll": (1000, 3e9),
        "Broadcast": (None, None),
    }
    assert {(row["communicator"], row["count"], row["wait_ns"]) for row in rows} == {
        ("=tp", 1, 6000)
    }
    assert [row["records"] for row in daemon.rows("status")] == [5] * 4


def test_a_slow_link_is_told_from_a_late_rank_and_from_ranks_that_take_turns(daemon):
    send(daemon, job(), "late")
    send(daemon, job(late=lambda k: k % 4), "turns")
    send(daemon, job(late=lambda k: None, transfer=lambda k: (1 + (k >= 12)) * MILLISECOND), "link")
    answers = {
        name: daemon.json("collectives", "--job", name) for name in ("late", "turns", "link")
    }
    assert {
        name: (answer["summary"]["late_rank"], answer["summary"]["slow_communicator"])
        for name, answer in answers.items()
    } == {"late": (2, None), "turns": (None, None), "link": (None, "c0")}
    late, link = only(answers["late"]["rows"]), only(answers["link"]["rows"])
    assert (late["transfer_ns"], late["wait_ns"]) == (20 * MILLISECOND, 180 * MILLISECOND)
    assert late["bus_bytes_per_second"] == 1.5 * MEBIBYTE * 1000
    assert (link["slowdown_ratio"], link["wait_ns"]) == (2, 0)
    assert link["slower_since"] == "2026-03-01T03:00:00.258000000Z"
    assert last_counts(daemon.json("collectives", "--job=link", "--by=rank")) == {}


def test_statistics_do_not_blame_one_of_two_ranks_that_are_equally_late(daemon):
    both = job()
    both[3] = [record | {"duration": record["duration"] + 1000} for record in both[2]]
    send(daemon, both, "both")
    send(daemon, job(), "one")
    expire(daemon, "records")
    answer = daemon.json("collectives", "--job=both", "--by=rank")
    assert answer["summary"]["estimated"] and answer["summary"]["late_rank"] is None
    caused = {row["rank"]: row["caused_wait_ns"] for row in answer["rows"]}
    assert caused[2] == caused[3] == answer["summary"]["wait_ns"] / 2
    assert daemon.json("collectives", "--job=one")["summary"]["late_rank"] == 2


def test_missing_records_and_ranks_are_never_matched_wrongly(daemon):
    holes = job()
    del holes[1][4:9]
    send(daemon, holes, "holes")
    answer = daemon.json("collectives", "--job=holes")
    assert (only(answer["rows"])["matched"], answer["summary"]["wait_ns"]) == (
        15,
        135 * MILLISECOND,
    )
    assert codes(answer) == {"collectives_unmatched", "collectives_unrecorded"}

    # In a trace nothing numbers the calls, so the same holes leave no way to match them.
    for records in holes.values():
        for record in records:
            del record["metrics"]["sequence"]
    send(daemon, holes, "unnumbered")
    assert "different numbers" in only(daemon.rows("collectives", "--job=unnumbered"))["reason"]

    apart, rng = job(), random.Random(1)
    for record in apart[3]:
        record["start"] += rng.randrange(10 * MILLISECOND)
    send(daemon, apart, "apart")
    assert "do not agree" in only(daemon.rows("collectives", "--job=apart"))["reason"]

    send(daemon, job(), "whole")
    some = daemon.json("collectives", "--job=whole", "--rank=1", "--rank=2")
    assert codes(some) == {"collectives_partial"} and some["summary"]["late_rank"] is None


def test_with_no_size_known_a_missing_rank_is_blamed_on_no_other_rank_and_no_link(daemon, traces):
    daemon.ctl("import", "--job=dlrm", *sorted((traces / "v100_dlrm_8rank").iterdir())[:7])
    answer = daemon.json("collectives", "--job=dlrm")
    assert "collectives_partial" in codes(answer) and "at least" in answer["summary"]["verdict"]

    # Rank 2 is late, and from the 12th on rank 0, whose node is another, is later still.
    made = job(transfer=lambda k: (1 + 9 * (k >= 12)) * MILLISECOND)
    del made[0]
    for records in made.values():
        for record in records:
            del record["metrics"]["ranks"]
    send(daemon, made, "split")
    summary = daemon.json("collectives", "--job=split")["summary"]
    assert summary["matched"] == 20
    assert (summary["late_rank"], summary["slow_communicator"]) == (None, None)


def test_clocks_may_drift_and_sizes_may_vary_without_end(daemon):
    made = job(count=1000, ranks=2, late=lambda k: 1)
    for k, (first, second) in enumerate(zip(made[0], made[1], strict=True)):
        second["start"] += 2000 * k
        first["bytes"] = second["bytes"] = 1024 + 2 * k
    send(daemon, made)
    rows = daemon.rows("collectives")
    assert [(row["bytes"], row["count"], row["matched"]) for row in rows] == [
        (1535, 512, 512),
        (2535, 488, 488),
    ]


def test_kernels_alone_are_matched_by_their_stream(daemon):
    made = job(count=5)
    for records in made.values():
        for record in records:
            del record["category"], record["metrics"], record["bytes"]
            record |= {"kind": "kernel", "name": "ncclDevKernel_AllReduce_Sum_f32", "stream": 9}
    send(daemon, made, "bare")
    send(daemon, job(), "named")
    answer = daemon.json("collectives")
    assert [(row["job"], row["communicator"], row["matched"]) for row in answer["rows"]] == [
        ("named", "c0", 20),
        ("bare", "stream 9", 5),
    ]
    assert codes(answer) == {"collectives_by_stream"}
    assert "takes rank" in daemon.ctl("collectives", "--by=gpu", status=2).stderr


@needs_nvtx
def test_calls_that_came_too_fast_for_records_are_reported(daemon):
    with NcclProgram(daemon, KPROF_TRACE="gpu") as program:
        program.finish("init 1 2 0", "call AllReduce 1 8 100000")
    answer = daemon.json("collectives")
    caveats = [each for each in answer["coverage"]["caveats"] if "unrecorded" in each["code"]]
    assert only(answer["rows"])["count"] + sum(each["count"] for each in caveats) == 100000


def run_live_rank(daemon, rank):
    """Rank 1 comes last to each of 10 collectives, which wait behind 5 s of other work."""
    duration = 1000 if rank == 1 else 9000
    starts = [5 * SECOND + k * 10**4 for k in range(10)]
    with NcclProgram(daemon, KPROF_JOB="live", RANK=rank) as program:
        program.finish(
            *(f"init 0xabc 3 {rank}", "clock", f"kernel gemm 7 1 {5 * SECOND}"),
            "call AllGather 0xabc 500 10",
            *(f"kernel ncclDevKernel_AllGather_RING_LL 20 {start} {duration}" for start in starts),
        )


@needs_nvtx
def test_a_live_job_has_its_figures_in_the_fleet_and_after_its_records(new_daemon, folder):
    def figures(daemon, *flags):
        answer = daemon.json(*flags, "collectives")
        row, rank = only(answer["rows"]), daemon.rows(*flags, "collectives", "--by=rank")[0]
        assert answer["summary"]["estimated"] == ("collectives_estimated" in codes(answer))
        names = "communicator", "count", "bytes", "transfer_ns", "wait_ns", "bus_bytes_per_second"
        return (
            [row[name] for name in names],
            rank["rank"],
            rank["caused_wait_ns"],
            rank["last_count"],
        )

    expected = ["0000000000000abc", 10, 500, 10_000, 160_000, 1e9], 1, 160_000
    with running(ENGINES[0], folder) as servers:
        daemon = new_daemon(clickhouse=servers[0].url, clickhouse_interval="1h").start()
        for rank in range(3):
            run_live_rank(daemon, rank)
        assert figures(daemon) == (*expected, 10)
        wait_sent(daemon)
        assert figures(daemon, "--fleet") == (*expected, None)
        with Control(daemon) as control:
            replies = control.ask(status={}, fleet=True)
        counts = [only(each.communicators) for reply in replies for each in reply.sources]
        assert sorted((each.rank, each.issued) for each in counts) == [(0, 10), (1, 10), (2, 10)]
        daemon.stop()
    daemon.configure()
    expire(daemon.start(), "records")
    assert figures(daemon) == (*expected, None)
