"""libkprof as a guest: what it stores, what it counts, and what it never does to a program."""

import itertools
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
import releases
from client import client, counts, coverage, only, reports, start_client
from harness import BUILD, LIBKPROF, PROGRAMS, ROOT, SANITIZE, environment, run, wait_for
from standin import traced

MIB = 1 << 20
ALL_KINDS = [word for kind in ("kernel", "range") for word in ("--kind", kind)]


def triangle(count):
    """The total of kernels that last 1, 2, 3... ns."""
    return count * (count + 1) // 2


def totals(daemon, *flags):
    rows = daemon.rows("query", *flags)
    return sum(row["count"] for row in rows), sum(row["total_ns"] for row in rows)


def states(daemon):
    return sorted(row["state"] for row in daemon.rows("status"))


def assert_all_accounted_for(daemon, tally):
    """What the library took and could not send is dropped too."""
    lost = coverage(daemon)
    stored, _ = totals(daemon)
    assert stored + lost["dropped_by_cause"]["buffer_full"] == tally["kept"] + tally["full"]
    assert (lost["invalid"], lost["dropped_by_cause"]["limit"]) == (
        tally["invalid"],
        tally["limit"],
    )
    assert lost["incomplete"] == 0
    return lost


def test_every_field_of_the_c_api_arrives(daemon):
    client("sample", daemon.env())
    full, bare = daemon.rows("trace")
    wanted = {
        "name": "saxpy(int, float, float*)",
        "start": "2023-11-14T22:13:20.000000001Z",
        "duration_ns": 4100,
        "stream": 0,
        "correlation": 77,
        "graph": 5,
        "grid": [64, 2, 1],
        "block": [256, 1, 1],
        "registers": 40,
        "shared_bytes": 1024,
        "static_shared_bytes": 1000,
        "gpu_name": "Abacus",
        "gpu_uuid": "GPU-01234567-89ab-cdef-0123-456789abcdef",
    }
    assert {key: full[key] for key in wanted} == wanted
    unknown = [
        "stream",
        "correlation",
        "graph",
        "grid",
        "block",
        "registers",
        "shared_bytes",
        "gpu_uuid",
    ]
    assert [bare[key] for key in ("duration_ns", *unknown)] == [0] + [None] * len(unknown)
    copy, fill = (only(daemon.rows("query", "--kind", kind)) for kind in ("memcpy", "memset"))
    assert (copy["name"], copy["bytes"]) == ("Memcpy HtoD (Pageable -> Device)", 1 << 33)
    assert (fill["name"], fill["total_ns"]) == ("Memset (Device)", 10)


PORTABLE = """
#include <kprof_profiler.h>
static void leave_early(void) {
    KPROF_RANGE_SCOPE("scope", KPROF_CATEGORY_COMPILE, 1);
#ifdef __cplusplus
    throw 1;
#endif
}
int main(void) {
    static struct kprof_kernel kernel;
    kernel.size = sizeof(kernel);
    kernel.name = "portable";
    kernel.start_ns = kernel.end_ns = kprof_clock_ns();
#ifdef __cplusplus
    try { leave_early(); } catch (int) {}
#else
    leave_early();
#endif
    return kprof_kernel_record(&kernel) || kprof_flush(60000) || kprof_profiler_free(0);
}
"""


@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_headers_serve_c_and_cxx(daemon, folder, compiler):
    flags = ["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-"]
    flags += [f"-I{ROOT}/client-lib/include", f"-L{LIBKPROF.parent}", "-lkprof"]
    flags += [f"-Wl,-rpath,{LIBKPROF.parent}", *([f"-fsanitize={SANITIZE}"] if SANITIZE else [])]
    run(*compiler.split(), *flags, "-o", folder / "portable", input=PORTABLE)
    run(folder / "portable", env=daemon.env())
    assert counts(daemon, *ALL_KINDS) == {"portable": 1, "scope": 1}
    assert coverage(daemon)["invalid"] == 0


def test_the_library_needs_only_glibc_and_exports_what_its_headers_declare():
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBKPROF).stdout)
    own = r"lib(c|m|dl|pthread|rt)\.so|ld-linux" + (r"|lib[a-z]*san\." if SANITIZE else "")
    assert needed and [name for name in needed if not re.match(own, name)] == []

    headers = "".join(path.read_text() for path in (ROOT / "client-lib/include").iterdir())
    declared = set(re.findall(r"^KPROF_API [^(]*\b(kprof_\w+)\(", headers, re.M))
    exported = set(releases.symbols())
    assert exported == declared | {
        "InitializeInjection",
        "InitializeInjectionNvtx2",
        "InitializeInjectionNvtxExtension",
    }


