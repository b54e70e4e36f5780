"""Turning measurements into verdicts. Nothing here runs anything."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import Enum
from typing import Any

MIB = 1 << 20
SECOND_NS = 10**9
# The library's buffer may fill to its cap of 32 MiB.
ALLOWED_GROWTH_BYTES = 40 * MIB

# Student's t for a two-sided 95% interval, from 1 degree of freedom.
T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179)


class Verdict(Enum):
    PASS = "pass"
    FAIL = "FAIL"
    UNSURE = "unsure"  # the target lies inside the confidence interval
    NOTE = "note"  # a finding with no right answer
    SKIPPED = "skipped"  # the machine lacks what it needs
    NOT_RUN = "not run"  # too little time was left for it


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


def instant_ns(text: str) -> int:
    """Reads a time as kprofctl's JSON gives it, such as 2026-01-02T03:04:05.000000006Z."""
    second, _, fraction = text.removesuffix("Z").partition(".")
    whole = datetime.fromisoformat(second).replace(tzinfo=timezone.utc).timestamp()
    return int(whole) * SECOND_NS + int(fraction.ljust(9, "0"))


def edges_ns(gap: Mapping[str, Any]) -> tuple[int, int]:
    """A gap with no known start has always been, and one with no end lasts for ever."""
    from_ns = instant_ns(gap["from"]) if gap["from"] else 0
    return from_ns, instant_ns(gap["to"]) if gap["to"] else 1 << 63


@dataclass(frozen=True)
class Expected:
    """What coverage and status should say of a program that has ended."""

    state: str = "finished"
    gaps: tuple[str, ...] = ()  # the state of each, in order
    invalid: int = 0  # at most


WHOLE = Expected()


def gaps_of(answer: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Coverage's gaps in order, without each silence that records follow: the GPU was idle."""
    ends_ns = [instant_ns(source["last"]) for source in answer["status"] if source["last"]]
    last_ns = max(ends_ns, default=0)
    gaps = answer["coverage"]["gaps"]
    return [gap for gap in gaps if gap["state"] != "silent" or edges_ns(gap)[0] >= last_ns]


def coverage_problems(answer: Mapping[str, Any], expected: Expected = WHOLE) -> list[str]:
    """Judges the coverage and the sources' states in an answer of `Lab.query`."""
    coverage, sources = answer["coverage"], answer["status"]
    if not sources:
        return ["no program reported to the daemon"]
    problems = []
    gaps = gaps_of(answer)
    if tuple(gap["state"] for gap in gaps) != expected.gaps:
        seen = ", ".join(f"{gap['state']} ({gap['reason']})" for gap in gaps)
        problems.append(f"gaps: {seen or 'none'}; expected: {', '.join(expected.gaps) or 'none'}")
    if coverage["dropped"]:
        problems.append(f"{coverage['dropped']:,} records dropped")
    if coverage["invalid"] > expected.invalid:
        problems.append(f"{coverage['invalid']:,} records invalid")
    for source in sources:
        if source["state"] != expected.state:
            problems.append(f"the source is {source['state']}, not {expected.state}")
        if source["reason"] and "stood down" not in expected.gaps:
            problems.append(f"the source stopped tracing: {source['reason']}")
    if bool(coverage["incomplete"]) != (expected.state == "incomplete"):
        problems.append(f"coverage counts {coverage['incomplete']} incomplete sources")
    return problems


def covered(row: Row, answer: Mapping[str, Any], expected: Expected = WHOLE) -> Row:
    """Fails the row, whatever its own verdict, if coverage or a state is not as expected."""
    problems = coverage_problems(answer, expected)
    if not problems:
        return row
    if row.verdict is Verdict.FAIL:
        problems.insert(0, row.detail)
    return decide(row.subject, problems, "")


def exact_counts(
    subject: str, answer: Mapping[str, Any], wanted: Mapping[str, int], expected: Expected = WHOLE
) -> Row:
    problems = count_problems(counts_of(answer), wanted)
    if problems and not answer["rows"]:
        problems = [" ".join(["nothing was stored.", *answer["coverage"]["warnings"]])]
    row = decide(subject, problems, f"{sum(wanted.values()):,} in all, {len(wanted)} distinct")
    return covered(row, answer, expected)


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


def flat_cpu(subject: str, samples_ns: Sequence[int]) -> Row:
    """The samples are the CPU times of ten equal parts of a run. The first part warms up.

    The last three may take 1.5 times as long as the three after it, plus 50 ms for a coarse clock.
    """
    early_ns, late_ns = statistics.median(samples_ns[1:4]), statistics.median(samples_ns[-3:])
    detail = f"a tenth took {early_ns / 1e6:.0f} ms early on, and {late_ns / 1e6:.0f} ms at the end"
    return decide(subject, [detail] if late_ns > 1.5 * early_ns + 50e6 else [], detail)


@dataclass(frozen=True)
class Interval:
    """A mean and the half width of its 95% confidence interval."""

    mean: float
    margin: float
    samples: int

    def text(self, unit: str) -> str:
        return f"{self.mean:+.2f} +/- {self.margin:.2f}{unit}"


def _t_95(freedom: int) -> float:
    """Past the table, the series is at most 0.003 too high."""
    if freedom <= len(T_95):
        return T_95[freedom - 1]
    return 1.96 + 2.4 / freedom + 3 / freedom**2


def interval(samples: Sequence[float]) -> Interval:
    count = len(samples)
    if count < 2:
        return Interval(samples[0], math.inf, count)
    t = _t_95(count - 1)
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


def _rounds_for_margin(measured: Interval, margin: float) -> int:
    deviation = measured.margin * measured.samples**0.5 / _t_95(measured.samples - 1)
    # No t is below 1.96, so the answer is a few rounds above this.
    rounds = max(2, math.ceil((1.96 * deviation / margin) ** 2))
    while _t_95(rounds - 1) * deviation / rounds**0.5 > margin:
        rounds += 1
    return rounds


def against_target(subject: str, measured: Interval, target: float, detail: str) -> Row:
    """An unsure row says how many rounds would bring the margin down to half of the target."""
    verdict = at_most(measured, target)
    if verdict is not Verdict.UNSURE:
        return Row(subject, verdict, detail)
    if measured.margin <= target / 2:
        return Row(subject, verdict, f"{detail}. It is too close to the target to tell")
    detail += ". These rounds cannot resolve the target"
    if math.isfinite(measured.margin):
        rounds = _rounds_for_margin(measured, target / 2)
        detail += f": a margin of {target / 2:g} would take about {rounds:,}"
    return Row(subject, verdict, detail)
