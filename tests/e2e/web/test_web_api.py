"""The dashboard's server: who may ask it, and that its answers are those of the commands."""

# Sanitizers: address

import gzip
import json
import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from signal import SIGCONT, SIGSTOP
from urllib.parse import urlencode

import pytest
from ctl_data import GPU, HOSTILE, Feed, training
from dashboard import Dashboard, needs_web, write_token
from harness import KPROFCTL, kprofctl, wait_for
from wire import EPOCH, store

pytestmark = needs_web


@pytest.fixture
def web(daemon):
    for job, duration in (("old", 1000), ("new", 2000)):
        for rank in range(2):
            with Feed(daemon, gpu=rank, job=job, rank=rank) as feed:
                feed.add("gemm", [duration] * 20, grid=(2, 1, 1), block=(32, 1, 1))
                feed.add(HOSTILE, [500, 700])
                feed.add("step", [90_000], kind="range")
    with Dashboard("--dir", daemon.dir) as made:
        yield made


def children(web):
    tasks = Path(f"/proc/{web.process.pid}/task").glob("*/children")
    return [pid for task in tasks for pid in task.read_text().split()]


def test_the_api_answers_byte_for_byte_as_the_commands_do(web, daemon):
    requests = [
        ("query", []),
        ("query", [("by", "job,shape"), ("sort", "count"), ("limit", "3"), ("exact", "")]),
        ("query", [("kernel", HOSTILE), ("histogram", ""), ("rank", "0"), ("rank", "1")]),
        ("ranges", [("since", "2026-03-01T04:00:00+01:00")]),
        ("trace", [("job", "new"), ("limit", "5")]),
        ("overview", [("by", "gpu")]),
        ("diff", [("base", "job=old"), ("new", "job=new"), ("threshold", "10%")]),
        ("stragglers", [("job", "old")]),
        ("explain", [("job", "old")]),
        ("jobs", [("findings", ""), ("sort", "gpu")]),
        ("series", [("by", "rank"), ("bins", "7")]),
        ("timeline", [("job", "old"), ("bins", "7"), ("limit", "1")]),
    ]
    for command, parameters in requests:
        flags = [f"--{name}={value}" if value else f"--{name}" for name, value in parameters]
        printed = daemon.ctl(command, "--format=json", *flags).stdout
        assert json.loads(printed)["rows"]
        assert web.get(f"/api/{command}?{urlencode(parameters)}").text == printed
    assert web.json("/api/status")["rows"] == daemon.rows("status") != []


def test_collectives_are_served(web, daemon):
    for rank in (0, 1):
        record = {"kind": "collective", "name": "AllReduce", "category": "c0", "device": 0}
        store(daemon, [record | {"start": EPOCH, "duration": 9 - rank}], job="ring", rank=rank)
    rows = web.json("/api/collectives?job=ring&by=rank")["rows"]
    assert [(row["rank"], row["caused_wait_ns"]) for row in rows] == [(1, 1), (0, 0)]


def test_steps_and_idle_are_served(web, daemon):
    store(daemon, training(9), GPU, job="train", imported=True)
    listed = daemon.rows("steps", "--job=train", "--list", "--sort=idle")
    assert web.json("/api/steps?job=train&list&sort=idle")["rows"] == listed != []
    assert web.json("/api/idle?job=train")["rows"] == daemon.rows("idle", "--job=train") != []


def test_export_is_served_as_a_gzipped_trace_and_writes_no_file(web, daemon, folder):
    connection = web.send("/api/export?job=new")
    response = connection.getresponse()
    assert response.getheader("Content-Type") == "application/gzip"
    text = gzip.decompress(response.read()).decode()
    connection.close()
    assert "gemm" in text and text == daemon.ctl("export", "--job=new", "-o", "-").stdout
    assert "no parameter 'output'" in web.json(f"/api/export?output={folder}/x", 400)["error"]


def test_no_data_comes_without_the_token(web):
    assert web.address.hostname == "127.0.0.1" and re.fullmatch("[0-9a-f]{32}", web.token)
    for wrong in (None, "Bearer ", f"Bearer {web.token[:-1]}", f"Bearer {'0' * 32}", web.token):
        assert "token" in web.json("/api/query", 401, Authorization=wrong)["error"]
    assert web.json(f"/api/query?token={web.token}", Authorization=None)["rows"]
    page = web.get("/", Authorization=None)
    assert page.status == 401 and web.token not in page.text
    assert "default-src 'none'" in page.getheader("Content-Security-Policy")


def test_the_api_only_reads_and_only_its_own_store(web, daemon, folder):
    for command in ("clear?all", "pause", "import", "run", "web", ""):
        assert "only commands that read" in web.json(f"/api/{command}", 404)["error"]
    for name in ("db", "dir", "format", "help", "fleet", "clickhouse", "kernal"):
        error = web.json(f"/api/query?{name}={folder}", 400)["error"]
        assert error == f"query has no parameter '{name}'"
    assert web.json(f"/api/query?job=--db={daemon.db}")["rows"] == []
    assert "only reads" in web.json("/api/query", 405, method="POST")["error"]
    assert "no such page" in web.json("/../kprof.db", 404)["error"]
    assert len(daemon.rows("status")) == 4


