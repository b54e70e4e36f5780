"""Nothing that was acknowledged is lost or doubled, whatever happens to the daemon or its disk."""

import json
import os
import random
import resource
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from harness import KPROFD, PROGRAMS, QUICK, SANITIZE, TIMEOUT, can_unshare, kprofctl, run, wait_for
from wire import EPOCH, MINUTE, RefusedError, Source, store


def totals(daemon, *arguments):
    rows = daemon.rows("query", *arguments)
    return sum(row["count"] for row in rows), sum(row["total_ns"] for row in rows)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def noise(seed, count=4000):
    rng = random.Random(seed)
    return [
        {"start": EPOCH + rng.getrandbits(30), "duration": rng.getrandbits(30)}
        for _ in range(count)
    ]


def test_many_kills_under_a_steady_stream_lose_and_double_nothing(daemon):
    script = [
        "configure",
        str(256 << 20),
        "background",
        "20",
        "wait",
        "join",
        "flush",
        "100000",
        "tally",
    ]
    clients = [
        subprocess.Popen(
            [PROGRAMS / "client", *script],
            env=daemon.env(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for _ in range(2)
    ]
    rng = random.Random(100)
    progress = set()
    try:
        # This one commits all the time, so that kills fall into commits and folds too.
        sent, source_id = 0, os.urandom(16)
        for _ in range(20 if SANITIZE or QUICK else 100):
            with Source(daemon, source_id) as source:
                assert source.stored >= sent, "an acknowledged batch was lost"
                deadline = time.monotonic() + rng.uniform(0, 0.25) ** 2 * 4
                while time.monotonic() < deadline:
                    sent = source.flush(
                        [{"name": "raw", "start": EPOCH, "duration": source.number + 1}]
                    ).stored
                for _ in range(20):
                    source.send(
                        [{"name": "raw", "start": EPOCH, "duration": source.number + 1}], flush=True
                    )
                time.sleep(rng.uniform(0, 0.003))
                daemon.kill()
            progress.add(totals(daemon.start(), "--kernel", "steady"))
        outputs = [client.communicate("\n", TIMEOUT)[0].splitlines() for client in clients]
    finally:
        for client in clients:
            client.kill()
    source = Source(daemon, source_id)
    raw = source.stored
    source.finish()

    assert len(progress) > 2, "the programs' records were not arriving between the kills"
    assert [lines[0] for lines in outputs] == ["flush 0"] * 2
    tallies = [json.loads(lines[1]) for lines in outputs]
    sent = (
        raw + sum(t["kept"] for t in tallies),
        raw * (raw + 1) // 2 + sum(t["kept_ns"] for t in tallies),
    )
    daemon.stop()
    assert sql(daemon.db, "PRAGMA integrity_check") == [("ok",)]
    daemon.start()
    assert totals(daemon) == totals(daemon, "--by", "minute") == totals(daemon, "--exact") == sent
    coverage = daemon.json("query")["coverage"]
    assert (coverage["dropped"], coverage["incomplete"]) == (0, 0)


def test_a_batch_that_is_sent_again_is_stored_once(daemon):
    record = [{"start": EPOCH, "duration": 5}]
    with Source(daemon) as first:
        first.flush(record).flush(record)
    again = Source(daemon, first.id)
    assert again.welcome.stored_batch == 2
    again.number = 0
    again.send(record).send(record).finish(record)
    assert totals(daemon) == (3, 15)

    with Source(daemon, first.id) as late:
        assert late.welcome.finished
        with pytest.raises(RefusedError, match="goodbye"):
            late.flush(record)


def test_sigterm_commits_what_has_arrived(daemon):
    with Source(daemon) as source:
        daemon.process.send_signal(signal.SIGSTOP)
        source.send([{"start": EPOCH, "duration": 5}])
        daemon.process.terminate()
        daemon.stop()
        source.wait_stored()
    assert totals(daemon.start()) == (1, 5)


def test_a_source_that_never_said_goodbye_is_incomplete(daemon):
    with Source(daemon, job="killed") as source:
        source.flush([{"start": EPOCH, "duration": 5}])
        assert daemon.json("query")["coverage"]["incomplete"] == 0
        daemon.kill()
    store(daemon.start(), [{"start": EPOCH, "duration": 5}], job="whole")
    assert {row["job"]: row["state"] for row in daemon.rows("status")} == {
        "killed": "incomplete",
        "whole": "finished",
    }
    assert daemon.json("query")["coverage"]["incomplete"] == 1
    assert daemon.json("query", "--job", "whole")["coverage"]["incomplete"] == 0
    assert daemon.json("query", "--until", "2026-01-01")["coverage"]["incomplete"] == 0


def write_error(daemon):
    return daemon.json("status")["daemon"]["write_error"]


def check_riding_out(daemon, break_disk, mend_disk, words):
    source = Source(daemon).flush(noise(0))
    break_disk()
    for seed in range(1, 40):
        source.send(noise(seed), flush=True)
    assert words in wait_for(lambda: write_error(daemon), "the error in status")
    assert words in daemon.log()
    assert 4000 <= totals(daemon)[0] < 160_000

    mend_disk()
    source.finish()
    wait_for(lambda: not write_error(daemon), "the error to pass")
    assert "again" in daemon.log().splitlines()[-1]
    assert totals(daemon) == (
        160_000,
        sum(r["duration"] for seed in range(40) for r in noise(seed)),
    )


@pytest.mark.skipif(not can_unshare(), reason="needs root and mount namespaces")
def test_on_a_full_disk_the_daemon_answers_and_goes_on_by_itself(new_daemon):
    daemon = new_daemon(max_disk="1G")
    disk = daemon.folder / "disk"
    disk.mkdir()
    daemon.db = disk / "kprof.db"
    daemon.start(
        [
            "unshare",
            "--mount",
            "sh",
            "-c",
            f'mount -t tmpfs -o size=16m none {disk} && exec "$@"',
            "sh",
        ]
    )
    filler = Path(f"/proc/{daemon.process.pid}/root{disk}/filler")

    def fill():
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(16 << 20))

    check_riding_out(daemon, fill, filler.unlink, "disk is full")


def test_an_io_error_is_ridden_out_in_the_same_way(daemon):
    def limit(size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    check_riding_out(
        daemon, lambda: limit(400_000), lambda: limit(resource.RLIM_INFINITY), "I/O error"
    )


@pytest.mark.parametrize("folded", [True, False])
def test_a_damaged_block_spoils_only_itself(daemon, folded):
    for job in range(3):
        store(daemon, [{"start": EPOCH + job * MINUTE, "duration": 10**job}], job=str(job))
    daemon.stop()
    sql(daemon.db, "UPDATE blocks SET data = CAST(X'00' || data AS BLOB) WHERE id = 2")
    if not folded:
        sql(daemon.db, "DELETE FROM rollups")
        sql(daemon.db, "UPDATE meta SET folded_block = 0")
    daemon.start().stop()
    daemon.start()

    for command, column in (("query --exact", "total_ns"), ("trace", "duration_ns")):
        answer = daemon.json(*command.split())
        assert sum(row[column] for row in answer["rows"]) == 101
        assert "Damaged blocks" in answer["coverage"]["warnings"][0]
    assert totals(daemon)[1] == (111 if folded else 101)
    assert len(daemon.json("query")["coverage"]["warnings"]) == (not folded)
    assert daemon.json("trace", "--job", "2")["coverage"]["warnings"] == []


def test_a_damaged_rollup_is_left_out_with_a_warning(daemon):
    store(daemon, [{"name": f"k{n}", "start": EPOCH, "duration": 10**n} for n in range(2)])
    daemon.stop()
    sql(daemon.db, "UPDATE rollups SET data = substr(data, 2) WHERE name = 1")
    answer = daemon.start().json("query")
    assert [row["name"] for row in answer["rows"]] == ["k1"]
    assert "damaged" in answer["coverage"]["warnings"][0]


def make_newer(daemon, in_wal):
    daemon.start().stop()
    script = f"import os, sqlite3; db = sqlite3.connect('{daemon.db}');"
    script += "db.execute('PRAGMA user_version = 99');"
    run("/usr/bin/python3", "-c", script + ("os._exit(0)" if in_wal else "db.close()"))


@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (lambda daemon: daemon.db.write_text("notes\n" * 100), "not a kprof database"),
        (lambda daemon: sql(daemon.db, "CREATE TABLE mine (x)"), "not a kprof database"),
        (lambda daemon: make_newer(daemon, in_wal=False), "newer kprof"),
        (lambda daemon: make_newer(daemon, in_wal=True), "newer kprof"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_and_left_untouched(new_daemon, prepare, words):
    daemon = new_daemon()
    prepare(daemon)

    def files():
        return {
            p.name: p.read_bytes() for p in daemon.folder.glob("kprof.db*") if "shm" not in p.name
        }

    before = files()
    for command in ("query", "clear --all"):
        assert words in kprofctl("--db", daemon.db, *command.split(), status=1).stderr
    assert words in run(*daemon.command(), status=1).stderr
    assert files() == before


def test_a_second_daemon_on_the_same_file_or_folder_is_refused(daemon, folder):
    flags = [KPROFD, "--config", daemon.config]
    same_file = run(*flags, "--db", daemon.db, "--dir", folder / "other", status=1)
    assert "another kprofd is writing" in same_file.stderr
    same_folder = run(*flags, "--db", folder / "other.db", "--dir", daemon.dir, status=1)
    assert "another kprofd is listening" in same_folder.stderr
    assert [path.name for path in folder.iterdir()] == [daemon.folder.name]
    store(daemon, [{"start": EPOCH, "duration": 5}])
    assert totals(daemon) == (1, 5)


def test_a_stale_socket_is_replaced_but_another_file_is_not(new_daemon):
    daemon = new_daemon()
    (daemon.dir / "ingest").mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(daemon.dir / "ingest/ingest.sock"))
    (daemon.dir / "control.sock").write_text("mine")
    assert "not a socket" in run(*daemon.command(), status=1).stderr
    (daemon.dir / "control.sock").unlink()
    store(daemon.start(), [{"start": EPOCH, "duration": 5}])
    assert totals(daemon) == (1, 5)


def test_a_running_source_goes_on_after_a_clear(daemon):
    source = Source(daemon, job="running").flush([{"start": EPOCH, "duration": 5}])
    daemon.ctl("clear", "--all")
    assert totals(daemon) == (0, 0)
    source.finish([{"start": EPOCH, "duration": 7}])
    assert totals(daemon, "--job", "running") == totals(daemon, "--exact") == (1, 7)
