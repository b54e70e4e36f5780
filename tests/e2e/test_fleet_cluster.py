"""Several daemons and two shards, each of which is killed in turn."""

# Sanitizers: none

import itertools
import time

import pytest
from clickhouse import servers, start_cluster, wait_sent, wake
from folding import value
from sending import assert_fleet_is_exact, wait_failing, work
from wire import EPOCH, HOUR, Source, store

# Stores whose ids repeat the first two bytes go to the first shard, and the others to the second.
STORE_IDS = [1, 2, 4, 5]


@pytest.fixture
def shards():
    with servers(2) as made:
        yield start_cluster(made)


@pytest.fixture
def nodes(shards, new_daemon):
    """Each shard has a node that sends to it directly, and one that sends through the other."""
    daemons = []
    for number, store_id in enumerate(STORE_IDS):
        daemon = new_daemon().start()
        daemon.stop()
        value(daemon, "UPDATE meta SET store_id = ?", bytes([store_id]) * 16)
        url = shards[number % 2].url
        daemon.configure(clickhouse=url, clickhouse_interval="1s", node_name=f"node{number}")
        daemons.append(daemon.start())
    wait_sent(*daemons)
    for shard, names in zip(shards, [["node0", "node1"], ["node2", "node3"]], strict=True):
        held = shard.rows("SELECT DISTINCT name FROM kprof_shard.nodes ORDER BY name")
        assert held == [[name] for name in names]
    return daemons


def test_totals_stay_exact_while_each_shard_and_each_daemon_is_killed(shards, nodes):
    seeds = itertools.count()
    stored = []

    def add_work():
        """Each node's one source adds to minutes that the fleet has, and is being sent."""
        for number, node in enumerate(nodes):
            if node.process:
                with Source(node, bytes([number + 1]) * 16, job=f"job{number % 3}") as source:
                    stored.extend(records := work(next(seeds), 200))
                    source.flush(records)
                wake(node)

    add_work()
    assert_fleet_is_exact(shards[0], nodes, len(stored))
    for number, shard in enumerate(shards):
        add_work()
        shard.kill()
        add_work()
        # Also the one whose server is up: ClickHouse must not take rows for a shard that is down.
        for node in nodes[2 * number : 2 * number + 2]:
            wait_failing(node)
        shard.start()
        assert_fleet_is_exact(shard, nodes, len(stored))

    for number, node in enumerate(nodes):
        add_work()
        # Each dies at another point of its round.
        time.sleep(number * 0.02)
        node.kill()
        add_work()
        node.start()
    for shard in shards:
        assert_fleet_is_exact(shard, nodes, len(stored))

    shards[1].kill()
    add_work()
    for node in nodes:
        node.kill()
    shards[0].kill()
    for part in [*nodes, *shards]:
        part.start()
    assert_fleet_is_exact(shards[1], nodes, len(stored))


def test_clear_expiry_and_a_second_init_work_on_shards(shards, nodes):
    for number, node in enumerate(nodes):
        store(node, work(number), job="kept")
        store(node, work(number, start=EPOCH - HOUR), job="cleared")
    assert_fleet_is_exact(shards[0], nodes, 2400)
    for node in nodes:
        node.ctl("clear", "--job", "cleared")
    assert_fleet_is_exact(shards[1].init(), nodes, 1200)

    for node in nodes[2:]:
        node.stop()
    shards[0].init("--keep-minutes", "1ms")
    minutes = "SELECT count() FROM kprof_shard.rollups WHERE hourly = 0"
    for shard, node in zip(shards, nodes, strict=False):
        assert shard.value(minutes) > 0
        assert node.rows("fleet", "expire")[0]["dropped_partitions"] == 1
        assert shard.value(minutes) == 0
    assert shards[0].value("SELECT sum(records) FROM kprof.rollups FINAL") == 1200
