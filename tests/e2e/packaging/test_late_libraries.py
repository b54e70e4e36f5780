"""Some libraries are loaded only by the features that need them."""

# Sanitizers: none

import json

import pytest
from harness import BUILD, KPROFCTL, environment, run

KPROFD = BUILD / "bin/kprofd"
LATE = ("libcurl.so.4", "libmicrohttpd.so.12", "libsystemd.so.0")


@pytest.fixture
def without(tmp_path):
    """An environment in which none of them can be loaded."""
    for name in LATE:
        (tmp_path / name).touch()
    return environment(LD_LIBRARY_PATH=tmp_path)


def test_recording_and_querying_work_without_them(without, new_daemon, tmp_path):
    """Both with a node's daemon, and with the one that `run` starts for a file."""
    daemon = new_daemon().start(env=without)
    for place in (("--dir", daemon.dir), ("--db", tmp_path / "kprof.db")):
        run(KPROFCTL, *place, "run", "--", BUILD / "examples/cpu_kernels", env=without)
        answer = run(KPROFCTL, *place, "query", "--kernel", "gemm", "--format=json", env=without)
        assert [row["count"] for row in json.loads(answer.stdout)["rows"]] == [400], place


@pytest.mark.parametrize(
    ("flag", "variables", "complaint", "library"),
    [
        ("--clickhouse=http://127.0.0.1:1", {}, "the fleet needs libcurl", LATE[0]),
        ("--metrics=127.0.0.1:0", {}, "serving metrics needs libmicrohttpd", LATE[1]),
        ("--metrics=off", {"LISTEN_FDS": "0"}, "a service needs libsystemd", LATE[2]),
    ],
)
def test_the_daemon_names_the_one_that_it_lacks(
    without, folder, flag, variables, complaint, library
):
    places = ("--config", "/dev/null", "--db", folder / "kprof.db", "--dir", folder / "run")
    errors = run(KPROFD, *places, flag, env=without | variables, status=1).stderr
    assert complaint in errors
    assert f"{library}: file too short" in errors


def test_the_dashboard_names_the_one_that_it_lacks(without):
    errors = run(KPROFCTL, "web", env=without, status=1).stderr
    if "built without the dashboard" in errors:
        pytest.skip(errors)
    assert "the dashboard needs libmicrohttpd" in errors
