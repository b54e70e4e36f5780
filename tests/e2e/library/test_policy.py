"""A node's policy, with the real library, daemon and kprofctl, and the stand-in GPU."""

import json
import os
import shutil
import signal
import stat
import time

import pytest
import wire
from client import CLIENT, client, counts, coverage, only, start_client
from harness import KPROFCTL, LIBKPROF, ROOT, SANITIZE, can_unshare, run, wait_for
from scraping import page_with
from standin import traced
from tracing import WORK_KINDS, calls_of_kprof, gate, kernel, source, switched
from users import ALICE, BOB, OPERATORS, acting_as, ask

UNTRACED = "the policy left it out when it started"
PAUSED = "the policy leaves it out"
DEBUG = "SLURM_JOB_PARTITION=debug"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")


def trace(daemon, share, *filters):
    return daemon.json("policy", "--trace", share, *filters)


def rules(daemon):
    return [(row["trace"], row["job"]) for row in daemon.rows("policy")]


def published(daemon):
    return daemon.dir / "ingest/policy"


def saved(daemon):
    return daemon.folder / "kprof.db.policy"


def starts_traced(daemon, script="", **variables):
    """Asks the library itself, so it needs no daemon."""
    env = daemon.env(KPROF_LOG=1, **variables)
    words = f"{script} record k 1 _exit".split()
    return "not tracing" not in run(CLIENT, *words, env=env).stderr


def endings(daemon):
    return {(row["state"], row["reason"]) for row in daemon.rows("status")}


def is_told_to_pause(daemon, **who):
    """Asks the daemon, as a library that knows of policies."""
    with wire.Source(daemon, knows_policy=True, **who) as connected:
        return connected.welcome.excluded


def test_a_process_that_starts_untraced_never_touches_cupti_and_stays_so(player, daemon):
    trace(daemon, "off")
    script = kernel("a", count=5), gate("a"), kernel("b", count=5)
    program = player.start(*script, env=traced(daemon.env(KPROF_JOB="late")))
    program.expect("a")
    wait_for(lambda: source(daemon)["state"] == "stood down", "its state")
    assert "Left out by the policy: 1 source, 1 connected.\n" in daemon.ctl("status").stdout
    assert daemon.json("status")["daemon"]["policy"] == "off"
    assert trace(daemon, "on")["summary"]["still_untraced"] == 1
    assert "the policy still leaves out 1 source" in daemon.ctl("resume").stderr
    program.finish()

    wait_for(lambda: endings(daemon) == {("finished", UNTRACED)}, "its goodbye")
    assert not calls_of_kprof(player) and counts(daemon) == {}
    found = coverage(daemon, "--job", "late")
    assert only(found["gaps"])["reason"] == UNTRACED
    assert only(found["caveats"])["code"] == "gap_policy"
    assert UNTRACED in only(found["warnings"])
    player.run(kernel("c"), env=traced(daemon.env()))
    assert counts(daemon) == {"c": 1} and calls_of_kprof(player)


def test_the_profiler_object_does_not_load_cupti_into_an_untraced_process(player, daemon):
    trace(daemon, "off")
    env = traced(daemon.env(STANDIN_CALLS=player.calls_file))
    assert client("cuda check_cupti profile 4 0", env) == [UNTRACED, '{"error": 19}']
    assert player.calls("cuInit") and not calls_of_kprof(player)


