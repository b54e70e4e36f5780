"""What --fleet says when data is missing, and what it keeps from whom."""

# Sanitizers: address

import json
import os
import re
import time

import pytest
from clickhouse import USERS, Server, wait_sent
from engines import ENGINES, running
from folding import expire
from harness import kprofctl, wait_for
from trend import assert_trend, report
from users import ALICE, BOB, acting_as, ask
from wire import EPOCH, HOUR, MINUTE, SECOND, Source, common, store

DAY = 24 * HOUR
on_shards = pytest.mark.parametrize("engine", ["two shards"], indirect=True)


@pytest.fixture(scope="module")
def engines(tmp_path_factory, request):
    """Starts each when it is first wanted."""
    started = {}

    def get(name):
        if name not in started:
            manager = running(name, tmp_path_factory.mktemp("fleet"))
            started[name] = manager.__enter__()
            request.addfinalizer(lambda: manager.__exit__(None, None, None))
        return started[name]

    return get


@pytest.fixture(params=ENGINES)
def engine(request, engines):
    servers = engines(request.param)
    for server in servers:
        server.empty("kprof_shard" if len(servers) > 1 else "kprof")
    return servers


@pytest.fixture
def new_node(engine, new_daemon):
    def make(name="n0", **settings):
        daemon = new_daemon()
        fixed = {"clickhouse": engine[0].url, "node_name": name, "clickhouse_interval": "1h"}
        configure = daemon.configure
        daemon.configure = lambda **more: configure(**{**fixed, **settings, **more})
        daemon.configure()
        return daemon.start()

    return make


def launches(*minutes, name="gemm", duration=1000):
    return [
        {"name": name, "start": EPOCH + minute * MINUTE, "duration": duration, "device": 0}
        for minute in minutes
    ]


def counts(answer, key="name"):
    return {row[key]: row["count"] for row in answer["rows"]}


def warnings(answer):
    return " ".join(answer["coverage"]["warnings"])


@pytest.mark.parametrize("ahead", [10 * MINUTE, 70 * 365 * DAY])
def test_a_record_from_the_future_is_left_out_as_on_its_node(new_node, ahead):
    node = new_node()
    now = time.time_ns()
    starts = (now - 3 * MINUTE, now - 2 * MINUTE, now + ahead)
    store(node, [{"name": "gemm", "start": s, "duration": 1000, "device": 0} for s in starts])
    wait_sent(node)
    answer = node.json("query", "--fleet", "--since", "1h")
    assert counts(answer) == {"gemm": 2}
    assert [caveat["code"] for caveat in answer["coverage"]["caveats"]] == ["ahead_left_out"]
    (row,) = node.rows("overview", "--fleet", "--since", "1h")
    assert (row["wall_ns"], row["busy_ns"]) == (MINUTE + 1000, 2000)
    answer = node.json("overview", "--fleet")
    assert [row["wall_ns"] for row in answer["rows"]] == [MINUTE + 1000]
    assert "later than they arrived" in warnings(answer)


def test_a_killed_node_is_named_until_it_is_back(new_node):
    asker, victim = new_node("asker"), new_node("victim", clickhouse_interval="1s")
    with Source(victim, job="running").flush(launches(0)):
        wait_sent(victim)
        victim.kill()

    def missing(*filters):
        return asker.json("query", "--fleet", *filters)["coverage"]["missing_nodes"]

    assert wait_for(lambda: time.sleep(1) or missing(), "the node to be missed") == ["victim"]
    assert missing("--until", "1h") == []
    answer = asker.json("status", "--fleet")
    assert [(row["job"], row["state"]) for row in answer["rows"]] == [("running", "unknown")]
    assert "stopped reporting" in warnings(answer) and "victim" in warnings(answer)
    assert "victim" in asker.ctl("query", "--fleet", "--format", "csv").stderr
    wait_sent(victim.start())
    assert missing() == []


def test_the_fleet_has_each_sources_versions_and_warnings(new_node):
    node = new_node()
    with Source(node) as source:
        versions = common.Versions(cupti_api=130001, driver_cuda=13000)
        source.send(launches(0), versions=versions, goodbye=True).wait_stored()
    wait_sent(node)
    (row,) = node.rows("status", "--fleet")
    assert (row["cupti_version"], row["driver_version"]) == ("13.0.1", "13.0")
    assert ["device buffers" in warning for warning in row["warnings"]] == [True]


