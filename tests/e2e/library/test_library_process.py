"""libkprof in a process that is short of threads or memory, or that ends abruptly."""

import json
import os
import re
import signal
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from client import client, counts, coverage, only, reports, start_client, warnings
from harness import LIBKPROF, PROGRAMS, SANITIZE, run, wait_for
from standin import Playing

MIB = 1 << 20
NO_THREADS = "become 61009 forbid_threads"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")


def states(daemon):
    return {row["pid"]: row["state"] for row in daemon.rows("status")}


def status_number(path, field):
    return int(re.search(rf"^{field}:\s+(\d+)", Path(path, "status").read_text(), re.M)[1])


def library_threads(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [task for task in tasks if (task / "comm").read_text() == "kprof\n"]


def test_the_thread_starts_beside_a_very_large_static_tls(daemon):
    program = PROGRAMS / "large_tls_client"
    assert client("record k 5 flush 60000", daemon.env(), program) == ["flush 0"]
    assert counts(daemon) == {"k": 5}


def test_a_process_that_ends_right_after_its_first_record_is_incomplete(daemon):
    """The daemon is stopped meanwhile, so it meets only a peer that is dead."""
    began = int(time.time())
    daemon.process.send_signal(signal.SIGSTOP)
    for _ in range(20):
        client("job brief record k 1 _exit", daemon.env())
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: list(states(daemon).values()) == ["incomplete"] * 20, "twenty sources")
    assert coverage(daemon, "--job", "brief", "--since", began)["incomplete"] == 20


def test_a_source_is_incomplete_in_a_window_that_ends_before_its_hello_is_read(daemon):
    began = int(time.time())
    daemon.process.send_signal(signal.SIGSTOP)
    client("record k 1 _exit", daemon.env())
    ended = int(time.time()) + 1
    time.sleep(1.1)
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: list(states(daemon).values()) == ["incomplete"], "the source")
    assert coverage(daemon, "--since", began, "--until", ended)["incomplete"] == 1
    assert coverage(daemon, "--since", began - 60, "--until", began)["incomplete"] == 0


def test_the_source_after_a_change_of_identity_is_incomplete_after_an_abrupt_end(daemon):
    client("job first record k 1 flush 60000 job second record k 1 _exit", daemon.env())
    wait_for(lambda: coverage(daemon, "--job", "second")["incomplete"] == 1, "the second source")


def test_an_idle_process_wakes_only_for_the_regular_batch(daemon):
    program = start_client("record k 10 flush 60000 wait", daemon.env())
    program.expect("flush 0")
    thread = only(library_threads(program.pid))
    began, before = time.monotonic(), status_number(thread, "voluntary_ctxt_switches")
    time.sleep(2)
    wakes = status_number(thread, "voluntary_ctxt_switches") - before
    assert wakes <= (time.monotonic() - began) * 4 + 3
    program.finish()


def batches_of_steady_process(daemon, before):
    """Gives their number beyond the regular ones."""
    began = time.monotonic()
    script = f"record k {before} flush 60000 background 100 wait join tally"
    program = start_client(script, daemon.env())
    program.expect("flush 0")
    time.sleep(1.5)
    tally = json.loads(program.finish().stdout)
    seconds = time.monotonic() - began
    assert counts(daemon) == {"k": before, "steady": tally["kept"] - before}
    with closing(sqlite3.connect(f"file:{daemon.db}?mode=ro", uri=True)) as store:
        (batches,) = only(store.execute("SELECT stored_batch FROM sources").fetchall())
    return batches - seconds * 4 - 3


def test_a_process_that_keeps_recording_soon_sends_only_regular_batches(daemon):
    assert 20 < batches_of_steady_process(daemon, 1) <= 256


def test_a_process_that_has_reported_many_kernels_sends_none_early(daemon):
    """Some of the first ones may have gone early."""
    assert batches_of_steady_process(daemon, 5000) <= 20


