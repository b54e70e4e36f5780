"""The grants of roles.sql, and what else only a current engine has.

chdb cannot store a role, so the grants reach it through its users.xml, which takes the same SQL.
"""

# Sanitizers: none

import json
import re
from collections import defaultdict
from contextlib import closing

import pytest
from clickhouse import SQL, TABLES, servers, statements, wait_sent
from engines import CurrentServer
from harness import kprofctl, wait_for
from sending import Relay, assert_fleet_is_exact, records_in, wait_failing, work
from wire import store

ADMINS_TABLES = ["settings", "policy"]
TINY_DROPS = "<max_partition_size_to_drop>100</max_partition_size_to_drop>"


def grants_by_role():
    roles = defaultdict(list)
    for statement in statements(SQL / "roles.sql"):
        if grant := re.fullmatch(r"\s*(GRANT .*) TO (\w+)", statement, re.S):
            roles[grant[2]].append(grant[1])
    return roles


def test_a_node_may_write_every_table_but_those_of_the_administrator():
    declared = re.findall(r"EXISTS kprof\.(\w+)", (SQL / "tables.sql").read_text())
    writes = [grant for grant in grants_by_role()["kprof_node"] if "GRANT SELECT ON" not in grant]
    assert sorted(writes) == sorted(
        f"GRANT INSERT ON {database}.{table}"
        for database in ("kprof", "kprof_shard")
        for table in declared
        if table not in ADMINS_TABLES
    )


@pytest.mark.slow
def test_each_role_can_do_its_work_and_no_more(new_daemon):
    def become(role):
        server.kill()
        server.configure(TINY_DROPS, grants_by_role(), role)
        server.start()

    def assert_denied(*sql):
        for statement in sql:
            with pytest.raises(AssertionError, match="ACCESS_DENIED"):
                server.execute(statement)

    def assert_cannot_administer():
        refusal = kprofctl("fleet", "init", "--keep-hours", "1h", *place, status=1).stderr
        assert "the right role from roles.sql" in refusal
        assert_denied(
            *(f"INSERT INTO kprof.{table} (node) VALUES (0)" for table in ADMINS_TABLES),
            "ALTER TABLE kprof.settings DELETE WHERE 1",
            "ALTER TABLE kprof.names DROP PARTITION 1",
            "TRUNCATE TABLE kprof.rollups",
            "DROP TABLE kprof.settings",
        )

    with servers(1, CurrentServer) as (server,), closing(Relay(server)) as relay:
        place = ["--clickhouse", server.url]
        become("kprof_admin")
        for statement in statements(SQL / "roles.sql"):
            assert server.execute(f"EXPLAIN AST {statement}")
        server.init().execute("DROP TABLE kprof.by_job_view")
        server.execute("ALTER TABLE kprof.rollups DROP COLUMN gpu_name")
        server.init("--keep-minutes", "1ms")

        become("kprof_node")
        node = new_daemon(clickhouse=relay.url).start()
        store(node, work(1), job="kept")
        store(node, work(2), job="cleared")
        wait_sent(node)
        node.ctl("clear", "--job", "cleared")
        assert_fleet_is_exact(server, [node], 300)
        assert relay.settings["async_insert"] == relay.settings["wait_for_async_insert"] == "1"
        assert_cannot_administer()
        node.stop()
        node.start()
        wait_for(lambda: "must run 'kprofctl fleet expire'" in node.log(), "the daemon's advice")
        assert records_in(server, hourly=0) == 300

        become("kprof_reader")
        assert "ampere_sgemm" in kprofctl("query", *place).stdout
        wait_failing(node, "the right role from roles.sql")
        node.kill()
        assert_cannot_administer()
        assert_denied(*(f"INSERT INTO kprof.{table} (node) VALUES (0)" for table in TABLES))

        become("kprof_admin")
        partition = server.value("SELECT any(_partition_id) FROM kprof.rollups")
        with pytest.raises(AssertionError, match="MAX_DROP_SIZE_LIMIT"):
            server.execute(f"ALTER TABLE kprof.rollups DROP PARTITION ID '{partition}'")
        assert "Dropped 1 old partition" in kprofctl("fleet", "expire", *place).stdout
        assert (records_in(server, hourly=0), records_in(server)) == (0, 300)


@pytest.mark.slow
def test_nodes_and_readers_work_with_roles_that_do_not_know_the_copy_by_job(new_daemon):
    def count(job):
        words = ("query", "--job", job, "--clickhouse", server.url, "--format", "json")
        return sum(row["count"] for row in json.loads(kprofctl(*words).stdout)["rows"])

    roles = {
        role: [grant for grant in grants if "by_job" not in grant]
        for role, grants in grants_by_role().items()
    }
    with servers(1, CurrentServer) as (server,):
        server.start().init().kill()
        server.configure("", roles, "kprof_node")
        server.start()
        node = new_daemon(clickhouse=server.url).start()
        store(node, work(1), job="cleared")
        wait_sent(node)
        assert count("cleared") == 300
        node.ctl("clear", "--job", "cleared")
        store(node, work(2), job="kept")
        wait_sent(node)
        assert (count("cleared"), count("kept")) == (0, 300)
        assert "run the new roles.sql" in node.log()
