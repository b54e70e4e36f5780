"""The kprofctl of release 0.1.0 and this one, each asking the daemon of either."""

# Sanitizers: none

import gzip
import json
import subprocess
from functools import partial

import pytest
import releases
from client import counts, coverage, only
from dashboard import Dashboard, needs_web
from harness import environment
from importing import Relay, write_long_trace
from releases import FREE, assert_answers, assert_kept, load
from standin import step, traced
from tracing import gate, kernel, source
from versions import BOTH, NEW, OLD
from wire import EPOCH, Source, common

# It needs a build of the earlier release.
pytestmark = pytest.mark.slow

RECORDED = releases.RELEASES / "0.1.0"

each_kprofctl = pytest.mark.parametrize("ctl", BOTH, ids="{} kprofctl".format)
each_daemon = pytest.mark.parametrize("version", BOTH, ids="{} daemon".format)


@pytest.fixture
def recorded(daemon_of):
    """Starts a daemon on the store that was recorded with the release."""

    def start(version):
        daemon = daemon_of(version, **releases.settings())
        daemon.db.write_bytes(gzip.decompress((RECORDED / "store.db.gz").read_bytes()))
        return daemon.start()

    return start


@each_kprofctl
@each_daemon
def test_the_recorded_questions_get_the_recorded_answers(recorded, ctl, version):
    ask = partial(ctl.ctl, "--dir", recorded(version).dir)
    answers = load(RECORDED / "answers.json.gz")
    assert_answers(answers, ask)
    for question in answers:
        for form in "table", "csv":
            assert len(ask("--format", form, *question.split()).stdout.splitlines()) > 1, question


@pytest.mark.parametrize(("ctl", "version"), [(OLD, NEW), (NEW, OLD), (NEW, NEW)], ids=str)
def test_top_and_export_give_what_the_release_gives(recorded, ctl, version):
    def top_and_export(ctl, daemon):
        top = ctl.rows("--dir", daemon.dir, "top", "--since", "2020-01-01")
        timeline = ctl.ctl("--dir", daemon.dir, "export", "--job", 4812, "--output", "-").stdout
        events = [event for event in json.loads(timeline)["traceEvents"] if event["ph"] == "X"]
        assert top and len(events) == 2 * 27
        return [top, events]

    assert_kept(top_and_export(OLD, recorded(OLD)), top_and_export(ctl, recorded(version)), FREE)


@needs_web
@pytest.mark.parametrize(("ctl", "version"), [(OLD, NEW), (NEW, OLD)], ids=str)
def test_the_dashboard_gives_the_recorded_answers(recorded, ctl, version):
    answers = load(RECORDED / "answers.json.gz")
    command = ctl.kprofctl, "web", "--listen=127.0.0.1:0"
    with Dashboard("--dir", recorded(version).dir, command=command) as web:
        for name in "query", "ranges", "overview", "status":
            assert_kept(answers[name], web.json(f"/api/{name}"), where=name)


def test_a_group_key_that_the_old_daemon_lacks_gets_a_clear_error(recorded):
    refused = NEW.ctl("--dir", recorded(OLD).dir, "query", "--by", "graph", status=2)
    assert "this daemon cannot group by 'graph': upgrade kprofd" in refused.stderr
    assert refused.stdout == ""


def test_the_old_daemon_lists_jobs_and_says_why_it_cannot_explain_them(recorded):
    old = "--dir", recorded(OLD).dir
    rows = NEW.rows(*old, "jobs", "--job", 4812)
    assert [row["gpu_ns"] > 0 for row in rows] == [True]
    # That daemon refuses to list only recent sources, so it is asked again for all.
    assert NEW.rows(*old, "jobs", "--job", 4812, "--since", "2001-01-01") == rows
    for command in "explain", "steps", "changes":
        assert "upgrade kprofd" in NEW.ctl(*old, command, status=2).stderr


def test_what_the_release_stored_can_be_grouped_by_graph(recorded):
    rows = recorded(NEW).rows("query", "--by", "graph", "--job", 4812)
    assert {row["graph"]: row["count"] for row in rows} == {None: 48, 3: 2}


@each_kprofctl
@each_daemon
def test_doctor_finds_the_daemon(daemon_of, ctl, version):
    daemon = daemon_of(version).start()
    # Its status is that of the whole machine, which may have no GPU.
    rows = ctl.rows("doctor", env=daemon.env(), status=None)
    assert {row["result"] for row in rows if "socket" in row["check"]} == {"ok"}, rows


@each_kprofctl
@each_daemon
def test_clear_deletes_one_job(recorded, ctl, version):
    daemon = recorded(version)
    before = {row["job"]: row["count"] for row in daemon.rows("query", "--by", "job")}
    ctl.ctl("--dir", daemon.dir, "clear", "--job", 4812)
    assert before.pop("4812") == 50
    assert {row["job"]: row["count"] for row in daemon.rows("query", "--by", "job")} == before


@pytest.mark.parametrize("library", BOTH, ids="{} library".format)
@each_kprofctl
@each_daemon
def test_pause_resume_and_flush_reach_the_program(daemon_of, player, library, ctl, version):
    daemon = daemon_of(version).start()
    order = partial(ctl.rows, "--dir", daemon.dir)
    script = [f"{kernel(name, count=5)}\n{gate(name)}" for name in "abc"]
    program = player.start(*script, env=traced(daemon.env(), CUDA_INJECTION64_PATH=library.library))
    for name, command, state in ("a", "pause", "paused"), ("b", "resume", "tracing"):
        program.expect(name)
        source(daemon)
        assert only(order(command))["pid"] == program.pid
        assert only(order("status"))["state"] == state
        program.proceed()
    program.expect("c")
    order("flush")
    assert counts(daemon) == {"a": 5, "c": 5}
    program.finish()
    assert "paused" in " ".join(ctl.json("--dir", daemon.dir, "query")["coverage"]["warnings"])


