"""The commands that answer about a job treat the shared flags and filters alike."""

# Sanitizers: address

import pytest
from nights import Fault, Night

OF_ALL_WORK = ["explain", "jobs", "steps", "changes", "collectives", "hang"]
WITH_ROWS = ["query", "overview", "idle", "series", "steps", "stragglers", "explain"]


@pytest.fixture
def node(daemon):
    kernels = {"sgemm_nn": 0.5, "softmax": 0.3, "adam_step": 0.2}
    night = Night(kernels, 1, minutes=30, ranks=3, faults=[Fault("throttled", 15, 0.4, rank=1)])
    night.store(daemon, "job", imported=True)
    return daemon


def test_a_filter_that_cannot_apply_changes_nothing_and_is_told_of(node):
    assert node.rows("changes")[0]["cause"] == "gpu"
    for command in OF_ALL_WORK:
        filtered = node.json(command, "--job=job", "--kernel=softmax")
        assert filtered["rows"] == node.rows(command, "--job=job"), command
        codes = [caveat["code"] for caveat in filtered["coverage"]["caveats"]]
        assert codes.count("filter_ignored") == 1, command


def test_limit_keeps_the_first_rows_and_a_table_counts_the_rest(node):
    for command in WITH_ROWS:
        rows = node.rows(command)
        assert len(rows) > 1 and node.rows(command, "--limit=1") == rows[:1], command
        assert f"Not shown: {len(rows) - 1} " in node.ctl(command, "--limit=1").stdout, command


def test_a_job_that_is_not_there_gets_one_hint(node):
    for command in {*OF_ALL_WORK, *WITH_ROWS}:
        assert node.ctl(command, "--job=other").stderr.count("nothing matches") == 1, command
    assert not node.ctl("changes", "--job=job").stderr
