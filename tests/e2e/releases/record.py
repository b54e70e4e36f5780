"""Records tests/releases/VERSION from the current build. tests/releases/README.md says when."""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import every_command
import releases
import variables
from c_api import describe_api
from clickhouse import servers, wait_sent
from folding import value
from harness import ROOT, Daemon, cmake_setting, kprofctl
from overhearing import overheard
from programs import run_clients

# Later builds must give these answers the same values. Commands that judge are left to
# every_command.py, since a judgement may improve.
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
    "query --by graph,namespace --job 4812",
    "steps",
    "steps --list --job marked",
    "idle --job training",
    "collectives --job stuck",
    "collectives --job stuck --by rank",
    "jobs --job training",
    "series --job training",
    "timeline --job marked",
]
ALL_SQL_TABLES = releases.SQL_TABLES + releases.LATER_SQL_TABLES
FLEET_QUESTIONS = [
    "query --histogram",
    "query --kind memcpy --kind memset",
    "query --by host,gpu,job,rank,minute --label team=vision",
    "ranges",
    "overview",
    "stragglers --job 4812",
    "diff --base rank=0 --new rank=1",
    "steps --job training",
    "idle --job training",
    "jobs --job training",
    "query --kind collective --by rank",
]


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
        # Views come last, so that they do not add again what their tables get here.
        listing = "SELECT name, engine FROM system.tables WHERE database = 'kprof'"
        listing += " ORDER BY engine LIKE '%View', name FORMAT TSV"
        for name, engine in map(str.split, server.execute(listing).splitlines()):
            table, final = f"kprof.{name}", "FINAL" if engine.startswith("Replacing") else ""
            select = f"SELECT * FROM {table} {final} FORMAT TSV"
            rows = "" if engine.endswith("View") else server.execute(select, "latin-1")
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
    write_json(out / "sql.json.gz", releases.sql_tables(daemon.db, names=ALL_SQL_TABLES))
    write_json(out / "fleet.json.gz", describe_fleet(daemon))
    again = every_command.answers(scratch / "commands", store, out / "imported.json")
    assert all(answer["rows"] for answer in again.values())
    # Only the types of its values count, so where the checkout lies is left out.
    write_json(out / "commands.json.gz", json.loads(json.dumps(again).replace(str(ROOT), ".")))
    effects = variables.effects(scratch / "variables", variables.TRIALS)
    (out / "variables.json").write_text(json.dumps(effects, indent=1) + "\n")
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
