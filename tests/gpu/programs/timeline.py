"""The course of a program that profiles itself twice in mid-run, whatever its framework.

It works in short batches throughout, and notes the wall-clock time of each batch and profile.
Each batch launches one kernel, the marker, a known number of times. At the end comes a flood of
markers, during which memory is read.
"""

import os
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

MARKERS = 10  # in a batch
BATCHES = 10  # before the first profile, and in each
BATCHES_AFTER = 100  # after each profile; their sleeps alone take 3 s
SLEEP_SECONDS = 0.015  # on either side of a batch


class Guest(Protocol):
    """A framework and its profiler."""

    def batch(self) -> None:
        """Launches MARKERS markers, and perhaps other kernels, and waits for them."""

    def flood(self, count: int) -> None:
        """Launches that many markers, and waits for them."""

    def profile(self, number: int) -> AbstractContextManager[None]:
        """Profiles what runs inside."""

    def read(self, number: int) -> dict[str, Any]:
        """Gives a profile's `counts` by name, and the `total_ns` of those events."""


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def play(guest: Guest, flood: int) -> dict[str, Any]:
    batches, spans, host_bytes = [], [], []

    def work(count: int) -> None:
        for _ in range(count):
            time.sleep(SLEEP_SECONDS)
            start_ns = time.time_ns()
            guest.batch()
            batches.append((start_ns, time.time_ns()))
            time.sleep(SLEEP_SECONDS)

    work(BATCHES)
    for number in range(2):
        start_ns = time.time_ns()
        with guest.profile(number):
            # A profiler drops what falls outside its window, so the work keeps clear of both edges.
            time.sleep(0.2)
            work(BATCHES)
            time.sleep(0.2)
        spans.append({"start_ns": start_ns, "stop_ns": time.time_ns()})
        work(BATCHES_AFTER)
    for _ in range(10):
        guest.flood(flood // 10)
        host_bytes.append(_resident_bytes())
    return {
        "markers_per_batch": MARKERS,
        "markers_per_profile": MARKERS * BATCHES,
        "batches": batches,
        "profiles": [{**span, **guest.read(number)} for number, span in enumerate(spans)],
        "host_bytes": host_bytes,
    }