def test_each_export_is_in_the_version_node_of_the_release_that_added_it():
    nodes = releases.symbol_nodes()
    released = set((releases.RELEASES / "0.1.0/symbols.txt").read_text().split())
    assert released < set(nodes)
    assert nodes == {name: "KPROF_0.1" if name in released else "KPROF_0.2" for name in nodes}


@pytest.mark.skipif(bool(SANITIZE), reason="the program would need the sanitizer's runtime")
def test_a_program_that_was_linked_before_there_were_version_nodes_runs(folder):
    names = (releases.RELEASES / "0.1.0/symbols.txt").read_text().split()
    (folder / "old.c").write_text("".join(f"void {name}(void) {{}}\n" for name in names))
    old = folder / "libkprof.so"
    run("cc", "-shared", "-fPIC", "-Wl,-soname,libkprof.so.0", "-o", old, folder / "old.c")
    (folder / "user.c").write_text(
        "".join(f"long {name}();\n" for name in names)
        + f"long (*all[])() = {{{', '.join(names)}}};\n"
        + "int main(void) { return kprof_clock_ns() < 1000000000000000000; }\n"
    )
    run("cc", "-o", folder / "user", folder / "user.c", old)
    assert "KPROF_" not in run("readelf", "--version-info", folder / "user").stdout
    done = run(folder / "user", env=environment(LD_LIBRARY_PATH=LIBKPROF.parent, LD_BIND_NOW=1))
    assert (done.returncode, done.stderr) == (0, "")


def test_eight_processes_of_four_threads_store_each_record_once(daemon):
    each = 2000 if SANITIZE else 25_000
    script = f"wait threads 4 {each}"
    programs = [start_client(script, daemon.env(RANK=rank)) for rank in range(8)]
    for program in programs:
        program.proceed()
    for program in programs:
        program.finish()
    rows = daemon.rows("query", "--by", "rank,kernel")
    assert {(row["rank"], row["name"]): (row["count"], row["total_ns"]) for row in rows} == {
        (rank, f"thread{thread}"): (each, triangle(each))
        for rank, thread in itertools.product(range(8), range(4))
    }


def test_records_arrive_with_no_flush_and_a_killed_program_is_incomplete(daemon):
    program = start_client("record k 10 wait", daemon.env())
    wait_for(lambda: counts(daemon) == {"k": 10}, "the records")
    program.process.kill()
    program.finish(-signal.SIGKILL)
    wait_for(lambda: states(daemon) == ["incomplete"], "the daemon to notice")
    assert coverage(daemon)["incomplete"] == 1


def seconds_to_exit(script, env, status=0):
    program = start_client(f"{script} print ready wait exit {status}", env)
    program.expect("ready")
    began = time.monotonic()
    result = program.finish(status)
    assert (result.stdout, result.stderr) == ("", "")
    return time.monotonic() - began


@pytest.mark.parametrize("absence", ["no socket", "a dead socket"])
def test_with_no_daemon_output_status_and_exit_time_are_unchanged(new_daemon, absence):
    daemon = new_daemon()
    if absence == "a dead socket":
        daemon.start().kill()

    def best(**extra):
        return min(seconds_to_exit("record k 1000", daemon.env(**extra), 3) for _ in range(3))

    assert best() < best(KPROF_DISABLE=1) + 0.1


