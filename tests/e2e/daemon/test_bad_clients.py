"""A client that misbehaves gets a clear refusal, and nobody else notices."""

import errno
import os
import random
import resource
import socket
import struct
import threading
import time
from contextlib import ExitStack, suppress

import pytest
from harness import wait_for
from wire import (
    EPOCH,
    Connection,
    Control,
    RefusedError,
    Source,
    column,
    control,
    frame,
    ingest,
    store,
)

ONE = [{"start": EPOCH, "duration": 1}]
BATCH = 16384


def count(daemon, job):
    return sum(row["count"] for row in daemon.rows("query", "--job", job))


@pytest.fixture
def bystander(daemon):
    """A source that is connected before the trouble, and must be served after it."""
    source = Source(daemon, job="bystander").flush(ONE)
    yield source
    source.finish(ONE)
    assert count(daemon, "bystander") == 2


def define(**fields):
    return frame(ingest.FromSource(definitions=ingest.Definitions(**fields)))


def batch(*columns, **fields):
    fields = {"number": 2, "count": 1, "columns": columns, **fields}
    return frame(ingest.FromSource(batch=ingest.Batch(**fields)))


TIMES = [column("start", EPOCH), column("duration", 1)]
SHAPE = column("shape", 0)
NAME = {"kind": ingest.KIND_KERNEL, "text": b"k"}
BAD_FRAMES = [
    (b"\xff\xff\xff\xff", "longer than 8388608 bytes"),
    (frame(random.Random(1).randbytes(999)), "not a message"),
    (frame(b""), "does not know"),
    (frame(ingest.FromSource(hello={"version": 1, "source_id": bytes(16)})), "only one"),
    (define(names=[{**NAME, "text": bytes(2**20 + 1)}]), "longer than 1048576"),
    (define(names=[NAME] * 16384), "without a reset"),
    (define(shapes=[{"name": 0}] * 65536), "without a reset"),
    (define(shapes=[{"name": 7}]), "name 7"),
    (define(shapes=[{"name": 0, "shape": {"grid": [1]}}]), "three numbers"),
    (batch(column("shape", 1), *TIMES), "shape that is not defined"),
    (batch(*TIMES), "shape that is not defined"),
    (batch(SHAPE, *TIMES, count=BATCH + 1), "more than 16384 records"),
    (batch(SHAPE, column("start", [1, 2])), "do not fit"),
    (batch(SHAPE, *TIMES, column("device", 1024)), "ordinal"),
    (batch(SHAPE, *TIMES, number=0), "numbered from 1"),
    (batch(SHAPE, *TIMES, number=9), "batch 9 follows batch 1"),
    (batch(count=0, losses=[{"cause": 0, "count": 1, "time_ns": 2**63}]), "2255"),
    (batch(count=0, devices=[{"ordinal": 0, "name": "x" * 513}]), "device's name"),
    (
        define(names=[{**NAME, "kind": ingest.KIND_RANGE}], shapes=[{"name": 1}])
        + batch(column("shape", [0, 1]), *TIMES, count=2),
        "mixes",
    ),
]


def refusal(connection, kind=ingest.ToSource):
    with pytest.raises(RefusedError) as caught:
        while True:
            connection.read(kind)
    return caught.value


def test_a_bad_frame_is_refused_with_its_cause_and_what_came_before_is_kept(daemon, bystander):
    for data, words in BAD_FRAMES:
        with Source(daemon, job="bad") as source:
            source.send(ONE)
            with suppress(BrokenPipeError):
                source.socket.sendall(data)
            assert words in str(refusal(source))
    assert count(daemon, "bad") == len(BAD_FRAMES)


def test_a_bad_hello_is_refused_with_its_cause(daemon, bystander):
    for hello, words in [
        ({"version": 2}, "version 2"),
        ({"source_id": b"short"}, "16 bytes"),
        ({"job": "j" * 513}, "the job is longer than 512"),
        ({"labels": {str(n): "" for n in range(65)}}, "more than 64 labels"),
    ]:
        with Source(daemon, wait=False, **hello) as source:
            assert words in str(refusal(source))
    for data, words in [(define(), "start with a hello"), (struct.pack("<I", 1 << 20), "longer")]:
        with Connection(daemon.dir / "ingest/ingest.sock") as connection:
            connection.socket.sendall(data)
            assert words in str(refusal(connection))


def test_garbage_on_the_control_socket_is_refused(daemon, bystander):
    for data, words in [(b"GET / HTTP/1.1\r\n\r\n", "too long"), (frame(b"\xff" * 9), "not a")]:
        with Control(daemon) as client:
            client.socket.sendall(data)
            assert words in str(refusal(client, control.Reply))


