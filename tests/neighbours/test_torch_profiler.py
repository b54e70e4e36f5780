"""The real torch.profiler in a program under `kprofctl run`, with the stand-in as its CUPTI."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Daemon, environment, run, wait_for
from installation import run_program
from standin import cupti

DURATION_NS = 2000
# Records that nobody frees would take 84 MiB for this many kernels.
MANY_KERNELS = 400_000
FLAT_BYTES = 8 << 20

# Only the first profile has the kernel of job.launch_first.
PROFILES = {
    "small": [{"first": 1, "inside": 50}],
    "large": [{"inside": 5000}],
    "in a row": [{"inside": 50}] * 20,
    "about a second apart": [{"inside": 50}] * 5,
    "schedule": [{f"step{first}": 100, f"step{first + 1}": 100} for first in (3, 8, 13)],
}


def counts(kernels):
    """Of a profile's kernels, by name. Their durations must be right, as far as PyTorch's go."""
    for durations in kernels.values():
        assert (durations[0], durations[-1]) == pytest.approx((DURATION_NS,) * 2, rel=0.01)
    return {name: len(named) for name, named in kernels.items()}


def assert_recorded(daemon, name, count):
    """All of them are stored, and PyTorch's clock has cost none more than a nanosecond."""

    def complete_row():
        rows = daemon.rows("query", "--kernel", name)
        return rows and rows[0]["count"] >= count and rows[0]

    row = wait_for(complete_row, f"{count} of the kernel {name}", timeout=10)
    assert row["count"] == count
    assert DURATION_NS - 1 <= row["min_ns"] <= row["max_ns"] <= DURATION_NS + 1


@pytest.fixture(scope="module")
def profiles(python, tmp_path_factory):
    """The results of many_profiles.py, alone and under kprof."""
    folder, program = tmp_path_factory.mktemp("profiles"), "many_profiles.py"
    daemon = Daemon(folder / "daemon").start()
    try:
        with ThreadPoolExecutor() as pool:
            alone = pool.submit(run_program, python, tmp_path_factory.mktemp("alone"), program)
            under_kprof = run_program(python, folder, program, daemon=daemon)
        # kprof was at work before each of the first two profiles, at the least.
        assert daemon.rows("query", "--kernel", "outside")[0]["count"] >= 2 * 700
    finally:
        daemon.stop()
    return alone.result(), under_kprof


@pytest.mark.parametrize("kind", PROFILES)
def test_a_profile_has_just_the_kernels_that_it_has_without_kprof(profiles, kind):
    alone, under_kprof = (list(map(counts, result[kind])) for result in profiles)
    assert under_kprof == alone == PROFILES[kind]


@pytest.mark.parametrize("activities", ["cpu", "gpu"])
def test_after_a_profile_memory_is_flat_and_all_is_recorded(python, folder, daemon, activities):
    result = run_program(
        python, folder, "one_profile.py", activities, "late", MANY_KERNELS, daemon=daemon
    )
    assert result["growth_bytes"] < FLAT_BYTES
    assert counts(result["kernels"]) == ({"inside": 50} if activities == "gpu" else {})
    assert_recorded(daemon, "before", 700)
    assert_recorded(daemon, "after", MANY_KERNELS)


@pytest.mark.parametrize("activities", ["cpu", "gpu"])
def test_a_profile_may_begin_before_cuda_starts(python, folder, daemon, activities):
    result = run_program(python, folder, "one_profile.py", activities, "early", 1000, daemon=daemon)
    assert counts(result["kernels"]) == ({"inside": 50} if activities == "gpu" else {})
    assert_recorded(daemon, "after", 1000)


def test_after_a_teardown_kprof_stays_down_and_says_so(python, folder, daemon):
    calls = folder / "calls"
    variables = {"TEARDOWN_CUPTI": 1, "STANDIN_CALLS": calls}
    traces = run_program(python, folder, "two_profiles.py", daemon=daemon, **variables)
    assert " cuptiFinalize " in calls.read_text()
    assert [counts(trace)["inside"] for trace in traces] == [50, 50]
    assert_recorded(daemon, "before", 700)
    answer = daemon.json("query")
    assert [row["name"] for row in answer["rows"]] == ["before"]
    gap = answer["coverage"]["gaps"][-1]
    assert gap["state"] == "stood down"
    assert "TEARDOWN_CUPTI" in gap["reason"]


def test_without_sharing_kprof_says_so_and_memory_is_flat_after_a_minute(python, folder, daemon):
    arguments = "cpu", "late", MANY_KERNELS, 62
    result = run_program(python, folder, "one_profile.py", *arguments, daemon=daemon, KPROF_SHARE=0)
    assert result["growth_bytes"] < FLAT_BYTES
    answer = daemon.json("query")
    assert [row["name"] for row in answer["rows"]] == ["before"]
    gap = answer["coverage"]["gaps"][-1]
    assert gap["state"] == "stood down"
    assert "another profiler" in gap["reason"]
    assert "KPROF_SHARE is 0" in daemon.ctl("status").stdout


def test_torch_can_be_imported_after_cuda_started_beside_an_older_cupti(python, folder, daemon):
    older = folder / "toolkit/libcupti.so.13"
    older.parent.mkdir()
    needed = b"cuptiActivityEnableCudaEventDeviceTimestamps"
    older.write_bytes(cupti().read_bytes().replace(needed, needed.upper()))
    spoiled = run(python, "-Bc", "import torch", env=environment(LD_PRELOAD=older), status=1)
    assert f"undefined symbol: {needed.decode()}" in spoiled.stderr

    result = run_program(
        python, folder, "cuda_first.py", daemon=daemon, LD_LIBRARY_PATH=older.parent
    )
    assert result["cupti"] == [str(cupti())]
    assert counts(result["kernels"]) == {"inside": 50}
    assert_recorded(daemon, "before", 700)
