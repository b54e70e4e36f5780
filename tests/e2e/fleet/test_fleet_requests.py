"""A command's requests overlap, share replies and get packed groups, which changes no answer."""

import errno
import json
import os
import socket
import struct
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest
from clickhouse import wait_sent
from harness import kprofctl, wait_for
from nights import Fault, Night
from sending import Relay, work
from wire import EPOCH, HOUR, Control, RefusedError, Source, common, control, frame, ingest, store

SUMS = {"no_histograms": True, "only_durations": True}
SAVING_TIME = {"command_id", "may_pack", "only_durations", "metrics", "no_coverage", "no_extremes"}
QUESTIONS = [
    "stragglers --job j",
    "stragglers --job j --kernel kernel_a",
    "stragglers --job j --by gpu",
    "changes --job j",
    "jobs --job j",
]
# Only a question sends these, and a round of sending does not.
ON_SETTINGS, ON_NODES = "overflow_mode", "ORDER BY name, seen_ns"
ON_ROLLUPS, ON_LOSSES = "SELECT sum(records), min", "groupUniqArrayIf"
ON_SOURCES, ON_GPUS = "SELECT source, uid, host", "any(gpu_uuid)"


@pytest.fixture
def relay(server):
    with closing(Relay(server.init())) as relay:
        yield relay


@pytest.fixture
def node(new_daemon, relay):
    return new_daemon(clickhouse=relay.url, clickhouse_interval="1h").start()


def answer_of(daemon, request):
    with Control(daemon) as asking:
        asking.write(request)
        return b"".join(map(frame, asking.replies()))


