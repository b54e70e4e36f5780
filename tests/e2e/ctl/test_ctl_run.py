"""kprofctl run: the program must not notice it, and must run whatever becomes of kprof."""

# Sanitizers: address

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, KPROFCTL, KPROFD, LIBKPROF, TIMEOUT, environment, kprofctl, run, wait_for
from standin import cupti, step

# Says each signal as it comes, and ends at SIGRTMIN, which is delivered after any other.
LISTENER = """
import signal
heard = {signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGTERM, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("ready", flush=True)
while (number := signal.sigwait(heard)) != signal.SIGRTMIN:
    print(signal.Signals(number).name, flush=True)
print("end", flush=True)
"""
SELF_PORTRAITS = (
    ["sh", "-c", "ls /proc/$$/fd; umask"],
    ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"],
)


@pytest.fixture
def scratch(folder):
    """The folder for temporary files, which must be empty again in the end."""
    (folder / "tmp").mkdir()
    yield folder / "tmp"
    assert not list((folder / "tmp").iterdir())


@pytest.fixture
def options(folder, scratch):
    return {"cwd": folder, "env": environment(TMPDIR=scratch, KPROF_CUPTI=cupti())}


@pytest.fixture
def background(options):
    started = []

    def start(*command, **extra):
        words = [KPROFCTL, "run", "--db", "kprof.db", "--", *command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        settings = {**options, **pipes, "text": True, "start_new_session": True, **extra}
        started.append(subprocess.Popen(words, **settings))
        assert started[-1].stdout.readline() == "ready\n"
        return started[-1]

    yield start
    for process in started:
        with process:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def listener():
    return [sys.executable, "-c", LISTENER]


def stored(options, *arguments):
    return json.loads(kprofctl(*arguments, "--format", "json", **options).stdout)["rows"]


def test_the_top_kernels_come_on_stderr_and_stay_in_the_file(player, options):
    steps = [step("kernel", name=f"kernel{i:02}", count=2, duration=1000 * i) for i in range(1, 13)]
    command = player.command(*steps, step("print", text="hello"))
    result = kprofctl("run", "--job", "j", "--rank", 3, "--label", "a=b", *command, **options)

    assert result.stdout == "hello\n"
    shown = [line.split()[0] for line in result.stderr.splitlines() if line.startswith("kernel")]
    assert shown == [f"kernel{i:02}" for i in range(12, 2, -1)]
    assert "Total: 156us in 24 calls of 12 kernels." in result.stderr
    (source,) = stored(options, "status")
    assert (source["job"], source["rank"], source["labels"]["a"]) == ("j", 3, "b")

    suggested = result.stderr.split("for more: kprofctl ")[1].splitlines()[0].split()
    assert len(stored(options, *suggested)) == 12


def test_the_summary_holds_all_processes_of_this_run_and_no_others(daemon, player, options):
    def launch(name):
        program = " ".join(player.command(step("kernel", name=name, count=3, duration=5)))
        return daemon.ctl("run", "sh", "-c", f"cd /; {program}; {program}", **options).stderr

    launch("earlier")
    stderr = launch("later")
    assert "earlier" not in stderr
    assert "in 6 calls of 1 kernel." in stderr
    assert not (options["cwd"] / "kprof.db").exists()


def test_a_killed_program_still_gets_its_summary(player, options):
    steps = [step("kernel", name="saxpy", count=5), step("sleep", ms=1500)]
    command = player.command(*steps, step("signal", number=signal.SIGKILL))
    stderr = kprofctl("run", *command, status=-signal.SIGKILL, **options).stderr
    assert "in 5 calls" in stderr
    assert "1 incomplete source" in stderr


def test_run_says_why_there_are_no_kernels(player, options):
    assert "started no CUDA" in kprofctl("run", "true", **options).stderr
    command = player.command(
        step("load", path=cupti()), step("subscribe"), step("kernel", name="k")
    )
    assert "profiler" in kprofctl("run", *command, **options).stderr
    options["env"]["KPROF_DISABLE"] = "1"
    assert "KPROF_DISABLE is set" in kprofctl("run", *command, **options).stderr


def test_streams_and_exit_status_pass_through(options):
    script = "cat; echo trouble >&2; exit 42"
    result = kprofctl("run", "--db", "a.db", "sh", "-c", script, input="x\n", status=42, **options)
    assert result.stdout == "x\n"
    assert result.stderr.startswith("trouble\n")


@pytest.mark.parametrize("setup", ["true", "trap '' HUP PIPE CHLD INT", "exec 0<&- 2>&- 7</"])
def test_the_program_inherits_exactly_what_kprofctl_did(options, setup):
    shell = ["bash", "-c", f'{setup}; exec "$@"', "bash"]
    for portrait in SELF_PORTRAITS:
        direct = run(*shell, *portrait, **options).stdout
        assert run(*shell, KPROFCTL, "run", *portrait, **options).stdout == direct != ""


def test_variables_are_set_and_labels_merged(options):
    options["env"]["KPROF_LABELS"] = "kept=1, team=old,kprof.run=outer"
    lines = kprofctl("run", "--label", "team=new", "env", **options).stdout.splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    assert variables["CUDA_INJECTION64_PATH"] == str(LIBKPROF)
    assert variables["NVTX_INJECTION64_PATH"] == str(LIBKPROF)
    assert variables["KPROF_DIR"].startswith(options["env"]["TMPDIR"])
    run_label, *others = variables["KPROF_LABELS"].split(",")
    assert run_label.startswith("kprof.run=") and run_label != "kprof.run=outer"
    assert others == ["team=new", "kept=1"]


@pytest.mark.parametrize("variable", ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"])
def test_another_tools_injection_is_left_alone(options, variable):
    options["env"][variable] = "/opt/other/libtool.so"
    result = kprofctl("run", "printenv", variable, **options)
    assert result.stdout == "/opt/other/libtool.so\n"
    assert "another tool's" in result.stderr


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("/etc/passwd", 126)])
def test_a_program_that_cannot_start_gets_the_shells_status(options, program, status):
    stderr = kprofctl("run", "--db", "a.db", program, status=status, **options).stderr
    assert stderr.startswith(f"kprofctl: cannot run {program}: ")
    assert stderr.count("\n") == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGPIPE, signal.SIGSEGV])
