"""What a rebuilt store has of each table of the damaged one."""

# Sanitizers: address

import gzip
import sqlite3
from contextlib import closing

import releases
from folding import fold, value
from harness import wait_for
from wire import EPOCH, HOUR, Source, common, store

PAGE = 4096
# These are made again from the other tables, or have gained the row that tells of the recovery.
NOT_COPIED = {"user_bytes", "user_searches", "summaries", "stale_spans", "recoveries"}


def select(daemon, sql):
    with closing(sqlite3.connect(daemon.db)) as db:
        return db.execute(sql).fetchall()


def tables(daemon):
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return [name for (name,) in select(daemon, sql)]


def columns(daemon, table):
    return [row[1] for row in select(daemon, f"PRAGMA table_info({table})")]


def zero_root(daemon, name):
    page = value(daemon, "SELECT rootpage FROM sqlite_master WHERE name = ?", name)
    with daemon.db.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))


def recover(daemon):
    daemon.start().ctl("trace")
    wait_for(lambda: list(daemon.folder.glob("kprof.db.damaged-*Z")), "the recovery")
    daemon.ctl("status")
    daemon.stop()


def fill(daemon):
    """Leaves the daemon stopped, with a row in every table."""
    records = [{"start": EPOCH + n * HOUR, "duration": 1000, "device": 0} for n in range(3)]
    ranges = [{"kind": "range", "name": "step_1", "start": EPOCH, "duration": 1000}]
    store(daemon, records + ranges, [{"ordinal": 0, "uuid": "GPU-0"}], job="a")
    Source(daemon).finish(states=[{"state": common.STATE_PAUSED, "time_ns": EPOCH}])
    fold(daemon)
    daemon.stop()
    for table in set(tables(daemon)) - NOT_COPIED:
        if not select(daemon, f"SELECT 1 FROM {table}"):
            ones = ", ".join("1" for _ in columns(daemon, table))
            value(daemon, f"INSERT INTO {table} VALUES ({ones})")
    # The next daemon would go on with the search for steps, and change those rows.
    value(daemon, "UPDATE step_tracks SET pending = 0")


def contents(daemon):
    found = {table: select(daemon, f"SELECT * FROM {table}") for table in tables(daemon)}
    moving = [name for name in columns(daemon, "meta") if name.startswith(("clock_", "watched_"))]
    kept = ", ".join(name for name in columns(daemon, "meta") if name not in moving)
    return found | {"meta": select(daemon, f"SELECT {kept} FROM meta")}


def test_every_table_is_carried_over_or_left_out_on_purpose(daemon):
    fill(daemon)
    clock_ns = value(daemon, "UPDATE meta SET clock_ns = clock_ns + ? RETURNING clock_ns", HOUR)
    before = contents(daemon)
    charged = select(daemon, "SELECT uid, blocks, others FROM user_bytes")
    value(daemon, "UPDATE user_bytes SET blocks = 1 << 40")
    zero_root(daemon, "blocks_by_time")
    recover(daemon)

    after = contents(daemon)
    assert set(before) > NOT_COPIED
    for table in set(before) - NOT_COPIED:
        assert before[table] and after[table] == before[table], table
    assert select(daemon, "SELECT uid, blocks, others FROM user_bytes") == charged
    assert clock_ns <= value(daemon, "SELECT clock_ns FROM meta") < clock_ns + HOUR


def test_no_table_keeps_rows_of_a_source_that_is_lost(daemon):
    fill(daemon)
    zero_root(daemon, "sources")
    recover(daemon)
    owned = [name for name in tables(daemon) if {"source", "period"} & set(columns(daemon, name))]
    assert "range_families" in owned
    # The fleet has yet to be told of those that were cleared.
    assert [name for name in owned if select(daemon, f"SELECT 1 FROM {name}")] == ["cleared_unsent"]


def test_a_damaged_file_of_version_1_gets_what_its_migration_derives(new_daemon):
    original = gzip.decompress((releases.RELEASES / "0.1.0/store.db.gz").read_bytes())
    sound, damaged = (new_daemon(**releases.settings()) for _ in range(2))
    for daemon in (sound, damaged):
        daemon.db.write_bytes(original)
    # A file that is cut short is found damaged before it can be migrated.
    with damaged.db.open("r+b") as file:
        file.seek(28)
        file.write((len(original) // PAGE + 1).to_bytes(4, "big"))
    sound.start().stop()
    recover(damaged)

    for sql in (
        "SELECT patterns, last_source FROM earlier_classes",
        "SELECT source, device FROM step_tracks ORDER BY 1, 2",
    ):
        assert select(damaged, sql) == select(sound, sql) != []
    assert damaged.start().rows("query") == sound.start().rows("query") != []


def test_a_full_file_of_which_nothing_can_be_read_is_kept_while_the_new_one_is_small(new_daemon):
    daemon = new_daemon(max_disk="8M").start()
    store(daemon, [{"start": EPOCH, "duration": 1}])
    daemon.stop()
    # A store that has reached this cap has about as much.
    value(daemon, "UPDATE blocks SET data = randomblob(?)", 5 << 20)
    with daemon.db.open("r+b") as file:
        file.seek(100)
        file.write(bytes(PAGE - 100))
    store(daemon.start(), [{"start": EPOCH, "duration": 1}])
    fold(daemon)
    assert len(list(daemon.folder.glob("kprof.db.damaged-*Z"))) == 1
    assert sum(path.stat().st_size for path in daemon.folder.glob("kprof.db*")) <= 8 << 20