def test_a_stopped_daemon_holds_up_no_call_and_the_exit_for_two_seconds(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    assert 1.5 < seconds_to_exit("record k 100000", daemon.env(), 3) < (5 if SANITIZE else 3)


@pytest.mark.parametrize("trouble", ["started later", "stopped"])
def test_nothing_is_lost_to_a_daemon_that_comes_late(new_daemon, trouble):
    daemon = new_daemon()
    if trouble == "stopped":
        daemon.start().process.send_signal(signal.SIGSTOP)
    program = start_client("record k 20000 flush 300 wait", daemon.env())
    program.expect("flush -110" if trouble == "stopped" else "flush -107")
    if trouble == "stopped":
        daemon.process.send_signal(signal.SIGCONT)
    else:
        daemon.start()
    wait_for(lambda: totals(daemon) == (20_000, triangle(20_000)), "the records")
    program.finish()
    assert states(daemon) == ["finished"]


def test_under_overload_sent_is_stored_plus_dropped_by_cause(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    script = f"configure {MIB} threads 4 50000 bad long_name {MIB + 1} x print sent wait tally"
    program = start_client(script, daemon.env())
    program.expect("sent")
    daemon.process.send_signal(signal.SIGCONT)
    tally = json.loads(program.finish().stdout)
    lost = assert_all_accounted_for(daemon, tally)
    assert (tally["kept"] + tally["full"], tally["invalid"], tally["limit"]) == (200_000, 2, 2)
    assert 0 < lost["dropped_by_cause"]["buffer_full"] < 200_000


def test_long_names_that_differ_at_the_end_are_two_kernels(daemon):
    client(f"long_name {MIB} a long_name {MIB} b long_name {MIB} a flush 60000", daemon.env())
    assert {name[-2:]: count for name, count in counts(daemon).items()} == {"na": 2, "nb": 1}


if not SANITIZE:  # which would be measured instead

    def test_memory_is_capped_with_no_daemon():
        before, after = reports("record k 1 memory record k 3000000 memory")
        assert after - before < 36 * MIB

    @pytest.mark.parametrize("what", [pytest.param("names", marks=pytest.mark.slow), "shapes"])
    def test_memory_is_flat_however_many_are_distinct(daemon, what):
        script = f"distinct {what} 0 50000 memory distinct {what} 50000 150000 memory"
        before, after = reports(script, daemon.env())
        assert after - before < 8 * MIB
        assert totals(daemon, "--by", "pid") == (150_000, triangle(149_999))


# ThreadSanitizer does not follow a child that starts a thread after a fork with threads.
if "thread" not in SANITIZE:

    def test_a_forked_child_is_a_new_source_and_repeats_nothing(daemon):
        script = "begin r 1 record parent 5 fork end record child 3 exit 0 reap record parent 2 end"
        child_pid = int(only(client(script, daemon.env())).split()[1])
        assert counts(daemon, *ALL_KINDS) == {"parent": 7, "child": 3, "r": 1}
        assert counts(daemon, "--pid", child_pid, *ALL_KINDS) == {"child": 3}
        assert states(daemon) == ["finished"] * 2
        assert coverage(daemon)["invalid"] == 0


if not SANITIZE:  # whose allocators can be forked in the middle of a call

    def test_forks_beside_a_recording_thread_neither_hang_nor_lose(daemon):
        tally = only(reports("background 20 forks 30 join tally", daemon.env()))
        assert counts(daemon) == {"steady": tally["kept"], "child": 30}


def test_a_child_that_records_nothing_starts_nothing_and_keeps_no_socket(daemon):
    program = start_client("record k 1 flush 60000 fork wait exit 0 reap", daemon.env())
    program.expect("flush 0")
    child = f"/proc/{program.process.stdout.readline().split()[1]}"
    wait_for(lambda: sorted(os.listdir(f"{child}/fd")) == ["0", "1", "2"], "the socket to close")
    names = [path.read_text() for path in Path(child).glob("task/*/comm")]
    assert names and "kprof\n" not in names
    program.finish()
    assert states(daemon) == ["finished"]


def test_threads_that_come_and_go_and_exit_handlers_lose_nothing(daemon):
    client("churn 50 record_at_exit", daemon.env())
    assert counts(daemon) == {"brief": 200, "dying": 200, "late": 2}


def test_an_exit_while_another_thread_records_is_clean(daemon):
    client("background 0 record k 1000 exit 4", daemon.env(), status=4)
    assert counts(daemon)["k"] == 1000


if "thread" not in SANITIZE:  # whose own thread would keep the program alive

    def test_the_library_does_not_keep_a_program_alive_whose_threads_have_ended(daemon):
        client("record k 3 pthread_exit", daemon.env())
        assert (counts(daemon), states(daemon)) == ({"k": 3}, ["finished"])


def test_dlclose_loses_nothing(daemon):
    run(PROGRAMS / "unloader", LIBKPROF, env=daemon.env())
    assert (counts(daemon), states(daemon)) == ({"loaded": 3}, ["finished"])


def test_a_reused_descriptor_is_never_touched_and_no_signal_is_taken(daemon):
    client("record before 1 flush 60000 close_all signals", daemon.env())
    assert (counts(daemon), states(daemon)) == ({"before": 1, "after": 1}, ["finished"])


def fail_each_in_turn(daemon, fault, command, env):
    """Each run is a job. Gives how many records of each were stored or counted as lost."""
    runs = quiet = 0
    # Threads make the count vary a little, so one run with no fault is not yet the end.
    while quiet < 3:
        runs += 1
        result = run(*command, env={**env, fault: str(runs), "KPROF_JOB": str(runs)})
        assert result.stderr in ("", "fault\n")
        quiet = 0 if result.stderr else quiet + 1
    assert runs > 10

    accounted = dict.fromkeys(map(str, range(1, runs + 1)), 0)
    for source in daemon.rows("status"):
        assert source["state"] == "finished", source
        assert fault == "FAIL_ALLOCATION" or not source["dropped"], source
        accounted[source["job"]] += source["dropped"] + source["invalid"]
    for row in daemon.rows("query", "--by", "job", *ALL_KINDS):
        accounted[row["job"]] += row["count"]
    return accounted


@pytest.mark.parametrize("fault", ["FAIL_ALLOCATION", "FAIL_IO"])
def test_any_one_failure_loses_nothing_that_is_not_counted(daemon, fault):
    """A failed write costs no record at all."""
    work = "record k 40 begin r 1 metric m 1 timed t end profile 1 0 record k 2 result"
    script = f"{work} flush 60000 label phase 2 record k 8"
    command = [PROGRAMS / "faulty_client", *script.split()]
    accounted = fail_each_in_turn(daemon, fault, command, daemon.env())
    assert {job: count for job, count in accounted.items() if count != 52} == {}


@pytest.mark.parametrize("injection", ["CUDA", "NVTX"])
def test_the_injections_count_what_a_failed_allocation_loses(daemon, player, injection):
    """The NVTX program makes 13 ranges and 3 unpaired calls."""
    command = [PROGRAMS / "nvtx_user"]
    if injection == "CUDA":
        command = player.command("kernel name=k count=13", "drop count=3")
    env = traced(daemon.env(), "12.6", CUDA_INJECTION64_PATH="")
    env[f"{injection}_INJECTION64_PATH"] = str(BUILD / "tests/lib/libkprof_faulty.so")
    accounted = fail_each_in_turn(daemon, "FAIL_ALLOCATION", command, env)
    assert {job: count for job, count in accounted.items() if count != 16} == {}


RANKS = ["KPROF_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"]
JOBS = ["KPROF_JOB", "SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "POD_NAME"]


def test_job_and_rank_come_from_the_first_variable_that_is_set(daemon):
    for first in range(len(RANKS)):
        ranks = {name: place for place, name in enumerate(RANKS) if place >= first}
        jobs = {name: name for name in JOBS[min(first, 2) :]}
        if first > 2:
            jobs["TORCHELASTIC_RUN_ID"] = "none"
        client(f"record case{first} 1", daemon.env(**ranks, **jobs))
    rows = daemon.rows("query", "--by", "kernel,job,rank")
    assert sorted((row["name"], row["job"], row["rank"]) for row in rows) == [
        (f"case{first}", JOBS[min(first, 3)], first) for first in range(len(RANKS))
    ]


def test_the_api_changes_the_identity_of_later_records_only(daemon):
    script = "record early 2 job new rank 5 label phase eval record late 3"
    client(script, daemon.env(KPROF_JOB="old", KPROF_LABELS="team=vision"))
    assert counts(daemon, "--job", "old") == {"early": 2}
    late = "--job new --rank 5 --label phase=eval --label team=vision"
    assert counts(daemon, *late.split()) == {"late": 3}
    rows = daemon.rows("status")
    assert sorted(row["records"] for row in rows if row["records"]) == [2, 3]
    assert {row["state"] for row in rows} == {"finished"}


def test_changes_of_identity_in_a_row_do_not_each_make_a_source(daemon):
    """One does begin, with no records, if a batch is sent between two of them."""
    changes = " ".join(f"rank {rank}" for rank in range(1, 101))
    client(f"record early 2 {changes} record late 3", daemon.env(KPROF_JOB="j"))
    assert counts(daemon, "--rank", 100) == {"late": 3}
    assert len(states(daemon)) < 10


def test_a_token_in_the_environment_or_the_command_line_appears_nowhere(daemon, folder):
    token = "hf_planted0token"
    env = daemon.env(HF_TOKEN=token, SLURM_JWT=token, KPROF_SECRET=token, KPROF_JOB="visible-job")
    run(token, "print", token, "record", "k", 1, env=env, executable=PROGRAMS / "client")
    answers = [daemon.ctl("--format", "json", what).stdout for what in ("status", "trace")]
    daemon.stop()
    written = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    everything = written + "".join(answers).encode()
    assert b"visible-job" in written and token.encode() not in everything


def test_a_relative_folder_survives_a_change_of_directory(daemon):
    env = environment(KPROF_DIR=daemon.dir.name)
    client("job j chdir / record k 1", env, cwd=daemon.dir.parent)
    assert counts(daemon) == {"k": 1}


def test_disabled_it_sends_nothing_and_it_speaks_only_when_asked(daemon):
    client("record k 1 bad end flush 60000", daemon.env(KPROF_DISABLE=1))
    assert daemon.rows("status") == []
    env = environment(KPROF_LOG=1, KPROF_TRACE="gpu,hots", KPROF_LEVEL="high", RANK="x")
    log = run(PROGRAMS / "client", "record", "k", 1, env=env).stderr
    for words in "'hots'", "KPROF_LEVEL", "not a rank", "ingest.sock: No such file":
        assert words in log


def test_an_injected_second_copy_joins_the_first(daemon, folder, player):
    copy = shutil.copy(LIBKPROF, folder / "other.so")
    env = traced(daemon.env(), CUDA_INJECTION64_PATH=copy)
    client("record own 1 cuda launch injected 0 0 event sync", env)
    assert (counts(daemon), states(daemon)) == ({"own": 1, "injected": 1}, ["finished"])
