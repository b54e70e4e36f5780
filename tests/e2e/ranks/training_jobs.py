"""Simulated data-parallel jobs, whose ranks compute and then meet in an AllReduce."""

import random
from collections.abc import Callable
from typing import Any

from wire import EPOCH, SECOND, common, store

Record = dict[str, Any]
Fault = Callable[[int, float], dict[str, float]]

# Each kernel's share of a step.
KERNELS = {"sgemm_nn": 0.4, "sgemm_nt": 0.2, "softmax": 0.1, "adam_step": 0.1}
GAP_SHARE = 0.01


def _compute(
    now: int, step_ns: int, factors: dict[str, float], dice: random.Random
) -> list[Record]:
    records = []
    for name, share in KERNELS.items():
        now += int(step_ns * GAP_SHARE * factors.get("gaps", 1))
        size = factors.get("size", 1)
        factor = size * factors.get("kernels", 1) * factors.get(name, 1)
        duration = int(step_ns * share * factor * dice.uniform(0.98, 1.02))
        shape = {"grid": (int(128 * size), 1, 1), "block": (128, 1, 1)}
        records.append({"name": name, "start": now, "duration": duration, **shape})
        now += duration
    return records


def train(
    fault: Fault, ranks: int = 4, steps: int = 40, step_ns: int = SECOND, start: int = EPOCH
) -> list[list[Record]]:
    """Returns each rank's records.

    `fault(rank, seconds)` gives factors for `kernels`, for `gaps`, for one kernel by name, or for
    the `size` of the inputs, which also changes the grids.
    """
    dice = random.Random(steps)
    records: list[list[Record]] = [[] for _ in range(ranks)]
    now = start
    for _ in range(steps):
        for rank, own in enumerate(records):
            own += _compute(now, step_ns, fault(rank, (now - start) / SECOND), dice)
        arrivals = [own[-1]["start"] + own[-1]["duration"] for own in records]
        now = max(arrivals) + step_ns // 10
        for own, arrival in zip(records, arrivals, strict=True):
            own.append({"name": "ncclAllReduce", "start": arrival, "duration": now - arrival})
    return [[{**record, "device": 0, "stream": 7} for record in own] for own in records]


def gpu(number: int) -> Record:
    return {"ordinal": 0, "index": number % 8, "uuid": f"GPU-{number}", "name": "H100"}


def store_job(daemon: Any, job: str, records: list[list[Record]], first_gpu: int = 0) -> None:
    for rank, own in enumerate(records):
        store(daemon, own, [gpu(first_gpu + rank)], job=job, rank=rank, imported=True)


def only(ranks: set[int], **factors: float) -> Fault:
    return lambda rank, _: factors if rank in ranks else {}


def pause(from_ns: int, until_ns: int) -> list[Record]:
    return [
        {"state": common.STATE_PAUSED, "time_ns": from_ns},
        {"state": common.STATE_TRACING, "time_ns": until_ns},
    ]
