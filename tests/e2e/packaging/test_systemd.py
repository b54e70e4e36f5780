"""The installed units, and the daemon under the protocols that systemd speaks to it."""

# Sanitizers: address

import os
import re
import shlex
import shutil
import signal
import socket
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from clickhouse import servers, wait_sent
from dashboard import Dashboard, needs_web, write_token
from harness import (
    BUILD,
    KPROFCTL,
    KPROFD,
    SANITIZE,
    TIMEOUT,
    environment,
    run,
    wait_for,
)
from scraping import Page
from sending import records_in, work
from users import ALICE, acting_as
from wire import Control, RefusedError, control, frame, store

EXAMPLE = BUILD / "examples/cpu_kernels"
EXAMPLE_KERNELS = 1000


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("install") / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", path)
    return path


@pytest.fixture(scope="module")
def service(prefix):
    return prefix / "lib/systemd/system/kprofd.service"


def settings(unit, key):
    return re.findall(rf"^{key}=(.*)$", unit.read_text(), re.M)


def stored(daemon):
    return sum(row["count"] for row in daemon.rows("query"))


@pytest.fixture(params=[False, True], ids=["plain", "with a network"])
def unit(request, prefix, service, folder):
    """A copy of the service, with or without the drop-in."""
    shutil.copy(service.with_suffix(".socket"), folder)
    if request.param:
        (folder / "kprofd.service.d").mkdir()
        shutil.copy(prefix / "share/kprof/network.conf", folder / "kprofd.service.d")
    return Path(shutil.copy(service, folder))


def drop_ins(unit):
    return list(unit.parent.glob("kprofd.service.d/*.conf"))


def test_the_units_are_valid_and_start_the_installed_daemon(prefix, unit):
    result = run("systemd-analyze", "verify", "--man=no", unit, unit.with_suffix(".socket"))
    assert "kprof" not in result.stdout + result.stderr
    assert settings(unit, "ExecStart") == [f'"{prefix}/bin/kprofd"']


def test_the_service_is_rated_2_or_lower(unit):
    if "--offline" not in run("systemd-analyze", "--help").stdout:
        pytest.skip("this systemd cannot rate a unit that is not loaded")
    report = run("systemd-analyze", "security", "--offline=true", unit).stdout
    for sign in ("has access to the host's network", "may allocate Internet sockets"):
        assert (sign in report) == bool(drop_ins(unit))
    assert ("does not define an IP address allow list" in report) == bool(drop_ins(unit))
    assert float(re.search(r"exposure level for kprofd.service: ([\d.]+)", report)[1]) <= 2.0


def test_the_service_gives_way_to_jobs(service):
    assert settings(service, "MemoryMax") == ["4G"]
    for key in ("CPUWeight", "IOWeight"):
        assert int(*settings(service, key)) in range(1, 100)


