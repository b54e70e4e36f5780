"""What one ClickHouse server gets from daemons."""

# Sanitizers: address

import pytest
from clickhouse import Server
from sending import assert_fleet_is_exact, work
from wire import store


@pytest.fixture(scope="module")
def running_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("fleet") / "server")
    try:
        yield server.start().init()
    finally:
        server.kill()


@pytest.fixture
def server(running_server):
    running_server.empty()
    return running_server


def test_clear_reaches_the_fleet(server, new_daemon):
    daemon = new_daemon(clickhouse=server.url).start()
    store(daemon, work(1), job="kept")
    store(daemon, work(2), job="secret")
    assert_fleet_is_exact(server, [daemon], 600)
    daemon.ctl("clear", "--job", "secret")
    assert_fleet_is_exact(server, [daemon], 300)
    assert daemon.rows("fleet", "expire")[0]["dropped_partitions"] == 0
