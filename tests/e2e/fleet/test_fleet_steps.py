"""steps, idle and changes answer from the fleet as from the node, where they need no records."""

# Sanitizers: none

import json

from clickhouse import wait_sent
from ctl_data import GPU, INPUT, training
from engines import ENGINES, running
from harness import kprofctl
from nights import Fault, Night
from wire import store


def ask_directly(server, command):
    return json.loads(kprofctl("--clickhouse", server.url, "--format=json", command).stdout)


def verdicts(answer):
    return [(r["job"], r["cause"], r["rank"], r["time"], r["after_ns"]) for r in answer["rows"]]


def test_the_fleet_has_the_steps_and_the_causes_within_them(new_daemon, folder):
    with running(ENGINES[0], folder) as servers:
        daemon = new_daemon(clickhouse=servers[0].url, clickhouse_interval="1h").start()
        for rank in (0, 1):
            store(daemon, training(70), GPU, job="train", rank=rank, pid=rank + 1, imported=True)
        wait_sent(daemon)
        for flags in ([], ["--by", "minute"]):
            rows = daemon.rows("steps", *flags)
            assert rows and daemon.rows("--fleet", "steps", *flags) == rows
        assert "fleet cannot" in daemon.ctl("--fleet", "steps", "--list", status=2).stderr

        node, fleet = daemon.json("idle"), daemon.json("--fleet", "idle")
        assert fleet["summary"] == node["summary"]
        assert sum(row["idle_ns"] for row in fleet["rows"]) == node["summary"]["idle_ns"]
        assert (fleet["rows"][0]["cause"], fleet["rows"][0]["per_step_ns"]) == ("input", INPUT)
        assert "idle_from_steps" in [caveat["code"] for caveat in fleet["coverage"]["caveats"]]
        assert ask_directly(servers[0], "idle")["rows"] == fleet["rows"]
        daemon.stop()


def test_the_fleet_finds_and_explains_a_change(new_daemon, folder):
    kernels = {f"kernel_{letter}": 0.2 for letter in "abcde"}
    faults = {"hot": Fault("throttled", 30, 0.2, rank=1), "new": Fault("slow kernel", 35, 0.2)}
    with running(ENGINES[0], folder) as servers:
        daemon = new_daemon(clickhouse=servers[0].url, clickhouse_interval="1h").start()
        for job, fault in faults.items():
            Night(kernels, 1, minutes=60, faults=[fault]).store(daemon, job, imported=True)
        wait_sent(daemon)
        node = verdicts(daemon.json("changes"))
        assert [row[:3] for row in node] == [("hot", "gpu", 1), ("new", "kernel", None)]
        assert verdicts(daemon.json("--fleet", "changes")) == node
        assert verdicts(ask_directly(servers[0], "changes")) == node
        daemon.stop()
