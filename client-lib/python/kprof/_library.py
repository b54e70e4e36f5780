"""Loads libkprof. kprof.h and kprof_profiler.h describe its functions."""

import contextlib
import ctypes
import os

from ._errors import Error
from ._programs import PACKAGE


def _load() -> ctypes.CDLL:
    """Prefers a copy that CUDA or NVTX has loaded already, so that the process stays one source."""
    with contextlib.suppress(OSError):
        loaded = ctypes.CDLL("libkprof.so.0", os.RTLD_NOLOAD)
        # Release 0.1.0 lacks it.
        if hasattr(loaded, "kprof_step"):
            return loaded
    return ctypes.CDLL(str(PACKAGE / "lib/libkprof.so"))


# Calls through `waiting` let other threads run. Those through `quick` never wait, and keep Python's
# lock: a thread that gives it up may wait 5 ms to get it back.
waiting = _load()
quick = ctypes.PyDLL(waiting._name, handle=waiting._handle)


def check(result: int, what: str) -> int:
    """Raises an Error for a negative errno."""
    if result < 0:
        raise Error(f"cannot {what}: {os.strerror(-result)}")
    return result


def encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def decode(text: bytes) -> str:
    return text.decode("utf-8", "backslashreplace")


def version() -> str:
    quick.kprof_version.restype = ctypes.c_char_p
    return decode(quick.kprof_version())
