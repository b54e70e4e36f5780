"""Records that a wrong clock stamped in the future, and windows that end now."""

# Sanitizers: address

import time

import pytest
from folding import fold
from wire import EPOCH, MINUTE, SECOND, Source, store

YEAR_2100 = 4102444800 * SECOND
STEP = SECOND // 2


def kernel(start):
    return {"name": "gemm", "start": start, "duration": STEP // 2, "device": 0}


def steady(first):
    """Their wall time is WALL."""
    return [kernel(first + step * STEP) for step in range(100)]


WALL = 99 * STEP + STEP // 2


def codes(answer):
    return [caveat["code"] for caveat in answer["coverage"]["caveats"]]


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("ahead", [20 * SECOND, 10 * MINUTE, None])
def test_a_record_from_the_future_stretches_nothing_and_flags_nobody(daemon, ahead, folded):
    now = time.time_ns()
    stray = kernel(now + ahead if ahead else YEAR_2100)
    for rank in range(4):
        records = steady(now - 51 * SECOND) + [stray] * (rank == 2)
        store(daemon, records, [{"ordinal": 0, "uuid": f"GPU-{rank}"}], job="j", rank=rank)
    if folded:
        fold(daemon)

    for window, expected in (
        (["--since", "1h"], ["ahead_left_out"]),
        ([], ["ahead", "busy_ahead"]),
    ):
        for by in ([], ["--by", "gpu"]):
            answer = daemon.json("overview", *window, *by)
            times = [(row["wall_ns"], row["busy_ns"]) for row in answer["rows"]]
            assert times == [(WALL, 50 * STEP)] * 4
            assert codes(answer) == expected
        ranks = daemon.rows("stragglers", *window)
        assert [row["slowdown"] for row in ranks] == [pytest.approx(1, abs=0.001)] * 4


def test_a_relative_window_ends_now_in_every_command(daemon):
    now = time.time_ns()
    store(daemon, [kernel(EPOCH), kernel(now - MINUTE), kernel(YEAR_2100)], job="wrong")
    store(daemon, [kernel(now - MINUTE)], job="right")

    def count(*flags):
        answer = daemon.json("query", "--job", "wrong", *flags)
        return answer["rows"][0]["count"], codes(answer)

    assert count("--since", "1h") == (1, ["ahead_left_out"])
    assert count("--since", time.strftime("%T", time.gmtime(now // SECOND - 99)))[0] == 1
    assert count("--since", "1h", "--until", "2101-01-01") == (2, ["ahead"])
    assert count("--until", "30s") == (2, [])
    assert count() == (3, ["ahead"])
    assert codes(daemon.json("query", "--job", "right", "--since", "1h")) == []
    assert "as late as 2100-01-01T" in daemon.ctl("query", "--since", "1h").stdout
    assert len(daemon.rows("trace", "--since", "1h")) == 2
    for flags in (
        ["--since", "1h", "--base", "job=right", "--new", "job=wrong"],
        ["--base", "job=right", "--new", "job=wrong,since=1h"],
    ):
        assert [row["new_count"] for row in daemon.rows("diff", *flags)] == [1]
    # A backdated record counts like any other.
    (row,) = daemon.rows("overview", "--job", "wrong")
    assert row["wall_ns"] == now - MINUTE + STEP // 2 - EPOCH


def test_a_running_programs_wall_time_ends_with_its_peers(daemon):
    records = steady(time.time_ns() - 2 * MINUTE)
    with Source(daemon, rank=0).flush(records), Source(daemon, rank=1) as wrong:
        wrong.flush([*records, kernel(YEAR_2100)])
        right, stray = (row["wall_ns"] for row in daemon.rows("overview", "--since", "1h"))
    assert stray == pytest.approx(right, abs=SECOND)


def test_losses_of_this_minute_lie_within_a_window_that_ends_now(daemon):
    now = time.time_ns()
    Source(daemon).finish([kernel(now - SECOND)], losses=[{"time_ns": now, "cause": 0, "count": 3}])
    answer = daemon.json("query", "--since", "1h")
    assert (answer["coverage"]["dropped"], codes(answer)) == (3, [])


@pytest.mark.parametrize(("text", "likely"), [("30", "30s or 30m"), ("20260601", "2026-06-01")])
def test_an_unlikely_number_keeps_its_meaning_and_gets_a_warning(daemon, text, likely):
    store(daemon, [kernel(EPOCH)])
    result = daemon.ctl("query", "--since", text)
    assert "gemm" in result.stdout
    assert f"--since {text} is read as Unix seconds, which is 1970-" in result.stderr
    assert f"did you mean {likely}?" in result.stderr
    assert daemon.ctl("query", "--since", EPOCH // SECOND).stderr == ""


@pytest.mark.parametrize("folded", [False, True])
def test_a_record_from_1970_stretches_only_a_window_that_holds_it(daemon, folded):
    now = time.time_ns()
    for rank in range(4):
        records = [kernel(5)] * (rank == 2) + steady(now - 51 * SECOND)
        store(daemon, records, job="j", rank=rank)
    if folded:
        fold(daemon)
    for since in ("1h", "30d"):
        answer = daemon.json("overview", "--since", since)
        assert [(row["wall_ns"], row["busy_ns"]) for row in answer["rows"]] == [
            (WALL, 50 * STEP)
        ] * 4
        assert codes(answer) == []
    ranks = daemon.rows("stragglers", "--since", "1h")
    assert [row["slowdown"] for row in ranks] == [pytest.approx(1, abs=0.001)] * 4
    assert codes(daemon.json("overview")) == codes(daemon.json("stragglers")) == ["busy_behind"]
