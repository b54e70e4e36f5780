"""Programs of the GPU check that start NCCL, or CuPy before PyTorch. Each prints a line of JSON."""

import argparse
import json
from importlib import import_module
from pathlib import Path
from typing import Any


def nccl(count: int, starts: int) -> dict[str, Any]:
    torch, distributed = import_module("torch"), import_module("torch.distributed")
    device = torch.device("cuda", 0)
    sums = []
    for _ in range(starts):
        ones = torch.ones(1024, device=device)
        # Naming the device makes the communicator at once.
        distributed.init_process_group(
            "nccl", store=distributed.HashStore(), rank=0, world_size=1, device_id=device
        )
        for _ in range(count):
            torch.cuda._sleep(1000)
            distributed.all_reduce(ones)
        sums.append(ones.mean().item())
        distributed.destroy_process_group()
    return {"sums": sums, "nccl": ".".join(map(str, torch.cuda.nccl.version()))}


def cupy_first(count: int) -> dict[str, Any]:
    cupy = import_module("cupy")
    kernel = cupy.RawKernel('extern "C" __global__ void from_cupy() {}', "from_cupy")
    for _ in range(count):
        kernel((1,), (1,), ())
    cupy.cuda.runtime.deviceSynchronize()

    torch = import_module("torch")
    torch.cuda.init()
    for _ in range(count):
        torch.cuda._sleep(1000)
    torch.cuda.synchronize()
    mappings = Path("/proc/self/maps").read_text().splitlines()
    return {"cupti": sorted({line.split(None, 5)[5] for line in mappings if "/libcupti." in line})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=["nccl", "cupy-first"])
    parser.add_argument("count", type=int, help="launches of each kernel")
    parser.add_argument("--starts", type=int, default=1, help="communicators to make, in turn")
    options = parser.parse_args()
    if options.program == "nccl":
        print(json.dumps(nccl(options.count, options.starts)))
    else:
        print(json.dumps(cupy_first(options.count)))


if __name__ == "__main__":
    main()
