"""Runs a measurement with this build and with release 0.1.0 in turns, and reports the ratio.

The release's daemon, kprofctl and library run together. The programs that make the load are this
build's for both, so that only the product differs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median
from typing import Concatenate, Generic, ParamSpec, TypeVar

from kprofbench import release
from kprofbench.lab import Broken, Lab, Process, check
from kprofbench.report import Report, at_most

ALLOWED_RATIO = 1.1

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Turns(Generic[Result]):
    """The results of each round."""

    new: list[Result]
    old: list[Result]

    def report(
        self, report: Report, what: str, figure: Callable[[Result], float], form: str
    ) -> None:
        """Adds a row for a figure of which less is better. `form` is for str.format."""
        new, old = list(map(figure, self.new)), list(map(figure, self.old))
        ratios = [ours / theirs for ours, theirs in zip(new, old, strict=True)]
        ratio = median(ratios)
        spread = f" (rounds: {min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
        report.cost(
            what,
            f"{form.format(median(new))}: {ratio:.2f} times{spread}",
            f"0.1.0: {form.format(median(old))}",
            f"{ALLOWED_RATIO} times",
            at_most(ratio, ALLOWED_RATIO),
        )


def _with_release(lab: Lab) -> Lab:
    # A quick run judges nothing, so it shares the tests' build.
    build = release.build_for_tests if lab.quick else release.build_for_timing
    try:
        old = build(lab.build)
    except release.NoHistory as reason:
        raise Broken(str(reason)) from None
    # A linker that writes RPATH in place of RUNPATH would have this build measured twice.
    folder = str(release.library_folder(old))
    loaded = Process("ldd", lab.program("job"), env={"LD_LIBRARY_PATH": folder}).finish().output
    check(f"{folder}/libkprof.so" in loaded, "the programs do not load the library of 0.1.0")
    return replace(lab, release=old)


def in_turns(
    lab: Lab,
    rounds: int,
    measure: Callable[Concatenate[Lab, Arguments], Result],
    *arguments: Arguments.args,
    **options: Arguments.kwargs,
) -> Turns[Result]:
    """Calls `measure` with each version in each round. They take turns in going first."""
    turns: Turns[Result] = Turns([], [])
    sides = [(lab, turns.new), (_with_release(lab), turns.old)]
    for _ in lab.rounds(rounds):
        sides.reverse()
        for side, results in sides:
            results.append(measure(side, *arguments, **options))
    return turns
