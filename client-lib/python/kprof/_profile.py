"""The profiler object of kprof_profiler.h, for programs that measure themselves."""

import ctypes
import errno
import itertools
import warnings
import weakref
from ctypes import byref, c_char_p, c_double, c_uint32, c_uint64, c_void_p, sizeof
from dataclasses import dataclass

from ._errors import CoverageWarning, Error
from ._library import check, decode, encode, waiting

TRACER_GPU = 1 << 2
MATCH_PART = 1


class _Summary(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("span", c_uint32),
        ("version", c_char_p),
        ("warning", c_char_p),
        ("start_ns", c_uint64),
        ("end_ns", c_uint64),
        ("kernel_total_ns", c_uint64),
        ("kernel_count", c_uint64),
        ("kernel_names", c_uint64),
        ("records", c_uint64),
        ("records_omitted", c_uint64),
        ("dropped", c_uint64),
        ("invalid", c_uint64),
        ("process_cpu", c_double),
        ("system_cpu", c_double),
        ("tracers", c_uint32),
        ("reserved", c_uint32),
    )


class _Statistics(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("names", c_uint32),
        ("name", c_char_p),
        ("count", c_uint64),
        ("total_ns", c_uint64),
        ("min_ns", c_uint64),
        ("avg_ns", c_uint64),
        ("max_ns", c_uint64),
    )


@dataclass(frozen=True)
class KernelStatistics:
    """The calls of the kernels that match a name. With no call, the last three times are None."""

    name: str
    count: int = 0
    total_ns: int = 0
    min_ns: int | None = None
    avg_ns: int | None = None
    max_ns: int | None = None


def _convert(name: str, found: _Statistics) -> KernelStatistics:
    times = found.total_ns, found.min_ns, found.avg_ns, found.max_ns
    return KernelStatistics(name, found.count, *times)


def _shortfalls(summary: _Summary) -> list[str]:
    texts = [decode(summary.warning)] if summary.warning else []
    if summary.dropped or summary.invalid:
        texts.append(f"{summary.dropped} records were dropped, and {summary.invalid} were invalid.")
    reason = c_char_p()
    if not summary.tracers & TRACER_GPU and waiting.kprof_cupti_check(byref(reason)) < 0:
        texts.append(f"CUDA kernels were not traced: {decode(reason.value or b'')}")
    return texts


class profile:
    """Measures the kernels of a `with` block. It needs no daemon.

    Both ends of the block wait for the GPUs. A process has one profile at a time.
    """

    def __init__(self) -> None:
        self._profiler = c_void_p()
        self._result = c_void_p()

    def __enter__(self) -> "profile":
        result = waiting.kprof_profiler_create(None, byref(self._profiler))
        if result == -errno.EBUSY:
            raise Error("cannot start a profile while another is running in this process")
        check(result, "create a profiler")
        try:
            check(waiting.kprof_profiler_prepare(self._profiler), "prepare the profiler")
            check(waiting.kprof_profiler_start(self._profiler), "start the profiler")
        except BaseException:
            waiting.kprof_profiler_free(self._profiler)
            raise
        self._result = c_void_p()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        result = waiting.kprof_profiler_stop(self._profiler, byref(self._result))
        waiting.kprof_profiler_free(self._profiler)
        if not self._result:
            # The block's own exception says more than this failure would.
            check(0 if error else result, "stop the profiler")
            return
        weakref.finalize(self, waiting.kprof_result_free, self._result).atexit = False
        for text in _shortfalls(self._summary()):
            warnings.warn(text, CoverageWarning, stacklevel=2)

    def _finished(self) -> c_void_p:
        if not self._result:
            raise Error("a profile has its results only after its `with` block")
        return self._result

    def _summary(self) -> _Summary:
        summary = _Summary(sizeof(_Summary))
        check(waiting.kprof_result_summary(self._finished(), byref(summary)), "read the profile")
        return summary

    @property
    def span(self) -> int:
        """The number by which a daemon knows this block, as in `kprof.query(span=p.span)`."""
        return int(self._summary().span)

    def kernels(self, name: str = "") -> KernelStatistics:
        """Adds up all kernels whose name contains that text. CUDA's names are mangled."""
        found = _Statistics(sizeof(_Statistics))
        result = waiting.kprof_result_find(self._finished(), encode(name), MATCH_PART, byref(found))
        if result == -errno.ENOENT:
            return KernelStatistics(name)
        check(result, "read the profile")
        return _convert(name, found)

    def by_kernel(self) -> list[KernelStatistics]:
        """Lists each kernel, with the largest total first."""
        kernels = []
        for index in itertools.count():
            found = _Statistics(sizeof(_Statistics))
            result = waiting.kprof_result_kernel(self._finished(), c_uint64(index), byref(found))
            if result == -errno.ENOENT:
                break
            check(result, "read the profile")
            kernels.append(_convert(decode(found.name), found))
        return kernels
