"""A training loop that profiles itself twice in mid-run.

    training.py SCRIPT STEPS

Each step plays the script and calls NCCL. After each profile, the growth of memory is measured over
that many steps. Steps and profiles are reported with their wall times.
"""

import ctypes
import sys
import time
from pathlib import Path

import job
import torch

# The first profile would import this, and leave the GPU idle for seconds.
import torch._inductor.config

PROFILED_STEPS = 2
NCCL_FLOAT, NCCL_SUM, NCCL_INVALID_ARGUMENT = 7, 0, 4

play = job.script(Path(sys.argv[1]).read_text())
# PyTorch has loaded it.
nccl = ctypes.CDLL("libnccl.so.2")
steps, profiles, growths_bytes = [], [], []


def step():
    time.sleep(0.005)
    begin_ns = time.time_ns()
    play()
    # With no GPU there is no communicator, but NCCL opens and closes its ranges all the same.
    arguments = (None, None, ctypes.c_size_t(1024), NCCL_FLOAT, NCCL_SUM, None, None)
    assert nccl.ncclAllReduce(*arguments) == NCCL_INVALID_ARGUMENT
    nccl.ncclCommDestroy(None)
    torch.cuda.synchronize()
    steps.append((begin_ns, time.time_ns()))
    time.sleep(0.005)


def train(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        step()


torch.cuda.init()
train(1)
for _ in range(2):
    begin_ns = time.time_ns()
    with job.profile() as profile:
        job.launch_first()
        for _ in range(PROFILED_STEPS):
            step()
    profiles.append({"from_ns": begin_ns, "to_ns": time.time_ns(), "profile": profile})
    train(3)
    memory_bytes = job.memory_bytes()
    for _ in range(int(sys.argv[2])):
        step()
    growths_bytes.append(job.memory_bytes() - memory_bytes)
    profiles[-1]["kernels"] = job.kernels_of(profiles[-1].pop("profile"))
job.finish({"steps": steps, "profiles": profiles, "growths_bytes": growths_bytes})
