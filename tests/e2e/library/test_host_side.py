"""Ranges, NVTX, metrics and the profiler object, from a program to kprofctl's answers."""

import csv
import errno
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from client import client, counts, coverage, only, reports, start_client, warnings
from harness import (
    BUILD,
    LIBKPROF,
    PROGRAMS,
    ROOT,
    SANITIZE,
    cmake_setting,
    environment,
    run,
    wait_for,
)
from standin import traced

EXAMPLES = BUILD / "examples"
NVTX_PACKAGE = "nvtx==0.2.17"
HOST, NVTX, GPU = 1, 2, 4
MILLISECOND = 1_000_000


def ranges(daemon, *flags):
    return {row["name"]: row for row in daemon.rows("ranges", *flags)}


def range_counts(daemon, *flags):
    return counts(daemon, "--kind", "range", *flags)


def test_the_compiler_example_gives_both_percentages(daemon):
    known = {
        "build": ("compile", 1, 40, 100, 10),
        "fuse_elementwise": ("fuse_pass", 2, 120, 75, 30),
        "fuse_reduce": ("fuse_pass", 2, 40, 25, 10),
        "emit": ("codegen", 2, 80, 100, 20),
        "assemble": ("assembler", 2, 120, 100, 30),
    }

    def undisturbed_run():
        """A busy machine oversleeps. Over by 8 ms in all, no share is off by 4 points."""
        daemon.ctl("clear", "--all")
        # Without the right to raise its priority, nice only warns.
        run("nice", "-n", -20, EXAMPLES / "compiler", env=daemon.env())
        rows = ranges(daemon)
        return rows["build"]["total_ns"] < 408 * MILLISECOND and rows

    rows = wait_for(undisturbed_run, "a run with punctual sleeps", timeout=100)
    assert set(rows) == set(known)
    for name, (category, count, self_ms, of_category, of_all) in known.items():
        row = rows[name]
        assert (row["category"], row["count"]) == (category, count)
        assert 0 <= row["self_ns"] / MILLISECOND - self_ms < 8
        assert row["category_percent"] == pytest.approx(of_category, abs=4)
        assert row["percent"] == pytest.approx(of_all, abs=2)
    assert sum(row["self_ns"] for row in rows.values()) == rows["build"]["total_ns"]
    assert rows["emit"]["metric_totals"] == {"instructions": 2400}
    assert rows["emit"]["metric_averages"] == {"instructions": 1200}


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, "01"),
        ({"KPROF_LEVEL": 0}, "0"),
        ({"KPROF_LEVEL": 2}, "012"),
        ({"KPROF_TRACE": "gpu"}, ""),
    ],
)
def test_a_range_is_recorded_up_to_the_trace_level(daemon, settings, wanted):
    client("begin 0 0 begin 2 2 begin 1 1 end end end record k 1", daemon.env(**settings))
    assert range_counts(daemon) == dict.fromkeys(wanted, 1)
    assert coverage(daemon)["invalid"] == 0


def test_threads_nest_apart_and_unpaired_calls_are_invalid(daemon):
    client("end begin never_ended 1 nest 4", daemon.env())
    records = daemon.rows("trace", "--kind", "range")
    assert Counter((r["name"], r["depth"]) for r in records) == {
        ("outer", 0): 200,
        ("inner", 1): 200,
    }
    assert sorted(Counter(record["thread"] for record in records).values()) == [100] * 4
    assert coverage(daemon, "--kind", "range")["invalid"] == 2


def test_more_metrics_than_a_batch_holds_keep_their_own_records(daemon):
    client("measured 1200", daemon.env())
    rows = daemon.rows("query")
    assert len(rows) == 40
    for row in rows:
        values = [i for i in range(int(row["name"][1:]), 1200, 40) if i % 3]
        totals = {name: x for name, x in row["metric_totals"].items() if x is not None}
        assert totals == {row["name"]: sum(values)}
        assert row["metric_counts"][row["name"]] == len(values)


def nvtx_environment(daemon):
    return daemon.env(NVTX_INJECTION64_PATH=LIBKPROF)


