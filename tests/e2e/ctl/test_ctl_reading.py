"""Tables that one command answers in full, and that cannot be misread."""

# Sanitizers: address

import wire
from ctl_data import START, Feed


def lines(daemon, *arguments, width=80):
    found = daemon.ctl(*arguments, env=daemon.env(COLUMNS=width)).stdout.splitlines()
    assert max(map(len, found)) <= width
    return found


def test_a_shape_that_has_no_room_gets_a_line_of_its_own(daemon, traces):
    daemon.ctl("import", traces / "h100_qwen.json.gz")
    shape = "grid 132, block 384, regs 168, shared 226KiB"
    narrow = lines(daemon, "trace", "--limit", 3)
    assert narrow[6] == f"    {shape}, blk/sm 1, occ 19%"
    assert not any(line.startswith("No room") for line in narrow)
    assert lines(daemon, "query", "--by", "shape")[4] == f"    {shape}"
    assert "    shared 226KiB, blk/sm 1, occ 19%" in lines(daemon, "trace", "--limit", 3, width=44)
    wide = lines(daemon, "trace", "--limit", 3, width=160)
    assert wide[3].split()[-6:] == ["132", "384", "168", "226KiB", "1", "19%"]


def test_gpus_with_no_uuid_are_told_apart_by_their_job(daemon):
    record = {"name": "k", "start": START, "duration": 5, "device": 0}
    for job, device in {"a": {}, "b": {}, "c": {"uuid": "GPU-1"}}.items():
        wire.store(daemon, [record], [{"ordinal": 0, "index": 0, **device}], job=job, imported=True)
    for command in ("overview", "query", "stragglers"):
        rows = daemon.rows(command, "--by", "gpu")
        assert sorted(row["job"] or row["gpu_uuid"] for row in rows) == ["GPU-1", "a", "b"]
        assert "JOB" in lines(daemon, command, "--by", "gpu")[0].split()


def test_overview_says_when_idle_time_holds_other_work(daemon):
    with Feed(daemon, job="j") as feed:
        feed.add("gemm", [1000])
        feed.add("add", [3000], start=START + 1000)
    assert daemon.json("overview")["coverage"]["warnings"] == []
    for flags in (("--kernel", "gemm"), ("--class", "gemm"), ("--kind", "kernel")):
        (warning,) = daemon.json("overview", *flags)["coverage"]["warnings"]
        assert "counts as idle" in warning
    coverage = "Coverage: 1 source, 4.00us at 2026-03-01 03:12:00 UTC; nothing dropped."
    assert coverage in lines(daemon, "overview")


def test_the_same_flags_sort_and_limit_everywhere(daemon):
    for rank, durations in enumerate([[10] * 9, [50]]):
        with Feed(daemon, job="j", rank=rank, gpu=rank) as feed:
            feed.add("k", durations)
    for command in ("query", "top"):
        rows = daemon.rows(command, "--by", "rank", "--sort", "avg", "--limit", 1, "--since", "0")
        assert [row["rank"] for row in rows] == [1]
    for command in ("overview", "stragglers"):
        assert "Not shown: 1 more row; --limit all has them." in lines(
            daemon, command, "--limit", 1
        )


def test_copies_are_not_called_kernels(daemon):
    with Feed(daemon, job="j") as feed:
        feed.add("Memcpy HtoD", [10, 20], kind="memcpy")
    text = lines(daemon, "query", "--kind", "memcpy")
    assert text[0].startswith("NAME") and "Total: 30ns in 2 calls of 1 name." in text


def test_a_report_is_known_by_its_name_too(daemon, folder):
    (folder / "a.nsys-rep").write_bytes(bytes(range(1, 99)))
    stderr = daemon.ctl("import", "a.nsys-rep", cwd=folder, status=1).stderr
    assert "nsys export --type sqlite -o a.sqlite a.nsys-rep" in stderr
