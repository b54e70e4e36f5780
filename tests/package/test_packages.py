"""The .deb and the tarball, each in a root of its own."""

import json
import platform
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from harness import BUILD, cmake_setting, environment, run

(DEB,) = (BUILD / "packages").glob("*.deb")
(TARBALL,) = (BUILD / "packages").glob(f"*{platform.machine()}.tar.gz")
EXAMPLE = BUILD / "examples/cpu_kernels"
SYSROOT = Path(cmake_setting("KPROF_SYSROOT"))
NOBODY = 65534


def kernels_in(answer):
    return sum(row["count"] for row in json.loads(answer)["rows"])


@pytest.fixture
def unpacked_deb(tmp_path):
    run("dpkg-deb", "--raw-extract", DEB, tmp_path / "deb")
    return tmp_path / "deb"


@pytest.fixture
def unpacked_tarball(tmp_path):
    with tarfile.open(TARBALL) as archive:
        archive.extractall(tmp_path / "root/home/user")
    return next((tmp_path / "root/home/user").iterdir())


def test_the_library_needs_at_most_glibc_2_28_and_has_no_rpath(unpacked_deb, unpacked_tarball):
    for folder in (unpacked_deb, unpacked_tarball):
        (library,) = folder.rglob("libkprof.so.0")
        needs = run("readelf", "--version-info", library).stdout.partition("Version needs")[2]
        versions = re.findall(r"Name: (\S+)", needs)
        assert versions and all(version.startswith("GLIBC_2.") for version in versions)
        assert max(int(version.split(".")[1]) for version in versions) <= 28
        dynamic = run("readelf", "--dynamic", library).stdout
        assert "PATH" not in dynamic and "NODELETE" in dynamic
        assert b"cuptiActivityEnable" in library.read_bytes()


