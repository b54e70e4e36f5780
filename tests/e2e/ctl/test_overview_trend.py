"""`kprofctl overview --by minute|hour`, and the losses of each interval."""

# Sanitizers: address

import pytest
from folding import expire, fold
from trend import assert_trend, report
from wire import EPOCH, HOUR, SECOND


@pytest.mark.parametrize("folded", [False, True])
def test_each_interval_has_its_own_busy_time_and_losses(daemon, folded):
    report(daemon)
    if folded:
        fold(daemon)
    assert_trend(daemon)
    gemm = daemon.rows("overview", "--by", "minute", "--kernel", "gemm")
    assert [row["busy_ns"] // SECOND for row in gemm] == [30, 5, 0, 7, 2]
    since = daemon.rows("overview", "--by", "minute", "--since", (EPOCH + HOUR) // SECOND - 58)
    assert [row["busy_ns"] // SECOND for row in since] == [6, 0, 7, 2]
    assert daemon.json("overview")["coverage"]["loss_series"] is None


def test_the_trend_outlives_the_records_and_then_falls_back_to_hours(daemon):
    report(daemon)
    expire(daemon, "records")
    assert_trend(daemon)
    expire(daemon, "minutes")
    answer = daemon.json("overview", "--by", "minute")
    rows = [(row["minute"], row["busy_ns"] // SECOND, row["dropped"]) for row in answer["rows"]]
    assert rows == [(None, 38, 0), (None, 9, 12)]
    assert "minutes_gone" in [caveat["code"] for caveat in answer["coverage"]["caveats"]]
