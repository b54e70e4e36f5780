"""`kprofctl export`: the file's form, the way back through `import`, and how it is written."""

# Sanitizers: address

import gzip
import json
import os
import resource
import signal
import subprocess
from collections import Counter, defaultdict
from decimal import Decimal

import pytest
from expected import assert_matches, read_expected
from harness import KPROFCTL, SANITIZE, environment, kprofctl, wait_for
from importing import EPOCH_US, document, host_event, kernel, peak_kib, write_long_trace
from wire import EPOCH, store

ALL_KINDS = [f"--kind={kind}" for kind in ("kernel", "memcpy", "memset", "range", "launch")]
NOT_KEPT = ("job", "gpu_uuid", "metrics")


def load(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data, parse_float=Decimal)


def slices(trace):
    return [event for event in trace["traceEvents"] if event["ph"] == "X"]


def records(daemon, job):
    """Everything that an export keeps of each record."""
    return Counter(
        json.dumps({key: value for key, value in row.items() if key not in NOT_KEPT})
        for row in daemon.rows("trace", "--job", job, *ALL_KINDS)
    )


def import_rank(daemon, folder, rank, gpu, host="node1", model="A100"):
    """A step with two launches. Every rank has the same pid, stream and correlation ids."""
    events = [host_event("user_annotation", f"step of {rank}", EPOCH_US, 50)]
    for i in (1, 2):
        ts = EPOCH_US + 10 * i
        events.append(host_event("cuda_runtime", "cudaLaunchKernel", ts, 1, correlation=i))
        events.append(kernel(f"k{i}", f"{ts + 2}.001", 3.5, device=gpu, correlation=i))
    facts = dict(distributedInfo={"rank": rank}, host_name=host)
    path = folder / f"rank{rank}.json"
    path.write_text(document(events, deviceProperties=[{"id": gpu, "name": model}], **facts))
    daemon.ctl("import", "--job", "j", path)


@pytest.mark.parametrize(
    "source",
    [
        "b200_eager.json.gz",
        "rocm_vllm_graph.json.gz",
        "v100_dlrm_8rank",
        "nsys2022_a100_saxpy.sqlite.gz",
    ],
)
def test_importing_an_export_gives_the_same_records(daemon, traces, folder, source):
    daemon.ctl("import", "--job", "first", traces / source)
    daemon.ctl("export", "-o", folder / "again.json.gz")
    daemon.ctl("import", folder / "again.json.gz")
    assert records(daemon, "again") == records(daemon, "first")
    rows = daemon.rows("query", "--job", "again", "--exact")
    assert_matches(rows, read_expected(traces, source.split(".")[0]), exact=True)


def test_the_file_is_in_pytorchs_dialect(daemon, folder):
    import_rank(daemon, folder, rank=3, gpu=2)
    [summary] = daemon.rows("export", "-o", folder / "t.json")
    counts = dict(kernels=2, memcpys=0, memsets=0, ranges=1, launches=2)
    assert summary == {"file": str(folder / "t.json"), **counts}
    assert '"rank": 3' in (folder / "t.json").read_text()
    trace = load(folder / "t.json")
    assert (trace["host_name"], trace["deviceProperties"]) == ("node1", [{"id": 2, "name": "A100"}])
    base_us = trace["baseTimeNanoseconds"] // 1000 - EPOCH_US
    assert [
        (e["cat"], e["name"], e["pid"], e["tid"], base_us + e["ts"], e["dur"])
        for e in slices(trace)
    ][:3] == [
        ("user_annotation", "step of 3", 100, 100, 0, 50),
        ("cuda_runtime", "cudaLaunchKernel", 100, 100, 10, 1),
        ("kernel", "k1", 2, 7, Decimal("12.001"), Decimal("3.5")),
    ]


