"""A Debian root that has booted systemd, and the programs that play on its stand-in GPU."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, run, wait_for
from standin import PLAYER, cupti

CACHE = Path(os.environ["KPROF_CLUSTER_CACHE"])
PACKAGES = Path(os.environ["KPROF_CLUSTER_PACKAGES"])
PROGRAMS = CACHE / "programs"
(DEB,) = PACKAGES.glob("*.deb")
(RPM,) = PACKAGES.glob("*.rpm")
(IMAGE,) = PACKAGES.glob("*.oci.tar")
(TARBALL,) = PACKAGES.glob("*.tar.gz")
(OLD_DEB,) = (CACHE / "0.1.0").glob("*.deb")

HOST = "gpu-1"
ADDRESS = "10.77.0.1"
LIBRARY = "/usr/lib/libkprof.so"
ENVIRONMENT = {"PATH": f"/usr/sbin:/usr/bin:{PROGRAMS}/bin", "LC_ALL": "C.UTF-8", "HOME": "/root"}
PATIENCE = 180

# The new cgroup namespace starts at the node's own cgroup, so systemd sees no other.
BOOT = """
echo $$ >"$1/cgroup.procs" && shift
exec unshare --cgroup --mount --pid --kill-child --mount-proc sh -ec '
    mount -t cgroup2 none /sys/fs/cgroup
    mount -t tmpfs none /run
    exec systemd-nspawn "$@"' sh "$@"
"""
PLAY = """#!/bin/sh
# Each argument is a line of the player's script.
export KPROF_CUPTI=/opt/standin/libcupti.so.13 STANDIN_DRIVER_FILE=/opt/standin/libcuda.so.1
exec /opt/standin/player /dev/fd/3 3<<END
$(printf '%s\\n' "$@")
END
"""


def add_standin(root):
    """Adds the stand-in GPU, and the command `play`."""
    (root / "opt/standin").mkdir(parents=True)
    for path in (PLAYER, cupti(), BUILD / "tests/standin/lib/driver/libcuda.so.1"):
        shutil.copy(path, root / "opt/standin")
    (root / "usr/bin").mkdir(parents=True, exist_ok=True)
    (root / "usr/bin/play").write_text(PLAY)
    (root / "usr/bin/play").chmod(0o755)


def overlay(lower, folder):
    """Mounts a copy of `lower` that can be changed, and returns it."""
    for name in ("upper", "work", "root"):
        (folder / name).mkdir(parents=True)
    layers = f"lowerdir={lower},upperdir={folder}/upper,workdir={folder}/work"
    run("mount", "-t", "overlay", "-o", layers, "none", folder / "root")
    return folder / "root"


def until(condition, what):
    return wait_for(condition, what, timeout=PATIENCE, pause=0.5)


def child(parent, name):
    """The pid of that child, or "" if there is none."""
    return parent and run("pgrep", "--parent", parent, "--exact", name, status=None).stdout.strip()


def launches(rows):
    return sum(row["count"] for row in rows)


class Node:
    """It has the users alice and bob, and no kprof. Its network is that of the tests."""

    def __init__(self, folder):
        self.folder = folder
        self.root = overlay(CACHE / "node", folder / "node")
        self.container = overlay(CACHE / "debian", folder / "container")
        self.nspawn = self.init = None
        add_standin(self.root)
        add_standin(self.container)
        self.write("/etc/hostname", HOST)
        self.write("/etc/hosts", f"127.0.0.1 localhost\n{ADDRESS} {HOST}\n")
        for user in ("alice", "bob"):
            run("chroot", self.root, "useradd", "--create-home", user, env=ENVIRONMENT)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def write(self, inside, text, mode=0o644):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(text)
        self.path(inside).chmod(mode)

    def boot(self):
        cgroups = run("findmnt", "-n", "-f", "-o", "TARGET", "-t", "cgroup2").stdout.strip()
        self.cgroup = Path(cgroups, self.folder.name)
        self.cgroup.mkdir()
        flags = [
            *("--boot", "--register=no", "--keep-unit", "--resolv-conf=off", "--link-journal=no"),
            *("--console=read-only", "--timezone=off", f"--machine={HOST}"),
            # Kubernetes and Apptainer make containers inside it.
            *("--capability=all", "--system-call-filter=@keyring bpf", "--bind=/dev/fuse"),
            *(f"--bind-ro={path}" for path in (PROGRAMS, OLD_DEB, f"{PACKAGES}:/packages")),
            f"--bind-ro={self.container}:/container",
            f"--directory={self.root}",
        ]
        with (self.folder / "console").open("a") as console:
            self.nspawn = subprocess.Popen(
                ["sh", "-ec", BOOT, "sh", self.cgroup, *flags],
                env={**ENVIRONMENT, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
            )
        until(self._has_booted, "systemd to boot")
        return self

    def _has_booted(self):
        assert self.nspawn.poll() is None, (self.folder / "console").read_text()
        self.init = child(child(self.nspawn.pid, "systemd-nspawn"), "systemd")
        state = self.init and self.sh("systemctl is-system-running", status=None)
        return state in ("running\n", "degraded\n")

    def power_off(self, flags=""):
        nspawn, self.nspawn = self.nspawn, None
        if nspawn:
            if self.init:
                self.sh(f"systemctl poweroff {flags}", status=None)
            try:
                nspawn.wait(60)
            except subprocess.TimeoutExpired:
                nspawn.kill()
                nspawn.wait()
            events = self.cgroup / "cgroup.events"
            until(lambda: "populated 0" in events.read_text(), "the node's processes to end")
            run("find", self.cgroup, "-depth", "-type", "d", "-delete")

    def close(self):
        self.power_off("--force")
        run("umount", self.root, self.container)

    def command(self, script, user):
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        home = "/root" if user == "root" else f"/home/{user}"
        shell = ["env", "-C", home, f"HOME={home}", f"USER={user}", "bash", "-ec", script]
        return ["nsenter", "--all", "--target", self.init, *become, *shell]

    def sh(self, script, user="root", status=0):
        """Returns what the script printed, with its errors if it is meant to fail."""
        result = run(
            *self.command(script, user),
            env=ENVIRONMENT,
            status=status,
            timeout=PATIENCE,
            stdin=subprocess.DEVNULL,
        )
        return result.stdout + (result.stderr if status else "")

    def install(self, deb=f"/packages/{DEB.name}"):
        self.sh(f"dpkg --install {deb}")
        return self

    def is_active(self, unit):
        return self.sh(f"systemctl is-active {unit}", status=None) == "active\n"

    def answer(self, *arguments, user="root"):
        words = shlex.join(map(str, arguments))
        return json.loads(self.sh(f"kprofctl --dir /run/kprof --format json {words}", user))

    def rows(self, *arguments, **options):
        return self.answer(*arguments, **options)["rows"]

    def launches(self, *filters, **options):
        return launches(self.rows("query", *filters, **options))

    def play(self, job, count):
        """Runs a traced program of alice's to its end."""
        variables = f"CUDA_INJECTION64_PATH={LIBRARY} KPROF_JOB={job}"
        self.sh(f"{variables} play 'kernel name=step count={count}'", "alice")

    def cupti_calls(self):
        """How many calls of CUPTI a short program with the library injected makes."""
        calls = self.sh(
            f"export CUDA_INJECTION64_PATH={LIBRARY} STANDIN_CALLS=$(mktemp)\n"
            "play 'kernel name=step' && cat $STANDIN_CALLS",
            "alice",
        )
        return calls.count(" cupti")
