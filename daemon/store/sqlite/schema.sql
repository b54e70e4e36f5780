-- The tables of the store. They are private: docs/reference/sql.md has those for users' queries.
--
-- How the data flows:
--
--     sources ---< blocks             single records, written in the transaction of their batch
--        |           | the fold
--        |           v
--        +-------< periods ---< rollups   statistics of one name on one device
--        |         (minutes,  \-< busy    busy time of one device
--        |          hours)
--        +-------< devices, spans, gaps, busy_tracks, range_names
--
-- meta.folded_block is the watermark. Blocks up to it are in the rollups, and later ones are not,
-- so a query that reads the rollups and the later blocks counts each record once. Retention deletes
-- blocks first, then minutes, then hours, and an hour remembers what it has lost.
--
-- Times are nanoseconds since the Unix epoch. first_ns is the earliest start of the records that a
-- row stands for, last_ns the latest start, and end_ns the latest end. arrival_ns is when the daemon
-- last added to the row, and the row's age counts from it.
--
-- How the schema grows:
--
-- Each version is a section that ends by setting user_version. A daemon that opens a file to write
-- runs, in one transaction, all sections after the file's version. A new file gets them all.
--
-- 1. Never edit a released section. Append one, and raise SCHEMA_VERSION in schema.h.
-- 2. Only add: tables, their indexes, and columns with a constant default. That takes no time,
--    however large the file is. An INSERT into a table that gains a column must name its columns.
-- 3. Readers do not migrate. A query in daemon/store/read/ that uses something new gets its text
--    from snapshot_sql(), which takes a second text for older files. The writer needs none.
--
-- A new kind of record needs a new version too, since an older kprof takes it for damage. A new
-- column of records or a new field of rollups does not.

-- Version 1 (kprof 0.1.0)

-- This has one row. `change` is the number that the last changed rollup got.
CREATE TABLE meta (
    store_id BLOB NOT NULL,
    folded_block INTEGER NOT NULL DEFAULT 0,
    change INTEGER NOT NULL DEFAULT 0,
    longest_block_ns INTEGER NOT NULL DEFAULT 0,
    expired_until_ns INTEGER NOT NULL DEFAULT 0,
    wal_limit_bytes INTEGER NOT NULL DEFAULT 0
);
INSERT INTO meta (store_id) VALUES (randomblob(16));

-- A source is a traced process or an imported file.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid INTEGER NOT NULL,
    source_id BLOB,      -- NULL once it is cleared: the row is hidden, and waits to be deleted
    connection INTEGER,  -- set while a client is connected
    finished INTEGER NOT NULL DEFAULT 0,
    stored_batch INTEGER NOT NULL DEFAULT 0,
    hello_ns INTEGER NOT NULL,
    arrival_ns INTEGER NOT NULL,
    records INTEGER NOT NULL DEFAULT 0,
    -- The two marks are earlier values of `records`, from which a rate follows.
    mark_ns INTEGER NOT NULL,
    mark_records INTEGER NOT NULL DEFAULT 0,
    old_mark_ns INTEGER NOT NULL,
    old_mark_records INTEGER NOT NULL DEFAULT 0,
    first_ns INTEGER,
    end_ns INTEGER,
    range_names INTEGER NOT NULL DEFAULT 0,
    -- These four columns are for the fleet; daemon/store/write/outbox.c explains them.
    version INTEGER NOT NULL DEFAULT 1,
    sent_version INTEGER NOT NULL DEFAULT 0,
    sent_ns INTEGER NOT NULL DEFAULT 0,
    resend INTEGER NOT NULL DEFAULT 0,
    bare INTEGER NOT NULL DEFAULT 1,  -- it has sent no records yet, or all of them have expired
    identity BLOB NOT NULL,           -- a Source message
    UNIQUE (source_id, uid)
);
CREATE INDEX unfinished_sources ON sources (id) WHERE NOT finished;
CREATE INDEX empty_sources ON sources (arrival_ns) WHERE bare;

CREATE TABLE devices (
    source INTEGER,
    ordinal INTEGER,
    facts BLOB NOT NULL,  -- a Device message
    PRIMARY KEY (source, ordinal)
) WITHOUT ROWID;

CREATE TABLE spans (
    source INTEGER,
    number INTEGER,
    from_ns INTEGER NOT NULL,
    to_ns INTEGER,
    PRIMARY KEY (source, number)
) WITHOUT ROWID;

-- A gap is a time in which a source traced nothing, or not everything.
CREATE TABLE gaps (
    source INTEGER NOT NULL,
    from_ns INTEGER NOT NULL,
    to_ns INTEGER,
    state INTEGER NOT NULL,
    reason TEXT
);
CREATE INDEX gaps_by_source ON gaps (source, to_ns);

-- A name is kept while an hour's rollup has it. One that rolled up as "(other)" is only in blocks,
-- and is kept until last_block is gone.
CREATE TABLE names (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    last_block INTEGER,
    category TEXT,
    name TEXT NOT NULL
);
CREATE INDEX names_by_hash ON names (hash);
CREATE INDEX names_by_block ON names (last_block) WHERE last_block NOT NULL;

-- `raw` is the mangled name. Each user has their own, as it may tell more than the name does.
CREATE TABLE name_owners (
    name INTEGER,
    uid INTEGER,
    raw TEXT,
    PRIMARY KEY (name, uid)
) WITHOUT ROWID;
CREATE TRIGGER name_deleted AFTER DELETE ON names BEGIN
    DELETE FROM name_owners WHERE name = old.id;
END;

-- These range names have rollups of their own.
CREATE TABLE range_names (
    source INTEGER,
    name INTEGER,
    PRIMARY KEY (source, name)
) WITHOUT ROWID;