def test_ranks_with_the_same_numbers_stay_apart(daemon, folder):
    import_rank(daemon, folder, rank=0, gpu=0)
    import_rank(daemon, folder, rank=1, gpu=0, host="node2", model="H100")
    daemon.ctl("export", "-o", folder / "both.json")
    trace = load(folder / "both.json")
    assert not {"distributedInfo", "host_name"} & set(trace) and not trace["deviceProperties"]
    names = {e["pid"]: e["args"]["name"] for e in trace["traceEvents"] if "process" in e["name"]}
    assert Counter(names[event["pid"]] for event in slices(trace)) == {
        "j rank 0 pid 100 on node1": 3,
        "j rank 1 pid 100 on node2": 3,
        "GPU 0 (A100) of j rank 0 pid 100 on node1": 2,
        "GPU 0 (H100) of j rank 1 pid 100 on node2": 2,
    }
    arrows = defaultdict(list)
    for event in trace["traceEvents"]:
        if event.get("cat") == "ac2g":
            arrows[event["id"]].append((event["ph"], names[event["pid"]]))
    assert len(arrows) == 4
    for (start, process), (finish, gpu) in arrows.values():
        assert (start, finish) == ("s", "f") and gpu.endswith(f" of {process}")

    rows = daemon.rows("import", folder / "both.json")
    assert sorted((r["rank"], r["host"], r["pid"], r["kernels"], r["launches"]) for r in rows) == [
        (0, "node1", 100, 2, 2),
        (1, "node2", 100, 2, 2),
    ]


def test_kernels_that_overlap_get_rows_of_their_own(daemon, folder):
    events = [kernel(ts=EPOCH_US + start, dur=10) for start in (0, 4, 8, 10)]
    (folder / "in.json").write_text(document(events))
    daemon.ctl("import", folder / "in.json")
    daemon.ctl("export", "-o", folder / "out.json")
    found = slices(load(folder / "out.json"))
    tids = [event["tid"] for event in found]
    assert tids[0] == tids[3] == 7 and len(set(tids)) == 3
    assert {event["args"]["stream"] for event in found} == {7}


def test_filters_choose_gpu_work_and_its_processes_bring_their_ranges(daemon, folder):
    def names(*filters):
        trace = json.loads(daemon.ctl("export", "-o", "-", *filters).stdout)
        return sorted(event["name"] for event in slices(trace))

    import_rank(daemon, folder, rank=0, gpu=0)
    import_rank(daemon, folder, rank=1, gpu=3)
    call = "cudaLaunchKernel"
    assert names("--gpu", 3) == [call, call, "k1", "k2", "step of 1"]
    assert names("--gpu", 3, "--kernel", "k2", "--kind=kernel", "--kind=range") == [
        "k2",
        "step of 1",
    ]
    assert names("--kind", "range", "--kernel", "of 0") == ["step of 0"]
    window = ["--since", "2023-11-14T22:13:20.000011Z", "--until", "2023-11-14T22:13:20.000021Z"]
    assert names("--rank", 0, *window) == [call, "k1"]


def test_processes_that_were_not_chosen_leave_no_mark(daemon, folder):
    import_rank(daemon, folder, rank=0, gpu=3)
    (folder / "old.json").write_text(document([host_event("cpu_op", "long ago", 5, 1)]))
    daemon.ctl("import", folder / "old.json")
    trace = json.loads(daemon.ctl("export", "--gpu", 3, "-o", "-").stdout)
    assert len(slices(trace)) == 5 and all(event["ts"] < 86_400e6 for event in slices(trace))


def test_odd_names_and_what_is_unknown_come_back_as_they_were(daemon, folder):
    events = [{"ph": "X", "cat": "kernel", "name": 'a"\\\n\x1b\u202e🙂', "ts": 0, "dur": 0}]
    events += [{"ph": "X", "cat": "cpu_op", "name": "ProfilerStep#3", "ts": 0, "dur": 1}]
    for number, trace in enumerate((events, [kernel()])):
        (folder / f"{number}.json").write_text(document(trace))
        daemon.ctl("import", "--job", "first", folder / f"{number}.json")
    daemon.ctl("export", "--output", folder / "again.json")
    daemon.ctl("import", folder / "again.json")
    assert records(daemon, "again") == records(daemon, "first")
    assert len(records(daemon, "again")) == 3


