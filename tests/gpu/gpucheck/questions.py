"""What CUPTI's documentation leaves open, asked of the real library with the probe.

The answers are notes: the tracer has to be right either way, and the stand-in should follow them.
"""

from collections.abc import Iterator

from gpucheck import judge
from gpucheck.judge import Expected, Row, Verdict
from gpucheck.lab import Json, Lab, OutOfTime


def driver_call(lab: Lab) -> Iterator[Row]:
    with lab.start(lab.workload("return", 1, 0), lab.probe("driver-call")) as program:
        try:
            ending = f"exit status {program.wait(lab.deadline).status}"
        except OutOfTime as error:
            ending = f"a deadlock: {error}"
        results = program.output().splitlines() or ["cuDeviceGetCount does not return"]
    finding = "; ".join([*results, ending])
    yield Row("CUDA calls in InitializeInjection", Verdict.NOTE, finding)


def describe_registration(seen: Json, before: int, after: int) -> str:
    findings = {
        (0, before + after): "the last one wins, outstanding buffers included",
        (before, after): "the last one wins, but outstanding buffers go to the first",
        (before + after, 0): "the first keeps the buffer that it supplied, and all that it holds",
    }
    split = seen["kernels"], seen["second_kernels"]
    counted = f"first got {split[0]}, second {split[1]}, of {before} before and {after} after"
    if seen["kernels_at_cue"]:
        return f"{seen['kernels_at_cue']} were delivered before it returned; {counted}"
    return f"{findings.get(split, 'mixed')}: {counted}"


def registration(lab: Lab) -> Iterator[Row]:
    """The launches after the cue fill several buffers, so old and new ones can be told apart."""
    before, after = 10, 10_000
    seen = lab.run(lab.workload("cue", before, after), lab.probe("register")).merged_json()
    yield Row(
        "callbacks registered twice", Verdict.NOTE, describe_registration(seen, before, after)
    )


def describe_forced_flush(seen: Json) -> str:
    if not seen["kernels_at_cue"]:
        return "it delivers no record of the kernel"
    if not seen["untimed"]:
        return "it waits for the kernel to end"
    name = "names it" if seen["unfinished_named"] else "gives no name"
    return f"it {name}, {'with' if seen['unfinished_started'] else 'without'} a start time"


def forced_flush(lab: Lab) -> Iterator[Row]:
    seen = lab.run(lab.workload("stuck", 1500), lab.probe("force")).merged_json()
    yield Row("forced flush of a running kernel", Verdict.NOTE, describe_forced_flush(seen))

    with (
        lab.daemon() as daemon,
        lab.start(lab.workload("stuck", 3000), daemon.traced("stuck")) as program,
    ):
        lab.wait_for_output(program, "stuck")
        daemon.wait_for_source(program, "stuck")
        rows = daemon.order("flush", "--force", "--job", "stuck")
        status = program.wait(lab.deadline).status
        answer = daemon.query("stuck")
    listed = "lists" if "stuck(long)" in str(rows) else "does not list"
    problems = [f"the program ended with status {status}"] if status else []
    row = judge.decide("kprofctl flush --force", problems, f"harmless; it {listed} the kernel")
    yield judge.covered(row, answer, Expected(invalid=1))
