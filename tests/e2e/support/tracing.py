"""What the tests of the CUPTI tracer share: steps of scripts, and views of what kprof did."""

from datetime import datetime

from client import only
from harness import wait_for
from standin import step

KPROF = "libkprof.so"
# CUPTI's numbers for copies, memsets, concurrent kernels and copies between GPUs.
WORK_KINDS = {1, 2, 10, 22}


def kernel(name, **options):
    return step("kernel", name=name, **options)


def gate(text):
    return f"print text={text}\nwait"


def source(daemon):
    return only(wait_for(lambda: daemon.rows("status"), "the program to connect"))


def calls_of_kprof(player, function=None, after=None):
    return [call for call in player.calls(function, after=after) if call.caller.startswith(KPROF)]


def switched(player, function, after=None):
    return {call.argument for call in calls_of_kprof(player, function, after)}


def time_ns(text):
    """Reads a time of kprofctl's JSON."""
    seconds, fraction = text.removesuffix("Z").split(".")
    return int(datetime.fromisoformat(f"{seconds}+00:00").timestamp()) * 10**9 + int(fraction)
