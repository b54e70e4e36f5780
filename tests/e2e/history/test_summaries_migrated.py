"""A store that release 0.1.0 wrote gets summaries, which give its answers."""

# Sanitizers: none

import pytest
from test_summaries import KERNELS, answer, assert_equal, copy_of, count, fill, wait_summarized
from versions import NEW, OLD


@pytest.mark.slow
def test_a_store_of_the_first_release_is_summarized_in_the_background(daemon_of):
    daemon = daemon_of(OLD).start()
    fill(daemon)
    daemon.stop()
    before = answer(daemon.db)
    daemon.restart_as(NEW)
    wait_summarized(daemon)
    assert count(before) == KERNELS
    assert_equal(answer(copy_of(daemon.db, "bare.db", "DELETE FROM rollups")), before)
