"""Questions to a node with a long past: many days of statistics, and many killed jobs."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

from kprofbench.lab import Daemon, Finished, Json, Lab, Process, Usage, check, check_answer
from kprofbench.report import Report, at_most, median_usage

PROCESSES = 8
JOB_HOURS = 4
WINDOW_COMMANDS = ("overview", "steps", "jobs", "hang", "stragglers", "explain")
EXACT_FIELDS = ("name", "count", "total_ns", "min_ns", "max_ns", "p50_ns", "p90_ns", "p99_ns")


def _start(lab: Lab, stack: ExitStack, name: str) -> Daemon:
    folder = lab.folder / name
    folder.mkdir(exist_ok=True)
    return stack.enter_context(replace(lab, folder=folder).daemon())


def _feed(lab: Lab, daemon: Daemon, hours: int, names: int, life: int, *, killed: bool) -> Process:
    return Process(lab.program("history"), daemon.dir, hours, names, life, int(killed))


def _ask_in_turns(lab: Lab, daemons: Sequence[Daemon], *arguments: str) -> list[list[Finished]]:
    """Gives each daemon's answers."""
    rounds = [[daemon.ctl(*arguments) for daemon in daemons] for _ in lab.rounds(21)]
    return [list(answers) for answers in zip(*rounds, strict=True)]


def _milliseconds(answers: list[Finished]) -> float:
    return 1000 * median(answer.wall_seconds for answer in answers)


def _ratio(answers: list[Finished], beside: list[Finished]) -> float:
    """The ratio of wall time or of CPU time, whichever is worse, since load flatters the first."""
    cpu = [median(answer.usage.seconds for answer in each) for each in (answers, beside)]
    return max(_milliseconds(answers) / _milliseconds(beside), cpu[0] / cpu[1])


def _check_against_hours(daemon: Daemon, answer: Json) -> None:
    """A filter on GPUs makes the daemon read the hours, even if it names them all."""
    gpus = [f"--gpu=GPU-00000000-0000-0000-0000-{rank:012}" for rank in range(PROCESSES)]
    from_hours = daemon.ctl("query", *gpus).json()
    rows = [
        [[row[field] for field in EXACT_FIELDS] for row in each["rows"]]
        for each in (answer, from_hours)
    ]
    check(rows[0] == rows[1], "summaries and hours give different rows")
    check(answer["coverage"] == from_hours["coverage"], "they give different coverage")


def _compare_days(
    lab: Lab, report: Report, short: int, long: int, names: int, life: int | None
) -> Usage:
    """Adds a row, and gives the usage of the query over the longer time."""
    with ExitStack() as stack:
        daemons, made = [], []
        for days in (short, long):
            # It is stopped at once after the last record, and another one answers.
            with ExitStack() as feeding:
                fed = _start(lab, feeding, f"days{days}")
                feed = _feed(lab, fed, 24 * days, names, life or 24 * days, killed=False)
                made.append(feed.finish().json())
            daemons.append(stack.enter_context(lab.daemon(fed.db)))
        answers = _ask_in_turns(lab, daemons, "query")
        for daemon, sent, each in zip(daemons, made, answers, strict=True):
            check_answer(each[0].json(), sent)
            _check_against_hours(daemon, each[0].json())
    short_ms, long_ms = map(_milliseconds, answers)
    ratio = _ratio(answers[1], answers[0])
    jobs = f"a new job every {life} hours" if life else "one job"
    report.cost(
        f"`query` over {long} days, {names} names, {jobs}",
        f"{long_ms:.1f} ms: {ratio:.1f} times",
        f"over {short} days: {short_ms:.1f} ms",
        "3 times",
        at_most(ratio, 3),
    )
    return median_usage(answer.usage for answer in answers[1])


def days(lab: Lab, report: Report) -> None:
    short, long, names = lab.size(3, 1), lab.size(60, 2), lab.size(100, 4)
    _compare_days(lab, report, short, long, names, None)
    _compare_days(lab, report, short, long, names, JOB_HOURS)
    if lab.tenfold and not lab.quick:
        # Fewer names keep the time down that storing them takes.
        small = _compare_days(lab, report, short, long, 10, JOB_HOURS)
        large = _compare_days(lab, report, 10 * short, 10 * long, 10, JOB_HOURS)
        report.growth("`query` with no window", "days", small, large)


def _kill_jobs(lab: Lab, daemon: Daemon, count: int) -> None:
    """Several programs send at once, so that their batches share commits."""
    senders = lab.size(5, 1)
    hours = count // PROCESSES // senders
    for feed in [_feed(lab, daemon, hours, 1, 1, killed=True) for _ in range(senders)]:
        feed.finish()


def _settle(daemon: Daemon, count: int) -> None:
    """Without a flush, the steps of a killed program are looked for only after a minute."""
    daemon.ctl("flush")
    coverage = daemon.ctl("query", "--kind", "step").json()["coverage"]
    codes = [caveat["code"] for caveat in coverage["caveats"]]
    check("steps_pending" not in codes, "the steps of killed jobs were not found")
    check(coverage["incomplete"] == count, f"not {count} killed jobs: {coverage}")


def killed(lab: Lab, report: Report) -> None:
    count = lab.size(10_000, PROCESSES)
    counts = [10 * count, count, 0] if lab.tenfold else [count, 0]
    # A quick run does not wait for the jobs to grow old, and asks about the future instead.
    window = ("--since", "2100-01-01" if lab.quick else "10s")
    with ExitStack() as stack:
        daemons = [_start(lab, stack, f"killed{each}") for each in counts]
        for daemon, each in zip(daemons, counts, strict=True):
            _kill_jobs(lab, daemon, each)
        old_at = time.monotonic() + lab.size(11, 0)
        for daemon, each in zip(daemons, counts, strict=True):
            _settle(daemon, each)
        time.sleep(max(0, old_at - time.monotonic()))
        answers = {
            command: _ask_in_turns(lab, daemons, command, *window)
            for command in ("query", *WINDOW_COMMANDS)
        }
    for command, of_daemons in answers.items():
        for answer in (each[0].json() for each in of_daemons):
            coverage = answer["coverage"]
            found = answer["rows"] or coverage["sources"] or coverage["incomplete"]
            check(not found, f"{command} finds something in an empty window: {answer}")

    for place, each in reversed(list(enumerate(counts[:-1]))):
        ratios = {command: _ratio(runs[place], runs[-1]) for command, runs in answers.items()}
        others = ", ".join(f"`{command}` {ratios[command]:.1f}" for command in WINDOW_COMMANDS)
        report.cost(
            f"An empty `--since 10s`, {each:,} old killed jobs",
            f"`query` {ratios['query']:.1f} times; {others}",
            f"`query` with none: {_milliseconds(answers['query'][-1]):.1f} ms",
            "1.5 times",
            at_most(max(ratios.values()), 1.5),
        )
    if lab.tenfold:
        large, small, _ = (median_usage(a.usage for a in runs) for runs in answers["query"])
        report.growth("An empty `--since 10s`", "killed jobs", small, large)
