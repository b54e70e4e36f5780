"""An installation, moved elsewhere afterwards, as its users meet it."""

# Sanitizers: none

import json
import os
import pty
import re
import select
import subprocess

import pytest
from harness import BUILD, ROOT, cmake_setting, environment, run, wait_for

LIBDIR = cmake_setting("CMAKE_INSTALL_LIBDIR")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def commands(prefix):
    listing = run(prefix / "bin/kprofctl", "--help").stdout.split("Commands:")[1].split("\n\n")[0]
    names = re.findall(r"^  (\w+)", listing, re.M)
    assert "query" in names
    return names


def flags_of(prefix, command):
    text = run(prefix / "bin/kprofctl", command, "--help").stdout
    flags = set(re.findall(r"^  (--[\w-]+)", text, re.M))
    assert command != "query" or "--by" in flags
    return flags


def check_profiled(prefix, program, folder):
    ctl = [prefix / "bin/kprofctl", "--db", folder / "kprof.db"]
    run(*ctl, "run", "--", program, env=environment(LD_LIBRARY_PATH=prefix / LIBDIR))
    assert (
        sum(row["count"] for row in json.loads(run(*ctl, "query", "--format=json").stdout)["rows"])
        == 1000
    )


def test_a_separate_project_finds_the_library_through_cmake(prefix, folder):
    (folder / "main.c").write_text((ROOT / "tools/examples/cpu_kernels.c").read_text())
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(kprof 0.1 REQUIRED)\n"
        "add_executable(user main.c)\ntarget_link_libraries(user kprof::kprof m)\n"
    )
    run("cmake", "-GNinja", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder / "build")
    check_profiled(prefix, folder / "build/user", folder)


def test_a_separate_project_finds_the_library_through_pkg_config(prefix, folder):
    env = environment(PKG_CONFIG_PATH=prefix / LIBDIR / "pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "kprof", env=env).stdout.split()
    run("cc", "-O1", ROOT / "tools/examples/cpu_kernels.c", *flags, "-lm", "-o", folder / "user")
    assert "libkprof.so.0]" in run("readelf", "-d", folder / "user").stdout
    check_profiled(prefix, folder / "user", folder)


def test_nothing_installed_leads_back_to_the_checkout_or_the_first_prefix(prefix):
    for path in prefix.rglob("*"):
        if not path.is_file() or path.suffix == ".service":
            continue
        data = path.read_bytes()
        text = run("readelf", "-d", path).stdout.encode() if data[:4] == b"\x7fELF" else data
        assert bytes(ROOT) not in text and bytes(prefix.parent) not in text, path


def test_every_part_tells_the_same_version(prefix):
    version = cmake_setting("CMAKE_PROJECT_VERSION")
    for program in ("kprofctl", "kprofd"):
        assert run(prefix / "bin" / program, "--version").stdout == f"{program} {version}\n"
    assert f"Version: {version}" in (prefix / LIBDIR / "pkgconfig/kprof.pc").read_text()


def read_page(prefix, page):
    result = run(
        "groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", prefix / "share/man" / page
    )
    assert result.stderr == ""
    return result.stdout


def test_the_man_pages_have_every_command_flag_key_and_variable(prefix, commands):
    page = read_page(prefix, "man1/kprofctl.1")
    for command in commands:
        assert f"kprofctl {command} " in page.replace("\n", " ")
        assert flags_of(prefix, command) <= set(re.findall(r"--[\w-]+", page))
    keys = re.findall(r'^\t{"(\w+)", parse_', (ROOT / "daemon/config.c").read_text(), re.M)
    assert keys and set(keys) <= set(re.findall(r"#(\w+) =", read_page(prefix, "man8/kprofd.8")))
    variables = set(
        re.findall(r"`(KPROF_[A-Z_]+)`", (ROOT / "docs/reference/tracing.md").read_text())
    )
    assert "KPROF_TRACE" in variables
    assert variables == set(re.findall(r"KPROF_[A-Z_]+", read_page(prefix, "man7/kprof.7")))


def test_the_whole_manual_is_installed(prefix):
    source = ROOT / "docs"
    files = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
    assert files
    assert [file for file in files if not (prefix / "share/doc/kprof" / file).is_file()] == []


def test_the_man_pages_and_the_units_point_at_installed_pages(prefix):
    files = [*prefix.glob("share/man/man*/*"), *prefix.glob("lib/systemd/system/*.service")]
    assert len(files) >= 4
    for file in files:
        text = file.read_text().replace("\\-", "-")
        pages = re.findall(r"(?:^\.I |file:\S+/share/doc/kprof/)(\S+\.md)", text, re.M)
        assert pages, file.name
        for page in pages:
            assert (prefix / "share/doc/kprof" / page).is_file(), (file.name, page)


def test_bash_completes_commands_flags_and_values(prefix, commands, folder):
    def offers(*words):
        script = 'source "$0"; COMP_WORDS=(kprofctl "$@"); COMP_CWORD=$#; _kprofctl; '
        script += 'echo "${COMPREPLY[@]}"'
        file = prefix / "share/bash-completion/completions/kprofctl"
        return set(run("bash", "-c", script, file, *words, cwd=folder).stdout.split())

    (folder / "old.db").touch()
    assert offers("") == offers("--db", "old.db", "") == set(commands)
    for command in commands:
        assert offers(command, "--") >= flags_of(prefix, command)
    assert offers("--db", "old.db", "status", "--ke") == set()
    assert (
        offers("query", "--format", "")
        == offers("query", "--format", "=")
        == {"table", "json", "csv"}
    )
    keys = {"kernel,range", "kernel,range:outer", "kernel,rank"}
    assert offers("query", "--by", "kernel,ra") == keys
    assert offers("query", "--class", "o") == {"other"}
    assert offers("query", "--db", "o") == {"old.db"}
    assert offers("fleet", "") == {"init", "expire", "nodes"}
    assert offers("import", "") == set()
    assert offers("run", "--", "python", "--") == set()


def test_zsh_completes_commands_flags_and_values(prefix, folder):
    (folder / ".zshrc").write_text(
        f"fpath=({prefix}/share/zsh/site-functions $fpath); autoload compinit; compinit -u -D\n"
        'kprofctl() { print -r -- "got <$*>" }; PS1="ready> "\n'
    )
    terminal, other_end = pty.openpty()
    streams = {"stdin": other_end, "stdout": other_end, "stderr": other_end}
    env = environment(ZDOTDIR=folder, TERM="xterm")
    screen = bytearray()

    def shows(pattern):
        while select.select([terminal], [], [], 0)[0]:
            screen.extend(os.read(terminal, 4096))
        return re.search(pattern, screen)

    with subprocess.Popen(["setsid", "-c", "zsh", "-d", "-i"], env=env, **streams) as shell:
        try:
            wait_for(lambda: shows(b"ready> "), "the prompt")
            os.write(terminal, b"kprofctl que\t--form\tj\t--by kernel,sha\t\n")
            assert (
                wait_for(lambda: shows(b"got <(.*)>"), "the command")[1]
                == b"query --format=json --by kernel,shape"
            )
            os.write(terminal, b"kprofctl fleet ex\t\n")
            assert wait_for(lambda: shows(b"got <fleet(.*)>"), "the action")[1] == b" expire"
        finally:
            shell.kill()
            os.close(terminal)
            os.close(other_end)
