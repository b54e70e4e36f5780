"""A Python environment laid out as `pip install torch` leaves it, made of links into the cache."""

import json
import sys
from pathlib import Path

from harness import BUILD, KPROFCTL, cmake_setting, environment, run
from wheels import versions, wheel

PROGRAMS = Path(__file__).with_name("programs")
STANDIN_TORCH = BUILD / "tests/standin/lib/driver/libstandin_torch.so.1"
TOOLKIT = Path(cmake_setting("KPROF_CUPTI_INCLUDE")).parent
# The rest of PyTorch's libraries are large, and the toolkit has them.
FROM_TOOLKIT = ("cudart", "cublas", "cublasLt", "cufft", "curand", "cusparse", "nvJitLink")
MODULES = {"typing-extensions": "typing_extensions.py", "sympy": "sympy", "mpmath": "mpmath"}
FROM_WHEELS = (
    "nvidia-cudnn-cu13",
    "nvidia-cufile",
    "nvidia-cusparselt-cu13",
    "nvidia-nccl-cu13",
    "nvidia-nvshmem-cu13",
)


def _first_pin(name):
    return wheel(name, versions(name)[0])


def _link(link, target):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)


def install_torch(folder, cupti):
    """Makes the environment with that library in the place of CUPTI's wheel, and gives its python.

    PyTorch finds its libraries by paths with `..` in them, so their folders cannot be links.
    """
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (site,) = folder.glob("lib/python*/site-packages")
    torch = _first_pin("torch")
    for path in *torch.iterdir(), *(torch / "torch").iterdir(), *(torch / "torch/lib").iterdir():
        if path not in (torch / "torch", torch / "torch/lib"):
            _link(site / path.relative_to(torch), path)
    for name, module in MODULES.items():
        _link(site / module, _first_pin(name) / module)
    for source in map(_first_pin, FROM_WHEELS):
        for path in source.glob("nvidia/*/lib/*.so*"):
            _link(site / path.relative_to(source), path)
    for name in FROM_TOOLKIT:
        path = min(TOOLKIT.glob(f"lib*/lib{name}.so.*"))
        _link(site / "nvidia/cu13/lib" / path.name, path)
    _link(site / "nvidia/cu13/lib/libcupti.so.13", cupti)
    return folder / "bin/python"


def run_program(python, folder, program, *arguments, daemon=None, **variables):
    """Runs a file of programs/ and gives its result. With a daemon, it runs under kprofctl."""
    env = environment(STANDIN_TORCH=STANDIN_TORCH, **variables)
    prefix = [KPROFCTL, "--dir", daemon.dir, "run", "--"] if daemon else []
    result = run(*prefix, python, PROGRAMS / program, *arguments, env=env, cwd=folder)
    # pytest shows it when a test fails.
    print(result.stderr, file=sys.stderr)
    return json.loads(result.stdout.splitlines()[-1])
