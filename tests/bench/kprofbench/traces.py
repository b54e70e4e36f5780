"""Inputs made from the real traces: streams for programs/stream.c, and a longer file."""

import functools
import gzip
import json
import re
import struct
from decimal import Decimal
from pathlib import Path

from kprofbench.lab import Json, Lab

# A training step with communication: of the three, it has the most names and shapes.
USUAL = "a100_nccl"


@functools.cache
def _kernels(path: Path) -> list[Json]:
    with gzip.open(path, "rt") as file:
        events = json.load(file, parse_float=Decimal)["traceEvents"]
    kernels = [event for event in events if event.get("cat", "").lower() == "kernel"]
    return sorted(kernels, key=lambda event: event["ts"])


def write_stream(lab: Lab, trace: str = USUAL, copies: int = 1) -> Path:
    """Each copy of the trace follows the last, and has names of its own."""
    kernels = _kernels(lab.traces / f"{trace}.json.gz")
    origin = kernels[0]["ts"]
    length_ns = int(max(kernel["ts"] + kernel["dur"] - origin for kernel in kernels) * 1000)
    ids = [kernel["args"]["correlation"] for kernel in kernels]
    first_id, id_count = min(ids), max(ids) - min(ids) + 1

    names: dict[str, int] = {}
    shapes: dict[tuple[int, ...], int] = {}
    lanes: dict[int, int] = {}
    ends_ns: dict[int, int] = {}
    steps = []
    for copy in range(copies):
        for kernel in kernels:
            facts, stream = kernel["args"], kernel["args"]["stream"]
            name = names.setdefault(f"v{copy}_" * bool(copy) + kernel["name"], len(names))
            shape = (*facts["grid"], *facts["block"], facts["registers per thread"])
            shape += (facts["shared memory"], 0)
            start_ns = copy * length_ns + int((kernel["ts"] - origin) * 1000)
            duration_ns = int(kernel["dur"] * 1000)
            steps.append(
                struct.pack(
                    "2q14I",
                    start_ns - ends_ns.get(stream, 0),
                    duration_ns,
                    name,
                    shapes.setdefault((name, *shape), len(shapes)),
                    lanes.setdefault(stream, len(lanes)),
                    stream,
                    copy * id_count + facts["correlation"] - first_id,
                    *shape,
                )
            )
            ends_ns[stream] = start_ns + duration_ns

    path = lab.folder / f"{trace}.{copies}.stream"
    header = struct.pack("4Q", len(steps), len(names), copies * length_ns, copies * id_count)
    path.write_bytes(b"".join([header, *steps, *(name.encode() + b"\0" for name in names)]))
    return path


def write_model_stream(lab: Lab, names: int, variety: int) -> Path:
    """A step that calls each of so many names in turn, with `variety` shapes and streams.

    Names, shapes and durations are those of the trace's first hundred kernels, so that streams
    with more names differ in nothing else. The last name is an optimizer's.
    """
    kernels = _kernels(lab.traces / f"{USUAL}.json.gz")[:100]
    texts = [f"v{name}_{kernels[name % 100]['name']}" for name in range(names - 1)]
    texts.append("multi_tensor_apply_kernel<FusedAdam>")
    count = max(variety * names, lab.size(4000, 400))
    ends_ns, start_ns, steps = [0] * variety, 0, []
    for number in range(count):
        name = number % (names - 1) if number < count - 1 else names - 1
        # Most kernels run on the first stream, and so does the optimizer.
        run = (count - 1 - number) // 8
        size, lane = number // (names - 1) % variety, run % 2 * (run // 2 % variety)
        facts = kernels[name % 100]["args"]
        duration_ns = int(kernels[name % 100]["dur"] * 1000) * (4 + size) // 4
        start_ns = max(start_ns, ends_ns[lane]) + 2000
        shape = (facts["grid"][0] + size, *facts["grid"][1:], *facts["block"])
        shape += (facts["registers per thread"], facts["shared memory"], 0)
        place = (name, name * variety + size, lane, 7 + lane, number)
        steps.append(struct.pack("2q14I", start_ns - ends_ns[lane], duration_ns, *place, *shape))
        ends_ns[lane] = start_ns + duration_ns

    path = lab.folder / f"model.{names}.{variety}.stream"
    header = struct.pack("4Q", count, names, max(ends_ns), count)
    path.write_bytes(b"".join([header, *steps, *(text.encode() + b"\0" for text in texts)]))
    return path


def write_longer_file(source: Path, target: Path, copies: int) -> None:
    """The same text with its events repeated, each time later and with new correlation ids."""
    text = gzip.decompress(source.read_bytes()).decode()
    start = text.index("[", text.index('"traceEvents"'))
    end = json.JSONDecoder().raw_decode(text, start)[1]
    parts = re.split(r'("(?:ts|correlation)": ?)(\d+)', text[start + 1 : end - 1])
    numbers = [int(number) for number in parts[2::3]]
    with gzip.open(target, "wt", compresslevel=3) as file:
        file.write(text[: start + 1])
        for copy in range(copies):
            parts[2::3] = [str(number + copy * 100_000_000) for number in numbers]
            file.write("," * bool(copy) + "".join(parts))
        file.write(text[end - 1 :])
