"""Copies the libraries that programs need from a conda prefix into a folder beside them.

Usage: carry.py PREFIX FOLDER FILE...

It reads the files and never runs them, so they may be of another architecture.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

GLIBC = re.compile(r"lib(c|m|dl|pthread|rt|resolv|util)\.so\.|ld-linux")
# conda writes its prefix into the libraries' default paths. The first match says where the same
# thing is on a user's machine. The last row leaves no path through which anyone but root could
# give a library a configuration or a plug-in.
DEFAULT_PATHS = {
    "/ssl/cacert.pem": "/etc/ssl/certs/ca-certificates.crt",
    "/etc": "/etc",
    "": "/nonexistent",
}


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def point(file: Path, folder: Path) -> None:
    """LD_LIBRARY_PATH would also reach the programs that kprofctl starts."""
    path = f"$ORIGIN/{os.path.relpath(folder, file.parent)}"
    output("patchelf", "--force-rpath", "--set-rpath", path, file)


def replace_paths(library: Path, prefix: Path) -> None:
    """Each C string keeps its place and its length, as it does when conda changes it."""

    def replace(found: re.Match[bytes]) -> bytes:
        text = found[0]
        for ending, replacement in DEFAULT_PATHS.items():
            text = text.replace(os.fsencode(f"{prefix}{ending}"), replacement.encode())
        if len(text) > len(found[0]):
            sys.exit(f"carry.py: build in a folder with a longer path than {prefix}")
        return text.ljust(len(found[0]), b"\0")

    pattern = re.escape(os.fsencode(prefix)) + rb"[^\0]*"
    library.write_bytes(re.sub(pattern, replace, library.read_bytes()))


def copy_licence(library: Path, prefix: Path, folder: Path) -> None:
    name = str(library.resolve().relative_to(prefix.resolve()))
    for record in (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")):
        if name in record["files"]:
            texts = Path(record["extracted_package_dir"]) / "info/licenses"
            (folder / record["name"]).mkdir(parents=True, exist_ok=True)
            (folder / record["name"] / "SPDX").write_text(f"{record['license']}\n")
            if texts.exists():
                shutil.copytree(texts, folder / record["name"], dirs_exist_ok=True)


def carry(file: Path, prefix: Path, folder: Path) -> None:
    needed = output("patchelf", "--print-needed", file).split()
    # A library that is loaded on first use, and that the prefix lacks, is left to the system.
    late = [name.decode() for name in re.findall(rb'"soname":\["([^"]+)', file.read_bytes())]
    for name in needed + [name for name in late if (prefix / "lib" / name).exists()]:
        if GLIBC.match(name) or (folder / name).exists():
            continue
        shutil.copyfile(prefix / "lib" / name, folder / name)
        copy_licence(prefix / "lib" / name, prefix, folder / "licenses")
        replace_paths(folder / name, prefix)
        carry(folder / name, prefix, folder)
    point(file, folder)


def main(prefix: Path, folder: Path, *files: Path) -> None:
    (folder / "licenses").mkdir(parents=True, exist_ok=True)
    # Some of Debian's libraries are linked statically, so the licences of all of them go along.
    for text in prefix.glob("debian/usr/share/doc/*/copyright"):
        shutil.copyfile(text, folder / "licenses" / text.parent.name)
    for file in files:
        carry(file, prefix, folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
