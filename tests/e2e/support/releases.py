"""What a release promises, read from the current build. Shared by its recorder and its tests."""

import grp
import gzip
import io
import json
import os
import re
import struct
import sys
import time

import pytest
import wire
from clickhouse import Port
from dashboard import Dashboard
from folding import fold
from harness import (
    BUILD,
    KPROFCTL,
    KPROFD,
    LIBKPROF,
    ROOT,
    SANITIZE,
    Daemon,
    cmake_setting,
    environment,
    run,
    wait_for,
)
from scraping import gpu, page_with
from standin import PLAYER

RELEASES = ROOT / "tests/releases"
INCLUDE = ROOT / "client-lib/include"
FOREVER = "36500d"
SQL_TABLES = [
    *(f"{kind}_records" for kind in ("kernel", "copy", "range", "launch")),
    *("minute_rollups", "hour_rollups", "record_sources"),
]
# Release 0.1.0 lacks these.
LATER_SQL_TABLES = [
    f"{kind}_{part}" for kind in ("step", "collective") for part in ("records", "minutes", "hours")
]
# The dashboard is optional, and so is the CUPTI tracer, which reads some of the variables. Python
# cannot load a library that was built with a sanitizer.
NOT_IN_THIS_BUILD = {"routes"} if cmake_setting("KPROF_HAVE_WEB") != "TRUE" else set()
NOT_IN_THIS_BUILD |= set() if PLAYER.exists() else {"variables"}
NOT_IN_THIS_BUILD |= {"python"} if SANITIZE else set()
# Fields that must stay, but whose values may improve, or describe the daemon that answers.
FREE = {"short_name", "class", "class_name", "warnings", "reason", "daemon", "state_since"}
FREE |= {"state_since_ns", "caveats", "advice", "evidence", "verdict"}


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def assert_kept(old, new, free=FREE, where="", compare=True):
    """Whatever `old` has, `new` has too. Objects may have gained members."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where}.{key} is gone"
            assert_kept(value, new[key], free, f"{where}.{key}", compare and key not in free)
    elif compare and isinstance(old, list):
        assert len(new) == len(old), where
        for index, value in enumerate(old):
            assert_kept(value, new[index], free, f"{where}[{index}]")
    elif compare:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), where


def assert_answers(answers, ask, free=FREE):
    assert answers
    for question, answer in answers.items():
        assert answer["rows"], question
        assert_kept(
            answer, json.loads(ask("--format=json", *question.split()).stdout), free, question
        )


def settings():
    """For a daemon that keeps a fixture however old it gets, and shows it to whoever runs this."""
    return {
        "keep_minutes": FOREVER,
        "keep_hours": FOREVER,
        "admin_group": grp.getgrgid(os.getgid()).gr_name,
    }


def split_frames(data):
    stream = io.BytesIO(data)
    while header := stream.read(4):
        yield stream.read(struct.unpack("<I", header)[0])


def wait_until_all_left(daemon):
    ended = {"finished", "incomplete"}
    wait_for(lambda: {row["state"] for row in daemon.rows("status")} == ended, "the sources to end")


def symbol_nodes():
    """Maps each symbol that the library exports to its version node, or to "" if it has none."""
    listing = run("nm", "--dynamic", "--defined-only", LIBKPROF).stdout
    # The nodes themselves are listed too, as absolute symbols.
    names = [name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"]
    return {name: node for name, _, node in (name.partition("@@") for name in names)}


def symbols():
    return sorted(symbol_nodes())


def _flags_of(*program):
    return sorted(
        set(re.findall(r"(?:^  |, )(--[a-z][\w-]*)", run(*program, "--help").stdout, re.M))
    )


def flags():
    listing = run(KPROFCTL, "--help").stdout.split("Commands:")[1].split("\n\n")[0]
    commands = re.findall(r"^  (\w+)", listing, re.M)
    return {"kprofd": _flags_of(KPROFD)} | {name: _flags_of(KPROFCTL, name) for name in commands}


def configuration_keys():
    return sorted(re.findall(r"^#(\w+) =", (ROOT / "systemd/kprofd.conf").read_text(), re.M))


def metric_labels(folder):
    """Those of a daemon with an import, a running pod, and a fleet whose server is down."""
    port = Port()
    fleet = f"http://127.0.0.1:{port.number}"
    daemon = Daemon(folder / "scraped", metrics="127.0.0.1:0", clickhouse=fleet).start()
    kernels = [{"start": time.time_ns() - wire.SECOND, "duration": 1000, "device": 0}]
    pod = {"POD_NAME": "trainer-0", "POD_NAMESPACE": "research"}

    def is_whole(page):
        return page.work("kernel")[0] == 2 and page.select("kprof_job_info")

    try:
        wire.store(daemon, kernels, imported=True)
        with wire.Source(daemon, job="4812", labels=pod) as source:
            source.flush(kernels, devices=[wire.common.Device(**gpu(0))])
            fold(daemon)
            page = page_with(daemon, is_whole, "the metrics")
    finally:
        daemon.stop()
    found = {name: set() for name in re.findall(r"^# TYPE (\w+)", page.text, re.M)}
    for name, labels in page.series:
        found[name] |= {key for key, _ in labels}
    return {name: sorted(keys) for name, keys in found.items()}


def variables():
    """Those that the programs and the units name."""
    files = {path.name: path for path in (LIBKPROF, KPROFD, KPROFCTL)}
    files |= {path.stem: path for path in (ROOT / "systemd").glob("*.service.in")}
    found = {
        name: re.findall(rb"\b(KPROF_[A-Z][A-Z_]*)(?:\0|$)", _constants(path), re.M)
        for name, path in files.items()
    }
    return {name: sorted(set(map(bytes.decode, each))) for name, each in found.items() if each}


def _constants(path):
    """Of a program only its strings count, and not the names in its debug information."""
    if path.suffix == ".in":
        return path.read_bytes()
    return run("objcopy", "-Obinary", "-j.rodata", path, "/dev/stdout", text=False).stdout


def routes(folder):
    with Dashboard("--db", folder / "scraped/kprof.db") as web:
        status = {name: web.get(f"/api/{name}", method="HEAD").status for name in flags()}
    return {"/api/": [name for name in status if status[name] != 404]}


def python_functions():
    """The parameters of each public name of the package."""
    program = """
