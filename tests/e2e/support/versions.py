"""Release 0.1.0, built from git, beside this build, so that tests can mix their parts."""

import fcntl
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BUILD, LIBKPROF, ROOT, Daemon, cmake_setting, run

COMMIT = "ff4d68868a9195e53fa6194a54b2563f52f0900a"
SOURCE = BUILD / "tests/release-0.1.0/source"
TARGETS = ["kprofd", "kprofctl", "kprof", "kprof_sqlite", "example_compiler"]
CLIENT_SOURCES = ["client.c", "hazards.c", "host.c", "workloads.c"]
SETTINGS = ["CMAKE_C_COMPILER", "CMAKE_INSTALL_LIBDIR", "KPROF_WITH_CUPTI"]


@dataclass(frozen=True)
class Version:
    """The parts in one build folder."""

    name: str
    build: Path

    def __str__(self):
        return self.name

    @property
    def kprofctl(self):
        return self.build / "bin/kprofctl"

    @property
    def library(self):
        return self.build / LIBKPROF.relative_to(BUILD)

    def ctl(self, *arguments, **options):
        return run(self.kprofctl, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.ctl("--format=json", *arguments, **options).stdout)

    def rows(self, *arguments, **options):
        return self.json(*arguments, **options)["rows"]


OLD = Version("old", SOURCE.with_name("build"))
NEW = Version("new", BUILD)
BOTH = [OLD, NEW]
# The release's tests/programs/client, compiled and linked against it. LD_LIBRARY_PATH says which
# library it runs on.
OLD_CLIENT = OLD.build / "client"


class VersionedDaemon(Daemon):
    """A kprofd of either version. Its `ctl` is the kprofctl that was released with it."""

    def __init__(self, folder, version, **settings):
        super().__init__(folder, **settings)
        self.version = version

    def command(self):
        return [self.version.build / "bin/kprofd", *super().command()[1:]]

    def ctl(self, *arguments, **options):
        return self.version.ctl("--dir", self.dir, *arguments, **options)

    def restart_as(self, version):
        self.stop()
        self.version = version
        return self.start()


def _run_tool(*command, **options):
    """Build tools get the whole environment, which may say where the CUDA toolkit is."""
    return run(*command, env=dict(os.environ), timeout=800, **options)


def _build():
    git = ["git", "-C", ROOT]
    if not shutil.which("git") or _run_tool(*git, "cat-file", "-e", COMMIT, status=None).returncode:
        pytest.skip(
            "release 0.1.0 is built from git history, which a tarball or shallow clone lacks"
        )
    for folder in SOURCE, OLD.build:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    archive = _run_tool(*git, "archive", COMMIT, text=False).stdout
    _run_tool("tar", "-x", "-C", SOURCE, input=archive, text=False)

    # With no optimisation it builds in half of the time.
    options = ["-DBUILD_TESTING=OFF", "-DCMAKE_BUILD_TYPE=None"]
    options += [f"-D{name}={cmake_setting(name)}" for name in SETTINGS]
    _run_tool(
        "cmake", "-S", SOURCE, "-B", OLD.build, "-G", cmake_setting("CMAKE_GENERATOR"), *options
    )
    _run_tool("cmake", "--build", OLD.build, "--parallel", os.cpu_count(), "--target", *TARGETS)

    sources = [SOURCE / "tests/programs/client" / name for name in CLIENT_SOURCES]
    flags = ["-D_GNU_SOURCE", "-pthread", f"-I{SOURCE}", f"-I{SOURCE}/client-lib/include"]
    _run_tool(cmake_setting("CMAKE_C_COMPILER"), *flags, *sources, OLD.library, "-o", OLD_CLIENT)


def build_old():
    """Builds the release unless that was done. Of tests that run side by side, one builds it."""
    SOURCE.parent.mkdir(parents=True, exist_ok=True)
    stamp = SOURCE.with_name("built")
    wanted = " ".join([COMMIT, *TARGETS, *map(cmake_setting, SETTINGS)])
    with SOURCE.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            stamp.unlink(missing_ok=True)
            _build()
            stamp.write_text(wanted)
