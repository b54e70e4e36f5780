"""Real traces and nvcc's own names, through the stand-in, the injection and a running daemon."""

import functools
import re

import pytest
from expected import JSON_TRACES, assert_matches, read_expected, trace_files
from harness import ROOT, cmake_setting, run, wait_for
from kineto import read_steps
from standin import RELEASES, step, traced

each_trace = pytest.mark.parametrize("name", JSON_TRACES)
cached_steps = functools.cache(read_steps)


def program_environment(daemon, name):
    """The traces take turns among CUPTI's releases."""
    release = RELEASES[JSON_TRACES.index(name) % len(RELEASES)]
    return traced(daemon.env(), release, STANDIN_DEVICES=8)


def play(player, daemon, traces, name):
    for file in trace_files(traces, name):
        player.run("init", *cached_steps(file), env=program_environment(daemon, name))


def stored(daemon, *flags):
    return sum(row["count"] for row in daemon.rows("query", *flags))


def assert_whole_answer(daemon, expected, *flags):
    """A program does not wait long at exit, so a busy daemon can still be storing."""
    launches = sum(kernel["count"] for kernel in expected.values())
    wait_for(lambda: stored(daemon, *flags) >= launches, "all kernels")
    answer = daemon.json("query", *flags)
    assert_matches(answer["rows"], expected, exact="--exact" in flags)
    assert (answer["coverage"]["dropped"], answer["coverage"]["invalid"]) == (0, 0)


@each_trace
def test_a_played_trace_gives_the_known_results(player, daemon, traces, name):
    play(player, daemon, traces, name)
    expected = read_expected(traces, name)
    assert_whole_answer(daemon, expected)
    assert_whole_answer(daemon, expected, "--exact")
    for kind in "memcpy", "memset":
        steps = [line for file in trace_files(traces, name) for line in cached_steps(file)]
        assert stored(daemon, "--kind", kind) == sum(line.startswith(kind) for line in steps)


def test_rollups_alone_give_the_same_results(player, new_daemon, traces):
    """One daemon for all traces, so that there is one wait for their records to expire."""
    daemon = new_daemon(keep_records="1s").start()
    for name in JSON_TRACES:
        for file in trace_files(traces, name):
            env = {**program_environment(daemon, name), "KPROF_JOB": name}
            player.run("init", *cached_steps(file), env=env)
    wait_for(lambda: not daemon.rows("trace", "--limit", 1), "the records to expire", timeout=90)
    for name in JSON_TRACES:
        assert_whole_answer(daemon, read_expected(traces, name), "--job", name)


@each_trace
def test_killing_the_daemon_half_way_changes_nothing(player, daemon, traces, name):
    """Of the four quarters, one is stored, one is in flight, and one is made with no daemon."""
    programs, first_kernels = [], 0
    for file in trace_files(traces, name):
        steps = cached_steps(file)
        quarters = [steps[len(steps) * i // 4 : len(steps) * (i + 1) // 4] for i in range(4)]
        first_kernels += sum(line.startswith("kernel") for line in quarters[0])
        script = [line for part in quarters for line in (*part, "print text=played", "wait")]
        programs.append(player.start("init", *script, env=program_environment(daemon, name)))

    def play_a_quarter():
        for program in programs:
            program.proceed()
            program.expect("played")

    for program in programs:
        program.expect("played")
    wait_for(lambda: stored(daemon) == first_kernels, "the first quarter")
    play_a_quarter()
    daemon.kill()
    play_a_quarter()
    daemon.start()
    play_a_quarter()
    for program in programs:
        program.finish()

    expected = read_expected(traces, name)
    assert_whole_answer(daemon, expected)
    assert_whole_answer(daemon, expected, "--exact")


def test_names_that_nvcc_mangled_come_out_as_their_source_spells_them(player, daemon, folder):
    source, ptx = ROOT / "tests/standin/names.cu", folder / "names.ptx"
    run(cmake_setting("KPROF_NVCC"), "-std=c++17", "-ptx", source, "-o", ptx)
    mangled = re.findall(r"\.entry (\w+)", ptx.read_text())
    spelled = re.findall(r"^// Spelled: (.*)$", source.read_text(), re.M)
    assert sum(name.startswith("_Z") for name in mangled) == len(spelled) - 1

    player.run(*(step("kernel", name=name, count=3) for name in mangled), env=traced(daemon.env()))
    assert {row["name"]: row["count"] for row in daemon.rows("query")} == dict.fromkeys(spelled, 3)
