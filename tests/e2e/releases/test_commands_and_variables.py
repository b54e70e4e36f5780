"""This build keeps the JSON of every command, and the effect of each variable, of every release."""

# Sanitizers: none

import gzip
import json

import every_command
import pytest
import releases
import variables
from releases import assert_kept, load
from standin import needs_standin


def releases_with(name):
    files = sorted(releases.RELEASES.glob(f"*/{name}"))
    return pytest.mark.parametrize("recorded", files, ids=lambda path: path.parent.name)


def test_the_next_release_will_record_every_command():
    recorded = {command.split()[0] for command in every_command.COMMANDS}
    assert set(releases.flags()) - {"kprofd"} == recorded | every_command.WITHOUT_JSON


@needs_standin
@releases_with("commands.json.gz")
def test_every_command_has_its_json_fields_with_their_types(recorded, folder):
    old = load(recorded)
    store = gzip.decompress(recorded.with_name("store.db.gz").read_bytes())
    new = every_command.answers(folder, store, recorded.with_name("imported.json"), old)
    assert old
    for command, answer in old.items():
        every_command.assert_same_fields(answer, new[command], command)


@pytest.mark.parametrize(
    "changed", [{"rows": [{"b": None}]}, {"rows": [{"a": "1", "b": None}]}, {"rows": []}]
)
def test_a_field_that_is_gone_or_has_another_type_is_noticed(changed):
    old = {"rows": [{"a": 1, "b": None}]}
    every_command.assert_same_fields(old, {"rows": [{"a": 2.5, "b": "x", "c": 1}]}, "")
    with pytest.raises(AssertionError):
        every_command.assert_same_fields(old, changed, "")


@needs_standin
@releases_with("variables.json")
def test_its_variables_have_the_same_effects(recorded, folder):
    old = json.loads(recorded.read_text())
    trials = [(each["program"], each["tried"], each["beside"]) for each in old]
    assert old
    assert_kept(old, variables.effects(folder, trials), free=set())
