"""Questions about a job read the copy of the rollups that is sorted by job, once it is complete."""

# Sanitizers: address

import json
import threading
from contextlib import closing

import pytest
from clickhouse import wait_sent
from ctl_data import GPU, training
from engines import ENGINES, running
from harness import kprofctl, wait_for
from sending import Relay, assert_fleet_is_exact, work
from wire import EPOCH, HOUR, SECOND, Source, store

DAY = 24 * HOUR
COPY = "FROM kprof.rollups_by_job FINAL"
LATER_TABLES = ["by_job_copied", "by_job_view", "rollups_by_job"]
ARRAY = {"SLURM_ARRAY_JOB_ID": "17"}


class Asker:
    """Asks through a relay, and so knows which table an answer came from."""

    def __init__(self, relay, node=None):
        self.relay = relay
        self.place = ["--dir", node.dir, "--fleet"] if node else ["--clickhouse", relay.url]
        self.met_split_statement = False

    def rows(self, question):
        self.sent = sent = []
        self.relay.fault = sent.append
        words = [*self.place, "--format=json", *question.split()]
        rows = json.loads(kprofctl(*words).stdout)["rows"]
        self.read_copy = any(COPY in statement for statement in sent)
        self.met_split_statement |= any(statement.count(COPY) > 1 for statement in sent)
        return sorted(rows, key=json.dumps)

    def count(self, job, *, from_copy):
        rows = self.rows(f"query --job {job} --by rank")
        assert self.read_copy == from_copy
        return sum(row["count"] for row in rows)


@pytest.fixture
def asker(server):
    with closing(Relay(server)) as relay:
        yield Asker(relay)


class LongJob:
    """48 ranks run for 60 hours, which takes two marks. Only kernel 1 is in the sample."""

    def __init__(self, server, asker):
        self.server, self.asker = server, asker
        server.execute("SYSTEM STOP MERGES kprof.rollups_by_job")
        server.execute(
            "INSERT INTO kprof.sources (source, job, rank, reach_until_ns)"
            f" SELECT number, 'long', number, {60 * HOUR} FROM numbers(48)"
        )

    def send(self, version, which, gpu="source + 1", records=None):
        self.server.execute(
            "INSERT INTO kprof.rollups (source, rank, start_ns, kernel, job, hourly, version, gpu,"
            " gpu_uuid, records, first_ns, last_ns, buckets, bucket_counts)"
            f" SELECT number % 48 AS source, source, (intDiv(number, 48) AS hour) * {HOUR} AS t,"
            f" arrayJoin([1, {2**63}]) AS kernel, 'long', 1, {version}, {gpu} AS gpu,"
            f" toString(gpu), {version if records is None else records} AS n, t + 5, t + 5, [0],"
            f" [n] FROM numbers({48 * 60}) WHERE {which}"
        )

    def check(self, statements, since_ns=0):
        rows = self.asker.rows(
            f"query --job long --by kernel,rank,gpu --since {since_ns // SECOND}"
        )
        expected = self.server.rows(
            "SELECT rank, gpu_uuid, sum(records) FROM kprof.rollups FINAL WHERE records > 0"
            f" AND job = 'long' AND last_ns >= {since_ns} GROUP BY kernel, rank, gpu_uuid"
        )
        found = [[row["rank"], row["gpu_uuid"], row["count"]] for row in rows]
        assert len(expected) >= 96 and sorted(found) == sorted(expected)
        on_rollups = [sql for sql in self.asker.sent if "sum(total_ns)" in sql]
        assert ["marked" if "AS mark" in sql else "final" for sql in on_rollups] == statements


def remove_copy(server, database="kprof"):
    for table in LATER_TABLES:
        server.execute(f"DROP TABLE IF EXISTS {database}.{table}")