def categorised(daemon):
    return {(row["category"], row["name"]): row["count"] for row in daemon.rows("ranges")}


def test_every_form_of_nvtx_from_c(daemon):
    if not (PROGRAMS / "nvtx_user").exists():
        pytest.skip("NVTX's headers come with the CUDA toolkit")
    assert (
        run(PROGRAMS / "nvtx_user", env=nvtx_environment(daemon)).stdout == "0 1 2 2 1 0 1\n0 0\n"
    )
    names = {
        "nvtx": "push a,push w é世😀,mark a,mark w,(unnamed),start a,start w,start ex",
        "nvtx/io": "push ex",
        "first": "registered a,domain mark,domain start",
        "second/net": "registered w",
    }
    wanted = {(category, name): 1 for category in names for name in names[category].split(",")}
    assert categorised(daemon) == wanted
    # A pop with no push, an end with no start, and a start with no end.
    assert coverage(daemon, "--kind", "range")["invalid"] == 3

    rows = ranges(daemon)
    assert rows["mark a"]["total_ns"] == 0
    nested = sum(row["self_ns"] for name, row in rows.items() if name.startswith("push"))
    assert nested == rows["push a"]["total_ns"]
    assert rows["registered w"]["self_ns"] == rows["registered w"]["total_ns"] > MILLISECOND
    assert rows["registered a"]["self_ns"] < rows["registered a"]["total_ns"] - MILLISECOND


ANNOTATED = """
import nvtx

@nvtx.annotate()
def decorated():
    nvtx.mark("marked")

for _ in range(3):
    with nvtx.annotate("step", domain="train", category="gpu", payload=7):
        decorated()
nvtx.push_range("pushed ü")
nvtx.pop_range()
nvtx.end_range(nvtx.start_range("started", domain="train"))
"""


if not SANITIZE:  # Python cannot load a library that was built with one

    def test_nvidias_python_package_under_kprofctl_run(daemon):
        packages = BUILD / "tests/nvtx-package"
        if not (packages / "nvtx").exists():
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", packages]
            result = run(*pip, NVTX_PACKAGE, env=dict(os.environ), status=None)
            if result.returncode:
                pytest.skip(f"cannot install {NVTX_PACKAGE}: {result.stderr}")
        env = environment(PYTHONPATH=packages)
        daemon.ctl("run", "--", sys.executable, "-c", ANNOTATED, env=env)
        assert categorised(daemon) == {
            ("train/gpu", "step"): 3,
            ("nvtx", "decorated"): 3,
            ("nvtx", "marked"): 3,
            ("nvtx", "pushed ü"): 1,
            ("train", "started"): 1,
        }
        assert coverage(daemon, "--kind", "range")["invalid"] == 0


@pytest.fixture
def papi():
    if not (LIBKPROF.parent / "kprof/papi.so").exists():
        pytest.skip("the PAPI collector was not built")
    # PAPI frees nothing that it makes as it starts.
    return {"ASAN_OPTIONS": "detect_leaks=0"}


def assert_page_faults(daemon, event, clock):
    """A sanitizer's shadow of the pages faults as well."""
    rows = ranges(daemon) | {"fill": only(daemon.rows("query"))}
    for name, pages in {"first_touch": 1000, "second_touch": 0, "fill": 1000, "all": 2000}.items():
        faults = rows[name]["metric_totals"][event]
        assert pages <= faults <= (4 * pages + 500 if SANITIZE else pages + 30), name
    assert 100_000 < rows["all"]["metric_totals"][clock] < 1.1 * rows["all"]["total_ns"] + 1e6


