"""The PyTorch programs of the GPU check: a small network that trains the same way each time.

Each prints one line of JSON. They run with `--device cpu` too, which tests the script itself.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

Train = Callable[[int], None]


def prepare(device: str, batch: int) -> Train:
    """A convolution, four transformer layers and AdamW: most of its kernels are short."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = False
    stem = torch.nn.Conv2d(3, 512, kernel_size=8, stride=8)
    layers = [torch.nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(4)]
    body = torch.nn.Sequential(*layers, torch.nn.Linear(512, 10))
    optimizer = torch.optim.AdamW(torch.nn.ModuleList([stem, body]).to(device).parameters())
    images = torch.randn(batch, 3, 128, 128).to(device)
    labels = torch.randint(10, (batch,)).to(device)

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast("cuda", enabled=device == "cuda"):
                scores = body(stem(images).flatten(2).transpose(1, 2)).mean(1)
                loss: Any = torch.nn.functional.cross_entropy(scores, labels)
            loss.backward()
            optimizer.step()
        if device == "cuda":
            torch.cuda.synchronize()

    return train


@contextmanager
def profiled(trace: str) -> Iterator[None]:
    """The profiler drops what falls outside its window, so the work keeps clear of both edges."""
    with torch.profiler.profile() as profiler:
        time.sleep(0.2)
        yield
        time.sleep(0.2)
    profiler.export_chrome_trace(trace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=["plain", "profiled", "speed"])
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--trace", default="trace.json", help="where the profiler writes")
    options = parser.parse_args()
    result: dict[str, Any] = {"torch": torch.__version__}

    if options.program == "profiled":
        with profiled(options.trace):
            prepare(options.device, options.batch)(options.steps)
    else:
        train = prepare(options.device, options.batch)
        train(options.steps if options.program != "speed" else 1 + options.steps // 10)
    if options.program == "speed":
        start_ns = time.perf_counter_ns()
        train(options.steps)
        result["step_ns"] = (time.perf_counter_ns() - start_ns) / options.steps
    print(json.dumps(result))


if __name__ == "__main__":
    main()
