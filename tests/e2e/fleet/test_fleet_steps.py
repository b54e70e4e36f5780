"""steps, idle and changes answer from the fleet as from the node, where they need no records."""

# Sanitizers: none

import json
import shlex

import pytest
from clickhouse import wait_sent
from ctl_data import GPU, INPUT, training
from engines import ENGINES, running
from harness import kprofctl
from nights import Fault, Night
from wire import store


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    with running(ENGINES[0], tmp_path_factory.mktemp("shards")) as started:
        yield started


@pytest.fixture
def servers(shards):
    for shard in shards:
        shard.empty("kprof_shard")
    return shards


def ask_directly(server, command):
    return json.loads(kprofctl("--clickhouse", server.url, "--format=json", command).stdout)


def verdicts(answer):
    return [(r["job"], r["cause"], r["rank"], r["time"], r["after_ns"]) for r in answer["rows"]]


def test_the_fleet_has_the_steps_and_the_causes_within_them(servers, new_daemon):
    daemon = new_daemon(clickhouse=servers[0].url, clickhouse_interval="1h").start()
    for rank in (0, 1):
        store(daemon, training(70), GPU, job="train", rank=rank, pid=rank + 1, imported=True)
    wait_sent(daemon)
    for flags in ([], ["--by", "minute"]):
        rows = daemon.rows("steps", *flags)
        assert rows and daemon.rows("--fleet", "steps", *flags) == rows
    assert "run this on the node" in daemon.ctl("--fleet", "steps", "--list", status=2).stderr

    node, fleet = daemon.json("idle"), daemon.json("--fleet", "idle")
    assert fleet["summary"] == node["summary"]
    assert sum(row["idle_ns"] for row in fleet["rows"]) == node["summary"]["idle_ns"]
    assert (fleet["rows"][0]["cause"], fleet["rows"][0]["per_step_ns"]) == ("input", INPUT)
    assert "idle_from_steps" in [caveat["code"] for caveat in fleet["coverage"]["caveats"]]
    assert ask_directly(servers[0], "idle")["rows"] == fleet["rows"]
    daemon.stop()


def test_the_fleet_finds_and_explains_a_change(servers, new_daemon):
    kernels = {f"kernel_{letter}": 0.2 for letter in "abcde"}
    faults = {"hot": Fault("throttled", 30, 0.2, rank=1), "new": Fault("slow kernel", 35, 0.2)}
    daemon = new_daemon(clickhouse=servers[0].url, clickhouse_interval="1h").start()
    for job, fault in faults.items():
        Night(kernels, 1, minutes=60, faults=[fault]).store(daemon, job, imported=True)
    wait_sent(daemon)
    node = verdicts(daemon.json("changes"))
    assert [row[:3] for row in node] == [("hot", "gpu", 1), ("new", "kernel", None)]
    assert verdicts(daemon.json("--fleet", "changes")) == node
    assert verdicts(ask_directly(servers[0], "changes")) == node
    daemon.stop()


def test_the_fleet_lists_and_explains_jobs_that_span_nodes(servers, new_daemon):
    nodes = [
        new_daemon(clickhouse=servers[0].url, clickhouse_interval="1h", node_name=name).start()
        for name in ("n0", "n1")
    ]
    for rank, node in enumerate(nodes):
        hello = {"job": "train", "rank": rank, "host": f"n{rank}", "imported": True}
        store(node, training(70), GPU, **hello)
    kernels = {f"kernel_{letter}": 0.2 for letter in "abcde"}
    night = Night(kernels, 1, minutes=60, faults=[Fault("slow kernel", 30, 0.6)])
    night.store(nodes[0], "night", imported=True)
    wait_sent(*nodes)

    rows = {row["job"]: row for row in nodes[1].rows("--fleet", "jobs", "--findings")}
    assert (rows["train"]["hosts"], rows["train"]["gpus"]) == (2, 2)
    assert rows["train"]["gpu_ns"] == 2 * nodes[1].rows("jobs")[0]["gpu_ns"]
    assert (rows["train"]["finding"], rows["night"]["finding"]) == ("input", "change")
    assert rows["train"]["lost_ns"] == pytest.approx(2 * 69 * INPUT, abs=2 * INPUT)
    of_node = nodes[0].rows("explain", "--job", "night")[0]
    assert rows["night"]["lost_ns"] == of_node["lost_ns"]

    direct = ["--clickhouse", servers[0].url, "--format=json"]
    answer = json.loads(kprofctl(*direct, "explain", "--job", "train").stdout)
    assert answer["coverage"]["sources"] == 2
    assert "fleet_widened" not in [caveat["code"] for caveat in answer["coverage"]["caveats"]]
    more = kprofctl(*shlex.split(answer["rows"][0]["command"])[1:]).stdout
    assert "waiting for input" in more
    for node in nodes:
        node.stop()
