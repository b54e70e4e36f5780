"""kprof against CUDA programs whose launches are known."""

import statistics
import time
from collections.abc import Iterator

from gpucheck import judge
from gpucheck.judge import SECOND_NS, Expected, Row, Verdict
from gpucheck.lab import Broken, Command, Json, Lab, Outcome
from gpucheck.machine import HERE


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
        if not started - 1 <= judge.instant_ns(text) / SECOND_NS <= ended + 1:
            problems.append(f"coverage runs {edge} {text}, which is outside the run")
    return problems


def streams(lab: Lab) -> Iterator[Row]:
    """This one goes through `kprofctl run` and its private daemon, as a first-time user does."""
    threads, rounds, database = 4, 5000, ("--db", lab.folder / "streams.db")
    command = lab.kprofctl(*database, "run", "--", *lab.workload("streams", threads, rounds))
    started = time.time()
    lab.run(command, lab.cupti_hint())
    answer = lab.query(database)
    wanted = {"void numbered<0>()": threads * rounds, "void numbered<1>()": 2 * threads * rounds}
    yield judge.exact_counts("counts: 4 threads, 8 streams", answer, wanted)
    problems = _time_problems(answer, started, time.time())
    yield judge.covered(judge.decide("timestamps", problems, "wall clock"), answer)

    for kind, name in ("memcpy", "Memcpy HtoD (Pageable -> Device)"), ("memset", "Memset (Device)"):
        answer = lab.query(database, "--kind", kind)
        yield judge.exact_counts(f"counts: {kind}", answer, {name: threads})

    answer = lab.query(database, "--by", "stream")
    counts = sorted(row["count"] for row in answer["rows"])
    problems = [] if counts == [rounds] * threads + [2 * rounds] * threads else [f"{counts}"]
    yield judge.covered(
        judge.decide("counts by stream", problems, f"{len(counts)} streams"), answer
    )

    (record,) = lab.answer(*database, "trace", "--kernel", "numbered<0>", "--limit", 1)["rows"]
    fields = {"grid": [2, 3, 4], "block": [32, 2, 1], "shared_bytes": 256, "gpu_name": lab.gpu.name}
    problems = [f"{key} is {record[key]}" for key in fields if record[key] != fields[key]]
    if not str(record["gpu_uuid"]).endswith(lab.gpu.uuid):
        problems.append(f"the UUID is {record['gpu_uuid']}, not {lab.gpu.uuid}")
    if not record["active_blocks"]:
        problems.append("there is no occupancy")
    row = judge.decide("shape, device and occupancy", problems, str(record["gpu_uuid"]))
    yield judge.covered(row, answer)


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
        answer = daemon.query("unaided")
    yield judge.exact_counts("CUPTI is found unaided", answer, {"empty()": 10})
    for source in answer["status"]:
        versions = f"CUPTI {source['cupti_version']}, driver {source['driver_version']}."
        yield Row("versions", Verdict.NOTE, " ".join([versions, *source["warnings"]]))


def durations(lab: Lab) -> Iterator[Row]:
    lengths_us = (100, 1000, 10_000)
    with lab.daemon() as daemon:
        command = lab.workload("durations", 21, *(1000 * length for length in lengths_us))
        elapsed = lab.run(command, daemon.traced("timed")).merged_json()["elapsed_ns"]
        answer = daemon.query("timed", "--exact")
    medians = {row["name"]: row["p50_ns"] for row in answer["rows"]}
    for n, length in enumerate(lengths_us):
        traced_ns = medians.get(f"void timed<{n}>(long)", 0)
        row = judge.duration(f"duration: {length:,} us", traced_ns, statistics.median(elapsed[n]))
        yield judge.covered(row, answer)


def change_problems(plain: Outcome, injected: Outcome) -> list[str]:
    problems = []
    if injected.status != plain.status:
        problems.append(f"status {injected.status}, but {plain.status} untraced")
    if (injected.stdout, injected.stderr) != (plain.stdout, plain.stderr):
        problems.append(f"the output changed: {injected.stdout}{injected.stderr}")
    return problems


def missing_injection(lab: Lab) -> Iterator[Row]:
    """The variables outlive the file in a container, or once kprof is removed from a node."""
    command = lab.workload("return", 10, 3)
    names = ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")
    injected = lab.attempt(command, dict.fromkeys(names, lab.folder / "absent/libkprof.so"))
    problems = change_problems(lab.attempt(command), injected)
    yield judge.decide("a missing injection file", problems, "the program runs as without it")


def endings(lab: Lab) -> Iterator[Row]:
    ways = {
        "return": "return from main",
        "exit-busy": "exit with a kernel running",
        "reset": "exit after cudaDeviceReset",
        "sigterm": "SIGTERM",
        "fork": "fork, and the child exits",
    }
    expected = {"exit-busy": Expected(invalid=1), "sigterm": Expected(state="incomplete")}
    with lab.daemon() as daemon:
        for way, subject in ways.items():
            command = lab.workload(way, 100, 3)
            plain, traced = lab.attempt(command), lab.attempt(command, daemon.traced(way))
            answer = daemon.query(way)
            stored = judge.counts_of(answer)["empty()"]
            problems = change_problems(plain, traced)
            # A fatal signal may lose the tail.
            if stored > 100 or (stored < 100 and way != "sigterm"):
                problems.append(f"{stored} kernels of 100 were stored")
            extra = traced.seconds - plain.seconds
            detail = f"status {traced.status}, {stored} of 100 stored, {extra:+.2f} s"
            row = judge.decide(subject, problems, detail)
            yield judge.covered(row, answer, expected.get(way, judge.WHOLE))


def _pause_in_second_phase(lab: Lab, subject: str, command: Command, wanted: Json) -> Row:
    with lab.daemon() as daemon:
        with lab.start(command, daemon.traced("phases")) as program:
            daemon.wait_for_source(program, "phases")
            for phase, order in enumerate(("pause", "resume", "flush")):
                lab.wait_for_output(program, f"phase{phase}")
                daemon.order(order, "--job", "phases")
                (lab.folder / f"phase{phase}").touch()
            if status := program.wait(lab.deadline).status:
                raise Broken(f"the program ended with status {status}: {program.output('err')}")
        return judge.exact_counts(
            subject, daemon.query("phases"), wanted, Expected(gaps=("paused",))
        )


def pause(lab: Lab) -> Iterator[Row]:
    wanted = {"void numbered<0>()": 100, "void numbered<2>()": 100}
    command = lab.workload("phases", 100)
    yield _pause_in_second_phase(lab, "counts: paused and resumed", command, wanted)


def graph_pause(lab: Lab) -> Iterator[Row]:
    """The three graphs are made before, during and after the pause."""
    wanted = {"void numbered<0>()": 2000, "void numbered<1>()": 1000, "void numbered<2>()": 1000}
    command = lab.workload("graph-phases", 100)
    yield _pause_in_second_phase(lab, "counts: graphs after a pause", command, wanted)
