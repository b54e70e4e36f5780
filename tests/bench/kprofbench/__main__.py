"""Measures what kprof costs, beside the alternatives, and prints the tables of performance.md.

The exit status is 1 if a benchmark got a wrong result. A missed target is only reported.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from kprofbench import (
    burst,
    disk,
    fleet,
    history,
    importing,
    library,
    names,
    node,
    sending,
    shapes,
    steps,
    store,
)
from kprofbench.lab import Broken, Lab
from kprofbench.report import Report

BENCHMARKS: dict[str, Callable[[Lab, Report], None]] = {
    "daemon": store.daemon,
    "disk": disk.measure,
    "library": library.buffers,
    "range": library.ranges,
    "node": node.busy,
    "names": names.measure,
    "burst": burst.measure,
    "steps": steps.measure,
    "statistics": store.statistics,
    "shapes": shapes.measure,
    "month": store.month,
    "history": history.days,
    "killed": history.killed,
    "import": importing.measure,
    "fleet": fleet.measure,
    "sending": sending.measure,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/run", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"only these of: {', '.join(BENCHMARKS)}")
    add("--traces", default=os.environ.get("KPROF_TEST_TRACES"), help="or KPROF_TEST_TRACES")
    add("--quick", action="store_true", help="tiny sizes, to try the benchmarks themselves")
    add("--no-tenfold", action="store_true", help="leave out the runs at ten times the size")
    add("--no-setup", action="store_true", help="install and build nothing")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    add("--check-arguments", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"{name} is not one of {', '.join(BENCHMARKS)}")
    if not arguments.traces or not (Path(arguments.traces) / "expected").is_dir():
        parser.error("--traces or KPROF_TEST_TRACES must name a folder with expected/ in it")
    return arguments


def check_build(build: Path) -> None:
    if not (build / "tests/bin/bench_feed").exists():
        sys.exit(f"the benchmarks are not built in {build}: leave out --no-setup")
    cache = (build / "CMakeCache.txt").read_text()
    if re.search("^KPROF_SANITIZE:STRING=.|^CMAKE_BUILD_TYPE:STRING=(?!Rel)", cache, re.M):
        sys.exit(f"{build} has sanitizers or no optimisation: set KPROF_BUILD to another folder")


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release()}, load average {os.getloadavg()[0]:.1f} at the start"
    )


def main() -> int:
    arguments = parse_arguments()
    if arguments.check_arguments:
        return 0
    check_build(arguments.build)
    machine, began = describe_machine(), time.monotonic()
    report, failed = Report(judging=not arguments.quick), False
    for name in arguments.names or BENCHMARKS:
        print(f"{time.monotonic() - began:4.0f} s  {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="kprof-bench-") as folder:
            lab = Lab(
                arguments.build,
                Path(arguments.traces).resolve(),
                Path(folder),
                quick=arguments.quick,
                tenfold=not arguments.no_tenfold,
            )
            try:
                BENCHMARKS[name](lab, report)
            except Broken as problem:
                print(f"{name} FAILED: {problem}", file=sys.stderr)
                failed = True
    print(f"{machine}; the run took {time.monotonic() - began:.0f} s.")
    print(report.markdown())
    return int(failed)


sys.exit(main())
