"""Plays the timeline with torch.profiler, jax.profiler or Proton, and prints it as JSON."""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import timeline

SPIN_CYCLES = 200_000  # about 100 us


def _summary(events: Iterable[tuple[str, int, float]]) -> dict[str, Any]:
    """Each event is a name, a count and their total nanoseconds."""
    counts: Counter[str] = Counter()
    total_ns = 0.0
    for name, count, duration_ns in events:
        counts[name] += count
        total_ns += duration_ns
    return {"counts": counts, "total_ns": total_ns}


class Torch:
    """A batch is a training step and the markers, which are PyTorch's `spin_kernel`."""

    def __init__(self, folder: Path, cpu_only: bool = False) -> None:
        self.folder, self.cpu_only = folder, cpu_only
        self.torch = import_module("torch")
        self.train = import_module("model").prepare("cuda", 8)
        self.train(3)

    def _spin(self, count: int, cycles: int) -> None:
        for _ in range(count):
            self.torch.cuda._sleep(cycles)
        self.torch.cuda.synchronize()

    def batch(self) -> None:
        self.train(1)
        self._spin(timeline.MARKERS, SPIN_CYCLES)

    def flood(self, count: int) -> None:
        self._spin(count, 1)

    @contextmanager
    def profile(self, number: int) -> Iterator[None]:
        kinds = self.torch.profiler.ProfilerActivity
        activities = [kinds.CPU] if self.cpu_only else [kinds.CPU, kinds.CUDA]
        with self.torch.profiler.profile(activities=activities) as profiler:
            yield
        profiler.export_chrome_trace(str(self.folder / f"{number}.json"))

    def read(self, number: int) -> dict[str, Any]:
        text = (self.folder / f"{number}.json").read_text(errors="replace")
        category = "cpu_op" if self.cpu_only else "kernel"
        return _summary(
            (event["name"], 1, 1000 * event["dur"])
            for event in json.loads(text, strict=False)["traceEvents"]
            if event.get("ph") == "X" and event.get("cat") == category
        )


class Proton(Torch):
    """Proton sees every kernel, so Triton need not compile one."""

    @contextmanager
    def profile(self, number: int) -> Iterator[None]:
        proton = import_module("triton.profiler")
        proton.start(str(self.folder / str(number)), backend="cupti")
        yield
        proton.finalize()

    def read(self, number: int) -> dict[str, Any]:
        """The file is a tree of scopes. Its leaves are kernels, and each scope sums its own."""

        def kernels(node: dict[str, Any]) -> Iterator[tuple[str, int, float]]:
            metrics = node["metrics"]
            if not node["children"] and metrics.get("count"):
                yield node["frame"]["name"], metrics["count"], metrics["time (ns)"]
            for child in node["children"]:
                yield from kernels(child)

        return _summary(kernels(json.loads((self.folder / f"{number}.hatchet").read_text())[0]))


class Jax:
    """The marker is the only kernel, and XLA chooses its name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.jax, numpy = import_module("jax"), import_module("jax.numpy")
        self.sine = self.jax.jit(numpy.sin)
        self.values = numpy.ones(16 << 20, numpy.float32)
        self.flood(3)

    def batch(self) -> None:
        self.flood(timeline.MARKERS)

    def flood(self, count: int) -> None:
        for _ in range(count):
            self.values = self.sine(self.values)
        self.values.block_until_ready()

    @contextmanager
    def profile(self, number: int) -> Iterator[None]:
        with self.jax.profiler.trace(self.folder / str(number)):
            yield

    def read(self, number: int) -> dict[str, Any]:
        (path,) = (self.folder / str(number)).rglob("*.xplane.pb")
        data = self.jax.profiler.ProfileData.from_file(str(path))
        return _summary(
            (event.name, 1, event.duration_ns)
            for plane in data.planes
            if plane.name.startswith("/device:GPU:")
            for line in plane.lines
            if line.name.startswith("Stream")
            for event in line.events
            if "kernel_details" in dict(event.stats)
        )


def _start(name: str, folder: Path) -> timeline.Guest:
    if name == "jax":
        return Jax(folder)
    if name == "proton":
        return Proton(folder)
    return Torch(folder, cpu_only=name == "torch-cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiler", choices=["torch", "torch-cpu", "jax", "proton"])
    parser.add_argument("flood", type=int, help="markers to launch at the end, a multiple of 10")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as folder:
        guest = _start(options.profiler, Path(folder).resolve())
        print(json.dumps(timeline.play(guest, options.flood)))


if __name__ == "__main__":
    main()
