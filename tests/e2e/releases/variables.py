"""Runs a program with each KPROF_* variable set, and describes what kprof makes of it."""

import json

from harness import BUILD, Daemon, kprofctl, run
from standin import Player, step, traced

ARRAY = {"SLURM_JOB_ID": "30", "SLURM_ARRAY_JOB_ID": "17", "SLURM_ARRAY_TASK_ID": "1"}
# Each is a program, the variable that is tried, and others that it needs to have an effect.
TRIALS = [
    ("gpu", {"KPROF_JOB": "named"}, {}),
    ("gpu", {"KPROF_RANK": "3"}, {}),
    ("gpu", {"KPROF_LABELS": "team=vision,run=7"}, {}),
    ("gpu", {"KPROF_SLURM_ARRAY_TASK": "17_1=18"}, ARRAY),
    ("gpu", {"KPROF_DIR": "/nonexistent"}, {}),
    ("gpu", {"KPROF_DISABLE": "1"}, {}),
    ("gpu", {"KPROF_LOG": "1"}, {}),
    ("gpu", {"KPROF_TRACE": "launch"}, {}),
    ("gpu", {"KPROF_CUPTI": "/nonexistent/libcupti.so.13"}, {}),
    ("gpu", {"KPROF_CUPTI_BUFFER_KIB": "16"}, {}),
    ("gpu", {"KPROF_SHARE": "0"}, {}),
    ("gpu", {"KPROF_MPS": "1"}, {"STANDIN_MPS": "1", "CUDA_MPS_PIPE_DIRECTORY": "."}),
    ("host", {"KPROF_TRACE": "gpu"}, {}),
    ("host", {"KPROF_LEVEL": "0"}, {}),
    ("host", {"KPROF_COLLECT": "no_such_collector"}, {}),
    ("import", {"KPROF_CLASSES": "classes.conf"}, {}),
]


def _stored(daemon, said):
    """Takes out of the daemon what one program has left there."""
    whose = ("job", "rank", "array_job", "labels")
    sources = daemon.rows("status")
    answer = daemon.json("query", "--kind=kernel", "--kind=range", "--kind=launch")
    daemon.ctl("clear", "--all")
    return {
        "sources": [{field: row[field] for field in whose} for row in sources],
        "kinds": sorted({row["kind"] for row in answer["rows"]}),
        "names": len(answer["rows"]),
        "partly_traced": bool(answer["coverage"]["gaps"]),
        "logs": bool(said),
    }


def _gpu(daemon, added):
    player = Player(daemon.folder / "player")
    player.calls_file.write_text("")
    env = traced(daemon.env(), **added)
    # This stands for the socket of MPS, where a trial names this folder.
    (player.folder / "control").touch()
    said = player.run(step("kernel", name="k", count=3000), env=env, cwd=player.folder).stderr
    filled = [call.argument for call in player.calls("cuptiActivityGetNextRecord")]
    stored = _stored(daemon, said)
    return stored | {"small_buffers": bool(stored["names"]) and max(filled) <= 16 << 10}


def _host(daemon, added):
    return _stored(daemon, run(BUILD / "examples/compiler", env=daemon.env(**added)).stderr)


def _import(daemon, added):
    event = {"ph": "X", "cat": "kernel", "name": "swap", "ts": 1, "dur": 5, "args": {"device": 0}}
    (daemon.folder / "trace.json").write_text(json.dumps({"traceEvents": [event]}))
    (daemon.folder / "classes.conf").write_text("class_communication = swap\n")
    options = {"env": daemon.env(**added), "cwd": daemon.folder}
    db = f"--db=private{len(added)}.db"
    kprofctl(db, "import", "trace.json", **options)
    rows = json.loads(kprofctl(db, "--format=json", "query", **options).stdout)["rows"]
    return {"classes": [row["class"] for row in rows]}


PROGRAMS = {"gpu": _gpu, "host": _host, "import": _import}


def effects(folder, trials):
    """For each trial, what its variable changes."""
    daemon = Daemon(folder).start()
    plain, found = {}, []
    try:
        for program, tried, beside in trials:
            key = program, *beside.items()
            if key not in plain:
                plain[key] = PROGRAMS[program](daemon, beside)
            seen = PROGRAMS[program](daemon, beside | tried)
            changed = {name: value for name, value in seen.items() if value != plain[key][name]}
            assert changed, f"{tried} has no effect"
            found.append({"program": program, "tried": tried, "beside": beside, "changed": changed})
    finally:
        daemon.stop()
    return found
