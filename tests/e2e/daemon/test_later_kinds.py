"""A library with a kind of record that its daemon does not know still gets the rest stored."""

# Sanitizers: address

import socket
import struct
import subprocess
from contextlib import contextmanager

import wire
from harness import PROGRAMS, TIMEOUT, environment
from wire import ingest

LATER_KIND = 30


@contextmanager
def later_library(sockets):
    """Yields a function that gives commands to tests/programs/client/later_kind.c."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([PROGRAMS / "later_kind", sockets], env=environment(), **pipes) as child:

        def tell(*lines, answered=True):
            for line in lines:
                print(line, file=child.stdin, flush=True)
                assert not answered or child.stdout.readline() == "ok\n"

        yield tell
        child.stdin.close()
        assert child.wait(TIMEOUT) == 0


def stored_durations(daemon):
    answer = daemon.json("trace")
    assert {row["name"] for row in answer["rows"]} == {"k"}
    assert all(row["metrics"] == {"m": row["duration_ns"]} for row in answer["rows"])
    assert answer["coverage"]["dropped"] == 0
    return sorted(row["duration_ns"] for row in answer["rows"])


def test_the_welcome_lists_every_kind_and_column(new_daemon):
    with wire.Source(new_daemon().start()) as source:
        assert list(source.welcome.kinds) == sorted(set(ingest.Kind.values()) - {ingest.KIND_STEP})
        columns = list(source.welcome.columns)
        assert columns == list(range(len(columns))) and len(columns) >= 11


def test_batches_from_before_and_after_the_welcome_lose_only_that_kind(new_daemon):
    daemon = new_daemon()
    with later_library(daemon.dir) as tell:
        tell("kk", "xx", "xkxk", "k")
        daemon.start()
        tell("wait")
        assert stored_durations(daemon) == [1, 2, 6, 8, 9]
        # After the reset the two names have each other's numbers.
        tell("kx", "reset", "xk", "wait")
        assert stored_durations(daemon) == [1, 2, 6, 8, 9, 10, 13]


def test_a_kind_may_first_appear_late_and_the_daemon_may_restart(new_daemon):
    daemon = new_daemon().start()
    with later_library(daemon.dir) as tell:
        tell("k", "wait", "xk", "wait")
        daemon.stop()
        daemon.start()
        tell("kx", "wait")
        assert stored_durations(daemon) == [1, 3, 4]


def serve_one_batch(listener, kinds, acknowledge):
    """Plays a daemon that lists these kinds. Returns the definitions' bytes and the batch."""
    connection, _ = listener.accept()
    connection.settimeout(TIMEOUT)
    with connection, connection.makefile("rb") as stream:
        frames = iter(lambda: stream.read(struct.unpack("<I", stream.read(4))[0]), None)
        assert ingest.FromSource.FromString(next(frames)).HasField("hello")
        welcome = ingest.Welcome(version=1, stored_batch=0, finished=False, kinds=kinds)
        connection.sendall(wire.frame(ingest.ToSource(welcome=welcome)))
        names, _, batch = next(frames), next(frames), next(frames)
        if acknowledge:
            connection.sendall(wire.frame(ingest.ToSource(stored_batch=1)))
        return names, ingest.FromSource.FromString(batch).batch


def test_each_connection_gets_what_its_own_welcome_lists(folder):
    later_name = bytes([0x08, LATER_KIND, 0x12, 1]) + b"x"
    with socket.socket(socket.AF_UNIX) as listener, later_library(folder) as tell:
        (folder / "ingest").mkdir()
        listener.bind(str(folder / "ingest/ingest.sock"))
        listener.listen()
        listener.settimeout(TIMEOUT)
        tell("xkx")
        tell("wait", answered=False)
        # The welcome of kprof 0.1.0 lists nothing.
        names, batch = serve_one_batch(listener, [], acknowledge=False)
        assert later_name not in names and (batch.number, batch.count) == (1, 1)
        names, batch = serve_one_batch(listener, [LATER_KIND, 4000], acknowledge=True)
        assert later_name in names and (batch.number, batch.count) == (1, 3)
