"""What run, ranges and sparklines say must not mislead."""

# Sanitizers: address

import contextlib
import re
import sqlite3
import sys

from harness import BUILD, KPROFCTL, ROOT, environment, run
from wire import EPOCH, MINUTE, SECOND, store

SEND_ONE_KERNEL = """
import os, pathlib, types, wire
daemon = types.SimpleNamespace(dir=pathlib.Path(os.environ["KPROF_DIR"]))
labels = dict(pair.split("=") for pair in os.environ["KPROF_LABELS"].split(","))
wire.Source(daemon, labels=labels, wait=False).send([{"start": 1, "duration": 1}], goodbye=True)
"""


def test_run_does_not_blame_the_program_while_another_writer_holds_the_file(daemon):
    env = daemon.env(PYTHONPATH=f"{ROOT}/tests/e2e/support:{BUILD}/tests/python")
    with contextlib.closing(sqlite3.connect(daemon.db, timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        said = run(KPROFCTL, "run", sys.executable, "-Bc", SEND_ONE_KERNEL, env=env).stderr
    assert "no kernels were recorded" not in said
    assert "records are waiting to be stored" in said
    store(daemon, [])
    assert "kernel" in run(KPROFCTL, *said.split("afterwards: kprofctl ")[1].split()).stdout


def test_ranges_shows_its_percentiles_or_says_that_it_has_no_room(daemon):
    ranges = [
        {"kind": "range", "name": f"r{i % 2}", "start": EPOCH, "duration": 1000 * i}
        for i in range(1, 40)
    ]
    store(daemon, ranges)
    assert {"P50", "P90", "P99"} <= set(daemon.ctl("ranges").stdout.splitlines()[0].split())
    narrow = daemon.ctl("ranges", env=environment(COLUMNS=45)).stdout
    assert re.search(r"No room for .*P50, P90, P99", " ".join(narrow.split()))


def sparklines(daemon, duration_of):
    """Ten minutes and a second, with a kernel each second."""
    seconds = range(10 * MINUTE // SECOND + 1)
    store(
        daemon, [{"start": EPOCH + s * SECOND, "duration": duration_of(s // 60)} for s in seconds]
    )
    text = daemon.ctl("query", "--by", "minute").stdout
    return re.findall(r"^  (?:total|avg  ) (.{11})  (.*)$", text, re.M), text


def test_a_flat_series_is_flat_whatever_its_last_second_holds(daemon):
    lines, text = sparklines(daemon, lambda minute: 1000_000 + 5000 * (minute % 3))
    assert lines == [("▅" * 10 + " ", "60.0ms to 60.6ms"), ("▅" * 10 + " ", "1.00ms to 1.01ms")]
    assert "covers only in part is left blank" in text


def test_a_real_step_takes_the_whole_height(daemon):
    lines, _ = sparklines(daemon, lambda minute: 1000_000 * (1 + (minute >= 5)))
    assert [marks for marks, _ in lines] == ["▁" * 5 + "█" * 5 + " "] * 2
