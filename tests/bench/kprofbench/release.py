"""Builds release 0.1.0 from git, for the benchmarks and for the tests that mix versions."""

import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
COMMIT = "ff4d68868a9195e53fa6194a54b2563f52f0900a"
PRODUCT = ["kprofd", "kprofctl", "kprof"]
# The release is built with the values that these have in this build.
SETTINGS = ["CMAKE_C_COMPILER", "CMAKE_INSTALL_LIBDIR", "KPROF_WITH_CUPTI"]


class NoHistory(Exception):
    """A tarball or a shallow clone lacks the release's commit."""


def cmake_setting(build: Path, name: str) -> str:
    cache = (build / "CMakeCache.txt").read_text()
    return str(re.findall(rf"^{name}:\w+=(.*)$", cache, re.M)[0])


def library_folder(build: Path) -> Path:
    return build / cmake_setting(build, "CMAKE_INSTALL_LIBDIR")


def _run(*command: object, given: bytes | None = None) -> bytes:
    done = subprocess.run(list(map(str, command)), input=given, capture_output=True, timeout=800)
    if done.returncode:
        output = (done.stdout[-2000:] + done.stderr).decode(errors="replace")
        raise RuntimeError(f"{command[0]} failed to build release 0.1.0:\n{output}")
    return done.stdout


def _unpack(folder: Path) -> None:
    probe = ["git", "-C", str(ROOT), "cat-file", "-e", COMMIT]
    if not shutil.which("git") or subprocess.run(probe, capture_output=True).returncode:
        raise NoHistory(
            "release 0.1.0 is built from git history, which a tarball or shallow clone lacks"
        )
    for name in "source", "build":
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
    _run("tar", "-x", "-C", folder / "source", given=_run("git", "-C", ROOT, "archive", COMMIT))


def _build_once(
    build: Path,
    folder: Path,
    targets: Sequence[str],
    settings: Sequence[str],
    finish: Callable[[Path, Path], None] | None = None,
) -> Path:
    """Of processes that run side by side, one builds it. Returns the release's build folder."""
    values = {name: cmake_setting(build, name) for name in settings}
    wanted = " ".join([COMMIT, *targets, *values.values()])
    source, old, stamp = folder / "source", folder / "build", folder / "built"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == wanted:
            return old
        stamp.unlink(missing_ok=True)
        _unpack(folder)
        options = {"BUILD_TESTING": "OFF", "CMAKE_BUILD_TYPE": "None", **values}
        defined = [f"-D{name}={value}" for name, value in options.items()]
        generator = cmake_setting(build, "CMAKE_GENERATOR")
        _run("cmake", "-S", source, "-B", old, "-G", generator, *defined)
        _run("cmake", "--build", old, "--parallel", os.cpu_count(), "--target", *targets)
        if finish:
            finish(source, old)
        stamp.write_text(wanted)
    return old


def _compile_client(source: Path, old: Path) -> None:
    names = ["client.c", "hazards.c", "host.c", "workloads.c"]
    files = [source / "tests/programs/client" / name for name in names]
    flags = ["-D_GNU_SOURCE", "-pthread", f"-I{source}", f"-I{source}/client-lib/include"]
    library = library_folder(old) / "libkprof.so"
    _run(cmake_setting(old, "CMAKE_C_COMPILER"), *flags, *files, library, "-o", old / "client")


def build_for_tests(build: Path) -> Path:
    """Has no optimisation, which halves the build's time. It includes the release's test client."""
    targets = [*PRODUCT, "kprof_sqlite", "example_compiler"]
    return _build_once(build, build / "tests/release-0.1.0", targets, SETTINGS, _compile_client)


def build_for_timing(build: Path) -> Path:
    """Has the build type and the compiler flags of `build`."""
    kind = cmake_setting(build, "CMAKE_BUILD_TYPE").upper()
    settings = [*SETTINGS, "CMAKE_BUILD_TYPE", "CMAKE_C_FLAGS", f"CMAKE_C_FLAGS_{kind}"]
    settings += ["CMAKE_EXE_LINKER_FLAGS", "CMAKE_SHARED_LINKER_FLAGS"]
    return _build_once(build, build / "tests/release-0.1.0-timed", PRODUCT, settings)
