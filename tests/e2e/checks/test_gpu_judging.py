"""How the GPU check judges what it measures, and how it keeps to its time."""

# Sanitizers: none

import io
import math
import random
import re
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
from harness import ROOT, wait_for

sys.path.insert(0, str(ROOT / "tests/gpu"))
from gpucheck import (  # noqa: E402
    cuda_checks,
    groups,
    judge,
    library_checks,
    long_checks,
    main,
    overhead,
    questions,
    sharing_checks,
)
from gpucheck.judge import MIB, Expected, Interval, Row, Verdict  # noqa: E402
from gpucheck.lab import Broken, Lab, Outcome  # noqa: E402
from gpucheck.sharing_checks import TORCH, TORCH_CPU  # noqa: E402

MS = 1_000_000


def instant(ms):
    return f"{datetime.fromtimestamp(ms // 1000, timezone.utc):%FT%T}.{ms % 1000:03}000000Z"


def gap(from_ms, to_ms, state="stood down", reason="another profiler is running"):
    edges = {"from": from_ms and instant(from_ms), "to": to_ms and instant(to_ms)}
    return {**edges, "state": state, "reason": reason}


def answer(counts, state="finished", reason=None, **coverage):
    """What `Lab.query` gives for one source, whose last record ends after 20 s."""
    whole = {"dropped": 0, "invalid": 0, "incomplete": 0, "warnings": [], "gaps": []}
    return {
        "rows": [{"name": name, "count": count} for name, count in counts.items()],
        "coverage": {**whole, **coverage},
        "status": [{"state": state, "reason": reason, "last": instant(20_000)}],
    }


def assert_fails(row, complaint):
    assert row.verdict is Verdict.FAIL and complaint in row.detail, row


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


@pytest.mark.parametrize("verdict", [Verdict.PASS, Verdict.NOTE, Verdict.FAIL])
@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (answer({}, dropped=1), "1 records dropped"),
        (answer({}, invalid=1), "1 records invalid"),
        (answer({}, incomplete=1), "coverage counts 1 incomplete"),
        (answer({}, state="incomplete"), "is incomplete, not finished"),
        (answer({}, reason="no CUPTI"), "stopped tracing: no CUPTI"),
        (answer({}, gaps=[gap(None, 2000)]), "gaps: stood down (another profiler"),
        (answer({}, gaps=[gap(20_100, 30_000, "silent")]), "gaps: silent"),
        ({**answer({}), "status": []}, "no program reported"),
    ],
)
def test_any_row_fails_on_its_coverage_or_state(given, complaint, verdict):
    assert_fails(judge.covered(Row("s", verdict, ""), given), complaint)


def test_a_silence_that_records_follow_is_an_idle_gpu():
    row = Row("s", Verdict.PASS, "")
    assert judge.covered(row, answer({}, gaps=[gap(1000, 9000, "silent")])) == row


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (Expected(gaps=("paused",)), answer({}, gaps=[gap(1, 2, "paused")]), answer({})),
        (Expected("incomplete"), answer({}, "incomplete", incomplete=1), answer({}, "incomplete")),
        (Expected(invalid=1), answer({}, invalid=1), answer({}, invalid=2)),
    ],
)
def test_coverage_has_to_show_what_a_check_brings_about(expected, right, wrong):
    assert judge.coverage_problems(right, expected) == []
    assert len(judge.coverage_problems(wrong, expected)) == 1


def test_a_changed_status_or_output_is_a_problem():
    plain = Outcome(3, "out", "", 1)
    assert cuda_checks.change_problems(plain, Outcome(3, "out", "", 2)) == []
    for changed in Outcome(99, "out", "", 1), Outcome(3, "", "", 1), Outcome(3, "out", "no", 1):
        assert len(cuda_checks.change_problems(plain, changed)) == 1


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


def test_cpu_use_may_settle_and_jump_once_but_not_climb():
    steady = [9000 * MS] + [1000 * MS] * 8 + [3000 * MS]
    assert judge.flat_cpu("s", steady).verdict is Verdict.PASS
    climbing = [(1000 + 150 * tenth) * MS for tenth in range(10)]
    assert_fails(judge.flat_cpu("s", climbing), "1300 ms early on, and 2200 ms at the end")


def test_a_graph_leak_fails_unless_kprof_stops_and_names_it():
    reason = "CUPTI is out of device buffers"
    told = answer({"empty()": 60}, reason=reason, invalid=9, gaps=[gap(9, None, reason=reason)])
    assert long_checks.stored_or_reported(told, 100).verdict is Verdict.NOTE
    assert long_checks.stored_or_reported(answer({"empty()": 100}), 100).verdict is Verdict.PASS
    for untold in answer({"empty()": 60}, invalid=40), answer({"empty()": 60}, gaps=[gap(9, None)]):
        assert_fails(long_checks.stored_or_reported(untold, 100), "60 launches, not 100")


