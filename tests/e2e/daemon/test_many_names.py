"""Many names make statistics wait and dictionaries start again. No answer may show that."""

import wire
from folding import fold, value
from harness import wait_for
from scraping import gpu, page_with
from wire import EPOCH, SECOND

NAMES = 1500
QUESTIONS = [
    ("query", "--limit", "all"),
    ("query", "--by", "shape", "--limit", "all"),
    ("overview",),
    ("overview", "--by", "gpu"),
    ("overview", "--kernel", "name_7"),
    ("idle",),
]


def send(daemon, job, delay):
    """The jobs share a GPU, and their kernels overlap."""
    records = [
        {"name": f"name_{i % NAMES}", "start": EPOCH + delay + i * SECOND // 40, "device": 0}
        | {"duration": SECOND // 100 + i}
        for i in range(2 * NAMES)
    ]
    wire.store(daemon, records, [gpu(0)], job=job)
    return len(records)


def answers(daemon):
    """The rounding of a spread depends on the order in which it was added up."""
    found = [daemon.rows(*question) for question in QUESTIONS]
    assert all(found)
    return [[row | {"stddev_ns": None} for row in rows] for rows in found]


def statistics_wait(daemon):
    return value(daemon, "SELECT busy_block > folded_block FROM meta")


def test_answers_and_counters_do_not_wait_for_the_statistics(new_daemon):
    daemon = new_daemon(metrics="127.0.0.1:0").start()
    count = send(daemon, "first", 0) + send(daemon, "second", SECOND // 200)
    wait_for(lambda: statistics_wait(daemon), "the busy time")
    page = page_with(daemon, lambda page: page.work("kernel")[0] == count, "the launches")
    (row,) = daemon.rows("overview", "--by", "gpu")
    assert page.sum("kprof_gpu_busy_seconds_total") * SECOND == row["busy_ns"]

    count += send(daemon, "late", SECOND // 150)
    before = answers(daemon)
    assert statistics_wait(daemon)
    assert len(before[0]) == NAMES and sum(row["count"] for row in before[0]) == count
    daemon.kill()
    daemon.start()
    fold(daemon)
    assert answers(daemon) == before

    send(daemon, "cleared", SECOND // 100)
    daemon.ctl("clear", "--job", "cleared")
    wait_for(lambda: value(daemon, "SELECT count(*) FROM sources") == 3, "the deletion")
    assert answers(daemon)[0] == before[0]


def test_batches_that_wait_keep_their_names_past_a_reset(daemon):
    """The dictionaries have 80 MiB in all, which is more than one user may have waiting."""
    with wire.Source(daemon) as source:
        for turn in range(80):
            source.reset()
            names = [f"turn_{turn % 40}", "shared", "x" * (1 << 20)][:: 1 if turn % 2 else -1]
            source.send([{"name": name, "start": EPOCH, "duration": turn} for name in names])
        source.finish()
    totals = {row["name"]: row["total_ns"] for row in daemon.rows("query", "--limit", "all")}
    everywhere = dict.fromkeys(["shared", "x" * (1 << 20)], sum(range(80)))
    assert totals == {f"turn_{turn}": 2 * turn + 40 for turn in range(40)} | everywhere
