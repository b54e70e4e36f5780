"""kprof's counts for a model, against those of PyTorch's own profiler."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gpucheck import judge
from gpucheck.judge import Row
from gpucheck.lab import Json, Lab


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


def counts(lab: Lab) -> Iterator[Row]:
    """Two runs of one model, since kprof records nothing while the other profiler does."""
    trace = lab.folder / "trace.json"
    lab.run(lab.model("profiled", "--trace", trace))
    wanted = _count(lab, kernel_events(trace))
    with lab.daemon() as daemon:
        version = lab.run(lab.model("plain"), daemon.traced("model")).merged_json()["torch"]
        subject = f"counts: as torch.profiler {version}"
        yield judge.exact_counts(subject, daemon.query("model"), wanted)
