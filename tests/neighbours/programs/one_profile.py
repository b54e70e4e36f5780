"""Takes one profile, and then launches many kernels.

    one_profile.py cpu|gpu early|late COUNT [PAUSE_SECONDS]

An early profile is the first thing that the program does, and CUDA starts within it.
"""

import sys
import time

import job
import torch

activities, when, count = sys.argv[1:4]
pause_s = int(sys.argv[4]) if sys.argv[4:] else 2
if when == "late":
    torch.cuda.init()
    job.launch("before", 700)
with job.profile(gpu=activities == "gpu") as profile:
    job.launch("inside", 50)
time.sleep(pause_s)
job.launch("settling", 50_000)
memory_bytes = job.memory_bytes()
job.launch("after", int(count))
growth_bytes = job.memory_bytes() - memory_bytes
job.finish({"kernels": job.kernels_of(profile), "growth_bytes": growth_bytes})
