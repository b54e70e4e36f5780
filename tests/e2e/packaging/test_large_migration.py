"""A busy node's store of release 0.1.0 is migrated, and the daemon killed, under a running job.

KPROF_TEST_STORE_MB sets the size of the store. With -s, the test prints what the migration took.
"""

# Sanitizers: none

import os
import random
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
import releases
import wire
from folding import value
from harness import BUILD, environment, wait_for
from releases import assert_answers
from standin import step, traced
from versions import NEW, OLD, Version, release
from wire import EPOCH, SECOND, column, common, ingest

# It needs a build of the earlier release.
pytestmark = pytest.mark.slow

MEGABYTES = int(os.environ.get("KPROF_TEST_STORE_MB", 8))
PATIENCE_S = 120 + MEGABYTES
RANKS, NAMES, STEPS_IN_BATCH, BATCH_NS = 8, 1000, 8, 20 * SECOND
KERNELS_IN_TICK = 100
QUESTIONS = ["query --histogram", "query --by hour,rank", "overview", "status"]


def made_up_batch(dice):
    """Each step is a copy from the host and then all kernels, whose durations are noisy."""
    shapes, starts, durations = [], [], []
    for number in range(STEPS_IN_BATCH):
        now = number * BATCH_NS // STEPS_IN_BATCH
        for shape in range(NAMES):
            shapes.append(shape)
            starts.append(now)
            durations.append(int((shape + 1000) * 1000 * dice.uniform(0.97, 1.03)))
            now += durations[-1] + dice.randrange(2000, 4000)
    values = {"shape": shapes, "start": starts, "duration": durations, "device": 0, "stream": 7}
    return {name: column(name, each) for name, each in values.items()}


def fill(daemon):
    """Returns how many steps each rank took."""
    batches = [made_up_batch(random.Random(seed)) for seed in range(7)]
    sources = [wire.Source(daemon, job="past", rank=rank, imported=True) for rank in range(RANKS)]
    for rank, source in enumerate(sources):
        new = ingest.Definitions()
        source.shape_of({"name": "Memcpy HtoD (Pinned -> Device)", "kind": "memcpy"}, new)
        for number in range(1, NAMES):
            source.shape_of({"name": f"kernel_{number}"}, new)
        source.write(ingest.FromSource(definitions=new))
        source.send(devices=[common.Device(ordinal=0, uuid=f"GPU-{rank}")])
    sent = 0
    while value(
        daemon, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    ) < (MEGABYTES * 10**6):
        for _ in range(3):
            for rank, source in enumerate(sources):
                columns = batches[(sent + rank) % len(batches)]
                columns["start"].origin = EPOCH + sent * BATCH_NS
                source.send_batch(count=STEPS_IN_BATCH * NAMES, columns=columns.values())
            sent += 1
        for source in sources:
            source.send(flush=True)
        for source in sources:
            source.wait_stored()
    for source in sources:
        source.finish()
    return sent * STEPS_IN_BATCH


@contextmanager
def running_job(player, daemon):
    """Launches kernels with the library of 0.1.0 until the block ends, and lists its ticks."""
    tick = step("kernel", name="live", count=KERNELS_IN_TICK), step("print", text="tick"), "wait"
    env = traced(daemon.env(), KPROF_JOB="live", CUDA_INJECTION64_PATH=OLD.library)
    program = player.start(step("repeat", *tick, count=10**6), env=env)
    ticks, ended = [], threading.Event()

    def keep_going():
        while True:
            program.expect("tick")
            ticks.append(time.monotonic())
            if ended.wait(0.05):
                return
            program.proceed()

    thread = threading.Thread(target=keep_going)
    thread.start()
    try:
        wait_for(lambda: daemon.rows("query", "--job=live"), "the job's first kernels")
        yield ticks
    finally:
        ended.set()
        thread.join()


def kill_at_write(daemon, number):
    """Starts the daemon, which is killed just before one of its first writes to a file."""
    strace = ["strace", "-f", "-qq", "-o", os.devnull, "-e", "trace=pwrite64"]
    strace += ["-e", f"inject=pwrite64:signal=KILL:when={number}"]
    done = subprocess.run([*strace, *daemon.command()], env=environment(), timeout=PATIENCE_S)
    assert done.returncode == -signal.SIGKILL


def read_only(daemon, sql):
    """Leaves the write-ahead log as the daemon left it."""
    shell = ["sqlite3", "-readonly", daemon.db, sql]
    return subprocess.run(shell, capture_output=True, text=True, check=True).stdout.strip()


def test_nothing_is_lost_however_often_the_daemon_is_killed(daemon_of, player):
    # Filling gigabytes needs an optimised build, which is not worth its time for megabytes.
    old = Version("old", release.build_for_timing(BUILD)) if MEGABYTES > 100 else OLD
    daemon = daemon_of(old, **releases.settings(), max_disk=f"{3 * MEGABYTES + 1000}M").start()
    steps = fill(daemon)
    options = {"timeout": PATIENCE_S}
    questions = [f"{question} --job past" for question in QUESTIONS]
    answers = {question: daemon.json(*question.split(), **options) for question in questions}
    size = daemon.db.stat().st_size

    def check_answers():
        assert_answers(answers, lambda *words: daemon.ctl(*words, **options))

    with running_job(player, daemon) as ticks:
        daemon.stop()
        daemon.version = NEW
        kills = 0
        while read_only(daemon, "PRAGMA user_version") == "1":
            kill_at_write(daemon, int(8 * 1.5**kills))
            kills += 1
        assert kills > 2, "too few kills were within the migration"

        # Its bytes are then counted, and its steps and summaries made, in the background.
        for lifetime_s in 0, 0.3, 1.2, 1.2 + MEGABYTES / 400:
            daemon.start()
            time.sleep(lifetime_s)
            daemon.kill()
        began = time.monotonic()
        daemon.start()
        start_s, flushes_s = time.monotonic() - began, []

        def has_all_steps():
            before = time.monotonic()
            daemon.ctl("flush", "--job=live")
            flushes_s.append(time.monotonic() - before)
            return not value(
                daemon, f"SELECT 1 FROM step_tracks WHERE pending AND source <= {RANKS}"
            )

        # After so many failures the library takes a while to try again.
        wait_for(lambda: daemon.rows("flush", "--job=live"), "the job to connect again")
        check_answers()
        wait_for(has_all_steps, "the steps of the old records", PATIENCE_S, pause=0.2)
        steps_s = time.monotonic() - began

    daemon.ctl("flush", "--job=live")
    live = daemon.json("query", "--job=live")
    assert live["rows"][0]["count"] == len(ticks) * KERNELS_IN_TICK
    assert (live["coverage"]["dropped"], live["coverage"]["invalid"]) == (0, 0)
    check_answers()
    # The last step has no end.
    assert [row["steps"] for row in daemon.rows("steps", "--job=past")] == [steps - 1] * RANKS
    daemon.stop()
    assert value(daemon, "PRAGMA integrity_check") == "ok"
    print(
        f"\n{size / 1e6:.0f} MB with {steps * NAMES * RANKS:,} records; {kills} kills at writes."
        f" The daemon listened after {start_s:.2f} s, and had all steps after {steps_s:.0f} s."
        f" A flush took at most {max(flushes_s):.2f} s. The job's {live['rows'][0]['count']:,}"
        " kernels are all stored."
    )
