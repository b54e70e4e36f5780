"""Summaries give the answers that the hours give, whatever has happened to the store."""

# Sanitizers: address

import json
import os
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from tempfile import TemporaryDirectory

import pytest
from folding import fold, value
from harness import Daemon, kprofctl, wait_for
from users import ALICE, BOB, acting_as, ask
from wire import EPOCH, HOUR, MINUTE, Source, common, control, ingest

# The hours from here on fill several spans of 64 hours, and lie in two of 512.
START = (EPOCH // (512 * HOUR) * 512 - 136) * HOUR
HOURS = 400
# Without root all jobs have one user, whose two summaries of 512 hours are not worth merging.
LONGEST = 4096 if os.geteuid() == 0 else 512
QUESTIONS = [
    (),
    ("--by", "class"),
    ("--by", "user,base"),
    ("--by", "job"),
    ("--by", "rank", "--job", "long"),
    ("--by", "gpu"),
    ("--kernel", "gemm_1", "--histogram"),
    ("--kernel", "no such name"),
    ("--class", "gemm"),
    ("--kind", "memcpy"),
    ("--kind", "range"),
    ("--job", "long"),
    ("--job", "short3"),
    ("--user", str(ALICE)),
    ("--since", str((START + 3 * HOUR + 90 * MINUTE) // 10**9), "--until", str(EPOCH // 10**9)),
]


def records(hours, seed=0):
    draw = random.Random(seed)
    names = [("kernel", f"gemm_{number}<float>") for number in range(8)] + [("memcpy", "HtoD")]
    return [
        {
            "kind": kind,
            "name": name,
            "start": START + hour * HOUR + draw.randrange(MINUTE),
            "duration": int(draw.lognormvariate(10, 2)),
            "device": hour % 2,
            "bytes": 4096 if kind == "memcpy" else None,
        }
        for hour in hours
        for kind, name in names
    ]


def fill(daemon):
    """One job runs all the time. Others are short, lose records, pause or are killed."""
    for rank in range(2):
        ranges = [{"kind": "range", "start": START + h * HOUR, "duration": h} for h in range(HOURS)]
        source = Source(daemon, job="long", rank=rank).send(ranges)
        source.finish(records(range(HOURS), rank))
    for number in range(8):
        first = 100 + 20 * number
        time_ns = START + first * HOUR
        with acting_as((ALICE, BOB)[number % 2]) if os.geteuid() == 0 else nullcontext():
            source = Source(daemon, job=f"short{number}")
        with source:
            source.send(
                # The last job has nothing but its losses.
                records(range(first, first + 25), number) if number < 7 else [],
                losses=[ingest.Loss(time_ns=time_ns, cause=common.LOSS_CUPTI, count=number)],
                states=[ingest.StateChange(time_ns=time_ns, state=common.STATE_PAUSED)][:number],
                flush=True,
                goodbye=number % 3 > 0,
            ).wait_stored()


@pytest.fixture(scope="module")
def filled():
    """The bytes of a store. Its folder must be one that other users can enter."""
    with TemporaryDirectory(prefix="kprof-test-") as folder:
        os.chmod(folder, 0o755)
        daemon = Daemon(folder).start()
        try:
            fill(daemon)
        finally:
            daemon.stop()
        return daemon.db.read_bytes()


@pytest.fixture
def node(new_daemon, filled):
    daemon = new_daemon()
    daemon.db.write_bytes(filled)
    return daemon


def copy_of(db, name, script=""):
    path = db.with_name(name)
    with closing(sqlite3.connect(db)) as source, closing(sqlite3.connect(path)) as copy:
        source.backup(copy)
        copy.executescript(script)
    return path


def answer(db, *question):
    return json.loads(kprofctl("--db", db, "--format", "json", "query", *question).stdout)


def assert_equal(found, expected):
    # It comes from a sum of floating-point numbers, whose last digit depends on their order.
    for row in expected["rows"]:
        row["stddev_ns"] = pytest.approx(row["stddev_ns"], abs=1)
    assert found == expected


def check(db, questions=((),)):
    """Compares with the hours of one state of the file, and gives the first answer."""
    fast = copy_of(db, "fast.db")
    plain = copy_of(fast, "plain.db", "DELETE FROM summaries")
    answers = [answer(fast, *question) for question in questions]
    for question, found in zip(questions, answers, strict=True):
        assert_equal(found, answer(plain, *question))
    return answers[0]


def count(found):
    return sum(row["count"] for row in found["rows"])


def codes(found):
    return {caveat["code"] for caveat in found["coverage"]["caveats"]}


def lengths(daemon):
    sql = "SELECT group_concat(DISTINCT (until_ns - start_ns) / ?) FROM summaries"
    return {int(hours) for hours in (value(daemon, sql, HOUR) or "").split(",") if hours}


def wait_summarized(daemon):
    stale = "SELECT 1 FROM stale_spans WHERE until_ns < ? UNION SELECT 1 FROM meta"
    stale += " WHERE NOT watched_until_ns"
    wait_for(lambda: not value(daemon, stale, EPOCH), "the summaries")
    assert lengths(daemon) >= {8, 64, LONGEST}


def check_bytes(daemon):
    unexplained = """SELECT sum(others) - 384 * (SELECT count(*) FROM sources)
        - (SELECT sum(bytes) FROM periods) - (SELECT sum(bytes) FROM name_owners)
        - (SELECT total(length(head) + length(entries) + 64) FROM summaries) FROM user_bytes"""
    assert value(daemon, unexplained) == 0


KERNELS = 8 * (2 * HOURS + 7 * 25)


def test_every_question_gets_the_answer_of_the_hours(node):
    assert lengths(node) >= {8, 64, LONGEST}
    found = check(node.db, QUESTIONS)
    assert count(found) == KERNELS
    assert [found["coverage"][key] for key in ("sources", "incomplete", "dropped")] == [10, 3, 28]
    check_bytes(node)


def test_a_series_gets_the_answer_of_the_hours_and_reads_few_of_them(node):
    # In two ranks, a kernel runs on from one interval of two days into the next.
    end = (START // (48 * HOUR) + 3) * 48 * HOUR
    for rank in range(2):
        record = {"name": "gemm_1<float>", "start": end - MINUTE, "duration": (2 + rank) * MINUTE}
        Source(node.start() if rank == 0 else node).finish([record])
    node.stop()
    plain = copy_of(node.db, "plain.db", "DELETE FROM summaries")
    bare = copy_of(node.db, "bare.db", "DELETE FROM rollups")

    def series(db, *flags):
        return json.loads(kprofctl("--db", db, "--format=json", "series", *flags).stdout)

    until = ("--since", str(START // 10**9), "--until", str(end // 10**9 + 30))
    for flags in (("--bins=10",), ("--bins=10", "--by=job"), ("--bins=3", *until), ("--bins=40",)):
        assert series(node.db, *flags) == series(plain, *flags), flags
    assert KERNELS * 0.9 < count(series(bare, "--bins=10")) < KERNELS


def test_a_question_about_everything_reads_no_hour(node):
    bare = copy_of(node.db, "bare.db", "DELETE FROM rollups")
    for question in ((), ("--by", "user"), ("--host", os.uname().nodename)):
        assert count(answer(bare, *question)) == KERNELS


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
def test_a_user_sees_only_their_own_part(node):
    replies = ask(ALICE, node.start(), query=control.QueryRequest())
    assert [group.statistics.count for reply in replies for group in reply.groups] == [4 * 25 * 8]
    coverage = replies[-1].coverage
    assert (coverage.sources, coverage.incomplete_sources, sum(coverage.losses)) == (4, 2, 12)


def test_late_records_count_at_once_and_are_summarized_in_the_background(node):
    Source(node.start(), job="late").finish(records([5, 300], 99))
    assert count(check(node.db)) == KERNELS + 16
    fold(node)
    assert count(check(node.db)) == KERNELS + 16
    wait_summarized(node)
    assert count(check(node.db)) == KERNELS + 16


def test_a_cleared_job_leaves_the_answers_at_once(node):
    node.start().ctl("clear", "--job", "short3")
    assert count(node.json("query")) == KERNELS - 200
    wait_for(lambda: value(node, "SELECT count(*) FROM sources") == 9, "the deletion")
    node.stop()
    assert lengths(node) >= {8, 64, LONGEST}
    assert check(node.db, QUESTIONS[:4])["coverage"]["sources"] == 9
    check_bytes(node)


@pytest.mark.parametrize("loses", ["hours", "a process"])
def test_a_job_that_has_partly_expired_is_still_noticed(node, loses):
    old = "source = 1" + (f" AND start_ns < {START + 3 * HOUR}" if loses == "hours" else "")
    value(node, f"UPDATE periods SET arrival_ns = 1 WHERE {old}")
    node.start()
    wait_for(lambda: not value(node, f"SELECT 1 FROM periods WHERE {old}"), "the expiry")
    node.stop()
    assert LONGEST in lengths(node)
    found = check(node.db, [(), ("--job", "long"), ("--user", str(BOB))])
    assert count(found) == KERNELS - 8 * (3 if loses == "hours" else HOURS)
    assert "expired" in codes(found)


def test_changed_classes_apply_to_summaries(node):
    node.configure(class_conv="gemm_1")
    rows = node.start().rows("query", "--by", "class")
    assert {row["class"]: row["count"] for row in rows}["conv"] == KERNELS // 8


def test_a_metric_keeps_its_values_beside_more_metrics_than_a_rollup_holds(daemon):
    def send(hour, metrics):
        record = {"start": START + hour * HOUR, "duration": 1, "device": 0, "metrics": metrics}
        Source(daemon).finish([record])

    send(0, {"kept": 1})
    for number in range(16):
        send(8 + number // 4, {f"other{number}.{each}": 1 for each in range(16)})
    send(15, {"kept": 3})
    daemon.stop()
    assert check(daemon.db)["rows"][0]["metric_totals"]["kept"] == 4


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE summaries SET entries = randomblob(length(entries)) WHERE id % 2",
        "UPDATE summaries SET entries = x''",
        "UPDATE summaries SET head = randomblob(length(head)) WHERE id % 3 = 0",
        "UPDATE summaries SET until_ns = until_ns + 28800000000000",
        f"DELETE FROM summaries WHERE uid = {ALICE}",
    ],
)
def test_a_damaged_summary_is_passed_over(node, damage):
    assert count(check(copy_of(node.db, "damaged.db", damage))) == KERNELS


def test_a_damaged_hour_is_not_hidden_in_a_summary(node):
    hour = f"SELECT id FROM periods WHERE hourly AND source = 1 AND start_ns = {START}"
    value(node, f"UPDATE rollups SET data = x'00' WHERE period = ({hour})")
    Source(node.start()).finish(records([1]))
    node.stop()
    found = check(node.db)
    assert count(found) == KERNELS and "damaged_rollup" in codes(found)


def test_a_rebuilt_store_gets_new_summaries(node):
    page = value(node, "SELECT rootpage FROM sqlite_master WHERE name = 'summaries'")
    size = value(node, "PRAGMA page_size")
    with node.db.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    found = node.start().json("query")
    assert count(found) == KERNELS and "store_recovered" not in codes(found)
    node.stop()
    assert value(node, "SELECT count(*) FROM recoveries") == 1
    assert (
        value(node, "SELECT group_concat(finished || ' ' || unfinished) FROM source_counts")
        == "7 3"
    )
    assert lengths(node) >= {8, 64, LONGEST}
    check(node.db)
    check_bytes(node)


def test_a_daemon_that_is_killed_leaves_no_outdated_summary(node):
    for kills, moment in enumerate(("stored", "folded"), 1):
        Source(node.start()).finish(records([70], kills))
        if moment == "folded":
            fold(node)
        node.kill()
        assert count(check(node.db)) == KERNELS + 8 * kills
    wait_summarized(node.start())
    assert count(check(node.db)) == KERNELS + 16


def test_imports_that_share_a_file_leave_it_summarized(node):
    def import_hours(rank):
        events = [
            {"ph": "X", "cat": "kernel", "name": "gemm_0<float>", "pid": 0, "tid": 7, "dur": rank}
            | {"ts": (START + hour * HOUR) // 1000, "args": {"device": 0, "stream": 7}}
            for hour in range(0, HOURS, 4)
        ]
        path = node.folder / f"trace{rank}.json"
        path.write_text(json.dumps({"traceEvents": events}))
        kprofctl("--db", node.db, "import", path)

    with ThreadPoolExecutor() as pool:
        list(pool.map(import_hours, (1, 2, 3)))
    bare = copy_of(node.db, "bare.db", "DELETE FROM rollups")
    assert count(check(node.db)) == count(answer(bare)) == KERNELS + 3 * HOURS // 4
