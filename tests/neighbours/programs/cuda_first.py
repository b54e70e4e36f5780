"""Starts CUDA, and only then imports PyTorch and takes a profile."""

import re
from pathlib import Path

import job

job.start_cuda()
job.launch("before", 700)
with job.profile() as profile:
    job.launch("inside", 50)
loaded = set(re.findall(r"/\S*libcupti\S*", Path("/proc/self/maps").read_text()))
job.finish({"kernels": job.kernels_of(profile), "cupti": sorted(loaded)})
