"""Gets JSON from every command, on a node with a release's store, a live program and a fleet."""

import json

import releases
from clickhouse import servers, wait_sent
from harness import Daemon, kprofctl, wait_for
from standin import Player, step, traced

# They run in this order. Each has rows, so that the fields of a row are seen.
COMMANDS = [
    "explain --job training",
    "jobs --findings",
    "query --by kernel,shape,gpu,job,user",
    "trace --job 4812",
    "timeline --job marked",
    "series --job training --kind step --by rank",
    "ranges",
    "overview --by user",
    "overview --by minute --job training",
    "steps --by minute",
    "steps --by user",
    "idle --by user",
    "top --since 36500d",
    "diff --job training --base until=1772334600 --new since=1772335200",
    "changes",
    "collectives --by user",
    "stragglers --job training",
    "stragglers --by gpu",
    "hang --job stuck",
    "status",
    "doctor",
    "export --job 4812 -o {folder}/exported.json",
    "import {trace}",
    "pause --job live",
    "resume --job live",
    "flush --force --job live",
    "policy --trace 10% --label team=vision",
    "policy",
    "explain --fleet --job training",
    "changes --fleet",
    "collectives --fleet --job stuck",
    "hang --fleet --job stuck",
    "status --fleet",
    "fleet nodes",
    "fleet init --clickhouse {url}",
    "fleet expire --clickhouse {url}",
    "clear --job 4812",
]
# These print no JSON: one passes on what a program prints, and the other serves the commands above.
WITHOUT_JSON = {"run", "web"}


def answers(folder, store, trace, commands=COMMANDS):
    """`store` is the bytes of a database, and `trace` the path of a file to import."""
    with servers(1) as (server,):
        server.start().init("--keep-minutes", releases.FOREVER, "--keep-hours", releases.FOREVER)
        daemon = Daemon(folder, **releases.settings(), clickhouse=server.url)
        daemon.db.write_bytes(store)
        player = Player(folder / "player")

        def ask(command):
            words = command.format(folder=folder, trace=trace, url=server.url).split()
            # doctor finds faults on a machine with no GPU, and then fails.
            status = None if command == "doctor" else 0
            done = kprofctl("--format=json", *words, env=daemon.env(), status=status)
            return json.loads(done.stdout)

        try:
            daemon.start()
            script = step("kernel", name="stuck", state="running"), "wait"
            player.start(*script, env=traced(daemon.env(), KPROF_JOB="live"))
            wait_for(lambda: daemon.rows("status", "--job", "live"), "the program to connect")
            wait_sent(daemon)
            return {command: ask(command) for command in commands}
        finally:
            player.close()
            daemon.stop()


def fields(value, path=""):
    """Yields the path of each field in a JSON value, with the name of its type."""
    names = {bool: "boolean", int: "number", float: "number", str: "text", type(None): None}
    yield path, names.get(type(value), type(value).__name__)
    if isinstance(value, dict):
        for key, member in value.items():
            yield from fields(member, f"{path}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from fields(member, f"{path}[]")


def assert_same_fields(old, new, command):
    """A field must be there wherever its object is. It may be null, but not of another type."""
    was, found = set(fields(old)), set(fields(new))
    paths, objects = {path for path, _ in found}, {path for path, kind in found if kind == "dict"}
    for path, _ in was:
        if path.rpartition(".")[0] in objects and not path.endswith("[]"):
            assert path in paths or not path, f"{command}: {path} is gone"
    typed = {path for path, kind in was if kind}
    for path, kind in found:
        assert not kind or path not in typed or (path, kind) in was, f"{command}: {path} is {kind}"
    assert bool(new["rows"]) == bool(old["rows"]), command
