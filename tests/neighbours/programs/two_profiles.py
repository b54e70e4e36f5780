"""Takes two profiles, with time for another profiler to come back after each."""

import time

import job
import torch

torch.cuda.init()
job.launch("before", 700)
traces = []
for _ in range(2):
    with job.profile() as profile:
        job.launch_first()
        job.launch("inside", 50)
    traces.append(job.kernels_of(profile))
    for _ in range(20):
        job.launch("after", 10)
        torch.cuda.synchronize()
        time.sleep(0.1)
job.finish(traces)
