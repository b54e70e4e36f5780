"""kprofctl's command line: help, and mistakes that need no daemon to be found."""

# Sanitizers: address

import re
import shlex

import pytest
from harness import kprofctl

COMMANDS = re.findall(r"^  ([a-z]+) ", kprofctl("--help").stdout.split("Flags,")[0], re.M)


def test_the_overview_lists_the_commands():
    daily = {"run", "import", "query", "trace", "ranges", "top", "diff"}
    assert set(COMMANDS) >= daily | {"status", "doctor", "pause", "resume", "flush", "clear"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_terminal_and_its_examples_parse(command):
    text = kprofctl(command, "--help").stdout
    assert text == kprofctl("help", command).stdout == kprofctl("-h", command).stdout
    assert max(map(len, text.splitlines())) <= 80
    examples = re.findall(r"^  kprofctl (.*)$", text.split("Examples:")[1], re.M)
    assert examples
    for words in map(shlex.split, examples):
        # Every flag before --help is checked, and then nothing is run.
        flags = words[: words.index("--")] if "--" in words else words
        assert kprofctl(*flags, "--help").stdout == text


def test_the_overview_fits_a_terminal():
    assert max(map(len, kprofctl("--help").stdout.splitlines())) <= 80


def test_help_offers_a_file_only_to_commands_that_take_one():
    without = {name for name in COMMANDS if "  --db " not in kprofctl(name, "--help").stdout}
    assert without == {"pause", "resume", "flush", "fleet", "policy"}


def test_the_fleet_command_with_no_daemon_points_to_clickhouse():
    assert "give --clickhouse URL" in kprofctl("fleet", "init", status=1).stderr


def test_version():
    assert re.fullmatch(r"kprofctl \d+\.\d+\.\d+\n", kprofctl("--version").stdout)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "a command is missing"),
        ("qeury", "did you mean query?"),
        ("stat", "did you mean status?"),
        ("compare", "did you mean diff?"),
        ("query --json", "did you mean --format?"),
        ("trace -n 3", "did you mean --limit?"),
        ("--zzz query", "see 'kprofctl --help'"),
        ("query --sort totl", "did you mean TOTAL?"),
        ("top --sort name", "top takes total, count, avg, max or p99"),
        ("overview --limit 0", "neither a number from 1 nor 'all'"),
        ("stragglers --kind range", "compares the work of GPUs"),
        ("frobnicate", "'kprofctl --help' lists them"),
        ("query --kernal x", "did you mean --kernel?"),
        ("--fromat json query", "did you mean --format?"),
        ("query -kernel x", "did you mean --kernel?"),
        ("query --zzz", "see 'kprofctl query --help'"),
        ("query gemm", "'gemm' is not one"),
        ("query --kernel", "--kernel needs a value"),
        ("query --exact=1", "--exact takes no value"),
        ("query --by kernel,shap", "did you mean shape?"),
        ("query --by kernel,", "there is no key ''"),
        ("query --sort rank", "no column 'rank'"),
        ("query --limit 0", "neither a number from 1 nor 'all'"),
        ("trace --limit -3", "neither a number from 1 nor 'all'"),
        ("trace --by job", "trace has no flag --by"),
        ("query --format xml", "not table, json or csv"),
        ("query --since yesterday", "'yesterday' is not a time"),
        ("query --until 1772323200000", "too large to be Unix seconds"),
        ("query --rank one", "'one' is not a number"),
        ("query --pid 4294967296", "is not a number from 0 to 4294967295"),
        ("query --label team", "not KEY=VALUE"),
        ("query --user no-such-user", "there is no user"),
        ("query --db a --dir b", "either --dir or --db"),
        ("fleet init --db a", "fleet works on ClickHouse, so it cannot take --db"),
        ("clear", "clear needs a filter"),
        ("clear --job ''", "not empty"),
        ("clear --job --all", "--job needs a value"),
        ("clear --all --job 1", "either filters or --all"),
        ("clear --kernel gemm", "works on whole sources"),
        ("status --since 1h", "works on whole sources"),
        ("pause --for 30", "not a length of time"),
        ("pause --for 0s", "not a length of time"),
        ("flush --db a", "cannot take --db"),
        ("ranges --kind kernel", "cannot take --kind"),
        ("diff --base job=1", "needs --base and --new"),
        ("diff --base 4790 --new 4812", "'4790' is not a filter such as job=4812"),
        ("diff --base job=1,rnak=2 --new job=2", "did you mean rank?"),
        ("diff --base job=1, --new job=2", "'' is not a filter"),
        ("diff --base job= --new job=2", "not empty"),
        ("diff --base since=x --new job=2", "'x' is not a time"),
        ("diff --base job=1 --new job=2 --fail-above 0.05", "not a percentage such as 5%"),
        ("diff --base job=1 --new job=2 --fail-above nan%", "not a percentage"),
        ("diff --base job=1 --new job=2 --threshold -1%", "not a percentage"),
        ("top --interval 1", "not a length of time"),
        ("top --window 1m --since 1h", "not both"),
        ("run", "run needs PROGRAM"),
        ("run --format json true", "run has no flag --format"),
        ("run --rank x true", "'x' is not a number"),
        ("run --label a=1,b=2 true", "without commas"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(folder, line, message):
    result = kprofctl(*shlex.split(line), status=2, cwd=folder)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert not list(folder.iterdir())


def test_a_message_shows_control_characters_harmlessly():
    stderr = kprofctl("a\x1b[2J\n\u202e\udcff", status=2).stderr
    assert r"'a\x1b[2J\n\u202e\xff'" in stderr
