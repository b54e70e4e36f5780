"""kprofd's configuration file and flags."""

# Sanitizers: address

import re
import signal

import pytest
from harness import BUILD, KPROFCTL, KPROFD, ROOT, environment, run, wait_for

MIB = 1 << 20
PLAIN = "# The node's settings\nkeep_records = 36h\nmax_disk = 1500M\nkeep_hours = 8w\n"
SAMPLE = (ROOT / "systemd/kprofd.conf").read_text()
NOT_ASCII = " (it has a character that is not ASCII, perhaps an invisible one)"

SPELLINGS = {
    "plain": PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "byte-order mark": "\ufeffmax_disk = 1500M\n",
    "no last line feed": "max_disk = 1500M",
    "indented": PLAIN.replace("\n", "\n\t  "),
    "no blanks": PLAIN.replace(" = ", "="),
    "comments": f"; caf\u00e9 {'x' * 1000}\n\nmax_disk = 1500M  # was = 9G\n",
    "double quotes": 'max_disk = "1500M"',
    "single quotes": "max_disk = '1500M' ; quoted",
    "bytes": f"max_disk = {1500 * MIB}",
    "lower case": "max_disk = 1500mb",
    "MiB": "max_disk = 1500 MiB",
    "fraction": "max_disk = 1.46484375G",
}

# What the third line of a file is, and how the message about it starts.
MISTAKES = {
    "max-disk = 1G": "unknown key 'max-disk'; the keys are db, dir, max_disk, ",
    "= 1G": "unknown key ''",
    "class_comm = a": "unknown class in 'class_comm'; the classes are gemm, conv, ",
    "class_gemm =": "class_gemm must be a part of a kernel's name, such as",
    "class_gemm = *": "class_gemm must be a part of a kernel's name, such as",
    "class_gemm = a, b": "class_gemm must be one pattern (repeat the key",
    'class_gemm = "a': "class_gemm must be one pattern",
    "class_gemm = my.*mm": "class_gemm must be a part of a kernel's name, with * as the only",
    "class_gemm = \u201cmm\u201d": "class_gemm must be printable ASCII text",
    "max_disk 1G": "'max_disk 1G' is not of the form 'key = value'",
    "db: /a=b": "'db: /a=b' is not of the form 'key = value'",
    "[kprofd]": "'[kprofd]' is not of the form 'key = value'",
    "keep_hours = 2d": "keep_hours was set on line 2 already",
    "max_disk =": "max_disk must be a size such as 500M or 32G, not ''",
    "max_disk = 1,5G": "max_disk must be a size",
    "max_disk = 10%": "max_disk must be a size",
    "max_disk = -1": "max_disk must be a size",
    "max_disk = 1e10": "max_disk must be a size",
    "max_disk = 0x10G": "max_disk must be a size",
    "max_disk = 99999999T": "max_disk must be a size",
    'max_disk = "1G': "max_disk must be a size",
    "max_disk = 32": "max_disk must be at least 8M, not '32'",
    "max_disk =\u00a01G": f"max_disk must be a size such as 500M or 32G, not '\u00a01G'{NOT_ASCII}",
    "\u200bmax_disk = 1G": f"unknown key '\u200bmax_disk'{NOT_ASCII}",
    "keep_minutes = 30": "keep_minutes must be a time such as 90s",
    "keep_minutes = 6M": "keep_minutes must be a time",
    "keep_records = 0s": "keep_records must be a time",
    "keep_records = 999999d": "keep_records must be a time",
    "admin_group = no such": "admin_group must be a group of this system",
    "db = ~/kprof.db": "db must be a path that starts with /",
    "dir = $XDG_RUNTIME_DIR": "dir must be a path that starts with /",
    "db = /" + "x" * 500: "db: a setting can have at most ",
    "#" * 5000: "a line can have at most 4095 bytes",
}


def max_disk(daemon):
    return daemon.json("status")["daemon"]["max_disk_bytes"]


def refused(daemon, *flags, status=1):
    """The one line that the daemon says instead of starting."""
    result = run(*daemon.command(), *flags, status=status, timeout=30)
    assert not daemon.db.exists() and not daemon.dir.exists()
    (line,) = result.stderr.splitlines()
    return line.removeprefix("kprofd: ")


def reload(daemon, text, said):
    daemon.config.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: said in daemon.log(), said)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_write_it_is_read(new_daemon, spelling):
    daemon = new_daemon()
    daemon.config.write_bytes(SPELLINGS[spelling].encode())
    assert max_disk(daemon.start()) == 1500 * MIB


@pytest.mark.parametrize("line", MISTAKES, ids=lambda line: line[:30])
def test_a_mistake_is_named_with_its_file_line_and_key(new_daemon, line):
    daemon = new_daemon()
    for ending in "\n", "\r\n", "\r":
        daemon.config.write_bytes(ending.join(["", "keep_hours = 1d", line, "x"]).encode())
        assert refused(daemon).startswith(f"{daemon.config}:3: {MISTAKES[line]}")
    assert refused(daemon, "--check") == refused(daemon)


def test_check_accepts_a_good_file_and_touches_nothing(new_daemon, daemon, folder):
    idle = new_daemon(max_disk="1G")
    assert run(*idle.command(), "--check").stdout == f"{idle.config} is valid.\n"
    assert not idle.db.exists() and not idle.dir.exists()
    daemon.configure(clickhouse="http://127.0.0.1:1", clickhouse_ca=folder / "absent.pem")
    assert "absent.pem, which clickhouse_ca names" in run(*daemon.command(), "--check").stderr
    assert daemon.rows("status") == []


