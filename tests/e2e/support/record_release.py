"""Records tests/releases/VERSION from the current build. tests/releases/README.md says when."""

import gzip
import json
import re
import select
import socket
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import releases
import wire
from clickhouse import TABLES, servers, wait_sent
from folding import fold, value
from harness import BUILD, Daemon, cmake_setting, environment, kprofctl, run, wait_for
from standin import Player, step, traced

QUESTIONS = [
    "status",
    "query",
    "query --histogram --kernel saxpy",
    "query --exact --by base,class",
    "query --kind memcpy --kind memset",
    "query --by shape,stream --job 4812 --rank 1",
    "query --by gpu,job,rank --label team=vision",
    "query --by minute,hour --class gemm",
    "query --by range --job imported",
    "query --span 0",
    "ranges",
    "trace --job 4812",
    "trace --job killed --limit 50",
    "trace --kind range",
    "trace --kind launch",
    "trace --kind memcpy --kind memset",
    "overview",
    "overview --by gpu",
    "stragglers --job 4812",
    "diff --base rank=0 --new rank=1",
]
FLEET_QUESTIONS = [
    "query --histogram",
    "query --kind memcpy --kind memset",
    "query --by host,gpu,job,rank,minute --label team=vision",
    "ranges",
    "overview",
    "stragglers --job 4812",
    "diff --base rank=0 --new rank=1",
]


def relay(client, target, said):
    """Passes on both directions until one side leaves, and appends each to its part of `said`."""
    with client, socket.socket(socket.AF_UNIX) as server:
        server.connect(str(target))
        while True:
            for side in select.select([client, server], [], [])[0]:
                if not (data := side.recv(1 << 16)):
                    return
                said[side is server].extend(data)
                (client if side is server else server).sendall(data)


@contextmanager
def overheard(daemon, name, folder):
    """Gives a list that fills with (sent, answered), one for each connection to folder/name."""
    conversations = []
    (folder / name).parent.mkdir(parents=True, exist_ok=True)

    def serve():
        while True:
            try:
                client = listener.accept()[0]
            except OSError:
                return
            conversations.append((bytearray(), bytearray()))
            arguments = (client, daemon.dir / name, conversations[-1])
            threading.Thread(target=relay, args=arguments).start()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / name))
        listener.listen()
        threading.Thread(target=serve).start()
        yield conversations
        listener.shutdown(socket.SHUT_RDWR)


def play_rank(player, env, rank):
    start = 1772334000 * 10**9
    shape = {"grid": (64, 2, 1), "block": (256, 1, 1), "registers": 32, "static_shared": 512}
    names = ("_Z5saxpyIfEvifPKT_PS0_", "ampere_sgemm_128x64_nn", "ncclDevKernel_AllReduce_Sum_f32")
    steps = ["init"]
    for i in range(24):
        common = {"device": rank, "stream": 7 + i % 2, "start": start + i * 7 * 10**9}
        duration = (4000 + 900 * i) * (4 + rank)
        steps.append(step("kernel", name=names[i % 3], duration=duration, **shape, **common))
    common = {"device": rank, "start": start + 5000, "duration": 80000}
    steps += [
        step("graph", step("kernel", name="node", **common), id=3, count=1),
        step("memcpy", bytes=1 << 33, direction="HtoD", source="pinned", target="device", **common),
        step("memset", bytes=64, **common),
        step("kernel", name="untimed", untimed=1),
        step("drop", count=5),
    ]
    identity = {"KPROF_JOB": 4812, "KPROF_RANK": rank, "KPROF_LABELS": "team=vision"}
    player.run(*steps, env=traced(env, **identity))


def play_killed(player, daemon, env):
    """Fills a large block, obeys orders, and never says goodbye."""
    kernels = step("kernel", name="often", count=5000, start=1772337600 * 10**9, duration=2500)
    stuck = step("kernel", name="stuck", state="running")
    steps = kernels, stuck, step("print", text="ready"), "wait"
    program = player.start(*steps, env=traced(env, KPROF_JOB="killed"))
    program.expect("ready")
    wait_for(lambda: daemon.rows("status", "--job", "killed"), "the program to connect")
    for order in ("pause --for 1h", "resume", "flush --force"):
        kprofctl(*order.split(), env=env)
    player.close()


def write_trace(path):
    def event(category, name, start, duration, **arguments):
        place = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 41, "tid": 41}
        times = {"ts": 1772334300 * 10**6 + start, "dur": duration}
        return {"ph": "X", "cat": category, "name": name, **place, **times, "args": arguments}

    events = [
        event("user_annotation", "forward", 0, 90),
        event("cpu_op", "aten::relu", 10, 30),
        event("cuda_runtime", "cudaLaunchKernel", 20, 5, correlation=1),
        event("kernel", "relu_kernel", 200, 12, correlation=1, device=0, stream=7),
    ]
    path.write_text(json.dumps({"traceEvents": events}))
    return path


def run_clients(daemon, scratch):
    """Gives what the programs said, and the orders that were given meanwhile."""
    relayed = scratch / "clients"
    env = environment(KPROF_DIR=relayed)
    with overheard(daemon, "ingest/ingest.sock", relayed) as conversations:
        (relayed / "control.sock").symlink_to(daemon.dir / "control.sock")
        for example in ("compiler", "page_faults", "custom_tracer"):
            run(BUILD / "examples" / example, env={**env, "KPROF_JOB": example})
        kprofctl("import", write_trace(scratch / "imported.json"), env=env)
        (relayed / "control.sock").unlink()
        with overheard(daemon, "control.sock", relayed) as orders:
            play_killed(Player(scratch / "killed"), daemon, env)
            wire.store(daemon, [{"start": wire.EPOCH, "duration": 1}], job="cleared")
            kprofctl("clear", "--job", "cleared", env=env)
            with wire.Connection(relayed / "control.sock") as later, suppress(wire.RefusedError):
                later.write(wire.control.Request(version=1000, status={}))
                later.read(wire.control.Reply)
        play_rank(Player(scratch / "player"), env, 0)
        fold(daemon)
        play_rank(Player(scratch / "player"), env, 1)
    return conversations, orders


