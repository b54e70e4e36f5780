"""Busy time, against the real traces and against a plain model of it."""

# Sanitizers: address

import os
import random
from collections import Counter

import pytest
import wire
from folding import damage_block, expire, fold, value
from harness import SANITIZE, environment, kprofctl, wait_for
from wire import EPOCH, HOUR, MINUTE, SECOND, common, ingest

DAY = 24 * HOUR
TIMES = ["busy_ns", "compute_ns", "communication_ns", "exposed_communication_ns", "copy_ns"]
WORK = {
    "compute": {"name": "sgemm"},
    "communication": {"name": "ncclDevKernel_AllReduce"},
    "copy": {"name": "Memcpy HtoD", "kind": "memcpy"},
    "fill": {"name": "Memset", "kind": "memset"},
}


def record(start, duration, work="compute", device=0):
    return {"start": EPOCH + start, "duration": duration, "device": device, **WORK[work]}


def model(records, since=0, until=2**63):
    """The figures of TIMES, from a walk along every start and end."""
    edges = []
    for each in records:
        start, end = max(each["start"], since), min(each["start"] + each["duration"], until)
        work = "copy" if "kind" in each else "comm" if "nccl" in each["name"] else "compute"
        edges += [(start, work, 1), (end, work, -1)] if start < end else []
    running, totals, before = Counter(), [0] * len(TIMES), 0
    for time, work, step in sorted(edges):
        now = set(+running)
        for i, on in enumerate(
            [now, "compute" in now, "comm" in now, now == {"comm"}, "copy" in now]
        ):
            totals[i] += time - before if on else 0
        running[work] += step
        before = time
    return totals


class Process(wire.Source):
    """A source whose ordinals are the GPUs of that list. It remembers what it has sent."""

    def __init__(self, daemon, job, gpus=(0,), uid=None, **hello):
        try:
            if uid:
                os.seteuid(uid)
            super().__init__(daemon, job=job, **hello)
        finally:
            os.seteuid(os.getuid())
        self.job, self.gpus, self.records = job, gpus, []
        devices = [
            common.Device(ordinal=ordinal, index=gpu, uuid=f"GPU-{gpu}")
            for ordinal, gpu in enumerate(gpus)
        ]
        self.send(devices=devices)

    def run(self, *records):
        self.records += records
        return self.flush(records)

    def on(self, gpu):
        return [each for each in self.records if self.gpus[each["device"]] == gpu]


def ask(daemon, filters=(), whole_gpus=False, uid=None):
    """The times by job and GPU, and the warnings."""
    try:
        if uid:
            os.seteuid(uid)
        control = wire.Control(daemon)
    finally:
        os.seteuid(os.getuid())
    with control:
        pairs = [wire.control.Filter(key=key, value=str(text)) for key, text in filters]
        request = wire.control.BusyRequest(whole_gpus=whole_gpus)
        control.write(wire.control.Request(version=1, filters=pairs, busy=request))
        replies = list(control.replies())
    rows = [row for reply in replies for row in reply.busy]
    times = {(row.source.job, row.gpu.index): [getattr(row, t) for t in TIMES] for row in rows}
    assert len(times) == len(rows)
    return {key: row for key, row in times.items() if any(row)}, replies[-1].coverage.warnings


def check(daemon, processes, since=0, until=2**63, uid=None, by_job=False):
    """Both kinds of row are as the model has them, with no warning."""
    filters = [("since", since), ("until", until)]
    filters += [("job", process.job) for process in processes if by_job]
    apart, together = {}, {}
    for process in processes:
        for gpu in process.gpus:
            apart[process.job, gpu] = process.on(gpu)
            together["", gpu] = together.get(("", gpu), []) + process.on(gpu)
    for whole_gpus, groups in [(False, apart), (True, together)]:
        wanted = {key: model(records, since, until) for key, records in groups.items()}
        wanted = {key: times for key, times in wanted.items() if any(times)}
        assert ask(daemon, filters, whole_gpus, uid) == (wanted, [])