def test_names_of_512_kib_that_differ_only_at_the_end_are_two_kernels(daemon):
    names = ["k" * (512 << 10) + end for end in "ab"] + ["_Z" + "N" * (1 << 19)]
    store(daemon, [{"name": name, **ONE[0]} for name in names])
    assert sorted(row["name"] for row in daemon.rows("query")) == sorted(names)
    assert len({row["short_name"] for row in daemon.rows("trace")}) == 3


def test_a_half_sent_frame_holds_up_nobody_and_stores_nothing(daemon, bystander):
    with Source(daemon, job="half") as source, Control(daemon) as client:
        source.flush(ONE).socket.sendall(batch(SHAPE, *TIMES)[:-1])
        client.socket.sendall(b"\x09\x00")
        bystander.flush()
        assert count(daemon, "bystander") == 1
    assert count(daemon, "half") == 1


def test_a_client_that_never_reads_is_stored_and_holds_up_nobody(daemon, bystander):
    with Source(daemon, job="deaf") as source:
        source.flush(ONE)
        for _ in range(5000):
            source.send_batch(count=1, columns=[SHAPE, *TIMES], flush=True)
        bystander.flush()
        wait_for(lambda: count(daemon, "deaf") == 5001, "the deaf client's records")
        source.wait_stored()


def seconds_of(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def test_a_flood_holds_up_nobody(daemon, bystander):
    """Fifty bytes that unpack to a whole batch, as fast as the socket takes them."""
    flooder = Source(daemon, job="flood").flush(ONE)

    def flood():
        with suppress(OSError):
            while True:
                flooder.send_batch(count=BATCH, columns=[SHAPE, *TIMES])

    thread = threading.Thread(target=flood)
    thread.start()
    wait_for(lambda: flooder.number > 100, "the flood")
    try:
        assert min(seconds_of(bystander.flush) for _ in range(3)) < 2
        assert count(daemon, "bystander") == 1
    finally:
        flooder.socket.shutdown(socket.SHUT_RDWR)
        thread.join()


def test_names_that_take_long_to_demangle_hold_up_nobody(daemon, bystander):
    def substitution(index):
        return "S_" if index == 0 else f"S{'0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ'[index - 1]}_"

    doubling = "".join(f"S_I{substitution(n)}{substitution(n)}E" for n in range(1, 35))
    crafted = [{"name": f"_Z4f{n:03}1AIiiE{doubling}", **ONE[0]} for n in range(40)]
    with Source(daemon, job="crafted") as source:
        source.send(crafted, flush=True)
        store(daemon, [{"name": "_Z4stepv", **ONE[0]}], job="real")
        assert [row["name"] for row in daemon.rows("query", "--job", "real")] == ["step()"]
        source.wait_stored()
    assert count(daemon, "crafted") == 40


def threads_of(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/task"))


def test_a_slow_query_delays_nothing_and_ends_when_its_client_leaves(daemon, bystander):
    # Every launch lies in every range, so finding the innermost takes minutes.
    ranges = [{"kind": "range", "start": EPOCH, "duration": 10**9, "thread": 1}] * BATCH
    launches = [{**ONE[0], "kind": "launch", "thread": 1, "correlation": 1}]
    with Source(daemon, job="slow") as source:
        source.send(launches)
        source.send(ranges)
        source.send([{**ONE[0], "correlation": 1}])
        for _ in range(400):
            source.send_batch(
                count=BATCH, columns=[column("shape", 2), *TIMES, column("correlation", 1)]
            )
        source.flush()
    idle = threads_of(daemon)
    with Control(daemon) as client:
        client.request(query=control.QueryRequest(by=["range"]))
        wait_for(lambda: threads_of(daemon) > idle, "the query to start")
        bystander.flush()
        assert count(daemon, "bystander") == 1
        client.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            client.socket.recv(1)
    wait_for(lambda: threads_of(daemon) == idle, "the query to end")


def test_too_many_connections_are_told_to_come_back(new_daemon):
    daemon = new_daemon().start(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
    )
    with ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(Source(daemon))
        # An idle connection would give way. These wait for programs that never answer.
        for _ in range(32):
            stack.enter_context(Control(daemon)).request(order={"action": "ACTION_PAUSE"})
        with Connection(daemon.dir / "ingest/ingest.sock") as source, Control(daemon) as client:
            assert refusal(source).code == refusal(client, control.Reply).code == errno.EAGAIN
    wait_for(lambda: daemon.ctl("status", status=None).returncode == 0, "room")


def test_text_from_a_client_cannot_forge_a_line_of_the_log_or_reach_sql(daemon):
    text = "x'); DROP TABLE names; --\n\x1b[2Jkprofd: forged"
    store(daemon, [{"name": text.encode() + b"\xff\x00", **ONE[0]}], job=text, labels={text: text})
    (row,) = daemon.rows("query", "--by", "kernel,job", "--job", text, "--label", f"{text}={text}")
    assert (row["name"], row["job"]) == (text + r"\xff\x00", text)
    daemon.ctl("clear", "--job", text)
    assert "cleared" in daemon.log() and "forged" not in daemon.log()
