"""kprofctl finding its daemon or file, and status, clear, pause, resume and flush."""

import json
import os
import shutil
import signal

import pytest
from ctl_data import START, Feed
from harness import KPROFCTL, KPROFD, environment, kprofctl, run, wait_for
from standin import step, traced, uuid

READERS = [["query"], ["trace"], ["ranges"], ["status"], ["top"]]
READERS.append(["diff", "--base", "job=a", "--new", "job=a"])


def store(daemon, name, **identity):
    with Feed(daemon, **{"job": "a", **identity}) as feed:
        feed.add(name, [10, 20])


def names(*arguments, **options):
    result = kprofctl("query", "--format", "json", *arguments, **options)
    return [row["name"] for row in json.loads(result.stdout)["rows"]], result.stderr


@pytest.fixture
def file(new_daemon, folder):
    """A kprof.db, alone in its folder, that no daemon has open."""
    daemon = new_daemon().start()
    store(daemon, "from_file")
    daemon.stop()
    (folder / "files").mkdir()
    return daemon.db.rename(folder / "files/kprof.db")


def test_flags_come_first_then_the_variable_then_the_file_here(daemon, file):
    store(daemon, "from_daemon")
    here = {"cwd": file.parent}
    assert names(env=daemon.env(), **here) == (["from_daemon"], "")
    assert names("--dir", daemon.dir, **here) == (["from_daemon"], "")
    assert names("--db", file, env=daemon.env()) == (["from_file"], "")
    found, note = names(**here)
    assert found == ["from_file"]
    assert "so using ./kprof.db" in note

    assert "No such file" in kprofctl("query", "--dir", "missing", status=1, **here).stderr
    daemon.kill()
    assert "is gone" in kprofctl("query", env=daemon.env(), status=1, **here).stderr


def test_only_run_and_import_create_a_file(folder):
    for words in [*READERS, ["clear", "--all"]]:
        assert "no ./kprof.db here" in kprofctl(*words, cwd=folder, status=1).stderr
        assert "cannot open a.db" in kprofctl(*words, "--db=a.db", cwd=folder, status=1).stderr
    for command, takes_db in (("pause", False), ("query", True)):
        error = kprofctl(command, "--dir=none", cwd=folder, status=1).stderr
        assert "start kprofd" in error and ("--db" in error) == takes_db
    assert "cannot connect" in kprofctl("pause", cwd=folder, status=1).stderr
    assert not list(folder.iterdir())


def test_a_foreign_file_gets_one_line_and_stays_as_it_is(folder):
    notes = folder / "notes.txt"
    notes.write_text("not a database, " * 100)
    for words in (["query"], ["clear", "--all"]):
        result = kprofctl(*words, "--db", notes, status=1)
        assert (result.stdout, result.stderr.count("\n")) == ("", 1)
        assert str(notes) in result.stderr
    assert notes.read_text() == "not a database, " * 100
    assert list(folder.iterdir()) == [notes]


def test_reading_leaves_a_file_and_its_folder_as_they_were(file):
    before = (file.read_bytes(), file.stat().st_mtime_ns)
    for words in READERS:
        kprofctl(*words, "--db", file)
    assert (file.read_bytes(), file.stat().st_mtime_ns) == before
    assert list(file.parent.iterdir()) == [file]


def test_whoever_can_read_a_read_only_file_sees_all_of_it(file, folder):
    file.chmod(0o444)
    file.parent.chmod(0o555)
    for program in (KPROFCTL, KPROFD):
        shutil.copy(program, folder)
    # Modes do not stop root.
    stranger = {"user": 54321, "group": 54321} if os.getuid() == 0 else {}

    def ask(*words, **options):
        return run(folder / "kprofctl", "--db", file, *words, **stranger, **options)

    try:
        assert "from_file" in ask("query").stdout
        assert str(file) in ask("clear", "--all", status=1).stderr
        assert "from_file" in ask("trace").stdout
    finally:
        file.parent.chmod(0o755)


def test_a_running_daemons_file_can_be_read_but_not_changed(daemon):
    store(daemon, "first")
    assert names("--db", daemon.db)[0] == ["first"]
    assert str(daemon.db) in kprofctl("clear", "--all", "--db", daemon.db, status=1).stderr
    store(daemon, "second")
    assert names("--db", daemon.db)[0] == names("--dir", daemon.dir)[0] == ["first", "second"]


def test_clear_takes_what_status_shows(daemon, file):
    for job, rank in (("a", 0), ("a", 1), ("b", 0)):
        store(daemon, f"{job}{rank}", job=job, rank=rank)
    assert len(daemon.rows("status", "--job", "a")) == 2
    assert "no source matches" in daemon.ctl("clear", "--job", "c").stderr
    assert daemon.rows("clear", "--job", "a") == [{"sources": 2, "records": 4}]
    assert [row["name"] for row in daemon.rows("query")] == ["b0"]
    assert daemon.ctl("clear", "--all").stdout == "Cleared 2 records of 1 source.\n"
    assert daemon.rows("status") == daemon.rows("trace") == []
    kprofctl("clear", "--all", "--db", file)
    assert names("--db", file)[0] == []


