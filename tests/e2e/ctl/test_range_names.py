"""Range names that carry counters, and names that `diff` must pair or keep apart."""

# Sanitizers: address

import pytest
from ctl_data import Feed
from folding import fold, value
from harness import wait_for
from wire import EPOCH, Source

SIDES = ("--base", "job=a", "--new", "job=b")


def ranges(names):
    return [
        {"kind": "range", "name": name, "start": EPOCH + i, "duration": 1}
        for i, name in enumerate(names)
    ]


def counts(daemon, *flags):
    return {row["name"]: row["count"] for row in daemon.rows("query", "--kind", "range", *flags)}


def test_live_ranges_lose_the_counters_of_emit_nvtx(daemon):
    names = [f"aten::mm, seq = {n}, op_id = {n + 5}" for n in range(5000)]
    names += ["Relu0, stashed seq = 3", "add, op_id = 1, sizes = [[2]], input_op_ids = [(3,0)]"]
    names += ["mine, seq = 12 tokens", "mine, seq = "]
    Source(daemon).finish(ranges(names))
    right = {"aten::mm": 5000, "Relu0": 1, "add, sizes = [[2]]": 1, names[-2]: 1, names[-1]: 1}
    assert counts(daemon) == right
    fold(daemon)
    assert counts(daemon) == counts(daemon, "--exact") == right


def test_counters_leave_room_for_later_names(daemon):
    steps = [f"ProfilerStep#{n}" for n in range(2100)]
    requests = [f"request {n * 0x9E3779B97F4A7C15 % 2**64:016x} done" for n in range(2100)]
    later = ["checkpoint", *(f"layer_{n}" for n in range(32))]
    with Source(daemon) as source:
        source.flush(ranges(steps + requests))
        fold(daemon)
        source.finish(ranges(later))
    fold(daemon)
    found = counts(daemon)
    assert [found.get(name) for name in later] == [1] * 33
    assert found["(other)"] == 4200 - 1024 - 768
    assert counts(daemon, "--exact", "--kernel", steps[-1]) == {steps[-1]: 1}
    daemon.ctl("clear", "--all")
    wait_for(lambda: not value(daemon, "SELECT count(*) FROM range_families"), "the deletion")


def test_names_without_numbers_may_fill_the_limit(daemon):
    letters = str.maketrans("0123456789", "ghijklmnop")
    Source(daemon).finish(ranges(str(n).translate(letters) for n in range(4100)))
    fold(daemon)
    assert counts(daemon)["(other)"] == 4


def test_diff_pairs_ranges_within_their_category(daemon):
    for job, categories in (("a", ("io", "model")), ("b", ("model", "io"))):
        with Feed(daemon, job=job) as feed:
            for category in categories:
                durations = [1000 if category == "io" else 100_000] * 30
                feed.add("step", durations, kind="range", category=category)
    rows = daemon.rows("diff", *SIDES, "--kind", "range", "--fail-above", "5%")
    assert sorted((row["category"], row["ratio"]) for row in rows) == [("io", 1), ("model", 1)]


def diff_of(daemon, base, new):
    for job, kernels in (("a", base), ("b", new)):
        with Feed(daemon, job=job) as feed:
            for name, duration in kernels.items():
                feed.add(name, [duration] * 30)
    return daemon.rows("diff", *SIDES)


@pytest.mark.parametrize(
    ("base", "new"),
    [
        ("triton_red_fused_sum_2_" + "c5xk2wq7" * 6, "triton_red_fused_sum_2_" + "cz3hh6ma" * 6),
        ("triton_poi_fused_mul_c5xk2wq7_3", "triton_poi_fused_mul_cz3hh6ma_4"),
        ("void gen::fused_09ac71de<2>(int)", "void gen::fused_e4907b55<2>(int)"),
    ],
)
def test_diff_pairs_kernels_whose_hash_has_changed(daemon, base, new):
    (row,) = diff_of(daemon, {base: 1000}, {new: 2000})
    assert (row["ratio"], row["matched_by"]) == (2, "suffix")


def test_diff_pools_several_changed_hashes_instead_of_guessing(daemon):
    base = {"fused_09ac71de": 1000, "fused_e4907b55": 9000}
    (row,) = diff_of(daemon, base, {"fused_17dd05ca": 9000, "fused_f90c2a77": 1000})
    assert (row["ratio"], len(row["new_names"])) == (1, 2)


def test_diff_takes_no_types_or_tile_sizes_for_a_hash(daemon):
    base = {"gemm_bf16bf16": 1000, "gemm_tilesize128x128x64": 1000}
    rows = diff_of(daemon, base, {"gemm_f16f16f32": 1000, "gemm_tilesize256x128x64": 1000})
    assert sorted(row["status"] for row in rows) == ["gone", "gone", "new", "new"]
