"""Turning measurements into verdicts. Nothing here runs anything."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

MIB = 1 << 20

# Student's t for a two-sided 95% interval, from 1 degree of freedom. The last serves all above.
T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179)


class Verdict(Enum):
    PASS = "pass"
    FAIL = "FAIL"
    UNSURE = "unsure"  # the target lies inside the confidence interval
    NOTE = "note"  # a finding with no right answer


@dataclass(frozen=True)
class Row:
    subject: str
    verdict: Verdict
    detail: str


def decide(subject: str, problems: Sequence[str], evidence: str) -> Row:
    if problems:
        more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
        return Row(subject, Verdict.FAIL, "; ".join(problems[:3]) + more)
    return Row(subject, Verdict.PASS, evidence)


def counts_of(answer: Mapping[str, Any]) -> Counter[str]:
    """Launches by name, from the JSON of `kprofctl query`."""
    counts: Counter[str] = Counter()
    for row in answer["rows"]:
        counts[row["name"]] += row["count"]
    return counts


def count_problems(seen: Mapping[str, int], wanted: Mapping[str, int]) -> list[str]:
    if not wanted:
        return ["there is nothing to compare with"]
    return [
        f"{seen.get(name, 0):,} launches, not {wanted.get(name, 0):,}, of {name[:80]}"
        for name in sorted({*seen, *wanted})
        if seen.get(name, 0) != wanted.get(name, 0)
    ]


def loss_problems(answer: Mapping[str, Any]) -> list[str]:
    coverage = answer["coverage"]
    return [f"{coverage[key]:,} records {key}" for key in ("dropped", "invalid") if coverage[key]]


def exact_counts(subject: str, answer: Mapping[str, Any], wanted: Mapping[str, int]) -> Row:
    problems = loss_problems(answer) + count_problems(counts_of(answer), wanted)
    if problems and not answer["rows"]:
        problems = [" ".join(["nothing was stored.", *answer["coverage"]["warnings"]])]
    return decide(subject, problems, f"{sum(wanted.values()):,} in all, {len(wanted)} distinct")


def duration(subject: str, traced_ns: float, events_ns: float) -> Row:
    """Two events also enclose the gaps around the kernel: 1% either way, and up to 15 us more."""
    detail = f"median {traced_ns / 1000:.1f} us; between events {events_ns / 1000:.1f} us"
    close = 0.99 * traced_ns - 1000 <= events_ns <= 1.01 * traced_ns + 15_000
    return decide(subject, [] if close else [detail], detail)


def growth_bytes(samples: Sequence[int]) -> int:
    """How far memory rose above where it stood after the first fifth of a run."""
    settled = max(1, len(samples) // 5)
    return max(samples[settled:]) - max(samples[:settled])


def flat_memory(subject: str, samples: Sequence[int], allowed_bytes: int) -> Row:
    growth = growth_bytes(samples)
    detail = f"grew by {growth / MIB:.1f} MiB (at most {allowed_bytes // MIB})"
    return decide(subject, [detail] if growth > allowed_bytes else [], detail)


@dataclass(frozen=True)
class Interval:
    """A mean and the half width of its 95% confidence interval."""

    mean: float
    margin: float
    samples: int

    def text(self, unit: str) -> str:
        return f"{self.mean:+.2f} +/- {self.margin:.2f}{unit}"


def interval(samples: Sequence[float]) -> Interval:
    count = len(samples)
    if count < 2:
        return Interval(samples[0], math.inf, count)
    t = T_95[min(count - 1, len(T_95)) - 1]
    return Interval(statistics.fmean(samples), t * statistics.stdev(samples) / count**0.5, count)


def percent_above(
    times: Sequence[float], base: Sequence[float], plain: Sequence[float]
) -> Interval:
    """Round by round, how much longer than `base`, in percent of the untraced time."""
    return interval([100 * (t - b) / p for t, b, p in zip(times, base, plain, strict=True)])


def at_most(measured: Interval, target: float) -> Verdict:
    if measured.mean + measured.margin <= target:
        return Verdict.PASS
    return Verdict.FAIL if measured.mean - measured.margin > target else Verdict.UNSURE
