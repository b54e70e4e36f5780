-- Three roles for the fleet's users. On each server, as a user who may manage access:
--
--   clickhouse-client --multiquery < roles.sql
--   CREATE USER nodes IDENTIFIED BY '...' DEFAULT ROLE kprof_node
--
-- It is safe to repeat, and must be repeated for a release that has a new table. ClickHouse 18.16
-- has no roles. The grants in kprof_shard matter only after cluster.sql.

-- People and dashboards, with `kprofctl --clickhouse`. A replica shows in system.replicas how far
-- it is behind.
CREATE ROLE IF NOT EXISTS kprof_reader;
GRANT SELECT ON kprof.* TO kprof_reader;
GRANT SELECT ON kprof_shard.* TO kprof_reader;
GRANT SELECT ON system.replicas TO kprof_reader;

-- Daemons. They cannot write the retention (settings) or the policy, or drop anything.
-- They see in system.parts when to slow down.
CREATE ROLE IF NOT EXISTS kprof_node;
GRANT SELECT ON kprof.* TO kprof_node;
GRANT SELECT ON kprof_shard.* TO kprof_node;
GRANT SELECT ON system.replicas TO kprof_node;
GRANT SELECT ON system.parts TO kprof_node;
GRANT INSERT ON kprof.rollups TO kprof_node;
GRANT INSERT ON kprof.rollups_by_job TO kprof_node;
GRANT INSERT ON kprof.busy TO kprof_node;
GRANT INSERT ON kprof.periods TO kprof_node;
GRANT INSERT ON kprof.names TO kprof_node;
GRANT INSERT ON kprof.sources TO kprof_node;
GRANT INSERT ON kprof.cleared TO kprof_node;
GRANT INSERT ON kprof.nodes TO kprof_node;
GRANT INSERT ON kprof.holes TO kprof_node;
GRANT INSERT ON kprof_shard.rollups TO kprof_node;
GRANT INSERT ON kprof_shard.rollups_by_job TO kprof_node;
GRANT INSERT ON kprof_shard.busy TO kprof_node;
GRANT INSERT ON kprof_shard.periods TO kprof_node;
GRANT INSERT ON kprof_shard.names TO kprof_node;
GRANT INSERT ON kprof_shard.sources TO kprof_node;
GRANT INSERT ON kprof_shard.cleared TO kprof_node;
GRANT INSERT ON kprof_shard.nodes TO kprof_node;
GRANT INSERT ON kprof_shard.holes TO kprof_node;

-- `kprofctl fleet init`, `fleet expire` and `policy --clickhouse`. A distributed table needs REMOTE.
-- `fleet init` sees in system.processes which inserts it must wait for.
CREATE ROLE IF NOT EXISTS kprof_admin;
GRANT SELECT, INSERT, ALTER TABLE, CREATE DATABASE, CREATE TABLE, DROP TABLE ON kprof.* TO kprof_admin;
GRANT CREATE VIEW, DROP VIEW ON kprof.* TO kprof_admin;
GRANT SELECT, INSERT, ALTER TABLE, CREATE DATABASE, CREATE TABLE, DROP TABLE ON kprof_shard.* TO kprof_admin;
GRANT CREATE VIEW, DROP VIEW ON kprof_shard.* TO kprof_admin;
GRANT SELECT ON system.replicas TO kprof_admin;
GRANT SELECT ON system.processes TO kprof_admin;
GRANT REMOTE ON *.* TO kprof_admin;