def test_fresh_pages_show_as_faults_and_a_missing_event_as_an_empty_cell(daemon, papi):
    request = "papi:perf::PAGE-FAULTS,perf::TASK-CLOCK,cuda:::no_such_event"
    result = run(EXAMPLES / "page_faults", env=daemon.env(KPROF_COLLECT=request, **papi))
    assert (result.stdout, result.stderr) == ("", "")
    assert_page_faults(daemon, "perf::PAGE-FAULTS", "perf::TASK-CLOCK")

    assert "PAPI cannot count cuda:::no_such_event" in warnings(daemon, "--kind", "range")
    assert ranges(daemon)["all"]["metric_totals"]["cuda:::no_such_event"] is None
    heading, row, *_ = daemon.ctl("ranges", env=environment(COLUMNS=250)).stdout.splitlines()
    assert row.split()[heading.split().index("cuda:::no_such_event")] == "-"
    lines = daemon.ctl("ranges", "--format", "csv").stdout.splitlines()
    assert {row["metric_totals.cuda:::no_such_event"] for row in csv.DictReader(lines)} == {""}


if not SANITIZE:  # whose library has to be loaded first

    def perf_environment(daemon, **extra):
        preload = BUILD / "tests/lib/libknown_cpu.so"
        return daemon.env(LD_PRELOAD=preload if preload.exists() else "", **extra)

    def test_papi_itself_counts_on_every_thread(daemon, papi):
        """The plug-in has no substitute for events that are spelled like this."""
        faults, clock = "perf::PERF_COUNT_SW_PAGE_FAULTS", "perf::PERF_COUNT_SW_TASK_CLOCK"
        env = perf_environment(daemon)
        answer = only(client(f"collect papi:{faults},{clock} nest 4", env))
        if answer != "0 ":
            pytest.skip(f"perf cannot be used here: {answer}")
        assert ranges(daemon)["inner"]["metric_counts"] == {faults: 200, clock: 200}
        daemon.ctl("clear", "--all")
        run(EXAMPLES / "page_faults", env={**env, "KPROF_COLLECT": f"papi:{faults},{clock}"})
        assert_page_faults(daemon, faults, clock)

    def test_context_switches_are_counted_or_refused_but_never_zero(daemon, papi):
        switches = "perf::CONTEXT-SWITCHES"
        run(EXAMPLES / "compiler", env=perf_environment(daemon, KPROF_COLLECT=f"papi:{switches}"))
        count = ranges(daemon)["build"]["metric_totals"][switches]
        if f"cannot count {switches}" in warnings(daemon, "--kind", "range"):
            assert count is None
        else:
            assert count >= 9  # it sleeps that often


def test_a_collector_that_cannot_be_loaded_says_why(daemon, papi):
    script = "collect nothing collect papi collect papi:perf::TASK-CLOCK collect papi:x timed k"
    absent, empty, good, again = client(script, daemon.env(**papi))
    assert re.match(f"-{errno.ENOENT} .*kprof/nothing.so", absent)
    assert re.match(f"-{errno.EINVAL} .*needs 1 to 32 events", empty)
    assert (good, again.split()[0]) == ("0 ", f"-{errno.EEXIST}")
    assert only(daemon.rows("query"))["metric_counts"] == {"perf::TASK-CLOCK": 1}
    assert "cannot load the collector 'nothing'" in warnings(daemon)


def test_the_autotuner_picks_its_fastest_variant_with_no_daemon():
    env = environment(ASAN_OPTIONS="detect_leaks=0")  # the real CUPTI may be tried, and leaks
    _, *rows, choice = map(str.split, run(EXAMPLES / "autotuner", env=env).stdout.splitlines())
    times = {name: list(map(int, numbers)) for name, *numbers in rows}
    assert len(times) == 3
    assert all(runs == 5 and 0 < low <= mean <= high for runs, low, mean, high in times.values())
    assert choice[1] == min(times, key=lambda name: times[name][1])
    assert SANITIZE or choice[1] != "gemm_columns"


def test_the_custom_tracer_example_waits_for_its_last_kernel(daemon):
    output = run(EXAMPLES / "custom_tracer", env=daemon.env()).stdout
    found = {
        name: (int(n), int(ns)) for name, n, ns in re.findall(r"(\w+): (\d+) calls, (\d+)", output)
    }
    rows = daemon.rows("query", "--span", 0, "--by", "kernel,gpu")
    assert found == {row["name"]: (5, pytest.approx(row["avg_ns"], abs=1)) for row in rows}
    assert set(found) == {"convolve", "activate"} and found["convolve"][1] >= 3 * MILLISECOND
    assert {row["gpu_name"] for row in rows} == {"Sleepy accelerator"}


