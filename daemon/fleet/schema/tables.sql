-- The fleet's tables, as `kprofctl fleet init` creates them on one server.
--
-- Times are nanoseconds since the Unix epoch. A node sends a row again whenever it has changed, so
-- read with FINAL. `node` and `source` are hashes that are unique in the fleet. A text that is not
-- known is empty, and a number that is not known is -1. Minutes are partitioned by the day, and
-- hours by 32 days.
--
-- Daemons of several releases send at once, and each names the columns that it writes and reads. So a
-- table may gain a column, whose default must mean "not known". No column may be removed or change
-- its type, no key may change, and schema_version stays 1, since release 0.1.0 refuses any other.

CREATE DATABASE IF NOT EXISTS kprof;

-- The statistics of one kernel or range, on one device of one source, in a minute or an hour.
-- `kernel` refers to kprof.names. `base` and `gpu` are hashes to group by. Bucket 0 holds zero, and
-- bucket 1 + floor(32 log2 ns) any other duration.
CREATE TABLE IF NOT EXISTS kprof.rollups (
    node UInt64, source UInt64, hourly UInt8, start_ns UInt64, kind UInt8, kernel UInt64,
    device Int64, born UInt64, version UInt64,
    uid UInt64, host String, job String, rank Int64, pid Int64,
    gpu UInt64, gpu_uuid String, gpu_index Int64, gpu_name String, class String, base UInt64,
    first_ns UInt64, last_ns UInt64, end_ns UInt64,
    records UInt64, total_ns UInt64, min_ns UInt64, max_ns UInt64, m2 Float64,
    self_records UInt64, self_ns UInt64, bytes_records UInt64, bytes UInt64,
    buckets Array(UInt16), bucket_counts Array(UInt64),
    metric_ids Array(UInt64), metric_names Array(String),
    metric_counts Array(UInt64), metric_sums Array(Float64)
) ENGINE = ReplacingMergeTree(version)
PARTITION BY (hourly, intDiv(start_ns, if(hourly = 1, 2764800000000000, 86400000000000)))
ORDER BY (hourly, kind, kernel, start_ns, source, device, born)
SETTINGS index_granularity = 1024;

-- The same rows, sorted so that those of one job lie together. `job_key` is sipHash64(job). A view
-- that `kprofctl fleet init` makes copies each row that is inserted into kprof.rollups.
CREATE TABLE IF NOT EXISTS kprof.rollups_by_job (
    job_key UInt64,
    node UInt64, source UInt64, hourly UInt8, start_ns UInt64, kind UInt8, kernel UInt64,
    device Int64, born UInt64, version UInt64,
    uid UInt64, host String, job String, rank Int64, pid Int64,
    gpu UInt64, gpu_uuid String, gpu_index Int64, gpu_name String, class String, base UInt64,
    first_ns UInt64, last_ns UInt64, end_ns UInt64,
    records UInt64, total_ns UInt64, min_ns UInt64, max_ns UInt64, m2 Float64,
    self_records UInt64, self_ns UInt64, bytes_records UInt64, bytes UInt64,
    buckets Array(UInt16), bucket_counts Array(UInt64),
    metric_ids Array(UInt64), metric_names Array(String),
    metric_counts Array(UInt64), metric_sums Array(Float64)
) ENGINE = ReplacingMergeTree(version)
PARTITION BY (hourly, intDiv(start_ns, if(hourly = 1, 2764800000000000, 86400000000000)))
ORDER BY (job_key, hourly, kind, kernel, start_ns, source, device, born)
SETTINGS index_granularity = 1024;

-- For how long one device of one source was busy: with anything, compute, communication, copies,
-- and compute or copies. A share is the part in which another source of the GPU was busy too.
CREATE TABLE IF NOT EXISTS kprof.busy (
    node UInt64, source UInt64, hourly UInt8, start_ns UInt64, period UInt64, device Int64,
    version UInt64, first_ns UInt64, last_ns UInt64, doubtful UInt8, busy_ns Array(UInt64),
    share_sources Array(UInt64), share_other_users Array(UInt8), share_ns Array(Array(UInt64))
) ENGINE = ReplacingMergeTree(version)
PARTITION BY (hourly, intDiv(start_ns, if(hourly = 1, 2764800000000000, 86400000000000)))
ORDER BY (hourly, start_ns, source, period, device)
SETTINGS index_granularity = 1024;

