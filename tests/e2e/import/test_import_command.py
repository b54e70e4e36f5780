"""`kprofctl import`: what it takes, what it says, and repeats and interruptions."""

# Sanitizers: address

import csv
import gzip
import json
import os
import pty
import subprocess

import pytest
from folding import value
from harness import KPROFCTL, SANITIZE, environment, kprofctl
from importing import Relay, document, host_event, kernel, peak_kib, write_long_trace


def write(path, *names, **after):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(document([kernel(name) for name in names], **after))
    return path


def counts(daemon, *options):
    rows = daemon.rows("query", "--by", "job,kernel", *options)
    return {(row["job"], row["name"]): row["count"] for row in rows}


def test_the_job_is_the_name_of_the_file_or_folder_unless_given(daemon, folder):
    daemon.ctl("import", write(folder / "node1_77.pt.trace.json.gz", "a"))
    daemon.ctl("import", f"{write(folder / 'run.3/rank0.json', 'b').parent}/")
    daemon.ctl("import", ".", cwd=write(folder / "here/x", "c").parent)
    daemon.ctl("import", write(folder / "d.json", "d"), "--job", "4812")
    assert set(counts(daemon)) == {("node1_77", "a"), ("run.3", "b"), ("here", "c"), ("4812", "d")}


@pytest.mark.parametrize("words", [(), ("--job", "", "a"), ("--job", "j" * 513, "a")])
def test_wrong_usage_has_status_2(folder, words):
    assert kprofctl("import", *words, cwd=folder, status=2).stderr.startswith("kprofctl: ")


def test_a_repeat_is_counted_once_and_names_its_job(daemon, folder):
    first = write(folder / "first.json", "a", "a")
    (folder / "copy").write_bytes(gzip.compress(first.read_bytes()))
    assert daemon.rows("import", first)[0]["result"] == "imported"
    answer = daemon.json("import", folder / "copy", "--job", "second")
    [row] = answer["rows"]
    assert (row["result"], row["job"], row["kernels"]) == ("already stored", "first", 2)
    assert "under the job 'first'" in answer["coverage"]["warnings"][0]
    assert "not counted again" in daemon.ctl("import", first).stdout
    assert counts(daemon) == {("first", "a"): 2}


def test_a_cleared_import_can_be_made_again(daemon, folder):
    path = write(folder / "first.json", "a")
    daemon.ctl("import", path)
    daemon.ctl("clear", "--job", "first")
    daemon.ctl("import", path, "--job", "second")
    assert counts(daemon) == {("second", "a"): 1}


def assert_long_trace_is_stored_once(daemon, kernels):
    for kind, duration_ns in (("kernel", 3000), ("launch", 1000), ("range", 5000)):
        [row] = daemon.rows("query", "--kind", kind, "--by", "job")
        assert (row["count"], row["total_ns"]) == (kernels, kernels * duration_ns), kind


def test_an_interrupted_import_resumes(daemon, folder):
    path = write_long_trace(folder / "long.json", 40_000)
    relay = Relay(folder / "relay", daemon)
    command = [KPROFCTL, "--dir", relay.dir, "import", path]
    with subprocess.Popen(command, env=environment()) as importing, relay.half_way():
        importing.kill()
    assert 0 < counts(daemon)["long", "k"] < 40_000
    assert daemon.rows("import", path)[0]["result"] == "resumed"
    assert_long_trace_is_stored_once(daemon, 40_000)
    assert daemon.json("query")["coverage"]["incomplete"] == 0


def test_batches_end_where_an_earlier_version_would_resume(daemon, folder):
    daemon.ctl("import", write_long_trace(folder / "long.json", 10_000))
    assert value(daemon, "SELECT stored_batch FROM sources") == 17


def test_the_same_file_imported_twice_at_once_is_counted_once(daemon, folder):
    command = [KPROFCTL, "--dir", daemon.dir, "import", write_long_trace(folder / "t", 20_000)]
    both = [subprocess.Popen(command, env=environment()) for _ in range(2)]
    assert 0 in [importing.wait() for importing in both]
    assert_long_trace_is_stored_once(daemon, 20_000)


def test_a_folder_is_searched_and_its_other_files_are_skipped(daemon, folder):
    logs = folder / "logs"
    write(logs / "rank0.json", "a")
    write(logs / "deeper/no-ending", "b")
    write(logs / ".ipynb_checkpoints/old.json", "hidden")
    (logs / "linked").symlink_to(write(folder / "outside.json", "c"))
    (logs / "loop").symlink_to(logs)
    (logs / "config.json").write_text('{"lr": 0.1}')
    (logs / "train.log").write_text("[rank 0] step 1\n")
    os.mkfifo(logs / "fifo")
    warnings = daemon.json("import", logs)["coverage"]["warnings"]
    assert [warning.split(":")[0] for warning in warnings] == [
        f"Skipped {logs / name}" for name in ("config.json", "fifo", "loop", "train.log")
    ]
    assert set(counts(daemon)) == {("logs", name) for name in "abc"}


