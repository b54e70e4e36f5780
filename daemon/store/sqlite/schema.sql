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
-- blocks first, then minutes, then hours, and an hour remembers what it has lost. Since version 3,
-- busy time has a watermark of its own.
--
-- Times are nanoseconds since the Unix epoch. first_ns is the earliest start of the records that a
-- row stands for, last_ns the latest start, and end_ns the latest end. arrival_ns is when the daemon
-- last added to the row, and the row's age counts from it. It is by the store's own clock.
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
-- Recovery copies every table by itself. It needs a rowid or a first key that is an integer from 0
-- on, and deletes the rows whose column `source` names a lost source.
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

-- The store's own clock, and what the machine's clocks showed then; write/age_clock.c explains it.
-- Every arrival_ns and the marks of sources are by that clock. heard_ns is a source's arrival by the
-- wall clock, and is NULL in a row of version 1, where the two are the same.
ALTER TABLE meta ADD COLUMN clock_ns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE meta ADD COLUMN clock_wall_ns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE meta ADD COLUMN clock_steady_ns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE meta ADD COLUMN clock_boot INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sources ADD COLUMN heard_ns INTEGER;

-- These let an import find its records among those of other files; Hello in ingest.proto says how.
ALTER TABLE sources ADD COLUMN content_id BLOB;
ALTER TABLE sources ADD COLUMN content_rank INTEGER;
CREATE INDEX sources_by_content ON sources (content_id) WHERE content_id NOT NULL;

-- A search for blocks looks back by meta.longest_block_ns. Blocks whose starts are more than an hour
-- apart are listed here instead of raising that.
CREATE TABLE long_blocks (
    last_ns INTEGER,
    block INTEGER,
    PRIMARY KEY (last_ns, block)
) WITHOUT ROWID;
CREATE TRIGGER long_block_added AFTER INSERT ON blocks
WHEN new.last_ns - new.first_ns > 3600000000000 BEGIN
    INSERT OR IGNORE INTO long_blocks VALUES (new.last_ns, new.id);
END;
CREATE TRIGGER long_block_deleted AFTER DELETE ON blocks
WHEN old.last_ns - old.first_ns > 3600000000000 BEGIN
    DELETE FROM long_blocks WHERE last_ns = old.last_ns AND block = old.id;
END;