def test_a_running_job_is_paused_and_only_the_policy_ends_that(player, daemon):
    script = [f"{kernel(name, count=5)}\nmark text={name}\n{gate(name)}" for name in "abcd"]
    program = player.start(*script, env=traced(daemon.env(KPROF_JOB="j")))
    program.expect("a")
    source(daemon)
    assert trace(daemon, "off", "--job", "other")["summary"]["paused"] == 0
    assert trace(daemon, "off", "--job", "j")["summary"]["paused"] == 1
    assert switched(player, "cuptiActivityDisable", after="a") == WORK_KINDS
    assert "Resumed 0 sources" in daemon.ctl("resume").stdout
    assert (source(daemon)["state"], source(daemon)["reason"]) == ("paused", PAUSED)
    program.proceed()
    program.expect("b")

    daemon.ctl("pause")
    assert daemon.json("policy", "--remove", "--job", "j")["summary"]["allowed"] == 1
    assert (source(daemon)["state"], source(daemon)["reason"]) == ("paused", None)
    program.proceed()
    program.expect("c")
    daemon.ctl("resume")
    program.finish()
    assert counts(daemon) == {"a": 5, "d": 5}
    assert [gap["reason"] for gap in coverage(daemon)["gaps"]] == [PAUSED, None]


def test_with_the_daemon_down_tracing_can_be_switched_off_and_on(player, daemon):
    script = [f"{kernel(name, count=5)}\nmark text={name}\n{gate(name)}" for name in "abc"]
    program = player.start(*script, env=traced(daemon.env()))
    program.expect("a")
    source(daemon)
    daemon.kill()
    for name, share, call in ("a", "off", "Disable"), ("b", "on", "Enable"):
        assert "no daemon answers" in daemon.ctl("policy", "--trace", share).stderr
        assert rules(daemon) == [(share, None)]
        assert starts_traced(daemon) == (share == "on")
        wait_for(
            lambda: switched(player, f"cuptiActivity{call}", after=name) == WORK_KINDS,  # noqa: B023
            "CUPTI to be switched",
        )
        program.proceed()
        program.expect(chr(ord(name) + 1))
    daemon.start()
    program.finish()
    assert counts(daemon) == {"a": 5, "c": 5}
    assert only(coverage(daemon)["gaps"])["reason"] == PAUSED


def test_a_daemon_that_was_stuck_takes_over_what_was_set_meanwhile(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    assert "no daemon answers" in daemon.ctl("policy", "--trace", "off").stderr
    assert not starts_traced(daemon)
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: daemon.json("status")["daemon"]["policy"] == "off", "the daemon to read it")


def test_it_lasts_across_a_restart_and_a_reboot(daemon, folder):
    trace(daemon, "off", "--job", "j")
    daemon.stop()
    assert not starts_traced(daemon, KPROF_JOB="j") and starts_traced(daemon, KPROF_JOB="k")

    # A reboot empties /run, and systemd fills it before any job or daemon starts.
    run("rm", "-r", daemon.dir)
    lines = (ROOT / "systemd/kprof.tmpfiles").read_text().replace("kprof kprof", "- -")
    lines = lines.replace("/run/kprof", str(daemon.dir)).replace(
        "/var/lib/kprof", str(daemon.folder)
    )
    (folder / "tmpfiles.conf").write_text(lines)
    run("systemd-tmpfiles", "--create", folder / "tmpfiles.conf")
    assert stat.S_IMODE(published(daemon).stat().st_mode) == 0o644
    assert not starts_traced(daemon, KPROF_JOB="j")

    run("rm", "-r", daemon.dir)
    daemon.start()
    assert rules(daemon) == [("off", "j")] and not starts_traced(daemon, KPROF_JOB="j")
    daemon.ctl("policy", "--remove", "--all")
    assert rules(daemon) == [] and not published(daemon).exists()


def test_deleting_the_stores_files_during_a_stop_does_not_switch_tracing_on(daemon):
    trace(daemon, "off", "--job", "j")
    daemon.stop()
    saved(daemon).unlink()
    daemon.ctl("policy", "--trace", "off", "--job", "k")
    for path in daemon.folder.glob("kprof.db*"):
        path.unlink()
    daemon.start()
    assert rules(daemon) == [("off", "j"), ("off", "k")] and saved(daemon).exists()


