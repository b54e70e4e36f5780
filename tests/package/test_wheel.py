"""`pip install` of the wheel and of the git repository, each into a fresh virtual environment."""

import json
import os
import platform
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, environment, run

(WHEEL,) = (BUILD / "packages").glob(f"*{platform.machine()}.whl")
TRAIN = """
import kprof
for _ in range(30):
    with kprof.range("forward"):
        sum(range(1000))
    kprof.step()
"""
ASK = """
import kprof, pandas
frame = kprof.ranges(db="kprof.db").to_pandas()
assert isinstance(frame, pandas.DataFrame) and frame.attrs["coverage"]["sources"] == 1
assert frame[["name", "count"]].values.tolist() == [["forward", 30]]
starts = pandas.to_datetime(kprof.trace(db="kprof.db", kind="range").to_pandas()["start"])
for since in starts[20], starts[20].tz_localize(None):
    assert len(kprof.trace(db="kprof.db", kind="range", since=since)) == 10
large = kprof.Answer([{"stream": 2**53 + 1}, {"stream": None}], {}, {}, []).to_pandas()["stream"]
assert str(large.dtype) == "Int64" and large[0] == 2**53 + 1 and pandas.isna(large[1])
assert kprof.Answer([], {}, {}, []).to_pandas().empty
"""


def make_venv(folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    return folder / "venv/bin"


def pip_install(programs, *arguments, status=0, **variables):
    """pip needs the machine's own environment, which says where packages come from."""
    env = {**os.environ, **variables}
    pip = [programs / "pip", "install", "--no-compile", "--disable-pip-version-check"]
    return run(*pip, *arguments, env=env, cwd=programs, status=status, timeout=900)


def check_training(programs, folder):
    (folder / "train.py").write_text(TRAIN)
    options = {"cwd": folder, "env": environment(PATH=f"{programs}:/usr/bin:/bin")}
    assert "forward" in run("kprofctl", "run", "--", "python", "train.py", **options).stderr
    (row,) = json.loads(run("kprofctl", "ranges", "--format=json", **options).stdout)["rows"]
    assert (row["name"], row["count"]) == ("forward", 30)
    (library,) = programs.parent.glob("lib/python*/site-packages/kprof/lib/libkprof.so")
    assert b"cuptiActivityEnable" in library.read_bytes()
    injected = run("kprofctl", "run", "--", "printenv", "CUDA_INJECTION64_PATH", **options).stdout
    assert Path(injected.strip()).samefile(library)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    made = make_venv(tmp_path_factory.mktemp("wheel"))
    pip_install(made, "--no-index", WHEEL)
    return made


def test_the_wheel_profiles_a_program_and_answers_in_pandas_with_no_path(programs, tmp_path):
    check_training(programs, tmp_path)
    pip_install(programs, "pandas")
    run(
        programs / "python", "-c", ASK, cwd=tmp_path, env=environment(PATH="/nonexistent", TZ="UTC")
    )
    assert "kprofd" in run(programs / "kprofd", "--help").stdout
    assert "Usage" in run(programs / "python", "-m", "kprof", "--help").stdout


def test_the_wheel_is_what_auditwheel_calls_manylinux_2_28_or_older(programs):
    pip_install(programs, "auditwheel")
    report = " ".join(run(programs / "auditwheel", "show", WHEEL).stdout.split())
    assert "manylinux_2_28" in WHEEL.name
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_', report)[1]) <= 28, report


def test_a_program_under_the_wheels_kprofctl_ignores_no_signal(programs, tmp_path):
    ctl = [programs / "kprofctl", "run", "--"]
    status = run(*ctl, "grep", "SigIgn", "/proc/self/status", cwd=tmp_path).stdout
    ignored = int(status.split()[1], 16)
    assert not any(ignored >> (number - 1) & 1 for number in (signal.SIGPIPE, signal.SIGXFSZ))


def test_the_git_repository_installs_with_no_cuda_toolkit(tmp_path):
    programs = make_venv(tmp_path)
    # Leaving out the optimiser halves the time.
    result = pip_install(
        programs, "--verbose", f"git+file://{ROOT}", SKBUILD_CMAKE_BUILD_TYPE="None"
    )
    assert re.search(r"CUPTI tracer against \S+/nvidia/cu13/include", result.stderr + result.stdout)
    check_training(programs, tmp_path)


def test_a_source_build_names_the_packages_that_it_lacks(programs, tmp_path):
    (tmp_path / "pc").mkdir()
    for folder in run("pkg-config", "--variable=pc_path", "pkg-config").stdout.strip().split(":"):
        for path in Path(folder).glob("*.pc"):
            if path.stem not in ("yajl", "libuv") and not (tmp_path / "pc" / path.name).exists():
                (tmp_path / "pc" / path.name).symlink_to(path)
    arguments = ["--target", tmp_path / "target", ROOT]
    result = pip_install(programs, *arguments, status=1, PKG_CONFIG_LIBDIR=str(tmp_path / "pc"))
    assert "sudo apt-get install libuv1-dev libyajl-dev\n" in result.stderr
