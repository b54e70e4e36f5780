"""NVTX's payload extension, used through NVIDIA's own headers."""

# Sanitizers: address

import shutil

import pytest
from client import counts, coverage, only, warnings
from harness import LIBKPROF, PROGRAMS, SANITIZE, run

USER = PROGRAMS / "nvtx_payload_user"
FIRST_STATIC_ID, FIRST_DYNAMIC_ID = 1 << 24, 1 << 32

pytestmark = pytest.mark.skipif(not USER.exists(), reason="NVTX's headers come with CUDA's toolkit")


def use(daemon, scenario, program=USER, **settings):
    env = daemon.env(**{"NVTX_INJECTION64_PATH": LIBKPROF} | settings)
    return run(program, scenario, env=env).stdout


def check_ranges(daemon):
    records = daemon.rows("trace", "--kind", "range")
    assert [(row["category"], row["name"], row["depth"]) for row in records] == [
        ("payloads", "plain", 0),
        ("payloads", "pushed", 1),
        ("payloads", "renamed by its pop", 2),
        ("payloads", "marked", 3),
        ("payloads", "started", None),
        ("payloads", "renamed by its end", None),
        ("nvtx", "default", None),
    ]
    assert sum(row["self_ns"] for row in records[:4]) == records[0]["duration_ns"]
    assert coverage(daemon, "--kind", "range")["invalid"] == 0


def test_payload_forms_pair_with_plain_ones(daemon):
    assert use(daemon, "ranges") == "0 1 2 2 1 0 1\n"
    check_ranges(daemon)


def test_depths_and_enabled_domains_stay_while_ranges_are_not_recorded(daemon):
    assert use(daemon, "ranges", KPROF_TRACE="gpu") == "0 1 2 2 1 0 1\n"
    assert counts(daemon, "--kind", "range") == {}


def test_a_message_is_found_in_each_layout_and_never_read_past_its_payload(daemon):
    use(daemon, "messages")
    names = ["aligned", "packed", "fixed", "cut", "uncounted", "last"]
    records = daemon.rows("trace", "--kind", "range")
    assert [row["name"] for row in records] == names + ["(unnamed)"] * 5


def test_chosen_ids_are_kept_and_generated_ones_differ(daemon):
    chosen, generated = (list(map(int, line.split())) for line in use(daemon, "ids").splitlines())
    assert chosen == [FIRST_STATIC_ID + 7, FIRST_STATIC_ID + 8, FIRST_STATIC_ID + 9]
    assert len(set(generated)) == 3 and min(generated) >= FIRST_DYNAMIC_ID


def test_counters_are_ignored_and_deferred_events_are_reported_as_missing(daemon):
    use(daemon, "unsupported")
    assert counts(daemon, "--kind", "range") == {"marked": 1}
    assert "deferred events" in warnings(daemon, "--kind", "range")


def test_an_unknown_version_is_left_alone_and_reported(daemon):
    assert use(daemon, "ranges", PROGRAMS / "nvtx_future_user") == "0 -2 -2 -2 0 -2 1\n"
    assert counts(daemon, "--kind", "range") == {"plain": 1}
    assert "unknown version of NVTX's payload" in warnings(daemon, "--kind", "range")


if not SANITIZE:  # whose library has to be loaded first

    def test_an_injected_second_copy_passes_payloads_to_the_first(daemon, folder):
        copy = shutil.copy(LIBKPROF, folder / "other.so")
        use(daemon, "ranges", LD_PRELOAD=LIBKPROF, NVTX_INJECTION64_PATH=copy)
        check_ranges(daemon)
        only(daemon.rows("status"))
