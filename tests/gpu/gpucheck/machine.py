"""What the machine has: a GPU, nvcc, CUPTI, and the bundle."""

import ctypes
import os
import shutil
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]
COMPUTE_MAJOR, COMPUTE_MINOR = 75, 76  # CUdevice_attribute


class NoGpu(Exception):
    pass


@dataclass(frozen=True)
class Gpu:
    """The first visible device, on which everything runs."""

    name: str
    uuid: str  # with no GPU- or MIG- before it
    architecture: str
    cuda_version: str  # the newest that the driver supports


def find_gpu() -> Gpu:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise NoGpu(f"there is no NVIDIA driver ({error})") from error

    def call(function: str, *arguments: object) -> None:
        if result := getattr(driver, function)(*arguments):
            raise NoGpu(f"the driver's {function} gave error {result}")

    def number(function: str, *arguments: object) -> int:
        value = ctypes.c_int()
        call(function, ctypes.byref(value), *arguments)
        return value.value

    call("cuInit", 0)
    device = number("cuDeviceGet", 0)
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceGetUuid_v2", identity, device)
    major = number("cuDeviceGetAttribute", COMPUTE_MAJOR, device)
    minor = number("cuDeviceGetAttribute", COMPUTE_MINOR, device)
    version = number("cuDriverGetVersion")
    return Gpu(
        name.value.decode(),
        str(uuid.UUID(bytes=identity.raw)),
        f"sm_{major}{minor}",
        f"{version // 1000}.{version % 1000 // 10}",
    )


def find_nvcc() -> Path | None:
    homes = [os.environ.get("CUDA_HOME", ""), "/usr/local/cuda"]
    places = [os.environ.get("PATH", ""), *(f"{home}/bin" for home in homes if home)]
    found = shutil.which("nvcc", path=os.pathsep.join(places))
    return Path(found) if found else None


def find_cupti(nvcc: Path | None) -> Path | None:
    """KPROF_CUPTI, else the toolkit's, else the one that came with PyTorch."""
    if chosen := os.environ.get("KPROF_CUPTI"):
        return Path(chosen)
    toolkits = [nvcc.parents[1], nvcc.resolve().parents[1]] if nvcc else []
    folders = ("lib64", "lib", "extras/CUPTI/lib64", "targets/*/lib", "lib/*-linux-gnu")
    places = [(root, folder) for root in toolkits for folder in folders]
    places += [(Path(entry), "nvidia/*/lib") for entry in sys.path]
    for root, folder in places:
        if found := sorted(root.glob(f"{folder}/libcupti.so.1[23]")):
            return found[-1]
    return None


def default_bundle() -> Path:
    """The one that this code is part of, or else the checkout's."""
    return HERE if (HERE / "revision").exists() else HERE.parents[1] / "build-gpu-bundle"
