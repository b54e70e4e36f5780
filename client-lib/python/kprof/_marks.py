"""Ranges, step marks and the identity of this process."""

import ctypes
import errno
import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ._errors import Error
from ._library import check, encode, quick, waiting

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

UINT32_MAX = 2**32 - 1

# Their results are ignored, since the library counts what it cannot keep in the answers' coverage.
_begin = quick.kprof_range_begin
_end = quick.kprof_range_end
_step = quick.kprof_step


class range:
    """A named range of this thread's work, as a `with` block or as a decorator.

    It is recorded if its level is at most KPROF_LEVEL, which is 1 by default. Ranges nest on each
    thread, so one must not stay open across an `await` or a `yield`.
    """

    __slots__ = ("_category", "_level", "_name")

    def __init__(self, name: str, *, category: str | None = None, level: int = 1) -> None:
        try:
            self._name = name.encode("utf-8", "backslashreplace")
        except AttributeError:
            raise TypeError('a range needs a name, as in @kprof.range("forward")') from None
        self._level = level
        self._category = 0
        if category:
            self._category = check(quick.kprof_category_add(encode(category)), "add the category")

    def __enter__(self) -> None:
        _begin(self._name, self._category, self._level)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _end()

    def __call__(self, function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        if (
            inspect.iscoroutinefunction(function)
            or inspect.isgeneratorfunction(function)
            or inspect.isasyncgenfunction(function)
        ):
            raise TypeError(
                f"{function!r} returns before its body runs, so a range around it would time "
                "nothing; use `with kprof.range(...)` inside it"
            )

        @functools.wraps(function)
        def timed(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            with self:
                return function(*arguments, **keywords)

        return timed


def step() -> None:
    """Marks the end of a step. It is needed only if kprof does not find the steps that you mean."""
    _step()


def flush(timeout_s: float = 10) -> None:
    """Waits until the daemon has stored what this process has recorded. An exit does so too."""
    timeout_ms = min(max(round(timeout_s * 1000), 0), UINT32_MAX)
    result = waiting.kprof_flush(ctypes.c_uint32(timeout_ms))
    if result == -errno.ENOTCONN:
        raise Error("cannot flush: no daemon is there; start the program with `kprofctl run`")
    check(result, "flush")


def set_job(job: str | int) -> None:
    """Sets the job of later records. It outranks the environment."""
    check(waiting.kprof_job_set(encode(str(job))), "set the job")


def set_rank(rank: int) -> None:
    """Sets the rank of later records. It outranks the environment."""
    if not 0 <= rank <= UINT32_MAX:
        raise ValueError(f"the rank {rank} is not a number from 0 to {UINT32_MAX}")
    check(waiting.kprof_rank_set(ctypes.c_uint32(rank)), "set the rank")


def set_label(key: str, value: str | None) -> None:
    """Sets a label of later records, or removes it if the value is None."""
    text = None if value is None else encode(value)
    check(waiting.kprof_label_set(encode(key), text), f"set the label {key}")
