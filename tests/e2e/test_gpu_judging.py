"""How the GPU check judges what it measures, and how it keeps to its time."""

# Sanitizers: none

import io
import math
import random
import sys
import time
from pathlib import Path

import pytest
from harness import ROOT, wait_for

sys.path.insert(0, str(ROOT / "tests/gpu"))
from gpucheck import judge, main, overhead, questions  # noqa: E402
from gpucheck.judge import MIB, Interval, Row, Verdict  # noqa: E402
from gpucheck.lab import Lab  # noqa: E402


def answer(counts, dropped=0, invalid=0, warnings=()):
    rows = [{"name": name, "count": count} for name, count in counts.items()]
    return {
        "rows": rows,
        "coverage": {"dropped": dropped, "invalid": invalid, "warnings": warnings},
    }


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (answer({"a": 2, "b": 2}), "2 launches, not 3, of b"),
        (answer({"a": 2}), "0 launches, not 3, of b"),
        (answer({"a": 2, "b": 3, "c": 1}), "1 launches, not 0, of c"),
        (answer({"a": 2, "b": 3}, dropped=5), "5 records dropped"),
        (answer({"a": 2, "b": 3}, invalid=1), "1 records invalid"),
        (answer({}, warnings=["No CUPTI."]), "nothing was stored. No CUPTI."),
    ],
)
def test_counts_fail_on_any_difference_or_loss(given, complaint):
    assert judge.exact_counts("s", given, {"a": 2, "b": 3}) == Row("s", Verdict.FAIL, complaint)


def test_equal_counts_pass_unless_both_sides_are_empty():
    assert judge.exact_counts("s", answer({"a": 2}), {"a": 2}).verdict is Verdict.PASS
    assert judge.exact_counts("s", answer({}), {}).verdict is Verdict.FAIL


@pytest.mark.parametrize(
    ("traced_us", "events_us", "verdict"),
    [
        (101, 105, Verdict.PASS),
        (10_000, 9950, Verdict.PASS),
        (0, 105, Verdict.FAIL),
        (110, 105, Verdict.FAIL),
        (9800, 10_000, Verdict.FAIL),
    ],
)
def test_a_duration_may_be_a_little_shorter_than_its_events(traced_us, events_us, verdict):
    assert judge.duration("s", 1000 * traced_us, 1000 * events_us).verdict is verdict


def test_memory_may_settle_but_not_climb():
    assert judge.flat_memory("s", [0, 99 * MIB] + [100 * MIB] * 8, 8 * MIB).verdict is Verdict.PASS
    assert judge.flat_memory("s", [2 * i * MIB for i in range(10)], 8 * MIB).verdict is Verdict.FAIL


@pytest.mark.parametrize("count", [2, 3, 6, 12])
def test_an_interval_holds_the_true_mean_95_times_in_100(count):
    generator = random.Random(count)
    tries = [judge.interval([generator.gauss(5, 2) for _ in range(count)]) for _ in range(3000)]
    assert sum(abs(t.mean - 5) <= t.margin for t in tries) / 3000 == pytest.approx(0.95, abs=0.015)


def test_a_target_inside_the_interval_is_neither_met_nor_missed():
    assert judge.at_most(Interval(0.5, 0.4, 6), 1) is Verdict.PASS
    assert judge.at_most(Interval(0.5, 0.6, 6), 1) is Verdict.UNSURE
    assert judge.at_most(Interval(1.5, 0.6, 6), 1) is Verdict.UNSURE
    assert judge.at_most(Interval(1.5, 0.4, 6), 1) is Verdict.FAIL
    assert judge.interval([0.0]).margin == math.inf


def test_overhead_is_paired_by_round_so_that_drift_cancels():
    factors = {"none": 1, "bare": 1.002, "kprof": 1.008}
    runs = {mode: [{"ns": f * base} for base in (1e6, 2e6, 3e6)] for mode, f in factors.items()}
    total, own = overhead.slowdown_rows("s", runs, "ns", 1)
    assert (total.verdict, own.verdict) == (Verdict.PASS, Verdict.FAIL)
    assert total.detail.startswith("+0.80 +/- 0.00% of 2.000 ms, n=3")
    assert own.detail == "+0.60 +/- 0.00 points (at most 0.3); bare client +0.20 +/- 0.00%"


def test_each_mode_takes_each_place_equally_often():
    for place in zip(*overhead.ORDERS, strict=True):
        assert sorted(place) == sorted(["none", "bare", "kprof"] * 2)


@pytest.mark.parametrize(
    ("at_cue", "untimed", "named", "started", "finding"),
    [
        (0, 0, 0, 0, "it delivers no record of the kernel"),
        (1, 0, 0, 0, "it waits for the kernel to end"),
        (1, 1, 0, 0, "it gives no name, without a start time"),
        (1, 1, 1, 1, "it names it, with a start time"),
    ],
)
def test_each_outcome_of_a_forced_flush_has_its_words(at_cue, untimed, named, started, finding):
    keys = ("kernels_at_cue", "untimed", "unfinished_named", "unfinished_started")
    seen = dict(zip(keys, (at_cue, untimed, named, started), strict=True))
    assert questions.describe_forced_flush(seen) == finding


def test_the_checks_fit_in_eight_minutes():
    assert sum(check.reserved_seconds for check in main.CHECKS) < main.TOTAL_SECONDS < 8 * 60


def test_a_check_that_hangs_or_breaks_stops_no_other(folder):
    def hangs(lab):
        yield Row("first half", Verdict.PASS, "")
        lab.run(["sh", "-c", "sleep 600 & echo $! > child; wait"])

    def breaks(lab):
        yield {}["row"]

    def works(lab):
        yield Row("last", Verdict.PASS, lab.run(["echo", "fine"]).stdout)

    # The first would take all the time there is, but for what the last has reserved.
    checks = [main.Check(run.__name__, run, 600, 0) for run in (hangs, breaks)]
    checks.append(main.Check("works", works, 600, 60))
    lab = Lab(folder, None, None, None, folder, io.StringIO(), quick=True)
    rows = list(main.run_checks(checks, lab, time.monotonic() + 62))
    assert [(row.subject, row.verdict.value) for row in rows] == [
        ("first half", "pass"),
        ("hangs", "FAIL"),
        ("breaks", "FAIL"),
        ("last", "pass"),
    ]
    assert "had not ended" in rows[1].detail

    child = int((folder / "child").read_text())

    def child_is_gone():
        try:
            return ") Z " in Path(f"/proc/{child}/stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_for(child_is_gone, "the hung command's child to end")
