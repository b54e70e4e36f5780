"""Connections that are idle, half sent or not read give way to new ones."""

import contextlib
import resource
import socket

import pytest
from harness import wait_for
from scraping import address_of, fetch
from wire import EPOCH, Connection, Control, RefusedError, Source, control, ingest, store

PER_USER = 32


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


def store_a_long_trace(daemon, count=60000):
    store(daemon, [{"start": EPOCH + i, "duration": 1} for i in range(count)])
    return count


@pytest.mark.parametrize("sent", [b"", b"\x09", b"\x09\0\0\0\x08"])
def test_a_connection_that_owes_a_request_gives_way_and_a_long_answer_does_not(daemon, stack, sent):
    count = store_a_long_trace(daemon)
    paged = stack.enter_context(Control(daemon))
    paged.request(trace={})
    idle = [stack.enter_context(Control(daemon)) for _ in range(PER_USER - 1)]
    for connection in idle:
        connection.socket.sendall(sent)
    assert len(daemon.rows("status")) == 1
    with pytest.raises(RefusedError, match="closed this idle connection to make room"):
        idle[0].read(control.Reply)
    assert sum(len(reply.records.records) for reply in paged.replies()) == count


def test_an_idle_connection_stays_while_there_is_room(daemon, stack):
    idle = [stack.enter_context(Control(daemon)) for _ in range(PER_USER - 4)]
    daemon.ctl("status")
    assert all(connection.ask(status={}) for connection in idle)


def test_a_client_that_never_reads_gives_way(daemon, stack):
    store_a_long_trace(daemon, 40000)
    for _ in range(PER_USER):
        connection = stack.enter_context(Control(daemon))
        connection.request(trace={})
        connection.socket.recv(1, socket.MSG_PEEK)
    wait_for(lambda: daemon.ctl("status", status=None).returncode == 0, "room for a command")
    assert daemon.log().count("did not read its answer") == 1


def test_a_connection_with_no_hello_gives_way_and_a_program_does_not(new_daemon, stack):
    daemon = new_daemon().start(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    )
    quiet = stack.enter_context(Source(daemon))
    path = daemon.dir / "ingest/ingest.sock"
    silent = [stack.enter_context(Connection(path)) for _ in range(128 // 4 - 1)]
    store(daemon, [{"start": EPOCH, "duration": 1}])
    with pytest.raises(RefusedError, match="had sent no hello"):
        silent[0].read(ingest.ToSource)
    quiet.finish([{"start": EPOCH, "duration": 1}])
    assert daemon.rows("query")[0]["count"] == 2


def test_half_sent_requests_do_not_keep_a_scrape_out(new_daemon, stack):
    address = address_of(new_daemon(metrics="127.0.0.1:0").start())
    for _ in range(40):
        stack.enter_context(socket.create_connection(address.split(":"))).sendall(b"GET /metr")
    assert "kprof_" in fetch(f"http://{address}/metrics")