@each_kprofctl
@each_daemon
def test_run_traces_into_the_daemon(daemon_of, player, ctl, version):
    daemon = daemon_of(version).start()
    env = traced(daemon.env())
    del env["CUDA_INJECTION64_PATH"]
    prefix = [ctl.kprofctl, "run", "--"]
    result = player.run(kernel("saxpy", count=200, duration=4100), env=env, prefix=prefix)
    assert "saxpy" in result.stdout + result.stderr
    assert counts(daemon) == {"saxpy": 200}


def assert_stored_once(daemon, kernels):
    for kind, duration_ns in ("kernel", 3000), ("launch", 1000), ("range", 5000):
        row = only(daemon.rows("query", "--kind", kind, "--by", "job"))
        assert (row["count"], row["total_ns"]) == (kernels, kernels * duration_ns), kind
    assert coverage(daemon)["incomplete"] == 0


@each_kprofctl
@each_daemon
def test_a_file_counts_once_whichever_kprofctl_imports_it_first(daemon_of, folder, ctl, version):
    daemon = daemon_of(version).start()
    path = write_long_trace(folder / "long.json", 3000)
    assert only(ctl.rows("--dir", daemon.dir, "import", path))["result"] == "imported"
    for again in BOTH:
        assert only(again.rows("--dir", daemon.dir, "import", path))["result"] == "already stored"
    assert_stored_once(daemon, 3000)


def import_first_batch(ctl, daemon, path, folder):
    relay = Relay(folder / "relay", daemon)
    command = [ctl.kprofctl, "--dir", relay.dir, "import", path]
    with subprocess.Popen(command, env=environment()) as importing, relay.half_way():
        importing.kill()


@pytest.mark.parametrize(("first", "second"), [(OLD, NEW), (NEW, OLD)], ids=str)
@pytest.mark.parametrize("version", BOTH, ids=["old daemon", "upgraded daemon"])
def test_an_import_that_one_began_is_finished_by_the_other(
    daemon_of, folder, first, second, version
):
    daemon = daemon_of(OLD).start()
    path = write_long_trace(folder / "long.json", 10_000)
    import_first_batch(first, daemon, path, folder)
    assert 0 < counts(daemon)["k"] < 10_000
    daemon.restart_as(version)
    assert only(second.rows("--dir", daemon.dir, "import", path))["result"] == "resumed"
    assert_stored_once(daemon, 10_000)


def all_totals(daemon):
    kinds = [f"--kind={kind}" for kind in ("kernel", "memcpy", "memset", "range", "launch")]
    rows = daemon.rows("query", *kinds, "--limit=all")
    assert rows
    return {row["kernel_id"]: (row["count"], row["total_ns"]) for row in rows}


@pytest.mark.parametrize(
    "name", ["a100_graphs_triton.json.gz", "nsys2025_rtx3060_graphs.sqlite.gz"]
)
@pytest.mark.parametrize("version", BOTH, ids=["old daemon", "upgraded daemon"])
@pytest.mark.parametrize("part", ["none", "first batch", "all"])
def test_a_real_trace_with_graphs_counts_once_after_the_release_stored_a_part(
    daemon_of, folder, traces, name, version, part
):
    whole, daemon = daemon_of(OLD).start(), daemon_of(OLD).start()
    whole.ctl("import", traces / name)
    if part == "first batch":
        import_first_batch(OLD, daemon, traces / name, folder)
    elif part == "all":
        daemon.ctl("import", traces / name)
    daemon.restart_as(version)
    result = only(NEW.rows("--dir", daemon.dir, "import", traces / name))["result"]
    assert result == {"none": "imported", "first batch": "resumed", "all": "already stored"}[part]
    assert all_totals(daemon) == all_totals(whole)


def test_the_warnings_of_the_old_daemon_become_caveats(daemon_of):
    daemon = daemon_of(OLD, **releases.settings()).start()
    reason = "records were lost, and their count for a part of this time is not exact"
    states = [
        {"state": common.STATE_PARTIAL, "time_ns": EPOCH + 1, "reason": reason},
        {"state": common.STATE_PAUSED, "time_ns": EPOCH + 2},
        {"state": common.STATE_TRACING, "time_ns": EPOCH + 3},
    ]
    Source(daemon).finish([{"start": EPOCH, "duration": 1}], states=states)
    found = NEW.json("--dir", daemon.dir, "query")["coverage"]
    assert found["warnings"] == OLD.json("--dir", daemon.dir, "query")["coverage"]["warnings"]
    codes = {"paused" in caveat["text"]: caveat["code"] for caveat in found["caveats"]}
    assert codes == {False: "gap_merged_losses", True: None}
    assert "an unknown number of records lost" in NEW.ctl("--dir", daemon.dir, "query").stdout


@pytest.mark.parametrize(("ctl", "version"), [(OLD, NEW), (NEW, OLD)], ids=str)
def test_trace_works_when_one_side_knows_no_graph_nodes(daemon_of, player, ctl, version):
    daemon = daemon_of(version).start()
    player.run(step("graph", kernel("k", count=2), id=7, count=3), env=traced(daemon.env()))
    rows = ctl.rows("--dir", daemon.dir, "trace")
    assert [(row["name"], row["graph"], row.get("graph_node")) for row in rows] == [
        ("k", 7, None)
    ] * 6
