"""kprofctl top, in a real terminal."""

# Sanitizers: address

import os
import re
import shlex
import signal
import time
from pathlib import Path

import pytest
from ctl_data import HOSTILE, Feed
from harness import KPROFCTL, environment, kprofctl, run, wait_for


class Terminal:
    """A tmux server of its own, with a shell that outlives kprofctl and says how it ended."""

    def __init__(self, folder):
        self.socket = folder / "tmux"
        self.pid_file = folder / "pid"

    def tmux(self, *words, **options):
        return run("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words, **options).stdout

    def start(self, *arguments, prefix=()):
        noting = ["sh", "-c", f'echo $$ >{self.pid_file}; exec "$@"', "sh", *prefix, KPROFCTL]
        command = shlex.join(map(str, [*noting, "top", "--interval", "100ms", *arguments]))
        script = f'trap : INT; was=$(stty -g); {command}; echo "status $?"; '
        script += '[ "$was" = "$(stty -g)" ] && echo restored; cat'
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", script)

    def pid(self):
        return int(self.pid_file.read_text())

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def expect(self, *patterns):
        """Waits until one screen matches all of them."""
        deadline = time.monotonic() + 30
        while not all(re.search(p, screen := self.screen(), re.M) for p in patterns):
            assert time.monotonic() < deadline, f"{patterns} is not in\n{screen}"
            time.sleep(0.03)
        return screen

    def expect_rows(self, title, *names):
        rows = "".join(rf"{re.escape(name)} .*\n" for name in names)
        return self.expect(rf"\A.*{title}.*\n.*COUNT.*\n *{rows}\n")


@pytest.fixture
def terminal(folder):
    made = Terminal(folder)
    yield made
    # Not by a hang-up: its SIGCONT can cancel the stop that LeakSanitizer spins for at the exit.
    for shell in made.tmux("list-panes", "-a", "-F", "#{pane_pid}", status=None).split():
        os.killpg(int(shell), signal.SIGKILL)
    made.tmux("kill-server", status=None)


def send(daemon, name, durations, **identity):
    with Feed(daemon, **identity) as feed:
        feed.add(name, durations, start=time.time_ns())


@pytest.fixture
def busy(daemon):
    with Feed(daemon, job="train") as feed:
        now = time.time_ns()
        feed.add("heavy_sgemm", [10_000] * 50, start=now)
        feed.add("frequent", [10] * 900, start=now)
        feed.add("slow", [100_000], start=now)
        feed.add("Memcpy HtoD", [700], start=now, kind="memcpy", bytes=4096)
        feed.add("ancient", [10**9], start=now - 7200 * 10**9)
    return daemon


def test_keys_sort_filter_and_group(busy, terminal):
    terminal.start("--dir", busy.dir, "--window", "1h")
    terminal.expect_rows("last 1h . by kernel . sort TOTAL", "heavy_sgemm", "slow", "frequent")
    terminal.press("s")
    terminal.expect_rows("sort COUNT", "frequent", "heavy_sgemm", "slow")
    terminal.press("s")
    terminal.expect_rows("sort AVG", "slow", "heavy_sgemm", "frequent")
    terminal.press("S", "S", "/", "q", "u", "x", "BSpace")
    terminal.expect(r"\): qu_$")
    terminal.press("Enter")
    terminal.expect_rows("sort TOTAL . kernel=qu", "frequent")
    terminal.press("/", "z", "z", "Enter")
    terminal.expect("Nothing matches")
    terminal.press("/", "Enter", "g", "g")
    terminal.expect_rows("by class", "gemm", "other")
    terminal.press("G", "G", "w")
    terminal.expect_rows("all time", "ancient", "heavy_sgemm", "slow", "frequent")
    terminal.press("k")
    terminal.expect_rows("kind=memcpy", "Memcpy HtoD")
    terminal.press("q")
    terminal.expect("status 0\nrestored")


def test_top_is_live_unless_frozen_and_outlives_the_daemon(daemon, terminal):
    terminal.start("--dir", daemon.dir)
    terminal.expect("last 10s", "Nothing matches. Press w")
    terminal.press("w", "w")
    send(daemon, "first", [5])
    terminal.expect_rows("last 15m", "first")
    terminal.press("Space")
    terminal.expect("FROZEN")
    send(daemon, "second", [9])
    time.sleep(0.4)
    assert "second" not in terminal.screen()
    terminal.press("Space")
    terminal.expect_rows("", "second", "first")

    daemon.kill()
    assert "first" not in terminal.expect("No answer: cannot connect")
    daemon.start()
    terminal.expect_rows("", "second", "first")


def test_a_stuck_daemon_does_not_hold_the_keys(busy, terminal):
    busy.process.send_signal(signal.SIGSTOP)
    terminal.start("--dir", busy.dir)
    terminal.expect("Asking the daemon")
    terminal.press("s")
    terminal.expect("sort COUNT")
    terminal.press("q")
    terminal.expect("status 0\nrestored")


def test_top_scrolls_resizes_and_shows_any_name_harmlessly(daemon, terminal):
    with Feed(daemon) as feed:
        feed.add(HOSTILE, [10**6])
        for i in range(60):
            feed.add(f"kernel{i:02}", [1000 - i])
    terminal.start("--db", daemon.db)
    screen = terminal.expect("all time", r"\\x1b", "^kernel00 ", "of 61 kernels")
    assert "kernel59" not in screen and "STDDEV" not in screen
    terminal.press("End")
    terminal.expect("^KERNEL ", "^kernel59 ", "of 61 kernels")
    for width, height in [(3, 2), (160, 70)]:
        terminal.tmux("resize-window", "-x", width, "-y", height)
    terminal.expect("STDDEV", "^kernel00 ", "^kernel59 ")
    terminal.press("C-c")
    terminal.expect("status 130\nrestored")


def test_sigterm_restores_the_terminal(busy, terminal):
    terminal.start("--db", busy.db)
    terminal.expect("heavy_sgemm")
    os.kill(terminal.pid(), signal.SIGTERM)
    terminal.expect("status 143\nrestored")


def test_top_ends_with_its_terminal_even_if_sighup_is_ignored(busy, terminal):
    # LeakSanitizer cannot bear a hang-up: see the terminal fixture.
    prefix = ["env", "--ignore-signal=HUP", "LSAN_OPTIONS=detect_leaks=0"]
    terminal.start("--dir", busy.dir, prefix=prefix)
    terminal.expect("q quit")
    command_line = Path(f"/proc/{terminal.pid()}/cmdline")
    terminal.tmux("kill-server")
    wait_for(lambda: not run("cat", command_line, status=None).stdout, "top to end")


@pytest.mark.parametrize("kind", ["dumb", "no-such-terminal"])
def test_a_terminal_that_cannot_be_drawn_on_is_refused(daemon, terminal, kind):
    terminal.start("--dir", daemon.dir, prefix=["env", f"TERM={kind}"])
    terminal.expect(f"cannot draw on a terminal of type '{kind}'", "status 1\nrestored")


def test_with_no_terminal_it_answers_once(busy):
    rows = busy.rows("top", "--window", "1h", "--by", "job")
    assert [(row["job"], row["count"]) for row in rows] == [("train", 951)]
    assert "ancient" in kprofctl("top", "--db", busy.db, env=environment()).stdout
