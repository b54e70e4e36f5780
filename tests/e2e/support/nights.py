"""Simulated nights of a job: one real step, thinned, played for hours with noise and faults.

A real night has hundreds of millions of records. So a step keeps only its heaviest kernels, with
their real names and their real shares of the time, and is stretched to last seconds. That leaves
fewer steps in a minute than a real job has, and so more noise in a minute's mean.
"""

import gzip
import json
import math
import random
from collections import Counter
from typing import NamedTuple

from wire import EPOCH, MINUTE, SECOND, Source, column, common, ingest

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
UPLOAD = "Memcpy HtoD (Pinned -> Device)"
STEP_NS = 5 * SECOND
KERNELS = 10
# The cause that `changes` must give for each planted fault, and whether one rank has it.
FAULTS = {
    "throttled": ("gpu", True),
    "stalled loader": ("input", True),
    "slow collective": ("communication", False),
    "slow kernel": ("kernel", False),
}


class Fault(NamedTuple):
    kind: str
    minute: float
    # A step takes this much longer, as a share of its length.
    size: float
    rank: int = 0
    until_minute: float = math.inf


def heaviest_kernels(path):
    """The names of a real trace's heaviest kernels, with their shares of those kernels' time."""
    with gzip.open(path, "rt") as file:
        events = json.load(file)["traceEvents"]
    totals = Counter()
    for event in events:
        if event.get("cat", "").lower() == "kernel" and "nccl" not in event["name"].lower():
            totals[event["name"]] += event["dur"]
    heaviest = dict(totals.most_common(KERNELS))
    return {name: total / sum(heaviest.values()) for name, total in heaviest.items()}


class Night:
    """Ranks wait for their input, compute, and meet in an AllReduce, which ends the step."""

    def __init__(self, kernels, seed, minutes=180, ranks=2, drifts=False, faults=()):
        self.random = random.Random(seed)
        self.kernels, self.minutes, self.faults, self.drifts = kernels, minutes, faults, drifts
        # For each rank: the name and grid, the start, and the duration of every record.
        self.records = [([], [], []) for _ in range(ranks)]
        self.period = self.random.uniform(40, 180)
        self.phase = self.random.uniform(0, 2 * math.pi)
        self.wander = 0
        now, checkpoint = EPOCH, EPOCH + self.random.uniform(5, 30) * MINUTE
        while now < EPOCH + minutes * MINUTE:
            now = self._step(now)
            if now > checkpoint:
                now += int(self.random.uniform(20, 90) * SECOND)
                checkpoint += 30 * MINUTE

    def _load(self, minute):
        """A server's mix of requests swings by a fifth over hours, and wanders as well."""
        if not self.drifts:
            return 1
        self.wander = 0.995 * self.wander + self.random.gauss(0, 0.002)
        swing = 0.2 * math.sin(self.phase + minute * math.pi / self.period)
        return math.exp(swing + self.wander)

    def _add(self, rank, name, grid, start, duration):
        for values, value in zip(self.records[rank], ((name, grid), start, duration), strict=True):
            values.append(value)
        return start + duration

    def _step(self, now):
        minute = (now - EPOCH) / MINUTE
        active = [fault for fault in self.faults if fault.minute <= minute < fault.until_minute]
        compute_ns = 0.8 * STEP_NS * self._load(minute)
        step_ns = compute_ns + 0.2 * STEP_NS

        def extra_ns(kind, rank=None):
            chosen = [f.size for f in active if f.kind == kind and rank in (None, f.rank)]
            return step_ns * sum(chosen)

        # The whole step is noisy, and now and then one is very long.
        noise = self.random.lognormvariate(0, 0.03)
        hiccup_ns = STEP_NS * self.random.uniform(1, 3) * (self.random.random() < 0.002)
        arrivals = []
        for rank in range(len(self.records)):
            wait_ns = 0.08 * STEP_NS + extra_ns("stalled loader", rank) + hiccup_ns
            at = self._add(rank, UPLOAD, None, now + int(wait_ns), STEP_NS // 50)
            rank_ns = compute_ns + extra_ns("throttled", rank) + extra_ns("larger batch")
            grid = 256 if extra_ns("larger batch") else 128
            for place, (name, share) in enumerate(self.kernels.items()):
                duration = share * rank_ns + (extra_ns("slow kernel") if place == 2 else 0)
                duration *= noise * self.random.lognormvariate(0, 0.02)
                at = self._add(rank, name, grid, at + 5000, int(duration))
            arrivals.append(at + 5000)
        end = max(arrivals) + int(noise * (0.1 * STEP_NS + extra_ns("slow collective")))
        for rank, arrival in enumerate(arrivals):
            self._add(rank, ALL_REDUCE, 16, arrival, end - arrival)
        return end

    def store(self, daemon, job=None, **hello):
        for rank, (keys, starts, durations) in enumerate(self.records):
            named = {"job": job, "rank": rank} if job else {}
            source = Source(daemon, **named, **hello)
            new = ingest.Definitions()
            shapes = {key: source.shape_of(_record(*key), new) for key in set(keys)}
            source.write(ingest.FromSource(definitions=new))
            source.send(devices=[common.Device(ordinal=0, uuid=f"GPU-{source.id.hex()}")])
            for first in range(0, len(keys), 8192):
                part = slice(first, first + 8192)
                values = {"shape": [shapes[key] for key in keys[part]], "device": 0, "stream": 7}
                values |= {"start": starts[part], "duration": durations[part]}
                columns = [column(name, each) for name, each in values.items()]
                source.send_batch(count=len(values["shape"]), columns=columns)
            source.finish()


def _record(name, grid):
    if name == UPLOAD:
        return {"name": name, "kind": "memcpy"}
    return {"name": name, "grid": (grid, 1, 1), "block": (128, 1, 1)}