def test_nodes_are_judged_by_their_reports(engine, new_node):
    asker, now = new_node("asker"), time.time_ns()
    wait_sent(asker)
    ago = [
        ("late", 0, 2 * HOUR, 0),
        ("stopped", HOUR, HOUR, 1),
        ("reinstalled", HOUR, HOUR, 1),
        ("reinstalled", 0, 0, 0),
        ("retired", 30 * DAY, 30 * DAY, 0),
        *((f"rack{i}", HOUR, HOUR, 0) for i in range(9)),
    ]
    values = (
        f"({key}, '{name}', {now - seen}, {now - complete}, {MINUTE}, {stopped})"
        for key, (name, seen, complete, stopped) in enumerate(ago)
    )
    columns = "node, name, seen_ns, complete_ns, interval_ns, stopped"
    engine[0].execute(f"INSERT INTO kprof.nodes ({columns}) VALUES {', '.join(values)}")

    answer = asker.json("query", "--fleet", "--since", "10m")
    coverage = answer["coverage"]
    assert (coverage["nodes"], coverage["late_nodes"]) == (13, ["late"])
    codes = [(caveat["code"], caveat["count"]) for caveat in coverage["caveats"]]
    assert codes[-2:] == [("nodes_late", 1), ("nodes_missing", 10)]
    assert coverage["missing_nodes"] == [*(f"rack{i}" for i in range(9)), "stopped"]
    assert "rack7 and 2 more." in warnings(answer) and "lacking: late." in warnings(answer)
    coverage = asker.json("query", "--fleet", "--since", "29d", "--until", "90m")["coverage"]
    assert (coverage["late_nodes"], coverage["missing_nodes"]) == (["late"], ["retired"])


@on_shards
def test_what_expired_unsent_is_shown_and_its_minutes_are_not_trusted(engine, new_node):
    """The node cannot send for as long as its credentials are missing."""
    asker = new_node("asker")
    credentials = asker.folder / "credentials"
    node = new_node("cut off", clickhouse_credentials=credentials)
    store(node, launches(0, 1, 2), job="lost")
    expire(node, "hours")
    store(node, launches(60, 61, 62), job="coarse")
    expire(node, "minutes")
    store(asker, launches(60, 61, 120), job="fine")
    credentials.write_text("default:\n")
    for daemon in (node, asker):
        wait_sent(daemon)

    answer = asker.json("query", "--fleet", "--by", "job")
    assert (counts(answer, "job"), answer["coverage"]["unsent"]) == ({"coarse": 3, "fine": 3}, 3)
    assert warnings(answer) == (
        "Up to 3 records from 2026-03-01T03:00:00Z to 2026-03-01T04:00:00Z expired before they "
        "could be sent to the fleet, on cut off."
    )
    answer = asker.json("query", "--fleet", "--by", "minute", "--since", "2026-03-01 04:01:00")
    assert counts(answer, "minute") == {None: 5, "2026-03-01T05:00:00.000000000Z": 1}
    assert answer["coverage"]["unsent"] == 0
    assert "only by the hour" in warnings(answer) and "widened" in warnings(answer)
    answer = asker.json("query", "--fleet", "--job", "fine", "--since", "2026-03-01 04:01:00")
    assert (counts(answer), warnings(answer)) == ({"gemm": 2}, "")


def test_what_expired_in_the_fleet_is_neither_zero_nor_idle(engine, new_node):
    node = new_node()
    days = 40 * 24 * 60
    store(node, launches(-days, 0, 1, 2), imported=True)
    wait_sent(node)
    node.stop()

    def drop(hourly, length_ns, time_ns):
        """What `fleet expire` does once that partition is old."""
        partition, cause = time_ns // length_ns, "hours" if hourly else "minutes"
        engine[0].execute(
            f"INSERT INTO kprof.holes VALUES (0, '{cause}', {partition}, 0,"
            f" {partition * length_ns}, {(partition + 1) * length_ns}, 0)"
        )
        database = "kprof_shard" if len(engine) > 1 else "kprof"
        for server in engine:
            for table in ("rollups", "busy", "periods"):
                server.execute(
                    f"ALTER TABLE {database}.{table} DROP PARTITION ({hourly}, {partition})"
                )

    def answer(*arguments):
        place = ["--clickhouse", engine[0].url, "--format", "json"]
        return json.loads(kprofctl(*arguments, *place).stdout)

    drop(0, DAY, EPOCH)
    drop(1, 32 * DAY, EPOCH - 40 * DAY)
    edge = answer("query", "--since", "2026-03-01 03:01:00")
    assert counts(edge) == {"gemm": 3} and "widened" in warnings(edge)
    old = answer("query", "--until", "2026-02-01")
    assert counts(old) == {} and "have expired" in warnings(old)
    (row,) = answer("overview")["rows"]
    assert (row["busy_ns"], row["wall_ns"]) == (3000, 2 * MINUTE + 1000)


def test_a_running_program_is_idle_only_as_far_as_the_fleet_knows(new_node):
    node, start = new_node(), time.time_ns() - 10 * MINUTE
    with Source(node).flush([{"start": start, "duration": 7, "device": 0}]):
        wait_sent(node)

        def repeated_answer():
            """On a busy machine, a round that wait_sent began may still change it."""
            rows = node.rows("overview", "--fleet")
            return node.rows("overview", "--fleet") == rows and rows

        first = wait_for(repeated_answer, "an answer that does not move with the clock")
    assert first[0]["busy_ns"] == 7
    assert 10 * MINUTE - 5 * SECOND <= first[0]["wall_ns"] <= time.time_ns() - start - 5 * SECOND


