"""hang on two real hangs that are played through NVTX, on live ranks, and on chosen counts."""

# Sanitizers: address

import csv
import json
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from clickhouse import servers, wait_sent
from client import NCCL_CALLS, NcclProgram
from dashboard import Dashboard, needs_web
from harness import environment, kprofctl, wait_for
from scraping import page_with
from wire import HOUR, MINUTE, SECOND, Source, common

needs_nvtx = pytest.mark.skipif(not NCCL_CALLS.exists(), reason="NVTX comes with CUDA's toolkit")

ALL_REDUCE, RECV = 0, 9


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def suspects(answer):
    return [row["rank"] for row in answer["rows"] if row["suspect"]]


def roles(answer):
    return {row["rank"]: row["role"] for row in answer["rows"]}


def wait_until_hung(daemon, *flags):
    def hung():
        answer = daemon.json("hang", *flags)
        time.sleep(0.2)
        return answer if answer["summary"]["state"] == "hung" else None

    return wait_for(hung, "the hang", 60)


def read_hang(traces, name):
    """For each rank, a list of its communicators' id, size, its place, and its issued calls."""
    ranks = [[] for _ in range(16)]
    with (traces / f"hangs/{name}.csv").open() as file:
        for row in csv.DictReader(file):
            members = row["members"].split()
            group = int(row["group"]) + 1, len(members), members.index(row["rank"])
            ranks[int(row["rank"])].append((*group, int(row["issued"])))
    return ranks


def play(stack, daemon, job, ranks):
    """Starts a process for each rank, which issues the calls that it had issued in the hang."""
    programs = [stack.enter_context(NcclProgram(daemon, KPROF_JOB=job, RANK=r)) for r in range(16)]
    for rank, program in enumerate(programs):
        for number, size, place, issued in ranks[rank]:
            program.tell(f"init {number} {size} {place}", f"call AllReduce {number} 8 {issued}")
        program.tell("kernel early 7 0 1000", "sleep 1", f"kernel last_of_{rank} 7 0 1000")
    for program in programs:
        program.do("flush")
    return programs


@pytest.fixture
def server(stack):
    return stack.enter_context(servers(1))[0].start().init()


@pytest.fixture
def new_node(server, new_daemon):
    return lambda: new_daemon(clickhouse=server.url, clickhouse_interval="1h").start()


@needs_nvtx
def test_the_real_hangs_get_their_suspects_live_and_afterwards(new_node, traces, stack):
    node = new_node()
    expected = {"lock_gil": [9, 14], "gpu_error": [12]}
    programs = [each for job in expected for each in play(stack, node, job, read_hang(traces, job))]

    def check(alive):
        for job, ranks in expected.items():
            answer = wait_until_hung(node, "--job", job)
            assert (suspects(answer), len(answer["rows"])) == (ranks, 16)
            assert {row["running"] for row in answer["rows"]} == {alive}
            assert all(row["last_kernel"] == f"last_of_{row['rank']}" for row in answer["rows"])
            wait_sent(node)
            of_fleet = node.rows("hang", "--fleet", "--job", job, "--after", "1s")
            assert [row | {"quiet_ns": 0} for row in of_fleet] == [
                row | {"quiet_ns": 0} for row in answer["rows"]
            ]

    check(alive=True)
    row = node.rows("hang", "--job", "gpu_error")[0]
    assert (row["communicator"], row["issued"], row["behind"]) == (f"{42:016x}", 42817, 9)
    rows = node.rows("hang", "--job", "lock_gil")
    waiting = [row["rank"] for row in rows if row["behind"] and row["role"] == "waits"]
    assert waiting == [8, 10, 11, 12, 13, 15]
    assert node.rows("hang") == []
    assert sorted(suspects(node.json("hang", "--fleet", "--after", "1s"))) == [9, 12, 14]

    for program in programs:
        program.kill()
    wait_for(lambda: node.json("status")["coverage"]["incomplete"] == 32, "the end")
    check(alive=False)
    assert node.rows("hang", "--after", "1s") == []
    assert len(node.rows("hang", "--after", "1s", "--since", "1h")) == 32
    node.stop()
    answer = json.loads(kprofctl("--db", node.db, "--format=json", "hang", "--job=lock_gil").stdout)
    assert suspects(answer) == [9, 14]


