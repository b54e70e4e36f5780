"""A store of version 2, which builds between 0.1.0 and 0.2.0 wrote, is read as it is and migrated.

Commit 1d57bf7 made the files in version2/. To make them again, run this module with a build of it
as KPROF_TEST_BUILD, and with tests/e2e/support and build/tests/python in PYTHONPATH.
"""

# Sanitizers: address

import gzip
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import releases
from folding import fold, value
from harness import Daemon, kprofctl, wait_for
from wire import EPOCH, HOUR, MINUTE, SECOND, Source, common, ingest

RECORDED = Path(__file__).with_name("version2")
SINCE = f"--since={(EPOCH - 30 * MINUTE) // SECOND}"
QUESTIONS = [
    *(f"query {flags}" for flags in ("--by=class", "--by=job", "--by=shape", "--kind=range")),
    *(f"{command} {SINCE}" for command in ("query", "overview", "steps", "jobs", "hang")),
    "query",
    "query --kind=sync",
    "trace --job=killed --limit=20",
]
SETTINGS = releases.settings() | {"class_conv": "custom_"}


def kernels(starts):
    return [
        {"name": name, "start": start + place * 10**7, "duration": 10**6 * (1 + place)}
        | {"device": 0, "stream": 7, "grid": (place + 1, 1, 1), "block": (128, 1, 1)}
        for start in starts
        for place, name in enumerate(("gemm", "softmax", "custom_op", "layer_norm", "adam"))
    ]


def fill(daemon):
    """Jobs of the past, and one that is running, whose last blocks are not folded."""
    hours = range(EPOCH - 48 * HOUR, EPOCH - HOUR, HOUR)
    loss = ingest.Loss(time_ns=hours[9], cause=common.LOSS_CUPTI, count=3)
    past = Source(daemon, job="past").send(kernels(hours), losses=[loss])
    past.finish([{"kind": "range", "start": start, "duration": SECOND} for start in hours])
    for rank in range(2):
        calls = common.Communicator(id=1, issued=5 - rank, last_ns=EPOCH, size=2, rank=rank)
        pause = ingest.StateChange(time_ns=EPOCH + MINUTE, state=common.STATE_PAUSED)
        with Source(daemon, job="killed", rank=rank) as source:
            source.flush(kernels([EPOCH]), communicators=[calls], states=[pause])
    running = Source(daemon, job="running")
    running.flush(kernels(range(EPOCH, EPOCH + 200 * SECOND, SECOND)))
    wait_for(lambda: daemon.rows("steps", "--job=running"), "the first steps")
    fold(daemon)
    running.flush([{"kind": "sync", "start": EPOCH + 200 * SECOND, "duration": 1000}])
    running.flush(kernels(range(EPOCH + 200 * SECOND, EPOCH + 210 * SECOND, SECOND)))
    daemon.kill()
    running.close()


def all_steps(daemon):
    daemon.ctl("flush", status=None)
    return daemon.json("steps", "--job=running")["rows"]


def record(folder):
    daemon = Daemon(folder, **SETTINGS).start()
    fill(daemon)
    value(daemon, "PRAGMA wal_checkpoint(TRUNCATE)")
    store = daemon.db.read_bytes()
    ask = partial(kprofctl, "--db", daemon.db, "--format=json")
    answers = {question: json.loads(ask(*question.split()).stdout) for question in QUESTIONS}
    recorded = {"answers": answers, "all_steps": all_steps(daemon.start())}
    daemon.stop()
    RECORDED.mkdir(exist_ok=True)
    (RECORDED / "store.db.gz").write_bytes(gzip.compress(store))
    (RECORDED / "answers.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode()))


def test_it_is_read_in_place_and_migrated_whole(new_daemon):
    daemon = new_daemon(**SETTINGS)
    original = gzip.decompress((RECORDED / "store.db.gz").read_bytes())
    recorded = releases.load(RECORDED / "answers.json.gz")
    daemon.db.write_bytes(original)
    from_file = partial(kprofctl, "--db", daemon.db)
    releases.assert_answers(recorded["answers"], from_file)
    assert daemon.db.read_bytes() == original
    assert value(daemon, "PRAGMA user_version") == 2
    assert value(daemon, "SELECT max(id) > folded_block FROM blocks, meta")

    # The search for steps goes on from where the old daemon left it.
    releases.assert_kept(recorded["all_steps"], all_steps(daemon.start()))
    daemon.stop()
    assert value(daemon, "PRAGMA user_version") > 2
    assert value(daemon, "SELECT count(*) FROM summaries")
    assert value(daemon, "SELECT finished = 1 AND unfinished = 3 FROM source_counts")
    for question, answer in recorded["answers"].items():
        if question.split()[0] not in ("steps", "jobs", "overview"):
            releases.assert_answers({question: answer}, from_file)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        record(scratch)
