-- Makes a server one shard of the fleet. On each server, before any daemon sends:
--
--   kprofctl fleet init --clickhouse URL
--   clickhouse-client --multiquery < cluster.sql
--   kprofctl fleet init --clickhouse URL
--
-- It needs a cluster named kprof in <remote_servers>. The tables move to the database kprof_shard,
-- and distributed ones take their place. FINAL removes repeated rows only within a shard, so all
-- rows of a node go to the same one, and the shards and their weights must not change afterwards.

CREATE DATABASE kprof_shard;

-- The second `fleet init` makes these again, in kprof_shard.
DROP TABLE IF EXISTS kprof.by_job_members;
DROP TABLE IF EXISTS kprof.by_job_copied;
DROP TABLE IF EXISTS kprof.by_job_copying;
DROP TABLE IF EXISTS kprof.by_job_view;

RENAME TABLE kprof.rollups TO kprof_shard.rollups;
CREATE TABLE kprof.rollups AS kprof_shard.rollups
ENGINE = Distributed(kprof, kprof_shard, rollups, node);

RENAME TABLE kprof.rollups_by_job TO kprof_shard.rollups_by_job;
CREATE TABLE kprof.rollups_by_job AS kprof_shard.rollups_by_job
ENGINE = Distributed(kprof, kprof_shard, rollups_by_job, node);

RENAME TABLE kprof.busy TO kprof_shard.busy;
CREATE TABLE kprof.busy AS kprof_shard.busy
ENGINE = Distributed(kprof, kprof_shard, busy, node);

RENAME TABLE kprof.periods TO kprof_shard.periods;
CREATE TABLE kprof.periods AS kprof_shard.periods
ENGINE = Distributed(kprof, kprof_shard, periods, node);

RENAME TABLE kprof.names TO kprof_shard.names;
CREATE TABLE kprof.names AS kprof_shard.names
ENGINE = Distributed(kprof, kprof_shard, names, node);

RENAME TABLE kprof.sources TO kprof_shard.sources;
CREATE TABLE kprof.sources AS kprof_shard.sources
ENGINE = Distributed(kprof, kprof_shard, sources, node);

RENAME TABLE kprof.cleared TO kprof_shard.cleared;
CREATE TABLE kprof.cleared AS kprof_shard.cleared
ENGINE = Distributed(kprof, kprof_shard, cleared, node);

RENAME TABLE kprof.nodes TO kprof_shard.nodes;
CREATE TABLE kprof.nodes AS kprof_shard.nodes
ENGINE = Distributed(kprof, kprof_shard, nodes, node);

RENAME TABLE kprof.holes TO kprof_shard.holes;
CREATE TABLE kprof.holes AS kprof_shard.holes
ENGINE = Distributed(kprof, kprof_shard, holes, node);

RENAME TABLE kprof.settings TO kprof_shard.settings;
CREATE TABLE kprof.settings AS kprof_shard.settings
ENGINE = Distributed(kprof, kprof_shard, settings, node);

RENAME TABLE kprof.policy TO kprof_shard.policy;
CREATE TABLE kprof.policy AS kprof_shard.policy
ENGINE = Distributed(kprof, kprof_shard, policy, node);
