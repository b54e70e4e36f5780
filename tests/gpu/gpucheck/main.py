"""Runs the chosen checks within their time, whatever became of the others, and prints a table."""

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
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpucheck import groups, machine
from gpucheck.groups import Check
from gpucheck.judge import Row, Verdict
from gpucheck.lab import Broken, Lab, Missing

STATUS_NO_ANSWER = 3
STATUS_NO_GPU = 77
TOTAL_SECONDS = 580  # leaves room under 10 minutes for starting, and for killing what is stuck
TUNING = {
    "--buffer-kib": ("KPROF_CUPTI_BUFFER_KIB", range(16, 8193)),
    "--flush-ms": ("KPROF_FLUSH_MS", range(1, 251)),
}


def _rows_of(check: Check, lab: Lab) -> Iterator[Row]:
    try:
        yield from check.run(lab)
    except Missing as error:
        yield Row(check.name, Verdict.SKIPPED, str(error))
    except Exception as error:
        traceback.print_exc(file=lab.log)
        cause = str(error) if isinstance(error, Broken) else repr(error)
        yield Row(check.name, Verdict.FAIL, cause)


def run_checks(checks: Sequence[Check], lab: Lab, deadline: float) -> Iterator[Row]:
    """A check starts only if its whole limit is left, so a timeout is always its own fault."""
    for check in checks:
        started = time.monotonic()
        lab.deadline = started + check.limit_seconds
        if lab.deadline > deadline:
            left = max(0.0, deadline - started)
            detail = f"it may take {check.limit_seconds:g} s, and {left:.0f} s were left"
            yield Row(check.name, Verdict.NOT_RUN, detail)
            continue
        print(f"== {check.name}", file=lab.log, flush=True)
        for row in _rows_of(check, lab):
            print(format_table([row]), file=lab.log, flush=True)
            yield row
        print(f"{check.name}: {time.monotonic() - started:.1f} s", file=sys.stderr, flush=True)


def format_table(rows: Sequence[Row]) -> str:
    width = max(len(row.subject) for row in rows)
    return "\n".join(
        f"{row.subject:{width}}  {row.verdict.value:7}  {' '.join(row.detail.split())[:300]}"
        for row in rows
    )


def exit_status(rows: Sequence[Row]) -> int:
    verdicts = {row.verdict for row in rows}
    if Verdict.FAIL in verdicts:
        return 1
    return STATUS_NO_ANSWER if verdicts & {Verdict.NOT_RUN, Verdict.UNSURE} else 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/gpu/run", description="Checks kprof on a GPU.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these groups or checks")
    parser.add_argument("--list", action="store_true", help="list the groups and their checks")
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
    try:
        options.checks = groups.select(options.names)
    except ValueError as error:
        parser.error(f"{error}; --list shows them")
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
    if options.list:
        print(groups.describe())
        return 0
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

    output = options.output or Path(tempfile.mkdtemp(prefix="kprof-gpu-check-"))
    output.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="kprof-") as folder,
        (output / "log.txt").open("w") as log,
    ):
        lab = Lab(options.bundle.resolve(), gpu, nvcc, cupti, Path(folder), log, options.quick)
        lab.tuning = options.tuning
        rows = list(run_checks(options.checks, lab, deadline))
        left_out = any(row.verdict in (Verdict.SKIPPED, Verdict.NOT_RUN) for row in rows)
        altered = options.quick or options.tuning
        whole = options.checks == groups.select([]) and not (left_out or altered)
        _report(lab, rows, whole, output)
    return exit_status(rows)