CREATE TABLE blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL,
    family INTEGER NOT NULL,
    version INTEGER NOT NULL,  -- of the codec
    count INTEGER NOT NULL,
    first_ns INTEGER NOT NULL,
    last_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    arrival_ns INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX blocks_by_time ON blocks (first_ns, last_ns, source, family);
CREATE INDEX blocks_by_source ON blocks (source, family, count, arrival_ns);

-- A period is a minute or an hour of one source. The fold updates both, so a long window is read
-- in hours.
CREATE TABLE periods (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hourly INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    source INTEGER NOT NULL,
    arrival_ns INTEGER NOT NULL,
    first_ns INTEGER,
    last_ns INTEGER,
    -- An hour says up to when its blocks and its minutes have been deleted, and whether some of
    -- its own rollups have.
    blocks_gone_ns INTEGER NOT NULL DEFAULT 0,
    minutes_gone_ns INTEGER NOT NULL DEFAULT 0,
    expiring INTEGER NOT NULL DEFAULT 0,
    damaged INTEGER NOT NULL DEFAULT 0,
    -- The lost records are counted by cause.
    buffer_full INTEGER NOT NULL DEFAULT 0,
    cupti INTEGER NOT NULL DEFAULT 0,
    over_limit INTEGER NOT NULL DEFAULT 0,
    invalid INTEGER NOT NULL DEFAULT 0,
    records INTEGER NOT NULL DEFAULT 0,
    -- The remaining columns are for the fleet.
    version INTEGER NOT NULL DEFAULT 0,
    sent_version INTEGER NOT NULL DEFAULT 0,
    sent_ns INTEGER NOT NULL DEFAULT 0,
    sent_change INTEGER NOT NULL DEFAULT 0,
    sent_records INTEGER NOT NULL DEFAULT 0,
    unreadable INTEGER NOT NULL DEFAULT 0,
    lacks_minutes INTEGER NOT NULL DEFAULT 0,
    UNIQUE (source, hourly, start_ns)
);
CREATE INDEX hours_by_start ON periods (start_ns) WHERE hourly = 1;
CREATE INDEX periods_by_age ON periods (hourly, arrival_ns);

-- `born` and `change` are the values of meta.change when the row was made and last updated.
CREATE TABLE rollups (
    period INTEGER,
    kind INTEGER,
    name INTEGER,
    device INTEGER,
    hourly INTEGER NOT NULL,
    born INTEGER NOT NULL,
    change INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (period, kind, name, device)
) WITHOUT ROWID;
CREATE INDEX hours_by_name ON rollups (name) WHERE hourly = 1;

CREATE TRIGGER source_deleted AFTER DELETE ON sources BEGIN
    DELETE FROM devices WHERE source = old.id;
    DELETE FROM spans WHERE source = old.id;
    DELETE FROM gaps WHERE source = old.id;
    DELETE FROM range_names WHERE source = old.id;
END;

-- A track is one device of one source. Its records may have been deleted up to gone_ns. Between the
-- two left_out times, some of its busy time was not counted.
CREATE TABLE busy_tracks (
    source INTEGER,
    device INTEGER,
    uuid TEXT,
    first_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    gone_ns INTEGER NOT NULL,
    left_out_from_ns INTEGER NOT NULL,
    left_out_until_ns INTEGER NOT NULL,
    PRIMARY KEY (source, device)
) WITHOUT ROWID;
CREATE INDEX busy_tracks_by_gpu ON busy_tracks (uuid, end_ns) WHERE uuid NOT NULL;

CREATE TABLE busy (
    period INTEGER,
    device INTEGER,
    change INTEGER NOT NULL,
    data BLOB NOT NULL,  -- a busy rollup
    PRIMARY KEY (period, device)
) WITHOUT ROWID;
CREATE INDEX gpu_blocks_by_end ON blocks (source, end_ns, first_ns, last_ns) WHERE family = 0;
CREATE TRIGGER busy_period_deleted AFTER DELETE ON periods BEGIN
    DELETE FROM busy WHERE period = old.id;
END;
CREATE TRIGGER busy_source_deleted AFTER DELETE ON sources BEGIN
    DELETE FROM busy_tracks WHERE source = old.id;
END;

-- This has one row. complete_ns is 0 until a daemon has had a fleet. The sources below resend_below
-- have yet to be searched for what was confirmed since resend_since_ns.
CREATE TABLE outbox (
    complete_ns INTEGER NOT NULL,
    told_ns INTEGER NOT NULL,
    expired_records INTEGER NOT NULL,
    resend_below INTEGER NOT NULL,
    resend_since_ns INTEGER NOT NULL,
    resend_lost INTEGER NOT NULL
);
INSERT INTO outbox VALUES (0, 0, 0, 0, 0, 0);

-- The fleet has yet to be told that these sources were cleared.
CREATE TABLE cleared_unsent (
    source INTEGER PRIMARY KEY,
    hello_ns INTEGER NOT NULL,
    first_ns INTEGER,
    end_ns INTEGER
);

-- The fleet has yet to be told that these records expired before they could be sent.
CREATE TABLE expired_unsent (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    records INTEGER NOT NULL,
    UNIQUE (uid, start_ns)
);
CREATE INDEX unsent_sources ON sources (id) WHERE version > sent_version;
CREATE INDEX resent_sources ON sources (id) WHERE resend;
CREATE INDEX unsent_periods ON periods (id) WHERE version > sent_version;

PRAGMA user_version = 1;

-- Version 2
--
-- Blocks may have further columns, and rollups and busy rollups have a tail. kprof 0.1.0 would take
-- those for damage, so the new number makes it refuse the file. The stored rows stay as they are.

PRAGMA user_version = 2;
