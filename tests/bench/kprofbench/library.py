"""What libkprof.so costs the program: for a CUPTI record, and for a host range."""

import os
import pwd
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from kprofbench.lab import Lab, Process, Usage, check, check_answer
from kprofbench.report import Report, at_most, median_usage
from kprofbench.traces import write_stream

NAMES = 20
# Ranges that are switched off need more repeats to be timed.
SKIPPED_TIMES = 50


def _buffers(lab: Lab, stream: Path, count: int, client: str) -> Usage:
    with lab.daemon() as daemon:
        done = Process(lab.program("buffers"), stream, count, client, env=daemon.env).finish()
        made = [done.json()] if client == "kprof" else []
        check_answer(daemon.ctl("query", "--by", "class").json(), *made)
    return Usage(done.json()["cpu_ns"] / 1e9, done.usage.peak_bytes)


def buffers(lab: Lab, report: Report) -> None:
    what = "Library, CUPTI buffer to socket"
    if not lab.program("buffers").exists():
        report.cost(what, "not measured: it needs a CUDA toolkit")
        return
    stream, count = write_stream(lab), lab.size(3_000_000, 5000)
    rounds = [
        [_buffers(lab, stream, count, client) for client in ("kprof", "walk")]
        for _ in lab.rounds(7)
    ]
    own, walk = (median_usage(runs) for runs in zip(*rounds, strict=True))
    more_ns = (own.seconds - walk.seconds) / count * 1e9
    report.cost(
        what,
        f"{more_ns:.0f} ns more per record",
        f"filling and walking the buffers: {walk.seconds / count * 1e9:.0f} ns",
        "50 ns more",
        at_most(more_ns, 50),
    )
    if lab.tenfold:
        report.growth("Library", "records", own, _buffers(lab, stream, 10 * count, "kprof"))
        names = write_stream(lab, copies=10)
        report.growth("Library", "names", own, _buffers(lab, names, count, "kprof"))


def _ranges(lab: Lab, threads: int, count: int, names: int = NAMES, **variables: str) -> Usage:
    """A thread's time. The variables are those that switch ranges off."""
    with lab.daemon() as daemon:
        env = daemon.env | variables
        done = Process(lab.program("ranges"), threads, count, names, env=env).finish()
        answer = daemon.ctl("ranges").json()
    stored, wanted = sum(row["count"] for row in answer["rows"]), threads * count * (not variables)
    check(stored == wanted, f"{stored} ranges are stored, not {wanted}: {answer['coverage']}")
    return Usage(done.json()["cpu_ns"] / 1e9 / threads, done.usage.peak_bytes)


class Lttng:
    """A session daemon of the benchmark's own. Root's would be the whole system's."""

    def __init__(self, lab: Lab):
        self.home = lab.folder / "lttng"
        self.home.mkdir()
        self.program = shutil.copy(lab.program("tracepoints"), self.home)
        self.options: dict[str, Any] = {"cwd": self.home}
        self.options["env"] = {"LTTNG_HOME": str(self.home), "LTTNG_UST_ALLOW_BLOCKING": "1"}
        self.options["env"]["PATH"] = os.environ["PATH"]
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            lab.folder.chmod(0o755)
            os.chown(self.home, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    @contextmanager
    def running(self) -> Iterator[None]:
        daemon = subprocess.Popen(["lttng-sessiond", "--quiet", "--no-kernel"], **self.options)
        try:
            probe = ["lttng", "--no-sessiond", "list"]
            while subprocess.run(probe, capture_output=True, **self.options).returncode:
                check(daemon.poll() is None, "lttng-sessiond did not start")
                time.sleep(0.02)
            yield
        finally:
            daemon.terminate()
            daemon.wait()

    def _steer(self, *commands: str) -> None:
        for command in commands:
            Process("lttng", "--no-sessiond", *command.split(), **self.options).finish()

    def seconds(self, count: int) -> float:
        self._steer(
            "create bench --output trace",
            "enable-channel --userspace --subbuf-size 512k --blocking-timeout inf ranges",
            "enable-event --userspace --channel ranges bench:*",
            "start",
        )
        done = Process(self.program, 1, count, NAMES, **self.options).finish()
        self._steer("destroy")
        counter = ("--component", "sink.utils.counter", "--params", "step=+0")
        counts = Process("babeltrace2", self.home / "trace", *counter).finish().output
        check(re.search(rf"^\s*{2 * count} Event messages", counts, re.M), f"LTTng has {counts}")
        shutil.rmtree(self.home / "trace")
        return float(done.json()["cpu_ns"] / 1e9)


def ranges(lab: Lab, report: Report) -> None:
    count = lab.size(1_000_000, 1000)
    tools = lab.program("tracepoints").exists() and all(map(shutil.which, ("lttng", "babeltrace2")))
    lttng = Lttng(lab) if tools else None
    rounds, rival = [], []
    for _ in lab.rounds(7):
        off = _ranges(lab, 1, SKIPPED_TIMES * count, KPROF_DISABLE="1")
        above = _ranges(lab, 1, SKIPPED_TIMES * count, KPROF_LEVEL="0")
        rounds.append((_ranges(lab, 1, count), _ranges(lab, 2, count), off, above))
        if lttng:
            with lttng.running():
                rival.append(lttng.seconds(count) / count * 1e9)
    usages = [median_usage(runs) for runs in zip(*rounds, strict=True)]
    one, two = (usage.seconds / count * 1e9 for usage in usages[:2])
    off_ns, above_ns = (usage.seconds / count / SKIPPED_TIMES * 1e9 for usage in usages[2:])

    report.cost(
        "One host range",
        f"{one:.0f} ns" + (f": {one / median(rival):.2f} of it" if rival else ""),
        "two LTTng-UST tracepoints: " + (f"{median(rival):.0f} ns" if rival else "not installed"),
        "a third",
        at_most(one, median(rival) / 3) if rival else "",
    )
    report.cost(
        "One host range, switched off",
        f"{off_ns:.1f} ns with `KPROF_DISABLE`; {above_ns:.1f} ns above the level",
        "",
        "5 ns",
        at_most(max(off_ns, above_ns), 5),
    )
    slowest = max(runs[0].seconds for runs in rounds) / count * 1e9
    report.cost(
        "One host range, on each of two threads",
        f"{two:.0f} ns",
        f"one thread: {one:.0f} ns; its slowest round: {slowest:.0f} ns",
        "no slower",
        "within the noise" if one < two <= slowest else at_most(two, one),
    )
    if lab.tenfold:
        report.growth("Host ranges", "ranges", usages[0], _ranges(lab, 1, 10 * count))
        report.growth("Host ranges", "names", usages[0], _ranges(lab, 1, count, 10 * NAMES))
