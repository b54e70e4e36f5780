"""A store of version 1 is read as it is, and is migrated by whatever opens it to write."""

# Sanitizers: address

import fcntl
import gzip
import json
import os
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import releases
import wire
from harness import KPROFCTL, SANITIZE, can_unshare, kprofctl, run

RELEASE = releases.RELEASES / "0.1.0"
ORIGINAL = gzip.decompress((RELEASE / "store.db.gz").read_bytes())
ANSWERS = json.loads(gzip.decompress((RELEASE / "answers.json.gz").read_bytes()))
VERSION = 3
WRITER_LOCK_OFFSET = 1 << 40


@pytest.fixture
def old_file(folder):
    path = folder / "old/kprof.db"
    path.parent.mkdir()
    path.write_bytes(ORIGINAL)
    assert select(path, "PRAGMA user_version") == [(1,)]
    return path


def select(path, query):
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        return database.execute(query).fetchall()


def schema(path):
    rows = select(path, "SELECT name, coalesce(sql, '') FROM sqlite_master")
    settings = ("application_id", "page_size", "auto_vacuum")
    return {name: "".join(sql.split()) for name, sql in rows} | {
        name: select(path, f"PRAGMA {name}") for name in settings
    }


def trace_file(path, name):
    event = {"ph": "X", "cat": "kernel", "name": name, "ts": 1.7e15, "dur": 5, "pid": 0, "tid": 7}
    path.write_text(json.dumps({"traceEvents": [event | {"args": {"device": 0, "stream": 7}}]}))
    return path


def test_reading_commands_leave_every_byte_and_make_no_file(old_file):
    assert ANSWERS
    for question, answer in ANSWERS.items():
        result = kprofctl("--db", old_file, "--format=json", *question.split())
        assert len(json.loads(result.stdout)["rows"]) == len(answer["rows"]) > 0, question
    assert old_file.read_bytes() == ORIGINAL
    assert list(old_file.parent.iterdir()) == [old_file]


@pytest.mark.skipif(bool(SANITIZE), reason="sqlite3 cannot load a sanitized extension")
@pytest.mark.parametrize("options", ["", "?immutable=1"])
def test_the_sql_extension_leaves_every_byte(old_file, options):
    tables = releases.sql_tables(f"file:{old_file}{options}")
    expected = json.loads(gzip.decompress((RELEASE / "sql.json.gz").read_bytes()))
    for table, rows in expected.items():
        assert len(tables[table]) == len(rows) > 0, table
    assert old_file.read_bytes() == ORIGINAL


def test_it_is_read_on_a_read_only_file_system(old_file):
    if not can_unshare():
        pytest.skip("a mount of one's own needs root")
    script = 'mount --bind -o ro "$0" "$0" && ! touch "$0/new" && exec "$@"'
    question = ["--db", old_file, "--format=json", "query"]
    result = run("unshare", "--mount", "sh", "-c", script, old_file.parent, KPROFCTL, *question)
    rows = json.loads(result.stdout)["rows"]
    assert rows and rows == json.loads(kprofctl(*question).stdout)["rows"]


def test_a_migrated_file_keeps_its_rows_and_has_the_schema_of_a_new_one(old_file, new_daemon):
    daemon = new_daemon(**releases.settings())
    daemon.start().stop()
    new_schema = schema(daemon.db)
    assert select(daemon.db, "PRAGMA user_version") == [(VERSION,)]
    # Later versions only add, and a new column goes at the end of its table.
    for name, old in schema(old_file).items():
        if isinstance(old, str) and old.startswith("CREATETABLE"):
            before = select(old_file, f"PRAGMA table_info({name})")
            assert before == select(daemon.db, f"PRAGMA table_info({name})")[: len(before)], name
        else:
            assert new_schema[name] == old, name

    daemon.db.write_bytes(ORIGINAL)
    daemon.start().stop()
    assert select(daemon.db, "PRAGMA user_version") == [(VERSION,)]
    assert schema(daemon.db) == new_schema
    # The daemon adds rollups, since some blocks of the file are not folded yet.
    for table in ("blocks", "rollups", "busy"):
        rows = select(old_file, f"SELECT * FROM {table}")
        assert rows and set(rows) <= set(select(daemon.db, f"SELECT * FROM {table}")), table


def test_blocks_of_both_versions_are_in_one_answer(new_daemon):
    daemon = new_daemon(**releases.settings())
    daemon.db.write_bytes(ORIGINAL)
    daemon.start()
    before = len(daemon.rows("trace", "--limit=100000"))
    wire.store(daemon, [{"start": 1_700_000_000 * wire.SECOND, "duration": 1000, "device": 0}])
    assert len(daemon.rows("trace", "--limit=100000")) == before + 1 > 1
    daemon.stop()
    assert select(daemon.db, "SELECT DISTINCT version FROM blocks ORDER BY 1") == [(1,), (2,)]


def test_it_is_not_migrated_under_an_older_private_daemon(old_file, folder):
    trace = trace_file(folder / "trace.json", "late")
    with old_file.open("r+b") as file:
        lock = struct.pack("hhqqi", fcntl.F_RDLCK, os.SEEK_SET, WRITER_LOCK_OFFSET, 1, 0)
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, lock)
        refused = kprofctl("--db", old_file, "import", trace, status=None)
    assert refused.returncode and "an older kprof is writing it" in refused.stderr
    assert old_file.read_bytes() == ORIGINAL

    kprofctl("--db", old_file, "import", trace)
    assert select(old_file, "PRAGMA user_version") == [(VERSION,)]


def test_imports_that_start_together_all_get_in(old_file, folder):
    traces = [trace_file(folder / f"{i}.json", f"together{i}") for i in range(6)]
    with ThreadPoolExecutor(len(traces)) as pool:
        list(pool.map(lambda trace: kprofctl("--db", old_file, "import", trace), traces))
    rows = json.loads(kprofctl("--db", old_file, "--format=json", "query", "--limit=9999").stdout)
    assert sum(row["name"].startswith("together") for row in rows["rows"]) == len(traces)
