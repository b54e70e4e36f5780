"""Real daemons and real commands for the end-to-end tests.

KPROF_TEST_BUILD    the build folder (default: build/ in the checkout)
KPROF_TEST_TRACES   a folder of real traces with expected/ results; without it their tests skip
KPROF_TEST_QUICK    if set, long sweeps are sampled and slow tests skip
KPROF_TEST_NO_SKIP  if set, a skipped test is a failure, unless it lacks only the real traces
KPROF_TEST_SKIPPED  a file that gets the name of each test that lacked the real traces
"""

import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("KPROF_TEST_BUILD", ROOT / "build")).resolve()
TRACES = (
    Path(os.environ["KPROF_TEST_TRACES"]).resolve() if os.environ.get("KPROF_TEST_TRACES") else None
)
NO_TRACES = "KPROF_TEST_TRACES is not set"
QUICK = bool(os.environ.get("KPROF_TEST_QUICK"))


def cmake_setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


SANITIZE = cmake_setting("KPROF_SANITIZE")
KPROFD = BUILD / "bin/kprofd"
KPROFCTL = BUILD / "bin/kprofctl"
LIBKPROF = BUILD / cmake_setting("CMAKE_INSTALL_LIBDIR") / "libkprof.so"
PROGRAMS = BUILD / "tests/bin"
TIMEOUT = 120


def environment(**extra):
    """A small environment, in which nothing leads to a daemon that the test did not start."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "HOME", "TMPDIR") or name.endswith("SAN_OPTIONS")
    }
    # Otherwise each program that ends with a thread still running sleeps for a second.
    kept["TSAN_OPTIONS"] = f"atexit_sleep_ms=0 {kept.get('TSAN_OPTIONS', '')}"
    # GCC 12's runtime misreads the bounds of a dlopen'ed library's TLS at some addresses, and its
    # leak check then crashes. Without the interceptor it still scans that memory.
    kept["ASAN_OPTIONS"] = f"intercept_tls_get_addr=0 {kept.get('ASAN_OPTIONS', '')}"
    base = {"KPROF_DIR": str(BUILD / "tests/no-daemon"), "TZ": "UTC", "LC_ALL": "C.UTF-8"}
    return {**kept, **base, **{name: str(value) for name, value in extra.items()}}


def run(*command, env=None, status=0, **options):
    """Runs a command to its end and checks its exit status, unless that is None."""
    options = {"timeout": TIMEOUT, "text": True, **options}
    result = subprocess.run(
        [str(word) for word in command], env=env or environment(), capture_output=True, **options
    )
    assert status in (None, result.returncode), f"status {result.returncode}: {result.stderr}"
    return result


def kprofctl(*arguments, **options):
    return run(KPROFCTL, *arguments, **options)


def can_unshare():
    return os.geteuid() == 0 and not run("unshare", "--mount", "true", status=None).returncode


def wait_for(condition, what, timeout=30, pause=0.02):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
    return result


class Daemon:
    """A kprofd with its own folder. Keyword arguments become lines of its configuration file."""

    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.dir = self.folder / "run"
        self.db = self.folder / "kprof.db"
        self.config = self.folder / "kprofd.conf"
        self.log_file = self.folder / "kprofd.log"
        self.process = None
        self.configure(**settings)

    def configure(self, **settings):
        self.config.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))

    def command(self):
        return [KPROFD, "--config", self.config, "--db", self.db, "--dir", self.dir]

    def start(self, prefix=(), env=None, **options):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [*prefix, *self.command()], stderr=log, env=env or environment(), **options
            )
        wait_for(self._listening, "the daemon to listen")
        return self

    def _listening(self):
        assert self.process.poll() is None, self.log()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.dir / "control.sock")) == 0

    def stop(self):
        """Ends it in good order, which under a sanitizer also proves that it found nothing."""
        process, self.process = self.process, None
        if process:
            process.send_signal(signal.SIGCONT)
            process.terminate()
            try:
                assert process.wait(TIMEOUT) == 0, self.log()
            finally:
                process.kill()

    def kill(self):
        process, self.process = self.process, None
        assert process.poll() is None, self.log()
        process.kill()
        process.wait()

    def log(self):
        return self.log_file.read_text(errors="replace")

    def env(self, **extra):
        """The environment of a program that reports to this daemon."""
        return environment(KPROF_DIR=self.dir, **extra)

    def ctl(self, *arguments, **options):
        return kprofctl("--dir", self.dir, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.ctl("--format", "json", *arguments, **options).stdout)

    def rows(self, *arguments, **options):
        return self.json(*arguments, **options)["rows"]