def test_the_graph_leak_is_tried_with_the_pool_of_the_library():
    sources = "".join(
        path.read_text() for path in (ROOT / "client-lib/tracers/cupti").glob("*.[ch]")
    )
    limits = re.findall(r"#define \w*DEVICE_BUFFER_LIMIT (\d+)", sources)
    assert limits == [str(long_checks.POOL_LIMIT)]


def nccl_rows(sums=(1.0, 1.0, 1.0), kernels=300, starts=3, **coverage):
    ranges = {"ncclCommInitRankConfig": starts, "ncclAllReduce": 300, "ncclGroupEnd": 7}
    printed = {"sums": list(sums), "nccl": "2.28.9"}
    answers = answer({"at::spin_kernel(long)": kernels}), answer(ranges, **coverage)
    return list(library_checks.nccl_rows(printed, *answers))


def test_nccl_has_to_sum_rightly_and_have_its_ranges_closed():
    assert [row.verdict for row in nccl_rows()] == [Verdict.PASS] * 2
    assert_fails(nccl_rows(sums=(1.0, 0.0, 1.0))[0], "summed to [1.0, 0.0, 1.0]")
    assert_fails(nccl_rows(kernels=299)[0], "299 launches, not 300")
    assert_fails(nccl_rows(starts=0)[1], "0 launches, not 3, of ncclCommInitRank")
    assert_fails(nccl_rows(invalid=3)[1], "3 records invalid")


def test_cupy_and_torch_have_to_be_traced_by_one_cupti():
    both, one = answer({"from_cupy": 100, "spin_kernel(long)": 100}), {"cupti": ["a"]}
    assert library_checks.cupy_row(one, both).verdict is Verdict.PASS
    assert_fails(library_checks.cupy_row({"cupti": ["a", "b"]}, both), "copies of CUPTI")
    assert_fails(library_checks.cupy_row(one, answer({"from_cupy": 100})), "of spin_kernel")


def timeline(counts=None, total_ns=1000):
    """A batch of 2 markers each second for 20 s, and profiles from 3 to 5 s and from 11 to 13 s."""
    seen = {"counts": {"spin_kernel": 4, "gemm": 2} if counts is None else counts}
    return {
        "markers_per_batch": 2,
        "markers_per_profile": 4,
        "batches": [(ms * MS, (ms + 10) * MS) for ms in range(500, 20_000, 1000)],
        "profiles": [
            {"start_ns": ms * MS, "stop_ns": (ms + 2000) * MS, "total_ns": total_ns, **seen}
            for ms in (3000, 11_000)
        ],
    }


GAPS = [gap(3010, 6200), gap(11_010, 14_900)]
# The batches outside those gaps.
TRACED_MS = [ms for ms in range(500, 20_000, 1000) if not (3000 < ms < 6200 or 11e3 < ms < 14_900)]


@pytest.mark.parametrize(
    ("beside", "complaint"),
    [
        (timeline({"spin_kernel": 4, "gemm": 1}), "1 launches, not 2, of gemm"),
        (timeline({}), "0 launches, not 2"),
        (timeline(total_ns=2500), "the kernels took"),
    ],
)
def test_a_profile_has_to_be_as_it_is_without_kprof(beside, complaint):
    assert sharing_checks.profile_problems(TORCH, timeline(), timeline(total_ns=1100)) == []
    assert complaint in sharing_checks.profile_problems(TORCH, timeline(), beside)[0]


@pytest.mark.parametrize(
    ("profiler", "counts"), [(TORCH, {"spin_kernel": 3}), (TORCH, {"gemm": 4}), (TORCH_CPU, {})]
)
def test_a_profile_that_is_short_without_kprof_is_no_baseline(profiler, counts):
    sharing_checks.check_baseline(profiler, timeline())
    with pytest.raises(Broken, match="without kprof"):
        sharing_checks.check_baseline(profiler, timeline(counts))


def test_each_profile_has_a_gap_unless_it_can_leave_cupti_alone():
    row = sharing_checks.gap_row(TORCH, timeline(), answer({}, gaps=GAPS))
    assert row.verdict is Verdict.PASS
    assert row.detail == "they end +1.20 s and +1.90 s after their profiles"
    assert sharing_checks.gap_row(TORCH_CPU, timeline(), answer({})).verdict is Verdict.PASS
    assert_fails(sharing_checks.gap_row(TORCH, timeline(), answer({})), "profile 1 has 0 gaps")