def test_death_by_signal_is_passed_on(options, number):
    kprofctl("run", "sh", "-c", f"ulimit -c 0; kill -{number:d} $$", status=-number, **options)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(background, send):
    process = background(*listener())
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGTERM):
        send(process.pid, number)
        assert process.stdout.readline() == f"{number.name}\n"
    process.send_signal(signal.SIGRTMIN)
    stdout, stderr = process.communicate(timeout=TIMEOUT)
    assert (stdout, process.returncode) == ("end\n", 0)
    assert "started no CUDA" in stderr, "the private daemon must survive to be asked"


def test_a_terminals_ctrl_c_arrives_once(background):
    keyboard, terminal = pty.openpty()
    name = os.ttyname(terminal)
    process = background(*listener(), preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)))
    os.write(keyboard, b"\x03")
    assert process.stdout.readline() == "SIGINT\n"
    process.send_signal(signal.SIGRTMIN)
    assert process.communicate(timeout=TIMEOUT)[0] == "end\n"
    os.close(keyboard)
    os.close(terminal)


def daemon_pid(scratch):
    """Of the private daemon whose socket folder lies there, or None."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if f"--dir\0{scratch}/".encode() in path.read_bytes():
                return int(path.parent.name)
        except OSError:
            continue
    return None


def test_nothing_is_left_when_kprofctl_is_killed(background, scratch):
    process = background("sh", "-c", "echo ready; read line; echo $line")
    assert daemon_pid(scratch)
    process.kill()
    wait_for(lambda: not daemon_pid(scratch) and not list(scratch.iterdir()), "the clean-up")
    assert process.communicate("alive\n", TIMEOUT)[0] == "alive\n"


def test_the_programs_status_survives_the_private_daemons_death(background, scratch):
    process = background("sh", "-c", "echo ready; read line; exit 7")
    os.kill(daemon_pid(scratch), signal.SIGKILL)
    stderr = process.communicate("\n", TIMEOUT)[1]
    assert process.returncode == 7
    assert "kprofd was ended by a signal" in stderr


def test_the_program_runs_untraced_if_nothing_can_be_stored(daemon, options):
    daemon.kill()
    (options["cwd"] / "notes.txt").write_text("not a database, " * 100)
    for place in (["--db", "notes.txt"], ["--db", "missing/a.db"], ["--dir", daemon.dir]):
        result = kprofctl("run", *place, "sh", "-c", "echo ran; exit 3", status=3, **options)
        assert result.stdout == "ran\n"
        assert "running sh without tracing" in result.stderr


def test_a_container_with_only_the_ingest_socket_records_there(daemon, player, options):
    mounted = options["cwd"] / "mounted"
    mounted.mkdir()
    (mounted / "ingest").symlink_to(daemon.dir / "ingest")
    options["env"]["KPROF_DIR"] = "mounted"
    stderr = kprofctl("run", *player.command(step("kernel", name="saxpy")), **options).stderr
    assert "no summary" in stderr
    assert [row["name"] for row in daemon.rows("query")] == ["saxpy"]
    assert "only the ingest socket" in kprofctl("query", status=1, **options).stderr


def test_a_moved_installation_finds_its_own_files(options):
    home = options["cwd"] / "moved here"
    copies = {path: home / path.relative_to(KPROFCTL.parents[1]) for path in (KPROFCTL, KPROFD)}
    library = home / LIBKPROF.relative_to(KPROFCTL.parents[1])
    link = options["cwd"] / "link"
    link.symlink_to(copies[KPROFCTL])

    def install(original, copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy)
        return run(link, "run", "sh", "-c", 'echo "$CUDA_INJECTION64_PATH"', **options)

    assert "kprofd belongs beside kprofctl" in install(KPROFCTL, copies[KPROFCTL]).stderr
    assert "CUDA kernels will not be traced" in install(KPROFD, copies[KPROFD]).stderr
    assert install(LIBKPROF, library).stdout == f"{library}\n"


def test_a_program_with_no_kernels_gets_its_top_ranges(options):
    stderr = kprofctl("run", BUILD / "examples/compiler", **options).stderr
    assert "no kernels were recorded" in stderr
    suggested = stderr.split("top ranges; for more: kprofctl ")[1].splitlines()[0].split()
    rows = stored(options, *suggested)
    assert f" {rows[0]['name']} " in stderr.split("%ALL")[1].splitlines()[1]