def test_many_skipped_files_do_not_hide_other_warnings(daemon, folder):
    write(folder / "logs/z.json")
    for number in range(30):
        (folder / f"logs/{number}.log").write_text("step 1\n")
    warnings = daemon.json("import", folder / "logs")["coverage"]["warnings"]
    assert len(warnings) == 7 and "no GPU work" in warnings[5] and "25 more files" in warnings[6]


def test_a_folder_with_no_trace_is_a_failure(daemon, folder):
    (folder / "logs").mkdir()
    (folder / "logs/trace.bz2").write_bytes(b"BZh9")
    [line] = daemon.ctl("import", folder / "logs", status=1).stderr.splitlines()
    assert "holds no trace" in line and "bzip2" in line


@pytest.mark.parametrize("as_folder", [False, True])
def test_one_bad_file_does_not_keep_the_others_out(daemon, folder, as_folder):
    paths = [write(folder / "logs" / name, name) for name in "abc"]
    paths[1].write_text(paths[1].read_text()[:-3])
    operands = [folder / "logs"] if as_folder else paths
    result = daemon.ctl("--format", "json", "import", "--job", "j", *operands, status=1)
    [line] = result.stderr.splitlines()
    assert line.startswith(f"kprofctl: {paths[1]}: cut off at line")
    assert json.loads(result.stdout)["coverage"]["warnings"] == ["1 file could not be imported."]
    assert set(counts(daemon)) == {("j", "a"), ("j", "c")}


def test_a_missing_file_is_named(daemon, folder):
    result = daemon.ctl("import", folder / "absent", status=1)
    assert (
        result.stderr == f"kprofctl: {folder}/absent: cannot open it: No such file or directory\n"
    )


@pytest.mark.parametrize("operand", ["-", "/dev/stdin"])
def test_a_trace_can_come_through_a_pipe(daemon, operand):
    daemon.ctl("import", operand, input=gzip.compress(document([kernel()]).encode()), text=False)
    assert counts(daemon) == {("stdin", "saxpy"): 1}


@pytest.mark.parametrize("events", [[], [host_event("cpu_op", "aten::mm", 1, 2)]])
def test_a_trace_with_no_gpu_work_is_imported_with_a_warning(daemon, folder, events):
    (folder / "cpu.json").write_text(document(events))
    answer = daemon.json("import", folder / "cpu.json")
    assert "no GPU work" in answer["coverage"]["warnings"][0]
    assert len(daemon.rows("query", "--kind", "range")) == len(answer["rows"]) == len(events)


def test_the_summary_comes_in_three_formats(daemon, folder):
    path = write(folder / "t.json", "a", "b", distributedInfo={"rank": 3})
    table = daemon.ctl("import", path).stdout.splitlines()
    assert table[0].split() == ["FILE", "JOB", "RANK", "KERNELS", "RESULT"]
    assert table[1].split() == [str(path), "t", "3", "2", "imported"]
    [row] = csv.DictReader(daemon.ctl("import", path, "--format", "csv").stdout.splitlines())
    assert (row["rank"], row["pid"], row["kernels"], row["memcpys"]) == ("3", "", "2", "0")
    answer = daemon.json("import", path)
    assert list(answer["rows"][0]) == list(row)
    assert answer["coverage"]["to"] == "2023-11-14T22:13:20.000002000Z"


def test_with_no_daemon_it_makes_a_database_here(folder):
    result = kprofctl("import", write(folder / "t.json", "a"), cwd=folder)
    assert "./kprof.db" in result.stderr
    answer = kprofctl("--db", folder / "kprof.db", "query", "--format", "json").stdout
    assert [row["name"] for row in json.loads(answer)["rows"]] == ["a"]


def test_progress_is_shown_only_on_a_terminal(daemon, folder):
    path = write(folder / "t.json", "a")
    screen, terminal = pty.openpty()
    command = [KPROFCTL, "--dir", daemon.dir, "import", path]
    subprocess.run(command, stderr=terminal, env=environment(TERM="xterm"), check=True)
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert f"reading {path}: 100%" in shown.decode() and shown.endswith(b"\r\x1b[K$")
    assert daemon.ctl("import", path).stderr == ""


@pytest.mark.slow
@pytest.mark.skipif(bool(SANITIZE), reason="a sanitizer's own memory hides the program's")
def test_memory_does_not_grow_with_the_file(daemon, folder):
    small, large = (write_long_trace(folder / f"{n}.json", n) for n in (30_000, 120_000))
    assert peak_kib(daemon, "import", large) < 1.25 * peak_kib(daemon, "import", small)
