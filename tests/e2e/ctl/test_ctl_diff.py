"""kprofctl diff finds what changed between two runs, and nothing else."""

# Sanitizers: address

import csv
import io
import random
from collections import defaultdict

import pytest
from ctl_data import MINUTE, START, Feed
from expected import trace_path
from harness import SANITIZE
from pytest import approx

STEP = {"gemm": [100_000] * 100, "add": [2_000] * 300, "norm": [10_000] * 50, "relu": [500] * 80}


def store(daemon, job, kernels, start=START, model="H100", **identity):
    with Feed(daemon, job=job, model=model, **identity) as feed:
        for name, durations in kernels.items():
            feed.add(name, durations, start=start)


def diff(daemon, *flags, base="job=base", new="job=new", **options):
    return daemon.json("diff", "--base", base, "--new", new, *flags, **options)


def compare(daemon, base, new, *flags, **options):
    store(daemon, "base", base)
    store(daemon, "new", new)
    return diff(daemon, *flags, **options)


def changed(answer):
    rows = answer["rows"]
    return [r["name"] for r in rows if (r["status"], r["calls_status"]) != ("same", "same")]


def import_as_base(daemon, traces, name):
    """Gives the durations of each kernel, the heaviest first."""
    daemon.ctl("import", "--job", "base", trace_path(traces, name))
    kernels = defaultdict(list)
    for row in daemon.rows("trace"):
        kernels[row["name"]].append(row["duration_ns"])
    return dict(sorted(kernels.items(), key=lambda item: -sum(item[1])))


def jittered(kernels, seed, repeats=1, slow=None):
    """Up to 2% for each kernel and 3% for each launch; 8% more for the slow one."""
    draw = random.Random(seed).uniform
    factors = {name: draw(0.98, 1.02) * (1.08 if name == slow else 1) for name in kernels}
    return {
        name: [round(ns * factors[name] * draw(0.97, 1.03)) for ns in durations * repeats]
        for name, durations in kernels.items()
    }


@pytest.mark.parametrize("trace", ["h100_qwen", "v100_dlrm_8rank"])
def test_jitter_flags_nothing_and_a_planted_slowdown_ranks_first(daemon, traces, trace):
    kernels = import_as_base(daemon, traces, trace)
    store(daemon, "jittered", jittered(kernels, "base"))
    for seed in range(1 if SANITIZE else 5):
        store(daemon, f"same{seed}", jittered(kernels, seed, repeats=1 + seed % 2))
        for base in ("job=base", "job=jittered"):
            answer = diff(daemon, "--fail-above", "5%", base=base, new=f"job=same{seed}")
            assert len(answer["rows"]) == len(kernels)
            assert changed(answer) == []

    for place, slow in enumerate(list(kernels)[:2]):
        store(daemon, f"slow{place}", jittered(kernels, place, repeats=3, slow=slow))
        answer = diff(daemon, new=f"job=slow{place}")
        first = answer["rows"][0]
        assert (first["name"], first["status"]) == (slow, "slower")
        assert first["ratio"] == approx(1.08, abs=0.03)
        assert changed(answer) == [slow]


@pytest.mark.parametrize("length", [1, 7])
def test_each_cause_is_told_apart_whatever_the_length(daemon, length):
    base = {**STEP, "copy": [1_000] * 40, "scan": [3_000] * 10, "old": [4_000] * 10}
    new = {**base, "gemm": [110_000] * 100, "add": [2_000] * 600, "norm": [5_000] * 50}
    new["fresh"] = new.pop("old")[:5]
    answer = compare(daemon, base, {name: calls * length for name, calls in new.items()})

    fields = ("name", "status", "calls_status", "ratio", "calls_ratio", "change_ns")
    assert [tuple(row[field] for field in fields) for row in answer["rows"]] == [
        ("gemm", "slower", "same", 1.1, 1, 1_000_000),
        ("add", "same", "more", 1, 2, 600_000),
        ("norm", "faster", "same", 0.5, 1, -250_000),
        ("old", "gone", None, None, None, -40_000),
        ("fresh", "new", None, None, None, 20_000),
        ("copy", "same", "same", 1, 1, 0),
        ("relu", "same", "same", 1, 1, 0),
        ("scan", "same", "same", 1, 1, 0),
    ]
    expected = {
        "change_ns": 1_330_000,
        "change_percent": approx(100 * 1_330_000 / 11_250_000),
        "speed_change_ns": 750_000,
        "calls_change_ns": 600_000,
        "new_change_ns": 20_000,
        "gone_change_ns": -40_000,
        "slowdown_percent": approx(100 * 750_000 / 11_210_000),
        "length_ratio": length,
    }
    assert {key: answer["summary"][key] for key in expected} == expected
    gone = answer["rows"][3]
    assert (gone["base_avg_ns"], gone["new_avg_ns"], gone["new_count"]) == (4_000, None, 0)

    sides = ("diff", "--base", "job=base", "--new", "job=new")
    lines = daemon.ctl(*sides, env=daemon.env(COLUMNS=80)).stdout.splitlines()
    assert lines[0].startswith("Kernel time ")
    assert "12.6ms (+11.8%): speed +750us, calls +600us" in lines[0]
    lines = lines[lines.index("") + 1 :]
    assert lines[1].split()[:5] == ["gemm", "slower", "+1.00ms", "+8.9%", "1.10x"]
    assert lines[2].split()[:4] == ["add", "more", "calls", "+600us"]
    assert max(map(len, lines)) <= 80
    rows = list(csv.DictReader(io.StringIO(daemon.ctl(*sides, "--format", "csv").stdout)))
    assert list(rows[0]) == list(answer["rows"][0])
    assert (rows[2]["change_ns"], rows[3]["ratio"]) == ("-250000", "")


