"""A wall clock that a test can set, through libfaketime. The steady clock stays true."""

import sysconfig
from pathlib import Path

import pytest
from harness import SANITIZE, environment

LIBRARY = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "faketime/libfaketimeMT.so.1")
TWO_YEARS = 730 * 86400

needs_faketime = pytest.mark.skipif(
    bool(SANITIZE) or not LIBRARY.exists(), reason="it needs libfaketime, and no sanitizer"
)


class WallClock:
    def __init__(self, folder, error_seconds=0):
        self.file = Path(folder) / "faketime"
        self.set_error(error_seconds)

    def set_error(self, seconds):
        new = self.file.with_suffix(".new")
        new.write_text(f"{seconds:+d}\n")
        new.replace(self.file)

    def env(self):
        return environment(
            LD_PRELOAD=LIBRARY,
            FAKETIME_TIMESTAMP_FILE=self.file,
            FAKETIME_NO_CACHE=1,
            FAKETIME_DONT_FAKE_MONOTONIC=1,
            FAKETIME_FORCE_MONOTONIC_FIX=0,
        )
