"""Real traces, imported, give their known results."""

# Sanitizers: address

import bisect
import gzip
import json
import subprocess
from collections import Counter, defaultdict
from decimal import Decimal

import pytest
from expected import JSON_TRACES, assert_matches, read_expected, trace_path
from harness import KPROFCTL, SANITIZE, TIMEOUT, environment, wait_for
from importing import Relay

GPU_KINDS = {"kernel": "kernel", "gpu_memcpy": "memcpy", "gpu_memset": "memset"}
OLD_NAMES = {"Kernel": "kernel", "Memcpy": "gpu_memcpy", "Memset": "gpu_memset"}
OLD_NAMES |= {"Operator": "cpu_op", "Runtime": "cuda_runtime"}


def events_by_category(path):
    found = defaultdict(list)
    for event in json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)["traceEvents"]:
        if event["ph"] == "X":
            found[OLD_NAMES.get(event["cat"], event["cat"])].append(event)
    return found


@pytest.mark.parametrize("name", JSON_TRACES)
def test_a_trace_gives_its_known_statistics(daemon, traces, name):
    daemon.ctl("import", trace_path(traces, name))
    answer = daemon.json("query", "--job", name)
    assert_matches(answer["rows"], read_expected(traces, name))
    assert (answer["coverage"]["dropped"], answer["coverage"]["invalid"]) == (0, 0)
    assert_matches(daemon.rows("query", "--exact"), read_expected(traces, name), exact=True)


def test_rollups_alone_give_the_same_statistics(new_daemon, traces):
    daemon = new_daemon(keep_records="1s").start()
    daemon.ctl("import", *(trace_path(traces, name) for name in JSON_TRACES))
    wait_for(lambda: not daemon.rows("trace", "--limit", 1), "the records to expire", timeout=90)
    for name in JSON_TRACES:
        assert_matches(daemon.rows("query", "--job", name), read_expected(traces, name))


@pytest.mark.parametrize("name", ["b200_eager"] if SANITIZE else JSON_TRACES)
def test_a_daemon_that_is_killed_half_way_changes_nothing(daemon, folder, traces, name):
    relay = Relay(folder / "relay", daemon)
    command = [KPROFCTL, "--dir", relay.dir, "--format", "json", "import", trace_path(traces, name)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as importing:
        with relay.half_way():
            daemon.kill()
        daemon.start()
        summary = json.loads(importing.communicate(timeout=TIMEOUT)[0])["rows"]
    assert importing.returncode == 0
    assert_matches(daemon.rows("query", "--exact"), read_expected(traces, name), exact=True)
    ranges = sum(row["count"] for row in daemon.rows("query", "--kind", "range"))
    assert ranges == sum(row["ranges"] for row in summary) > 0


def test_each_file_of_a_folder_is_a_rank_of_one_job(daemon, traces):
    daemon.ctl("import", traces / "v100_dlrm_8rank")
    rows = daemon.rows("query", "--by", "job,rank,gpu")
    assert sorted((row["job"], row["rank"], row["gpu"]) for row in rows) == [
        ("v100_dlrm_8rank", rank, rank) for rank in range(8)
    ]


@pytest.mark.parametrize("name", ["a100_long_names", "rocm_vllm_graph", "h100_qwen"])
def test_copies_memsets_and_launch_calls_are_those_of_the_file(daemon, traces, name):
    daemon.ctl("import", trace_path(traces, name))
    events = events_by_category(trace_path(traces, name))
    for category, kind in GPU_KINDS.items():
        rows = daemon.rows("trace", "--kind", kind)
        assert Counter(
            (r["duration_ns"], r["stream"], r["bytes"], r["grid"] and tuple(r["grid"]))
            for r in rows
        ) == Counter(
            (e["dur"] * 1000, a["stream"], a.get("bytes"), a.get("grid") and tuple(a["grid"]))
            for e in events[category]
            for a in [e["args"]]
        )

    launched = {e["args"]["correlation"] for category in GPU_KINDS for e in events[category]}
    rows = daemon.rows("trace", "--kind", "launch")
    assert rows and events["kernel"]
    assert sorted((r["correlation"], r["name"], r["thread"], r["pid"]) for r in rows) == sorted(
        (e["args"]["correlation"], e["name"], e["tid"], e["pid"])
        for e in events["cuda_runtime"] + events["cuda_driver"]
        if e["args"]["correlation"] in launched
    )


def test_kernels_go_to_the_range_that_launched_them(daemon, traces):
    daemon.ctl("import", trace_path(traces, "h100_qwen"))
    events = events_by_category(trace_path(traces, "h100_qwen"))
    ranges = [
        (e["ts"], -e["dur"], e["args"]["External id"], e["ts"] + e["dur"], e["tid"], e["name"])
        for e in events["user_annotation"] + events["cpu_op"]
    ]
    ranges.sort()
    calls = {e["args"]["correlation"]: e for e in events["cuda_runtime"] + events["cuda_driver"]}
    counts, totals_ns = Counter(), Counter()
    for event in events["kernel"]:
        # Some were launched before the profiler started, and so by no range.
        call = calls.get(event["args"]["correlation"], {"ts": -1})
        begun = ranges[: bisect.bisect(ranges, (call["ts"], 1))]
        around = (r[5] for r in reversed(begun) if r[3] > call["ts"] and r[4] == call["tid"])
        key = (next(around, None), event["name"])
        counts[key] += 1
        totals_ns[key] += event["dur"] * 1000

    rows = daemon.rows("query", "--by", "range,kernel")
    assert {(r["range"], r["name"]): (r["count"], r["total_ns"]) for r in rows} == {
        key: (counts[key], totals_ns[key]) for key in counts
    }
    assert len({name for name, _ in counts}) > 10


@pytest.mark.parametrize("name", ["a100_long_names", "h100_qwen", "a100_nccl", "cpu_only"])
def test_ranges_nest_as_a_separate_computation_says(daemon, traces, name):
    daemon.ctl("import", trace_path(traces, name))
    events = events_by_category(trace_path(traces, name))
    ranges = events["user_annotation"] + events["cpu_op"]
    assert ranges
    stacks = defaultdict(list)
    for event in sorted(ranges, key=lambda e: (e["ts"], -e["dur"], e["args"]["External id"])):
        stack = stacks[event["tid"]]
        while stack and stack[-1]["ts"] + stack[-1]["dur"] <= event["ts"]:
            stack.pop()
        event.update(depth=len(stack), self=event["dur"])
        if stack:
            stack[-1]["self"] -= event["dur"]
        stack.append(event)

    assert Counter(
        (r["category"], r["name"], r["thread"], r["depth"], r["self_ns"])
        for r in daemon.rows("trace", "--kind", "range")
    ) == Counter((e["cat"], e["name"], e["tid"], e["depth"], e["self"] * 1000) for e in ranges)
