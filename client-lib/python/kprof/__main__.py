"""`python -m kprof` is kprofctl, for an environment whose programs are not on the PATH."""

from ._programs import kprofctl

kprofctl()
