"""Several hosts in one shared folder.

A host is a UTS namespace with a FUSE mount of its own, which calls itself sshfs. As with NFS
mounted with nolock, the hosts share the files, but neither locks nor cached pages.
"""

# Sanitizers: address

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from harness import KPROFCTL, TIMEOUT, can_unshare, environment, run, wait_for
from wire import EPOCH, store

RECORD = {"start": EPOCH, "duration": 1}


class Host:
    def __init__(self, name, mount):
        self.mount = mount
        self.db = mount / "kprof.db"
        self.prefix = ["unshare", "--uts", "sh", "-c", f'hostname {name} && exec "$@"', "sh"]

    def ctl(self, *arguments, **options):
        return run(*self.prefix, KPROFCTL, *arguments, cwd=self.mount, **options)

    def record(self, job):
        trace = self.mount / f"{job}.json"
        event = {"ph": "X", "cat": "kernel", "name": job, "ts": 1, "dur": 1, "pid": 0, "tid": 7}
        trace.write_text(json.dumps({"traceEvents": [{**event, "args": {"device": 0}}]}))
        return self.ctl("import", trace)

    def serve(self, daemon):
        daemon.db = self.db
        return daemon.start(self.prefix)


@pytest.fixture
def hosts(folder):
    if not (can_unshare() and shutil.which("bindfs") and os.access("/dev/fuse", os.W_OK)):
        pytest.skip("needs root, bindfs and /dev/fuse")
    (folder / "server").mkdir()
    options = "subtype=sshfs,attr_timeout=0,entry_timeout=0"
    with contextlib.ExitStack() as stack:
        for name in "abc":
            (folder / name).mkdir()
            run("bindfs", "-o", options, folder / "server", folder / name)
            stack.callback(run, "umount", "--lazy", folder / name)
        yield [Host(f"node-{name}", folder / name) for name in "abc"]


def stores_in(host):
    return sorted(path.name for path in host.mount.glob("kprof*"))


def test_each_host_gets_a_default_file_and_readers_name_them(hosts):
    a, b, c = hosts
    assert "using ./kprof.node-a.db, since hosts cannot share" in a.record("first").stderr
    assert "first" in c.ctl("query").stdout
    assert "choose one with --db" in c.ctl("clear", "--all", status=1).stderr
    b.record("second")
    assert stores_in(c) == ["kprof.node-a.db", "kprof.node-b.db"]

    own = b.ctl("query")
    assert "second" in own.stdout
    assert "first" not in own.stdout
    assert "using ./kprof.node-b.db; this leaves out ./kprof.node-a.db" in own.stderr
    assert "./kprof.node-a.db, ./kprof.node-b.db" in c.ctl("query", status=1).stderr
    assert "first" in c.ctl("query", "--db", "kprof.node-a.db").stdout


def test_a_named_file_is_refused_while_another_host_writes_it(hosts, new_daemon):
    a, b, _ = hosts
    daemon = a.serve(new_daemon())
    store(daemon, [RECORD])
    refusal = "is being written by host node-a"
    untraced = b.ctl("run", "--db", b.db, "echo", "ran")
    assert untraced.stdout == "ran\n"
    assert refusal in untraced.stderr
    assert refusal in b.ctl("query", "--db", b.db, status=1).stderr
    service = new_daemon()
    service.db = b.db
    assert refusal in run(*b.prefix, *service.command(), status=1).stderr
    assert "kernel" in a.ctl("query", "--db", a.db).stdout

    daemon.stop()
    assert stores_in(b) == ["kprof.db"]
    assert "without tracing" not in b.ctl("run", "--db", b.db, "true").stderr
    assert "kernel" in b.ctl("query").stdout


def test_one_hosts_commands_share_a_file_until_the_last_ends(hosts):
    a, b, _ = hosts
    command = [*a.prefix, KPROFCTL, "run", "--db", a.db, "sh", "-c", "echo up; cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), **pipes) as first:
        assert first.stdout.readline() == b"up\n"
        assert "without tracing" not in a.ctl("run", "--db", a.db, "true").stderr
        assert "written by host node-a" in b.ctl("run", "--db", b.db, "true").stderr
    assert stores_in(b) == ["kprof.db"]


def test_a_silent_host_loses_the_file_and_never_writes_it_again(hosts, new_daemon):
    a, b, _ = hosts
    silent = a.serve(new_daemon())
    store(silent, [RECORD])
    silent.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: os.waitpid(silent.process.pid, os.WUNTRACED), "the daemon to stop")
    os.utime(f"{a.db}-host", (time.time() - 60,) * 2)
    successor = b.serve(new_daemon())
    store(successor, [RECORD])

    process, silent.process = silent.process, None
    process.send_signal(signal.SIGCONT)
    assert process.wait(TIMEOUT) == 1
    assert "another host has taken" in silent.log()
    assert successor.rows("query")[0]["count"] == 2
