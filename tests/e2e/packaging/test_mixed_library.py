"""The library of release 0.1.0 and this one, each under the daemon of either."""

# Sanitizers: none

import json
import signal
import time

import pytest
from client import client, counts, coverage, only
from harness import PROGRAMS, run, wait_for
from standin import Playing, step, traced, uuid
from tracing import gate, kernel, source
from versions import BOTH, NEW, OLD, OLD_CLIENT

# It needs a build of the earlier release.
pytestmark = pytest.mark.slow

each_library = pytest.mark.parametrize("library", BOTH, ids="{} library".format)
each_daemon = pytest.mark.parametrize("version", BOTH, ids="{} daemon".format)


def linked(daemon, library):
    return daemon.env(LD_LIBRARY_PATH=library.library.parent)


def injected(daemon, library):
    return traced(daemon.env(), CUDA_INJECTION64_PATH=library.library)


def totals(daemon, *flags):
    return {row["name"]: (row["count"], row["total_ns"]) for row in daemon.rows("query", *flags)}


def assert_nothing_lost(daemon):
    found = coverage(daemon)
    assert [found[key] for key in ("dropped", "invalid", "incomplete")] == [0, 0, 0]
    assert found["warnings"] == []


@pytest.mark.parametrize("program", [OLD_CLIENT, OLD.build / "examples/compiler"], ids=["c", "ex"])
def test_a_program_linked_against_the_release_binds_to_this_library(daemon_of, program):
    daemon = daemon_of(NEW).start()
    env = linked(daemon, NEW) | {"LD_BIND_NOW": "1"}
    assert f"=> {NEW.library}.0 " in run("ldd", program, env=env).stdout
    # The loader would warn here about a version of a symbol.
    assert run(program, env=env).stderr == ""


@each_daemon
def test_the_releases_example_gives_its_figures_on_this_library(daemon_of, version):
    daemon = daemon_of(version).start()
    run(OLD.build / "examples/compiler", env=linked(daemon, OLD) | {"KPROF_JOB": "old"})
    run(OLD.build / "examples/compiler", env=linked(daemon, NEW) | {"KPROF_JOB": "new"})
    old, new = (counts(daemon, "--kind", "range", "--job", job) for job in ("old", "new"))
    assert new == old
    assert (new["build"], new["fuse_elementwise"], new["fuse_reduce"]) == (1, 2, 2)


