"""Steps do not depend on how records lie in blocks, or on what the search keeps in memory."""

# Sanitizers: address

import random
from collections import Counter

import pytest
import wire
from folding import damage_block, reload, value
from harness import wait_for
from scraping import Page
from step_streams import MILLISECOND, durations, in_a_row, made_up_step, stored_steps
from wire import EPOCH, HOUR, SECOND

STEP = made_up_step(500 * MILLISECOND)
COUNT = 200
# The host is this far ahead, so marks are right only if the launch calls are found.
LEAD = 2 * SECOND


def marked_job(graph_size=1):
    """Returns GPU records, launch calls and marks. Ids fall into few places of a hash table."""
    records = in_a_row([STEP] * COUNT)
    calls = {}
    for number, record in enumerate(records):
        record["correlation"] = (number // graph_size + 1) << 20
        call = {"kind": "launch", "name": "cudaLaunchKernel", "duration": 1000, "thread": 1}
        call |= {"start": record["start"] - LEAD, "correlation": record["correlation"]}
        calls.setdefault(record["correlation"], call)
    marks = [
        {"kind": "range", "name": f"ProfilerStep#{n}", "start": start - LEAD - 1, "duration": 1}
        for n, start in enumerate(range(EPOCH, EPOCH + COUNT * STEP.length, STEP.length))
    ]
    return records, list(calls.values()), marks


def send_in_blocks(source, records, size):
    for first in range(0, len(records), size):
        source.flush(records[first : first + size])


@pytest.mark.parametrize("graph_size", [1, len(STEP.records)])
@pytest.mark.parametrize("listed", [True, False])
def test_calls_and_marks_are_found_in_any_block(daemon, graph_size, listed):
    records, calls, marks = marked_job(graph_size)
    source = wire.Source(daemon)
    random.Random(1).shuffle(calls)
    send_in_blocks(source, calls, len(calls) // 12)
    send_in_blocks(source, marks, 40)
    if not listed:
        # This is how a migration leaves the blocks of an older file.
        value(daemon, "DELETE FROM host_blocks")
        value(daemon, "UPDATE meta SET unlisted_source = 1")
    source.finish(records)
    steps = stored_steps(daemon)
    assert durations(steps) == [STEP.length] * (COUNT - 1)
    assert {(step["name"], step["metrics"]["kernels"]) for step in steps} == {("marks", 16)}


def test_a_block_that_ends_long_after_later_ones_is_read_in_its_turn(daemon):
    size = len(STEP.records)
    records = in_a_row([STEP] * 400)
    source = wire.Source(daemon).flush(records[: 200 * size])
    wait_for(lambda: stored_steps(daemon), "the search to begin")
    stuck = {"name": "ncclKernel", "device": 0, "stream": 9, "duration": HOUR}
    source.flush([{**stuck, "start": EPOCH + 100 * SECOND}, *records[200 * size : 220 * size]])
    send_in_blocks(source, records[220 * size :], 20 * size)
    source.finish()
    steps = stored_steps(daemon)
    assert durations(steps) == [STEP.length] * 399
    assert {step["metrics"]["idle_ns"] for step in steps[201:]} == {0}


def test_blocks_may_overlap_in_more_records_than_the_search_holds(daemon):
    step, count, blocks = made_up_step(MILLISECOND // 2), 18000, 19
    records = in_a_row([step] * count)
    source = wire.Source(daemon, imported=True)
    for first in range(blocks):
        source.send(records[first::blocks])
    source.finish()
    (row,) = daemon.rows("query", "--kind", "step")
    assert (row["count"], row["min_ns"], row["max_ns"]) == (count - 1, step.length, step.length)


def test_each_gpu_of_a_process_has_its_own_steps(daemon):
    slow = made_up_step(700 * MILLISECOND, "other")
    records = in_a_row([STEP] * 140) + [{**r, "device": 1} for r in in_a_row([slow] * 100)]
    source = wire.Source(daemon, imported=True)
    send_in_blocks(source, sorted(records, key=lambda record: record["start"]), 500)
    source.finish()
    assert Counter(durations(stored_steps(daemon))) == {STEP.length: 139, slow.length: 99}


def test_a_damaged_block_costs_only_the_steps_in_it(daemon):
    source = wire.Source(daemon, imported=True)
    send_in_blocks(source, in_a_row([STEP] * COUNT), 20 * len(STEP.records))
    damage_block(daemon, 4)
    source.finish()
    steps = stored_steps(daemon)
    assert set(durations(steps)) == {STEP.length}
    assert COUNT - 23 <= len(steps) <= COUNT - 21


def test_new_classes_reach_names_that_the_search_has_seen(daemon):
    wire.store(daemon, in_a_row([STEP] * 10), job="before")
    before = stored_steps(daemon, "--job", "before")
    daemon.configure(class_communication="net_relu")
    reload(daemon)
    wire.store(daemon, in_a_row([STEP] * 10), job="after")
    after = stored_steps(daemon, "--job", "after")
    assert {bool(step["metrics"]["exposed_communication_ns"]) for step in before} == {False}
    assert {bool(step["metrics"]["exposed_communication_ns"]) for step in after} == {True}


def test_the_search_has_a_share_of_the_daemons_cpu_time(new_daemon):
    daemon = new_daemon(metrics="127.0.0.1:0").start()
    name = "kprof_step_search_cpu_seconds_total"
    before = Page(daemon).sum(name)
    wire.store(daemon, in_a_row([STEP] * COUNT))
    assert len(stored_steps(daemon)) == COUNT - 1
    page = Page(daemon)
    assert before < page.sum(name) < page.sum("kprof_cpu_seconds_total")