def test_a_file_that_cannot_be_read_is_named(new_daemon):
    daemon = new_daemon()
    daemon.config.write_text(PLAIN, encoding="utf-16")
    assert refused(daemon) == f"{daemon.config}:1: this is not UTF-8 text"
    daemon.config.unlink()
    assert refused(daemon) == f"cannot open {daemon.config}: No such file or directory"
    daemon.config.mkdir()
    assert refused(daemon) == f"cannot read {daemon.config}: Is a directory"


def test_the_sample_and_the_manual_have_every_key_and_the_sample_works(new_daemon):
    daemon = new_daemon(x=1)
    *keys, classes = refused(daemon).split("the keys are ")[1].split(", ")
    assert classes == "and class_ with the name of a class"
    assert re.findall(r"^#(\w+) = ", SAMPLE, re.M) == [*keys, "class_communication"]
    manual = (ROOT / "docs/operate/deployment.md").read_text()
    assert [key for key in keys if f"\n| `{key}` |" not in manual] == []

    daemon.config.write_text(re.sub(r"^#(?=\w)", "", SAMPLE, flags=re.M))
    assert max_disk(daemon.start()) == 32 << 30


def test_flags_outrank_the_file_and_the_file_outranks_kprof_dir(new_daemon, folder):
    daemon = new_daemon(max_disk="1G", db=folder / "unused.db")
    with daemon.config.open("a") as file:
        print(f"dir = {daemon.dir}", file=file)
    daemon.command = lambda: [KPROFD, "--config", daemon.config, "--db", daemon.db, "--max-disk=9M"]
    daemon.start(env=environment(KPROF_DIR=folder / "unused"))
    assert daemon.json("status")["daemon"]["database"] == str(daemon.db)
    reload(daemon, f"dir = {daemon.dir}\nmax_disk = 2G", "reloaded")
    run(BUILD / "examples/cpu_kernels", env=daemon.env())
    assert max_disk(daemon) == 9 * MIB
    assert not list(folder.glob("unused*"))


def test_a_reload_applies_all_of_a_file_or_none_of_it(new_daemon):
    daemon = new_daemon(max_disk="64M").start()
    reload(daemon, "max_disk = 32M\nkeep_records = soon", f"{daemon.config}:2: keep_records must")
    run(BUILD / "examples/cpu_kernels", env=daemon.env())
    assert max_disk(daemon) == 64 * MIB
    assert daemon.rows("trace", "--limit", 1)

    reload(daemon, "max_disk = 32M\nkeep_records = 1s", "reloaded")
    wait_for(lambda: max_disk(daemon) == 32 * MIB, "the new size")
    wait_for(lambda: not daemon.rows("trace", "--limit", 1), "the records to expire", timeout=90)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--verbose", "there is no flag --verbose"),
        ("-x", "there is no flag -x"),
        ("--private=1", "this flag takes no value: --private=1"),
        ("start", "unexpected argument start"),
        ("--max-disk", "a value must follow --max-disk"),
        ("--db --max-disk=1G", "a value must follow --db"),
        ("--db=", "--db must be a path, not ''"),
        ("--max-disk lots", "--max-disk must be a size such as 500M or 32G, not 'lots'"),
        ("--max-disk 1M", "--max-disk must be at least 8M, not '1M'"),
        ("--read-only", "--read-only needs --private"),
        ("--private", "--private needs --db and --dir, and takes no --config or --max-disk"),
    ],
)
def test_a_wrong_flag_is_a_usage_error(new_daemon, flags, message):
    assert refused(new_daemon(), *flags.split(), status=2) == f"{message}; see 'kprofd --help'"


@pytest.mark.parametrize("flag", ["--max-dsk", "--max", "--max_disk=1G"])
def test_a_mistyped_or_shortened_flag_gets_a_suggestion(new_daemon, flag):
    said = refused(new_daemon(), flag, "1G", status=2)
    assert said == f"there is no flag {flag}; did you mean --max-disk?"


def test_help_fits_a_terminal_and_its_examples_parse():
    text = run(KPROFD, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    examples = re.findall(r"^  kprofd (.*)$", text.split("Examples:")[1], re.M)
    assert examples
    for line in examples:
        assert run(KPROFD, *line.split(), "--help").stdout == text


def test_help_names_every_flag_and_the_version_is_kprofctls():
    flags = re.findall(r'\{"([a-z-]+)", \w+_argument', (ROOT / "daemon/main.c").read_text())
    assert "max-disk" in flags
    for asked in "--help", "-h":
        assert set(re.findall(r"--([a-z-]+)", run(KPROFD, asked).stdout)) == set(flags)
    version = run(KPROFCTL, "--version").stdout.split()[1]
    assert run(KPROFD, "--version").stdout == f"kprofd {version}\n"


def test_a_time_may_be_a_sum_as_in_kprofctls_flags(new_daemon):
    daemon = new_daemon()
    daemon.config.write_text("keep_records = 1d12h\nkeep_minutes = 36 h\nmax_disk = 32M")
    assert max_disk(daemon.start()) == 32 * MIB
    run(BUILD / "examples/cpu_kernels", env=daemon.env())
    assert daemon.rows("trace", "--since", "1d12h", "--limit", 1)
    # The interval may be an hour at most, which shows that every term counts.
    reload(daemon, "clickhouse_interval = 59m61s", "clickhouse_interval must be a time from")
    reload(daemon, "clickhouse_interval = 59m60s", "reloaded")