@contextmanager
def answering(folder, answer):
    """Makes a socket folder in which each request gets the bytes answer(request)."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, suppress(OSError):
                    (length,) = struct.unpack("<I", client.recv(4))
                    request = control.Request.FromString(client.recv(length, socket.MSG_WAITALL))
                    client.sendall(answer(request))

    folder.mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "control.sock"))
        listener.listen()
        threading.Thread(target=serve).start()
        try:
            yield folder
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def refusal(code):
    return frame(control.Reply(error={"code": code, "message": "no"}))


def ask(folder, question):
    """Leaves out the folder, which suggested commands name, and the time of the last round."""
    done = kprofctl("--dir", folder, "--fleet", "--format=json", *question.split())
    answer = json.loads(done.stdout.replace(str(folder), ""))
    assert answer["coverage"].pop("complete_until")
    return answer


def store_job(node):
    """Rank 0 has three sources, of which one was sent twice and one cleared. Rank 1 turns slow."""
    kernels = {"kernel_a": 0.97, "kernel_b": 0.02, "kernel_c": 0.01}
    fault = Fault("throttled", 12, 0.4, rank=1)
    Night(kernels, 1, minutes=25, ranks=4, faults=[fault]).store(node, "j", imported=True)
    again = Source(node, job="j", rank=0, imported=True)
    loss = ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=3, time_ns=EPOCH)
    launch = {"name": "kernel_a", "start": EPOCH, "duration": 700, "device": 0}
    again.flush([launch], losses=[loss])
    store(node, work(1), job="j", rank=0, pid=9, imported=True)
    wait_sent(node)
    again.finish([launch])
    node.ctl("clear", "--pid", 9)
    wait_sent(node)


def test_the_answers_are_those_of_plain_requests_to_the_plain_tables(server, relay, node, folder):
    for table in ("rollups", "rollups_by_job", "sources"):
        server.execute(f"SYSTEM STOP MERGES kprof.{table}")
    store_job(node)
    sent = []
    relay.fault = sent.append
    explained = ask(node.dir, "explain --job j")
    of_rollups = [sql for sql in sent if "FROM kprof.rollups_by_job" in sql]
    assert of_rollups and len(set(of_rollups)) == len(of_rollups)
    assert 1 in [row["rank"] for row in explained["rows"]]

    # The fleet's kernels are added up from those of the ranks, and the node's are not.
    def dominant_kernels(answer):
        return [row["evidence"] for row in answer["rows"] if row["finding"] == "kernel"]

    assert dominant_kernels(explained) == dominant_kernels(node.json("explain", "--job", "j")) != []

    answers = {"explain --job j": explained} | {each: ask(node.dir, each) for each in QUESTIONS}
    server.execute("DROP TABLE kprof.by_job_copied")

    def as_older_daemon(request):
        fields = [field.name for each in (request, request.query) for field, _ in each.ListFields()]
        is_new = SAVING_TIME.intersection(fields)
        return refusal(errno.ENOTSUP) if is_new else answer_of(node, request)

    with answering(folder / "older", as_older_daemon) as older:
        for question, answer in answers.items():
            assert answer["rows"] and ask(older, question) == answer, question


@pytest.mark.parametrize("trouble", ["too busy", "cut off"])
def test_an_early_request_that_gets_no_answer_is_sent_again(node, folder, trouble):
    store(node, work(1), job="j", rank=0, imported=True)
    store(node, work(2), job="j", rank=1, imported=True)
    wait_sent(node)
    seen = Counter()

    def fail_the_first_on_kernels(request):
        seen["kernels"] += "kernel" in request.query.by
        if "kernel" not in request.query.by or seen["kernels"] > 1:
            return answer_of(node, request)
        return refusal(errno.EAGAIN) if trouble == "too busy" else answer_of(node, request)[:-1]

    with answering(folder / "failing", fail_the_first_on_kernels) as failing:
        assert ask(failing, "stragglers") == ask(node.dir, "stragglers")
    assert seen["kernels"] == 2


def test_a_server_that_takes_one_statement_at_a_time_gives_the_same_answers(relay, node):
    for job in "jk":
        Night({"kernel_a": 1}, 1, minutes=3, ranks=2).store(node, job, imported=True)
    wait_sent(node)
    questions = ("stragglers --job j", "explain --job j", "jobs --findings")
    answers = {each: ask(node.dir, each) for each in questions}
    running, refused = threading.Lock(), []

    def one_at_a_time(sql):
        if not running.acquire(blocking=False):
            refused.append(sql)
            return 500, "Code: 202. Too many simultaneous queries"
        time.sleep(0.005)
        running.release()
        return None

    relay.fault = one_at_a_time

    def has_met_a_refusal():
        assert {each: ask(node.dir, each) for each in answers} == answers
        return refused

    wait_for(has_met_a_refusal, "two statements at once")


def test_a_later_request_of_a_command_tells_of_what_was_lost_in_between(server, node):
    store(node, work(1), job="j", imported=True)
    wait_sent(node)
    earlier_ns = EPOCH - 5 * HOUR

    def coverage(**command_id):
        with Control(node) as asking:
            filters = {"job": "j", "since": earlier_ns - HOUR}
            return asking.ask(filters, fleet=True, query={}, **command_id)[-1].coverage

    coverage(command_id=1)
    loss = ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=3, time_ns=earlier_ns)
    Source(node, job="j", imported=True).flush(work(2, start=earlier_ns), losses=[loss]).finish()
    wait_sent(node)
    for cause in ("unsent", "hours"):
        server.execute(
            "INSERT INTO kprof.holes (cause, uid, from_ns, until_ns, records)"
            f" VALUES ('{cause}', {os.getuid()}, 0, {earlier_ns - HOUR + 1}, 7)"
        )
    later, alone = coverage(command_id=1), coverage()
    assert (sum(later.losses), later.fleet.unsent_records, later.sources) == (3, 7, 2)
    assert later.caveats == alone.caveats and "expired" in [each.code for each in later.caveats]


def test_a_request_reads_the_sources_and_gpus_that_an_earlier_one_of_its_command_did_not(
    relay, node
):
    def ranks(**filters):
        query = {"by": ["rank", "host", "gpu"], "no_coverage": True, **SUMS}
        with Control(node) as asking:
            replies = asking.ask({"job": "j"} | filters, fleet=True, query=query, command_id=1)
        groups = [group for reply in replies for group in reply.groups]
        return sorted((group.rank, group.host, group.gpu.uuid) for group in groups)

    def add(rank):
        launch = {"name": "k", "start": EPOCH, "duration": 700, "device": 0}
        gpus = [{"ordinal": 0, "uuid": f"g{rank}"}]
        store(node, [launch], gpus, job="j", rank=rank, host=f"n{rank}", imported=True)
        wait_sent(node)

    add(0)
    add(1)
    sent = []
    relay.fault = sent.append
    assert [ranks(rank=1) for _ in range(3)] == [[(1, "n1", "g1")]] * 3
    # On a slow machine a reply may grow too old in between.
    assert 0 < sum(ON_SOURCES in sql for sql in sent) < 3
    assert 0 < sum(ON_GPUS in sql for sql in sent) < 3
    add(2)
    assert ranks() == [(rank, f"n{rank}", f"g{rank}") for rank in range(3)]


def test_sources_are_asked_for_again_if_the_kernels_have_lost_records(node, folder):
    """The sources tell which rank has lost them, so they must not be the older answer."""

    def requests_for_sources(job):
        seen = Counter()

        def count(request):
            seen[request.WhichOneof("command")] += 1
            return answer_of(node, request)

        with answering(folder / job, count) as counting:
            assert ask(counting, f"stragglers --job {job}")["rows"]
        return seen["status"]

    loss = ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=3, time_ns=EPOCH)
    for job, losses in (("whole", []), ("lossy", [loss])):
        Source(node, job=job, rank=0, imported=True).flush(work(1), losses=losses).finish()
    wait_sent(node)
    assert [requests_for_sources(job) for job in ("whole", "lossy")] == [1, 2]


def test_only_requests_of_one_command_share_replies_and_never_those_on_losses(relay, node):
    store(node, work(1), job="j", imported=True)
    wait_sent(node)
    sent = []

    def count(**command_id):
        with Control(node) as asking:
            replies = asking.ask({"job": "j"}, fleet=True, query={}, **command_id)
        return sum(group.statistics.count for reply in replies for group in reply.groups)

    def times_sent(words):
        return sum(words in sql for sql in sent)

    relay.fault = sent.append
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda _: count(command_id=1), range(4))) == [300] * 4
    # On a slow machine a reply may grow too old in between.
    assert times_sent(ON_SETTINGS) < 4 and times_sent(ON_NODES) < 4
    assert times_sent(ON_ROLLUPS) == times_sent(ON_LOSSES) == 4
    sent.clear()
    assert [count(command_id=2), count(), count()] == [300] * 3
    assert times_sent(ON_SETTINGS) == 3

    relay.fault = lambda sql: (500, "broken") if ON_SETTINGS in sql else None
    with pytest.raises(RefusedError, match="broken"):
        count(command_id=3)
    relay.fault = sent.append
    assert count(command_id=3) == 300


def test_packed_groups_hold_what_the_messages_hold(daemon):
    """There are enough for several frames, and each key is unknown in some."""
    gpus = [{"ordinal": 0, "uuid": "GPU-0"}]
    for task in range(3):
        ranges = [
            {"kind": "range", "name": f"r{i}", "start": EPOCH + i * 10**8, "duration": i}
            | {"metrics": {"loss": i / 4} if i % 2 else {"other": 1}}
            for i in range(1500)
        ]
        labels = {"SLURM_ARRAY_JOB_ID": "17", "SLURM_ARRAY_TASK_ID": str(task)}
        who = {"job": "j", "rank": 0, "labels": labels} if task else {}
        store(daemon, ranges[: 1500 - 9 * task], gpus, imported=True, **who)
    query = {"by": ["kernel", "job", "rank", "minute"], "metrics": ["loss"], **SUMS}
    with Control(daemon) as asking:
        plain = asking.ask({"kind": "range"}, query=query)
        packed = asking.ask({"kind": "range"}, query=query | {"may_pack": True})

    expected = []
    for group in (group for reply in plain for group in reply.groups):
        s = group.statistics
        loss = next(((m.count, m.sum) for m in s.metrics if m.name == "loss"), (0, 0))
        sums = (s.count, s.total_ns, s.min_ns, s.max_ns, s.m2, group.last_start_ns, *loss)
        group.ClearField("last_start_ns")
        group.statistics.CopyFrom(control.Statistics(count=0, total_ns=0, min_ns=0, max_ns=0, m2=0))
        expected.append((group, sums))
    keys = [keys for reply in packed for keys in reply.group_keys]
    numbers = b"".join(struct.pack("<Q", n) for reply in packed for n in reply.packed_groups)
    found = []
    for work_keys, other_keys, *sums in struct.iter_unpack("<6QdQQd", numbers):
        group = control.Group()
        group.MergeFrom(keys[work_keys])
        group.MergeFrom(keys[other_keys])
        found.append((group, tuple(sums)))
    assert len(packed) > 1 and {group.array_task for group, _ in expected} == {"", "1"}
    assert found == expected