@each_library
@each_daemon
def test_the_c_api_is_stored_exactly(daemon_of, library, version):
    daemon = daemon_of(version).start()
    script = "job 4812 rank 3 label team vision sample threads 2 5000 nest 2 measured 120"
    assert client(f"{script} flush 100000", linked(daemon, library), OLD_CLIENT) == ["flush 0"]

    who = ["--job", 4812, "--rank", 3, "--label", "team=vision"]
    assert totals(daemon, "--kernel", "thread", *who) == dict.fromkeys(
        ["thread0", "thread1"], (5000, 5000 * 5001 // 2)
    )
    assert counts(daemon, "--kind", "range") == {"outer": 100, "inner": 100}
    transfers = daemon.rows("query", "--kind", "memcpy", "--kind", "memset")
    assert [(row["total_ns"], row["bytes"]) for row in transfers] == [(10, 1 << 33)] * 2
    record = only(daemon.rows("trace", "--kernel", "saxpy"))
    wanted = {"duration_ns": 4100, "correlation": 77, "graph": 5, "stream": 0, "registers": 40}
    wanted |= {"grid": [64, 2, 1], "block": [256, 1, 1], "shared_bytes": 1024}
    assert {key: record[key] for key in wanted} == wanted
    metrics = [row["metrics"] for row in daemon.rows("trace", "--kernel", "m37")]
    assert sorted(found["m37"] for found in metrics if found) == [37, 77]
    assert_nothing_lost(daemon)


@each_library
@each_daemon
def test_nvtx_ranges_are_stored_exactly(daemon_of, library, version):
    if not (PROGRAMS / "nvtx_user").exists():
        pytest.skip("NVTX's headers come with the CUDA toolkit")
    daemon = daemon_of(version).start()
    env = daemon.env(NVTX_INJECTION64_PATH=library.library)
    assert run(PROGRAMS / "nvtx_user", env=env).stdout == "0 1 2 2 1 0 1\n0 0\n"
    names = "push a,push w é世😀,push ex,mark a,mark w,(unnamed),start a,start w,start ex"
    names += ",registered a,registered w,domain mark,domain start"
    assert counts(daemon, "--kind", "range") == dict.fromkeys(names.split(","), 1)
    # The program has a pop with no push, an end with no start, and a start with no end.
    assert coverage(daemon, "--kind", "range")["invalid"] == 3


def graph(name, count):
    """Launches a graph of 24 kernels of 1 us and one copy, `count` times."""
    nodes = kernel(name, count=24, duration=1000), step("memcpy", bytes=16, duration=50)
    return step("graph", *nodes, id=7, count=count)


@each_library
@each_daemon
def test_gpu_work_with_graphs_is_stored_exactly(daemon_of, player, library, version):
    daemon = daemon_of(version).start()
    player.run(
        kernel("plain", count=3000, duration=4100, device=1),
        graph("node", 10),
        step("memset", bytes=64, duration=30),
        step("drop", count=5),
        kernel("untimed", count=2, untimed=1),
        env=injected(daemon, library) | {"KPROF_TRACE": "launch"},
    )
    assert totals(daemon) == {"plain": (3000, 12_300_000), "node": (240, 240_000)}
    assert [row["graph"] for row in daemon.rows("trace", "--kernel", "node")] == [7] * 240
    transfers = daemon.rows("query", "--kind", "memcpy", "--kind", "memset")
    assert [(row["count"], row["bytes"]) for row in transfers] == [(10, 160), (1, 64)]
    assert counts(daemon, "--kind", "launch")["cuGraphLaunch"] == 10
    by_gpu = daemon.rows("query", "--by", "gpu")
    assert {row["gpu_uuid"]: row["count"] for row in by_gpu} == {uuid(0): 240, uuid(1): 3000}
    lost = coverage(daemon)
    assert (lost["dropped"], lost["invalid"], lost["incomplete"]) == (5, 2, 0)


@each_library
@each_daemon
def test_graphs_from_before_the_daemon_started_are_stored(daemon_of, player, library, version):
    """The library has to keep these before it knows what the daemon accepts."""
    daemon = daemon_of(version)
    program = player.start(
        graph("early", 5), "unload", gate("early"), graph("late", 2), env=injected(daemon, library)
    )
    program.expect("early")
    daemon.start()
    wait_for(lambda: counts(daemon), "the early kernels")
    program.finish()
    assert totals(daemon) == {"early": (120, 120_000), "late": (48, 48_000)}
    assert_nothing_lost(daemon)


@each_library
def test_a_traced_program_outlasts_an_upgrade_of_the_daemon(daemon_of, player, library):
    daemon = daemon_of(OLD).start()
    phases = [f"{graph(name, 5)}\n{gate(name)}" for name in ("before", "between", "after")]
    program = player.start(*phases, env=injected(daemon, library))
    program.expect("before")
    wait_for(lambda: counts(daemon) == {"before": 120}, "the first kernels")
    daemon.stop()
    program.proceed()
    program.expect("between")
    daemon.restart_as(NEW)
    wait_for(lambda: counts(daemon).get("between") == 120, "the program to connect again")
    program.finish()
    assert totals(daemon) == dict.fromkeys(["before", "between", "after"], (120, 120_000))
    assert source(daemon)["state"] == "finished"
    assert_nothing_lost(daemon)


@each_library
def test_batches_in_flight_count_once_when_the_old_daemon_is_killed(daemon_of, library):
    daemon = daemon_of(OLD).start()
    script = "background 100 wait join flush 100000 tally"
    program = Playing([OLD_CLIENT, *script.split()], linked(daemon, library))
    try:
        wait_for(lambda: counts(daemon), "the first kernels")
        daemon.kill()
        daemon.restart_as(NEW)
        before = counts(daemon).get("steady", 0)
        wait_for(lambda: counts(daemon).get("steady", 0) > before, "the program to connect again")
    finally:
        flushed, tally = program.finish().stdout.splitlines()
    kept = json.loads(tally)
    assert flushed == "flush 0"
    assert totals(daemon) == {"steady": (kept["kept"], kept["kept_ns"])}
    assert_nothing_lost(daemon)


def test_this_library_outlasts_a_return_to_the_old_daemon(daemon_of, player):
    """What it had prepared for the new daemon has to be sent in a form that the old one takes."""
    new, old = daemon_of(NEW).start(), daemon_of(OLD)
    old.dir = new.dir
    phases = [f"{graph(name, 5)}\nunload\n{gate(name)}" for name in ("first", "unread", "last")]
    program = player.start(*phases, env=injected(new, NEW))
    program.expect("first")
    wait_for(lambda: counts(new) == {"first": 120}, "the first kernels")
    new.process.send_signal(signal.SIGSTOP)
    program.proceed()
    program.expect("unread")
    # The library sends a batch within a second, which the stopped daemon never reads.
    time.sleep(1.5)
    new.kill()
    old.start()
    wait_for(lambda: counts(old).get("unread") == 120, "the program to connect again")
    program.finish()
    # A daemon that is killed may not have acknowledged the first kernels.
    assert totals(old) | {"first": (120, 120_000)} == dict.fromkeys(
        ["first", "unread", "last"], (120, 120_000)
    )
    assert coverage(old)["dropped"] == 0


def test_the_policy_pauses_the_released_library_and_keeps_a_users_pause_apart(daemon_of, player):
    def state():
        return source(daemon)["state"], source(daemon)["reason"]

    daemon = daemon_of(NEW).start()
    daemon.ctl("policy", "--trace", "off")
    script = "init", gate("ready"), kernel("a"), gate("a"), kernel("b"), gate("b"), kernel("c")
    program = player.start(*script, env=injected(daemon, OLD))
    program.expect("ready")
    wait_for(lambda: state() == ("paused", "the policy leaves it out"), "its pause")
    daemon.restart_as(NEW)
    wait_for(lambda: daemon.rows("pause", "--for", "1ms"), "it to connect again")
    assert "the policy still leaves out 1 source" in daemon.ctl("resume").stderr
    program.proceed()
    program.expect("a")

    daemon.ctl("pause")
    daemon.ctl("policy", "--trace", "on")
    assert state()[0] == "paused"
    program.proceed()
    program.expect("b")
    daemon.ctl("resume")
    assert daemon.json("policy", "--trace", "off")["summary"]["paused"] == 1
    daemon.ctl("policy", "--trace", "on")
    program.finish()
    assert counts(daemon) == {"c": 1}
    assert [(c["code"], c["count"]) for c in coverage(daemon)["caveats"]] == [("gap_policy", 2)]


def test_under_the_released_daemon_the_library_keeps_to_the_last_policy(daemon_of, player):
    daemon = daemon_of(NEW).start()
    daemon.ctl("policy", "--trace", "off")
    daemon.db = daemon.folder / "released.db"
    daemon.restart_as(OLD)
    player.run(kernel("k"), env=injected(daemon, NEW))
    assert source(daemon)["reason"] == "the policy left it out when it started"
    assert counts(daemon) == {}
    assert "upgrade kprofd" in NEW.ctl("--dir", daemon.dir, "policy", status=2).stderr
