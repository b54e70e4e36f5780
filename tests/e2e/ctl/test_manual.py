"""The commands that the README, the recipes and --help show work, and print what is shown."""

# Sanitizers: none

import gzip
import json
import os
import re
import shlex
import shutil
import time

import pytest
from ctl_data import Feed
from dashboard import Dashboard, write_token
from harness import KPROFCTL, LIBKPROF, ROOT, cmake_setting, environment, kprofctl, run
from standin import cupti, step
from wire import HOUR, MINUTE, SECOND

PATH = f"{KPROFCTL.parent}:{os.environ['PATH']}"
COMMANDS = re.findall(r"^  ([a-z]+) ", kprofctl("--help").stdout.split("Flags,")[0], re.M)
GETTING_STARTED = "docs/guide/getting-started.md"
# What a command says when its answer is empty.
EMPTY = re.compile(r"nothing matches|no \w+ matches|no \w+ are stored")


def transcript(page):
    """Pairs of a command and its output. Without prompts, each line of a block is a command."""
    pairs = []
    for block in re.findall(r"^```\w*\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        if not block.startswith("$ "):
            pairs += [(line, None) for line in block.replace("\\\n", "").splitlines()]
            continue
        for part in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, _, output = part.partition("\n")
            while command.count('"') % 2 or command.endswith("\\"):
                line, _, output = output.partition("\n")
                command += f"\n{line}"
            pairs.append((command, output.strip("\n")))
    return pairs


@pytest.mark.parametrize(
    ("page", "least"),
    [
        ("docs/guide/recipes.md", 10),
        (GETTING_STARTED, 2),
        ("README.md", 1),
        ("docs/guide/explain.md", 1),
    ],
)
def test_commands_print_what_the_page_shows(traces, folder, page, least):
    for trace in traces.iterdir():
        (folder / trace.name).symlink_to(trace)
    env = environment(PATH=PATH, COLUMNS=80, LD_LIBRARY_PATH=LIBKPROF.parent)
    pairs = [pair for pair in transcript(page) if pair[1] is not None]
    assert len(pairs) >= least
    status = 0
    for place, (command, shown) in enumerate(pairs):
        script = f"exec 2>&1; (exit {status}); {command}"
        result = run("sh", "-c", script, env=env, cwd=folder, status=None)
        printed = re.sub(r"kprofctl: no daemon .*, so using ./kprof.db\n", "", result.stdout)
        assert printed.strip("\n").splitlines() == shown.splitlines(), command
        status = result.returncode
        assert status == 0 or pairs[place + 1][0] == "echo $?", command


def write_trace(name, duration):
    event = {"ph": "X", "cat": "kernel", "name": name, "ts": 1e6, "dur": duration, "pid": 0}
    return json.dumps({"traceEvents": [{**event, "tid": 7, "args": {"device": 0}}]}).encode()


def store_jobs(daemon, moments):
    for job, build in (("4790", "41"), ("4812", "42")):
        for rank in (2, 3):
            with Feed(daemon, gpu=rank, job=job, rank=rank, labels={"build": build}) as feed:
                for start in moments:
                    shape = {"grid": (8, 1, 1), "block": (128, 1, 1)}
                    feed.add("sgemm", [5000] * 3, start=start, **shape)
                    feed.add("flash_fwd", [7000], start=start + 15_000, **shape)
                    feed.add("Memcpy HtoD", [900], start=start, kind="memcpy", bytes=64)
                    feed.add("forward", [30_000], start, kind="range", metrics={"PAPI_TOT_CYC": 9})
                feed.span(0, min(moments), max(moments) + SECOND)


@pytest.fixture
def shell(daemon, folder, player):
    """Options that run a line among the jobs, files and programs that examples speak of."""
    # A zone in which it is past noon, so that 03:12 is neither just now nor about to come.
    now = time.time_ns()
    hours_west = now // HOUR % 24 - 12
    noon = now // HOUR * HOUR
    # A window ends now, so top needs a moment in each ten seconds that the test may take.
    coming = range(now, now + 10 * MINUTE, 5 * SECOND)
    store_jobs(daemon, [now - 36 * HOUR, noon - 9 * HOUR + 12 * MINUTE, *coming])
    daemon.stop()
    here = folder / "here"
    (here / "logs/run3").mkdir(parents=True)
    for name in ("kprof.db", "run.db"):
        shutil.copy(daemon.db, here / name)
    daemon.start()

    (here / "trace.json.gz").write_bytes(gzip.compress(write_trace("sgemm", 1)))
    (here / "logs/run3/rank0.json").write_bytes(write_trace("sgemm", 2))
    run("zstd", "-o", here / "trace.json.zst", input=write_trace("sgemm", 3), text=False)
    tables = """CREATE TABLE StringIds AS SELECT 1 AS id, 'sgemm' AS value;
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS
        SELECT 1000 AS start, 2000 AS end, 0 AS deviceId, 1 AS demangledName"""
    run("sqlite3", here / "report.sqlite", tables)
    write_token(here)
    training = shlex.join(player.command(step("kernel", name="sgemm", count=3, duration=1000)))
    programs = {"python": f"exec {training}", "bench": f"exec {training}", "srun": 'shift 2; "$@"'}
    for name, script in programs.items():
        (here / name).write_text(f"#!/bin/sh\n{script}\n")
        (here / name).chmod(0o755)
    env = daemon.env(PATH=f"{here}:{PATH}", TZ=f"ZONE{hours_west:+}", KPROF_CUPTI=cupti())
    return {"env": env, "cwd": here}


def check(line, options):
    words = shlex.split(line, comments=True)
    of_fleet = {"fleet", "--fleet", "--clickhouse"} & set(words)
    if of_fleet or (words[1] == "web" and cmake_setting("KPROF_HAVE_WEB") != "TRUE"):
        # These need ClickHouse or another build. Every flag before --help is still checked.
        kprofctl(*words[1:], "--help")
    elif words[1] == "web":
        with Dashboard("--listen=127.0.0.1:0", command=words, **options) as web:
            web.token = web.token or (options["cwd"] / "web.token").read_text().strip()
            assert web.get("/").status == 200
    else:
        # doctor fails where there is no driver.
        result = run("sh", "-c", line, status=None if "doctor" in words else 0, **options)
        said = result.stdout + result.stderr
        assert result.returncode in (0, 1) and not EMPTY.search(said), f"{line}: {said}"
        assert "doctor" not in words or "[ok] control socket" in said, said
        assert "run" not in words or "sgemm" in result.stderr, said


@pytest.mark.parametrize("page", ["README.md", GETTING_STARTED])
def test_the_commands_of_the_first_pages_work(shell, page):
    lines = [line for line, shown in transcript(page) if shown is None]
    lines = [line for line in lines if re.match(r"[^#]*\bkprofctl ", line)]
    assert lines
    for line in lines:
        check(line, shell)


def examples(*command):
    text = kprofctl(*command, "--help").stdout
    found = re.findall(r"^  (\S.*)$", text.split("Examples:")[1], re.M)
    assert found, command
    return found


def test_the_examples_of_help_work(shell):
    commands = sorted(COMMANDS, key=lambda command: command == "clear")
    for line in examples() + [line for command in commands for line in examples(command)]:
        check(line, shell)


def test_the_reference_lists_every_command():
    table = (ROOT / "docs/reference/commands.md").read_text().split("\n## ")[0]
    assert "query" in COMMANDS
    assert [command for command in COMMANDS if not re.search(rf"`{command}\b", table)] == []