@pytest.mark.parametrize("profiler", [TORCH, TORCH_CPU])
@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (answer({}, gaps=[GAPS[0], gap(11_010, 15_001)]), "+2.00 s after profile 2"),
        (answer({}, gaps=[gap(3010, None)]), "after profile 1"),
        (answer({}, gaps=[*GAPS, gap(17_000, 17_100)]), "outside the profiles: 1"),
        (answer({}, gaps=[gap(2000, 6200), GAPS[1]]), "outside the profiles: 1"),
        (answer({}, gaps=[GAPS[0], gap(11_010, 14_000, reason="no driver")]), "no driver"),
        (answer({}, reason="for good", gaps=GAPS), "it stood down: for good"),
    ],
)
def test_a_gap_may_not_be_late_early_or_unexplained(profiler, given, complaint):
    assert_fails(sharing_checks.gap_row(profiler, timeline(), given), complaint)


def figure_row(batches_ms, gaps=GAPS, later_ns=100, count_error=0, total_error=0):
    records = [
        {"start": instant(ms + offset), "duration_ns": later_ns if ms > 3000 else 100}
        for ms in batches_ms
        for offset in (1, 2)
    ]
    given = answer({"spin_kernel": len(records) + count_error}, gaps=gaps)
    given["rows"][0]["total_ns"] = sum(record["duration_ns"] for record in records) + total_error
    return sharing_checks.figure_row(timeline(), given, records)


def test_kernels_may_be_missing_inside_a_gap():
    for batches_ms in TRACED_MS, [*TRACED_MS, 3500]:
        row = figure_row(batches_ms)
        assert (row.verdict, row.detail) == (Verdict.PASS, "all 26 kernels, at their times")


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"batches_ms": [ms for ms in TRACED_MS if ms != 6500]}, "batch 6 has 0 of 2"),
        ({"batches_ms": [*TRACED_MS, 6500]}, "batch 6 has 4 of 2"),
        ({"batches_ms": [*TRACED_MS, 3500, 3500]}, "batch 3 has 4 of 2"),
        ({"batches_ms": [ms + 20 * (ms > 3000) for ms in TRACED_MS]}, "20 kernels have a time"),
        ({"gaps": GAPS[:1]}, "batch 11 has 0 of 2"),
        ({"gaps": [gap(3010, None)], "batches_ms": TRACED_MS[:3]}, "and after: [6, 0, 0]"),
        ({"later_ns": 210}, "before, between and after: [100, 210, 210]"),
        ({"count_error": 1}, "query gives 27 kernels"),
        ({"total_error": 1}, "in 2601 ns"),
    ],
)
def test_outside_the_gaps_each_kernel_has_to_be_there_once_and_rightly_timed(changes, complaint):
    assert_fails(figure_row(**{"batches_ms": TRACED_MS, **changes}), complaint)


def test_memory_after_a_profile_has_to_be_flat_while_kprof_traces():
    flat, stored = {"host_bytes": [MIB] * 10}, answer({"k": TORCH.flood})
    assert sharing_checks.memory_row(flat, stored, TORCH.flood).verdict is Verdict.PASS
    assert_fails(sharing_checks.memory_row(flat, answer({}), TORCH.flood), "0 of 600,000")
    for profiler in TORCH, TORCH_CPU, sharing_checks.JAX, sharing_checks.PROTON:
        # Kineto kept this much of kprof's buffers.
        tenth_bytes = 84 * MIB * profiler.flood // 400_000 // 10
        leaking = {"host_bytes": [tenth * tenth_bytes for tenth in range(10)]}
        assert_fails(sharing_checks.memory_row(leaking, stored, TORCH.flood), "grew by")


@pytest.mark.parametrize("count", [2, 3, 6, 12, 40])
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


