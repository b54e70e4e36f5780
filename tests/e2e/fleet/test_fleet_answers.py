"""--fleet answers as one daemon does that was sent all nodes' records."""

# Sanitizers: address

import json
import random
import re
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from clickhouse import wait_sent
from engines import ENGINES, running
from harness import ROOT, Daemon, kprofctl
from wire import EPOCH, HOUR, MINUTE, SECOND, Source, common, store

KERNELS = {
    "ampere_sgemm_128x64_nn": 400_000,
    "_Z5saxpyIfEvifPKT_PS0_": 4000,
    "_Z5saxpyIdEvifPKT_PS0_": 9000,
    "void saxpy<float>(int, float, float const*, float*) [clone]": 700,
    "ncclDevKernel_AllReduce": 2_000_000,
    "it's 100%_\\ É": 50,
}
ODD = "x' OR '1'='1' \\' --; \n%é"
RANKS, SLOW_RANK = 6, 4


def at(minutes):
    return (EPOCH + minutes * MINUTE) // SECOND


def training(rank):
    """The same steps on each rank, over parts of three hours."""
    dice = random.Random(rank)
    records = []
    for minute in (57, 58, 59, 60, 61, 90, 120, 121):
        now = EPOCH + minute * MINUTE + SECOND
        for name in list(KERNELS) * 4:
            slowness = 1.3 if rank == SLOW_RANK and "nccl" not in name else 1
            duration = round(KERNELS[name] * slowness * dice.uniform(0.9, 1.1))
            records.append({"name": name, "start": now, "duration": duration, "device": 0})
            now += duration + 1000
        copy = {"kind": "memcpy", "name": "HtoD", "bytes": 2**20 + rank, "device": 0}
        records.append({**copy, "start": now - 5000, "duration": 9000})
        for name, category in (("step", "model"), ("step", "data"), ("load", None)):
            metrics = {"cycles": dice.randrange(99), "zero": 0} if category else {}
            host = {"kind": "range", "name": name, "category": category, "metrics": metrics}
            records.append({**host, "start": now, "duration": 5000 + rank, "self": 3000})
    return records


def gpu(number):
    return {"ordinal": 0, "index": number % 2, "uuid": f"GPU-Ab{number}", "name": "H100"}


def fill(daemon, node):
    """What one of three nodes has."""
    hello = {"imported": True, "host": f"n{node}"}
    for rank in range(2 * node, 2 * node + 2):
        labels = {"team": "a", "half": str(rank % 2)}
        who = {"job": "train", "rank": rank, "pid": 100 + rank, "labels": labels}
        store(daemon, training(rank), [gpu(rank)], **who, **hello)
    # It shares a GPU with a rank, and runs at the same times.
    sharing = [{**r, "duration": r["duration"] * 2} for r in training(9)]
    store(daemon, sharing, [gpu(2 * node)], job=ODD, pid=7, labels={ODD: ODD}, **hello)

    with Source(daemon, job=f"cut{node}", pid=8, **hello) as unfinished:
        unfinished.flush(
            [
                {"name": "nameless", "start": EPOCH + node, "duration": 0},
                {"name": "nameless", "start": EPOCH + HOUR, "duration": 10 + node, "device": 3},
            ],
            devices=[common.Device(ordinal=5, uuid=f"GPU-unlisted{node}")],
            losses=[
                {"cause": 0, "count": 5, "time_ns": EPOCH + 58 * MINUTE},
                {"cause": 1, "count": 70, "time_ns": EPOCH + 2 * HOUR},
            ],
            states=[
                {"state": common.STATE_PAUSED, "time_ns": EPOCH + 59 * MINUTE, "reason": "asked"},
                {"state": common.STATE_TRACING, "time_ns": EPOCH + 61 * MINUTE},
            ],
        )


def started(stack, folder, **settings):
    daemon = Daemon(folder, **settings)
    stack.callback(daemon.stop)
    return daemon.start()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with ExitStack() as stack:
        daemon = started(stack, tmp_path_factory.mktemp("whole"))
        for node in range(3):
            fill(daemon, node)
        yield daemon


