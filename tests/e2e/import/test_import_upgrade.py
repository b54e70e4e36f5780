"""A file that release 0.1.0 imported counts once, also where it is now read differently."""

# Sanitizers: none

import subprocess

import pytest
from harness import environment
from importing import (
    EPOCH_US,
    Relay,
    document,
    host_event,
    kernel,
    merged_document,
    paddle_document,
    rank_events,
    xpu_document,
)
from versions import NEW, OLD

pytestmark = pytest.mark.slow

STEPS = 15_000
FILES = {
    "merged": (lambda: merged_document(["[TP00] {}", "[TP01] {}"], STEPS), 2 * STEPS),
    "Paddle": (lambda: paddle_document(STEPS), STEPS),
    "XPU": (lambda: xpu_document(STEPS), STEPS),
}


def kernels(daemon):
    answer = NEW.json("--dir", daemon.dir, "query", "--by", "job")
    assert answer["coverage"]["incomplete"] == 0
    return sum(row["count"] for row in answer["rows"])


@pytest.mark.parametrize("name", FILES)
def test_what_the_release_began_is_completed_once(daemon_of, folder, name):
    make, count = FILES[name]
    path = folder / "trace.json"
    path.write_text(make())
    daemon = daemon_of(NEW).start()
    relay = Relay(folder / "relay", daemon)
    command = [OLD.kprofctl, "--dir", relay.dir, "import", path]
    with subprocess.Popen(command, env=environment()) as importing, relay.half_way():
        importing.kill()
    answer = NEW.json("--dir", daemon.dir, "import", path)
    assert answer["rows"][0]["result"] == "resumed"
    assert any("as kprof 0.1.0 read it" in text for text in answer["coverage"]["warnings"])
    assert kernels(daemon) == count
    for version in (NEW, OLD):
        rows = version.rows("--dir", daemon.dir, "import", "-", input=path.read_text())
        assert {row["result"] for row in rows} == {"already stored"}
    assert kernels(daemon) == count


def test_a_daemon_of_the_release_stores_a_merged_trace_once(daemon_of):
    daemon = daemon_of(OLD).start()
    text = merged_document(["[TP00] {}", "[TP01] {}"])
    for version in (NEW, OLD, NEW):
        version.ctl("--dir", daemon.dir, "import", "-", input=text)
    assert sum(row["count"] for row in NEW.rows("--dir", daemon.dir, "query")) == 6


def test_a_file_that_the_release_stored_with_no_rank_says_so(daemon_of, folder):
    daemon = daemon_of(NEW).start()
    (folder / "rank2.json").write_text(document([kernel()]))
    OLD.ctl("--dir", daemon.dir, "import", folder / "rank2.json")
    assert "keeps the rank" in daemon.ctl("import", folder / "rank2.json").stdout
    assert kernels(daemon) == 1


def test_synchronising_calls_change_nothing_that_the_release_stored(daemon_of, folder):
    waits = [
        host_event("cuda_runtime", "cudaDeviceSynchronize", EPOCH_US + 5 + i, 20) for i in range(9)
    ]
    path = folder / "trace.json"
    # The release sends these in three batches, and the relay stops it after the first.
    path.write_text(document(rank_events(0, 5) + [wait | {"pid": 500} for wait in waits]))
    daemon = daemon_of(NEW).start()
    relay = Relay(folder / "relay", daemon)
    command = [OLD.kprofctl, "--dir", relay.dir, "import", path]
    with subprocess.Popen(command, env=environment()) as importing, relay.half_way():
        importing.kill()
    assert NEW.rows("--dir", daemon.dir, "import", path)[0]["result"] == "resumed"
    assert [row["count"] for row in NEW.rows("--dir", daemon.dir, "query", "--kind=sync")] == [9]
    old_daemon = daemon_of(OLD).start()
    NEW.ctl("--dir", old_daemon.dir, "import", path)
    for each in (daemon, old_daemon):
        (source,) = OLD.rows("--dir", each.dir, "status")
        assert (source["records"], source["state"], source["dropped"]) == (15, "finished", 0)
