"""Plays the timeline on the stand-in, for the rehearsal of the checks in sharing_checks.py.

It takes the place of programs/guests.py, with the stand-in's player as the framework.
Usage: played_guest.py PLAYER PROFILER FLOOD, with programs/ on PYTHONPATH.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import timeline

STARTS = {
    "torch": "profile_start as=kineto",
    "jax": "profile_start as=xla",
    "proton": "profile_start as=proton",
}


def _script(profiler: str, flood: int) -> str:
    """The player waits before each step, and prints `done` after it."""
    batch = [f"kernel name=spin_kernel count={timeline.MARKERS}"]
    profiled = [STARTS[profiler], *batch * timeline.BATCHES, "profile_stop"]
    steps = ["init", *batch * timeline.BATCHES, *(profiled + batch * timeline.BATCHES_AFTER) * 2]
    steps += [f"kernel name=spin_kernel count={flood // 10}"] * 10
    return "".join(f"wait\n{step}\nprint text=done\n" for step in steps)


class Played:
    def __init__(self, player: "subprocess.Popen[str]") -> None:
        self.player = player
        self.profiles: list[dict[str, Any]] = []
        self._step()

    def _step(self) -> None:
        assert self.player.stdin and self.player.stdout
        print(file=self.player.stdin, flush=True)
        while (line := self.player.stdout.readline()) != "done\n":
            self.profiles.append(json.loads(line))

    def batch(self) -> None:
        self._step()

    def flood(self, count: int) -> None:
        self._step()

    @contextmanager
    def profile(self, number: int) -> Iterator[None]:
        self._step()
        yield
        self._step()

    def read(self, number: int) -> dict[str, Any]:
        seen = self.profiles[number]
        return {"counts": {"spin_kernel": seen["kernels"]}, "total_ns": seen["kernel_ns"]}


def main() -> int:
    program, profiler, flood = sys.argv[1], sys.argv[2], int(sys.argv[3])
    with tempfile.NamedTemporaryFile("w") as script:
        print(_script(profiler, flood), file=script, flush=True)
        command = [program, script.name]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as player:
            print(json.dumps(timeline.play(Played(player), flood)))
    return player.returncode


if __name__ == "__main__":
    sys.exit(main())