-- Roughly what each user takes of the file, in blocks and in all else; retention/eviction.c uses it.
-- The user has no block before from_block, and no period that arrived before that of user_searches.
-- Version 1's blocks and periods, up to the two `uncounted` ids, are counted in the background. Its
-- names are never counted.
CREATE TABLE user_bytes (
    uid INTEGER PRIMARY KEY,
    blocks INTEGER NOT NULL DEFAULT 0,
    others INTEGER NOT NULL DEFAULT 0,
    from_block INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE user_searches (
    uid INTEGER,
    hourly INTEGER,
    period INTEGER NOT NULL,
    arrival_ns INTEGER NOT NULL,
    PRIMARY KEY (uid, hourly)
) WITHOUT ROWID;
ALTER TABLE periods ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE name_owners ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE meta ADD COLUMN uncounted_block INTEGER NOT NULL DEFAULT 0;
ALTER TABLE meta ADD COLUMN uncounted_period INTEGER NOT NULL DEFAULT 0;
UPDATE meta SET uncounted_block = coalesce((SELECT max(id) FROM blocks), 0),
                uncounted_period = coalesce((SELECT max(id) FROM periods), 0);
INSERT INTO user_bytes (uid, others) SELECT uid, 384 * count(*) FROM sources GROUP BY uid;

CREATE TRIGGER source_charged AFTER INSERT ON sources BEGIN
    INSERT INTO user_bytes (uid, others) VALUES (new.uid, 384)
    ON CONFLICT DO UPDATE SET others = others + 384;
END;
CREATE TRIGGER source_refunded AFTER DELETE ON sources BEGIN
    UPDATE user_bytes SET others = others - 384 WHERE uid = old.uid;
END;
CREATE TRIGGER block_charged AFTER INSERT ON blocks BEGIN
    UPDATE user_bytes SET blocks = blocks + length(new.data) + 128
    WHERE uid = (SELECT uid FROM sources WHERE id = new.source);
END;
CREATE TRIGGER block_refunded AFTER DELETE ON blocks
WHEN old.id > (SELECT uncounted_block FROM meta) BEGIN
    UPDATE user_bytes SET blocks = blocks - length(old.data) - 128
    WHERE uid = (SELECT uid FROM sources WHERE id = old.source);
END;
CREATE TRIGGER period_charged AFTER INSERT ON periods BEGIN
    UPDATE user_bytes SET others = others + new.bytes
    WHERE uid = (SELECT uid FROM sources WHERE id = new.source);
END;
CREATE TRIGGER period_grown AFTER UPDATE OF bytes ON periods WHEN new.bytes <> old.bytes BEGIN
    UPDATE user_bytes SET others = others + new.bytes - old.bytes
    WHERE uid = (SELECT uid FROM sources WHERE id = new.source);
END;
CREATE TRIGGER period_refunded AFTER DELETE ON periods BEGIN
    UPDATE user_bytes SET others = others - old.bytes
    WHERE uid = (SELECT uid FROM sources WHERE id = old.source);
END;
CREATE TRIGGER name_charged AFTER INSERT ON name_owners BEGIN
    UPDATE user_bytes SET others = others + new.bytes WHERE uid = new.uid;
END;
CREATE TRIGGER name_refunded AFTER DELETE ON name_owners BEGIN
    UPDATE user_bytes SET others = others - old.bytes WHERE uid = old.uid;
END;

-- What has expired, so that answers can say so; retention/expired.c explains the three places.
-- meta.expired_until_ns keeps only what version 1 noted.
ALTER TABLE sources ADD COLUMN expired_until_ns INTEGER NOT NULL DEFAULT 0;
CREATE TABLE expired_times (
    uid INTEGER,
    era INTEGER,
    from_ns INTEGER NOT NULL,
    until_ns INTEGER NOT NULL,
    PRIMARY KEY (uid, era)
) WITHOUT ROWID;
CREATE TABLE expired_jobs (
    uid INTEGER,
    job INTEGER,  -- a hash of its name
    last_source INTEGER NOT NULL,
    until_ns INTEGER NOT NULL,
    noted_ns INTEGER NOT NULL,
    PRIMARY KEY (uid, job)
) WITHOUT ROWID;

-- A family is the range names that differ only in their numbers. This many of them have rollups.
CREATE TABLE range_families (
    source INTEGER,
    family INTEGER,
    names INTEGER NOT NULL,
    PRIMARY KEY (source, family)
) WITHOUT ROWID;
CREATE TRIGGER families_source_deleted AFTER DELETE ON sources BEGIN
    DELETE FROM range_families WHERE source = old.id;
END;

-- These are the configuration's classes, as daemon/names/class_patterns.h describes them. They are
-- in the file so that every reader gives a kernel the same class.
ALTER TABLE meta ADD COLUMN class_patterns TEXT NOT NULL DEFAULT '';

-- The busy rollups of sources up to last_source may have been made with these patterns, until
-- until_ns. NULL stands for the built-in classes of kprof 0.1.0.
CREATE TABLE earlier_classes (
    patterns TEXT,
    last_source INTEGER NOT NULL,
    until_ns INTEGER NOT NULL
);
INSERT INTO earlier_classes
SELECT NULL, id, (strftime('%s', 'now') + 1) * 1000000000 FROM sources ORDER BY id DESC LIMIT 1;

-- A row is a time at which the file was found damaged, removed or replaced. `loss` is an enum
-- stored_loss, and `what` continues the words "the store".
CREATE TABLE recoveries (
    time_ns INTEGER NOT NULL,
    loss INTEGER NOT NULL,
    what TEXT NOT NULL
);

-- The fleet would count a store twice whose id had changed, so the id is on a second page too.
CREATE TABLE store_id_copy (store_id BLOB NOT NULL);
INSERT INTO store_id_copy SELECT store_id FROM meta;

-- How far the search for steps has come on one device of one source; steps/search.c explains it.
-- Records that started before until_ns and came later are counted as late.
CREATE TABLE step_tracks (
    source INTEGER,
    device INTEGER,
    imported INTEGER NOT NULL DEFAULT 0,
    newest_ns INTEGER NOT NULL DEFAULT 0,
    arrival_ns INTEGER NOT NULL DEFAULT 0,
    pending INTEGER NOT NULL DEFAULT 1,  -- it has records that were not searched
    settles INTEGER NOT NULL DEFAULT 0,  -- it was flushed, and does not wait for late records
    until_ns INTEGER NOT NULL DEFAULT 0,
    due_ns INTEGER NOT NULL DEFAULT 0,
    searched_ns INTEGER NOT NULL DEFAULT 0,
    late_records INTEGER NOT NULL DEFAULT 0,
    late_from_ns INTEGER,
    late_until_ns INTEGER,
    finder BLOB,
    PRIMARY KEY (source, device)
);
CREATE INDEX pending_step_tracks ON step_tracks (searched_ns) WHERE pending;
INSERT INTO step_tracks (source, device, newest_ns)
SELECT source, device, end_ns FROM busy_tracks WHERE end_ns > gone_ns;

-- The calls of kprof_step() in one batch, as varints of their distances, until they are used.
CREATE TABLE step_marks (
    source INTEGER,
    batch INTEGER,
    last_ns INTEGER NOT NULL,
    times BLOB NOT NULL,
    PRIMARY KEY (source, batch)
) WITHOUT ROWID;
CREATE TRIGGER steps_source_deleted AFTER DELETE ON sources BEGIN
    DELETE FROM step_tracks WHERE source = old.id;
    DELETE FROM step_marks WHERE source = old.id;
END;

-- The latest counts of a source's NCCL calls in one communicator. Its owner is charged for each.
CREATE TABLE communicators (
    source INTEGER,
    id INTEGER,
    change INTEGER NOT NULL,
    data BLOB NOT NULL,  -- a Communicator message
    PRIMARY KEY (source, id)
) WITHOUT ROWID;
CREATE TRIGGER communicator_charged AFTER INSERT ON communicators BEGIN
    UPDATE user_bytes SET others = others + 128
    WHERE uid = (SELECT uid FROM sources WHERE id = new.source);
END;
CREATE TRIGGER communicator_refunded AFTER DELETE ON communicators BEGIN
    UPDATE user_bytes SET others = others - 128
    WHERE uid = (SELECT uid FROM sources WHERE id = old.source);
END;
CREATE TRIGGER communicators_source_deleted BEFORE DELETE ON sources BEGIN
    DELETE FROM communicators WHERE source = old.id;
END;

PRAGMA user_version = 2;

-- Version 3 (kprof 0.2.0)

-- With these, a question about the present reads nothing of the sources that ended long ago. A
-- query must spell the first expression as SOURCE_END in read/reading.h does.
CREATE INDEX sources_by_end ON sources (finished, CASE WHEN connection IS NULL
    THEN max(coalesce(end_ns, 0), coalesce(heard_ns, arrival_ns)) ELSE 0x7fffffffffffffff END);
CREATE INDEX gaps_by_end ON gaps (coalesce(to_ns, from_ns));
CREATE INDEX communicators_by_id ON communicators (id);

-- This has one row, which counts the sources that are not cleared.
CREATE TABLE source_counts (finished INTEGER NOT NULL, unfinished INTEGER NOT NULL);
INSERT INTO source_counts
SELECT total(finished), total(NOT finished) FROM sources WHERE source_id NOT NULL;
CREATE TRIGGER source_counted AFTER INSERT ON sources WHEN new.source_id NOT NULL BEGIN
    UPDATE source_counts SET finished = finished + new.finished,
                             unfinished = unfinished + NOT new.finished;
END;
CREATE TRIGGER source_finished AFTER UPDATE OF finished ON sources
WHEN new.finished AND NOT old.finished AND old.source_id NOT NULL BEGIN
    UPDATE source_counts SET finished = finished + 1, unfinished = unfinished - 1;
END;
CREATE TRIGGER source_hidden AFTER UPDATE OF source_id ON sources
WHEN new.source_id IS NULL AND old.source_id NOT NULL BEGIN
    UPDATE source_counts SET finished = finished - old.finished,
                             unfinished = unfinished - NOT old.finished;
END;
CREATE TRIGGER source_uncounted AFTER DELETE ON sources WHEN old.source_id NOT NULL BEGIN
    UPDATE source_counts SET finished = finished - old.finished,
                             unfinished = unfinished - NOT old.finished;
END;

-- Busy time has a watermark of its own, the higher of busy_block and folded_block, since it is
-- written more often than statistics are; fold/fold.c explains why.
ALTER TABLE meta ADD COLUMN busy_block INTEGER NOT NULL DEFAULT 0;

-- These are the blocks of ranges, launch calls and synchronising calls by source and time, for the
-- search for steps. An index on blocks would take long to build in a large file. Sources up to
-- unlisted_source may have blocks that are not listed.
CREATE TABLE host_blocks (
    source INTEGER,
    last_ns INTEGER,
    block INTEGER,
    first_ns INTEGER NOT NULL,
    family INTEGER NOT NULL,
    PRIMARY KEY (source, last_ns, block)
) WITHOUT ROWID;
ALTER TABLE meta ADD COLUMN unlisted_source INTEGER NOT NULL DEFAULT 0;
UPDATE meta SET unlisted_source = coalesce((SELECT max(id) FROM sources), 0);
CREATE TRIGGER host_block_added AFTER INSERT ON blocks WHEN new.family IN (1, 2, 4) BEGIN
    INSERT OR IGNORE INTO host_blocks
    VALUES (new.source, new.last_ns, new.id, new.first_ns, new.family);
END;
CREATE TRIGGER host_block_deleted AFTER DELETE ON blocks WHEN old.family IN (1, 2, 4) BEGIN
    DELETE FROM host_blocks WHERE source = old.source AND last_ns = old.last_ns AND block = old.id;
END;

-- No block of the source's GPU records is longer than this, from its first start to its last end.
-- It is NULL until the track is first searched.
ALTER TABLE step_tracks ADD COLUMN longest_block_ns INTEGER;
CREATE TRIGGER gpu_block_added AFTER INSERT ON blocks WHEN new.family = 0 BEGIN
    UPDATE step_tracks SET longest_block_ns = new.end_ns - new.first_ns
    WHERE source = new.source AND longest_block_ns < new.end_ns - new.first_ns;
END;

-- A summary has the hours of all of one user's sources in a span of 8 or more hours. A span has one
-- for each of its `users`, or none. They are derived data, which summaries/summarize.c explains.
CREATE TABLE summaries (
    id INTEGER PRIMARY KEY,
    start_ns INTEGER NOT NULL,
    until_ns INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    users INTEGER NOT NULL,
    head BLOB NOT NULL,
    entries BLOB NOT NULL
);
CREATE INDEX summaries_by_span ON summaries (start_ns, until_ns DESC);
CREATE TRIGGER summary_charged AFTER INSERT ON summaries BEGIN
    UPDATE user_bytes SET others = others + length(new.head) + length(new.entries) + 64
    WHERE uid = new.uid;
END;
CREATE TRIGGER summary_refunded AFTER DELETE ON summaries BEGIN
    UPDATE user_bytes SET others = others - length(old.head) - length(old.entries) - 64
    WHERE uid = old.uid;
END;

-- These spans wait to be summarized. seen_ns is when the writer first saw one after its last change,
-- by the store's own clock. To note a change, insert the hour's start into changed_hours. No summary
-- reaches past meta.watched_until_ns, so later hours are noted only once that has passed them.
ALTER TABLE meta ADD COLUMN watched_until_ns INTEGER NOT NULL DEFAULT 0;
CREATE TABLE stale_spans (
    start_ns INTEGER,
    until_ns INTEGER,
    seen_ns INTEGER,
    PRIMARY KEY (start_ns, until_ns)
) WITHOUT ROWID;
CREATE TRIGGER span_became_stale AFTER INSERT ON stale_spans BEGIN
    DELETE FROM summaries WHERE start_ns <= new.start_ns AND until_ns >= new.until_ns;
END;
CREATE VIEW changed_hours (start_ns) AS SELECT NULL WHERE 0;
CREATE TRIGGER hour_noted INSTEAD OF INSERT ON changed_hours
WHEN new.start_ns < (SELECT watched_until_ns FROM meta) BEGIN
    INSERT INTO stale_spans VALUES (new.start_ns / 28800000000000 * 28800000000000,
                                    (new.start_ns / 28800000000000 + 1) * 28800000000000, NULL)
    ON CONFLICT DO UPDATE SET seen_ns = NULL WHERE seen_ns NOT NULL;
END;

-- Whatever adds to an hour sets its last_ns, and whatever takes from it sets `expiring`, or deletes it.
CREATE TRIGGER hour_changed AFTER UPDATE OF last_ns, expiring ON periods WHEN new.hourly BEGIN
    INSERT INTO changed_hours VALUES (new.start_ns);
END;
CREATE TRIGGER hour_deleted AFTER DELETE ON periods WHEN old.hourly BEGIN
    INSERT INTO changed_hours VALUES (old.start_ns);
END;
CREATE TRIGGER hours_hidden AFTER UPDATE OF source_id ON sources BEGIN
    INSERT INTO changed_hours SELECT start_ns FROM periods WHERE source = new.id AND hourly = 1;
END;

-- An answer from summaries reads only these of its sources.
CREATE INDEX partly_expired_sources ON sources (id) WHERE expired_until_ns;

PRAGMA user_version = 3;
