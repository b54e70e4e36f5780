"""What a check works with: commands that end in time, a daemon, and the two injections."""

import importlib.util
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from gpucheck.machine import HERE, Gpu

Command = Sequence[object]
Variables = Mapping[str, object]
Json = dict[str, Any]

LOGGED_CHARACTERS = 4000


class Broken(Exception):
    """A check could not get as far as a result."""


class OutOfTime(Broken):
    pass


class Missing(Exception):
    """The machine lacks something that a check needs."""


@dataclass(frozen=True)
class Outcome:
    status: int  # negative for a signal
    stdout: str
    stderr: str
    seconds: float

    def merged_json(self) -> Json:
        """All lines of output that are objects: the program's, and the probe's."""
        lines = [line for line in self.stdout.splitlines() if line.startswith("{")]
        return {key: value for line in lines for key, value in json.loads(line).items()}


class Process:
    """Has a process group of its own, and writes to files: a stray child can hold nothing up."""

    def __init__(self, command: Command, variables: Variables, folder: Path) -> None:
        self.words = [str(word) for word in command]
        self.name = Path(self.words[0]).name
        self.variables = {name: str(value) for name, value in variables.items()}
        self.files = Path(tempfile.mkdtemp(dir=folder))
        self.started = time.monotonic()
        with (self.files / "out").open("w") as out, (self.files / "err").open("w") as err:
            self.popen = subprocess.Popen(
                self.words,
                env={**os.environ, **self.variables},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def output(self, stream: str = "out") -> str:
        return (self.files / stream).read_text(errors="replace")

    def wait(self, deadline: float) -> Outcome:
        try:
            status = self.popen.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            waited = time.monotonic() - self.started
            raise OutOfTime(f"{self.name} had not ended after {waited:.0f} s") from None
        return Outcome(status, self.output(), self.output("err"), time.monotonic() - self.started)

    def kill(self) -> None:
        """A process can be stuck in the driver past killing, so this wait is bounded too."""
        if self.popen.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.popen.pid, signal.SIGKILL)
                self.popen.wait(3)

    def transcript(self) -> str:
        settings = [f"{name}={value}" for name, value in self.variables.items()]
        return (
            f"$ {shlex.join([*settings, *self.words])}\n"
            f"{self.output()[-LOGGED_CHARACTERS:]}{self.output('err')[-LOGGED_CHARACTERS:]}"
            f"[status {self.popen.returncode}, {time.monotonic() - self.started:.2f} s]\n"
        )


