"""Runs programs and daemons in a scratch folder, and reads what they used."""

import json
import os
import re
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kprofbench.release import library_folder

Json = dict[str, Any]


class Broken(Exception):
    """A result is wrong, so its figures mean nothing."""


def check(condition: object, problem: str) -> None:
    if not condition:
        raise Broken(problem)


@dataclass(frozen=True)
class Usage:
    """CPU time, unless a benchmark says otherwise, and the peak of resident memory."""

    seconds: float
    peak_bytes: float

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.seconds + other.seconds, self.peak_bytes + other.peak_bytes)


@dataclass(frozen=True)
class Finished:
    output: str
    usage: Usage
    wall_seconds: float

    def json(self) -> Json:
        parsed: Json = json.loads(self.output)
        return parsed


class Process:
    """Runs under GNU time, since a child of Python's would count Python's memory as its own."""

    def __init__(self, *command: object, env: dict[str, str] | None = None, **options: Any):
        self.name = Path(str(command[0])).name
        self.output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.began = time.monotonic()
        self.child = subprocess.Popen(
            ["time", "--format", "\n%M", *map(str, command)],
            env={"PATH": os.environ["PATH"], **(env or {})},
            stdout=self.output,
            stderr=self.errors,
            **options,
        )

    def finish(self) -> Finished:
        _, status, used = os.wait4(self.child.pid, 0)
        wall_seconds = time.monotonic() - self.began
        self.child.returncode = os.waitstatus_to_exitcode(status)
        with self.output, self.errors:
            self.output.seek(0)
            self.errors.seek(0)
            errors, _, peak_kib = self.errors.read().rstrip().rpartition("\n")
            check(status == 0, f"{self.name}: {errors.strip()}")
            usage = Usage(used.ru_utime + used.ru_stime, int(peak_kib) * 1024)
            return Finished(self.output.read(), usage, wall_seconds)


class Daemon:
    """A regular kprofd. Its usage, with the last fold and checkpoint, is known once it is gone."""

    usage: Usage

    def __init__(self, build: Path, db: Path, *flags: object):
        self.build, self.db, self.dir = build, db, db.parent / "run"
        self.env = {"KPROF_DIR": str(self.dir)}
        self.process = Process(
            build / "bin/kprofd", "--config", os.devnull, "--db", db, "--dir", self.dir, *flags
        )
        while True:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(self.dir / "control.sock")) == 0:
                    peer = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                    self.pid: int = struct.unpack("3i", peer)[0]
                    return
            if os.waitid(os.P_PID, self.process.child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                self.process.finish()
            time.sleep(0.005)

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGTERM)
        self.usage = self.process.finish().usage

    def _so_far(self) -> Usage:
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]
        # The clock that clock_getcpuclockid gives.
        return Usage(time.clock_gettime(~self.pid << 3 | 2), int(peak) * 1024)

    def written_bytes(self) -> int:
        counters = Path(f"/proc/{self.pid}/io").read_text()
        return int(re.findall(r"^write_bytes: (\d+)", counters, re.M)[0])

    def ctl(self, *arguments: object) -> Finished:
        """Its usage is that of kprofctl and the daemon together."""
        before = self._so_far()
        command = (self.build / "bin/kprofctl", "--format", "json", *arguments)
        done = Process(*command, env=self.env).finish()
        after = self._so_far()
        own = Usage(after.seconds - before.seconds, after.peak_bytes)
        return Finished(done.output, done.usage + own, done.wall_seconds)


def check_answer(answer: Json, *made: Json) -> None:
    """That it holds exactly the records that those programs made."""
    coverage = answer["coverage"]
    check(not (coverage["dropped"] or coverage["invalid"]), f"records were lost: {coverage}")
    for key in ("count", "total_ns"):
        found, sent = (sum(row[key] for row in rows) for rows in (answer["rows"], made))
        check(found == sent, f"the answer's {key} is {found}, not {sent}")


@dataclass
class Lab:
    build: Path
    traces: Path
    folder: Path
    quick: bool
    tenfold: bool
    # The build folder of a release whose daemon, kprofctl and library take the place of ours.
    release: Path | None = None

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def rounds(self, count: int) -> range:
        return range(self.size(count, 1))

    def program(self, name: str) -> Path:
        return self.build / f"tests/bin/bench_{name}"

    def new_file(self, name: str = "kprof.db") -> Path:
        """In place of the last one of that name."""
        for old in self.folder.glob(f"{name}*"):
            old.unlink()
        return self.folder / name

    @contextmanager
    def daemon(self, db: Path | None = None, *flags: object) -> Iterator[Daemon]:
        daemon = Daemon(self.release or self.build, db or self.new_file(), *flags)
        if self.release:
            daemon.env["LD_LIBRARY_PATH"] = str(library_folder(self.release))
        try:
            yield daemon
        finally:
            daemon.stop()

    def check_stored(self, db: Path, *made: Json) -> None:
        """With another daemon, so that asking is not part of what was measured."""
        with self.daemon(db) as daemon:
            check_answer(daemon.ctl("query", "--by", "class").json(), *made)