def test_a_bad_request_is_told_its_fault(web):
    for query, fault in (
        ("since=soon", "'soon'"),
        ("by=colour", "'colour'"),
        ("exact=no", "--exact takes no value"),
        ("job=a%00b", "NUL"),
        ("rank=1&" * 101, "too many"),
    ):
        assert fault in web.json(f"/api/query?{query}", 400)["error"]


def test_the_dashboard_answers_only_under_its_own_names(daemon):
    with Dashboard("--dir", daemon.dir, "--allow-host=kprof.example.com") as web:
        for name in ("localhost:9", "[::1]:9", "KPROF.example.com", socket.gethostname()):
            web.json("/api/status", Host=name)
        for name in ("other.example.com", "localhost.example.com", "kprof.example.com.au", None):
            assert "--allow-host" in web.json("/api/status", 403, Host=name)["error"]


def test_the_dashboard_outlives_its_daemon_and_says_that_it_is_gone(web, daemon):
    before = web.json("/api/query")["rows"]
    assert len(before) == 2
    daemon.stop()
    assert str(daemon.dir) in web.json("/api/query", 502)["error"]
    daemon.start()
    assert web.json("/api/query")["rows"] == before


def test_more_requests_than_run_at_once_all_get_their_own_answer(web):
    limits = [1 + i % 7 for i in range(20)]
    with ThreadPoolExecutor(len(limits)) as pool:
        answers = pool.map(lambda limit: web.json(f"/api/trace?limit={limit}"), limits)
    assert [len(answer["rows"]) for answer in answers] == limits


def test_a_stuck_request_ends_when_its_client_leaves_or_the_server_stops(web, daemon):
    daemon.process.send_signal(SIGSTOP)
    connection = web.send("/api/query")
    (command,) = wait_for(lambda: children(web), "the command")
    connection.close()
    wait_for(lambda: not Path(f"/proc/{command}").exists(), "its end")
    connection = web.send("/api/query")
    (command,) = wait_for(lambda: children(web), "the command")
    web.stop()
    assert not Path(f"/proc/{command}").exists()
    daemon.process.send_signal(SIGCONT)


def test_the_dashboard_serves_a_file_on_loopback_with_no_flags(web, daemon):
    expected = daemon.rows("query")
    assert len(expected) == 2
    daemon.stop()
    with Dashboard(command=(KPROFCTL, "web"), cwd=daemon.folder) as first:
        with Dashboard("--db", daemon.db, command=(KPROFCTL, "web")) as second:
            for own in (first, second):
                assert own.address.hostname == "127.0.0.1"
                assert own.json("/api/query")["rows"] == expected
        assert first.token != second.token
    assert "127.0.0.1:7763 is taken" in second.messages


def test_a_token_from_a_file_is_not_printed(daemon, folder):
    path, token = write_token(folder)
    with Dashboard("--dir", daemon.dir, "--token-file", path) as web:
        web.json("/api/status", 401)
        web.json("/api/status", Authorization=f"Bearer {token}")
    assert web.url and token not in web.url + web.messages


def test_a_bad_start_names_its_cause(web, daemon, folder):
    def refusal(*flags, status=1):
        result = kprofctl("web", "--listen=127.0.0.1:0", *flags, status=status)
        assert result.stdout == ""
        return result.stderr

    path, token = write_token(folder)
    for text in ("", "short", f"{token}\n{token}", f"{token} &", "x" * 257):
        path.write_text(text)
        assert "one line of 16 to 256" in refusal("--token-file", path)
    path.chmod(0o644)
    assert "open to every user" in refusal("--token-file", path)
    assert "No such file" in refusal("--token-file", folder / "absent")
    for address in ("8080", ":8080", "127.0.0.1:65536", "::1:80"):
        assert "is not ADDR:PORT" in refusal("--listen", address, status=2)
    assert "in use" in refusal("--dir", daemon.dir, "--listen", web.address.netloc)
    assert "bare name" in refusal("--allow-host=https://kprof.example.com", status=2)
    assert "absent.db" in refusal("--db", folder / "absent.db")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_the_dashboard_shows_only_what_its_user_may_see(web, daemon, folder):
    command = (shutil.copy(KPROFCTL, folder), "web", "--listen=127.0.0.1:0")
    with Dashboard("--dir", daemon.dir, command=command, user=4321, cwd=folder) as theirs:
        assert theirs.json("/api/query")["rows"] == theirs.json("/api/status")["rows"] == []
        inside = "since=2026-03-01T03:12:00.0000005Z&until=2026-03-01T03:13:00Z"
        for path in (f"/api/timeline?{inside}", f"/api/series?{inside}"):
            assert theirs.json(path)["rows"] == [] != web.json(path)["rows"]
    assert web.json("/api/query")["rows"]
