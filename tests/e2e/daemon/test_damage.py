"""The daemon goes on by itself when its file is damaged, and says what that has cost."""

import os
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
from folding import fold, reload, value
from harness import QUICK, kprofctl, wait_for
from scraping import Page
from wire import EPOCH, MINUTE, Source, column, common, store

PAGE = 4096
JOBS = 6
RECORDS = 300
GPU = {"ordinal": 0, "uuid": "GPU-00000000-0000-0000-0000-000000000001"}


def records(job, count=RECORDS):
    dice = random.Random(job)
    return [
        {
            "name": f"k{n % 3}",
            "start": EPOCH + job * MINUTE + dice.getrandbits(30),
            "duration": dice.getrandbits(24),
            "device": 0,
        }
        for n in range(count)
    ]


def fill(daemon, jobs=JOBS, count=RECORDS):
    for job in range(jobs):
        store(daemon, records(job, count), [GPU], job=str(job))
    return {str(job): count for job in range(jobs)}


def counts(daemon, *arguments):
    rows = daemon.rows("query", "--by", "job", *arguments)
    return {row["job"]: row["count"] for row in rows}


def codes(daemon, *arguments):
    return [caveat["code"] for caveat in daemon.json(*arguments)["coverage"]["caveats"]]


def status(daemon):
    return daemon.json("status")["daemon"]


def set_aside(daemon):
    return sorted(daemon.folder.glob("kprof.db.damaged-*Z"))


def pages_of(daemon, name, kind="leaf"):
    with closing(sqlite3.connect(daemon.db)) as db:
        sql = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path"
        return [row[0] for row in db.execute(sql, (name, kind))]


def zero(path, page):
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))


def blocks_on(daemon, page):
    return value(daemon, "SELECT ncell FROM dbstat WHERE pageno = ?", page)


def test_a_zeroed_page_of_blocks_costs_only_its_records_and_is_told_everywhere(new_daemon):
    daemon = new_daemon(metrics="127.0.0.1:0").start()
    whole = fill(daemon)
    daemon.stop()
    page = pages_of(daemon, "blocks")[1]
    lost = blocks_on(daemon, page)
    zero(daemon.db, page)
    daemon.start()

    kept = counts(daemon, "--exact")
    assert lost > 0 and list(kept.values()) == [RECORDS] * (JOBS - lost)
    assert counts(daemon) == whole
    (old,) = set_aside(daemon)
    assert old.read_bytes()[(page - 1) * PAGE : page * PAGE] == bytes(PAGE)
    assert daemon.db.stat().st_mode == old.stat().st_mode
    assert old.name in daemon.log()
    assert codes(daemon, "query") == ["store_recovered"]
    said = status(daemon)
    assert said["recovery"] == "was damaged, and what could be read was carried over"
    assert said["set_aside_bytes"] >= old.stat().st_size and not said["write_error"]
    assert said["recovery"] in daemon.ctl("status").stdout
    assert "was damaged" in daemon.ctl("doctor", status=None).stdout
    metrics = Page(daemon)
    assert metrics.sum("kprof_store_recovery_time_seconds") > 0
    assert metrics.sum("kprof_store_set_aside_bytes") == said["set_aside_bytes"]

    store(daemon, records(9), job="later")
    assert codes(daemon, "query", "--job", "later") == []
    daemon.stop()
    assert codes(daemon.start(), "query") == ["store_recovered"]
    daemon.ctl("clear", "--all")
    assert codes(daemon, "query") == []
    assert set_aside(daemon) == [old]


@pytest.mark.parametrize("finder", ["retention", "clear"])
def test_a_running_source_goes_on_when_the_writer_meets_damage(daemon, finder):
    whole = fill(daemon)
    daemon.stop()
    zero(daemon.db, pages_of(daemon, "blocks" if finder == "retention" else "devices")[0])
    source = Source(daemon.start(), job="running").flush(records(7))
    if finder == "retention":
        daemon.configure(keep_records="1s")
        reload(daemon)
        whole["running"] = 2 * RECORDS
    else:
        daemon.ctl("clear", "--all")
        whole = {"running": RECORDS}
    wait_for(lambda: set_aside(daemon), "the recovery")
    # A batch that comes again is known from before the recovery.
    source.number -= 1
    source.flush(records(7))
    source.finish(records(8))
    assert counts(daemon) == whole
    wait_for(lambda: not status(daemon)["write_error"], "the error to pass")