def test_a_live_source_is_exported_like_an_import(daemon, folder):
    at = dict(start=EPOCH + 5, duration=70)
    inner = dict(kind="range", name="fuse", category="compile", thread=9, depth=1, self=70)
    outer = inner | dict(name="zero self", depth=0, self=0, metrics={"faults": 2.5})
    work = dict(name="_Z5saxpyi", device=0, stream=2**40, grid=(4, 1, 1), correlation=3)
    devices = [dict(ordinal=0, uuid="GPU-1", index=3, name="H100")]
    store(daemon, [at | inner, at | outer, at | work], devices, job="first", rank=2)
    daemon.ctl("export", "--gpu", "GPU-1", "-o", folder / "again.json")
    events = {event["name"]: event for event in slices(load(folder / "again.json"))}
    assert (events["saxpy(int)"]["pid"], events["fuse"]["cat"]) == (3, "user_annotation")
    assert events["saxpy(int)"]["tid"] < 2**31
    assert events["zero self"]["args"]["kprof metrics"] == {"faults": Decimal("2.5")}
    daemon.ctl("import", folder / "again.json")
    assert records(daemon, "again") == records(daemon, "first")


def test_no_match_gives_an_empty_trace_and_a_hint(daemon, folder):
    result = daemon.ctl("export", "--job", "nobody", "-o", folder / "none.json.gz")
    assert "nothing matches" in result.stderr and not slices(load(folder / "none.json.gz"))
    assert daemon.rows("import", folder / "none.json.gz") == []


def test_losses_are_told_beside_the_file_and_in_it(daemon, folder):
    (folder / "in.json").write_text(document([kernel(), kernel(dur=-1)]))
    daemon.ctl("import", folder / "in.json")
    result = daemon.ctl("export", "-o", "/dev/stdout")
    assert json.loads(result.stdout)["kprofCoverage"]["invalid"] == 1
    assert "1 invalid record" in result.stderr


def test_records_that_have_expired_are_not_missed_in_silence(new_daemon, folder):
    daemon = new_daemon(keep_records="1s").start()
    import_rank(daemon, folder, rank=0, gpu=3)
    wait_for(lambda: not daemon.rows("trace", *ALL_KINDS), "the records to expire", timeout=90)
    answer = daemon.json("export", "--gpu", 3, "-o", folder / "t.json")
    assert answer["rows"][0]["kernels"] == 0 and answer["coverage"]["warnings"]


@pytest.mark.parametrize("words", [(), ("-o",), ("-o", ""), ("-o", "t", "--kind", "copies")])
def test_wrong_usage_has_status_2(folder, words):
    assert kprofctl("export", *words, cwd=folder, status=2).stderr.startswith("kprofctl: ")


def test_a_failure_leaves_what_was_there(daemon, folder):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    daemon.ctl("import", write_long_trace(folder / "long.json", 1000))
    (folder / "out").mkdir()
    path = folder / "out/t.json"
    path.write_text("old")
    result = daemon.ctl("export", "-o", path, preexec_fn=limit_files, status=1)
    assert result.stderr == f"kprofctl: cannot write {path}: File too large\n"
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")
    assert "No such file" in daemon.ctl("export", "-o", folder / "absent/t", status=1).stderr
    assert "No space left" in daemon.ctl("export", "-o", "/dev/full", status=1).stderr
    assert "is a database" in daemon.ctl("export", "-o", daemon.db, status=1).stderr


def test_an_export_that_is_interrupted_leaves_nothing(daemon, folder):
    (folder / "out").mkdir()
    daemon.process.send_signal(signal.SIGSTOP)
    command = [KPROFCTL, "--dir", daemon.dir, "export", "-o", folder / "out/t.json"]
    with subprocess.Popen(command, env=environment()) as exporting:
        wait_for(lambda: os.listdir(folder / "out"), "the export to begin")
        exporting.terminate()
    assert (exporting.returncode, os.listdir(folder / "out")) == (-signal.SIGTERM, [])


@pytest.mark.slow
@pytest.mark.skipif(bool(SANITIZE), reason="a sanitizer's own memory hides the program's")
def test_memory_does_not_grow_with_the_records(daemon, folder):
    daemon.ctl("import", write_long_trace(folder / "long.json", 50_000))
    fifth = peak_kib(daemon, "export", "--until", "2023-11-14T22:13:20.1Z", "-o", "/dev/null")
    assert peak_kib(daemon, "export", "-o", folder / "all.json") < 1.25 * fifth + 1024
    assert (folder / "all.json").read_bytes().count(b'"ph":"X"') == 150_000
