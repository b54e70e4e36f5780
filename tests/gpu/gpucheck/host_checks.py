"""Ranges, attribution and spans, in a CUDA program that links libkprof."""

from collections.abc import Iterator
from pathlib import Path

from gpucheck import judge
from gpucheck.judge import Row
from gpucheck.lab import Broken, Daemon, Json, Lab
from gpucheck.machine import HERE

BLOCKING = "blocking(long)"


def _numbered(number: int) -> str:
    return f"void numbered<{number}>()"


def _compile(lab: Lab) -> Path:
    if not lab.nvcc:
        raise Broken("nvcc was not found: put it on PATH, or set CUDA_HOME")
    # nvcc splits the linker's words at spaces, which the bundle's own path may have.
    library, program = lab.folder / "library", lab.folder / "host_side"
    library.symlink_to(next(lab.bundle.glob("lib*/**/libkprof.so")).parent)
    flags = ["-std=c++17", "-O2", f"-arch={lab.gpu.architecture}", f"-I{lab.bundle / 'include'}"]
    flags += [f"-L{library}", "-lkprof", "-ldl", "-lpthread", "-Xlinker", f"-rpath={library}"]
    lab.run([lab.nvcc, HERE / "programs/host_side.cu", "-o", program, *flags])
    return program


def _ranges(lab: Lab, daemon: Daemon, program: Path) -> Iterator[Row]:
    variables = dict(daemon.traced("ranges"), KPROF_TRACE="gpu,host,launch")
    variables["NVTX_INJECTION64_PATH"] = variables["CUDA_INJECTION64_PATH"]
    lab.run([program, "ranges"], variables)
    ranges = {"outer": 1, "other thread": 1, "inner": 10, "replay": 10}
    answer = daemon.query("ranges", "--kind", "range")
    yield judge.exact_counts("ranges: the C API and NVTX", answer, ranges)

    launched = {
        f"outer: {BLOCKING}": 1,
        f"outer: {_numbered(0)}": 100,
        f"inner: {_numbered(1)}": 100,
        f"other thread: {_numbered(2)}": 100,
        f"replay: {_numbered(3)}": 30,
    }
    answer = daemon.query("ranges", "--by", "range,kernel")
    rows = answer["rows"]
    seen = {f"{row['range']}: {row['name']}": row["count"] for row in rows if row["range"]}
    evidence = f"{sum(seen.values())} launches under {len(ranges)} ranges"
    problems = judge.count_problems(seen, launched)
    yield judge.covered(judge.decide("attribution", problems, evidence), answer)


def _judge_results(subject: str, printed: Json) -> Row:
    first, second = printed["kernels"]
    problems = [printed["warning"]] if "warning" in printed else []
    if (first, second) != (10, 21):
        problems.append(f"{first} and {second} kernels, not 10 and 21")
    return judge.decide(subject, problems, f"{first} and {second} kernels")


def _spans(lab: Lab, daemon: Daemon, program: Path) -> Iterator[Row]:
    printed = lab.run([program, "spans"], daemon.traced("spans")).merged_json()
    yield judge.covered(_judge_results("spans: their results", printed), daemon.query("spans"))
    for span, wanted in enumerate(({_numbered(0): 10}, {BLOCKING: 1, _numbered(1): 20})):
        answer = daemon.query("spans", "--span", span)
        yield judge.exact_counts(f"spans: --span {span}", answer, wanted)
    wanted = {BLOCKING: 2, **{_numbered(n): count for n, count in enumerate((11, 21, 1, 11))}}
    yield judge.exact_counts("spans: the stream around them", daemon.query("spans"), wanted)

    alone = {**lab.cupti_hint(), "KPROF_DIR": lab.folder / "no-daemon"}
    printed = lab.run([program, "spans"], alone).merged_json()
    yield _judge_results("spans: with no daemon or injection", printed)


def host_side(lab: Lab) -> Iterator[Row]:
    program = _compile(lab)
    with lab.daemon() as daemon:
        yield from _ranges(lab, daemon, program)
        yield from _spans(lab, daemon, program)
