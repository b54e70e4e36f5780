"""The programs that fill a release's store."""

import json
from contextlib import suppress
from types import SimpleNamespace

import wire
from folding import fold, value
from harness import BUILD, environment, kprofctl, run, wait_for
from nights import Fault, Night
from overhearing import overheard
from standin import Player, step, traced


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
    """Fills a large block, obeys orders, and does not exit cleanly."""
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


def train(daemon):
    """Three ranks take steps for half an hour, and rank 1 slows down in the middle of it."""
    kernels = {"sgemm_nn": 0.5, "softmax": 0.3, "adam_step": 0.2}
    night = Night(kernels, 1, minutes=30, ranks=3, faults=[Fault("throttled", 15, 0.4, rank=1)])
    night.store(daemon, "training", imported=True)


def hang(daemon):
    """Two ranks meet in collectives until rank 1 stays behind. Then both are killed."""
    for rank in 0, 1:
        late, start = rank * 9 * 10**6, wire.EPOCH + 2 * wire.HOUR
        call = {"kind": "collective", "name": "AllReduce", "category": f"{7:016x}"}
        call |= {"bytes": 1 << 20, "device": 0, "stream": 20, "duration": 10**7 - late}
        calls = [
            {**call, "start": start + i * wire.SECOND + late}
            | {"metrics": {"calls": 1, "ranks": 2, "sequence": i}}
            for i in range(20)
        ]
        times = dict.fromkeys(("last_ns", "last_call_ns"), calls[-1]["start"])
        counts = {"issued": 21 - rank, "calls": [21 - rank], "last_operation": 0, **times}
        with wire.Source(daemon, job="stuck", rank=rank) as source:
            source.flush(calls, communicators=[wire.common.Communicator(id=7, size=2, **counts)])


def mark_steps(daemon):
    """A program that says where its steps begin, as kprof_step() does."""
    starts = [wire.EPOCH + 3 * wire.HOUR + i * wire.SECOND for i in range(5)]
    kernel = {"name": "decode", "duration": 10**8, "device": 0, "stream": 7}
    source = wire.Source(daemon, job="marked", imported=True)
    source.finish([{**kernel, "start": start + 1000} for start in starts], step_marks=starts)


def run_for_days(daemon):
    """A job of the month before has a kernel in each hour, which is enough for summaries."""
    starts = [wire.EPOCH - (700 - hour) * wire.HOUR for hour in range(40)]
    kernels = [
        {"name": "hourly", "start": start, "duration": 5000, "device": 0} for start in starts
    ]
    wire.store(daemon, kernels, job="days", imported=True)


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
        for job in train, hang, mark_steps, run_for_days:
            job(SimpleNamespace(dir=relayed))
        play_rank(Player(scratch / "player"), env, 0)
        fold(daemon)
        wait_for(lambda: value(daemon, "SELECT 1 FROM summaries"), "the summaries")
        play_rank(Player(scratch / "player"), env, 1)
    return conversations, orders
