"""With many names, statistics are written later than busy time. No answer may show that."""

# Sanitizers: address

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
