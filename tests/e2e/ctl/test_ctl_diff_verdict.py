"""kprofctl diff opens with the step, and says what would mislead about a change."""

# Sanitizers: address

import re

import pytest
from ctl_data import START, Feed
from pytest import approx

SIDES = ("diff", "--base", "job=base", "--new", "job=new")
LOOP = {"sgemm": [100_000] * 100, "add": [20_000] * 300, "norm": [10_000] * 50}


def load(daemon, traces, base, new):
    daemon.ctl("import", "--job", "base", traces / f"{base}.json.gz")
    daemon.ctl("import", "--job", "new", traces / f"{new}.json.gz")


def store(daemon, job, kernels):
    with Feed(daemon, job=job) as feed:
        for name, durations in kernels.items():
            feed.add(name, durations)


def table(daemon, *flags):
    lines = daemon.ctl(*SIDES, *flags, env=daemon.env(COLUMNS=80)).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    return lines


def test_copies_and_other_algorithms_are_named(daemon, traces):
    load(daemon, traces, "v100_resnet50_2021", "steps/v100_resnet50_no_workers")
    answer = daemon.json(*SIDES)
    assert {"copies", "other_algorithms"} <= set(answer["summary"]["findings"])
    assert answer["summary"]["copy_change_ns"] == approx(-7.5e6, rel=0.02)
    first = answer["rows"][0]
    assert (first["status"], first["reason"]) == ("faster", "more calls")


def test_two_makers_gpus_are_compared_by_class_and_range(daemon, traces):
    load(daemon, traces, "h100_qwen", "steps/mi300_qwen")
    lines = table(daemon)
    assert lines[0].startswith("Kernel time 45.4ms -> 42.5ms (-6.5%)")
    assert lines[1].startswith("The GPU models differ")
    for key, first in (("class", "elementwise"), ("range", "aten::mul")):
        answer = daemon.json(*SIDES, "--by", key)
        assert (answer["rows"][0][key], answer["rows"][0]["reason"]) == (first, "less time")
        total_ns = sum(row["change_ns"] for row in answer["rows"])
        assert total_ns == approx(answer["summary"]["change_ns"], abs=50)


@pytest.mark.parametrize("has_grids", [True, False])
def test_more_prefill_is_no_slowdown_and_hides_none(daemon, traces, has_grids):
    daemon.ctl("import", "--job", "real", traces / "h100_qwen.json.gz")
    kernels = daemon.rows("query", "--limit", 6)
    for job, prefills, speed in (("base", 20, 1), ("new", 24, 1), ("slow", 24, 1.1)):
        with Feed(daemon, job=job) as feed:
            for kernel in kernels:
                for calls, tokens in ((prefills, 8), (100 - prefills, 1)):
                    shape = {"grid": (tokens, 1, 1), "block": (128, 1, 1)} if has_grids else {}
                    ns = round(kernel["avg_ns"] * speed * tokens / 8)
                    feed.add(kernel["name"], [ns] * calls, **shape)
    answer = daemon.json(*SIDES)
    assert answer["summary"]["slowdown_percent"] == approx(11.67, abs=0.1)
    assert answer["summary"]["like_slowdown_percent"] == approx(0, abs=0.3)
    assert "mix" in answer["summary"]["findings"]
    assert {row["reason"] for row in answer["rows"]} == {"other mix"}
    slow = daemon.json("diff", "--base", "job=base", "--new", "job=slow")["summary"]
    assert slow["like_slowdown_percent"] == approx(10, abs=0.4)
    if has_grids:
        first = daemon.rows(*SIDES, "--by", "shape")[0]
        assert (first["grid"][0], first["reason"]) == (8, "more calls")


def test_an_outlier_and_an_autotuners_trials_are_named(daemon):
    store(daemon, "base", LOOP)
    store(daemon, "new", {**LOOP, "norm": [10_000] * 49 + [5_010_000]})
    answer = daemon.json(*SIDES)
    assert answer["rows"][0]["reason"] == "outlier"
    assert "+5.00ms is from one call in the new run" in answer["summary"]["verdict"][1]

    store(daemon, "tuning", LOOP | {f"sgemm_{tile}_nn": [300_000] * 2 for tile in "abcdef"})
    summary = daemon.json("diff", "--base", "job=base", "--new", "job=tuning")["summary"]
    assert summary["findings"] == ["total", "autotuning"]


def test_nested_ranges_are_compared_by_self_time(daemon):
    for job, inner_ns in (("base", 800), ("new", 1220)):
        with Feed(daemon, job=job) as feed:
            feed.add("outer", [inner_ns + 200] * 20, START, kind="range", self=200)
            feed.add("inner", [inner_ns] * 20, START, kind="range", self=inner_ns)
    lines = table(daemon, "--kind", "range")
    assert lines[0].startswith("Self time 20.0us -> 28.4us (+42%)")
    assert [line.split()[:2] for line in lines[3:5]] == [["inner", "slower"], ["outer", "same"]]
    summary = daemon.json(*SIDES, "--kind", "range")["summary"]
    assert summary["self_change_percent"] == approx(42)
    assert summary["change_percent"] == approx(100 * 840 / 1800)


def test_the_step_gate_passes_nothing_that_it_cannot_judge(daemon):
    store(daemon, "base", LOOP)
    store(daemon, "new", LOOP)
    gate = (*SIDES, "--fail-above", "5%", "--gate")
    assert "--base has no steps" in daemon.ctl(*gate, "step", status=1).stderr
    assert "whole steps" in daemon.ctl(*gate, "step", "--kernel", "add", status=2).stderr
    assert "kernels or step" in daemon.ctl(*gate, "idle", status=2).stderr
    assert "not 'rank'" in daemon.ctl(*SIDES, "--by", "rank", status=2).stderr


def test_a_starved_loader_leads_and_only_the_step_gate_stops_it(daemon, traces):
    load(daemon, traces, "v100_resnet50_2021", "steps/v100_resnet50_no_workers")
    line = table(daemon)[0]
    assert re.fullmatch(
        r"Step 13\dms -> 17\dms \(\+\d\d%\): idle \+\S+ \(input\), .*kernels -.*", line
    )
    summary = daemon.json(*SIDES)["summary"]
    assert summary["step_change_percent"] == approx(29, abs=3)
    assert summary["step_idle_change_ns"] == approx(40e6, rel=0.15)
    gate = (*SIDES, "--fail-above", "5%")
    assert "kernels pass, but steps are" in daemon.ctl(*gate).stderr
    assert "which is above 5%" in daemon.ctl(*gate, "--gate", "step", status=3).stderr
    daemon.ctl(*SIDES, "--fail-above", "40%", "--gate", "step")
    assert daemon.json(*SIDES, "--class", "conv")["summary"]["step_change_percent"] is None
