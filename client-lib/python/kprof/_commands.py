"""kprofctl's reading commands as functions, whose keyword arguments are its flags and filters."""

import json
import os
import subprocess
import warnings
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Protocol

from ._answer import Answer
from ._errors import CoverageWarning, Error, UsageError
from ._programs import KPROFCTL

STATUS_USAGE = 2


def _spell(value: object) -> str:
    if isinstance(value, datetime):
        if value.tzinfo is None:
            # A Timestamp of pandas has no astimezone() for the local zone, and has nanoseconds.
            zone = datetime.combine(value.date(), value.time()).astimezone().tzinfo
            value = value.replace(tzinfo=zone)
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    return str(value)


def _flags(name: str, value: object) -> list[str]:
    """Each value is joined to its flag, so that it is never taken for another flag."""
    flag = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, Mapping):
        values = [f"{key}={_spell(each)}" for key, each in value.items()]
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        values = [_spell(each) for each in value]
    else:
        values = [_spell(value)]
    if not values:
        raise UsageError(f"{name} is empty; leave it out to select everything")
    return [f"{flag}={each}" for each in values]


def _losses(coverage: Mapping[str, Any]) -> list[str]:
    """Coverage has these as numbers only, and a program that reads `rows` would not see them."""
    sentences = {
        "dropped": "Records that were dropped, and are missing from this answer: {}.",
        "invalid": "Records that had invalid times, and are missing from this answer: {}.",
        "incomplete": "Sources that did not exit cleanly, and may lack their last records: {}.",
    }
    return [text.format(coverage[key]) for key, text in sentences.items() if coverage.get(key)]


def _ask(command: str, options: Mapping[str, object], operands: Iterable[str] = ()) -> Answer:
    flags = [flag for name, value in options.items() for flag in _flags(name, value)]
    result = subprocess.run(
        [str(KPROFCTL), command, *flags, "--format=json", *operands],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
    )
    notes = [line.removeprefix("kprofctl: ") for line in result.stderr.splitlines()]
    if result.returncode:
        kind = UsageError if result.returncode == STATUS_USAGE else Error
        raise kind("\n".join(notes) or f"kprofctl {command} ended with status {result.returncode}")
    whole = json.loads(result.stdout)
    coverage = whole["coverage"]
    notes = [note.removeprefix("warning: ") for note in notes]
    texts = list(dict.fromkeys([*coverage["warnings"], *_losses(coverage), *notes]))
    for text in texts:
        warnings.warn(text, CoverageWarning, stacklevel=3)
    return Answer(whole["rows"], coverage, whole, texts)


class Command(Protocol):
    def __call__(self, **options: object) -> Answer: ...


def _command(name: str, answer: str) -> Command:
    def ask(**options: object) -> Answer:
        return _ask(name, options)

    ask.__name__ = ask.__qualname__ = name
    ask.__doc__ = f"Says {answer}. The keyword arguments are those of `kprofctl {name} --help`."
    return ask


changes = _command("changes", "when a job's step time changed, and why")
collectives = _command("collectives", "how long collectives transfer and wait")
diff = _command("diff", "what got slower from the run `base` to the run `new`")
explain = _command("explain", "what costs a job the most GPU time")
hang = _command("hang", "which ranks a stuck job waits for")
idle = _command("idle", "why the GPU waits")
jobs = _command("jobs", "which jobs ran, and how well they used their GPUs")
overview = _command("overview", "where the time of each GPU goes")
query = _command("query", "how often each kernel ran, and for how long")
ranges = _command("ranges", "how often each host range ran, and for how long")
series = _command("series", "how statistics change over equal intervals of time")
status = _command("status", "which sources are stored, and what they lost")
steps = _command("steps", "how long a step takes, and where its time goes")
stragglers = _command("stragglers", "which rank holds the others up")
trace = _command("trace", "when each single record ran")


def import_traces(*files: str | os.PathLike[str], **options: object) -> Answer:
    """Stores traces of PyTorch or Nsight Systems, as `kprofctl import` does."""
    return _ask("import", options, ["--", *(os.fspath(file) for file in files)])
