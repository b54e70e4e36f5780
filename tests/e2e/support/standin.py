"""Playing scripts on the stand-in GPU. tests/standin/README.md lists their commands."""

import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pytest
from harness import BUILD, LIBKPROF, PROGRAMS, TIMEOUT, cmake_setting, environment, run

PLAYER = PROGRAMS / "player"
NO_STANDIN = "the stand-in GPU needs a CUDA toolkit to build"
needs_standin = pytest.mark.skipif(not PLAYER.exists(), reason=NO_STANDIN)
RELEASES = ("12.6", "13.0", "13.1")
# "13.0" is 13.0.85. These two have faults of their own, which tests/standin/README.md lists.
FAULTY_RELEASES = ("13.0.48", "13.2")


def cupti(release="13.0"):
    return BUILD / "tests/standin/lib" / release / f"libcupti.so.{release[:2]}"


def real_cupti():
    """The toolkit's own library, or None."""
    root = Path(cmake_setting("KPROF_CUPTI_INCLUDE")).parent
    return next((path for path in sorted(root.glob("lib*/libcupti.so.1[23]"))), None)


def uuid(index, mig=False):
    """Of the stand-in's device with that index."""
    first = f"MIG-{0xC0 + index:02x}" if mig else f"GPU-{0xA0 + index:02x}"
    return f"{first}112233-4455-6677-8899-aabbccddeeff"


def traced(env, release="13.0", **extra):
    """The environment with libkprof injected, and pointed at the stand-in."""
    added = {"CUDA_INJECTION64_PATH": LIBKPROF, "KPROF_CUPTI": cupti(release), **extra}
    return {**env, **{name: str(value) for name, value in added.items()}}


def _spell(value):
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    if isinstance(value, int):
        return str(int(value))
    return quote(value if isinstance(value, bytes) else str(value))


def step(command, *body, **options):
    """One command of a script, with its body if it has one. Options that are None are left out."""
    words = [f"{key}={_spell(value)}" for key, value in options.items() if value is not None]
    return "\n".join([" ".join([command, *words]), *body, *(["end"] if body else [])])


class Call(NamedTuple):
    pid: int
    thread: int
    caller: str  # the file name of the calling program or library
    function: str  # or the text of a mark
    argument: int


class Player:
    """Runs the player, and keeps its scripts and the list of calls in a folder."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.calls_file = self.folder / "calls"
        self.calls_file.touch()
        self.scripts = 0
        self.started = []

    def command(self, *steps):
        self.scripts += 1
        path = self.folder / f"script{self.scripts}"
        path.write_text("\n".join(steps) + "\n")
        return [str(PLAYER), str(path)]

    def _environment(self, env):
        return {**(env or environment()), "STANDIN_CALLS": str(self.calls_file)}

    def run(self, *steps, env=None, prefix=(), **options):
        """Plays to the end. The options are those of harness.run."""
        return run(*prefix, *self.command(*steps), env=self._environment(env), **options)

    def start(self, *steps, env=None, prefix=()):
        """Plays in the background."""
        self.started.append(Playing([*prefix, *self.command(*steps)], self._environment(env)))
        return self.started[-1]

    def calls(self, function=None, caller=None, after=None):
        """The CUPTI and driver calls so far; `after` is the text of a mark."""
        lines = self.calls_file.read_text().splitlines()
        calls = [Call(int(p), int(t), c, f, int(a)) for p, t, c, f, a in map(str.split, lines)]
        if after:
            calls = calls[[call.function for call in calls].index(after) + 1 :]
        return [c for c in calls if function in (None, c.function) and caller in (None, c.caller)]

    def close(self):
        for playing in self.started:
            with playing.process as process:
                process.kill()


class Playing:
    """A player that is running."""

    def __init__(self, command, env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(list(map(str, command)), env=env, text=True, **pipes)
        self.pid = self.process.pid

    def expect(self, text):
        """Waits for the script's next `print`."""
        line = self.process.stdout.readline()
        assert line == f"{text}\n", line or self.process.stderr.read()

    def proceed(self):
        """Lets the script pass one `wait`."""
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def finish(self, status=0):
        """Lets it pass every `wait`, checks its exit status, and returns the rest of its output."""
        stdout, stderr = self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == status, stderr
        return subprocess.CompletedProcess(self.process.args, status, stdout, stderr)