@needs_nvtx
def test_a_stopped_rank_is_named_until_it_goes_on(new_daemon, stack):
    daemon = new_daemon(metrics="127.0.0.1:0").start()
    ranks = [stack.enter_context(NcclProgram(daemon, KPROF_JOB="j", RANK=r)) for r in range(4)]
    for rank, program in enumerate(ranks):
        program.do(f"init 7 4 {rank}", "call AllReduce 7 8")
    for program in ranks:
        maps = Path(f"/proc/{program.pid}/maps")
        wait_for(lambda maps=maps: "kprof-counts" in maps.read_text(), "the shared memory")
        program.do("flush", "call AllReduce 7 8 20")
    ranks[2].send_signal(signal.SIGSTOP)
    for program in ranks:
        program.tell("call AllReduce 7 8")
    answer = wait_until_hung(daemon, "--job", "j")
    assert roles(answer) == {2: "suspect", 0: "waits", 1: "waits", 3: "waits"}
    assert [(row["issued"], row["behind"]) for row in answer["rows"]][:2] == [(21, 1), (22, 0)]
    table = daemon.ctl("hang", "--job", "j", env=environment(COLUMNS=80)).stdout
    assert "The others wait for rank 2" in " ".join(table.split())
    assert max(map(len, table.splitlines())) <= 80
    page = page_with(daemon, lambda page: page.sum("kprof_job_ranks_behind") == 1, "the metric")
    assert page.sum("kprof_job_quiet_seconds", hpc_job="j") >= 3
    assert page.sum("kprof_job_collectives_issued", communicator=f"{7:016x}") == 21

    ranks[2].send_signal(signal.SIGCONT)
    wait_for(lambda: daemon.json("hang", "--job", "j")["summary"]["state"] != "hung", "progress")
    for program in ranks:
        program.finish()
    answer = daemon.json("hang", "--job", "j", "--after", "0s")
    assert (answer["rows"], answer["summary"]["state"]) == ([], "finished")


def counts(number, issued, size=None, ago=HOUR, sends=0, receives=0, **more):
    """A communicator whose last call was `ago`."""
    calls = [issued - more.pop("exchanges", 0), *[0] * 7, sends, receives]
    times = dict.fromkeys(("last_ns", "last_call_ns"), time.time_ns() - ago)
    fields = {"last_operation": ALL_REDUCE, **times, **more}
    return common.Communicator(id=number, issued=issued, size=size, calls=calls, **fields)


def connect(stack, daemon, *ranks, job="j", **hello):
    """Each rank is a list of communicators."""
    sources = []
    for rank, own in enumerate(ranks):
        source = stack.enter_context(Source(daemon, job=job, rank=rank, **hello))
        sources.append(source.flush(communicators=own))
    return sources