def scatter(rng, process, count):
    """Mostly short records around the edge of an hour, and some that span minutes."""
    lengths = [0, 1, SECOND // 10, SECOND, 5 * SECOND, 5 * SECOND, rng.choice([1, 3 * MINUTE])]
    middle = rng.randrange(HOUR - 4 * MINUTE, HOUR + 4 * MINUTE)
    return [
        record(
            middle + rng.randrange(-MINUTE, MINUTE) // SECOND * SECOND + rng.randrange(2),
            rng.choice(lengths),
            rng.choice(list(WORK)),
            rng.randrange(len(process.gpus)),
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("name", "busy_ns"),
    [
        ("rocm_vllm_graph", 10_717_708),
        ("a100_nccl", 157_500_014),
        ("a100_graphs_triton", 438_424_000),
        ("b200_eager", 11_596_482),
    ],
)
def test_real_traces_have_their_busy_time(daemon, traces, name, busy_ns):
    daemon.ctl("import", traces / f"{name}.json.gz")
    [row] = daemon.rows("overview")
    assert row["busy_ns"] == busy_ns == row["wall_ns"] - row["idle_ns"]
    fold(daemon)
    assert daemon.rows("overview") == [row]
    assert daemon.rows("overview", "--by", "gpu")[0].items() <= row.items()


def test_overview_splits_wall_time(daemon):
    process = Process(daemon, "train", gpus=(3,), rank=5)
    process.run(record(0, 400), record(100, 100), record(300, 300, "communication"))
    process.run(record(550, 150, "copy"), record(990, 10, "fill")).finish()
    [row] = daemon.rows("overview")
    assert {key: row[key] for key in row if key.endswith(("_ns", "percent"))} == {
        "wall_ns": 1000,
        "busy_ns": 710,
        "busy_percent": 71,
        "idle_ns": 290,
        "compute_ns": 400,
        "communication_ns": 300,
        "exposed_communication_ns": 150,
        "copy_ns": 160,
        "exposed_copy_ns": 160,
    }
    assert (row["job"], row["rank"], row["gpu"], row["gpu_uuid"]) == ("train", 5, 3, "GPU-3")
    lines = daemon.ctl("overview", env=environment(COLUMNS=80)).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert " ".join(lines[1].split()[-8:]) == "1.00us 710ns 71.0 290ns 400ns 300ns 150ns 160ns"
    assert "15.0% communication that nothing overlaps" in " ".join(lines)

    assert "gpu, user, minute or hour" in daemon.ctl("overview", "--by", "rank", status=2).stderr
    assert "memcpy or memset" in daemon.ctl("overview", "--kind", "range", status=2).stderr
    assert "nothing matches" in daemon.ctl("overview", "--gpu", "4").stderr


@pytest.mark.parametrize("seed", [1] if SANITIZE else [1, 2])
def test_any_order_of_arrival_gives_the_union(daemon, seed):
    rng = random.Random(seed)
    processes = [Process(daemon, "a", (0, 1)), Process(daemon, "b", (1, 0)), Process(daemon, "c")]

    def check_windows():
        check(daemon, processes)
        for _ in range(4):
            since = EPOCH + HOUR + rng.randrange(-5 * MINUTE, 3 * MINUTE)
            until = since + rng.choice([SECOND, MINUTE, 5 * MINUTE])
            check(daemon, processes, since, until)
            check(daemon, rng.sample(processes, 2), since, until, by_job=True)

    for _ in range(6):
        for process in rng.sample(processes, 2) * 2:
            process.run(*scatter(rng, process, 25))
        check_windows()
        fold(daemon)
    check_windows()

    daemon.ctl("clear", "--job", "a")
    processes[0].records = []
    check_windows()
    wait_for(
        lambda: not value(daemon, "SELECT 1 FROM sources WHERE source_id IS NULL"), "retention"
    )
    processes[0].run(*scatter(rng, processes[0], 25))
    fold(daemon)
    check_windows()


def test_busy_time_outlives_records_and_minutes(daemon):
    rng = random.Random(4)
    processes = [Process(daemon, job) for job in "abc"]
    for process in processes * 2:
        process.run(record(HOUR - MINUTE, 2 * MINUTE, "copy"), *scatter(rng, process, 40))
        fold(daemon)
    for process in processes:
        process.finish()
    everything = [each for process in processes for each in process.records]
    edge = EPOCH + HOUR

    expire(daemon, "records")
    check(daemon, processes)
    check(daemon, processes, edge - MINUTE, edge + 2 * MINUTE)
    times, [warning] = ask(daemon, [("since", edge + SECOND)], whole_gpus=True)
    assert times == {("", 0): model(everything, edge)}
    assert "widened" in warning
    times, [warning] = ask(daemon, [("job", "b"), ("job", "c")], whole_gpus=True)
    assert times["", 0][0] >= model(processes[1].records + processes[2].records)[0]
    assert "may be too high: processes shared a GPU" in warning
    assert "no longer kept" in ask(daemon, [("kernel", "sgemm")])[1][0]

    expire(daemon, "minutes")
    check(daemon, processes)
    check(daemon, processes, edge)
    times, [warning] = ask(daemon, [("since", edge + MINUTE // 2)], whole_gpus=True)
    assert times == {("", 0): model(everything, edge)}
    assert "widened" in warning

    expire(daemon, "hours")
    assert ask(daemon) == ({}, [])
    assert value(daemon, "SELECT (SELECT count(*) FROM busy) + count(*) FROM busy_tracks") == 0


def test_a_late_record_is_doubted_only_if_what_it_may_overlap_is_gone(daemon):
    process = Process(daemon, "a").run(record(0, 100), record(200, 100))
    expire(daemon, "records")
    process.run(record(300, 50))
    fold(daemon)
    check(daemon, [process])

    process.run(record(90, 20))
    for _ in range(2):
        times, [warning] = ask(daemon)
        assert times["a", 0][0] == 270
        assert "may be too high: some records came" in warning
        fold(daemon)


def test_records_in_order_do_not_have_old_blocks_decoded(daemon):
    """The damaged block shows whether it was read."""
    process = Process(daemon, "a").run(record(0, 100)).run(record(200, 100))
    fold(daemon)
    damage_block(daemon, 1)
    process.run(record(250, 100))
    fold(daemon)
    check(daemon, [process])

    process.run(record(50, 100))
    fold(daemon)
    assert "Damaged blocks" in ask(daemon)[1][0]


def test_a_long_record_over_many_blocks_is_exact(daemon):
    process = Process(daemon, "a")
    process.run(record(0, 10))
    for block in range(70):
        starts = [EPOCH + block * 10**5 + 20 * i for i in range(4096)]
        values = {"shape": 0, "start": starts, "duration": 10, "device": 0}
        columns = [wire.column(*pair) for pair in values.items()]
        process.send_batch(count=len(starts), columns=columns, flush=True).wait_stored()
    fold(daemon)
    process.run(record(0, 3 * HOUR, "communication"))
    compute = 70 * 4096 * 10
    for _ in range(2):
        assert ask(daemon) == ({("a", 0): [3 * HOUR, compute, 3 * HOUR, 3 * HOUR - compute, 0]}, [])
        assert ask(daemon, [("since", EPOCH + 5)])[0]["a", 0][1] == compute - 5
        fold(daemon)


def test_records_of_hours_count_whole_and_those_of_years_for_a_day(daemon):
    process = Process(daemon, "a").run(record(SECOND, 5 * HOUR), record(4 * HOUR, 2 * HOUR, "copy"))
    Process(daemon, "b", (1,)).run(record(0, 200 * 365 * DAY)).finish()
    for _ in range(2):
        check(daemon, [process], by_job=True)
        check(daemon, [process], EPOCH + 2 * HOUR + 7, EPOCH + 4 * HOUR + 9, by_job=True)
        times, [warning] = ask(daemon, [("job", "b")])
        assert times == {("b", 1): [DAY, DAY, 0, 0, 0]}
        assert "from 2026-03-02T03:00:00Z" in warning and "is too low" in warning
        assert "is too low" in ask(daemon, [("job", "b"), ("since", EPOCH + 999 * DAY)])[1][0]
        fold(daemon)


def test_many_long_records_stay_under_max_disk(new_daemon):
    daemon = new_daemon(max_disk="8MiB").start()
    Process(daemon, "a").run(*(record(-2 * i * DAY, DAY) for i in range(300, 0, -1))).finish()
    fold(daemon)
    assert sum(path.stat().st_size for path in daemon.folder.glob("kprof.db*")) < 4 << 20
    times, [warning] = ask(daemon)
    assert DAY <= times["a", 0][0] < 300 * DAY
    assert "is too low" in warning


def test_filters_on_records_narrow_busy_time(daemon):
    process = Process(daemon, "a")
    process.run(record(0, 100), record(50, 100, "communication"), record(120, 80, "copy"))
    process.finish(spans=[ingest.Span(number=1, from_ns=EPOCH + 90, to_ns=EPOCH + 130)])
    for _ in range(2):
        assert ask(daemon, [("class", "communication")])[0] == {("a", 0): [100, 0, 100, 100, 0]}
        assert ask(daemon, [("kernel", "gemm")])[0] == {("a", 0): [100, 100, 0, 0, 0]}
        assert ask(daemon, [("kind", "kernel")])[0] == {("a", 0): [150, 100, 100, 50, 0]}
        assert ask(daemon, [("span", 1)])[0] == {("a", 0): [40, 10, 40, 20, 10]}
        assert daemon.rows("overview", "--kernel", "absent") == []
        fold(daemon)


def test_a_process_is_one_row_and_idle_while_it_runs(daemon):
    past = -365 * DAY
    Process(daemon, "a", labels={"step": "1"}).run(record(past, 100)).finish()
    running = Process(daemon, "a", labels={"step": "2"}).run(record(past + 50, 100))
    for _ in range(2):
        [row] = daemon.rows("overview", "--until", "2025-03-01 03:00:01")
        assert (row["busy_ns"], row["wall_ns"]) == (150, SECOND)
        [row] = daemon.rows("overview", "--since", "2025-03-02", "--until", "2025-03-03")
        assert (row["busy_ns"], row["idle_ns"]) == (0, DAY)
        fold(daemon)
    running.finish()
    assert daemon.rows("overview", "--since", "2025-03-02") == []
    daemon.stop()
    assert " 150ns " in kprofctl("--db", daemon.db, "overview").stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")
def test_a_user_learns_nothing_of_another_on_the_same_gpu(daemon):
    rng = random.Random(5)
    other = Process(daemon, "other", uid=60002)
    own = [Process(daemon, job, uid=60001) for job in "ab"]
    for process in [other, *own] * 3:
        process.run(*scatter(rng, process, 40))
        fold(daemon)
    for _ in range(2):
        check(daemon, own, uid=60001)
        check(daemon, [other], uid=60002)
        check(daemon, [other, *own])
        expire(daemon, "records")
    daemon.ctl("clear", "--job", "other")
    check(daemon, own, uid=60001)


def test_changed_rows_get_a_higher_change_number(daemon):
    process = Process(daemon, "a").run(record(0, 10), record(MINUTE, 10))
    fold(daemon)
    before = value(daemon, "SELECT change FROM meta")
    process.run(record(MINUTE + 20, 10))
    fold(daemon)
    assert value(daemon, "SELECT count(*) FROM busy WHERE change > ?", before) == 2
    assert value(daemon, "SELECT count(*) FROM busy") == 3
    assert value(daemon, "SELECT max(change) <= (SELECT change FROM meta) FROM busy")
