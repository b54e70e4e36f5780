"""A question about one job or GPU passes over the others, and gets the same answer."""

# Sanitizers: none

import json
import sqlite3
from contextlib import closing

from ctl_data import GPU, training
from folding import fold, value
from harness import kprofctl, wait_for
from wire import EPOCH, HOUR, MINUTE, Source, common, ingest, store

QUESTIONS = ["query --kind kernel --kind sync", "trace --kind kernel --kind sync", "overview"]
QUESTIONS += ["steps", "idle", "timeline", "status"]


def ask(db, question):
    answer = json.loads(kprofctl("--db", db, "--format", "json", *question.split()).stdout)
    answer.pop("daemon", None)
    return answer


def changed_copy(db, name, script):
    path = db.with_name(name)
    with closing(sqlite3.connect(db)) as source, closing(sqlite3.connect(path)) as copy:
        source.backup(copy)
        copy.executescript(script)
    return path


def kernels(*hours, **more):
    return [{"start": EPOCH + hour * HOUR, "duration": 9, "device": 0, **more} for hour in hours]


def test_a_job_has_the_answers_of_a_store_that_holds_nothing_else(daemon):
    store(daemon, kernels(*range(-200, 200)), GPU, job="other")
    store(daemon, training(6), GPU, job="one", rank=0, imported=True)
    store(daemon, kernels(0), GPU, job="other")
    # Its loss, its pause and its calls lie far from its kernels, and the last is in no rollup.
    with Source(daemon, job="one", rank=1) as source:
        loss = ingest.Loss(time_ns=EPOCH - 99 * HOUR, cause=common.LOSS_CUPTI, count=3)
        pause = ingest.StateChange(time_ns=EPOCH + 150 * HOUR, state=common.STATE_PAUSED)
        source.flush(kernels(1), losses=[loss], states=[pause])
        source.flush(kernels(70, kind="sync", device=None))
        fold(daemon)
        source.flush(kernels(120, kind="sync", device=None))
        daemon.kill()

    # The other job's GPU cannot be read, which would bring a caveat.
    both = changed_copy(daemon.db, "both.db", "UPDATE devices SET facts = 1 WHERE source IN (1, 3)")
    assert ask(both, "query")["coverage"]["caveats"][0]["code"] == "damaged_source"
    hide = "UPDATE sources SET source_id = NULL WHERE id IN (1, 3)"
    alone = changed_copy(daemon.db, "alone.db", hide)
    answers = [ask(both, f"{question} --job one") for question in QUESTIONS]
    for question, answer in zip(QUESTIONS, answers, strict=True):
        assert answer["rows"] and answer == ask(alone, question), question
    assert [row["kind"] for row in answers[1]["rows"]].count("sync") == 2
    assert [answers[0]["coverage"][key] for key in ("sources", "dropped")] == [2, 3]
    assert ask(both, "query --job none")["coverage"]["sources"] == 0

    # A source whose job cannot be read may be of this one.
    nameless = changed_copy(
        daemon.db, "nameless.db", "UPDATE sources SET identity = x'ff' WHERE id = 3"
    )
    assert ask(nameless, "query --job one")["coverage"]["caveats"][0]["code"] == "damaged_source"


def test_a_gpu_is_found_in_rollups_whether_or_not_its_source_has_described_it(daemon):
    gpu = [{"ordinal": 0, "uuid": "GPU-5", "index": 5}]
    store(daemon, kernels(0) + kernels(1, 2, device=3), gpu)
    store(daemon, kernels(3, 4, 5, 6) + kernels(7, kind="collective", device=2))
    fold(daemon)
    for flags, count in (("5", 1), ("gpu-5", 1), ("3", 2), ("0", 4), ("2 --kind collective", 1)):
        assert [row["count"] for row in daemon.rows("query", "--gpu", *flags.split())] == [count]
    assert daemon.rows("query", "--gpu", "2") == []


def test_the_oldest_minute_is_found_behind_hours_that_have_none(daemon):
    store(daemon, kernels(0, 1, 9))
    store(daemon, [*kernels(2), *kernels(2, start=EPOCH + 2 * HOUR + 30 * MINUTE)])
    daemon.stop()
    old = f"NOT hourly AND start_ns <= {EPOCH + 2 * HOUR}"
    value(daemon, f"UPDATE periods SET arrival_ns = 1 WHERE {old}")
    daemon.start()
    wait_for(lambda: not value(daemon, f"SELECT 1 FROM periods WHERE {old}"), "the expiry")
    reach = daemon.json("status")["daemon"]
    assert reach["oldest_hour"] == "2026-03-01T03:00:00.000000000Z"
    assert reach["oldest_minute"] == "2026-03-01T05:01:00.000000000Z"