# A sanitizer needs threads and memory of its own, and Python is not built with one.
if not SANITIZE:

    @pytest.mark.parametrize("limit_kib", [256, 1 << 20])
    @pytest.mark.parametrize(("name", "tls_mib"), [("client", 0), ("large_tls_client", 32)])
    def test_the_stack_is_8_mib_whatever_the_ulimit_and_the_tls(daemon, limit_kib, name, tls_mib):
        shell = ["sh", "-c", f'ulimit -s {limit_kib} && exec "$@"', "sh", PROGRAMS / name]
        script = "print ready wait record k 1 flush 60000 wait"
        program = Playing([*shell, *script.split()], daemon.env(MALLOC_ARENA_MAX=1))
        program.expect("ready")
        before = status_number(f"/proc/{program.pid}", "VmSize")
        program.proceed()
        program.expect("flush 0")
        grown_mib = (status_number(f"/proc/{program.pid}", "VmSize") - before) / 1024
        program.finish()
        assert 8 <= grown_mib - tls_mib < 12

    @pytest.mark.parametrize(
        "limit", [pytest.param(NO_THREADS, marks=needs_root), "record k 1 forbid_memory"]
    )
    def test_a_record_costs_no_more_at_a_limit(daemon, limit):
        """The cost is taken once the buffer is full, when every record would try again."""

        def cost_ns(script):
            env = daemon.env(MALLOC_ARENA_MAX=1)
            return min(only(reports(f"{script} cost 300000 lift", env)) for _ in range(3))

        assert cost_ns(f"configure {MIB} {limit} record k 100000") < 3 * cost_ns("record k 100000")

    @needs_root
    def test_with_no_thread_the_exit_sends_the_records_and_counts_the_rest(daemon):
        script = f"configure {MIB} {NO_THREADS} record k 100000 flush 100 wait tally"
        program = start_client(script, daemon.env())
        program.expect("flush -11")
        wait_for(lambda: "could not start its thread" in warnings(daemon), "the warning")
        assert library_threads(program.pid) == []
        tally = json.loads(program.finish().stdout)
        assert 0 < tally["kept"] == 100_000 - tally["full"] < 100_000
        assert counts(daemon) == {"k": tally["kept"]}
        assert coverage(daemon)["dropped_by_cause"]["buffer_full"] == tally["full"]
        assert states(daemon) == {program.pid: "finished"}

    @needs_root
    @pytest.mark.parametrize(("trouble", "most_seconds"), [("stopped", 3), ("absent", 1)])
    def test_with_no_thread_the_wait_at_exit_keeps_its_bound(new_daemon, trouble, most_seconds):
        daemon = new_daemon()
        if trouble == "stopped":
            daemon.start().process.send_signal(signal.SIGSTOP)
        program = start_client(f"{NO_THREADS} record k 500000 print ready wait", daemon.env())
        program.expect("ready")
        began = time.monotonic()
        program.finish()
        assert time.monotonic() - began < most_seconds

    @needs_root
    @pytest.mark.parametrize("occasion", ["record k 5000", "flush 60000", "exit 0"])
    def test_the_thread_starts_once_the_limit_lifts(daemon, occasion):
        script = f"{NO_THREADS} record k 5000 print ready wait lift {occasion} wait"
        program = start_client(script, daemon.env())
        program.expect("ready")
        if occasion.startswith("record"):
            time.sleep(0.1)  # longer than the library rests between tries
        program.proceed()
        total = 10_000 if occasion.startswith("record") else 5000
        wait_for(lambda: counts(daemon) == {"k": total}, "the records")
        program.finish()
        assert states(daemon) == {program.pid: "finished"}

    def test_recording_goes_on_once_there_is_memory_again(daemon):
        script = "record k 1 flush 60000 forbid_memory record k 200000 lift print ready wait"
        program = start_client(f"{script} record late 7 tally", daemon.env(MALLOC_ARENA_MAX=1))
        program.expect("flush 0")
        program.expect("ready")
        time.sleep(0.1)  # longer than the library rests between tries
        assert json.loads(program.finish().stdout)["full"] > 0
        stored = counts(daemon)
        assert stored["late"] == 7
        assert stored["k"] + coverage(daemon)["dropped_by_cause"]["buffer_full"] == 200_001

    def run_workers(daemon, way, seconds):
        """Gives the workers' pids, once the daemon shows each of them as incomplete."""
        script = Path(__file__).parents[1] / "support/workers.py"
        env = daemon.env(KPROF_JOB="pool")
        pids = json.loads(run(sys.executable, script, LIBKPROF, way, seconds, env=env).stdout)
        assert pids
        wait_for(lambda: {states(daemon).get(pid) for pid in pids} == {"incomplete"}, "the workers")
        return pids

    @pytest.mark.parametrize("way", ["fork", "close", "terminate", "executor"])
    def test_every_python_worker_shows_as_incomplete(daemon, way):
        began = int(time.time())
        pids = run_workers(daemon, way, 0)
        lacks = coverage(daemon, "--kind", "range", "--job", "pool", "--since", began)
        assert lacks["incomplete"] == len(pids)

    @pytest.mark.parametrize("way", ["close", "terminate", "executor"])
    def test_pool_workers_keep_nearly_all_their_ranges(daemon, way):
        """They live for less than one regular batch."""
        run_workers(daemon, way, 0.001)
        assert 360 <= counts(daemon, "--kind", "range")["task"] <= 400