def test_a_share_picks_the_same_whole_jobs_in_every_library_and_daemon(new_daemon):
    one, other = new_daemon().start(), new_daemon().start()
    trace(one, "30%")
    trace(other, "30%", "--label", DEBUG)
    jobs = [str(number) for number in range(4800, 4812)]
    by_library = [job for job in jobs if starts_traced(one, SLURM_JOB_ID=job, RANK=0)]
    # Every release must pick these, since a job's nodes may run several.
    assert by_library == ["4805", "4806", "4810"]
    in_debug = {"RANK": 9, "SLURM_JOB_PARTITION": "debug"}
    assert [job for job in jobs if starts_traced(other, SLURM_JOB_ID=job, **in_debug)] == by_library
    assert [job for job in jobs if not is_told_to_pause(one, job=job)] == by_library


def test_the_most_specific_rule_decides_and_off_overrides_older_ones(daemon):
    def traced_ones():
        cases = {
            "plain": {},
            "debug": {"SLURM_JOB_PARTITION": "debug"},
            "bad": {"SLURM_JOB_PARTITION": "debug", "KPROF_JOB": "bad"},
        }
        return [name for name, variables in cases.items() if starts_traced(daemon, **variables)]

    trace(daemon, "off")
    trace(daemon, "off", "--job", "bad", "--job", "worse")
    trace(daemon, "on", "--label", DEBUG)
    assert traced_ones() == ["debug"]
    answer = trace(daemon, "off")
    assert [row["overridden"] for row in answer["rows"]] == [False, False, True, False]
    assert traced_ones() == []
    trace(daemon, "on")
    assert traced_ones() == ["plain", "debug"]


def test_a_rule_can_name_an_array_a_task_or_a_namespace(daemon):
    def task(array, number):
        names = {"SLURM_JOB_ID": 99, "SLURM_ARRAY_JOB_ID": array, "SLURM_ARRAY_TASK_ID": number}
        return starts_traced(daemon, **names)

    trace(daemon, "off", "--job", "17", "--job", "18_1")
    trace(daemon, "off", "--namespace", "prod")
    assert [task(17, 0), task(18, 0), task(18, 1)] == [False, True, False]
    assert [starts_traced(daemon, POD_NAMESPACE=name) for name in ("prod", "dev")] == [False, True]


def test_a_job_that_the_program_names_is_judged_by_that_name(daemon):
    trace(daemon, "off", "--job", "out")
    assert not starts_traced(daemon, "job out") and starts_traced(daemon, "job in", KPROF_JOB="out")
    program = start_client("record k 1 job out record k 1 wait", daemon.env(KPROF_JOB="renamed"))
    wait_for(lambda: PAUSED in [row["reason"] for row in daemon.rows("status")], "its pause")
    program.finish()


if "thread" not in SANITIZE:  # which does not follow a child that starts a thread

    def test_a_forked_child_is_judged_anew(daemon):
        trace(daemon, "off", "--job", "out")
        script = "record parent 1 fork setenv KPROF_JOB {} record child 1 flush 30000 exit 0"
        for parent, child, name in ("out", "in", "child"), ("in", "out", "parent"):
            client(script.format(child), daemon.env(KPROF_JOB=parent))
            wait_for(lambda: counts(daemon, "--job", "in").get(name) == 1, "its record")  # noqa: B023
        assert counts(daemon, "--job", "out") == {}


def test_configuring_succeeds_whether_or_not_the_process_is_traced(daemon):
    """A range that the level leaves out makes the library ask the policy, and records nothing."""
    script = f"begin r 9 end configure {1 << 24} record k 1"
    for share in "off", "on":
        trace(daemon, share)
        client(script, daemon.env(KPROF_JOB=share))
    assert [(row["job"], row["count"]) for row in daemon.rows("query", "--by=job")] == [("on", 1)]


