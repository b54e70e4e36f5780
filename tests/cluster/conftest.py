"""Each module gets a node of its own. tests/cluster/run puts them all in one network namespace."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, run
from node import ADDRESS, Node

sys.path.insert(0, str(BUILD / "tests/python"))


@pytest.fixture(scope="session", autouse=True)
def _network():
    """Kubernetes and Slurm want an address that is not loopback."""
    assert not run("ip", "route").stdout, "start these tests with tests/cluster/run"
    commands = [
        "link set lo up",
        "link add eth0 type veth peer name eth1",
        f"address add {ADDRESS}/24 dev eth0",
        "link set eth0 up",
        "link set eth1 up",
    ]
    run("ip", "-batch", "-", input="\n".join(commands))


@pytest.fixture(scope="module")
def node():
    folder = Path(tempfile.mkdtemp(prefix="kprof-cluster-"))
    made = Node(folder)
    try:
        yield made.boot()
    finally:
        made.close()
        shutil.rmtree(folder)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    node = item.funcargs.get("node")
    if report.failed and node and node.nspawn:
        report.sections.append(("the journal", node.sh("journalctl -n 25 -o cat | cut -c 1-300")))