def test_repeated_and_cleared_rows_do_not_count(new_node):
    node = new_node()
    store(node, launches(0, name="secret"), job="secret")
    with Source(node) as source:
        for _ in range(3):
            source.flush(launches(0))
            wait_sent(node)
    assert counts(node.json("query", "--fleet")) == {"gemm": 3, "secret": 1}
    node.ctl("clear", "--job", "secret")
    wait_sent(node)
    for command in ("query", "overview", "status"):
        answer = node.json(command, "--fleet")
        assert (len(answer["rows"]), answer["coverage"]["sources"]) == (1, 1)
        assert "secret" not in str(answer["rows"])


def test_a_total_does_not_wrap_around(new_node):
    node = new_node()
    for _ in range(5):
        store(node, [{"kind": "range", "name": "ages", "start": EPOCH, "duration": 2**62}])
    wait_sent(node)
    answer = node.json("ranges", "--fleet")
    assert answer["rows"][0]["total_ns"] == 2**64 - 1 and "passed 2^64" in warnings(answer)


def test_more_names_than_a_statement_holds(new_node):
    node = new_node()
    names = [{"name": f"k{i}", "start": EPOCH, "duration": i} for i in range(4200)]
    store(node, [*names, *({**record, "kind": "range"} for record in names)])
    wait_sent(node)
    (row,) = node.rows("query", "--fleet", "--kernel", "k", "--by", "class")
    assert (row["count"], row["total_ns"], row["max_ns"]) == (4200, sum(range(4200)), 4199)
    rows = node.rows("query", "--fleet")
    assert {row["name"]: row["total_ns"] for row in rows} == {f"k{i}": i for i in range(4200)}
    assert "too many range names" in warnings(node.json("ranges", "--fleet", "--kernel", "k4199"))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_user_sees_only_their_own(engine, new_node):
    hers, his = new_node("n0"), new_node("n1")
    for uid, node, name in ((ALICE, hers, "secret"), (BOB, his, "secret_too")):
        with acting_as(uid):
            source = Source(node, job="shared", labels={"k": "v"}, program=f"of{uid}")
        losses = [{"cause": 0, "count": uid, "time_ns": EPOCH}]
        source.finish(launches(0, name=name), losses=losses)
        wait_sent(node)
    engine[0].execute(f"INSERT INTO kprof.holes VALUES (1, 'unsent', 1, {ALICE}, 0, {EPOCH}, 9)")

    def names(uid, **filters):
        replies = ask(uid, hers, filters, fleet=True, query={"by": ["kernel"]})
        return sorted(group.kernel.name for reply in replies for group in reply.groups)

    assert names(0) == ["secret", "secret_too"]
    assert (names(ALICE), names(BOB, user=ALICE)) == (["secret"], [])
    # That another has a kernel of exactly this name must not show either.
    assert names(BOB, kernel="secret") == names(BOB, label="k=v") == ["secret_too"]
    for command in ("query", "busy", "status"):
        replies = ask(BOB, hers, fleet=True, **{command: {}})
        assert f"of{ALICE}" not in str(replies)
        assert sum(len(r.groups) + len(r.busy) + len(r.sources) for r in replies) == 1
        coverage = replies[-1].coverage
        assert (coverage.sources, coverage.losses[0], coverage.fleet.unsent_records) == (1, BOB, 0)


@on_shards
def test_a_dead_shard_is_an_error(engine, new_node):
    node = new_node()
    store(node, launches(0))
    wait_sent(node)
    for shard, said in (
        (engine[1], f"is down: .*:{engine[1].tcp.number}"),
        (engine[0], "cannot reach"),
    ):
        shard.kill()
        try:
            for command in ("query", "overview", "status"):
                result = node.ctl(command, "--fleet", status=1)
                assert result.stdout == "" and re.search(said, result.stderr)
        finally:
            shard.start()
    assert counts(node.json("query", "--fleet")) == {"gemm": 1}


def test_a_profile_that_would_hide_missing_rows_is_refused(folder):
    server = Server(folder / "server")
    skipping = "<skip_unavailable_shards>1</skip_unavailable_shards>"
    breaking = "<read_overflow_mode>break</read_overflow_mode>"
    users = USERS.replace("<readonly>", f"{skipping}<readonly>")
    users = users.replace("<background_pool_size>", f"{breaking}<background_pool_size>")
    (server.folder / "users.xml").write_text(users)
    (folder / "credentials").write_text("reader:letmein\n")
    try:
        place = ["--clickhouse", server.start().init().url]
        assert "read_overflow_mode = break" in kprofctl("query", *place, status=1).stderr
        place += ["--clickhouse-credentials", folder / "credentials"]
        assert "skip_unavailable_shards = 1" in kprofctl("query", *place, status=1).stderr
    finally:
        server.kill()


def test_each_interval_of_the_fleet_has_its_busy_time_and_losses(new_node):
    node = new_node()
    report(node)
    wait_sent(node)
    assert_trend(node, "--fleet")
    assert "--range" in node.ctl("query", "--fleet", "--range", "decode", status=2).stderr
