"""Whose a source is, tested as real users, in real namespaces."""

import errno
import os
import signal
import subprocess
from types import SimpleNamespace

import pytest
from harness import PROGRAMS, SANITIZE, TIMEOUT, can_unshare, wait_for
from users import ALICE, BOB, CAROL, OPERATORS, acting_as, ask
from wire import EPOCH, HOUR, Control, RefusedError, Source, common, control, ingest, store

pytestmark = pytest.mark.skipif(not can_unshare(), reason="needs root and namespaces")


def source_of(uid, daemon, name, **hello):
    with acting_as(uid):
        return Source(daemon, job="shared", **hello).flush(
            [{"name": name, "start": EPOCH, "duration": 1}]
        )


def names(uid, daemon, groups=(), by=("kernel",), **filters):
    replies = ask(uid, daemon, filters, groups, query=control.QueryRequest(by=by))
    return sorted(group.kernel.name for reply in replies for group in reply.groups)


@pytest.fixture
def node(new_daemon):
    daemon = new_daemon(admin_group=OPERATORS).start()
    with source_of(ALICE, daemon, "secret") as alice, source_of(BOB, daemon, "secret_too") as bob:
        yield SimpleNamespace(daemon=daemon, alice=alice, bob=bob)


def test_a_user_sees_only_their_own(node):
    node.alice.flush(
        losses=[{"cause": 0, "count": 5, "time_ns": EPOCH}],
        states=[{"state": common.STATE_STOOD_DOWN, "time_ns": EPOCH, "reason": "hers"}],
    )
    assert names(ALICE, node.daemon) == ["secret"]
    assert names(BOB, node.daemon, user=ALICE) == names(CAROL, node.daemon) == []
    # That another has a kernel of exactly this name must not show either.
    assert names(BOB, node.daemon, kernel="secret") == ["secret_too"]
    for command in ("query", "trace", "status", "busy"):
        replies = ask(BOB, node.daemon, **{command: {}})
        assert any(r.groups or r.records.records or r.sources or r.busy for r in replies), command
        assert not any(word in str(replies) for word in ('"secret"', "hers", f"uid: {ALICE}"))
        assert (replies[-1].coverage.sources, sum(replies[-1].coverage.losses)) == (1, 0)


def test_a_kernel_that_two_users_have_shows_each_their_own_mangled_name(daemon):
    """nvcc puts the source file's name into that of an anonymous namespace."""
    sent = {
        ALICE: "_ZN20_GLOBAL__N__merger_a4stepEv",
        BOB: "_ZN20_GLOBAL__N__thesis_b4stepEv",
        CAROL: "(anonymous namespace)::step()",
    }
    for uid, name in sent.items():
        source_of(uid, daemon, name).finish()

    def kernels(uid, **filters):
        replies = ask(uid, daemon, filters, query=control.QueryRequest(by=["kernel"]))
        return [(g.kernel.name, g.kernel.raw_name) for reply in replies for g in reply.groups]

    assert kernels(0) == kernels(ALICE) == [(sent[CAROL], sent[ALICE])]
    assert kernels(BOB) == kernels(BOB, kernel=sent[BOB]) == [(sent[CAROL], sent[BOB])]
    assert kernels(CAROL) == [(sent[CAROL], "")]
    assert kernels(BOB, kernel=sent[ALICE]) == []


@pytest.mark.slow
@pytest.mark.skipif(bool(SANITIZE), reason="it moves too many bytes for a sanitizer")
def test_the_answers_of_one_user_share_a_bound_on_memory(node):
    """With these labels, an answer about all the sources counts as over half of the bound."""
    labels = {f"{n:0512}": "v" * 512 for n in range(64)}
    with acting_as(ALICE):
        for _ in range(1100):
            with Source(node.daemon, labels=labels, wait=False) as source:
                source.send([{"start": EPOCH + HOUR, "duration": 1}], goodbye=True)
    wait_for(lambda: ask(0, node.daemon, query={})[-1].coverage.sources == 1102, "the sources")

    # No summary has single hours, so such an answer reads every source.
    by = "kernel", "hour"

    def all_are_answered():
        try:
            return names(ALICE, node.daemon, by=by) == ["kernel", "secret"]
        except RefusedError as error:
            assert error.code == errno.EAGAIN and "your other commands" in str(error)
            return False

    with acting_as(ALICE):
        stalled = Control(node.daemon)
    with stalled:
        stalled.request(trace={})
        next(stalled.replies())
        assert not all_are_answered()
        assert names(ALICE, node.daemon, job="shared") == ["secret"]
        assert names(CAROL, node.daemon, [OPERATORS], by) == ["kernel", "secret", "secret_too"]
    wait_for(all_are_answered, "the memory to be given back")