def store_jobs(node):
    """Jobs that share kernels, GPUs and a name, and ranks that differ in their kernels."""
    gpus = [{"ordinal": i, "index": i, "uuid": f"GPU-{i}", "name": "H100"} for i in range(2)]
    when = {"start": EPOCH, "duration": 9000}
    others = [
        {"kind": "memcpy", "name": "HtoD", "bytes": 1 << 33, "device": 0, **when},
        {"kind": "range", "name": "step", "self": 700, "metrics": {"loss": 0.5}, **when},
    ]
    for rank in range(2):
        who = {"rank": rank, "host": f"n{rank}", "pid": 10 + rank, "imported": True}
        store(node, work(rank) + others, gpus, job="a", **who)
        store(node, training(70), GPU, job="train", **who)
        labels = ARRAY | {"SLURM_ARRAY_TASK_ID": str(rank)}
        store(node, work(5 + rank, 20), gpus, job=str(18 + rank), labels=labels, **who)
    store(node, [{"name": "only here", "device": 0, **when}], job="a", rank=2, imported=True)
    store(node, work(3), gpus, job="a", labels={"POD_NAMESPACE": "b"}, **who)
    store(node, work(4), gpus, imported=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_copy_gives_the_answers_that_the_rollups_give(engine, folder, new_daemon):
    part = f"--since {EPOCH // SECOND + 70} --until {EPOCH // SECOND + 130}"
    questions = [
        "query --job a --histogram --by kernel,job,rank,host,gpu,pid,user",
        "query --job a --job train --by class,namespace,rank,minute",
        f"query --job a --by base,host,gpu --gpu 1 {part}",
        "query --job a --namespace b --kernel sgemm --by pid",
        "query --job a --kind memcpy",
        "query --job 17 --by job,rank",
        "query --job 17_1 --by host",
        "ranges --job a --by rank",
        "stragglers --job 17 --by gpu",
        "stragglers --job train",
        "explain --job train",
    ]
    with running(engine, folder) as fleet, closing(Relay(fleet[0])) as relay:
        node = new_daemon(clickhouse=relay.url, clickhouse_interval="1h").start()
        store_jobs(node)
        wait_sent(node)
        asker, answers = Asker(relay, node), {}
        for question in questions:
            answers[question] = asker.rows(question)
            assert answers[question] and asker.read_copy, question
        assert asker.met_split_statement == (engine != "chdb")
        if engine == "chdb":
            long_job = LongJob(fleet[0], asker)
            long_job.send(1, "1")
            long_job.send(2, "hour = 50")
            long_job.check(["marked"])
        # One shard that lacks it keeps all from using theirs.
        database = "kprof_shard" if len(fleet) > 1 else "kprof"
        fleet[-1].execute(f"DROP TABLE {database}.by_job_copied")
        for question in questions:
            assert asker.rows(question) == answers[question] and not asker.read_copy, question
        node.stop()


def test_rows_from_before_the_copy_count_once_though_init_is_cut_off(server, asker, new_daemon):
    remove_copy(server.init())
    node = new_daemon(clickhouse=server.url, clickhouse_interval="1h").start()
    source = Source(node, job="a").flush(work(1, start=EPOCH - DAY) + work(2))
    wait_sent(node)
    assert "earlier release" not in node.log()
    assert asker.count("a", from_copy=False) == 600

    copies = []

    def cut_off_the_second(statement):
        if statement.startswith("INSERT INTO kprof.rollups_by_job"):
            copies.append(statement)
            return "refuse" if len(copies) == 2 else None
        return None

    asker.relay.fault = cut_off_the_second
    kprofctl("fleet", "init", "--clickhouse", asker.relay.url, status=1)
    source.finish(work(3))
    wait_sent(node)
    assert asker.count("a", from_copy=False) == 900
    asker.relay.fault = cut_off_the_second
    kprofctl("fleet", "init", "--clickhouse", asker.relay.url)
    assert len(copies) > 3 and copies.count(copies[0]) == 1
    assert asker.count("a", from_copy=True) == 900
    assert_fleet_is_exact(server, [node], 900)


def test_init_waits_for_an_insert_that_began_before_the_view(server, asker):
    remove_copy(server.init())
    server.execute("INSERT INTO kprof.sources (source, job) VALUES (1, 'a')")
    columns = "source, job, hourly, records, buckets, bucket_counts"
    insert = f"INSERT INTO kprof.rollups ({columns}) SELECT 1, 'a', 1, 7 + sleep(2), [0], [7]"
    inserting = threading.Thread(target=server.execute, args=(insert,))
    inserting.start()
    running_inserts = "SELECT count() FROM system.processes WHERE query LIKE 'INSERT%'"
    wait_for(lambda: server.value(running_inserts) or not inserting.is_alive(), "the insert")
    server.init()
    inserting.join()
    assert asker.count("a", from_copy=True) == 7


def test_rows_that_passed_a_missing_view_are_copied_by_the_next_init(server, asker, new_daemon):
    server.init().execute("DROP TABLE kprof.by_job_view")
    node = new_daemon(clickhouse=server.url, clickhouse_interval="1h").start()
    store(node, work(1), job="a")
    wait_sent(node)
    assert asker.count("a", from_copy=False) == 300
    server.init()
    assert asker.count("a", from_copy=True) == 300

    node.ctl("clear", "--job", "a")
    wait_sent(node)
    assert asker.rows("query --job a") == []
    assert server.rows("SELECT DISTINCT records, job FROM kprof.rollups_by_job FINAL") == [[0, ""]]


def test_a_split_statement_counts_the_latest_version_of_each_kernel_once(server, asker):
    """The kernels' keys lie on both sides of each border between the pieces."""
    server.init().execute("SYSTEM STOP MERGES kprof.rollups_by_job")
    server.execute(
        f"INSERT INTO kprof.sources (source, job, reach_until_ns) VALUES (1, 'a', {90 * DAY})"
    )
    keys = [(border * 2**62 - before) % 2**64 for border in range(4) for before in (0, 1)]
    columns = "source, job, hourly, kernel, version, records, buckets, bucket_counts"
    for version in (2, 1):
        counts = [10 * version + i for i in range(len(keys))]
        rows = (
            str((1, "a", 1, key, version, n, [0], [n])) for key, n in zip(keys, counts, strict=True)
        )
        server.execute(f"INSERT INTO kprof.rollups ({columns}) VALUES {', '.join(rows)}")
    assert sorted(row["count"] for row in asker.rows("query --job a")) == list(range(20, 28))
    assert asker.met_split_statement


def test_the_rows_of_other_jobs_are_not_read(server, asker):
    """The job's two sources began in different eras, and many of other jobs before them."""
    insert = "INSERT INTO kprof.sources (source, job, era, reach_until_ns)"
    server.init().execute(f"{insert} VALUES (7, '7', 5, 2000), (57, '7', 9, 2000)")
    server.execute(f"{insert} SELECT 100 + number, 'old', 4, 2000 FROM numbers(10000)")
    server.execute(
        "INSERT INTO kprof.rollups (source, job, hourly, start_ns, records, buckets, bucket_counts)"
        " SELECT number % 100, toString(number % 50), 1, intDiv(number, 50), 1, [0], [1]"
        " FROM numbers(100000)"
    )
    sent = []
    asker.relay.fault = sent.append
    done = kprofctl("query", "--job", "7", "--format=json", "--clickhouse", asker.relay.url)
    assert [row["count"] for row in json.loads(done.stdout)["rows"]] == [2000]

    def rows_read(words):
        [statement] = [statement for statement in sent if words in statement]
        answer = json.loads(server.execute(statement.replace("FORMAT RowBinary", "FORMAT JSON")))
        return answer["statistics"]["rows_read"]

    assert 2000 <= rows_read("FROM kprof.rollups") < 5000
    assert rows_read("gap_states") < 10


def test_hours_that_are_read_without_final_count_each_rollup_once(server, asker):
    job = LongJob(server.init(), asker)
    job.send(1, "NOT (kernel > 1 AND source = 7 AND hour = 2)")
    # The sample shows this hour, so it alone is read with FINAL.
    job.send(2, "hour = 50")
    job.check(["marked"])
    # The sample misses these. A window leaves out the earlier ones, so each is noticed by itself.
    unsampled = "kernel > 1 AND source = 7 AND hour ="
    job.send(2, f"{unsampled} 0", records=0)
    job.check(["marked", "final"])
    job.send(2, f"{unsampled} 1", gpu="99")
    job.check(["marked", "final"], HOUR)
    job.send(1, f"{unsampled} 2", gpu="98")
    job.check(["marked", "final"], 2 * HOUR)
    job.check(["marked"], 3 * HOUR)
    job.send(2, f"{unsampled} 59")
    job.check(["marked", "final"], 3 * HOUR)
    job.send(3, "hour < 20")
    job.check(["final"])