@dataclass
class Lab:
    bundle: Path
    gpu: Gpu
    nvcc: Path | None
    cupti: Path | None
    folder: Path  # for scratch files, with a path short enough for sockets
    log: TextIO
    quick: bool
    tuning: Variables = field(default_factory=dict)  # for programs that report to a Daemon
    deadline: float = 0.0  # of the current check, on the monotonic clock

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @contextmanager
    def start(self, command: Command, variables: Variables | None = None) -> Iterator[Process]:
        process = Process(command, variables or {}, self.folder)
        try:
            yield process
        finally:
            process.kill()
            print(process.transcript(), file=self.log, flush=True)

    def attempt(self, command: Command, variables: Variables | None = None) -> Outcome:
        with self.start(command, variables) as process:
            return process.wait(self.deadline)

    def run(self, command: Command, variables: Variables | None = None) -> Outcome:
        """As attempt, for a command that has to succeed."""
        outcome = self.attempt(command, variables)
        if outcome.status:
            last_line = (outcome.stderr.strip() or "no message").splitlines()[-1]
            raise Broken(f"{Path(str(command[0])).name}: status {outcome.status}: {last_line}")
        return outcome

    def wait_for(self, process: Process, condition: Callable[[], bool], what: str) -> None:
        while not condition():
            if process.popen.poll() is not None:
                raise Broken(f"{process.name} ended before {what}: {process.output('err')}")
            if self.seconds_left() < 0:
                raise OutOfTime(f"{process.name} took too long before {what}")
            time.sleep(0.01)

    def wait_for_output(self, process: Process, text: str) -> None:
        self.wait_for(process, lambda: text in process.output(), f"it printed {text}")

    def workload(self, *arguments: object) -> Command:
        if not (self.folder / "workload").exists():
            raise Broken("the CUDA programs were not compiled")
        return [self.folder / "workload", *arguments]

    def script(self, name: str, packages: Sequence[str], *arguments: object) -> Command:
        """Gives the command for a Python program. Raises Missing unless its packages are there."""
        for package in packages:
            if not importlib.util.find_spec(package):
                raise Missing(f"{package} is not installed for {sys.executable}")
        return [sys.executable, HERE / "programs" / name, *arguments]

    def model(self, *arguments: object) -> Command:
        return self.script("model.py", ["torch"], *arguments)

    def kprofctl(self, *arguments: object) -> Command:
        return [self.bundle / "bin/kprofctl", *arguments]

    def probe(self, mode: str) -> Variables:
        """The variables that inject the bare CUPTI client."""
        return {
            "CUDA_INJECTION64_PATH": self.bundle / "programs/libgpu_probe.so",
            "PROBE_MODE": mode,
            **({"PROBE_CUPTI": self.cupti} if self.cupti else {}),
        }

    def cupti_hint(self) -> Variables:
        """Gives kprof the probe's CUPTI, so that the two can be compared."""
        return {"KPROF_CUPTI": self.cupti} if self.cupti else {}

    def answer(self, *arguments: object) -> Json:
        answer: Json = json.loads(self.run(self.kprofctl("--format", "json", *arguments)).stdout)
        return answer

    def query(self, scope: Command, *arguments: object) -> Json:
        """Asks about programs that have ended. The answer gains their states, as `status`."""
        # The daemon may not have noticed yet that a killed program is gone.
        patience = time.monotonic() + 3
        while True:
            sources = self.answer("status", *scope)["rows"]
            ended = all(source["state"] in ("finished", "incomplete") for source in sources)
            if ended or time.monotonic() > patience:
                return {**self.answer("query", *scope, *arguments), "status": sources}
            time.sleep(0.05)

    @contextmanager
    def daemon(self) -> Iterator["Daemon"]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        config, sockets = folder / "kprofd.conf", folder / "run"
        config.touch()
        command = [self.bundle / "bin/kprofd", "--config", config, "--db", folder / "kprof.db"]
        with self.start([*command, "--dir", sockets]) as process:
            paths = [sockets / "control.sock", sockets / "ingest/ingest.sock"]
            self.wait_for(process, lambda: all(map(Path.exists, paths)), "it listened")
            yield Daemon(self, sockets)


@dataclass(frozen=True)
class Daemon:
    lab: Lab
    sockets: Path

    def traced(self, job: str) -> Variables:
        """The variables with which a program reports to this daemon."""
        return {
            "CUDA_INJECTION64_PATH": next(self.lab.bundle.glob("lib*/**/libkprof.so")),
            "KPROF_DIR": self.sockets,
            "KPROF_JOB": job,
            **self.lab.cupti_hint(),
            **self.lab.tuning,
        }

    def under_run(self, job: str, command: Command) -> Command:
        """The command under `kprofctl run`, where kprof has to find CUPTI itself."""
        return self.lab.kprofctl("run", *self.scope(job), "--", *command)

    def scope(self, job: str) -> Command:
        return ["--dir", self.sockets, "--job", job]

    def status(self, job: str) -> Json:
        return self.lab.answer("status", *self.scope(job))

    def wait_for_source(self, program: Process, job: str) -> None:
        """A program does not wait for the daemon, so it can be well under way and not connected."""
        self.lab.wait_for(program, lambda: bool(self.status(job)["rows"]), "it connected")

    def order(self, *arguments: object) -> list[Json]:
        rows: list[Json] = self.lab.answer("--dir", self.sockets, *arguments)["rows"]
        if not rows:
            raise Broken(f"kprofctl {arguments[0]} reached no program")
        return rows

    def query(self, job: str, *arguments: object) -> Json:
        return self.lab.query(self.scope(job), *arguments)