def test_an_untraced_process_hardly_waits_for_a_stuck_daemon_and_is_still_counted(daemon):
    def seconds():
        began = time.monotonic()
        client("record k 1", daemon.env())
        return time.monotonic() - began

    trace(daemon, "off")
    daemon.process.send_signal(signal.SIGSTOP)
    # A traced process waits for 1.9 s. A loaded machine may slow some runs down, but not all.
    wait_for(lambda: seconds() < 1.8, "a quick exit")
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: endings(daemon) == {("finished", UNTRACED)}, "their goodbyes")


@pytest.mark.skipif(not can_unshare(), reason="a container needs root and namespaces")
def test_a_container_with_its_own_uids_needs_only_the_sockets_folder(daemon, folder):
    inside = folder / "inside"
    (inside / "ingest").mkdir(parents=True)
    program = shutil.copy(CLIENT, folder)
    shutil.copy(f"{LIBKPROF}.0", folder)
    script = f"""mount --bind -o ro {daemon.dir}/ingest {inside}/ingest &&
        exec setpriv --reuid $0 --regid $0 --clear-groups \
        unshare --map-root-user {program} record k 1"""
    env = daemon.env(KPROF_LOG=1, LD_LIBRARY_PATH=folder) | {"KPROF_DIR": str(inside)}
    trace(daemon, "off", "--user", ALICE, "--user", "0")
    for uid in ALICE, BOB:
        run("unshare", "--mount", "sh", "-c", script, uid, env=env)
    wait_for(lambda: endings(daemon) == {("finished", UNTRACED), ("finished", None)}, "both")
    found = {row["uid"]: (row["records"], row["reason"]) for row in daemon.rows("status")}
    assert found == {ALICE: (0, UNTRACED), BOB: (1, None)}


def test_the_daemon_pauses_a_program_that_cannot_see_the_rules(daemon, folder):
    (folder / "bare/ingest").mkdir(parents=True)
    (folder / "bare/ingest/ingest.sock").symlink_to(daemon.dir / "ingest/ingest.sock")
    trace(daemon, "off")
    program = start_client("record k 1 wait", daemon.env() | {"KPROF_DIR": str(folder / "bare")})
    wait_for(lambda: source(daemon)["reason"] == PAUSED, "its pause")
    trace(daemon, "on")
    assert source(daemon)["state"] == "tracing"
    program.finish()


@needs_root
def test_only_administrators_change_it(new_daemon):
    daemon = new_daemon(admin_group=OPERATORS).start()
    with pytest.raises(wire.RefusedError, match="only an administrator"):
        ask(ALICE, daemon, policy={"share": 0})
    assert rules(daemon) == []
    ask(BOB, daemon, groups=[OPERATORS], policy={"share": 1250})
    assert [(row["trace"], row["set_by"]) for row in daemon.rows("policy")] == [("12.5%", BOB)]

    daemon.stop()
    program = shutil.copy(KPROFCTL, daemon.folder)
    command = [program, "--dir", daemon.dir, "policy"]
    assert "only root" in run(*command, "--trace", "on", user=ALICE, status=1).stderr
    assert "12.5%" in run(*command, user=ALICE).stdout
    with acting_as(ALICE), pytest.raises(PermissionError):
        published(daemon).write_bytes(b"")


@needs_root
def test_root_writes_the_files_as_the_daemons_user(daemon):
    daemon.stop()
    run("chown", "-R", f"{ALICE}:{ALICE}", daemon.folder)
    daemon.ctl("policy", "--trace", "off")
    assert saved(daemon).stat().st_uid == published(daemon).stat().st_uid == ALICE
    assert only(daemon.rows("policy"))["set_by"] == 0


def test_a_changed_copy_is_put_right_and_never_believed(daemon):
    trace(daemon, "off")
    content = published(daemon).read_bytes()
    published(daemon).unlink()
    wait_for(published(daemon).exists, "a new copy")
    daemon.stop()
    published(daemon).write_bytes(
        wire.common.Policy(fleet_ns=0, user_namespace=0).SerializeToString()
    )
    daemon.start()
    assert rules(daemon) == [("off", None)] and published(daemon).read_bytes() == content


