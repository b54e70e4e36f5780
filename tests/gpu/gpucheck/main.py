"""Runs every check within its time, whatever became of the others, and prints one table."""

import argparse
import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpucheck import cuda_checks, host_checks, machine, overhead, questions, torch_checks
from gpucheck.judge import Row, Verdict
from gpucheck.lab import Broken, Lab

STATUS_NO_GPU = 77
TOTAL_SECONDS = 465  # leaves room under 8 minutes for starting, and for killing what is stuck
TUNING = {
    "--buffer-kib": ("KPROF_CUPTI_BUFFER_KIB", range(16, 8193)),
    "--flush-ms": ("KPROF_FLUSH_MS", range(1, 251)),
}


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Lab], Iterator[Row]]
    limit_seconds: float
    # Kept free for it when earlier checks are slow. These add up to less than the total.
    reserved_seconds: float


# The two overhead checks come last, since they fit their rounds to the time that is left.
CHECKS = (
    Check("compile", cuda_checks.compile_programs, 60, 20),
    Check("streams", cuda_checks.streams, 30, 8),
    Check("graph", cuda_checks.graph, 15, 5),
    Check("unaided", cuda_checks.unaided, 15, 5),
    Check("durations", cuda_checks.durations, 15, 5),
    Check("endings", cuda_checks.endings, 45, 20),
    Check("pause", cuda_checks.pause, 15, 5),
    Check("host-side", host_checks.host_side, 60, 20),
    Check("driver-call", questions.driver_call, 8, 8),
    Check("registration", questions.registration, 15, 5),
    Check("forced-flush", questions.forced_flush, 20, 10),
    Check("torch-counts", torch_checks.counts, 90, 35),
    Check("torch-mid-run", torch_checks.mid_run, 60, 30),
    Check("soak", cuda_checks.soak, 150, 90),
    Check("graph-leak", questions.graph_leak, 45, 30),
    Check("launch-overhead", overhead.launches, 70, 40),
    Check("training-overhead", overhead.training, TOTAL_SECONDS, 90),
)


def _rows_of(check: Check, lab: Lab) -> Iterator[Row]:
    try:
        yield from check.run(lab)
    except Exception as error:
        traceback.print_exc(file=lab.log)
        cause = str(error) if isinstance(error, Broken) else repr(error)
        yield Row(check.name, Verdict.FAIL, cause)


def run_checks(checks: Sequence[Check], lab: Lab, deadline: float) -> Iterator[Row]:
    for place, check in enumerate(checks):
        started = time.monotonic()
        reserved = sum(later.reserved_seconds for later in checks[place + 1 :])
        lab.deadline = min(started + check.limit_seconds, deadline - reserved)
        print(f"== {check.name}", file=lab.log, flush=True)
        for row in _rows_of(check, lab):
            print(format_table([row]), file=lab.log, flush=True)
            yield row
        print(f"{check.name}: {time.monotonic() - started:.1f} s", file=sys.stderr, flush=True)


def format_table(rows: Sequence[Row]) -> str:
    width = max(len(row.subject) for row in rows)
    return "\n".join(
        f"{row.subject:{width}}  {row.verdict.value:6}  {' '.join(row.detail.split())[:300]}"
        for row in rows
    )


def _parse_arguments() -> argparse.Namespace:
    names = [check.name for check in CHECKS]
    parser = argparse.ArgumentParser(prog="tests/gpu/run", description="Checks kprof on a GPU.")
    parser.add_argument("checks", nargs="*", help=f"only these, of: {', '.join(names[1:])}")
    parser.add_argument("--bundle", type=Path, default=machine.default_bundle())
    parser.add_argument("--output", type=Path, help="a folder for the log and the results")
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the check itself")
    for flag, (variable, allowed) in TUNING.items():
        meaning = f"try this {variable}: {allowed[0]} to {allowed[-1]}"
        parser.add_argument(flag, dest=variable, type=int, metavar="N", help=meaning)
    options = parser.parse_args()
    options.tuning = {}
    for flag, (variable, allowed) in TUNING.items():
        if (value := getattr(options, variable)) is None:
            continue
        # The library would pass over it, and the figures would be those of the default.
        if value not in allowed:
            parser.error(f"{flag} takes a number from {allowed[0]} to {allowed[-1]}")
        options.tuning[variable] = value
    if unknown := set(options.checks) - set(names):
        parser.error(f"no such check: {', '.join(sorted(unknown))}")
    return options


def _prepare_process() -> None:
    """Nothing inherited may trace an untraced run, and a SIGTERM has to end what we started."""
    for name in list(os.environ):
        if name.startswith("KPROF_") or name.endswith("_INJECTION64_PATH"):
            del os.environ[name]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))


def _report(lab: Lab, rows: Sequence[Row], whole: bool, output: Path) -> None:
    revision = (lab.bundle / "revision").read_text().strip()
    setting = f"kprof {revision} on {lab.gpu.name}, driver for CUDA {lab.gpu.cuda_version}"
    setting += "".join(f", {name}={value}" for name, value in lab.tuning.items())
    results = {
        "setting": setting,
        "cupti": str(lab.cupti),
        "whole": whole,
        "rows": [{**vars(row), "verdict": row.verdict.value} for row in rows],
    }
    (output / "results.json").write_text(json.dumps(results, indent=2) + "\n")

    tally = Counter(row.verdict for row in rows)
    print(f"{setting}, {lab.cupti or 'no CUPTI found'}\n\n{format_table(rows)}\n")
    print(", ".join(f"{tally[verdict]} {verdict.value}" for verdict in Verdict), end="")
    print(f"{'' if whole else ' (not the whole check)'}. The log is {output / 'log.txt'}")


def main() -> int:
    deadline = time.monotonic() + TOTAL_SECONDS
    options = _parse_arguments()
    nvcc = machine.find_nvcc()
    cupti = machine.find_cupti(nvcc)
    _prepare_process()
    try:
        gpu = machine.find_gpu()
    except machine.NoGpu as error:
        print(f"No GPU, so nothing was checked: {error}")
        return STATUS_NO_GPU
    if not (options.bundle / "revision").exists():
        print(f"{options.bundle} is not a bundle: make one with tests/gpu/bundle", file=sys.stderr)
        return 1

    checks = [c for c in CHECKS if not options.checks or c.name in ("compile", *options.checks)]
    output = options.output or Path(tempfile.mkdtemp(prefix="kprof-gpu-check-"))
    output.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="kprof-") as folder,
        (output / "log.txt").open("w") as log,
    ):
        lab = Lab(options.bundle.resolve(), gpu, nvcc, cupti, Path(folder), log, options.quick)
        lab.tuning = options.tuning
        rows = list(run_checks(checks, lab, deadline))
        whole = not (options.quick or options.tuning) and len(checks) == len(CHECKS)
        _report(lab, rows, whole, output)
    return int(any(row.verdict is Verdict.FAIL for row in rows))