def test_spans_select_what_their_results_held_and_the_stream_goes_on(daemon):
    first, second = reports(
        f"record outside 1 profile {HOST} 2 record first 2 begin fine 2 end result "
        "record outside 1 begin fine 2 end "
        "profile 0 0 record second 1 label phase 2 record second 2 result record outside 1",
        daemon.env(),
    )
    assert (first["span"], first["names"]) == (0, ["first", "first", "fine"])
    assert (second["span"], second["names"], second["total_ns"]) == (1, ["second"] * 3, 4)
    assert counts(daemon, "--span", 0) == {"first": 2}
    assert counts(daemon, "--span", 1) == {"second": 3}
    assert counts(daemon) == {"outside": 3, "first": 2, "second": 3}
    assert range_counts(daemon) == range_counts(daemon, "--span", 0) == {"fine": 1}


NVTX_SPAN = r"""
#include <kprof_profiler.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
int main(void) {
    struct kprof_profiler_options options = {sizeof(options), KPROF_TRACER_NVTX};
    struct kprof_summary span = {sizeof(span)};
    struct kprof_profiler *profiler;
    struct kprof_result *result;
    kprof_profiler_create(&options, &profiler);
    kprof_profiler_prepare(profiler);
    kprof_profiler_start(profiler);
    nvtxRangePushA("inside");
    nvtxRangePop();
    kprof_profiler_stop(profiler, &result);
    kprof_result_summary(result, &span);
    printf("%lu %u\n", span.records, span.tracers);
}
"""


if not SANITIZE:  # which the program would have to be built with

    def test_a_span_takes_nvtx_ranges_and_says_that_it_did(daemon, folder):
        if not (PROGRAMS / "nvtx_user").exists():
            pytest.skip("NVTX's headers come with the CUDA toolkit")
        toolkit = Path(cmake_setting("KPROF_NVCC")).resolve().parent.parent
        flags = [f"-I{toolkit}/include", f"-I{ROOT}/client-lib/include", LIBKPROF, "-ldl"]
        flags += [f"-Wl,-rpath,{LIBKPROF.parent}", "-o", folder / "span"]
        run("cc", "-x", "c", "-", "-x", "none", *flags, input=NVTX_SPAN)
        assert run(folder / "span", env=nvtx_environment(daemon)).stdout == f"1 {NVTX}\n"
        assert run(folder / "span", env=daemon.env()).stdout == "0 0\n"


def test_a_thousand_spans_wait_for_the_daemon(new_daemon):
    daemon = new_daemon()
    spans = " ".join(f"profile {HOST} 0 record k{span} 1 result" for span in range(1000))
    program = start_client(f"{spans} wait", daemon.env())
    for _ in range(1000):
        program.process.stdout.readline()
    daemon.start()
    program.finish()
    for span in 0, 255, 256, 999:
        assert counts(daemon, "--span", span) == {f"k{span}": 1}


@pytest.fixture
def gpu_environment(daemon, player):
    return {**traced(daemon.env()), "STANDIN_CALLS": str(player.calls_file)}


@pytest.mark.parametrize("injected", [True, False])
def test_stop_waits_for_the_gpus_so_the_last_kernel_is_in(daemon, gpu_environment, injected):
    if not injected:
        del gpu_environment["CUDA_INJECTION64_PATH"]
    script = (
        f"cuda launch before 0 0 event drop check_cupti profile {GPU} 0 launch on0 0 0 "
        "event drop launch on1 1 0 result launch after 0 0 event sync"
    )
    usable, result = client(script, gpu_environment)
    result = json.loads(result)
    assert (usable, result["names"], result["dropped"]) == ("usable", ["on0", "on1"], 1)
    assert (result["error"], result["warning"], result["total_ns"]) == (0, "", 2000)
    assert counts(daemon, "--span", 0) == {"on0": 1, "on1": 1}
    assert set(counts(daemon)) == {"on0", "on1", *(["before", "after"] if injected else [])}