def test_root_and_the_configured_group_see_all_until_a_reload_says_otherwise(node):
    assert (
        names(0, node.daemon) == names(CAROL, node.daemon, [OPERATORS]) == ["secret", "secret_too"]
    )
    assert names(0, node.daemon, user=BOB) == ["secret_too"]
    node.daemon.configure()
    node.daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: names(CAROL, node.daemon, [OPERATORS]) == [], "the reload")


def test_a_user_clears_only_their_own(node):
    assert ask(BOB, node.daemon, {"user": ALICE}, clear={})[0].cleared.sources == 0
    assert ask(BOB, node.daemon, clear={"all": True})[0].cleared.sources == 1
    assert names(0, node.daemon) == ["secret"]


@pytest.mark.parametrize("action", [common.ACTION_PAUSE, common.ACTION_RESUME, common.ACTION_FLUSH])
def test_a_user_gives_orders_only_to_their_own(node, action):
    with acting_as(BOB), Control(node.daemon) as client:
        client.request({"job": "shared"}, order={"action": action})
        node.bob.receive()
        node.bob.write(ingest.FromSource(order_done={"id": node.bob.orders[0].id}))
        (result,) = next(client.replies()).order_results
    assert (result.source.uid, result.done) == (BOB, True)
    assert node.alice.flush().orders == []


def test_anothers_source_id_is_a_source_of_ones_own(node):
    with source_of(BOB, node.daemon, "intruder", source_id=node.alice.id) as intruder:
        assert intruder.welcome.stored_batch == 0
        intruder.finish()
    node.alice.finish([{"name": "later", "start": EPOCH, "duration": 1}])
    assert names(ALICE, node.daemon) == ["later", "secret"]


def test_owner_pid_and_host_are_the_kernels_word_and_not_the_clients(daemon):
    source_of(
        ALICE, daemon, "k", pid=1, host="elsewhere", labels={"cgroup.slurm_job": "1"}
    ).finish()
    (row,) = daemon.rows("status")
    assert (row["uid"], row["pid"], row["host"], row["labels"]) == (
        ALICE,
        os.getpid(),
        os.uname().nodename,
        {},
    )


def test_the_files_are_private_and_the_sockets_are_not_whatever_the_umask(new_daemon):
    for umask in (0, 0o077):
        daemon = new_daemon().start(umask=umask)
        source_of(ALICE, daemon, "k").finish()
        assert names(ALICE, daemon) == ["k"]
        assert [path.stat().st_mode & 0o777 for path in daemon.folder.glob("kprof.db*")] == [
            0o600
        ] * 3


def test_a_container_with_only_the_ingest_folder_and_its_own_pids_works(daemon, folder):
    inside = folder / "inside"
    (inside / "ingest").mkdir(parents=True)
    script = f'mount --bind {daemon.dir}/ingest {inside}/ingest && exec "$@"'
    command = [
        "unshare",
        "--mount",
        "--pid",
        "--fork",
        "--mount-proc",
        "sh",
        "-c",
        script,
        "sh",
        PROGRAMS / "client",
    ]
    words = ["record", "k", "3", "flush", "100000", "wait"]
    with subprocess.Popen(
        [*command, *words], env={**daemon.env(), "KPROF_DIR": str(inside)}, stdin=subprocess.PIPE
    ) as outer:
        wait_for(lambda: daemon.rows("query"), "the records")
        (row,) = daemon.rows("status")
        with open(f"/proc/{row['pid']}/status") as status:
            assert f"NSpid:\t{row['pid']}\t1\n" in status.read()
        outer.communicate(b"\n", TIMEOUT)
    assert (outer.returncode, row["records"]) == (0, 3)


