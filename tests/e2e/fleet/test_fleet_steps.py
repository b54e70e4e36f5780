"""steps and idle answer from the fleet as from the node, as far as they need no records."""

# Sanitizers: none

from clickhouse import wait_sent
from ctl_data import GPU, INPUT, training
from engines import ENGINES, running
from wire import store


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
        daemon.stop()
