"""What is acknowledged is in the file at the store's path, whatever others do to that path."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import PROGRAMS, TIMEOUT, wait_for
from wire import EPOCH, Source, store

GPU = {"ordinal": 0, "uuid": "GPU-00000000-0000-0000-0000-000000000001"}


def batch(name, count):
    return [{"name": name, "start": EPOCH + n, "duration": 1, "device": 0} for n in range(count)]


def counts(daemon):
    return {row["name"]: row["count"] for row in daemon.rows("query")}


def remove(daemon, *suffixes):
    for suffix in suffixes:
        (daemon.folder / f"kprof.db{suffix}").unlink()


def ask(path, statement):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchone()[0]


@pytest.fixture
def backup(new_daemon):
    """Another store, in which the first name's id stands for another name."""
    other = new_daemon().start()
    store(other, batch("in the backup", 5), job="old")
    other.stop()
    return other.db


@pytest.mark.parametrize("suffixes", [[""], ["", "-wal", "-shm"]])
def test_a_removed_store_is_begun_anew_and_programs_go_on(daemon, suffixes):
    source = Source(daemon, job="a").flush(batch("first", 1) + batch("k", 10), devices=[GPU])
    idle = Source(daemon, job="idle")
    remove(daemon, *suffixes)
    source.flush(batch("k", 7))
    assert [row["state"] for row in daemon.rows("status")] == ["tracing", "tracing"]
    idle.close()
    daemon.kill()

    assert counts(daemon.start()) == {"k": 7}
    assert GPU["uuid"] in daemon.ctl("--format", "json", "query", "--by", "gpu").stdout
    caveats = daemon.json("query")["coverage"]["caveats"]
    assert [caveat["code"] for caveat in caveats] == ["store_recovered", "gap_partial"]
    assert "was removed" in daemon.json("status")["daemon"]["recovery"]
    assert "was removed" in daemon.log()


@pytest.mark.parametrize(
    ("put", "next_step"),
    [(put, step) for put in (os.rename, shutil.copyfile) for step in ("write", "query", "stop")]
    + [(os.rename, "crash")],
)
def test_a_backup_that_is_put_in_its_place_stays_whole(daemon, backup, put, next_step):
    source = Source(daemon, job="a").flush(batch("k", 10))
    if next_step == "crash":
        daemon.kill()
    put(backup, daemon.db)
    expected = {"in the backup": 5}
    if next_step == "write":
        source.flush(batch("k", 7))
        expected["k"] = 7
    if next_step == "query":
        assert counts(daemon) == expected
    daemon.stop()

    assert counts(daemon.start()) == expected
    assert "replaced" in daemon.log()
    assert ask(daemon.db, "PRAGMA integrity_check") == "ok"


def test_a_store_that_is_moved_away_takes_its_last_records_along(daemon):
    source = Source(daemon).flush(batch("k", 10))
    moved = daemon.db.rename(daemon.folder / "moved.db")
    source.flush(batch("k", 7))
    assert counts(daemon) == {"k": 7}
    assert ask(moved, "SELECT sum(count) FROM blocks") == 10


@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_a_removed_wal_loses_nothing(daemon, suffix):
    source = Source(daemon).flush(batch("k", 10))
    remove(daemon, suffix)
    source.flush(batch("k", 7))
    daemon.kill()
    assert counts(daemon.start()) == {"k": 17}
    assert daemon.json("status")["daemon"]["recovery"] is None


def test_a_foreign_newcomer_is_left_untouched_and_nothing_is_acknowledged(daemon, folder):
    source = Source(daemon).flush(batch("k", 10))
    notes = folder / "notes"
    notes.write_text("notes\n" * 100)
    notes.rename(daemon.db)
    source.send(batch("k", 7), flush=True)
    assert "not a kprof database" in daemon.ctl("status", status=1).stderr
    assert "not a kprof database" in daemon.log()
    assert [path.read_text() for path in daemon.folder.glob("kprof.db*")] == ["notes\n" * 100]

    remove(daemon, "")
    source.wait_stored()
    assert counts(daemon) == {"k": 7}


def test_the_library_loses_and_doubles_nothing_across_a_rebuild(daemon):
    store(daemon, batch("to be damaged", 1))
    script = ["background", "20", "wait", "join", "flush", "100000", "tally"]
    with subprocess.Popen(
        [PROGRAMS / "client", *script],
        env=daemon.env(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as client:
        wait_for(lambda: "steady" in counts(daemon), "the first records")
        with closing(sqlite3.connect(daemon.db, timeout=TIMEOUT)) as db, db:
            db.execute("UPDATE names SET kind = 99 WHERE id = 1")
        before = counts(daemon)["steady"]
        assert "was damaged" in daemon.log()
        wait_for(lambda: counts(daemon)["steady"] > before, "more records")
        output = client.communicate("\n", TIMEOUT)[0]
    assert counts(daemon)["steady"] == json.loads(output.splitlines()[1])["kept"]
    assert daemon.json("query")["coverage"]["gaps"] == []
