"""The steps of real traces, and of longer jobs that are built from their passes."""

# Sanitizers: address

import random
from statistics import mean

import pytest
import wire
from step_streams import (
    MILLISECOND,
    Pass,
    checkpoint,
    durations,
    in_a_row,
    real_step,
    stored_steps,
    whole_trace,
)

RESNET = "steps/v100_resnet50_no_workers.json.gz"
FUSED = "v100_fractional_epoch.json.gz"
# Each trace's marks, and the mean time between their first kernels in milliseconds.
MARKED = {
    RESNET: (6, 175.8),
    "v100_resnet50_2021.json.gz": (6, 136.2),
    "steps/rtx2080_launch_bound.json.gz": (40, 25.2),
    "steps/a100_dlrm.json.gz": (6, 76.8),
    "a100_nccl.json.gz": (3, 220.9),
    "a100_graphs_triton.json.gz": (5, 214.1),
    FUSED: (5, 96.2),
}
SINGLE_PASSES = [
    "h100_qwen.json.gz",
    "b200_eager.json.gz",
    "steps/mi300_qwen.json.gz",
    "rocm_vllm_graph.json.gz",
    "a100_long_names.json.gz",
    "v100_dlrm_8rank/rank0.json.gz",
]


def steps_of(daemon, passes):
    wire.store(daemon, in_a_row(passes), job="built")
    return stored_steps(daemon, "--job", "built")


@pytest.mark.parametrize("name", MARKED)
def test_a_trace_has_the_same_steps_with_and_without_its_host_events(daemon, traces, name):
    count, period = MARKED[name]
    daemon.ctl("import", "--job", "marked", traces / name)
    marked = stored_steps(daemon, "--job", "marked")
    bare = steps_of(daemon, [whole_trace(traces / name)])
    for steps, found_by in ((marked, "marks"), (bare, "kernels")):
        assert {step["name"] for step in steps} == {found_by}
        assert abs(len(steps) - count) <= 1
        assert mean(durations(steps)) == pytest.approx(period * MILLISECOND, rel=0.05)


@pytest.mark.parametrize("name", SINGLE_PASSES)
def test_the_layers_of_one_pass_are_no_steps(daemon, traces, name):
    daemon.ctl("import", traces / name)
    assert steps_of(daemon, [whole_trace(traces / name)]) == []
    assert daemon.rows("query")
    assert stored_steps(daemon) == []


def test_layers_that_fetch_their_weights_from_the_host_are_no_steps(daemon, traces):
    daemon.ctl("import", traces / "nsys2026_h100_2gpu.sqlite.gz")
    assert daemon.rows("query")
    assert stored_steps(daemon) == []


def test_a_loop_that_mostly_copies_its_input_still_has_steps(daemon):
    copy = {"kind": "memcpy", "name": "Memcpy HtoD (Pinned -> Device)", "bytes": 10**8}
    records = [{**copy, "start": 0, "duration": 9 * MILLISECOND}]
    for place, name in enumerate(["decode", "gemm", "relu", "softmax"]):
        records.append({"name": name, "start": 9 * MILLISECOND + place * 10**5, "duration": 10**5})
    step = Pass([{**record, "device": 0, "stream": 7} for record in records], 10 * MILLISECOND)
    assert durations(steps_of(daemon, [step] * 12)) == [step.length] * 11


@pytest.mark.parametrize("name", SINGLE_PASSES[:3])
def test_repeated_forward_passes_are_steps(daemon, traces, name):
    one = whole_trace(traces / name)
    assert durations(steps_of(daemon, [one] * 8)) == [one.length] * 7


@pytest.mark.parametrize("job", ["slow_worker", "heavy_stage", "uneven_inputs"])
def test_the_microbatches_of_a_pipeline_are_one_step(daemon, traces, job):
    daemon.ctl("import", *sorted((traces / "jobs" / job).glob("*.json.gz")))
    ranks = daemon.rows("query", "--kind", "step", "--by", "rank", "--limit", "all")
    assert len(ranks) >= 8
    assert {rank["count"] for rank in ranks} == {11}


@pytest.mark.parametrize("passes", [2, 4])
@pytest.mark.parametrize("name", [RESNET, FUSED])
def test_with_gradient_accumulation_the_optimizer_ends_the_step(daemon, traces, name, passes):
    step, optimizer = real_step(traces / name)
    micro = step.part(0, optimizer)
    steps = steps_of(daemon, ([micro] * (passes - 1) + [step]) * 6)
    assert durations(steps) == [micro.length * (passes - 1) + step.length] * 5


@pytest.mark.parametrize(("training", "evaluation"), [(6, 4), (4, 30)])
@pytest.mark.parametrize("name", [RESNET, FUSED])
def test_evaluation_is_in_no_step(daemon, traces, name, training, evaluation):
    step, _ = real_step(traces / name)
    forward = step.part(0, len(step.records) // 5)
    epoch = [step] * training + [forward] * evaluation
    steps = steps_of(daemon, epoch * 3)
    assert durations(steps) == [step.length] * training * 3


def test_evaluation_with_other_kernels_is_in_no_step(daemon, traces):
    step, _ = real_step(traces / RESNET)
    other = whole_trace(traces / "b200_eager.json.gz")
    steps = steps_of(daemon, ([step] * 5 + [other] * 9) * 2)
    assert durations(steps) == [step.length] * 10


@pytest.mark.parametrize("name", [RESNET, FUSED])
def test_a_checkpoint_is_in_no_step(daemon, traces, name):
    step, _ = real_step(traces / name)
    steps = steps_of(daemon, ([step] * 5 + [checkpoint(3 * wire.SECOND)]) * 3)
    assert durations(steps) == [step.length] * 14


def test_a_pattern_that_changes_in_mid_job_is_followed(daemon, traces):
    first, second = (real_step(traces / name)[0] for name in (RESNET, FUSED))
    steps = steps_of(daemon, [first] * 6 + [second] * 9 + [first] * 5)
    expected = [first.length] * 6 + [second.length] * 9 + [first.length] * 4
    assert durations(steps) == pytest.approx(expected, rel=0.03)


def test_each_graph_launch_of_a_server_is_a_step(daemon, traces):
    large = whole_trace(traces / "rocm_vllm_graph.json.gz")
    records = [{**record, "name": record["name"] + "_small"} for record in large.records]
    small = Pass(records, large.length)
    prefill = whole_trace(traces / "steps/mi300_qwen.json.gz")
    wait = Pass([], 2 * wire.SECOND)
    choose = random.Random(1).choice
    passes = []
    for pause in (prefill, wait, prefill, wait):
        passes += [choose([large, small]) for _ in range(10)] + [pause]
    steps = steps_of(daemon, passes)
    assert len(steps) == 39
    assert durations(steps) == pytest.approx([large.length] * 39, rel=0.05)
