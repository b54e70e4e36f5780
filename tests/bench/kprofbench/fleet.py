"""Questions to a simulated fleet, on Debian's ClickHouse and on a current engine."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median

from kprofbench.engine import Engine, running, statements_of
from kprofbench.lab import Daemon, Json, Lab, Usage, check
from kprofbench.report import Report, at_most, median_usage
from kprofbench.simulation import (
    GPUS_PER_NODE,
    HOUR_NS,
    HUNG_JOB,
    HUNG_RANK,
    MINUTE_NS,
    SLOW_JOB,
    STALL_NS,
    STEP_NS,
    Fleet,
    fill,
)

Question = tuple[object, ...]


def _since(fleet: Fleet, minutes: int) -> tuple[object, ...]:
    return "--since", (fleet.end_ns - minutes * MINUTE_NS) // 10**9


def _largest_gemm(engine: Engine) -> tuple[int, Question]:
    """Of the matrix multiplications, the one with the most time: its key, and the query for it."""
    kernel, kernel_id = engine.numbers(
        "SELECT kernel, kernel_id FROM kprof.names WHERE kernel IN (SELECT kernel FROM"
        " kprof.template WHERE class = 'gemm' ORDER BY"
        " arraySum((rate, ns) -> rate * ns, rates, values_ns) DESC LIMIT 1) LIMIT 1"
    )
    return kernel, ("query", "--fleet", "--kernel", f"{kernel_id:016x}")


def _rows_read(engine: Engine, statement: str) -> int:
    as_json = statement.replace("FORMAT RowBinary", "FORMAT JSONCompact")
    return int(re.findall(rb'"rows_read": (\d+)', engine.send(as_json))[-1])


def _one_kernel(
    lab: Lab, engine: Engine, daemon: Daemon, report: Report, title: str, *window: object
) -> None:
    kernel, question = _largest_gemm(engine)
    question += window
    statements = statements_of(lab, engine, *question)
    (main,) = (statement for statement in statements if "FROM kprof.rollups" in statement)

    def seconds(*sent: str) -> float:
        began = time.monotonic()
        engine.send(*sent)
        return time.monotonic() - began

    # In turns, so that all three meet the same load.
    turns = [(daemon.ctl(*question), seconds(*statements), seconds(main)) for _ in lab.rounds(5)]
    ours = median(turn[0].wall_seconds for turn in turns)
    direct, alone = median(turn[1] for turn in turns), median(turn[2] for turn in turns)

    periods = f"hourly = 0 AND start_ns >= {window[1]}000000000" if window else "hourly = 1"
    rows, *expected = engine.numbers(
        "SELECT count(), sum(records), sum(total_ns) FROM kprof.rollups"
        f" WHERE kernel = {kernel} AND {periods}"
    )
    (row,) = turns[0][0].json()["rows"]
    check([row["count"], row["total_ns"]] == expected, f"{row} is not {expected}")
    read = _rows_read(engine, main)
    (stored,) = engine.numbers("SELECT count() FROM kprof.rollups")
    check(lab.quick or read < 1.5 * rows, f"{read} rows were read, and the kernel has {rows}")
    report.cost(
        title,
        f"{ours:.2f} s; read {read:,} rows for its {rows:,}, of {stored:,}",
        f"its {len(statements)} statements sent directly: {direct:.2f} s, of which the one for "
        f"the statistics takes {alone:.2f} s",
        "1 s, and 1.5 times the SQL",
        f"{at_most(ours, 1)}; {at_most(ours / direct, 1.5)} ({ours / direct:.2f})",
    )


def _ask(engine: Engine, daemon: Daemon, report: Report, title: str, *question: object) -> Json:
    before = engine.cpu_seconds()
    done = daemon.ctl("--fleet", *question)
    report.cost(
        title,
        f"{done.wall_seconds:.2f} s; CPU: {engine.cpu_seconds() - before:.2f} s in ClickHouse, "
        f"{done.usage.seconds:.2f} s in kprof",
    )
    answer = done.json()
    check(not answer["coverage"]["warnings"], f"{title}: {answer['coverage']}")
    return answer


@dataclass(frozen=True)
class JobQuestion:
    command: str
    job: str
    # It takes the answer's rows, and gives what must be equal to `expected`.
    digest: Callable[[list[Json]], object]
    expected: object


def _job_questions(fleet: Fleet) -> list[JobQuestion]:
    def marked(field: str) -> Callable[[list[Json]], object]:
        return lambda rows: (len(rows), [row["rank"] for row in rows if row[field]])

    def stragglers(rows: list[Json]) -> object:
        return [row["rank"] for row in rows if row["finding"] == "straggler"]

    def changes(rows: list[Json]) -> object:
        return [(row["cause"], row["before_ns"], row["after_ns"]) for row in rows]

    hung_ranks = min(fleet.ranks, fleet.gpus - fleet.ranks)
    return [
        JobQuestion("stragglers", SLOW_JOB, marked("flagged"), (fleet.ranks, [fleet.slow_rank])),
        JobQuestion("explain", SLOW_JOB, stragglers, [fleet.slow_rank]),
        JobQuestion("hang", HUNG_JOB, marked("suspect"), (hung_ranks, [HUNG_RANK])),
        JobQuestion("changes", SLOW_JOB, changes, [("input", STEP_NS, STEP_NS + STALL_NS)]),
        JobQuestion("jobs", SLOW_JOB, lambda rows: [row["gpus"] for row in rows], [fleet.ranks]),
    ]


@dataclass(frozen=True)
class Asked:
    words: Question
    # Its seconds are wall time, and its memory is that of kprofctl and the daemon.
    usage: Usage
    one_kernel_seconds: float


@dataclass(frozen=True)
class Read:
    statements: int
    rollups: int
    others: int


def _ask_about_job(
    lab: Lab, engine: Engine, daemon: Daemon, question: JobQuestion, window: Question, rounds: int
) -> Asked:
    words = (question.command, "--fleet", "--job", question.job, *window)
    one_kernel = _largest_gemm(engine)[1] + window
    # In turns, so that both meet the same load.
    turns = [(daemon.ctl(*words), daemon.ctl(*one_kernel)) for _ in lab.rounds(rounds)]
    found = question.digest(turns[0][0].json()["rows"])
    check(found == question.expected, f"{question.command}: {found}, not {question.expected}")
    return Asked(
        words,
        median_usage(Usage(done.wall_seconds, done.usage.peak_bytes) for done, _ in turns),
        median(done.wall_seconds for _, done in turns),
    )


def _replay(lab: Lab, engine: Engine, asked: Asked) -> Read:
    """It takes twice as long as the command."""
    statements = statements_of(lab, engine, *asked.words)
    check(not any("FROM kprof.rollups " in sql for sql in statements), "all jobs were read")
    read = [(sql, _rows_read(engine, sql)) for sql in statements]
    # Each of a statement's subqueries on the sources reads them all.
    (sources,) = engine.numbers("SELECT count() FROM kprof.sources")
    rollups = sum(
        rows - sources * sql.count("FROM kprof.sources")
        for sql, rows in read
        if "FROM kprof.rollups" in sql
    )
    return Read(len(statements), rollups, sum(rows for _, rows in read) - rollups)


def _report_job(report: Report, title: str, asked: Asked, read: Read | None) -> None:
    ratio = asked.usage.seconds / asked.one_kernel_seconds
    ours = f"{asked.usage.seconds:.2f} s"
    if read:
        ours += f"; {read.statements} statements read {read.rollups:,} rollups"
        ours += f" and {read.others:,} other rows"
    report.cost(
        title,
        ours,
        f"one kernel: {asked.one_kernel_seconds:.2f} s",
        "2 times one kernel",
        f"{at_most(ratio, 2)} ({ratio:.1f})",
    )


def _one_job(
    lab: Lab, engine: Engine, daemon: Daemon, fleet: Fleet, report: Report, title: str
) -> None:
    for question in _job_questions(fleet):
        asked = _ask_about_job(lab, engine, daemon, question, (), 3)
        is_replayed = question.command == ("hang" if lab.quick else "stragglers")
        name = f"{title}, {question.command} of {fleet.ranks} ranks, a day"
        _report_job(report, name, asked, _replay(lab, engine, asked) if is_replayed else None)


def _more_jobs(
    lab: Lab, engine: Engine, daemon: Daemon, fleet: Fleet, report: Report, title: str
) -> None:
    """The further jobs have only the last hour, which is then the window."""

    def ask_all() -> list[tuple[Asked, Read]]:
        window = _since(fleet, 60)
        asked = [_ask_about_job(lab, engine, daemon, each, window, 1) for each in questions]
        return [(each, _replay(lab, engine, each)) for each in asked]

    questions = _job_questions(fleet)
    before = ask_all()
    nodes = (fleet.ranks + 10 * (fleet.gpus - fleet.ranks)) // GPUS_PER_NODE
    fill(lab, engine, replace(fleet, nodes=nodes, first_gpu=fleet.gpus, hours=1, minutes=0))
    for question, (few, few_read), (many, many_read) in zip(
        questions, before, ask_all(), strict=True
    ):
        name = f"{title}, {question.command} of {fleet.ranks} ranks, an hour"
        _report_job(report, name, few, few_read)
        _report_job(report, f"{name}, ten times the other jobs", many, many_read)
        # Each new part may have a granule to read.
        most = 1.5 * few_read.rollups + 20_000
        check(many_read.rollups < most, f"{name}: {few_read}, {many_read}")
        report.growth(name, "other jobs", few.usage, many.usage)


def _questions(lab: Lab, engine: Engine, fleet: Fleet, report: Report, title: str) -> None:
    with lab.daemon(None, "--clickhouse", engine.url) as daemon:
        _one_kernel(lab, engine, daemon, report, f"{title}, one kernel, a day")
        recent = f"{title}, one kernel, {fleet.minutes} minutes"
        _one_kernel(lab, engine, daemon, report, recent, *_since(fleet, fleet.minutes))
        _one_job(lab, engine, daemon, fleet, report, title)

        def ask(what: str, *question: object) -> list[Json]:
            rows: list[Json] = _ask(engine, daemon, report, f"{title}, {what}", *question)["rows"]
            return rows

        rows = ask("all kernels, a day", "query")
        expected = engine.numbers(
            "SELECT sum(records) FROM kprof.rollups WHERE hourly = 1 AND kind = 0"
        )
        check([sum(row["count"] for row in rows)] == expected, "the fleet's count is wrong")
        for question in (("overview", "--by", "gpu"), ("status",)):
            check(len(ask(f"{question[0]}, a day", *question)) == fleet.gpus, "GPUs are missing")
        if lab.tenfold and not lab.quick:
            _more_jobs(lab, engine, daemon, fleet, report, title)


def _sizes(engine: Engine, fleet: Fleet, report: Report, title: str) -> None:
    def per_gpu_day(hourly: int, length_ns: int) -> str:
        """Steps and busy time have more minutes than kernels, so only the last period counts."""
        last = f"hourly = {hourly} AND start_ns = {fleet.end_ns - length_ns}"
        rows = size = 0.0
        for table in ("rollups", "rollups_by_job", "busy", "periods"):
            stored_rows, stored_bytes = engine.numbers(
                "SELECT sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active AND"
                f" database = 'kprof' AND table = '{table}' AND partition LIKE '({hourly},%'"
            )
            (in_period,) = engine.numbers(f"SELECT count() FROM kprof.{table} WHERE {last}")
            in_day = in_period * 24 * HOUR_NS / length_ns / fleet.gpus
            rows, size = rows + in_day, size + in_day * stored_bytes / stored_rows
        return f"{rows:,.0f} rows and {size / 1e6:.2f} MB"

    minutes, hours = per_gpu_day(0, MINUTE_NS), per_gpu_day(1, HOUR_NS)
    report.cost(f"{title}, a GPU-day", f"minutes: {minutes}; hours: {hours}")


def measure(lab: Lab, report: Report) -> None:
    fleet = Fleet(
        nodes=lab.size(250, 2),
        ranks=lab.size(512, 12),
        slow_rank=lab.size(317, 5),
        hours=lab.size(24, 1),
        minutes=lab.size(10, 2),
        end_ns=time.time_ns() // HOUR_NS * HOUR_NS,
    )
    for current in (False,) if lab.quick else (False, True):
        with running(lab, current=current) as engine:
            version = engine.send("SELECT version()").decode().split(".")
            title = f"Fleet on {'.'.join(version[:2])}"
            fill(lab, engine, fleet)
            _sizes(engine, fleet, report, title)
            # Which rows are read follows from the tables' keys, so one engine is enough for that.
            _questions(
                replace(lab, tenfold=lab.tenfold and not current), engine, fleet, report, title
            )
