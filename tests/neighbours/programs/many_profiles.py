"""Takes profiles of several sizes and rhythms, with other kernels just before each."""

import time

import job
import torch

# The first profile would take seconds to import this, and by then no buffer would be part-filled.
import torch._inductor.config


def take(count, pause_s):
    time.sleep(pause_s)
    job.launch("outside", 700)
    with job.profile() as profile:
        job.launch_first()
        job.launch("inside", count)
    return job.kernels_of(profile)


def follow_schedule():
    traces = []
    schedule = torch.profiler.schedule(wait=2, warmup=1, active=2, repeat=3)
    with job.profile(
        schedule=schedule, on_trace_ready=lambda ready: traces.append(job.kernels_of(ready))
    ) as profile:
        for step in range(15):
            job.launch(f"step{step}", 100)
            torch.cuda.synchronize()
            profile.step()
    return traces


torch.cuda.init()
job.finish(
    {
        # This falls between two of the flushes that kprof makes four times a second.
        "small": [take(50, 0.3)],
        "large": [take(5000, 2.5)],
        "in a row": [take(50, 0) for _ in range(20)],
        "about a second apart": [take(50, pause_s) for pause_s in (0.8, 1, 1.1, 1.2, 1.3)],
        "schedule": follow_schedule(),
    }
)
