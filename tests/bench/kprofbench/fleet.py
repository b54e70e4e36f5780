"""Questions to a simulated fleet, on Debian's ClickHouse and on a current engine."""

import json
import time
from statistics import median

from kprofbench.engine import Engine, running, statements_of
from kprofbench.lab import Daemon, Json, Lab, check
from kprofbench.report import Report, at_most
from kprofbench.simulation import HOUR_NS, MINUTE_NS, SLOW_JOB, Fleet, fill


def _since(fleet: Fleet, minutes: int) -> tuple[object, ...]:
    return "--since", (fleet.end_ns - min(minutes, fleet.minutes) * MINUTE_NS) // 10**9


def _one_kernel(
    lab: Lab, engine: Engine, daemon: Daemon, report: Report, title: str, *window: object
) -> None:
    """Of the matrix multiplications, the one with the most time."""
    kernel, kernel_id = engine.numbers(
        "SELECT kernel, kernel_id FROM kprof.names WHERE kernel IN (SELECT kernel FROM"
        " kprof.template WHERE class = 'gemm' ORDER BY"
        " arraySum((rate, ns) -> rate * ns, rates, values_ns) DESC LIMIT 1) LIMIT 1"
    )
    question = ("query", "--fleet", "--kernel", f"{kernel_id:016x}", *window)
    statements = statements_of(lab, engine, *question)
    (main,) = (statement for statement in statements if "FROM kprof.rollups" in statement)

    def seconds(*sent: str) -> float:
        began = time.monotonic()
        engine.send(*sent)
        return time.monotonic() - began

    # In turns, so that all three meet the same load.
    turns = [(daemon.ctl(*question), seconds(*statements), seconds(main)) for _ in lab.rounds(15)]
    ours = median(turn[0].wall_seconds for turn in turns)
    direct, alone = median(turn[1] for turn in turns), median(turn[2] for turn in turns)

    periods = f"hourly = 0 AND start_ns >= {window[1]}000000000" if window else "hourly = 1"
    rows, *expected = engine.numbers(
        "SELECT count(), sum(records), sum(total_ns) FROM kprof.rollups"
        f" WHERE kernel = {kernel} AND {periods}"
    )
    (row,) = turns[0][0].json()["rows"]
    check([row["count"], row["total_ns"]] == expected, f"{row} is not {expected}")
    as_json = main.replace("FORMAT RowBinary", "FORMAT JSONCompact")
    read = json.loads(engine.send(as_json))["statistics"]["rows_read"]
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


def _questions(lab: Lab, engine: Engine, fleet: Fleet, report: Report, title: str) -> None:
    with lab.daemon(None, "--clickhouse", engine.url) as daemon:
        _one_kernel(lab, engine, daemon, report, f"{title}, one kernel, a day")
        recent = _since(fleet, 30)
        _one_kernel(lab, engine, daemon, report, f"{title}, one kernel, 30 minutes", *recent)

        def ask(what: str, *question: object) -> list[Json]:
            rows: list[Json] = _ask(engine, daemon, report, f"{title}, {what}", *question)["rows"]
            return rows

        job = ("--job", SLOW_JOB)
        for what, window in (("10 minutes", _since(fleet, 10)), ("a day", ())):
            rows = ask(f"stragglers of {fleet.ranks} ranks, {what}", "stragglers", *job, *window)
            flagged = [row["rank"] for row in rows if row["flagged"]]
            check((len(rows), flagged) == (fleet.ranks, [fleet.slow_rank]), f"flagged: {flagged}")
        rows = ask("all kernels, a day", "query")
        expected = engine.numbers("SELECT sum(records) FROM kprof.rollups WHERE hourly = 1")
        check([sum(row["count"] for row in rows)] == expected, "the fleet's count is wrong")
        for question in (("overview", "--by", "gpu"), ("status",)):
            check(len(ask(f"{question[0]}, a day", *question)) == fleet.gpus, "GPUs are missing")


def _sizes(engine: Engine, fleet: Fleet, report: Report, title: str) -> None:
    def per_gpu_day(hourly: int, share_of_day: float) -> str:
        rows, size = engine.numbers(
            "SELECT sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active AND database ="
            f" 'kprof' AND partition LIKE '({hourly},%'"
        )
        days = fleet.gpus * share_of_day
        return f"{rows / days:,.0f} rows and {size / days / 1e6:.2f} MB"

    minutes, hours = per_gpu_day(0, fleet.minutes / 1440), per_gpu_day(1, fleet.hours / 24)
    report.cost(f"{title}, a GPU-day", f"minutes: {minutes}; hours: {hours}")


def measure(lab: Lab, report: Report) -> None:
    fleet = Fleet(
        nodes=lab.size(250, 2),
        ranks=lab.size(512, 12),
        slow_rank=lab.size(317, 5),
        hours=lab.size(24, 1),
        minutes=lab.size(60, 2),
        end_ns=time.time_ns() // HOUR_NS * HOUR_NS,
    )
    for current in (False,) if lab.quick else (False, True):
        with running(lab, current=current) as engine:
            version = engine.send("SELECT version()").decode().split(".")
            title = f"Fleet on {'.'.join(version[:2])}"
            fill(lab, engine, fleet)
            _sizes(engine, fleet, report, title)
            _questions(lab, engine, fleet, report, title)
