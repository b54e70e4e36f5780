"""Each warning of an answer also comes as a code, a count and a window."""

# Sanitizers: address

import re

from harness import ROOT
from wire import EPOCH, MINUTE, SECOND, Control, Source, common, control

KERNEL = [{"start": EPOCH, "duration": 1}]
MERGED_LOSSES = "records were lost, and their count for a part of this time is not exact"


def gap(state, start, end, **more):
    return [
        {"state": state, "time_ns": EPOCH + start, **more},
        {"state": common.STATE_TRACING, "time_ns": EPOCH + end},
    ]


def caveats(daemon, *words):
    """Returns (code, count, from, to) of each, having checked the texts against the warnings."""
    coverage = daemon.json(*words)["coverage"]
    assert [caveat["text"] for caveat in coverage["caveats"]] == coverage["warnings"]
    return [tuple(c[key] for key in ("code", "count", "from", "to")) for c in coverage["caveats"]]


def test_a_whole_answer_has_no_caveats(daemon):
    Source(daemon).finish(KERNEL)
    assert len(daemon.rows("query")) == 1
    assert caveats(daemon, "query") == []


def test_gaps_have_a_code_a_count_and_exact_times(daemon):
    paused = common.STATE_PAUSED
    states = gap(paused, SECOND + 7, 3 * SECOND) + gap(paused, MINUTE, MINUTE + 9)
    Source(daemon, job="a", rank=0).finish(KERNEL, states=states)
    pause = ("gap_paused", 2, "2026-03-01T03:00:01.000000007Z", "2026-03-01T03:01:00.000000009Z")
    assert caveats(daemon, "query") == [pause]
    assert caveats(daemon, "diff", "--base", "job=a", "--new", "job=a")[:2] == [pause, pause]
    # This command asks twice, and adds a caveat of its own.
    assert caveats(daemon, "stragglers") == [pause, ("no_peer", None, None, None)]
    with Control(daemon) as connection:
        sent = connection.ask(query={})[-1].coverage
    assert [caveat.text for caveat in sent.caveats] == list(sent.warnings) != []


def test_a_caveat_has_only_the_figures_that_its_sentence_states(daemon):
    Source(daemon).finish([{"start": EPOCH + i, "duration": 1} for i in range(3)])
    assert caveats(daemon, "query", "--by", "range") == [("no_launch", 3, None, None)]


def test_uncounted_losses_are_told_by_their_code(daemon):
    states = gap(common.STATE_PARTIAL, SECOND, 2 * SECOND, reason=MERGED_LOSSES)
    Source(daemon, job="lost").finish(KERNEL, states=states)
    states = gap(common.STATE_PARTIAL, SECOND, 2 * SECOND, reason=f"not so: {MERGED_LOSSES}")
    Source(daemon, job="quoted").finish(KERNEL, states=states)
    for job, code in (("lost", "gap_merged_losses"), ("quoted", "gap_partial")):
        assert [caveat[0] for caveat in caveats(daemon, "query", "--job", job)] == [code]
        said = daemon.ctl("query", "--job", job).stdout
        assert ("an unknown number of records lost" in said) == (job == "lost")


def test_a_state_comes_as_a_code_beside_its_name(daemon):
    Source(daemon).finish(KERNEL)
    with Source(daemon) as source, Control(daemon) as connection:
        source.flush(KERNEL, states=[{"state": common.STATE_PAUSED, "time_ns": EPOCH + SECOND}])
        sources = [source for reply in connection.ask(status={}) for source in reply.sources]
    assert [(source.state, source.state_code) for source in sources] == [
        ("finished", control.SOURCE_FINISHED),
        ("paused", control.SOURCE_PAUSED),
    ]


def test_each_row_of_the_tables_has_its_own_code_and_known_placeholders():
    text = "".join(path.read_text() for path in (ROOT / "daemon").rglob("caveats.def"))
    codes = re.findall(r'^CAVEAT\(\w+, "(\w+)"', text, re.M)
    assert len(set(codes)) == text.count("CAVEAT(") >= 20
    assert set(re.findall(r"{[^}]*}?", text)) == {"{count}", "{names}", "{from}", "{until}"}
