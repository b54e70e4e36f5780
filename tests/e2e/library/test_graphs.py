"""CUDA graphs, from the stand-in GPU to kprofctl and SQL."""

import json

import importing
import pytest
from harness import LIBKPROF, SANITIZE, run
from standin import step, traced
from tracing import kernel


@pytest.fixture
def played(player, daemon):
    """A daemon with two replayed graphs that share a kernel, which also ran on its own."""
    body = kernel("k", count=2, duration=100), step("memcpy", bytes=8), step("memset", bytes=4)
    player.run(
        step("graph", *body, id=7, count=3),
        kernel("k", count=5, duration=10),
        step("graph", kernel("k", duration=1000), step("memcpy2", bytes=16), id=9, count=2),
        env=traced(daemon.env()),
    )
    return daemon


def test_query_groups_by_graph(played):
    rows = played.rows("query", "--by", "graph")
    assert [(row["graph"], row["count"], row["total_ns"]) for row in rows] == [
        (9, 2, 2000),
        (7, 6, 600),
        (None, 5, 50),
    ]
    rows = played.rows("query", "--by", "graph,kernel", "--kind=memcpy", "--kind=memset")
    assert sorted((row["graph"], row["kind"], row["bytes"]) for row in rows) == [
        (7, "memcpy", 24),
        (7, "memset", 12),
        (9, "memcpy", 32),
    ]
    assert played.ctl("query", "--by", "graph").stdout.split()[0] == "GRAPH"
    assert " graph," in played.ctl("query", "--help").stdout


def node(graph, number):
    return graph << 32 | number


# By kind, the graph and node of each record that `played` has.
NODES = {
    "kernel": [(7, node(7, 0)), (7, node(7, 1))] * 3 + [(None, None)] * 5 + [(9, node(9, 0))] * 2,
    "memcpy": [(7, node(7, 2))] * 3 + [(9, node(9, 1))] * 2,
    "memset": [(7, node(7, 3))] * 3,
}


def nodes(rows):
    return [(row["graph"], row["graph_node"]) for row in rows]


def sql(daemon, query):
    extension = LIBKPROF.with_name("libkprof_sqlite.so")
    command = ["sqlite3", "-readonly", "-json", daemon.db, f".load {extension}", query]
    return json.loads(run(*command).stdout)


def test_trace_gives_the_node_of_each_record(played):
    for kind, wanted in NODES.items():
        assert nodes(played.rows("trace", "--kind", kind)) == wanted
    heading = played.ctl("trace", "--format", "csv").stdout.splitlines()[0]
    assert heading.endswith(",job,rank,host,pid,graph_node,namespace,array_job,array_task")


@pytest.mark.skipif(bool(SANITIZE), reason="the sqlite3 shell has no sanitizer's library")
def test_sql_has_the_node_after_the_released_columns(played):
    kernels = sql(played, "SELECT * FROM kernel_records ORDER BY start_ns")
    assert nodes(kernels) == NODES["kernel"]
    source = "source_id job rank host pid uid"
    place = "start_ns duration_ns end_ns"
    gpu = "gpu gpu_uuid gpu_name stream correlation graph"
    shape = "grid_x grid_y grid_z block_x block_y block_z registers shared_bytes"
    added = "graph_node namespace array_job array_task"
    assert " ".join(kernels[0]) == (
        f"name short_name kernel_id class {place} {gpu} {shape} static_shared_bytes occupancy "
        f"metrics {source} {added}"
    )
    copies = sql(played, "SELECT * FROM copy_records ORDER BY kind, start_ns")
    assert nodes(copies) == NODES["memcpy"] + NODES["memset"]
    assert " ".join(copies[0]) == f"name kind {place} bytes {gpu} metrics {source} {added}"
    others = "SELECT name FROM pragma_table_info('{}_records')"
    for table in "range", "launch":
        names = [column["name"] for column in sql(played, others.format(table))]
        assert names[-4:] == ["uid", "namespace", "array_job", "array_task"]


def test_nodes_survive_export_and_import(played, folder):
    path = folder / "graphs.json"
    played.ctl("export", "--output", path)
    events = json.loads(path.read_text())["traceEvents"]
    kernels = [event["args"] for event in events if event.get("cat") == "kernel"]
    assert [args.get("graph node id") for args in kernels] == [n for _, n in NODES["kernel"]]
    played.ctl("import", "--job", "again", path)
    for kind, wanted in NODES.items():
        assert nodes(played.rows("trace", "--job", "again", "--kind", kind)) == wanted


def test_pytorch_s_node_0_is_no_node(daemon, folder):
    events = [
        importing.kernel(ts=importing.EPOCH_US + i, graph_id=graph, graph_node_id=graph_node)
        for i, (graph, graph_node) in enumerate([(0, 0), (2, node(2, 5))])
    ]
    path = folder / "trace.json"
    path.write_text(importing.document(events))
    daemon.ctl("import", path)
    assert nodes(daemon.rows("trace")) == [(None, None), (2, node(2, 5))]
