"""The engines that the fleet's statements must work on: Debian's ClickHouse, and a current one."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from clickhouse import Port, Server, start_cluster
from harness import BUILD, QUICK, ROOT, SANITIZE, environment, wait_for

# chdb adds nothing for a sanitizer to see, and a quick run does not download it.
ENGINES = ["two shards"] + ([] if SANITIZE or QUICK else ["chdb"])


class CurrentServer(Server):
    """It has no users and no shards."""

    def __init__(self, folder):
        if not (BUILD / "chdb/pins").exists():
            pytest.skip("there is no chdb; tests/run --all fetches it")
        self.folder = folder
        self.folder.mkdir(parents=True)
        self.http = Port()
        self.url = f"http://127.0.0.1:{self.http.number}"
        self.process = None

    def start(self):
        script = ROOT / "tests/e2e/support/chdb_server.py"
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-B", script, self.folder, str(self.http.number)],
                stderr=log,
                env=environment(PYTHONPATH=BUILD / "chdb"),
            )
        wait_for(self._answers, "chdb to start", timeout=120)
        return self


@contextmanager
def running(engine, folder):
    """Gives the servers of one fleet, with its tables."""
    with ExitStack() as stack:
        if engine == "chdb":
            servers = [CurrentServer(folder / "chdb")]
        else:
            servers = [Server(folder / f"shard{i}") for i in range(2)]
        for server in servers:
            stack.callback(server.kill)
        yield [servers[0].start().init()] if engine == "chdb" else start_cluster(servers)