def build_for_old_glibc(prefix, program):
    source = Path(__file__).parents[2] / "tools/examples/cpu_kernels.c"
    flags = [f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{SYSROOT}/usr/lib64"]
    flags += [f"-Wl,-rpath-link,{SYSROOT}/lib64", f"-I{prefix}/include", f"-L{prefix}/lib"]
    run("cc", "-O1", *flags, source, "-lkprof", "-lm", "-o", program)


def test_the_library_works_under_glibc_2_28_itself(unpacked_deb, tmp_path):
    old, usr = SYSROOT / "lib64", unpacked_deb / "usr"
    build_for_old_glibc(usr, tmp_path / "old")
    ctl = [usr / "bin/kprofctl", "--db", tmp_path / "kprof.db"]
    run(
        *ctl,
        "run",
        "--",
        next(old.glob("ld-linux*")),
        "--library-path",
        f"{old}:{usr}/lib",
        tmp_path / "old",
    )
    assert kernels_in(run(*ctl, "query", "--format=json").stdout) == 1000


def test_the_tarball_runs_from_a_home_with_no_root_and_nothing_but_glibc_2_28(unpacked_tarball):
    home = unpacked_tarball.parent
    root = home.parents[1]
    (root / "lib64").mkdir()
    for library in (SYSROOT / "lib64").glob("*.so.*"):
        shutil.copy(library, root / "lib64")
    assert "version 2.28" in run("chroot", root, "/lib64/libc.so.6").stdout
    for empty in ("tmp", "proc"):
        (root / empty).mkdir()
    for writable in (home, root / "tmp"):
        shutil.chown(writable, NOBODY)
    build_for_old_glibc(unpacked_tarball, home / "cpu_kernels")
    inside = Path("/") / unpacked_tarball.relative_to(root)
    ctl = [
        *("unshare", "--pid", "--kill-child", f"--mount-proc={root}/proc"),
        "chroot",
        f"--userspec={NOBODY}:{NOBODY}",
        root,
        inside / "bin/kprofctl",
        "--db",
        "/home/user/kprof.db",
    ]
    run(
        *ctl, "run", "--", "/home/user/cpu_kernels", env=environment(LD_LIBRARY_PATH=inside / "lib")
    )
    assert kernels_in(run(*ctl, "query", "--format=json").stdout) == 1000
    assert list(unpacked_tarball.rglob("licenses/libuv/LICENSE"))

    # These two complain only once they have loaded libmicrohttpd and libcurl.
    assert "--listen" in run(*ctl, "web", "--listen", "nonsense", status=2).stderr
    kprofd = [*ctl[:-3], inside / "bin/kprofd", "--clickhouse", "nonsense"]
    assert "a URL such as" in run(*kprofd, status=2).stderr


def test_the_tarball_has_the_units_for_usr_local(unpacked_tarball):
    units = unpacked_tarball / "lib/systemd/system"
    assert 'ExecStart="/usr/local/bin/kprofd"' in (units / "kprofd.service").read_text()
    assert (units / "kprofd.socket").exists()
    for folder in ("sysusers.d", "tmpfiles.d"):
        assert (unpacked_tarball / "lib" / folder / "kprof.conf").exists()


def test_carried_libraries_look_for_nothing_in_the_build_folder(unpacked_tarball):
    private = unpacked_tarball / "lib/kprof/private"
    assert b"/etc/ssl/certs/ca-certificates.crt\0" in (private / "libcurl.so.4").read_bytes()
    for library in private.glob("*.so*"):
        assert bytes(BUILD) not in library.read_bytes(), library


def test_top_of_the_tarball_knows_the_terminals_of_the_system(unpacked_tarball, tmp_path):
    ctl = f"{unpacked_tarball}/bin/kprofctl --db {tmp_path}/kprof.db"
    run(*ctl.split(), "run", "--", EXAMPLE)
    env = environment(TERM="xterm-256color", LINES=30, COLUMNS=120)
    screen = run("script", "-qec", f"{ctl} top", "/dev/null", env=env, input="q").stdout
    # Only xterm's own description has this code, which switches to the second screen.
    assert "\x1b[?1049h" in screen and "kprof" in screen


LOADED_LATE = re.compile(rb'"soname":\["([^"]+)')


def test_the_deb_depends_on_a_package_for_each_library_that_it_uses(unpacked_deb):
    depends = set(
        re.findall(r"(?:^|[,|] )([\w.+-]+)", run("dpkg-deb", "--field", DEB, "Depends").stdout)
    )
    programs = [*(unpacked_deb / "usr/bin").iterdir(), *unpacked_deb.rglob("*.so")]
    needed = set(re.findall(r"NEEDED.*\[(lib.*)\]", run("readelf", "--dynamic", *programs).stdout))
    for program in programs:
        needed |= {name.decode() for name in LOADED_LATE.findall(program.read_bytes())}
    assert {"libuv.so.1", "libcurl.so.4", "libmicrohttpd.so.12"} <= needed
    for library in needed:
        owners = re.findall(
            r"^([\w.+-]+):", run("dpkg-query", "--search", f"*/{library}").stdout, re.M
        )
        assert depends & set(owners), library


LIFE = """
set -e
cd "$1"
mount -t tmpfs none layers && mkdir layers/upper layers/work layers/root
mount -t overlay -o lowerdir=/,upperdir=layers/upper,workdir=layers/work none layers/root
mount --rbind /dev layers/root/dev && mount -t proc none layers/root/proc
cp first.deb next.deb cpu_kernels life layers/root/
chroot layers/root sh -e /life
"""
STEPS = """
serve() {
    systemd-tmpfiles --create kprof.conf
    install -d -o kprof -m 700 /var/lib/kprof
    setpriv --reuid kprof --regid kprof --clear-groups kprofd &
    until kprofctl --dir /run/kprof status >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done
}
count() { kprofctl query --format json | tr -d '\\n'; echo; }
rm -rf /run/kprof /run/systemd/system /var/lib/kprof /etc/kprof
# Otherwise each installation spends most of its time indexing all man pages.
rm -f /var/lib/man-db/auto-update
dpkg -i /first.deb >&2
test "$(stat -c '%U %a' /etc/kprof)" = "root 755"
test -L /etc/systemd/system/multi-user.target.wants/kprofd.service
serve; /cpu_kernels >&2; count; kill $!; wait $!
systemctl disable kprofd >&2
dpkg -i /next.deb >&2
test ! -L /etc/systemd/system/multi-user.target.wants/kprofd.service
serve; kprofctl run -- /cpu_kernels >&2; count; kill $!; wait $!
dpkg -L kprof >/installed
dpkg --purge kprof >&2
while read -r file; do test -d "$file" || test ! -e "$file"; done </installed
test -z "$(find /etc -name '*kprof*')"
dpkg -i /next.deb >&2
serve; count; kill $!; wait $!

# No systemd runs here, so this notes what the package's scripts ask of it.
mkdir -p /run/systemd/system /noting
printf '#!/bin/sh\\necho "$1" >>/asked' >/noting/deb-systemd-invoke
chmod +x /noting/deb-systemd-invoke && ln -s /bin/true /noting/systemctl
PATH=/noting:$PATH
{ dpkg -i /next.deb && dpkg --remove kprof && dpkg -i /next.deb && dpkg -i /next.deb; } >&2
test "$(xargs </asked)" = "try-restart stop restart try-restart"
"""


def test_the_deb_installs_runs_upgrades_and_goes_but_the_database_stays(unpacked_deb, tmp_path):
    """All of it happens in an overlay of this machine's root, which ends with its namespace."""
    control = unpacked_deb / "DEBIAN/control"
    control.write_text(re.sub(r"^(Version: .*)", r"\1+next", control.read_text(), flags=re.M))
    run("dpkg-deb", "--build", "-Znone", unpacked_deb, tmp_path / "next.deb")
    shutil.copy(DEB, tmp_path / "first.deb")
    run("patchelf", "--remove-rpath", shutil.copy(EXAMPLE, tmp_path))
    (tmp_path / "life").write_text(STEPS)
    (tmp_path / "layers").mkdir()
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    result = run(
        "unshare", "--mount", "--pid", "--kill-child", "sh", "-c", LIFE, "sh", tmp_path, env=env
    )
    assert [kernels_in(line) for line in result.stdout.splitlines()] == [1000, 2000, 2000]
