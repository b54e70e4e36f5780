"""kprofctl steps shows how long a step takes, each step, and the trend."""

# Sanitizers: address

import csv

import folding
import pytest
from ctl_data import COMMUNICATION, COMPUTE, COPY, GPU, IDLE, INPUT, MS, STEP, training
from wire import EPOCH, SECOND, store

PARTS = ["compute_ns", "exposed_communication_ns", "exposed_copy_ns", "idle_ns"]


def codes(answer):
    return {caveat["code"]: caveat["count"] for caveat in answer["coverage"]["caveats"]}


def test_a_row_is_a_process_whose_parts_add_up_to_its_step(daemon):
    for rank in (1, 0):
        records = training(20, loader=lambda step, rank=rank: INPUT + rank * step * 7)
        store(daemon, records, GPU, job="train", rank=rank, pid=10 + rank, imported=True)
    first, second = daemon.rows("steps", "--exact")
    assert (first["job"], first["rank"], first["pid"], first["gpu"]) == ("train", 0, 10, 0)
    assert first["found_by"] == "kernels" and first["steps"] in (19, 20)
    assert first["avg_ns"] == first["p50_ns"] == first["p99_ns"] == STEP
    assert [first[part] for part in PARTS] == [COMPUTE, COMMUNICATION, COPY, IDLE]
    assert sum(second[part] for part in PARTS) == second["avg_ns"] > STEP

    lines = daemon.ctl("steps", env=daemon.env(COLUMNS=80)).stdout.splitlines()
    assert lines[0] == "A step takes 1.00s: 60% compute, 3% communication, 1% copies, 36% idle."
    assert len(lines) <= 10 and max(map(len, lines)) <= 80
    rows = list(csv.DictReader(daemon.ctl("steps", "--format", "csv").stdout.splitlines()))
    assert [int(row["avg_ns"]) for row in rows] == [first["avg_ns"], second["avg_ns"]]


def test_the_list_is_in_order_of_time_and_can_put_the_slowest_first(daemon):
    extra = {7: 90 * MS, 12: 200 * MS}
    store(daemon, training(20, loader=lambda step: INPUT + extra.get(step, 0)), GPU, imported=True)
    rows = daemon.rows("steps", "--list")
    assert len(rows) == daemon.rows("steps")[0]["steps"]
    assert [row["start"] for row in rows] == sorted({row["start"] for row in rows})
    assert all(sum(row[part] for part in PARTS) == row["duration_ns"] for row in rows)
    for column in ("duration", "avg_ns", "IDLE", "idle_input"):
        slowest = daemon.rows("steps", "--list", "--sort", column, "--limit", 3)
        assert [row["duration_ns"] - STEP for row in slowest] == [200 * MS, 90 * MS, 0]


def test_the_trend_outlives_the_records(daemon):
    records = training(100, loader=lambda step: INPUT if step <= 60 else INPUT + 250 * MS)
    store(daemon, records, GPU, imported=True)
    minutes = daemon.rows("steps", "--by", "minute")
    assert [row["minute"][11:16] for row in minutes] == ["03:00", "03:01"]
    assert [row["avg_ns"] for row in minutes] == pytest.approx([STEP, STEP + 250 * MS], rel=0.01)
    (hour,) = daemon.rows("steps", "--by", "hour")
    assert hour["steps"] == sum(row["steps"] for row in minutes)
    assert daemon.rows("steps", "--by", "minute", "--sort", "avg") == minutes[::-1]
    folding.expire(daemon, "records")
    assert daemon.rows("steps", "--by", "minute") == minutes
    assert list(codes(daemon.json("steps", "--list"))) == ["records_gone"]
    assert daemon.ctl("steps", "--exact").stdout.startswith("The single steps are no longer kept")


def test_it_says_where_there_is_no_steady_step(daemon):
    once = [{"name": f"k{i}", "start": EPOCH + i * SECOND, "duration": MS} for i in range(9)]
    store(daemon, [{**record, "device": 0} for record in once], GPU, job="once", imported=True)
    assert daemon.ctl("steps").stdout.startswith("There is no steady step")
    answer = daemon.json("steps")
    assert answer["rows"] == [] and codes(answer) == {"no_steady_step": 1}
    store(daemon, training(9), GPU, job="train", imported=True)
    answer = daemon.json("steps")
    assert [row["job"] for row in answer["rows"]] == ["train"]
    assert codes(answer) == {"no_steady_step": 1}
    assert "nothing matches" in daemon.ctl("steps", "--job", "other").stderr
    filtered = daemon.json("steps", "--job", "train", "--kernel", "embed")
    assert filtered["rows"] == answer["rows"] and list(codes(filtered)) == ["filter_ignored"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "rank"], "minute, hour or user"),
        (["--list", "--by", "hour"], "cannot take --by"),
        (["--sort", "speed"], "no column 'speed'"),
    ],
)
def test_wrong_flags_are_explained(daemon, flags, message):
    assert message in daemon.ctl("steps", *flags, status=2).stderr
