"""The two tables: costs beside their targets, and growth at ten times the size."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from kprofbench.lab import Usage


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def at_most(value: float, target: float) -> str:
    return "met" if value <= target else f"**missed**: {_percent(value / target - 1)} over"


def at_least(value: float, target: float) -> str:
    return "met" if value >= target else f"**missed**: {_percent(1 - value / target)} short"


def median_usage(usages: Iterable[Usage]) -> Usage:
    seconds, peaks = zip(*((usage.seconds, usage.peak_bytes) for usage in usages), strict=True)
    return Usage(median(seconds), median(peaks))


def _table(rows: list[list[str]], *headings: str) -> str:
    lines = [f"| {' | '.join(cells)} |\n" for cells in (headings, *rows)]
    return "".join(["\n", lines[0], "|---" * len(headings), "|\n", *lines[1:]]) if rows else ""


@dataclass
class Report:
    # Tiny sizes say nothing about the targets.
    judging: bool
    costs: list[list[str]] = field(default_factory=list)
    growths: list[list[str]] = field(default_factory=list)

    def cost(
        self, what: str, kprof: str, beside: str = "", target: str = "", verdict: str = ""
    ) -> None:
        self.costs.append([what, kprof, beside, target, verdict if self.judging else ""])

    def growth(self, what: str, tenfold: str, small: Usage, large: Usage) -> None:
        time, memory = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
        self.growths.append(
            [
                what,
                tenfold,
                f"{time:.1f} times",
                f"{memory:.1f} times, to {large.peak_bytes / 1e6:.0f} MB",
                at_most(max(time, memory), 10) if self.judging else "",
            ]
        )

    def markdown(self) -> str:
        costs = _table(self.costs, "What", "kprof", "Beside", "Target", "Verdict")
        growths = _table(self.growths, "What", "Ten times the", "Time", "Memory", "At most 10")
        return (costs + growths).rstrip()
