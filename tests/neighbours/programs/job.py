"""What the tests' PyTorch programs share. Nothing here knows about kprof.

STANDIN_TORCH names the stand-in's library for PyTorch. A program runs in a scratch folder, and its
result is the last line of its output.
"""

import ctypes
import itertools
import json
import os
import re
import time
from decimal import Decimal
from pathlib import Path

_standin = ctypes.CDLL(os.environ["STANDIN_TORCH"], ctypes.RTLD_GLOBAL)
_standin.standin_read.restype = ctypes.c_void_p
_numbers = itertools.count()


def start_cuda():
    """Starts CUDA with no help from PyTorch, as CuPy or MPI would."""
    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0


def script(text):
    """Gives a function that launches the kernels, copies and memsets of a player's script."""
    path = Path(f"script{next(_numbers)}")
    # The stand-in records both the runtime's call and the driver's under one correlation id, which
    # PyTorch refuses unless Kineto ignores the second, as it does this form.
    path.write_text(re.sub(r"(?m)^kernel ", "kernel call=cuLaunchKernel_ptsz ", text) + "\n")
    steps = ctypes.c_void_p(_standin.standin_read(bytes(path)))
    return lambda: _standin.standin_play(steps)


def launch(name, count, duration=2000):
    """Launches at most 100,000 kernels a second, which is more than a real job does."""
    thousands, rest = divmod(count, 1000)
    thousand = script(f"kernel name={name} count=1000 duration={duration}")
    for _ in range(thousands):
        thousand()
        time.sleep(0.01)
    script(f"kernel name={name} count={rest} duration={duration}")()


def launch_first():
    """CUPTI spoils the first kernel of every profile after the first one, with or without kprof."""
    launch("first", 1)


def profile(gpu=True, **options):
    from torch import profiler

    activities = [profiler.ProfilerActivity.CPU]
    if gpu:
        activities.append(profiler.ProfilerActivity.CUDA)
    return profiler.profile(activities=activities, **options)


def kernels_of(finished_profile):
    """{kernel name: its durations in nanoseconds, sorted}, from the exported trace."""
    path = Path(f"trace{next(_numbers)}.json")
    finished_profile.export_chrome_trace(str(path))
    kernels = {}
    for event in json.loads(path.read_text(), parse_float=Decimal)["traceEvents"]:
        if event.get("cat") == "kernel":
            kernels.setdefault(event["name"], []).append(int(event["dur"] * 1000))
    return {name: sorted(durations) for name, durations in kernels.items()}


def memory_bytes():
    """The resident memory that no file backs."""
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def finish(result):
    print(json.dumps(result))