POD = "0d9b2f6e-53a1-4c0b-9f3e-7a6c1d2e8b44"
SLICE = "0::/kubepods.slice/kubepods-burstable.slice/"
SLICE += f"kubepods-burstable-pod{POD.replace('-', '_')}.slice"
CONTAINER = "ab12" * 16
IN_POD = {"cgroup.pod_uid": POD, "cgroup.container_id": CONTAINER}
CGROUPS = [
    (
        "5:cpu:/\n4:memory:/slurm/uid_1000/job_4812/step_0/task_3",
        "4812",
        {"cgroup.slurm_job": "4812", "cgroup.slurm_step": "0"},
    ),
    (
        "0::/system.slice/slurmstepd.scope/job_77/step_batch/user/job_5",
        "77",
        {"cgroup.slurm_job": "77", "cgroup.slurm_step": "batch"},
    ),
    (
        "0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_2/user/task_0",
        "sEKNKTV3WPV500",
        {"cgroup.slurm_sluid": "sEKNKTV3WPV500", "cgroup.slurm_step": "2"},
    ),
    (
        "0::/system.slice/n1_slurmstepd.scope/s5K1KKYAYG5D00/step_batch/user/sEKNKTV3WPV500",
        "s5K1KKYAYG5D00",
        {"cgroup.slurm_sluid": "s5K1KKYAYG5D00", "cgroup.slurm_step": "batch"},
    ),
    ("0::/system.slice/slurmstepd.scope/system", None, {}),
    ("0::/user.slice/sEKNKTV3WPV500", None, {}),
    (f"{SLICE}/cri-containerd-{CONTAINER}.scope", POD, IN_POD),
    (f"{SLICE}/crio-{CONTAINER}.scope/container", POD, IN_POD),
    (f"3:devices:/kubepods/burstable/pod{POD}/{CONTAINER}", POD, IN_POD),
    (f"0::/../../../burstable/pod{POD}/{CONTAINER}", POD, IN_POD),
    (f"0::/system.slice/docker-{CONTAINER}.scope", None, {"cgroup.container_id": CONTAINER}),
    ("0::/user.slice/user-1000.slice/job_12/session-3.scope", None, {}),
]


def test_the_cgroup_names_the_job_where_the_client_does_not(new_daemon, folder):
    """The daemon sees a file of the test's in place of this process's /proc/PID/cgroup."""
    shown = folder / "cgroup"
    shown.touch()
    script = f'mount --bind {shown} /proc/{os.getpid()}/cgroup && exec "$@"'
    daemon = new_daemon().start(["unshare", "--mount", "sh", "-c", script, "sh"])
    for rank, (text, job, labels) in enumerate(CGROUPS):
        shown.write_text(text + "\n")
        store(daemon, [], rank=rank)
        (row,) = daemon.rows("status", "--rank", rank)
        assert (row["job"], row["labels"]) == (job, labels), text
    shown.write_text(CGROUPS[0][0])
    assert store(daemon, [], job="chosen").welcome.job == "chosen"
    assert store(daemon, [], imported=True).welcome.job == ""


def test_a_gpu_gets_its_index_though_the_driver_is_loaded_late(new_daemon, folder):
    (folder / "driver").mkdir()
    script = f'mount --bind {folder}/driver /proc/driver && exec "$@"'
    daemon = new_daemon().start(["unshare", "--mount", "sh", "-c", script, "sh"])
    records = [{"start": EPOCH, "duration": 1, "device": 0}]

    def load(address, uuid):
        (folder / "driver/nvidia/gpus" / address).mkdir(parents=True)
        (folder / "driver/nvidia/gpus" / address / "information").write_text(f"GPU UUID: {uuid}\n")

    early = Source(daemon, job="early").flush(records, devices=[{"ordinal": 0, "uuid": "GPU-b"}])
    load("0000:18:00.0", "GPU-a")
    store(daemon, records, [{"ordinal": 0, "uuid": "GPU-a"}], job="short")
    load("0000:cb:00.0", "GPU-b")
    early.finish()
    assert {row["job"]: row["gpu"] for row in daemon.rows("trace")} == {"early": 1, "short": 0}


def test_a_gpus_index_is_its_place_on_the_bus(new_daemon, folder):
    """The daemon sees a folder of the test's in place of the driver's."""
    for address, uuid in (("0000:cb:00.0", "GPU-b"), ("0000:18:00.0", "GPU-a")):
        (folder / "driver/nvidia/gpus" / address).mkdir(parents=True)
        (folder / "driver/nvidia/gpus" / address / "information").write_text(
            f"Model: \t\t H100\nGPU UUID: \t {uuid}\n"
        )
    script = f'mount --bind {folder}/driver /proc/driver && exec "$@"'
    daemon = new_daemon().start(["unshare", "--mount", "sh", "-c", script, "sh"])
    store(
        daemon,
        [{"start": EPOCH, "duration": 1, "device": 0}],
        [{"ordinal": 0, "uuid": "GPU-b", "index": 0}],
    )
    assert [(row["gpu"], row["gpu_uuid"]) for row in daemon.rows("trace")] == [(1, "GPU-b")]
