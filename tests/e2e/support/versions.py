"""Release 0.1.0, built from git, beside this build, so that tests can mix their parts."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BUILD, LIBKPROF, ROOT, Daemon, run

sys.path.insert(0, str(ROOT / "tests/bench"))
from kprofbench import release  # noqa: E402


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


OLD = Version("old", BUILD / "tests/release-0.1.0/build")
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


def build_old():
    try:
        release.build_for_tests(BUILD)
    except release.NoHistory as reason:
        pytest.skip(str(reason))