def test_the_service_hides_nothing_that_the_daemon_reads(service):
    for key in ("ProtectProc", "ProcSubset", "PrivateUsers", "DynamicUser", "ProtectHostname"):
        assert settings(service, key) == []
    assert settings(service, "RuntimeDirectoryPreserve") == ["yes"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give folders to another user")
def test_the_user_and_its_folders_are_made(prefix, folder):
    (folder / "etc").mkdir()
    run("systemd-sysusers", f"--root={folder}", prefix / "lib/sysusers.d/kprof.conf")
    run("systemd-tmpfiles", f"--root={folder}", "--create", prefix / "lib/tmpfiles.d/kprof.conf")
    uid = int(re.search(r"^kprof:x:(\d+):", (folder / "etc/passwd").read_text(), re.M)[1])
    assert re.search(r"^kprof-web:x:", (folder / "etc/group").read_text(), re.M)
    for path in (folder / "run/kprof", folder / "run/kprof/ingest"):
        assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (uid, 0o755)


def test_a_staged_installation_names_the_final_paths(folder):
    run("cmake", "--install", BUILD, "--prefix", "/usr", env=environment(DESTDIR=folder))
    service = folder / "usr/lib/systemd/system/kprofd.service"
    assert settings(service, "ExecStart") == ['"/usr/bin/kprofd"']
    assert [path.name for path in folder.iterdir()] == ["usr"]


class Manager:
    """Takes systemd's part: holds the notification socket, and starts the daemon on demand."""

    def __init__(self, daemon, service):
        self.daemon = daemon
        self.lines = []
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind(str(daemon.folder / "notify"))
        self.notifications.settimeout(30)
        listened = settings(service.with_suffix(".socket"), "ListenStream")
        self.sockets = [daemon.dir / Path(path).relative_to("/run/kprof") for path in listened]
        (daemon.dir / "ingest").mkdir(parents=True)

    def listen(self, sockets, **variables):
        """Unlike Daemon.start, it does not connect, since that would start the daemon."""
        variables = environment(NOTIFY_SOCKET=self.daemon.folder / "notify", **variables)
        command = ["systemd-socket-activate", *(f"--listen={path}" for path in sockets)]
        command += [f"--setenv={name}={value}" for name, value in variables.items()]
        with self.daemon.log_file.open("w") as log:
            self.daemon.process = subprocess.Popen(
                [*command, *self.daemon.command()], stderr=log, env=environment()
            )
        wait_for(lambda: self.daemon.log().count("Listening on") == len(sockets), "the sockets")

    def expect(self, line):
        """Waits for that notification, and forgets all up to it."""

        def arrived():
            if line not in self.lines:
                self.lines += self.notifications.recv(4096).decode().splitlines()
            return line in self.lines

        wait_for(arrived, line)
        del self.lines[: self.lines.index(line) + 1]


@pytest.fixture
def manager(new_daemon, service):
    made = Manager(new_daemon(), service)
    with made.notifications:
        yield made
        made.daemon.stop()


@pytest.mark.parametrize("order", [1, -1])
def test_the_first_program_starts_the_daemon_and_loses_nothing(manager, order):
    manager.listen(manager.sockets[::order])
    inodes = [path.stat().st_ino for path in manager.sockets]
    assert not manager.daemon.db.exists()
    run(EXAMPLE, env=manager.daemon.env())
    manager.expect("READY=1")
    wait_for(lambda: stored(manager.daemon) == EXAMPLE_KERNELS, "the records")

    manager.daemon.stop()
    manager.expect("STOPPING=1")
    assert [path.stat().st_ino for path in manager.sockets] == inodes, "they are systemd's"


def test_an_idle_daemon_keeps_feeding_the_watchdog(manager):
    manager.listen(manager.sockets, WATCHDOG_USEC=400_000)
    assert stored(manager.daemon) == 0
    for _ in range(4):
        manager.expect("WATCHDOG=1")


def reload(daemon, service, status=0):
    """As systemd does, it stops at the first command that fails."""
    commands = " && ".join(settings(service, "ExecReload"))
    commands = commands.replace("--check", f"--check --config {daemon.config}")
    return run("sh", "-c", commands, env=environment(MAINPID=daemon.process.pid), status=status)


def test_a_reload_fails_on_a_bad_file(daemon, service):
    daemon.configure(max_disk="lots")
    assert f"{daemon.config}:1: max_disk must be" in reload(daemon, service, status=1).stderr
    assert stored(daemon) == 0


@pytest.mark.parametrize("command", ["status", "pause"])
def test_a_daemon_that_cannot_start_tells_the_command_that_waits(manager, command):
    manager.daemon.configure(max_disk="lots")
    manager.listen(manager.sockets)
    said = manager.daemon.ctl(command, status=1).stderr
    assert f"kprofd cannot start: {manager.daemon.config}:1: max_disk must be" in said
    process, manager.daemon.process = manager.daemon.process, None
    assert process.wait(TIMEOUT) == 1


def test_tracing_can_be_switched_off_while_the_daemon_cannot_start(manager):
    daemon = manager.daemon.start()
    daemon.stop()
    daemon.configure(max_disk="lots")
    manager.listen(manager.sockets)
    daemon.ctl("policy", "--trace", "off")
    process, daemon.process = daemon.process, None
    assert process.wait(TIMEOUT) == 1
    daemon.configure()
    assert [row["trace"] for row in daemon.start().rows("policy")] == ["off"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_only_an_administrator_is_told_why_it_cannot_start(manager):
    manager.daemon.db.mkdir()
    manager.listen(manager.sockets)
    for path in manager.sockets:
        path.chmod(0o666)
    manager.daemon.process.send_signal(signal.SIGSTOP)
    with acting_as(ALICE):
        user = Control(manager.daemon)
    with user, Control(manager.daemon) as root:
        manager.daemon.process.send_signal(signal.SIGCONT)
        for client, is_told in (root, True), (user, False):
            with pytest.raises(RefusedError, match="kprofd cannot start") as refusal:
                next(client.replies())
            assert (str(manager.daemon.db) in str(refusal.value)) == is_told
    process, manager.daemon.process = manager.daemon.process, None
    assert process.wait(TIMEOUT) == 1


def test_commands_give_up_on_a_stuck_daemon_but_not_on_a_slow_answer(daemon, folder):
    def start(where, *words):
        command = [KPROFCTL, "--dir", where, *words]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment())

    run(EXAMPLE, env=daemon.env())
    daemon.process.send_signal(signal.SIGSTOP)
    with socket.create_server(str(folder / "control.sock"), family=socket.AF_UNIX) as slow_daemon:
        slow_daemon.settimeout(TIMEOUT)
        patient = start(folder, "clear", "--all")
        with slow_daemon.accept()[0] as connection, connection.makefile("rb") as request:
            request.read(int.from_bytes(request.read(4), "little"))
            commands = ["status", "query", "pause", "clear --all"]
            for stuck in [start(daemon.dir, *command.split()) for command in commands]:
                said = stuck.communicate(timeout=TIMEOUT)[1]
                assert stuck.returncode == 1
                assert "does not answer" in said and "kprofd --check" in said
            with pytest.raises(subprocess.TimeoutExpired):
                patient.wait(0.5)
            done = control.Reply(coverage={"sources": 0, "incomplete_sources": 0})
            connection.sendall(frame(done))
    patient.communicate(timeout=TIMEOUT)
    assert patient.returncode == 0

    # The clear that was given up must not happen now. A restart ends whatever has begun.
    daemon.process.send_signal(signal.SIGCONT)
    daemon.ctl("flush")
    daemon.stop()
    assert stored(daemon.start()) == EXAMPLE_KERNELS


def test_the_reload_command_reloads_and_says_when_it_is_done(manager, service):
    manager.listen(manager.sockets)
    assert stored(manager.daemon) == 0
    manager.expect("READY=1")
    manager.daemon.configure(max_disk="64M")
    reload(manager.daemon, service)
    manager.expect("RELOADING=1")
    manager.expect("READY=1")
    wait_for(lambda: str(64 << 20) in manager.daemon.ctl("status", "--format=json").stdout, "64M")


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    lines = run("systemd-analyze", "syscall-filter", name).stdout.splitlines()[1:]
    members = [line.strip() for line in lines if line.strip() and "#" not in line]
    return set().union(*map(system_calls, members))


def allowed_system_calls(service):
    allowed = set()
    for line in settings(service, "SystemCallFilter"):
        named = set().union(*map(system_calls, line.lstrip("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    return allowed


@contextmanager
def traced(daemon, output):
    """Runs the daemon as a user other than root, since SQLite makes other calls for root."""
    prefix = ["strace", "--follow-forks", "--daemonize", "-qq", f"--output={output}"]
    if os.geteuid() == 0:
        shutil.chown(daemon.folder, "nobody")
        prefix.append("--user=nobody")
    copy = shutil.copy(KPROFD, daemon.folder)
    command = daemon.command()
    daemon.command = lambda: [copy, *command[1:]]
    pid = daemon.start(prefix).process.pid
    yield
    daemon.stop()
    wait_for(lambda: re.search(rf"^{pid} +exit_group", output.read_text(), re.M), "the trace")


@pytest.fixture
def fleet_url(unit):
    if not drop_ins(unit):
        yield "off"
        return
    with servers(1) as (server,):
        yield server.start().init().url


@pytest.mark.skipif(bool(SANITIZE), reason="a sanitizer makes calls of its own")
def test_the_daemon_stays_within_the_services_filters(new_daemon, unit, fleet_url, folder):
    metrics = "127.0.0.1:0" if drop_ins(unit) else "off"
    daemon = new_daemon(admin_group="root", metrics=metrics, clickhouse=fleet_url)
    output = folder / "calls"
    trace = folder / "trace.json"
    trace.write_text('[{"ph": "X", "cat": "kernel", "name": "_Z4stepv", "ts": 1, "dur": 2}]')
    with traced(daemon, output):
        run(EXAMPLE, env=daemon.env())
        daemon.ctl("import", trace)
        assert [row["name"] for row in daemon.rows("query", "--kernel", "step")] == ["step()"]
        daemon.process.send_signal(signal.SIGHUP)
        for command in ("query --exact", "trace", "status", "pause", "resume", "clear --all"):
            daemon.ctl(*command.split())
        if drop_ins(unit):
            assert Page(daemon).sum("kprof_records_stored_total") > EXAMPLE_KERNELS
            wait_sent(daemon)

    text = output.read_text()
    made = set(re.findall(r"^\d+ +(\w+)\(", text, re.M))
    assert {"accept4", "setitimer", "pwrite64"} <= made
    assert made - allowed_system_calls(unit) == set()
    families = set(re.findall(r" socket(?:pair)?\((\w+)", text))
    lines = [settings(file, "RestrictAddressFamilies")[0] for file in (unit, *drop_ins(unit))]
    assert families == set(" ".join(lines).split()) - {"AF_INET6"}
    assert "PROT_WRITE|PROT_EXEC" not in text


def test_the_timers_command_expires_the_fleets_old_data(service, new_daemon, folder):
    unit = service.with_name("kprof-fleet-expire.service")
    result = run("systemd-analyze", "verify", "--man=no", unit, unit.with_suffix(".timer"))
    assert "kprof" not in result.stdout + result.stderr
    credentials = folder / settings(unit, "LoadCredential")[0].split(":")[0]
    (line,) = settings(unit, "ExecStart")
    with servers(1) as (server,):
        daemon = new_daemon(clickhouse=server.start().init().url).start()
        store(daemon, work(1), job="old")
        wait_sent(daemon)
        daemon.stop()
        server.init("--keep-minutes", "1ms")
        flags = f"--clickhouse {server.url}"
        env = environment(CREDENTIALS_DIRECTORY=folder, KPROF_EXPIRE_FLAGS=flags)
        credentials.write_text("reader:letmein\n")
        run("sh", "-c", line, env=env, status=1)
        assert records_in(server, hourly=0) == 300
        credentials.write_text("default:\n")
        assert "Dropped 1 old partition" in run("sh", "-c", line, env=env).stdout
        assert (records_in(server, hourly=0), records_in(server)) == (0, 300)


def test_the_dashboards_unit_is_valid_and_rated_2_or_lower(service):
    unit = service.with_name("kprof-web.service")
    result = run("systemd-analyze", "verify", "--man=no", unit)
    assert "kprof" not in result.stdout + result.stderr
    if "--offline" not in run("systemd-analyze", "--help").stdout:
        pytest.skip("this systemd cannot rate a unit that is not loaded")
    report = run("systemd-analyze", "security", "--offline=true", unit).stdout
    assert float(re.search(r"exposure level for kprof-web.service: ([\d.]+)", report)[1]) <= 2.0


@needs_web
@pytest.mark.skipif(bool(SANITIZE), reason="a sanitizer makes calls of its own")
def test_the_dashboards_command_works_within_its_units_filters(service, daemon, folder):
    unit, output = service.with_name("kprof-web.service"), folder / "calls"
    path, token = write_token(folder)
    path.rename(folder / settings(unit, "LoadCredential")[0].split(":")[0])
    (line,) = settings(unit, "ExecStart")
    line = line.replace("${CREDENTIALS_DIRECTORY}", str(folder))
    command = shlex.split(line.replace("$KPROF_WEB_FLAGS", "--listen=127.0.0.1:0"))
    strace = ["strace", "--follow-forks", "--daemonize", "-qq", f"--output={output}"]
    run(EXAMPLE, env=daemon.env())
    with Dashboard(command=[*strace, *command], env=daemon.env()) as web:
        assert web.token is None and web.get("/api/query").status == 401
        rows = web.json("/api/query", Authorization=f"Bearer {token}")["rows"]
        assert sum(row["count"] for row in rows) == EXAMPLE_KERNELS

    text = output.read_text()
    made = set(re.findall(r"^\d+ +(\w+)\(", text, re.M))
    assert {"listen", "execve", "connect"} <= made
    assert made - allowed_system_calls(unit) == set()
    families = set(re.findall(r" socket(?:pair)?\((\w+)", text))
    assert families <= set(settings(unit, "RestrictAddressFamilies")[0].split())
