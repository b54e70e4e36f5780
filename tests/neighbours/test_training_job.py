"""An unchanged PyTorch job with NCCL, which plays a real trace and profiles itself twice."""

import re
from datetime import datetime

import pytest
from expected import demangle, read_expected, trace_path
from harness import NO_TRACES, TRACES, Daemon, wait_for
from installation import run_program
from kineto import read_steps

TRACE = "a100_nccl"
PROFILED_STEPS = 2
# Memory is watched over this many kernels after each profile. A leak would take 42 MiB each time.
WATCHED_KERNELS = 200_000
FLAT_BYTES = 8 << 20
SECOND_NS = 10**9
# The program sleeps for longer than this on each side of a step.
STEP_MARGIN_NS = 2 * 10**6


def nanoseconds(text):
    seconds, fraction = text.removesuffix("Z").split(".")
    return int(datetime.fromisoformat(f"{seconds}+00:00").timestamp()) * SECOND_NS + int(fraction)


def unix_time(time_ns):
    return f"{time_ns // SECOND_NS}.{time_ns % SECOND_NS:09}"


class Job:
    """The finished job: what the program reported, and the daemon that has its records."""

    def __init__(self, python, folder, daemon):
        self.daemon = daemon
        self.expected = read_expected(TRACES, TRACE)
        # The trace's work runs now, where it is launched, with the durations that it had.
        text = "\n".join(read_steps(trace_path(TRACES, TRACE)))
        (folder / "step").write_text(re.sub(r" (start|correlation|device)=\d+", "", text))
        kernels = sum(kernel["count"] for kernel in self.expected.values())
        watched_steps = -(-WATCHED_KERNELS // kernels)
        result = run_program(python, folder, "training.py", "step", watched_steps, daemon=daemon)
        self.steps, self.profiles = result["steps"], result["profiles"]
        self.growths_bytes = result["growths_bytes"]
        wait_for(lambda: daemon.rows("status")[0]["state"] == "finished", "the last records")
        self.coverage = daemon.json("query")["coverage"]

    def gaps(self):
        assert len(self.coverage["gaps"]) == 2, self.coverage
        return [(nanoseconds(gap["from"]), nanoseconds(gap["to"])) for gap in self.coverage["gaps"]]

    def stretches(self):
        """The steps before the first gap, between the two, and after the second."""
        first, second = self.gaps()
        bounds = (0, first[0]), (first[1], second[0]), (second[1], 2**63)
        return [
            [(begin, end) for begin, end in self.steps if since <= begin and end <= until]
            for since, until in bounds
        ]


@pytest.fixture(scope="module")
def job(python, tmp_path_factory):
    if not TRACES:
        pytest.skip(NO_TRACES)
    folder = tmp_path_factory.mktemp("job")
    daemon = Daemon(folder / "daemon").start()
    try:
        yield Job(python, folder, daemon)
    finally:
        daemon.stop()


def test_the_jobs_own_profiles_are_complete(job):
    """The second lacks the kernel of job.launch_first, as it would without kprof."""
    assert ["first" in profile["kernels"] for profile in job.profiles] == [True, False]
    for profile in job.profiles:
        # Kineto leaves very long names mangled.
        kernels = {demangle(name): durations for name, durations in profile["kernels"].items()}
        kernels.pop("first", None)
        assert {name: len(durations) for name, durations in kernels.items()} == {
            name: PROFILED_STEPS * kernel["count"] for name, kernel in job.expected.items()
        }
        for name, durations in kernels.items():
            total_ns = PROFILED_STEPS * job.expected[name]["total_ns"]
            assert sum(durations) == pytest.approx(total_ns, rel=0.01), name


def test_the_jobs_memory_is_flat(job):
    assert sum(job.growths_bytes) < FLAT_BYTES


def test_coverage_has_two_gaps_that_end_within_two_seconds_of_their_profiles(job):
    for (from_ns, to_ns), profile in zip(job.gaps(), job.profiles, strict=True):
        assert profile["from_ns"] <= from_ns <= profile["to_ns"]
        assert profile["to_ns"] <= to_ns <= profile["to_ns"] + 2 * SECOND_NS
    assert (job.coverage["dropped"], job.coverage["invalid"]) == (0, 0)


def test_every_kernel_has_exact_figures_outside_the_gaps(job):
    for number, steps in enumerate(job.stretches()):
        assert steps
        since, until = steps[0][0] - STEP_MARGIN_NS, steps[-1][1] + STEP_MARGIN_NS
        window = ("--since", unix_time(since), "--until", unix_time(until))
        # From the first profile on, CUPTI counts in PyTorch's clock, whose ticks must be rounded.
        error_ns = 1 if number else 0
        for name, wanted in job.expected.items():
            rows = job.daemon.rows("query", "--exact", "--kernel", name, *window)
            (row,) = (row for row in rows if row["name"] == name)
            assert row["count"] == len(steps) * wanted["count"], name
            assert abs(row["total_ns"] - len(steps) * wanted["total_ns"]) <= error_ns * row["count"]
            for field in "min_ns", "max_ns", "p50_ns", "p90_ns", "p99_ns":
                assert abs(row[field] - wanted[field]) <= error_ns, (name, field)


def test_the_ranges_of_nccl_are_all_there(job):
    answer = job.daemon.json("query", "--kind", "range")
    counts = {row["name"]: row["count"] for row in answer["rows"]}
    assert counts["ncclAllReduce"] == len(job.steps)
    assert answer["coverage"]["invalid"] == 0


def test_each_call_of_nccl_is_one_collective_also_while_the_job_profiles_itself(job):
    rows = job.daemon.rows("trace", "--kind", "collective")
    assert sorted(row["metrics"]["sequence"] for row in rows) == list(range(1, len(job.steps) + 1))
    assert {(row["name"], row["bytes"]) for row in rows} == {("AllReduce", 4096)}
    # The played trace has kernels of NCCL's on this stream, which CUPTI brings.
    assert {row["stream"] for row in rows if row["duration_ns"]} == {40}