def test_damaged_files_switch_tracing_off_and_say_so(daemon):
    trace(daemon, "on")
    daemon.stop()
    whole = published(daemon).read_bytes()
    for content in b"", whole[:-6], b"trace = on\n":
        published(daemon).write_bytes(content)
        assert not starts_traced(daemon)
    published(daemon).unlink()
    os.mkfifo(published(daemon))
    assert not starts_traced(daemon)
    assert "so programs start untraced" in daemon.ctl("policy", status=1).stderr

    saved(daemon).write_bytes(whole[:-6])
    daemon.start()
    assert "it is damaged" in daemon.ctl("policy", status=1).stderr and not starts_traced(daemon)
    assert "it is damaged" in daemon.json("status")["daemon"]["policy_error"]
    trace(daemon, "on")
    assert starts_traced(daemon) and daemon.json("status")["daemon"]["policy_error"] is None


@pytest.mark.skipif(not can_unshare(), reason="a full disk needs root and namespaces")
def test_on_a_full_disk_it_still_switches_off_and_says_that_this_is_not_saved(new_daemon):
    daemon = new_daemon()
    disk = daemon.folder / "disk"
    disk.mkdir()
    daemon.db = disk / "kprof.db"
    mount = f'mount -t tmpfs -o size=16m tmpfs {disk} && exec "$0" "$@"'
    daemon.start(prefix=["unshare", "--mount", "sh", "-c", mount])
    filler = f"/proc/{daemon.process.pid}/root{disk}/filler"
    run("dd", "if=/dev/zero", f"of={filler}", "bs=1M", status=1)
    refusal = daemon.ctl("policy", "--trace", "off", status=1).stderr
    assert "No space left on device; a restart would undo the change" in refusal
    assert not starts_traced(daemon)
    os.unlink(filler)
    trace(daemon, "off")


def test_doctor_run_and_the_metrics_tell_of_it(new_daemon):
    daemon = new_daemon(metrics="127.0.0.1:0").start()
    trace(daemon, "off")
    program = start_client("record k 1 wait", daemon.env())
    page = page_with(daemon, lambda page: page.sum("kprof_sources", state="left_out"), "it")
    assert page.sum("kprof_sources", state="stood_down") == 0
    program.finish()
    findings = json.loads(daemon.ctl("--format=json", "doctor", status=None).stdout)["rows"]
    assert "does not trace every job: off" in str(
        only([f for f in findings if "policy" in f.values()])
    )
    assert UNTRACED in daemon.ctl("run", CLIENT, "record", "k", "1").stderr


def test_wrong_commands_change_nothing_and_name_the_cause(daemon):
    trace(daemon, "off", "--job", "j")
    wrong = [(f"--trace={text}", "is not on, off") for text in ("10", "101%", "-1%", "0.001%", "")]
    wrong += [
        ("--trace off --rank 1", "cannot have --rank"),
        ("--trace off --label cgroup.slurm_job=1", "only the daemon knows"),
        ("--trace off --job=", "job"),
        ("--trace off --all", "--all goes with --remove"),
        ("--trace off --remove", "not both"),
        ("--job j", "say what to do"),
        ("--remove --job j --job k", "there is no rule for job k"),
        ("--trace off " + " ".join(f"--job {n} --user {n}" for n in range(16)), "at most 256"),
    ]
    for line, cause in wrong:
        result = daemon.ctl("policy", *line.split(), status=None)
        assert result.returncode in (1, 2) and cause in result.stderr, line
    assert rules(daemon) == [("off", "j")]
    # A policy that is full can still be switched off.
    trace(daemon, "on", *(f"--job={number}" for number in range(254)))
    assert len(trace(daemon, "off")["rows"]) == 256
