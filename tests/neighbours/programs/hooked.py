"""Loads libraries that use CUPTI, starts the stand-in driver, and tells what that changed.

hooked.py calls|no-calls DRIVER CUPTI LATE_LIBRARY EARLY_LIBRARY...
"""

import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path

PAGE_BYTES = os.sysconf("SC_PAGESIZE")
libc = ctypes.CDLL(None)
libc.dlopen.restype = ctypes.c_void_p
mode, driver, cupti, late, *early = sys.argv[1:]


def load(path):
    """With lazy binding, which ctypes itself never uses."""
    handle = libc.dlopen(path.encode(), os.RTLD_LAZY)
    assert handle, path
    return ctypes.CDLL(path, handle=handle)


def mappings():
    lines = Path("/proc/self/maps").read_text()
    found = re.findall(r"^(\w+)-(\w+) (\S+) .* (/.*)$", lines, re.M)
    return [(range(int(low, 16), int(high, 16)), *rest) for low, high, *rest in found]


def protections(paths):
    return {
        f"{Path(path).name} {page:x}": protection
        for addresses, protection, path in mappings()
        if path in paths
        for page in addresses[::PAGE_BYTES]
    }


def file_at(address):
    return next(Path(path).name for addresses, _, path in mappings() if address in addresses)


def slots(path):
    """{function: the file that the library's GOT slot for it leads into}"""
    base = min(addresses.start for addresses, _, mapped in mappings() if mapped == path)
    table = subprocess.check_output(["readelf", "--relocs", "--wide", path], text=True)
    return {
        name: file_at(ctypes.c_void_p.from_address(base + int(offset, 16)).value)
        for offset, name in re.findall(r"^(\w+) .* (cupti\w+)", table, re.M)
    }


def results_of_calls(library):
    results = []
    report = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int)
    library.make_calls(report(lambda call, result: results.append((call.decode(), result))))
    return results


libraries = [load(path) for path in early]
before = protections([cupti, *early])
assert load(driver).cuInit(0) == 0
after = protections([cupti, *early])
load(late)
# A lazy slot is bound by its first call.
calls = results_of_calls(libraries[0]) if mode == "calls" else None
found = {path: slots(path) for path in (*early, late)}
looked_up = {name: ctypes.cast(load(cupti)[name], ctypes.c_void_p).value for name in found[late]}
result = {
    "protections": {"before": before, "after": after},
    "slots": {Path(path).name: targets for path, targets in found.items()},
    "dlsym": {name: file_at(address) for name, address in looked_up.items()},
    "calls": calls,
}
print(json.dumps(result))
