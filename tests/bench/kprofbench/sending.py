"""Many real daemons that start together, and send to one ClickHouse with its default limits."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from kprofbench.engine import Engine, running
from kprofbench.lab import Daemon, Json, Lab, Process, check, check_answer
from kprofbench.report import Report, at_most
from kprofbench.traces import write_stream

SAMPLE_SECONDS = 2
STARTING_AT_ONCE = 25
TOTALS = "SELECT sum(records), sum(total_ns) FROM kprof.rollups FINAL WHERE hourly = {}"


@dataclass(frozen=True)
class Sample:
    time: float
    inserts: int
    rows: int
    refused: int
    parts: int
    # The fleet has all that any node had at this time. It is 0 until all have reported.
    complete: float


def _sample(engine: Engine, nodes: int) -> Sample:
    events = "sumIf(value, event = '{}')".format
    inserts, rows, refused = engine.numbers(
        f"SELECT {events('InsertQuery')}, {events('InsertedRows')}, {events('RejectedInserts')}"
        " FROM system.events"
    )
    (parts,) = engine.numbers(
        "SELECT max(parts) FROM (SELECT count() AS parts FROM system.parts WHERE active"
        " GROUP BY table, partition)"
    )
    known, complete_ns = engine.numbers("SELECT count(), min(complete_ns) FROM kprof.nodes FINAL")
    complete = complete_ns / 1e9 if known == nodes else 0
    return Sample(time.time(), inserts, rows, refused, parts, complete)


def _start(lab: Lab, engine: Engine, stack: ExitStack, interval: str, number: int) -> Daemon:
    folder = lab.folder / f"node{number}"
    folder.mkdir()
    config = folder / "kprofd.conf"
    config.write_text(
        f"clickhouse = {engine.url}\nclickhouse_interval = {interval}\nnode_name = node{number}\n"
    )
    daemon = Daemon(lab.build, folder / "kprof.db", "--config", config)
    # Stopping them gently would make each send once more.
    stack.callback(daemon.process.child.wait)
    stack.callback(os.kill, daemon.pid, signal.SIGKILL)
    return daemon


def _complaints(daemon: Daemon) -> list[str]:
    log = os.pread(daemon.process.errors.fileno(), 1 << 20, 0).decode()
    return [line for line in log.splitlines() if "cannot send to the fleet" in line]


def _watch(engine: Engine, nodes: int, feed: Process) -> tuple[list[Sample], float]:
    """Samples until the fleet has everything, with no flush. Gives the time when the feed ended."""
    ended: list[float] = []

    def await_end() -> None:
        os.waitid(os.P_PID, feed.child.pid, os.WEXITED | os.WNOWAIT)
        ended.append(time.time())

    threading.Thread(target=await_end, daemon=True).start()
    samples = [_sample(engine, nodes)]
    while not ended or samples[-1].complete < ended[0]:
        check(not ended or time.time() < ended[0] + 900, "the fleet has not caught up")
        time.sleep(SAMPLE_SECONDS if nodes > 2 else 0.2)
        samples.append(_sample(engine, nodes))
    return samples, ended[0]


def _check_totals(engine: Engine, daemons: list[Daemon], made: Json) -> None:
    for hourly in (0, 1):
        totals = engine.numbers(f"{TOTALS.format(hourly)} AND kind = 0")
        check(totals == [made["count"], made["total_ns"]], f"the fleet has {totals}, not {made}")
    answer = daemons[0].ctl("query", "--fleet", "--by", "job").json()
    check_answer(answer, made)
    counts = {row["count"] for row in answer["rows"]}
    check(counts == {made["count"] // len(daemons)}, f"the nodes have {counts}")


def measure(lab: Lab, report: Report) -> None:
    interval, seconds = "1s" if lab.quick else "auto", lab.size(240, 1)
    nodes, round_ms = lab.size(250, 2), lab.size(30_000, 500)
    with running(lab, current=False) as engine, ExitStack() as stack:
        Process(lab.build / "bin/kprofctl", "fleet", "init", "--clickhouse", engine.url).finish()
        began = time.time()
        with ThreadPoolExecutor(STARTING_AT_ONCE) as pool:
            daemons = list(pool.map(partial(_start, lab, engine, stack, interval), range(nodes)))
        rounds, dirs = seconds * 1000 // round_ms, [daemon.dir for daemon in daemons]
        feed = Process(lab.program("nodes"), write_stream(lab), rounds, round_ms, *dirs)
        samples, ended = _watch(engine, nodes, feed)
        _check_totals(engine, daemons, feed.finish().json())
        complaints = [line for daemon in daemons for line in _complaints(daemon)]
        (interval_ns,) = engine.numbers("SELECT max(interval_ns) FROM kprof.nodes FINAL")

    # The rates are those of the second half of the time in which every node was busy.
    steady = [sample for sample in samples if ended - seconds / 2 - 1 <= sample.time <= ended]
    first, last = (steady[0], steady[-1]) if len(steady) > 1 else (samples[0], samples[-1])
    inserts = max(last.inserts - first.inserts, 1)
    lag = max(sample.time - max(sample.complete, began) for sample in samples)
    report.cost(
        f"{nodes} daemons send, interval {interval} ({interval_ns / 1e9:.0f} s)",
        f"{inserts / (last.time - first.time):.1f} inserts a second, of "
        f"{(last.rows - first.rows) / inserts:.0f} rows; at most "
        f"{max(sample.parts for sample in samples)} parts in a partition; "
        f"{samples[-1].refused} inserts refused and {len(complaints)} errors logged; "
        f"lag at most {lag:.0f} s; totals exact",
        "ClickHouse 18.16 delays inserts at 150 parts, and refuses them at 300",
        "no errors, and a lag under 2 intervals",
        "**missed**: errors" if complaints else at_most(lag, 2 * interval_ns / 1e9),
    )
