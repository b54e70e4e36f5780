"""CUDA graphs, from the stand-in GPU to kprofctl and SQL."""

import pytest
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
