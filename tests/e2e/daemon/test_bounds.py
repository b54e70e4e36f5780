"""The daemon's disk and memory stay bounded, whatever comes and however long it runs."""

import os
import re
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from harness import LIBKPROF, PROGRAMS, QUICK, SANITIZE, run, wait_for
from wire import EPOCH, MINUTE, Control, Source, column, control, ingest, store

MAX_DISK = 8 << 20
BATCH = 16384
measures_memory = pytest.mark.skipif(bool(SANITIZE), reason="a sanitizer keeps freed memory")


def count(daemon, **filters):
    with Control(daemon) as client:
        groups = client.ask(filters, query=control.QueryRequest())[0].groups
    return groups[0].statistics.count if groups else 0


def send_noise(source, batches):
    """Each is 64 KiB that nothing can compress."""
    for _ in range(batches):
        durations = ingest.Column(tag=2, width=4, origin=0, data=os.urandom(4 * BATCH))
        starts = column("start", EPOCH + source.number)
        source.send_batch(count=BATCH, columns=[column("shape", 0), starts, durations])


def noisy_source(daemon):
    return Source(daemon).flush([{"start": EPOCH, "duration": 1}])


@contextmanager
def disk_watched(daemon):
    """Checks that the files never pass the cap, and that they came near it."""
    sizes, over = [], threading.Event()

    def watch():
        while not over.wait(0.001):
            with suppress(FileNotFoundError):
                sizes.append(sum(p.stat().st_size for p in daemon.folder.glob("kprof.db*")))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
    assert MAX_DISK / 2 < max(sizes) <= MAX_DISK


def test_max_disk_holds_with_a_slow_reader_and_statistics_stay_exact(new_daemon):
    daemon = new_daemon(max_disk=MAX_DISK).start()
    source = noisy_source(daemon)
    with disk_watched(daemon), Control(daemon) as reader:
        send_noise(source, 20)
        source.flush()
        reader.request(trace=control.TraceRequest())
        replies = reader.replies()
        next(replies)
        send_noise(source, 400)
        source.finish()
        assert "no longer kept" in list(replies)[-1].coverage.warnings[0]
    assert count(daemon) == 1 + 420 * BATCH


def test_max_disk_holds_while_another_program_pins_the_wal(new_daemon):
    daemon = new_daemon(max_disk=MAX_DISK).start()
    source = noisy_source(daemon)
    sender = threading.Thread(target=lambda: (send_noise(source, 200), source.finish()))
    with disk_watched(daemon):
        with closing(sqlite3.connect(daemon.db, isolation_level=None)) as db:
            db.execute("BEGIN")
            db.execute("SELECT * FROM meta").fetchall()
            sender.start()
            error = wait_for(lambda: daemon.json("status")["daemon"]["write_error"], "the error")
            assert "read transaction" in error
        sender.join()
    assert count(daemon) == 1 + 200 * BATCH


def peak_mib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def check_flat(daemon, send, total):
    """The last three quarters must need next to no more memory than the first."""
    send(0, total // 4)
    early = peak_mib(daemon)
    send(total // 4, total)
    late = peak_mib(daemon)
    print(f"peak memory: {early:.0f} MiB, then {late:.0f} MiB")
    assert late < early + 16


@measures_memory
@pytest.mark.parametrize(
    ("what", "total"), [("names", 160_000 if QUICK else 1_000_000), ("shapes", 1_000_000)]
)
def test_memory_stays_flat_however_many_are_distinct(daemon, what, total):
    def send(first, end):
        for start in range(first, end, total // 8):
            script = ["configure", 256 << 20, "distinct", what, start, start + total // 8]
            result = run(PROGRAMS / "client", *script, "flush", 100_000, env=daemon.env())
            assert result.stdout == "flush 0\n"

    check_flat(daemon, send, total)
    assert count(daemon) == total


@measures_memory
def test_reading_records_takes_no_more_memory_with_more_names(daemon):
    """Together the names have 80 MiB. The batches are too far apart to become one block."""
    total = 1280

    def range_of(n):
        start = EPOCH + 2 * n * MINUTE
        return {"kind": "range", "name": f"{n:065536}", "start": start, "duration": 1}

    with Source(daemon) as source:
        for first in range(0, total, 32):
            source.reset()
            source.flush([range_of(n) for n in range(first, first + 32)])
        source.finish()
    daemon.stop()
    before = peak_mib(daemon.start())
    with Control(daemon) as client:
        client.request({"kind": "range"}, trace={})
        pages = (reply.records for reply in client.replies())
        seen = [int(p.kernels[r.kernel].name[-4:]) for p in pages for r in p.records]
    assert seen == list(range(total))
    assert peak_mib(daemon) < before + 48

    query = f"SELECT count(*), sum(start_ns - name * {2 * MINUTE} = {EPOCH}) FROM range_records"
    extension = LIBKPROF.with_name("libkprof_sqlite.so")
    peak = ".shell grep VmHWM /proc/$PPID/status"
    output = run("sqlite3", "-readonly", daemon.db, f".load {extension}", query, peak).stdout
    assert f"{total}|{total}\n" in output
    assert int(re.search(r"VmHWM:\s*(\d+)", output)[1]) / 1024 < 48


@measures_memory
def test_memory_stays_flat_however_many_programs_come_and_go(daemon):
    total = 10_000 if QUICK else 100_000

    def send(first, end):
        run(PROGRAMS / "crowd", daemon.dir, end - first)

    check_flat(daemon, send, total)
    assert count(daemon) == total
    wait_for(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < 40, "descriptors to close")


def test_an_idle_daemon_writes_nothing(daemon):
    def files():
        stats = {path.name: path.stat() for path in daemon.folder.glob("kprof*")}
        return {name: (s.st_size, s.st_mtime_ns) for name, s in stats.items() if "shm" not in name}

    store(daemon, [{"start": EPOCH, "duration": 1}])
    daemon.stop()
    with Source(daemon.start()):
        before = files()
        assert daemon.db.name in before
        # Long enough for a commit and two rounds of retention.
        time.sleep(2.5)
        assert count(daemon) == 1
        assert files() == before
