"""kprof against CUDA programs whose launches are known."""

import statistics
import time
from collections.abc import Iterator
from datetime import datetime, timezone

from gpucheck import judge
from gpucheck.judge import MIB, Row
from gpucheck.lab import Broken, Json, Lab
from gpucheck.machine import HERE

SOAK_GRAPH_KERNELS = 1000


def compile_programs(lab: Lab) -> Iterator[Row]:
    if not lab.nvcc:
        raise Broken("nvcc was not found: put it on PATH, or set CUDA_HOME")
    flags = ["-std=c++17", "-O2", f"-arch={lab.gpu.architecture}", "-ldl", "-lpthread"]
    source = HERE / "programs/workload.cu"
    lab.run([lab.nvcc, source, "-o", lab.folder / "workload", *flags])
    lab.run(lab.workload("return", 1, 0))
    yield judge.decide("the CUDA programs run untraced", [], f"built for {lab.gpu.architecture}")


def _time_problems(answer: Json, started: float, ended: float) -> list[str]:
    """Timestamps have to be wall-clock time, give or take a second."""
    problems = []
    for edge in ("from", "to"):
        text = answer["coverage"][edge] or "1970-01-01T00:00:00"
        second = datetime.fromisoformat(text[:19]).replace(tzinfo=timezone.utc).timestamp()
        if not started - 2 <= second <= ended + 1:
            problems.append(f"coverage runs {edge} {text}, which is outside the run")
    return problems


def streams(lab: Lab) -> Iterator[Row]:
    """This one goes through `kprofctl run` and its private daemon, as a first-time user does."""
    threads, rounds, database = 4, 5000, ("--db", lab.folder / "streams.db")
    command = lab.kprofctl(*database, "run", "--", *lab.workload("streams", threads, rounds))
    started = time.time()
    lab.run(command, lab.cupti_hint())
    answer = lab.answer(*database, "query")
    wanted = {"void numbered<0>()": threads * rounds, "void numbered<1>()": 2 * threads * rounds}
    yield judge.exact_counts("counts: 4 threads, 8 streams", answer, wanted)
    yield judge.decide("timestamps", _time_problems(answer, started, time.time()), "wall clock")

    for kind, name in ("memcpy", "Memcpy HtoD (Pageable -> Device)"), ("memset", "Memset (Device)"):
        answer = lab.answer(*database, "query", "--kind", kind)
        yield judge.exact_counts(f"counts: {kind}", answer, {name: threads})

    counts = sorted(
        row["count"] for row in lab.answer(*database, "query", "--by", "stream")["rows"]
    )
    right = counts == [rounds] * threads + [2 * rounds] * threads
    yield judge.decide("counts by stream", [] if right else [f"{counts}"], f"{len(counts)} streams")

    (record,) = lab.answer(*database, "trace", "--kernel", "numbered<0>", "--limit", 1)["rows"]
    fields = {"grid": [2, 3, 4], "block": [32, 2, 1], "shared_bytes": 256, "gpu_name": lab.gpu.name}
    problems = [f"{key} is {record[key]}" for key in fields if record[key] != fields[key]]
    if not str(record["gpu_uuid"]).endswith(lab.gpu.uuid):
        problems.append(f"the UUID is {record['gpu_uuid']}, not {lab.gpu.uuid}")
    if not record["active_blocks"]:
        problems.append("there is no occupancy")
    yield judge.decide("shape, device and occupancy", problems, str(record["gpu_uuid"]))


def graph(lab: Lab) -> Iterator[Row]:
    with lab.daemon() as daemon:
        lab.run(lab.workload("graph", 100), daemon.traced("graph"))
        wanted = {f"void numbered<{n}>()": 100 for n in range(24)}
        yield judge.exact_counts("counts: 100 replays of a graph", daemon.query("graph"), wanted)


def unaided(lab: Lab) -> Iterator[Row]:
    """Every other check tells kprof where CUPTI is."""
    with lab.daemon() as daemon:
        variables = {k: v for k, v in daemon.traced("unaided").items() if k != "KPROF_CUPTI"}
        lab.run(lab.workload("return", 10, 0), variables)
        yield judge.exact_counts("CUPTI is found unaided", daemon.query("unaided"), {"empty()": 10})


def durations(lab: Lab) -> Iterator[Row]:
    lengths_us = (100, 1000, 10_000)
    with lab.daemon() as daemon:
        command = lab.workload("durations", 21, *(1000 * length for length in lengths_us))
        elapsed = lab.run(command, daemon.traced("timed")).merged_json()["elapsed_ns"]
        medians = {row["name"]: row["p50_ns"] for row in daemon.query("timed", "--exact")["rows"]}
    for n, length in enumerate(lengths_us):
        traced_ns = medians.get(f"void timed<{n}>(long)", 0)
        yield judge.duration(f"duration: {length:,} us", traced_ns, statistics.median(elapsed[n]))


def endings(lab: Lab) -> Iterator[Row]:
    ways = {
        "return": "return from main",
        "exit-busy": "exit with a kernel running",
        "reset": "exit after cudaDeviceReset",
        "sigterm": "SIGTERM",
        "fork": "fork, and the child exits",
    }
    with lab.daemon() as daemon:
        for way, subject in ways.items():
            command = lab.workload(way, 100, 3)
            plain, traced = lab.attempt(command), lab.attempt(command, daemon.traced(way))
            stored = judge.counts_of(daemon.query(way))["empty()"]
            problems = []
            if traced.status != plain.status:
                problems.append(f"status {traced.status}, but {plain.status} untraced")
            if (traced.stdout, traced.stderr) != (plain.stdout, plain.stderr):
                problems.append(f"the output changed: {traced.stdout}{traced.stderr}")
            # A fatal signal may lose the tail.
            if stored > 100 or (stored < 100 and way != "sigterm"):
                problems.append(f"{stored} kernels of 100 were stored")
            extra = traced.seconds - plain.seconds
            detail = f"status {traced.status}, {stored} of 100 stored, {extra:+.2f} s"
            yield judge.decide(subject, problems, detail)


def pause(lab: Lab) -> Iterator[Row]:
    with lab.daemon() as daemon:
        with lab.start(lab.workload("phases", 100), daemon.traced("phases")) as program:
            daemon.wait_for_source(program, "phases")
            for phase, order in enumerate(("pause", "resume", "flush")):
                lab.wait_for_output(program, f"phase{phase}")
                daemon.order(order, "--job", "phases")
                (lab.folder / f"phase{phase}").touch()
            program.wait(lab.deadline)
        wanted = {"void numbered<0>()": 100, "void numbered<2>()": 100}
        yield judge.exact_counts("counts: paused and resumed", daemon.query("phases"), wanted)


def soak(lab: Lab) -> Iterator[Row]:
    replays = lab.size(30_000, 200)
    with lab.daemon() as daemon:
        command = lab.workload("soak", SOAK_GRAPH_KERNELS, replays)
        memory = lab.run(command, daemon.traced("soak")).merged_json()
        wanted = {"empty()": SOAK_GRAPH_KERNELS * replays}
        # The driver may run the graph's copy and fill as kernels of its own.
        answer = daemon.query("soak", "--kernel", "empty()")
        yield judge.exact_counts("long run: nothing is lost", answer, wanted)
    # The library's buffer may fill to its cap of 32 MiB; a leak of 2 bytes a kernel is more.
    yield judge.flat_memory("long run: host memory", memory["host_bytes"], 40 * MIB)
    yield judge.flat_memory("long run: device memory", memory["device_bytes"], 40 * MIB)