import inspect, json, kprof
def parameters(thing):
    is_error = isinstance(thing, type) and issubclass(thing, Exception)
    return [] if is_error else list(inspect.signature(thing).parameters)
print(json.dumps({name: parameters(getattr(kprof, name)) for name in ["range", *kprof.__all__]}))
"""
    env = environment(PYTHONPATH=BUILD / "python")
    return json.loads(run(sys.executable, "-B", "-c", program, env=env).stdout)


def names(folder):
    found = {
        "flags": flags(),
        "configuration": {"kprofd.conf": configuration_keys()},
        "metrics": metric_labels(folder),
        "variables": variables(),
    }
    if "routes" not in NOT_IN_THIS_BUILD:
        found["routes"] = routes(folder)
    if "python" not in NOT_IN_THIS_BUILD:
        found["python"] = python_functions()
    return found


def sql_tables(db, library=LIBKPROF, names=SQL_TABLES):
    """Each table's rows, in an order that does not depend on how they are stored."""
    shell = ["sqlite3", "-readonly", "-json", db, f".load {library.with_name('libkprof_sqlite')}"]
    tables = {}
    for table in names:
        order = {"record_sources": "source_id"}.get(table, "source_id, start_ns")
        order += ", name" if table in SQL_TABLES and table != "record_sources" else ""
        text = run(*shell, f"SELECT * FROM {table} ORDER BY {order}", errors="replace").stdout
        tables[table] = json.loads(text, strict=False)
        for row in tables[table]:
            row.pop("statistics", None)
    functions = "kprof_percentile(statistics, 90) AS p90, kprof_stddev(statistics) AS stddev"
    query = f"SELECT {functions} FROM hour_rollups GROUP BY kind ORDER BY kind"
    tables["functions"] = json.loads(run(*shell, query).stdout)
    return tables