CASES = {
    "equal counts": ([[counts(1, 5, 2)], [counts(1, 5, 2)]], "quiet", ["level", "level"]),
    "different orders": (
        [[counts(1, 6, 2), counts(2, 5, 2)], [counts(1, 5, 2), counts(2, 6, 2)]],
        "hung",
        ["waits", "waits"],
    ),
    "a stage waits to receive": (
        [
            [counts(1, 6, 3)],
            [counts(1, 5, 3), counts(2, 0, 2, sends=4)],
            [counts(1, 5, 3), counts(2, 0, 2, receives=5)],
        ],
        "hung",
        ["waits", "suspect", "waits"],
    ),
    "it may wait to receive from any": (
        [
            [counts(1, 6, 3, sends=2)],
            [counts(1, 5, 3, sends=2)],
            [counts(1, 5, 3, receives=5, last_operation=RECV)],
        ],
        "hung",
        ["waits", "suspect", "may wait"],
    ),
    "an exchange is missing": (
        [[counts(1, n, 3, exchanges=n, sends=3 * n, receives=3 * n)] for n in (5, 5, 4)],
        "hung",
        ["waits", "waits", "suspect"],
    ),
    "exchanges with empty messages": (
        [[counts(1, n, 3, exchanges=n, sends=14, receives=14)] for n in (4, 4, 3)],
        "quiet",
        ["level"] * 3,
    ),
    "a communicator was given up": (
        [[counts(1, n, 2, 2 * HOUR, ended=True), counts(2, 9, 2)] for n in (5, 4)],
        "quiet",
        ["level"] * 2,
    ),
    "the watchdog has aborted": (
        [[counts(1, 5, 2, ended=True, last_ns=time.time_ns() + HOUR)], [counts(1, 4, 2)]],
        "hung",
        ["waits", "suspect"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_only_a_rank_that_waits_for_nobody_is_a_suspect(daemon, stack, case):
    ranks, state, expected = CASES[case]
    connect(stack, daemon, *ranks)
    answer = daemon.json("hang", "--job", "j")
    assert (answer["summary"]["state"], roles(answer)) == (state, dict(enumerate(expected)))
    listed = daemon.json("hang")
    assert (bool(listed["rows"]), listed["summary"]["quiet_jobs"]) == (
        state == "hung",
        state == "quiet",
    )


def test_the_list_waits_ten_minutes_and_a_named_job_does_not(daemon, stack):
    for job, ago in ("checkpoint", 9 * MINUTE), ("hung", 11 * MINUTE):
        connect(stack, daemon, [counts(1, 4, 2, ago)], [counts(1, 5, 2, ago)], job=job)
    assert {row["job"] for row in daemon.rows("hang")} == {"hung"}
    assert {row["job"] for row in daemon.rows("hang", "--after", "5m")} == {"hung", "checkpoint"}
    row = daemon.rows("hang", "--job", "checkpoint")[0]
    assert (row["rank"], row["suspect"], row["quiet_ns"] // MINUTE) == (0, True, 9)
    assert "not a duration" in daemon.ctl("hang", "--after", "5", status=2).stderr
    filtered = daemon.json("hang", "--kernel", "a", "--gpu", "5")
    assert {row["job"] for row in filtered["rows"]} == {"hung"}
    assert [each["code"] for each in filtered["coverage"]["caveats"]].count("filter_ignored") == 2
    # In a file, a connected program may be one that has long gone on.
    assert "The others wait" not in kprofctl("--db", daemon.db, "hang", "--job", "hung").stdout


def test_replays_of_a_graph_are_progress_and_one_ranks_work_is_not(daemon, stack):
    sources = connect(stack, daemon, [counts(1, 4, 2)], [counts(1, 5, 2)])
    work = [{"name": "evaluate", "start": time.time_ns() - MINUTE, "duration": SECOND}]
    sources[0].flush(work)
    row = daemon.rows("hang")[0]
    assert (row["suspect"], row["last_kernel"]) == (True, "evaluate")
    assert "other work until" in row["reason"]
    sources[1].flush(work)
    assert daemon.rows("hang") == []


def test_a_dead_rank_is_named_also_by_the_metric(new_daemon, stack):
    daemon = new_daemon(metrics="127.0.0.1:0").start()
    sources = connect(stack, daemon, [counts(1, 5, 2)], [counts(1, 4, 2)])
    sources[1].close()
    wait_for(lambda: daemon.json("status")["coverage"]["incomplete"], "the rank to be gone")
    row = daemon.rows("hang")[0]
    assert (row["rank"], row["suspect"], row["running"]) == (1, True, False)
    page_with(daemon, lambda page: page.sum("kprof_job_ranks_behind") == 1, "the metric")


def test_a_silent_job_with_equal_counts_is_named_and_so_is_its_dead_rank(daemon, stack):
    sources = connect(stack, daemon, *[[counts(1, 5, 3)]] * 3, job="stuck")
    listed = daemon.json("hang")
    assert (listed["rows"], [each["job"] for each in listed["summary"]["quiet"]]) == ([], ["stuck"])
    assert "died" not in daemon.ctl("hang").stdout
    sources[1].close()
    wait_for(lambda: "died" in daemon.ctl("hang").stdout, "the rank to be gone")
    text = " ".join(daemon.ctl("hang").stdout.split())
    assert "Job stuck has made no progress" in text and "But rank 1 " in text
    answer = daemon.json("hang", "--job", "stuck")
    assert suspects(answer) == []
    assert [row["rank"] for row in answer["rows"] if "it died at" in row["reason"]] == [1]


def test_a_paused_job_with_equal_counts_is_not_called_silent(daemon, stack):
    """It may be replaying graphs, which make no calls of NCCL."""
    for source in connect(stack, daemon, *[[counts(1, 5, 2)]] * 2):
        source.flush(states=[{"state": common.STATE_PAUSED, "time_ns": time.time_ns()}])
    assert daemon.json("hang", "--job", "j")["summary"]["state"] == "unknown"
    assert "cannot be judged" in daemon.ctl("hang", "--job", "j").stdout
    assert daemon.json("hang")["summary"]["quiet"] == []


def test_a_job_that_is_killed_while_it_works_has_no_suspect(daemon):
    with ExitStack() as stack:
        connect(stack, daemon, [counts(1, 5, 2, 0)], [counts(1, 4, 2, 0)])
    wait_for(lambda: daemon.json("status")["coverage"]["incomplete"] == 2, "the end")
    answer = daemon.json("hang", "--job", "j", "--after", "1m")
    assert (answer["rows"], answer["summary"]["state"]) == ([], "ended")


def test_a_restarted_job_is_judged_by_its_latest_run(daemon, stack):
    with ExitStack() as first:
        connect(first, daemon, [counts(1, 5, 2)], [counts(1, 4, 2)])
    wait_for(lambda: daemon.json("status")["coverage"]["incomplete"] == 2, "the end")
    connect(stack, daemon, [counts(2, 1, 2, 0)], [counts(2, 2, 2, 0)])
    answer = daemon.json("hang", "--job", "j", "--after", "1m")
    assert (answer["rows"], answer["summary"]["state"]) == ([], "running")
    until = answer["summary"]["verdict"].split("--until ")[1].split()[0]
    assert suspects(daemon.json("hang", "--job", "j", "--after", "1m", "--until", until)) == [1]


def test_the_fleet_sees_all_ranks_and_gives_no_verdict_on_old_counts(
    server, new_node, traces, stack
):
    nodes = [new_node(), new_node()]
    for rank, own in enumerate(read_hang(traces, "lock_gil")):
        source = stack.enter_context(Source(nodes[rank > 8], job="j", rank=rank))
        source.flush(
            communicators=[counts(number, issued, size) for number, size, _, issued in own]
        )
    # Rank 8 is behind in the communicator of all, since it waits for rank 9 on the other node.
    answer = nodes[0].json("hang")
    assert (suspects(answer), roles(answer)[8]) == ([], "may wait")
    assert answer["coverage"]["caveats"][-1]["code"] == "some_ranks"
    wait_sent(*nodes)
    assert suspects(nodes[0].json("hang", "--fleet")) == [9, 14]
    nodes[1].kill()
    key = server.value("SELECT node FROM kprof.sources WHERE rank = 9 LIMIT 1")

    def report(complete_ns, interval_ns):
        server.execute(
            "INSERT INTO kprof.nodes (node, name, seen_ns, complete_ns, interval_ns)"
            f" VALUES ({key}, 'b', {time.time_ns()}, {complete_ns}, {interval_ns})"
        )

    # The second node is two hours late, so its ranks may have gone on since.
    report(time.time_ns() - 2 * HOUR, MINUTE)
    answer = nodes[0].json("hang", "--fleet", "--job", "j")
    assert (answer["rows"], answer["summary"]["state"]) == ([], "running")
    report(time.time_ns(), 1)
    wait_for(lambda: nodes[0].json("status", "--fleet")["coverage"]["missing_nodes"], "silence")
    answer = nodes[0].json("hang", "--fleet")
    assert (suspects(answer), roles(answer)[8], roles(answer)[9]) == ([], "may wait", "unheard")
    nodes[0].stop()


@needs_web
def test_the_web_api_serves_it(daemon, stack):
    connect(stack, daemon, [counts(1, 4, 2, MINUTE)], [counts(1, 5, 2, MINUTE)])
    with Dashboard("--dir", daemon.dir) as web:
        assert web.json("/api/hang")["rows"] == []
        assert suspects(web.json("/api/hang?after=30s")) == [0]
        assert suspects(web.json("/api/hang?job=j")) == [0]
