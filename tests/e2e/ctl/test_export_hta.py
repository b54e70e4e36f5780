"""Meta's HolisticTraceAnalysis loads an export and agrees on kernel time. It comes from PyPI."""

# Sanitizers: none

import json
import os
import sys

import pytest
from harness import BUILD, ROOT, environment, run

PACKAGES = ["--requirement", ROOT / "tests/hta-requirements.txt"]

ANALYSIS = """
import json, sys
from hta.trace_analysis import TraceAnalysis

analysis = TraceAnalysis(trace_dir=sys.argv[1])
names = analysis.t.symbol_table.get_sym_table()
found = {}
for rank in analysis.t.get_ranks():
    events = analysis.t.get_trace(rank)
    kernels = events[(events["stream"] != -1) & (events["cat"] == names.index("kernel"))]
    totals = kernels.groupby("name")["dur"].agg(["count", "sum"])
    found[rank] = {names[name]: [n, round(us * 1000)] for name, n, us in totals.itertuples()}
times = analysis.get_temporal_breakdown(visualize=False).set_index("rank")
busy = times["kernel_time(us)"] - times["idle_time(us)"]
print(json.dumps({"kernels": found, "busy_us": {rank: busy[rank] for rank in found}}))
"""


@pytest.fixture
def python():
    venv = BUILD / "hta-venv"
    pip = [venv / "bin/pip", "install", "--quiet", "--no-deps", "--no-compile", *PACKAGES]
    if not (venv / "bin/pip").exists():
        run(sys.executable, "-m", "venv", venv)
    installed = run(*pip, env=os.environ, status=None, timeout=600)
    if installed.returncode:
        pytest.skip(f"cannot install HolisticTraceAnalysis: {installed.stderr[-300:]}")
    return venv / "bin/python"


def test_hta_finds_each_rank_and_every_kernel(traces, python, daemon, folder):
    (folder / "out").mkdir()
    daemon.ctl("import", traces / "a100_nccl.json.gz", traces / "v100_dlrm_8rank/rank3.json.gz")
    # Rank 0 has three ProfilerStep ranges, and goes without its launch calls.
    kinds = [f"--kind={kind}" for kind in ("kernel", "memcpy", "memset", "range")]
    daemon.ctl("export", "--rank", 0, *kinds, "-o", folder / "out/a.json.gz")
    daemon.ctl("export", "--rank", 3, "-o", folder / "out/b.json")

    env = environment(HTA_DISABLE_NS_ROUNDING=1)
    found = json.loads(run(python, "-c", ANALYSIS, folder / "out", env=env).stdout.splitlines()[-1])
    assert found["kernels"] == {
        rank: {r["name"]: [r["count"], r["total_ns"]] for r in daemon.rows("query", "--rank", rank)}
        for rank in ("0", "3")
    }
    assert found["busy_us"]["0"] == pytest.approx(157_500.014, abs=0.1)
    assert all(found["kernels"].values())


IDLE_ANALYSIS = """
import json, sys
from hta.trace_analysis import TraceAnalysis

analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
table, _ = analysis.get_idle_time_breakdown(ranks=analysis.t.get_ranks(), visualize=False)
print(json.dumps(table.groupby("idle_category")["idle_time"].sum().to_dict()))
"""


@pytest.mark.parametrize("name", ["steps/rtx2080_launch_bound", "v100_fractional_epoch"])
def test_hta_agrees_on_how_long_the_gpu_waits_for_the_host(traces, python, daemon, folder, name):
    """It takes each stream alone, so only traces with one stream can be compared."""
    (folder / "in").mkdir()
    (folder / "in/trace.json.gz").symlink_to(traces / f"{name}.json.gz")
    daemon.ctl("import", folder / "in")
    ours = {row["cause"]: row["idle_ns"] / 1000 for row in daemon.rows("idle")}

    env = environment(HTA_DISABLE_NS_ROUNDING=1)
    printed = run(python, "-c", IDLE_ANALYSIS, folder / "in", env=env).stdout
    theirs = json.loads(printed.splitlines()[-1])
    assert sum(ours.values()) == pytest.approx(sum(theirs.values()), rel=0.03)
    # It counts a wait only if the launch call began in it, and kprof also if it was under way.
    for_host = sum(ours.values()) - ours["unexplained"]
    wall_us = daemon.rows("overview")[0]["wall_ns"] / 1000
    assert theirs["host_wait"] <= for_host <= theirs["host_wait"] + 0.005 * wall_us
