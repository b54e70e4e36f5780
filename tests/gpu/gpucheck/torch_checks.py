"""kprof beside PyTorch, and against PyTorch's own profiler."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gpucheck import judge
from gpucheck.judge import Row, Verdict
from gpucheck.lab import Json, Lab, Variables


def kernel_events(trace: Path) -> list[Json]:
    events = json.loads(trace.read_text(errors="replace"), strict=False)["traceEvents"]
    return [event for event in events if event.get("ph") == "X" and event.get("cat") == "kernel"]


def _count(lab: Lab, events: list[Json]) -> Counter[str]:
    """PyTorch leaves its longest names mangled."""
    counts: Counter[str] = Counter()
    for name, count in Counter(event["name"] for event in events).items():
        spelled = lab.run(["c++filt", "-r", name]).stdout if name.startswith("_Z") else name
        counts[spelled.removesuffix("\n")] += count
    return counts


def _profile(lab: Lab, program: str, variables: Variables | None = None) -> list[Json]:
    trace = lab.folder / "trace.json"
    trace.unlink(missing_ok=True)
    lab.run(lab.model(program, "--trace", trace), variables)
    return kernel_events(trace)


def counts(lab: Lab) -> Iterator[Row]:
    """Two runs of one model: the two profilers cannot share a process."""
    wanted = _count(lab, _profile(lab, "profiled"))
    with lab.daemon() as daemon:
        version = lab.run(lab.model("plain"), daemon.traced("model")).merged_json()["torch"]
        subject = f"counts: as torch.profiler {version}"
        yield judge.exact_counts(subject, daemon.query("model"), wanted)


def mid_run(lab: Lab) -> Iterator[Row]:
    alone = _profile(lab, "mid-run")
    with lab.daemon() as daemon:
        beside = _profile(lab, "mid-run", daemon.traced("model"))
        answer = daemon.query("model")
    problems = judge.count_problems(_count(lab, beside), _count(lab, alone))
    alone_us, beside_us = (sum(event["dur"] for event in events) for events in (alone, beside))
    if not alone_us / 1.5 <= beside_us <= alone_us * 1.5:
        problems.append(f"they took {beside_us:.0f} us, but {alone_us:.0f} us without kprof")
    stored = judge.counts_of(answer).total()
    if not stored:
        problems.append("kprof had traced nothing, so nothing was taken over")
    yield judge.decide("torch.profiler starts in mid-run", problems, f"all {len(alone):,} kernels")

    said = " ".join(answer["coverage"]["warnings"]) or "no warning"
    yield Row("kprof after that takeover", Verdict.NOTE, f"{stored:,} kernels stored; {said}")
