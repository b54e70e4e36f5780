"""The real releases of CUPTI that are pinned, and compiling against one."""

import re
from typing import NamedTuple

import pytest
from harness import BUILD, ROOT, cmake_setting, run
from wheels import PINS, wheel

STANDIN_DRIVER = BUILD / "tests/standin/lib/driver/libcuda.so.1"


class Release(NamedTuple):
    package: str
    version: str

    @property
    def number(self):
        return tuple(map(int, self.version.split(".")[:2]))

    @property
    def library(self):
        (path,) = wheel(*self).glob("nvidia/*/lib/libcupti.so.1[23]")
        return path

    @property
    def include(self):
        return self.library.parent.with_name("include")

    def record_type(self, stem):
        """The type that this release writes: the highest number of CUpti_Activity<stem>."""
        header = (self.include / "cupti_activity.h").read_text()
        numbers = re.findall(rf"^}} *CUpti_Activity{stem}(\d*);", header, re.M)
        return f"CUpti_Activity{stem}{max(numbers, key=lambda number: int(number or 0))}"

    def compile(self, *arguments):
        """Runs the C compiler with this release's headers before the toolkit's."""
        folders = self.include, cmake_setting("KPROF_CUDA_INCLUDE"), ROOT
        flags = [f"-I{folder}" for folder in folders]
        run(cmake_setting("CMAKE_C_COMPILER"), "-D_GNU_SOURCE", "-fPIC", *flags, *arguments)

    def link_flags(self):
        return "-Wl,--no-as-needed", self.library, f"-Wl,-rpath,{self.library.parent}"


RELEASES = [Release(*pin) for pin in PINS if pin[0].startswith("nvidia-cuda-cupti")]
# From 13.2 on, every function first asks the driver for a private table, which only a real one has.
# Without that, 13.2 overflows the stack and later releases return an error.
CALLABLE = [release for release in RELEASES if release.number < (13, 2)]


def each(releases):
    return pytest.mark.parametrize("release", releases, ids=lambda release: release.version)