def test_an_unsure_row_says_whether_more_rounds_would_help_and_is_no_success():
    noisy = judge.against_target("s", judge.interval([-0.5, 0.5] * 10), 0.1, "figure")
    assert noisy.verdict is Verdict.UNSURE and main.exit_status([noisy]) == 3
    rounds = int(re.search(r"cannot resolve the target: .* about (\d+)$", noisy.detail)[1])
    deviation = (5 / 19) ** 0.5
    again = judge.interval([-deviation, deviation] * (rounds // 2))
    assert again.margin == pytest.approx(0.05, rel=0.01)
    assert "too close" in judge.against_target("s", Interval(0.1, 0.02, 40), 0.1, "").detail
    assert "cannot resolve" in judge.against_target("s", judge.interval([0.0]), 0.1, "").detail
    assert judge.against_target("s", Interval(0, 0.09, 40), 0.1, "figure").detail == "figure"


@pytest.mark.parametrize(
    ("times", "finding"),
    [([99, 99.1, 99], "1024 KiB, 50 ms looks fastest"), ([95, 103, 99], "no setting is faster")],
)
def test_the_sweep_names_a_setting_only_if_it_is_faster_by_more_than_its_margin(times, finding):
    runs = {mode: [{"replay_ns": 100}] * 3 for mode in ("bare", "kprof", *overhead.SETTINGS)}
    runs["1024 KiB, 50 ms"] = [{"replay_ns": time_ns} for time_ns in times]
    runs["32 KiB, 50 ms"] = [{"replay_ns": 101}] * 3
    assert list(overhead.sweep_rows(runs))[-1].detail.startswith(finding)


def test_overhead_is_paired_by_round_so_that_drift_cancels():
    factors = {"none": 1, "bare": 1.002, "kprof": 1.008}
    runs = {mode: [{"ns": f * base} for base in (1e6, 2e6, 3e6)] for mode, f in factors.items()}
    total, own = overhead.slowdown_rows("s", runs, "ns", 1)
    assert (total.verdict, own.verdict) == (Verdict.PASS, Verdict.FAIL)
    assert total.detail.startswith("+0.80 +/- 0.00% of 2.000 ms, n=3")
    assert own.detail == "+0.60 +/- 0.00 points (at most 0.1); bare client +0.20 +/- 0.00%"


@pytest.mark.parametrize(
    "modes", [overhead.MODES, overhead.GRAPH_TRACE_MODES, [*overhead.SETTINGS]]
)
def test_each_mode_takes_each_place_equally_often(modes):
    places = [sorted(place) for place in zip(*overhead.orders(modes), strict=True)]
    assert places == [sorted(modes * 2)] * len(modes)


def test_a_round_in_which_kprof_traced_too_little_does_not_count():
    assert overhead.round_problems(answer({"k": 5}), 5) == []
    assert overhead.round_problems(answer({"k": 4}), 5) == ["it has 4"]
    assert overhead.round_problems(answer({}), None) == ["it has 0"]
    assert overhead.round_problems(answer({"k": 5}, gaps=[gap(9, None)]), None)


def test_the_cost_of_graph_trace_is_given_only_if_graphs_were_traced():
    runs = {"none": [{"replay_ns": 100}] * 2, "graph-trace": [{"replay_ns": 101, "graphs": 9}] * 2}
    assert overhead.graph_trace_row(runs).detail == "+1.00 +/- 0.00%"
    runs["graph-trace"][1] = {"replay_ns": 101, "graphs": 0}
    assert overhead.graph_trace_row(runs).verdict is Verdict.SKIPPED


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


@pytest.mark.parametrize("group", groups.GROUPS)
def test_each_group_fits_in_ten_minutes(group):
    assert groups.limit_seconds(group) < main.TOTAL_SECONDS < 10 * 60


def test_the_costs_and_the_sweep_fit_in_25_minutes():
    assert sum(map(groups.limit_seconds, ["graph-cost", "training-cost", "tuning"])) <= 25 * 60


def test_groups_and_checks_are_chosen_by_name():
    chosen = [check.name for check in groups.select(["long-run", "graph", "soak"])]
    assert chosen == ["compile", "graph", "soak", "graph-leak"]
    names = [*groups.GROUPS, *(check.name for check in groups.select([]))]
    assert len(set(names)) == len(names)


def test_a_check_that_gets_no_turn_or_lacks_a_package_does_not_pass(folder):
    def works(lab):
        yield Row("works", Verdict.PASS, "")

    def lacks(lab):
        lab.script("model.py", ["json", "kprof_absent"])
        yield from works(lab)

    checks = [groups.Check("long", works, 61), groups.Check("lacks", lacks, 1)]
    checks.append(groups.Check("short", works, 1))
    lab = Lab(folder, None, None, None, folder, io.StringIO(), quick=True)
    rows = list(main.run_checks(checks, lab, time.monotonic() + 60))
    assert [row.verdict.value for row in rows] == ["not run", "skipped", "pass"]
    assert rows[1].detail.startswith("kprof_absent is not installed")
    assert [main.exit_status(rows), main.exit_status(rows[1:])] == [3, 0]
    assert main.exit_status([*rows, Row("s", Verdict.FAIL, "")]) == 1


def test_a_check_that_hangs_or_breaks_stops_no_other(folder):
    def hangs(lab):
        yield Row("first half", Verdict.PASS, "")
        lab.run(["sh", "-c", "sleep 600 & echo $! > child; wait"])

    def breaks(lab):
        yield {}["row"]

    def works(lab):
        yield Row("last", Verdict.PASS, lab.run(["echo", "fine"]).stdout)

    checks = [groups.Check("hangs", hangs, 2)]
    checks += [groups.Check(run.__name__, run, 60) for run in (breaks, works)]
    lab = Lab(folder, None, None, None, folder, io.StringIO(), quick=True)
    rows = list(main.run_checks(checks, lab, time.monotonic() + 600))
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