@pytest.fixture(scope="module", params=ENGINES)
def fleet(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with running(request.param, folder) as servers, ExitStack() as stack:
        nodes = []
        for node in range(3):
            settings = {"clickhouse": servers[node % len(servers)].url, "node_name": f"n{node}"}
            nodes.append(started(stack, folder / str(node), clickhouse_interval="1h", **settings))
            fill(nodes[-1], node)
        for daemon in nodes:
            daemon.ctl("status")
            wait_sent(daemon)
        yield SimpleNamespace(servers=servers, nodes=nodes, first=nodes[0])


def in_order(rows, *leaving):
    kept = [{key: value for key, value in row.items() if key not in leaving} for row in rows]
    return sorted(kept, key=lambda row: json.dumps(row, sort_keys=True))


def assert_same(fleet, whole, *arguments, leaving=()):
    ours, theirs = fleet.first.json("--fleet", *arguments), whole.json(*arguments)
    assert in_order(ours["rows"], *leaving) == in_order(theirs["rows"], *leaving), arguments
    shared = {key: ours["coverage"][key] for key in theirs["coverage"]}
    assert shared == theirs["coverage"], arguments
    return ours["rows"]


def test_totals_are_the_sum_of_the_nodes(fleet):
    def totals(rows):
        counted = Counter()
        for row in rows:
            counted.update({(row["name"], key): row[key] for key in ("count", "total_ns")})
        return counted

    answer = fleet.first.json("query", "--fleet")
    assert totals(answer["rows"]) == totals(row for n in fleet.nodes for row in n.rows("query"))
    assert sum(row["count"] for row in answer["rows"]) == 9 * 8 * 24 + 3 * 2
    coverage = answer["coverage"]
    assert (coverage["nodes"], coverage["late_nodes"], coverage["missing_nodes"]) == (3, [], [])
    assert (coverage["sources"], coverage["incomplete"], coverage["dropped"]) == (12, 3, 225)
    assert "12 sources in a fleet of 3 nodes" in fleet.first.ctl("query", "--fleet").stdout


def test_time_of_unknown_class_is_told_of(fleet):
    answer = fleet.first.json("--fleet", "query", "--by", "class", "--job", "cut0")
    assert "unknown_class" in [caveat["code"] for caveat in answer["coverage"]["caveats"]]


def test_the_manuals_sql_agrees_with_query(fleet, whole):
    sql = re.search(r"```sql\n([^`]*)", (ROOT / "docs/operate/fleet.md").read_text())[1]
    rows = whole.rows("query", "--by", "kernel,job", "--limit", 2)
    assert len(rows) == 2
    keys = ("job", "short_name", "count", "total_ns")
    assert fleet.servers[0].rows(sql)[:2] == [[row[key] for key in keys] for row in rows]


def test_percentiles_are_those_of_all_records(fleet, whole):
    exact = {row["name"]: row for row in whole.rows("query", "--exact")}
    rows = fleet.first.rows("query", "--fleet")
    assert len(rows) == len(exact) == len(KERNELS) + 1
    for row in rows:
        for key in ("p50_ns", "p90_ns", "p99_ns"):
            assert abs(row[key] - exact[row["name"]][key]) <= 0.011 * exact[row["name"]][key] + 1


def test_gaps_and_losses_at_an_edge_are_told_alike(fleet, whole):
    for command in ("query", "overview", "status"):
        gaps = fleet.first.json("--fleet", command)["coverage"]["gaps"]
        assert gaps == whole.json(command)["coverage"]["gaps"]
        assert [(gap["host"], gap["job"], gap["state"]) for gap in gaps] == [
            (f"n{node}", f"cut{node}", "paused") for node in range(3)
        ]
    for since, told in ((at(58), False), (at(58) + 30, True)):
        window = ("query", "--since", since, "--until", at(59))
        for answer in (fleet.first.json("--fleet", *window), whole.json(*window)):
            assert answer["coverage"]["dropped"] == 15
            assert ("may lie outside the window" in str(answer["coverage"]["warnings"])) == told


def test_every_key_groups_alike(fleet, whole):
    keys = ["kernel", "base", "class", "gpu", "job", "rank", "host", "pid", "minute", "hour"]
    for by in [*keys, "base,class", "kernel,job,rank,host,gpu", "kernel,class,minute,hour,pid"]:
        assert assert_same(fleet, whole, "query", "--histogram", "--by", by)


def test_only_a_gpu_with_no_uuid_has_a_job(fleet, whole):
    for command in ("query", "overview"):
        rows = assert_same(fleet, whole, command, "--by", "gpu")
        assert {row["job"] for row in rows if row["gpu_uuid"]} == {None}
        assert sorted(row["job"] for row in rows if row["gpu"] == 3) == ["cut0", "cut1", "cut2"]


def test_every_filter_selects_alike(fleet, whole):
    sgemm = whole.rows("query", "--kernel", "sgemm")[0]["kernel_id"]
    for filters in [
        ["--kernel", "SAXPY"],
        ["--kernel", "void saxpy<float>(int, float, float const*, float*)"],
        ["--kernel", "_Z5saxpyIdEvifPKT_PS0_", "--kernel", sgemm.upper()],
        ["--kernel", "am*128*nn", "--class", "gemm"],
        ["--kernel", "*"],
        ["--kernel", "100%_\\ É"],
        ["--class", "communication", "--class", "other"],
        ["--kind", "memcpy", "--kind", "kernel"],
        ["--job", "train", "--rank", 1, "--rank", 4],
        ["--job", ODD],
        ["--label", "team=a", "--label", "half=1"],
        ["--host", "n1", "--pid", 7],
        ["--gpu", "gpu-aB3"],
        ["--gpu", 1],
        ["--user", fleet.first.folder.stat().st_uid],
    ]:
        assert assert_same(fleet, whole, "query", "--by", "kernel,host", *filters)


def test_no_value_becomes_sql_or_a_wildcard(fleet, whole):
    values = ["' OR 1 --", "\\", "') OR ('1'='1", "%", "1_0%", "', 1) FORMAT CSV", "y" * 99_999]
    # As alternatives, any one of them would be enough to select something.
    for flag, selected in (("--job", 0), ("--host", 0), ("--kernel", 1)):
        filters = [f"{flag}={value}" for value in values]
        assert len(assert_same(fleet, whole, "query", *filters)) == selected
    for value in values[2], values[-1]:
        assert assert_same(fleet, whole, "query", f"--label=team={value}") == []
    assert assert_same(fleet, whole, "query", "--gpu", "GPU-' OR 1 --") == []
    assert assert_same(fleet, whole, "status", "--job", "' OR 1 --") == []


def test_each_window_counts_a_record_once(fleet, whole):
    for since, until in [(58, 121), (60, 120), (59, 60), (0, 61), (61, 90), (91, 119), (70, 60)]:
        window = ["--since", at(since), "--until", at(until)]
        is_empty = (since, until) in [(91, 119), (70, 60)]
        for by in ("kernel,hour", "minute"):
            assert (assert_same(fleet, whole, "query", "--by", by, *window) == []) == is_empty
        assert assert_same(fleet, whole, "overview", *window) or is_empty
    assert assert_same(fleet, whole, "query", "--since", at(61))
    assert assert_same(fleet, whole, "query", "--until", at(59))


def test_a_window_within_a_minute_is_widened_and_says_so(fleet, whole):
    since = f"{at(58) + 1}.003"
    for command in ("query", "overview"):
        answer = fleet.first.json(command, "--fleet", "--job", "train", "--since", since)
        assert answer["coverage"]["warnings"] == [
            "The fleet keeps no single records, so the window was widened to whole minutes or "
            "hours, within 2026-03-01T03:58:00Z to 2026-03-01T03:59:00Z."
        ]
        key = {"query": "total_ns", "overview": "busy_ns"}[command]
        wider = whole.rows(command, "--job", "train", "--since", at(58))
        assert wider, command
        assert [row[key] for row in answer["rows"]] == [row[key] for row in wider]


def test_ranges_have_their_self_times_and_metrics(fleet, whole):
    rows = assert_same(fleet, whole, "ranges")
    assert [row["metric_totals"]["zero"] for row in rows if row["name"] == "step"] == [0, 0]
    assert assert_same(fleet, whole, "ranges", "--kernel", "step", "--by", "rank,hour")


def test_overview_counts_shared_time_once(fleet, whole):
    for filters in [[], ["--job", "train"], ["--gpu", 0], ["--label", "half=1"]]:
        for by in ("pid", "gpu"):
            assert assert_same(fleet, whole, "overview", "--by", by, *filters)
    busy = [
        sum(row["busy_ns"] for row in fleet.first.rows("overview", "--fleet", "--by", by))
        for by in ("gpu", "pid")
    ]
    assert busy[0] < busy[1]


def test_diff_and_stragglers_span_nodes(fleet, whole):
    assert assert_same(fleet, whole, "diff", "--base", "host=n0", "--new", "host=n2")
    assert assert_same(fleet, whole, "stragglers", "--by", "gpu", "--job", "train")
    # Only a node has single steps to count.
    rows = assert_same(fleet, whole, "stragglers", "--job", "train", leaving=["slow_steps_percent"])
    assert len(rows) == RANKS
    assert [(row["rank"], row["host"]) for row in rows if row["flagged"]] == [(SLOW_RANK, "n2")]


def test_status_lists_all_sources(fleet, whole):
    assert len(assert_same(fleet, whole, "status", leaving=["state_since"])) == 12
    assert len(assert_same(fleet, whole, "status", "--rank", 3, leaving=["state_since"])) == 1
    daemon = fleet.first.json("status", "--fleet")["daemon"]
    assert (daemon["database"], daemon["disk_bytes"]) == (fleet.servers[0].url, None)
    assert daemon["oldest_hour"] == daemon["oldest_minute"] == "2026-03-01T03:00:00.000000000Z"


def test_status_of_a_node_tells_of_its_own_store(whole):
    assert whole.json("status")["daemon"]["disk_bytes"] >= whole.db.stat().st_size
    table = whole.ctl("status").stdout
    assert "\nDisk: " in table and "\nRecords: back to " in table and "Fleet" not in table


def test_a_machine_with_no_daemon_asks_as_a_read_only_user(fleet, folder):
    (folder / "credentials").write_text("reader:letmein\n")
    place = ["--clickhouse", fleet.servers[-1].url]
    place += ["--clickhouse-credentials", folder / "credentials"]
    for command in ("query", "ranges", "overview", "stragglers", "status"):
        direct = json.loads(kprofctl(command, *place, "--format", "json").stdout)
        assert direct["rows"], command
        assert in_order(direct["rows"]) == in_order(fleet.first.rows(command, "--fleet"))


def test_what_needs_records_is_a_usage_error(fleet, whole):
    for arguments in [
        ["query", "--exact"],
        ["query", "--span", 0],
        ["query", "--by", "shape"],
        ["query", "--by", "stream"],
        ["query", "--by", "graph"],
        ["ranges", "--by", "range"],
        ["overview", "--kernel", "gemm"],
    ]:
        error = fleet.first.ctl("--fleet", *arguments, status=2).stderr
        assert arguments[1] in error and "needs single records" in error
    for command in ("trace", "top", "flush", "clear"):
        assert "works on one node" in fleet.first.ctl(command, "--fleet", status=2).stderr
    assert "--db" in kprofctl("query", "--fleet", "--db", whole.db, status=2).stderr
    assert "not part of a fleet" in whole.ctl("query", "--fleet", status=1).stderr
    assert "--clickhouse URL" in kprofctl("query", "--fleet", status=1, cwd=whole.folder).stderr
