"""`fleet init` on tables that lack a column or a table, and daemons that send to those."""

# Sanitizers: none

import pytest
from clickhouse import SQL, servers, start_cluster, statements
from folding import value
from harness import kprofctl
from sending import assert_fleet_is_exact, wait_failing, work
from wire import store

COLUMNS = """SELECT database, table, name, type, default_expression FROM system.columns
WHERE database LIKE 'kprof%' ORDER BY database, table, name"""
ENGINES = """SELECT database, name, engine_full FROM system.tables
WHERE database LIKE 'kprof%' ORDER BY database, name"""


@pytest.fixture(scope="module")
def shards():
    with servers(2) as made:
        yield start_cluster(made)


def on_all(shards, statement):
    for shard in shards:
        for database in ("kprof", "kprof_shard"):
            shard.execute(statement.format(database))


def drop_columns(shards):
    """A release that lacked them would have had no view that names them."""
    on_all(shards, "DROP TABLE {}.by_job_copied")
    on_all(shards, "DROP TABLE IF EXISTS {}.by_job_view")
    on_all(shards, "ALTER TABLE {}.rollups DROP COLUMN gpu_name, DROP COLUMN metric_sums")


def init_all(shards):
    shards[0].init("--clickhouse", ",".join(shard.url for shard in shards))


def test_cluster_sql_distributes_every_table(shards):
    engines = shards[0].rows(
        "SELECT engine FROM system.tables WHERE database = 'kprof' AND name != 'by_job_copied'"
    )
    assert engines == [["Distributed"]] * (len(statements(SQL / "tables.sql")) - 1)


def test_init_makes_what_is_missing_like_the_rest(shards, new_daemon):
    whole = shards[0].rows(COLUMNS), shards[0].rows(ENGINES)
    drop_columns(shards)
    on_all(shards, "DROP TABLE {}.busy")
    # The cluster.sql of an earlier release leaves a later table like this.
    shards[1].execute("DROP TABLE kprof.holes")
    shards[1].execute("RENAME TABLE kprof_shard.holes TO kprof.holes")
    daemon = new_daemon(clickhouse=shards[0].url).start()
    store(daemon, work(1), job="a")
    wait_failing(daemon, "lacks the table kprof.busy: run 'kprofctl fleet init'")
    for _ in range(2):
        init_all(shards)
        for shard in shards:
            assert (shard.rows(COLUMNS), shard.rows(ENGINES)) == whole
    assert_fleet_is_exact(shards[1], [daemon], 300)


def test_what_old_tables_had_no_column_for_is_sent_again_after_init(shards, new_daemon):
    for shard in shards:
        shard.empty("kprof_shard")
    drop_columns(shards)
    daemon = new_daemon().start()
    daemon.stop()
    # This id puts its rows on the first shard, so it reaches them through the second.
    value(daemon, "UPDATE meta SET store_id = ?", bytes([1]) * 16)
    daemon.configure(clickhouse=shards[1].url, node_name="n7")
    store(daemon.start(), work(1), [{"ordinal": i, "name": "H100"} for i in range(2)], job="a")
    assert_fleet_is_exact(shards[0], [daemon], 300)
    assert "tables are of an earlier release" in daemon.log()
    assert "run 'kprofctl fleet init'" in daemon.ctl("query", "--fleet", status=1).stderr
    init_all(shards)
    assert_fleet_is_exact(shards[0], [daemon], 300)
    for shard in shards:
        assert shard.rows("SELECT gpu_name FROM kprof.rollups FINAL GROUP BY gpu_name") == [
            ["H100"]
        ]
        refusal = kprofctl("trace", "--clickhouse", shard.url, status=2).stderr
        assert "the records are on n7\n" in refusal
    assert shards[0].rows("SELECT cause, records FROM kprof.holes FINAL") == [["columns", 1]]
    assert daemon.json("query", "--fleet")["coverage"]["warnings"] == []
