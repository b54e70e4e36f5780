"""Finds the programs that the package carries, and starts them as commands of the environment."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PACKAGE = Path(__file__).parent
KPROFCTL = PACKAGE / "bin/kprofctl"


def _become(program: Path) -> NoReturn:
    # Python ignores these two, and the program of `kprofctl run` would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])


def kprofctl() -> NoReturn:
    _become(KPROFCTL)


def kprofd() -> NoReturn:
    _become(PACKAGE / "bin/kprofd")
