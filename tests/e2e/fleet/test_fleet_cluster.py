"""Several daemons and two shards, each of which is killed in turn; and a current engine."""

# Sanitizers: none

import itertools
import time
from contextlib import closing

import pytest
from clickhouse import servers, start_cluster, wait_sent, wake
from engines import CurrentServer
from folding import value
from sending import Relay, assert_fleet_is_exact, wait_failing, work
from wire import EPOCH, HOUR, Source, store

# Stores whose ids repeat the first two bytes go to the first shard, and the others to the second.
STORE_IDS = [1, 2, 4, 5]


@pytest.fixture
def shards():
    with servers(2) as made:
        yield start_cluster(made, "--keep-minutes", "30d")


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


@pytest.mark.slow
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
    for shard in shards:
        add_work()
        shard.kill()
        add_work()
        for node in nodes:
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

    # The shard dies within a round, and the server that is up must not confirm rows for it.
    with closing(Relay(shards[0])) as relay:
        nodes[2].stop()
        nodes[2].configure(clickhouse=relay.url, clickhouse_interval="1s", node_name="node2")
        wait_sent(nodes[2].start())
        relay.fault = lambda sql: shards[1].kill() if "INTO kprof.rollups" in sql else None
        add_work()
        wait_failing(nodes[2])
        assert relay.inserts[-1][0] == "kprof.rollups"
        nodes[2].configure(clickhouse=shards[0].url, node_name="node2")

    # Then everything is down at once.
    add_work()
    for node in nodes:
        node.kill()
    shards[0].kill()
    for part in [*nodes, *shards]:
        part.start()
    assert_fleet_is_exact(shards[1], nodes, len(stored))


def test_clear_expiry_and_a_second_init_work_on_shards(shards, nodes):
    # The second shard was set up later, with the defaults.
    assert "30 of minutes, and 400 of hours" in nodes[1].ctl("fleet", "init").stdout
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


@pytest.mark.slow
def test_a_current_engine_takes_a_wide_backlog_and_clears_and_expires_it(new_daemon):
    """Unlike 18.16, it refuses an insert into more than 100 partitions."""
    days = [{"start": EPOCH - day * 24 * HOUR, "duration": day} for day in range(1, 103)]
    node = new_daemon().start()
    store(node, days, job="days")
    store(node, work(1), job="kept")
    node.stop()
    with servers(1, CurrentServer) as (server,):
        node.configure(clickhouse=server.start().init().url)
        assert_fleet_is_exact(server, [node.start()], 402)
        node.ctl("clear", "--job", "days")
        assert_fleet_is_exact(server, [node], 300)
        node.stop()
        server.empty()
        assert_fleet_is_exact(server, [node.start()], 300)
        server.init("--keep-hours", "1ms")
        assert node.rows("fleet", "expire")[0]["dropped_partitions"] >= 2
        for table in ("rollups", "busy", "periods", "names"):
            assert server.value(f"SELECT count() FROM kprof.{table}") == 0
        node.kill()