def test_status_keeps_the_ranks_of_an_ended_job_in_order(daemon):
    for job, rank, ns in (("a", 0, 1), ("a", 1, 3), ("b", 1, 2), ("b", 0, 4), ("b", 2, 5)):
        with Feed(daemon, job=job, rank=rank) as feed:
            feed.add("k", [1], start=START + ns)
    order = [f"{row['job']}{row['rank']}" for row in daemon.rows("status")]
    assert order == ["b0", "b1", "b2", "a0", "a1"]


def test_losses_reach_every_format(daemon):
    store(daemon, "k", dropped=1200)
    assert daemon.json("query")["coverage"]["dropped_by_cause"]["buffer_full"] == 1200
    assert "1,200 records dropped (1,200 buffer full)" in daemon.ctl("query").stdout
    assert "1,200 records dropped" in daemon.ctl("trace", "--format", "csv").stderr
    assert daemon.rows("status")[0]["dropped"] == 1200


def states(daemon):
    return {row["job"]: row["state"] for row in daemon.rows("status")}


def start(daemon, player, job, *steps):
    """A program that launches a kernel each time that it may proceed."""
    turn = (step("kernel", name=job, device=1), step("print", text="launched"), step("wait"))
    env = traced(daemon.env(KPROF_JOB=job, KPROF_RANK=3))
    playing = player.start(*steps, *turn * 4, env=env)
    playing.expect("launched")
    wait_for(lambda: job in states(daemon), "the source")
    return playing


def test_status_lists_running_sources_first_and_then_the_disk(new_daemon, player):
    daemon = new_daemon(max_disk="64M").start()
    store(daemon, "k", job="ended")
    killed = start(daemon, player, "killed")
    running = start(daemon, player, "running")
    daemon.ctl("flush")
    killed.process.kill()
    wanted = {"running": "tracing", "killed": "incomplete", "ended": "finished"}
    wait_for(lambda: states(daemon) == wanted, "the states")

    answer = daemon.json("status")
    first = answer["rows"][0]
    assert (first["pid"], first["rank"], first["records"]) == (running.pid, 3, 1)
    assert uuid(1) in [gpu["gpu_uuid"] for gpu in first["gpus"]]
    assert [row["records_per_second"] is None for row in answer["rows"]] == [False, True, True]
    assert answer["daemon"]["max_disk_bytes"] == 64 << 20
    text = daemon.ctl("status", "--limit", 1, env=environment(COLUMNS=200)).stdout
    assert "Total: 3 sources, 1 connected.\nNot shown: 2 more sources" in text
    assert f" of 64.0MiB in {daemon.db} " in text


def test_pause_and_resume_reach_only_the_chosen_job(daemon, player):
    programs = [start(daemon, player, job) for job in ("a", "b")]

    def launch_and_count():
        for playing in programs:
            playing.proceed()
            playing.expect("launched")
        daemon.ctl("flush")
        return {row["name"]: row["count"] for row in daemon.rows("query")}

    (row,) = daemon.rows("pause", "--job", "a")
    assert (row["pid"], row["done"]) == (programs[0].pid, True)
    assert launch_and_count() == {"a": 1, "b": 2}
    assert "job a, rank 3: paused since" in daemon.ctl("status").stdout
    assert "Resumed 1 source." in daemon.ctl("resume", "--job", "a").stdout
    assert launch_and_count() == {"a": 2, "b": 3}
    assert "pause" in " ".join(daemon.json("query", "--job", "a")["coverage"]["warnings"])

    assert "Paused 2 sources for 200ms." in daemon.ctl("pause", "--for", "200ms").stdout
    wait_for(lambda: "paused" not in states(daemon).values(), "the pause to end")
    assert "no running program matches" in daemon.ctl("pause", "--job", "c").stderr


def test_a_forced_flush_lists_what_has_not_finished(daemon, player):
    start(daemon, player, "stuck", step("kernel", name="_Z4spinv", state="running", stream=9))
    (row,) = daemon.rows("flush", "--force")
    assert (row["unfinished"], row["stream"], row["done"]) == ("spin()", 9, True)
    assert [row["name"] for row in daemon.rows("query")] == ["stuck"]


def test_a_program_that_cannot_answer_is_a_failure(daemon, player):
    start(daemon, player, "alive")
    start(daemon, player, "stopped").process.send_signal(signal.SIGSTOP)
    result = daemon.ctl("pause", "--format", "json", status=1)
    assert [row["done"] for row in json.loads(result.stdout)["rows"]] == [True, False]
    assert "1 source did not answer in time" in result.stderr
