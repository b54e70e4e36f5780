"""Steps do not depend on how their records arrive, and missing records make no slow steps."""

import json
import random
import sqlite3
import time

import wire
from client import CLIENT, client, start_client
from harness import kprofctl, wait_for
from step_streams import MILLISECOND, Pass, durations, in_a_row, made_up_step, stored_steps
from wire import EPOCH, MINUTE, SECOND, common, ingest

STEP = made_up_step(500 * MILLISECOND)
SIX_MARKS = " ".join(f"timed_kernel k{n} timed_kernel other{n} end_step" for n in range(6))


def outline(daemon, job):
    steps = stored_steps(daemon, "--job", job)
    return [(step["start"], step["duration_ns"], step["metrics"]) for step in steps]


def caveats(daemon):
    listed = daemon.json("query", "--kind", "step")["coverage"]["caveats"]
    return {caveat["code"]: caveat for caveat in listed}


def test_delays_and_a_restart_change_no_step(daemon):
    chance = random.Random(1)
    steps = [made_up_step(chance.randrange(400, 600) * MILLISECOND) for _ in range(500)]
    records = in_a_row(steps)
    wire.store(daemon, records, job="orderly")
    records.sort(key=lambda record: record["start"] + chance.randrange(MINUTE))
    half = len(records) // 2

    source = wire.Source(daemon, job="delayed")
    for first in range(0, half, 100):
        source.send(records[first : min(first + 100, half)])
    source.flush()
    wait_for(lambda: outline(daemon, "delayed"), "the steps of a running job")
    assert "steps_pending" in caveats(daemon)
    daemon.kill()
    daemon.start()
    wire.Source(daemon, source_id=source.id, job="delayed").finish(records[half:])

    assert len(outline(daemon, "orderly")) == 499
    assert outline(daemon, "delayed") == outline(daemon, "orderly")
    assert caveats(daemon) == {}


def test_time_that_awaits_the_search_is_not_said_to_be_in_no_step(daemon):
    with wire.Source(daemon).flush(in_a_row([STEP] * 300)):
        wait_for(lambda: stored_steps(daemon), "the steps of a running job")
        assert "steps_pending" in caveats(daemon)
        assert "is in none" not in daemon.ctl("steps").stdout


def test_a_job_that_has_just_begun_is_not_said_to_have_no_steps(daemon):
    with wire.Source(daemon).flush(in_a_row([STEP] * 20, time.time_ns() - 10 * SECOND)):
        assert daemon.ctl("steps").stdout.startswith("No step has been found yet.")


def test_later_records_are_counted(daemon):
    records = in_a_row([STEP] * 400)
    source = wire.Source(daemon).flush(records[:20] + records[23:])
    wait_for(lambda: stored_steps(daemon), "the steps of a running job")
    source.finish(records[20:23])
    assert caveats(daemon)["steps_late"]["count"] == 3


def test_a_stall_is_a_slow_step_but_a_gap_or_a_loss_is_none(daemon):
    records = in_a_row([STEP] * 10 + [Pass([], 2 * SECOND)] + [STEP] * 10)
    wire.store(daemon, records, job="stalled")
    assert max(durations(stored_steps(daemon, "--job", "stalled"))) == 2500 * MILLISECOND

    states = [(common.STATE_PAUSED, EPOCH + 5 * SECOND), (common.STATE_TRACING, EPOCH + 7 * SECOND)]
    changes = [ingest.StateChange(state=state, time_ns=time) for state, time in states]
    wire.Source(daemon, job="paused").finish(records, states=changes)
    loss = ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=68, time_ns=EPOCH + 5 * SECOND)
    wire.Source(daemon, job="lossy").finish(records, losses=[loss])
    for job in ("paused", "lossy"):
        assert durations(stored_steps(daemon, "--job", job)) == [STEP.length] * 18


def test_steps_outlive_their_records_and_are_no_records_themselves(new_daemon):
    daemon = new_daemon(keep_records="1s").start()
    records = in_a_row([STEP] * 10)
    with wire.Source(daemon).flush(records), sqlite3.connect(daemon.db) as db:
        wait_for(lambda: not db.execute("SELECT * FROM blocks").fetchall(), "the records to go")
        assert [row["count"] for row in daemon.rows("query", "--kind", "step")] == [9]
        assert [row["records"] for row in daemon.rows("status")] == [len(records)]


def test_a_program_marks_its_steps(daemon):
    client(SIX_MARKS, daemon.env())
    steps = stored_steps(daemon)
    assert [(step["name"], step["metrics"]["kernels"]) for step in steps] == [("marks", 2)] * 5
    assert [row["records"] for row in daemon.rows("status")] == [12]


def test_the_marked_steps_are_there_when_run_returns(folder):
    db = folder / "run.db"
    kprofctl("run", "--db", db, "--", CLIENT, *SIX_MARKS.split())
    rows = json.loads(kprofctl("--db", db, "--format=json", "steps").stdout)["rows"]
    assert [(row["found_by"], row["steps"]) for row in rows] == [("marks", 5)]


def test_the_marked_steps_of_a_running_program_are_there_when_flush_returns(daemon):
    program = start_client(f"{SIX_MARKS} print marked wait", daemon.env())
    program.expect("marked")
    wait_for(lambda: daemon.rows("status"), "the program to connect")
    daemon.ctl("flush")
    assert [(row["found_by"], row["steps"]) for row in daemon.rows("steps")] == [("marks", 5)]
    program.finish()