def describe_api(scratch):
    """A C file that builds only while the public functions, structs and constants are today's."""
    headers = "".join(f"#include <{path.name}>\n" for path in sorted(releases.INCLUDE.iterdir()))
    cc = ["cc", f"-I{releases.INCLUDE}", "-xc", "-"]
    text = run(*cc, "-E", "-P", input=headers).stdout
    numbers = [
        name
        for body in re.findall(r"enum kprof_\w+ {(.*?)}", text, re.S)
        for name in re.findall(r"KPROF_\w+", body)
    ]
    macros = run(*cc, "-E", "-dM", input=headers).stdout
    numbers += sorted(
        re.findall(r"define (KPROF_(?!VERSION)\w+) (?:\d+|UINT\d+_MAX)$", macros, re.M)
    )
    types = re.findall(r"typedef [^;{]*kprof_[^;]*;", text)
    for struct, body in re.findall(r"(struct kprof_\w+) {(.*?)}", text, re.S):
        for member in body.split(";")[:-1]:
            name = (re.search(r"\(\*(\w+)", member) or re.search(r"(\w+)(\[\d+])?$", member))[1]
            unnamed = re.sub(rf"\b{name}\b", "", " ".join(member.split()), count=1)
            own = f"__typeof__((({struct} *)0)->{name})"
            numbers += [f"offsetof({struct}, {name})"]
            numbers += [f"__builtin_types_compatible_p({own}, {unnamed})"]
    prints = "".join(f'printf("%llu\\n", (unsigned long long){number});' for number in numbers)
    headers += "#include <stddef.h>\n"
    program = f"{headers}#include <stdio.h>\nint main(void) {{{prints}}}"
    run(*cc, "-o", scratch / "numbers", input=program)
    values = run(scratch / "numbers").stdout.split()
    checks = [f'_Static_assert({n} == {v}U, "");' for n, v in zip(numbers, values, strict=True)]
    functions = re.findall(r'visibility\("default"\)\)\) (.*?;)', text, re.S)
    return headers + "\n".join([*(" ".join(f.split()) for f in functions + types), *checks, ""])


def write_json(path, value):
    path.write_bytes(gzip.compress(json.dumps(value, indent=1).encode(), mtime=0))


def as_text(conversations):
    return [{"sent": sent.hex(), "answered": got.hex()} for sent, got in conversations if sent]


def describe_fleet(daemon):
    """Has the daemon fill a new server. Gives the SQL that makes those tables, and answers."""
    with servers(1) as (server,):
        server.start().init("--keep-minutes", releases.FOREVER, "--keep-hours", releases.FOREVER)
        daemon.configure(**releases.settings(), clickhouse=server.url)
        try:
            wait_sent(daemon.start())
        finally:
            daemon.stop()
        sql = ["CREATE DATABASE kprof"]
        for table in (f"kprof.{name}" for name in (*TABLES, "settings")):
            rows = server.execute(f"SELECT * FROM {table} FINAL FORMAT TSV", "latin-1")
            sql += [server.value(f"SHOW CREATE TABLE {table}")]
            sql += [f"INSERT INTO {table} FORMAT TSV\n{rows}"] if rows else []
        ask = ["--clickhouse", server.url, "--format=json"]
        answers = {q: json.loads(kprofctl(*ask, *q.split()).stdout) for q in FLEET_QUESTIONS}
    return {"sql": sql, "answers": answers}


def record(out, scratch):
    daemon = Daemon(scratch / "node", **releases.settings()).start()
    try:
        clients, orders = run_clients(daemon, scratch)
        releases.wait_until_all_left(daemon)
        daemon.kill()
        with closing(sqlite3.connect(daemon.db)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert value(daemon, "SELECT 1 FROM blocks WHERE id > (SELECT folded_block FROM meta)")
        store = daemon.db.read_bytes()
        daemon.start()
        with overheard(daemon, "control.sock", scratch / "asked") as control:
            ask = ["--dir", scratch / "asked", "--format=json"]
            answers = {q: json.loads(kprofctl(*ask, *q.split()).stdout) for q in QUESTIONS}
    finally:
        daemon.stop()
    out.mkdir()
    (out / "store.db.gz").write_bytes(gzip.compress(store, mtime=0))
    (out / "imported.json").write_bytes((scratch / "imported.json").read_bytes())
    write_json(out / "clients.json.gz", as_text(clients))
    write_json(out / "control.json.gz", as_text(control))
    write_json(out / "orders.json.gz", as_text(orders))
    write_json(out / "answers.json.gz", answers)
    write_json(out / "sql.json.gz", releases.sql_tables(daemon.db))
    write_json(out / "fleet.json.gz", describe_fleet(daemon))
    (out / "names.json").write_text(json.dumps(releases.names(scratch), indent=1) + "\n")
    (out / "symbols.txt").write_text("\n".join(releases.symbols()) + "\n")
    (out / "api.txt").write_text(describe_api(scratch))


def main():
    out = releases.RELEASES / cmake_setting("CMAKE_PROJECT_VERSION")
    if out.exists():
        sys.exit(f"{out} exists, and a release is recorded once")
    with tempfile.TemporaryDirectory(prefix="kprof-release-") as scratch:
        record(out, Path(scratch))


if __name__ == "__main__":
    main()
