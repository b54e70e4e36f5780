"""Running tests/programs/client, which uses the C API as its command line says."""

import json
import subprocess

from harness import LIBKPROF, PROGRAMS, TIMEOUT, environment, run
from standin import Playing

CLIENT = PROGRAMS / "client"
NCCL_CALLS = PROGRAMS / "nccl_calls"


def client(script, env=None, program=CLIENT, **options):
    """Runs the script to its end, and gives the lines of its output."""
    return run(program, *script.split(), env=env, **options).stdout.splitlines()


def reports(script, env=None, **options):
    """The same, for commands that print JSON."""
    return [json.loads(line) for line in client(script, env, **options)]


def start_client(script, env=None):
    """It ends by itself once its stdin is closed, since that passes every `wait`."""
    return Playing([CLIENT, *script.split()], env or environment())


def counts(daemon, *flags):
    return {row["name"]: row["count"] for row in daemon.rows("query", *flags)}


def coverage(daemon, *flags):
    return daemon.json("query", *flags)["coverage"]


def warnings(daemon, *flags):
    return " ".join(coverage(daemon, *flags)["warnings"])


def only(items):
    assert len(items) == 1, items
    return items[0]


class NcclProgram(subprocess.Popen):
    """A running tests/programs/client/nccl_calls.c. Keyword arguments are its variables."""

    def __init__(self, daemon, **variables):
        env = daemon.env(NVTX_INJECTION64_PATH=LIBKPROF, **variables)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__([NCCL_CALLS], env=env, text=True, **pipes)

    def tell(self, *lines):
        print(*lines, sep="\n", file=self.stdin, flush=True)

    def do(self, *lines):
        """Returns once the commands have run."""
        self.tell(*lines, "say done")
        assert self.stdout.readline() == "done\n"

    def finish(self, *lines):
        self.tell(*lines)
        self.stdin.close()
        assert self.wait(TIMEOUT) == 0

    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)