def test_a_pause_does_not_blind_the_programs_own_profiler(daemon, gpu_environment):
    script = "cuda print ready wait profile 0 0 begin r 1 launch k 0 0 end result"
    program = start_client(script, gpu_environment)
    program.expect("ready")
    wait_for(lambda: daemon.rows("pause"), "the program to connect")
    assert json.loads(program.finish().stdout)["names"] == ["r", "k"]
    assert counts(daemon, "--kind", "kernel", "--kind", "range") == {}


def test_with_no_cupti_the_default_does_without_and_insisting_is_an_error(gpu_environment):
    env = {**gpu_environment, "STANDIN_DRIVER": "old"}
    reason, refusal = client(f"cuda check_cupti profile {GPU} 0", env)
    assert "too old" in reason and json.loads(refusal) == {"error": errno.ENODEV}
    result = only(reports("cuda profile 0 0 timed k result", env))
    assert (result["names"], result["tracers"] & GPU) == (["k"], 0)


def test_a_span_in_which_cupti_said_nothing_has_a_warning(gpu_environment):
    result = only(reports(f"cuda profile {GPU} 0 result", gpu_environment))
    assert "idle, or another profiler" in result["warning"]


if "thread" not in SANITIZE:  # which does not follow a child that starts a thread

    def test_a_child_whose_parent_started_cupti_says_that_it_is_not_traced(daemon, gpu_environment):
        """The parent finds no driver loaded, so the child may start one."""
        client("check_cupti fork cuda launch k 0 0 exit 0 reap", gpu_environment)
        assert "before this process was forked" in warnings(daemon)


def test_kernels_are_put_down_to_the_range_that_launched_them(daemon, gpu_environment):
    """They run five seconds later, when no range is open any more."""
    late = "0 5000000000"
    script = (
        f"cuda launch k {late} begin outer 1 launch k {late} begin inner 1 launch k {late} "
        f"launch k {late} timed host end launch k {late} launch k {late} end event sync"
    )
    client(script, {**gpu_environment, "KPROF_TRACE": "gpu,host,launch"})
    rows = daemon.rows("query", "--by", "range,kernel")
    assert {(row["range"], row["name"]): row["count"] for row in rows} == {
        (None, "k"): 1,
        ("outer", "k"): 3,
        ("inner", "k"): 2,
        ("inner", "host"): 1,
    }


def test_launch_tracing_is_advised_only_where_it_was_off(daemon):
    for job in "gpu", "launch":
        client("timed k record k 2", daemon.env(KPROF_TRACE=job, KPROF_JOB=job))
    off, on = (warnings(daemon, "--by", "range", "--job", job) for job in ("gpu", "launch"))
    assert "(3 here): trace with launch in KPROF_TRACE" in off
    assert "(2 here)" in on and "KPROF_TRACE" not in on


def test_finished_gpu_work_keeps_the_identity_that_it_ran_under(daemon, gpu_environment):
    """CUPTI still holds each kernel as the identity changes."""
    changes = {"first": "job b", "second": "rank 1", "third": "label phase eval", "last": ""}
    script = " ".join(f"launch {name} 0 0 event sync {change}" for name, change in changes.items())
    client(f"job a cuda {script}", gpu_environment)
    rows = daemon.rows("query", "--by", "kernel,job,rank")
    assert {row["name"]: (row["job"], row["rank"]) for row in rows} == {
        "first": ("a", None),
        "second": ("b", None),
        "third": ("b", 1),
        "last": ("b", 1),
    }
    assert counts(daemon, "--label", "phase=eval") == {"last": 1}


def test_a_value_past_a_records_32_metrics_shows_in_coverage(daemon):
    metrics = " ".join(f"metric m{number} 1" for number in range(33))
    client(f"begin wide 1 {metrics} end", daemon.env())
    assert len(ranges(daemon)["wide"]["metric_totals"]) == 32
    assert "kprof_metric_add were left out" in warnings(daemon, "--kind", "range")