def test_a_file_that_was_cut_in_half_keeps_what_is_in_its_first_half(daemon):
    fill(daemon, jobs=12, count=8000)
    daemon.stop()
    os.truncate(daemon.db, daemon.db.stat().st_size // 2)
    before = daemon.db.read_bytes()

    for command in ("status", "query", "trace"):
        message = kprofctl("--db", daemon.db, command, status=1).stderr
        assert "is damaged" in message and "nothing was changed" in message
    assert [path.name for path in daemon.folder.glob("kprof.db*")] == ["kprof.db"]

    kept = counts(daemon.start(), "--exact")
    assert kept["0"] == 8000 and set(kept.values()) == {8000} and len(kept) < 12
    assert "store_recovered" in codes(daemon, "query")
    assert [path.read_bytes() for path in set_aside(daemon)] == [before]
    store(daemon, records(1), job="later")
    assert counts(daemon)["later"] == RECORDS


def test_no_zeroed_page_stops_the_daemon_or_makes_an_answer_silently_wrong(daemon):
    whole = fill(daemon)
    daemon.stop()
    sound = daemon.db.read_bytes()
    pages = range(1, len(sound) // PAGE + 1)
    recoveries = 0
    for page in pages[::11] if QUICK else pages:
        for path in daemon.folder.glob("kprof.db*"):
            path.unlink()
        daemon.db.write_bytes(sound)
        zero(daemon.db, page)
        daemon.start()
        store(daemon, records(7), [GPU], job="later")
        for arguments in ((), ("--exact",)):
            answer = daemon.json("query", "--by", "job", *arguments)
            found = {row["job"]: row["count"] for row in answer["rows"]}
            assert found.pop("later") == RECORDS, page
            assert found.items() <= whole.items(), page
            assert found == whole or answer["coverage"]["warnings"], page
        daemon.ctl("overview")
        daemon.ctl("clear", "--all")
        store(daemon, records(8), job="last")
        assert counts(daemon) == {"last": RECORDS}, page
        daemon.stop()
        recoveries += len(set_aside(daemon))
    assert recoveries >= (2 if QUICK else len(pages) // 2)


def test_damage_to_an_index_loses_nothing(daemon):
    whole = fill(daemon)
    daemon.stop()
    zero(daemon.db, pages_of(daemon, "blocks_by_time")[0])
    assert counts(daemon.start(), "--exact") == whole
    assert codes(daemon, "query") == []
    assert "all of its data" in status(daemon)["recovery"]


def test_a_store_keeps_its_id_when_the_page_with_it_is_lost(daemon):
    whole = fill(daemon)
    daemon.stop()
    before = value(daemon, "SELECT store_id FROM meta")
    zero(daemon.db, pages_of(daemon, "meta")[0])
    assert counts(daemon.start()) == counts(daemon, "--exact") == whole
    assert value(daemon, "SELECT store_id FROM meta") == before


def test_a_file_that_was_set_aside_goes_only_when_the_store_needs_its_room(new_daemon):
    daemon = new_daemon(max_disk="8M").start()
    fill(daemon, jobs=2, count=8000)
    daemon.stop()
    # A smaller file would fit even beside a full store.
    value(daemon, "CREATE TABLE padding AS SELECT zeroblob(2 << 20)")
    zero(daemon.db, pages_of(daemon, "blocks_by_time")[0])
    status(daemon.start())
    mine = daemon.folder / "kprof.db.damaged-copy"
    mine.write_text("mine")
    batch = records(0, 8000)
    source = Source(daemon).flush(batch[:1])
    columns = [column(key, [record[key] for record in batch]) for key in ("start", "duration")]
    columns.append(column("shape", 0))
    while set_aside(daemon):
        source.send_batch(count=len(batch), columns=columns, flush=True).wait_stored()
        size = 0
        for path in daemon.folder.glob("kprof.db*"):
            # The daemon may delete the file that it set aside just now.
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        assert 0 < size <= 8 << 20
        assert source.number < 1000
    assert source.number > 20
    wait_for(lambda: "the store needs its room" in daemon.log(), "the line in the log")
    assert mine.exists()
    assert counts(daemon, "--exact")["0"] == 8000


@pytest.mark.parametrize("step", ["copying", "copied", "linked"])
def test_a_crash_in_the_middle_of_a_recovery_loses_and_doubles_nothing(daemon, step):
    whole = fill(daemon)
    daemon.stop()
    zero(daemon.db, pages_of(daemon, "blocks_by_time")[0])
    status(daemon.start())
    daemon.stop()
    # Put back the files that each step leaves.
    (old,) = set_aside(daemon)
    draft = daemon.folder / ("kprof.db.rebuilding" if step == "copying" else "kprof.db.rebuilt")
    daemon.db.rename(draft)
    os.utime(draft, (0, 0))
    old.rename(daemon.db)
    if step == "copying":
        os.truncate(draft, 5 * PAGE)
    if step == "linked":
        os.link(daemon.db, daemon.folder / "kprof.db.damaged-19700101T000000.000Z")

    assert counts(daemon.start(), "--exact") == counts(daemon) == whole
    assert len(set_aside(daemon)) == 1 and not draft.exists()


@pytest.mark.parametrize("offset", [0, 100_000])
def test_commits_that_a_damaged_wal_has_lost_are_told_of(daemon, offset):
    fill(daemon)
    daemon.kill()
    with (daemon.folder / "kprof.db-wal").open("r+b") as wal:
        wal.seek(offset)
        wal.write(b"\x55" * PAGE)
    assert len(counts(daemon.start())) < JOBS
    assert codes(daemon, "query").count("store_recovered") == 1
    assert "kprof.db-wal is damaged" in daemon.log()


@pytest.mark.parametrize("garbage", [b"\xff" * 9, b"", b"\x22\x01\xff"])
def test_a_damaged_row_of_sources_spoils_only_its_description(daemon, garbage):
    whole = fill(daemon, jobs=3)
    value(daemon, "UPDATE sources SET identity = ? WHERE id = 2", garbage)
    assert sorted(row["program"] or "" for row in daemon.rows("status")) == ["", "", "(damaged)"]
    whole[None] = whole.pop("1")
    assert counts(daemon) == whole
    assert counts(daemon, "--job", "2") == {"2": RECORDS}
    assert codes(daemon, "status") == codes(daemon, "query", "--job", "1") == ["damaged_source"]
    fold(daemon)
    daemon.ctl("clear", "--all")
    assert daemon.rows("status") == [] and not set_aside(daemon)


def test_a_source_that_connects_again_mends_its_row(daemon):
    with Source(daemon, job="a") as source:
        source.flush(records(0))
    value(daemon, "UPDATE sources SET identity = x'ffff'")
    Source(daemon, source.id, job="a").finish(records(1))
    assert counts(daemon) == {"a": 2 * RECORDS}
    assert codes(daemon, "query") == []


def test_a_damaged_device_or_gap_spoils_only_itself(daemon):
    paused = {"state": common.STATE_PAUSED, "time_ns": EPOCH, "reason": "asked"}
    source = Source(daemon, job="a").flush(devices=[GPU], states=[paused])
    value(daemon, "UPDATE devices SET facts = x'ffff'")
    value(daemon, "UPDATE gaps SET state = -7, reason = CAST(x'ff' AS TEXT)")
    source.finish(records(0))
    fold(daemon)
    assert counts(daemon) == {"a": RECORDS}
    assert len(daemon.rows("overview")) > 0
    coverage = daemon.json("query")["coverage"]
    assert [caveat["code"] for caveat in coverage["caveats"]] == ["damaged_source", "gap_partial"]
    assert coverage["gaps"][0]["reason"] == "its reason is damaged"


@pytest.mark.parametrize("damage", ["kind = 99", "name = CAST(x'ff' AS TEXT)"])
def test_records_whose_name_is_damaged_still_count(daemon, damage):
    fill(daemon, jobs=1)
    value(daemon, f"UPDATE names SET {damage} WHERE id = 2")
    found = {row["name"]: row["count"] for row in daemon.rows("query")}
    assert found == dict.fromkeys(["k0", "(lost name 2)", "k2"], RECORDS // 3)


def test_a_command_that_writes_a_damaged_file_rebuilds_it(daemon, folder):
    whole = fill(daemon)
    daemon.stop()
    zero(daemon.db, pages_of(daemon, "meta")[0])
    copy = shutil.copy(daemon.db, folder / "copy.db")
    assert "was damaged" in kprofctl("--db", copy, "clear", "--job", "0").stderr
    shutil.copy(copy, daemon.db)
    del whole["0"]
    assert counts(daemon.start()) == whole
