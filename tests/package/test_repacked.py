"""The image and the RPM, which are made of the tarball. tests/cluster/run installs both."""

import json
import os
import platform
import shutil

from harness import BUILD, ROOT, cmake_setting, run

(TARBALL,) = (BUILD / "packages").glob(f"*-{platform.machine()}.tar.gz")
VERSION = cmake_setting("CMAKE_PROJECT_VERSION")


def build(script, folder):
    """These need the caller's environment, which may name a proxy for apt."""
    return run(ROOT / script, TARBALL, folder, env=dict(os.environ), timeout=600).stdout.strip()


def test_the_image_profiles_a_program_with_nothing_from_outside(tmp_path):
    archive = build("tools/deploy/image/build", tmp_path)
    layout, root = tmp_path / "layout", tmp_path / "bundle/rootfs"
    layout.mkdir()
    run("tar", "-xf", archive, "-C", layout)
    run("umoci", "unpack", "--image", f"{layout}:{VERSION}", root.parent)
    assert json.loads((root.parent / "config.json").read_text())["process"]["args"] == ["kprofd"]
    assert (root / "etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERT") > 100

    (root / "proc").mkdir()
    shutil.copy(BUILD / "examples/cpu_kernels", root)
    script = "cd /tmp && kprofctl run -- /cpu_kernels >&2 && kprofctl query --format json"
    inside = ["unshare", "--pid", "--kill-child", "--mount-proc", f"--root={root}"]
    answer = run(*inside, "/bin/sh", "-c", script).stdout
    assert sum(row["count"] for row in json.loads(answer)["rows"]) == 1000


def test_the_rpm_has_the_debs_paths_and_offers_no_library_to_other_packages(tmp_path):
    rpm = ["rpm", "--dbpath", tmp_path, "--query", "--package"]
    package = build("tools/packaging/rpm/build", tmp_path)
    files = set(run(*rpm, "--list", package).stdout.split())
    assert {"/usr/bin/kprofd", "/usr/lib/libkprof.so", "/etc/kprof"} <= files
    assert not {"/usr", "/usr/bin", "/usr/lib/systemd/system"} & files
    assert ".so" not in run(*rpm, "--provides", package).stdout
    payload = run("rpm2cpio", package, text=False).stdout
    assert b'\nExecStart="/usr/bin/kprofd"' in payload


def test_a_file_that_is_not_the_tarball_is_refused(tmp_path):
    run("tar", "-czf", tmp_path / "other.tar.gz", "-C", ROOT, "LICENSE")
    for script in ("tools/deploy/image/build", "tools/packaging/rpm/build"):
        assert (
            "is not a tarball that"
            in run(ROOT / script, tmp_path / "other.tar.gz", status=1).stderr
        )
