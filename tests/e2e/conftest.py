"""The fixtures that all end-to-end tests share, and the rules on which tests may skip."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, NO_TRACES, QUICK, TRACES, Daemon
from standin import NO_STANDIN, PLAYER, Player
from versions import VersionedDaemon, build_old

sys.path.insert(0, str(BUILD / "tests/python"))


def pytest_runtest_setup(item):
    if QUICK and item.get_closest_marker("slow"):
        pytest.skip("only tests/run --all runs it")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    # pytest reports an expected failure as a skip, though the test ran.
    expected_failure = hasattr(report, "wasxfail")
    if report.skipped and not TRACES and NO_TRACES in str(report.longrepr):
        with Path(os.environ.get("KPROF_TEST_SKIPPED", os.devnull)).open("a") as names:
            print(report.nodeid, file=names)
    elif report.skipped and os.environ.get("KPROF_TEST_NO_SKIP") and not expected_failure:
        report.outcome = "failed"
        report.longrepr = f"skipped, though KPROF_TEST_NO_SKIP is set: {report.longrepr}"


@pytest.fixture
def folder():
    """A scratch folder that other users can enter, with a path short enough for sockets."""
    path = Path(tempfile.mkdtemp(prefix="kprof-test-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def new_daemon(folder):
    """Makes daemons that are not started yet, and stops them after the test."""
    made = []

    def make(**settings):
        made.append(Daemon(folder / f"daemon{len(made)}", **settings))
        return made[-1]

    yield make
    for daemon in made:
        daemon.stop()


@pytest.fixture
def daemon(new_daemon):
    return new_daemon().start()


@pytest.fixture
def daemon_of(folder):
    """Builds release 0.1.0, and makes daemons of either version that are not started yet."""
    build_old()
    made = []

    def make(version, **settings):
        made.append(VersionedDaemon(folder / f"versioned{len(made)}", version, **settings))
        return made[-1]

    yield make
    for daemon in made:
        daemon.stop()


@pytest.fixture
def traces():
    if not TRACES:
        pytest.skip(NO_TRACES)
    return TRACES


@pytest.fixture
def player(folder):
    if not PLAYER.exists():
        pytest.skip(NO_STANDIN)
    made = Player(folder / "player")
    yield made
    made.close()


@pytest.fixture(scope="module")
def running_server():
    """A module that needs other settings has a fixture of its own with this name."""
    # It needs the generated messages, which are on the path only now.
    from clickhouse import servers

    with servers(1) as (made,):
        yield made.start()


@pytest.fixture
def server(running_server):
    """A ClickHouse server with none of kprof's tables."""
    running_server.execute("DROP DATABASE IF EXISTS kprof")
    return running_server
