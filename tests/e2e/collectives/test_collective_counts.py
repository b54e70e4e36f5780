"""The counts of NCCL calls reach the daemon, whatever happens to the process and its records."""

import signal
from pathlib import Path

import pytest
import wire
from client import NCCL_CALLS, NcclProgram, coverage, only
from folding import expire
from harness import SANITIZE, wait_for
from wire import Control, common

pytestmark = pytest.mark.skipif(not NCCL_CALLS.exists(), reason="NVTX comes with CUDA's toolkit")

ALL_REDUCE, ALL_TO_ALL, SEND, RECV = 0, 5, 8, 9


def communicators(daemon, **filters):
    with Control(daemon) as control:
        replies = control.ask(filters, status={})
    sources = [source for reply in replies for source in reply.sources]
    return {each.id: each for source in sources for each in source.communicators}


def issued(daemon, **filters):
    return {number: each.issued for number, each in communicators(daemon, **filters).items()}


def wait_for_shared_memory(program):
    maps = Path(f"/proc/{program.pid}/maps")
    wait_for(lambda: "kprof-counts" in maps.read_text(), "the shared memory")
    # The sender thread begins to use it with its next batch.
    program.do("flush")


def test_each_communicator_has_its_counts_its_size_and_its_end(daemon):
    everybody = [f"call {verb} 7 64 1 {peer}" for peer in range(4) for verb in ("Send", "Recv")]
    with NcclProgram(daemon) as program:
        program.finish(
            "init 7 4 2",
            "split 0xffffffffffffffff 4 2",
            "init 9 2 0",
            "call AllReduce 7 1024 3",
            "call AllGatherConfig 0xffffffffffffffff 8 2",
            "call Send 9 64 5 1",
            "group",
            *everybody,
            "end",
            "destroy 9",
        )
    found = communicators(daemon)
    assert issued(daemon) == {7: 4, 9: 0, 2**64 - 1: 2}
    assert (found[7].size, found[7].rank, found[7].ended) == (4, 2, False)
    assert [found[7].calls[each] for each in (ALL_REDUCE, SEND, RECV)] == [3, 4, 4]
    assert found[7].last_operation == ALL_TO_ALL
    assert found[9].ended and found[9].calls[SEND] == 5
    assert found[9].last_call_ns < found[7].last_call_ns < found[9].last_ns
    # A split tells the size of the communicator that it was split from.
    assert not found[2**64 - 1].HasField("size")


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_the_last_calls_before_a_stop_or_a_kill_arrive(daemon, number):
    with NcclProgram(daemon) as program:
        program.do("init 7 2 0", "flush")
        wait_for_shared_memory(program)
        program.tell("call AllReduce 7 8 5", "init 8 2 0", "call Broadcast 8 8", f"raise {number}")
        wait_for(lambda: issued(daemon) == {7: 5, 8: 1}, "the counts")


def test_counts_stay_right_through_a_pause_a_flood_a_restart_and_expiry(daemon):
    with NcclProgram(daemon, KPROF_TRACE="gpu") as program:
        program.do("init 7 2 0", "init 8 2 0", "call Reduce 8 8", "call AllReduce 7 8 10", "flush")
        daemon.ctl("pause")
        program.do("call AllReduce 7 8 100")
        wait_for(lambda: issued(daemon) == {7: 110, 8: 1}, "the counts in a pause")
        daemon.ctl("resume")
        assert len(daemon.rows("trace", "--kind=collective")) == 11

        daemon.stop()
        program.do("call AllReduce 7 8 100000")
        daemon.start()
        program.finish()
    wait_for(lambda: issued(daemon) == {7: 100110, 8: 1}, "the counts after the restart")
    assert coverage(daemon)["dropped"] == 0
    assert only(daemon.rows("status"))["records"] == 0
    expire(daemon, "minutes")
    assert issued(daemon) == {7: 100110, 8: 1}


def test_threads_that_call_at_once_lose_no_count_and_no_record(daemon):
    with NcclProgram(daemon) as program:
        program.do("init 1 2 0", "flush")
        wait_for_shared_memory(program)
        program.finish("threads 500")
    assert issued(daemon) == {1: 2000} | dict.fromkeys(range(100, 104), 500)
    rows = daemon.rows("trace", "--kind=collective", "--limit=all")
    shared = [row["metrics"]["sequence"] for row in rows if int(row["category"], 16) == 1]
    assert len(rows) == 4000 and sorted(shared) == list(range(1, 2001))


def test_payloads_that_cannot_be_read_count_as_no_call(daemon):
    with NcclProgram(daemon) as program:
        program.finish("malformed 7", "call AllReduce 7 8")
    found = only(list(communicators(daemon).values()))
    assert (found.id, found.issued, found.HasField("size")) == (7, 1, False)


if "thread" not in SANITIZE:  # which does not follow a child that starts a thread

    def test_a_forked_child_counts_only_its_own_calls(daemon):
        with NcclProgram(daemon) as program:
            program.do("init 7 2 0", "call AllReduce 7 8 3", "flush")
            wait_for_shared_memory(program)
            program.finish("fork", "init 8 2 0", "call AllReduce 8 8 2")
        assert issued(daemon, pid=program.pid) == {7: 3}
        assert issued(daemon) == {7: 3, 8: 2}


def test_ended_communicators_make_room_and_too_many_are_reported(daemon):
    with NcclProgram(daemon) as program:
        program.do(*(f"init {number} 2 0\ndestroy {number}" for number in range(1, 301)), "flush")
        assert sorted(issued(daemon)) == list(range(45, 301))
        assert coverage(daemon)["warnings"] == []
        program.finish(*(f"init {number} 2 0" for number in range(1001, 1301)))
    assert sorted(issued(daemon)) == list(range(1001, 1257))
    assert "too many communicators" in only(coverage(daemon)["warnings"])


def test_earlier_counts_do_not_replace_later_ones_and_bad_ones_are_refused(daemon):
    def counts(number, change, last_ns=wire.EPOCH):
        return [common.Communicator(id=7, issued=number, change=change, last_ns=last_ns)]

    with wire.Source(daemon) as source:
        source.flush(communicators=counts(20, 5)).flush(communicators=counts(10, 4))
        assert issued(daemon) == {7: 20}
        with pytest.raises(wire.RefusedError, match="communicator has a time after"):
            source.flush(communicators=counts(30, 6, 2**64 - 1))
    assert issued(daemon) == {7: 20}
