"""Running tests/programs/client, which uses the C API as its command line says."""

import json

from harness import PROGRAMS, environment, run
from standin import Playing

CLIENT = PROGRAMS / "client"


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
