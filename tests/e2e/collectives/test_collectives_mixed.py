"""Collectives beside the parts of release 0.1.0, and in what that release stored."""

# Sanitizers: none

import subprocess

import pytest
from clickhouse import wait_sent
from client import NCCL_CALLS, NcclProgram, only
from engines import ENGINES, running
from harness import environment
from importing import EPOCH_US, Relay, document, kernel, rank_events
from versions import NEW, OLD

# It needs a build of the earlier release.
pytestmark = pytest.mark.slow
needs_nvtx = pytest.mark.skipif(not NCCL_CALLS.exists(), reason="NVTX comes with CUDA's toolkit")

KERNEL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


def run_job(daemon):
    with NcclProgram(daemon, KPROF_TRACE="gpu") as program:
        calls = ["call AllReduce 1 8", f"kernel {KERNEL} 20 0 7", "flush"]
        program.finish("init 1 2 0", *calls * 3)


def assert_only_the_kernels_count(*flags):
    assert only(OLD.rows(*flags, "query"))["count"] == 3
    source = only(OLD.rows(*flags, "status"))
    assert (source["records"], source["state"], source["dropped"]) == (3, "finished", 0)


@needs_nvtx
def test_the_old_daemon_stores_the_kernels_and_says_that_it_knows_no_collectives(daemon_of):
    daemon = daemon_of(OLD).start()
    run_job(daemon)
    assert_only_the_kernels_count("--dir", daemon.dir)
    assert "upgrade kprofd" in NEW.ctl("--dir", daemon.dir, "collectives", status=2).stderr


@needs_nvtx
def test_the_release_reads_a_fleet_that_has_collectives(daemon_of, folder):
    with running(ENGINES[0], folder) as servers:
        daemon = daemon_of(NEW, clickhouse=servers[0].url, clickhouse_interval="1h").start()
        run_job(daemon)
        wait_sent(daemon)
        assert only(NEW.rows("--clickhouse", servers[0].url, "collectives"))["count"] == 3
        assert_only_the_kernels_count("--clickhouse", servers[0].url)
        daemon.stop()


@pytest.mark.usefixtures("daemon_of")
def test_a_job_that_the_release_imported_is_matched_by_its_kernels(traces, folder):
    flags = "--db", folder / "old.db"
    OLD.ctl(*flags, "import", traces / "v100_dlrm_8rank")
    for _ in ("in the old file", "after the migration"):
        row = NEW.rows(*flags, "collectives", "--by=rank")[0]
        assert (row["rank"], row["count"], row["last_count"]) == (7, 8, 5)
        again = NEW.rows(*flags, "import", traces / "v100_dlrm_8rank")
        assert [row["result"] for row in again] == ["already stored"] * 8


def test_an_import_that_the_release_began_gets_its_collectives_once(daemon_of, folder):
    events = rank_events(0, 5) + [kernel(KERNEL, EPOCH_US + 50 + 100 * k) for k in range(4)]
    path = folder / "trace.json"
    path.write_text(document(events))
    daemon = daemon_of(NEW).start()
    relay = Relay(folder / "relay", daemon)
    command = [OLD.kprofctl, "--dir", relay.dir, "import", path]
    with subprocess.Popen(command, env=environment()) as importing, relay.half_way():
        importing.kill()
    assert NEW.rows("--dir", daemon.dir, "import", path)[0]["result"] == "resumed"
    assert only(daemon.rows("query", "--kind=collective"))["count"] == 4
    assert only(daemon.rows("status"))["records"] == 19
