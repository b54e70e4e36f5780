"""Fetches the wheels of pins.txt from PyPI into a cache. Run as a program, it fetches them all.

KPROF_NEIGHBOURS_CACHE  the cache (default: kprof/neighbours in the user's cache folder)
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("KPROF_NEIGHBOURS_CACHE") or USER_CACHE / "kprof/neighbours").resolve()
PIP_INSTALL = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
PIP_OPTIONS = ["--no-deps", "--no-cache-dir", "--no-compile", "--only-binary=:all:"]


def _read_pins() -> list[tuple[str, str]]:
    lines = Path(__file__).with_name("pins.txt").read_text().splitlines()
    parts = [line.partition("==") for line in lines if line and not line.startswith("#")]
    return [(name, version) for name, _, version in parts]


PINS = _read_pins()


def versions(name: str) -> list[str]:
    """The pinned versions of a package, in the order of pins.txt."""
    return [version for pinned, version in PINS if pinned == name]


def wheel(name: str, version: str) -> Path:
    """The folder that holds a pinned wheel's files. The first call downloads them."""
    if (name, version) not in PINS:
        raise LookupError(f"{name}=={version} is not in tests/neighbours/pins.txt")
    folder = CACHE / f"{name}-{version}"
    if folder.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=CACHE) as scratch:
        target = Path(scratch) / "target"
        subprocess.run(
            [*PIP_INSTALL, *PIP_OPTIONS, "--target", str(target), f"{name}=={version}"],
            env={**os.environ, "PIP_ROOT_USER_ACTION": "ignore", "TMPDIR": scratch},
            check=True,
        )
        try:
            target.rename(folder)
        except OSError:
            # Another run may have fetched the same wheel meanwhile.
            if not folder.exists():
                raise
    return folder


if __name__ == "__main__":
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda pin: wheel(*pin), PINS))