def test_the_gate_judges_speed_alone(daemon):
    store(daemon, "base", STEP)
    store(daemon, "new", {name: [ns * 105 // 100 for ns in calls] for name, calls in STEP.items()})
    store(daemon, "busier", {**STEP, "gemm": STEP["gemm"] * 2, "fresh": [10**7]})
    store(daemon, "other", {"fresh": [1]})
    sides = ("diff", "--base", "job=base", "--new")
    result = daemon.ctl(*sides, "job=new", "--fail-above", "4.9%", "--limit", 1, status=3)
    assert "5.00% slower, which is above 4.9%" in result.stderr
    assert "gemm" in result.stdout
    diff(daemon, "--fail-above", "5%")
    diff(daemon, "--fail-above", "0%", base="job=new", new="job=base")

    (warning,) = diff(daemon, "--fail-above", "0%", new="job=busier")["coverage"]["warnings"]
    assert "32% of the new run's; --fail-above does not judge them" in warning
    for side in ("job=other", "job=mistyped"):
        assert "cannot judge" in daemon.ctl(*sides, side, "--fail-above", "5%", status=1).stderr
    assert "nothing matches --new" in daemon.ctl(*sides, "job=mistyped").stderr


def test_few_calls_need_a_larger_change_and_the_threshold_can_be_set(daemon):
    base = {"once": [1000], "often": [1000] * 200, "slight": [1000] * 200, "zero": [0] * 9}
    new = {"once": [1100], "often": [1060] * 200, "slight": [1030] * 200, "zero": [0] * 9}
    answer = compare(daemon, base, new)
    assert changed(answer) == ["often"]
    assert answer["rows"][-1]["ratio"] is None
    text = daemon.ctl("diff", "--base", "job=base", "--new", "job=new").stdout
    assert "Over 5% slower, but with too few calls to be sure: 1 kernel." in text
    assert changed(diff(daemon, "--threshold", "2%")) == ["often", "slight"]


def matches(answer):
    return sorted(
        (row["matched_by"] or row["status"], row["base_names"], row["new_names"] or [row["name"]])
        for row in answer["rows"]
    )


def test_renumbered_kernels_are_matched_and_it_says_so(daemon):
    base = {"add_3": 100, "add_7": 900, "fusion.1": 50, "mm_1": 10, "mm_2": 30, "relu_0": 7}
    new = {"add_7": 100, "add_11": 900, "fusion.9": 50, "relu_0": 7, "relu_1": 7}
    new |= {"mm_2": 20, "mm_5": 20, "mm_6": 20}
    answer = compare(daemon, *({k: [ns] * 30 for k, ns in side.items()} for side in (base, new)))
    assert matches(answer) == [
        ("name", None, ["relu_0"]),
        ("new", None, ["relu_1"]),
        ("suffix", ["add_3"], ["add_7"]),
        ("suffix", ["add_7"], ["add_11"]),
        ("suffix", ["fusion.1"], ["fusion.9"]),
        ("suffix", ["mm_1", "mm_2"], ["mm_2", "mm_5", "mm_6"]),
    ]
    assert {row["ratio"] for row in answer["rows"]} == {1, None}
    text = daemon.ctl("diff", "--base", "job=base", "--new", "job=new").stdout
    assert "Matched apart from a numeric suffix or a hash: 4 rows." in text


def test_nsights_spelling_meets_pytorchs(daemon, traces):
    daemon.ctl("import", "--job", "base", traces / "h100_qwen.json.gz")
    daemon.ctl("import", "--job", "new", traces / "nsys2026_h100_2gpu.sqlite.gz")
    rows = [row for row in diff(daemon)["rows"] if row["matched_by"]]
    assert {row["matched_by"] for row in rows} == {"spelling"}
    operations = (
        "gpu_kernel_impl_nocast<at::native::BinaryFunctor<float, float, float",
        "vectorized_elementwise_kernel<4, at::native::AUnaryFunctor<float",
        "AUnaryFunctor<long, long, bool",
        "CUDAFunctorOnSelf_add<float>",
        "pow_tensor_scalar_kernel_impl",
        "rsqrt_kernel_cuda",
        "unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda",
        "elementwise_kernel_with_index",
    )
    assert len(rows) == len(operations)
    assert all(any(part in row["base_names"][0] for row in rows) for part in operations)


def test_sides_take_any_filters_and_shared_ones_reach_both(daemon):
    comma = "void f<1, 2>(int, float)"
    for rank, minute, ns in [(0, 0, 100), (0, 1, 200), (1, 0, 1000), (1, 1, 4000)]:
        kernels = {comma: [ns] * 20, "other": [5] * 20}
        store(daemon, "j", kernels, START + minute * MINUTE, rank=rank, labels={"m": f"{minute}"})

    def ratios(*flags, **sides):
        return [row["ratio"] for row in diff(daemon, *flags, **sides)["rows"]]

    edge = (START + MINUTE) // 10**9
    assert ratios("--rank", 1, base=f"job=j,until={edge}", new=f"since={edge}, job=j") == [4, 1]
    assert ratios("--rank", 0, "--kernel", "f<", base="label=m=0", new="label=m=1") == [2]
    assert ratios("--rank", 0, "--label", "m=0", base="job=j", new="rank=1") == [10, 1]
    assert ratios(base=f"kernel={comma},rank=0", new=f"rank=1,kernel={comma}") == [approx(50 / 3)]


def test_other_gpu_models_and_losses_are_warned_of(daemon):
    store(daemon, "base", STEP, model="A100")
    store(daemon, "twin", STEP, model="A100")
    with Feed(daemon, job="new", model="H100", dropped=12) as feed:
        for name, durations in STEP.items():
            feed.add(name, durations)
    coverage = diff(daemon)["coverage"]
    assert (
        "GPU models differ: the base ran on A100, the new run on H100" in coverage["warnings"][-1]
    )
    assert (coverage["sources"], coverage["dropped"]) == (2, 12)
    assert diff(daemon, new="job=twin")["coverage"]["warnings"] == []


def test_one_off_kernels_do_not_decide_the_length(daemon):
    start_up = {f"init_{letter}": [20_000] * 3 for letter in "abcdefghij"}
    longer = {name: calls * 4 for name, calls in STEP.items()}
    answer = compare(daemon, STEP | start_up, longer | start_up)
    assert (answer["summary"]["length_ratio"], answer["summary"]["change_ns"]) == (4, 0)
    assert changed(answer) == []
    assert diff(daemon, base="job=new", new="job=base")["summary"]["length_ratio"] == 0.25
    text = daemon.ctl("diff", "--base", "job=base", "--new", "job=new").stdout
    assert "taken for one-off work: 10 kernels" in text

    # Two kernels that are called more often are no longer run, however heavy they are.
    store(daemon, "busier", STEP | start_up | {name: STEP[name] * 9 for name in ("gemm", "add")})
    assert changed(diff(daemon, new="job=busier")) == ["gemm", "add"]


def test_runs_that_share_next_to_nothing_are_not_scaled_and_pass_no_gate(daemon):
    answer = compare(daemon, {**STEP, "fill": [900] * 8}, {"other": [5_000] * 99, "fill": [900]})
    assert answer["summary"]["length_ratio"] is None
    assert {row["name"]: row["change_ns"] for row in answer["rows"]}["other"] == 495_000
    assert "nothing is scaled" in answer["coverage"]["warnings"][0]

    renamed = {"gemm_v2" if name == "gemm" else name: calls for name, calls in STEP.items()}
    store(daemon, "renamed", {**renamed, "gemm_v2": [200_000] * 100})
    gate = ("diff", "--base", "job=base", "--new", "job=renamed", "--fail-above", "5%")
    assert "90% of the base's time is in kernels" in daemon.ctl(*gate, status=1).stderr