-- What is missing from a minute or an hour of one source. The losses are: buffer full, dropped by
-- CUPTI, over a limit, invalid.
CREATE TABLE IF NOT EXISTS kprof.periods (
    node UInt64, source UInt64, hourly UInt8, start_ns UInt64, period UInt64, version UInt64,
    arrival_ns UInt64, first_ns UInt64, until_ns UInt64, lacks_minutes UInt8, damaged UInt64,
    losses Array(UInt64)
) ENGINE = ReplacingMergeTree(version)
PARTITION BY (hourly, intDiv(start_ns, if(hourly = 1, 2764800000000000, 86400000000000)))
ORDER BY (hourly, start_ns, source, period)
SETTINGS index_granularity = 1024;

-- The names that a user's rollups have. `era` is the partition of their hours.
CREATE TABLE IF NOT EXISTS kprof.names (
    node UInt64, era UInt64, kernel UInt64, uid UInt64, kernel_id UInt64, kind UInt8,
    category String, name String, raw_name String, short_name String, base_name String,
    class String, version UInt8
) ENGINE = ReplacingMergeTree(version)
PARTITION BY era
ORDER BY (kernel, uid)
SETTINGS index_granularity = 1024;

-- One process's stream. Labels are KEY=VALUE. `status` is a SourceStatus of control.proto.
CREATE TABLE IF NOT EXISTS kprof.sources (
    node UInt64, source UInt64, era UInt64, version UInt64,
    uid UInt64, host String, job String, rank Int64, pid Int64, labels Array(String),
    gpu_uuids Array(String), gpu_indexes Array(Int64),
    sent_ns UInt64, connected UInt8, finished UInt8,
    life_from_ns UInt64, life_until_ns UInt64, reach_from_ns UInt64, reach_until_ns UInt64,
    gap_states Array(UInt8), gap_reasons Array(String), gap_windows Array(Array(UInt64)),
    track_devices Array(Int64), track_windows Array(Array(UInt64)), status String
) ENGINE = ReplacingMergeTree(version)
PARTITION BY era
ORDER BY source
SETTINGS index_granularity = 1024;

-- The sources that were cleared. Their other rows are overwritten with empty ones.
CREATE TABLE IF NOT EXISTS kprof.cleared (node UInt64, source UInt64)
ENGINE = ReplacingMergeTree() ORDER BY source;

-- Each daemon's latest report. The fleet has all that had reached the daemon by complete_ns.
-- `policy` sums up its own rules, and it has those of kprof.policy up to fleet_policy_ns. `error`
-- lasts, and `last_error` is the latest failure to send.
CREATE TABLE IF NOT EXISTS kprof.nodes (
    node UInt64, name String, seen_ns UInt64, complete_ns UInt64, interval_ns UInt64, stopped UInt8,
    daemon_version String, policy String, fleet_policy_ns UInt64,
    error String, last_error String, last_error_ns UInt64
) ENGINE = ReplacingMergeTree(seen_ns) ORDER BY node;

-- Times for which statistics are gone. The cause is 'unsent' (up to `records` records of one user
-- expired on their node first), or 'minutes' or 'hours' (that partition has expired here).
CREATE TABLE IF NOT EXISTS kprof.holes (
    node UInt64, cause String, id UInt64, uid UInt64, from_ns UInt64, until_ns UInt64,
    records UInt64
) ENGINE = ReplacingMergeTree(records) ORDER BY (cause, node, id);

-- What `kprofctl fleet init` writes. The row with the latest set_ns holds; the defaults have 0.
CREATE TABLE IF NOT EXISTS kprof.settings (
    node UInt64, set_ns UInt64, schema_version UInt64, keep_minutes_ns UInt64, keep_hours_ns UInt64
) ENGINE = ReplacingMergeTree(set_ns) ORDER BY node;

-- What `kprofctl policy --fleet` writes. `body` is a Rule of common.proto, and `rule` a hash of its
-- conditions.
CREATE TABLE IF NOT EXISTS kprof.policy (
    node UInt64, rule UInt64, set_ns UInt64, removed UInt8, body String
) ENGINE = ReplacingMergeTree(set_ns) ORDER BY rule;
