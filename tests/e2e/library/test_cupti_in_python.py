"""A real Python that starts CUDA before `import torch` gets the CUPTI that torch would bring."""

# Sanitizers: none

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from client import only
from harness import BUILD, kprofctl, run
from standin import cupti, traced

DRIVER = BUILD / "tests/standin/lib/driver"
PYTHON = f"python3.{sys.version_info.minor}"
SITE = f"lib/{PYTHON}/site-packages"
# ctypes lets go of the GIL during the call, as CuPy does.
PROGRAM = """
import ctypes
ctypes.CDLL("libcuda.so.1").cuInit(0)
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line})
"""


@pytest.fixture
def env(daemon, player, folder):
    """The system's CUPTI is the stand-in's 13.1, and the user has no packages."""
    path = f"{DRIVER}:{cupti('13.1').parent}"
    made = traced(daemon.env(), KPROF_CUPTI="", LD_LIBRARY_PATH=path, HOME=folder / "home")
    return {name: value for name, value in made.items() if not name.startswith("PYTHON")}


def make_venv(path, *options):
    run(sys.executable, "-m", "venv", "--without-pip", *options, path)
    return path


@pytest.fixture
def venv(folder):
    return make_venv(folder / "venv")


def install(packages, release="13.0"):
    """Puts the stand-in where pip puts that release, and returns its path."""
    place = packages / "nvidia" / ("cu13" if release.startswith("13") else "cuda_cupti") / "lib"
    place.mkdir(parents=True)
    return Path(shutil.copy(cupti(release), place))


def empty_library(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-shared", "-x", "c", "/dev/null", "-o", path)
    return f"import ctypes, os\nctypes.CDLL('{path}')\n"


def loaded(python, env, before="", **options):
    return Path(run(python, "-c", before + PROGRAM, env=env, **options).stdout.strip())


def with_driver(env, folder, release):
    """The driver's installer names the file after the release, and links libcuda.so.1 to it."""
    shutil.copy(DRIVER / "libcuda.so.1", folder / f"libcuda.so.{release}")
    (folder / "libcuda.so.1").symlink_to(f"libcuda.so.{release}")
    return {**env, "LD_LIBRARY_PATH": f"{folder}:{env['LD_LIBRARY_PATH']}"}


def activated(env, venv):
    return {**env, "PATH": f"{venv}/bin:{os.environ['PATH']}"}


@pytest.mark.parametrize("options", [[], ["--copies"]])
def test_a_virtual_environment_need_not_be_activated(env, folder, options):
    venv = make_venv(folder / "venv", *options)
    assert loaded(venv / "bin/python", env) == cupti("13.1")
    wheel = install(venv / SITE)
    assert loaded(venv / "bin/python", env) == wheel
    assert loaded("bin/python", env, cwd=venv) == wheel
    assert loaded("python", activated(env, venv)) == wheel


@pytest.mark.parametrize("first_line", ["{}/bin/python", "/usr/bin/env python"])
def test_a_console_script_has_the_packages_of_its_interpreter(env, folder, venv, first_line):
    wheel = install(venv / SITE)
    script = folder / "torchrun"
    script.write_text(f"#!{first_line.format(venv)}{PROGRAM}")
    script.chmod(0o755)
    chosen = activated(env, venv) if "env " in first_line else env
    assert run(script, env=chosen).stdout == f"{wheel}\n"


def test_an_activated_environment_does_not_count_for_another_python(env, folder, venv):
    install(venv / SITE)
    other = make_venv(folder / "other")
    chosen = {**activated(env, venv), "VIRTUAL_ENV": str(venv)}
    assert loaded(other / "bin/python", chosen) == cupti("13.1")


def test_a_loaded_module_leads_to_the_environment_after_a_change_of_folder(env, folder, venv):
    wheel = install(venv / SITE)
    install(folder / "home/.local" / SITE)
    before = empty_library(venv / SITE / "cupy/core.so") + "os.chdir('/')"
    assert loaded("bin/python", env, before, cwd=venv) == wheel


def test_packages_that_the_program_found_itself_come_last(env, folder, venv):
    elsewhere = install(folder / "runfiles/site-packages")
    before = empty_library(folder / "runfiles/site-packages/cupy/core.so")
    assert loaded(venv / "bin/python", env, before) == elsewhere
    wheel = install(venv / SITE)
    assert loaded(venv / "bin/python", env, before) == wheel


def test_the_wheel_comes_before_the_toolkit_of_a_loaded_runtime(env, folder, venv):
    before = empty_library(folder / "toolkit/libcudart.so.12")
    beside = Path(shutil.copy(cupti("12.6"), folder / "toolkit"))
    assert loaded(venv / "bin/python", env, before) == beside
    wheel = install(venv / SITE, "12.6")
    assert loaded(venv / "bin/python", env, before) == wheel


def test_kprof_cupti_comes_before_the_wheel(env, venv):
    install(venv / SITE)
    assert loaded(venv / "bin/python", {**env, "KPROF_CUPTI": str(cupti())}) == cupti()


def test_a_damaged_wheel_is_passed_over(env, venv):
    install(venv / SITE).write_text("cut short")
    assert loaded(venv / "bin/python", env) == cupti("13.1")


def test_the_order_is_that_of_pythons_own_imports(env, folder):
    venv = make_venv(folder / "venv", "--system-site-packages")
    places = [folder / "target", venv / SITE, folder / "home/.local" / SITE]
    wheels = [install(place) for place in places]
    env["PYTHONPATH"] = f"{folder}/missing::{folder}/target"
    python = venv / "bin/python"
    for place, wheel in zip(places, wheels, strict=True):
        imported = run(python, "-c", "import nvidia; print(nvidia.__path__[0])", env=env).stdout
        assert (imported, loaded(python, env)) == (f"{place}/nvidia\n", wheel)
        shutil.rmtree(place / "nvidia")


def test_the_users_packages_count_only_where_python_sees_them(env, folder, venv):
    wheel = install(folder / "home/.local" / SITE)
    assert loaded(sys.executable, env) == wheel
    assert loaded(venv / "bin/python", env) == cupti("13.1")
    assert loaded(sys.executable, {**env, "PYTHONNOUSERSITE": "1"}) != wheel
    moved = install(folder / "base" / SITE)
    assert loaded(sys.executable, {**env, "PYTHONUSERBASE": str(folder / "base")}) == moved


@pytest.fixture
def installation(folder):
    """A Python with a prefix of its own, as conda makes."""
    prefix = folder / "prefix"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib" / PYTHON).mkdir(parents=True)
    shutil.copy(sys.executable, prefix / "bin/python")
    for entry in Path(sysconfig.get_path("stdlib")).iterdir():
        if not entry.name.endswith("-packages"):
            (prefix / "lib" / PYTHON / entry.name).symlink_to(entry)
    return prefix


@pytest.mark.parametrize(
    "place",
    [
        SITE,
        f"lib64/{PYTHON}/site-packages",
        f"local/lib/{PYTHON}/dist-packages",
        "lib/python3/dist-packages",
    ],
)
def test_an_installations_own_packages_are_found(env, installation, place):
    wheel = install(installation / place)
    assert loaded(installation / "bin/python", env) == wheel


def test_condas_own_cupti_is_found(env, installation):
    (installation / "conda-meta").mkdir()
    package = Path(shutil.copy(cupti("12.6"), installation / "lib"))
    assert loaded(installation / "bin/python", env) == package


@pytest.mark.parametrize(("driver", "release"), [("575.57.08", "12.6"), ("580.65.06", "13.0")])
def test_the_driver_chooses_between_12_and_13_and_doctor_agrees(env, folder, venv, driver, release):
    wheels = {each: install(venv / SITE, each) for each in ("12.6", "13.0")}
    env = activated(with_driver(env, folder, driver), venv)
    assert loaded("python3", env) == wheels[release]
    rows = json.loads(kprofctl("doctor", "--format", "json", env=env).stdout)["rows"]
    found = {row["check"]: row["detail"].split()[0] for row in rows}
    assert found["python3's CUPTI"] == str(wheels[release])
    assert found["CUPTI"] == str(cupti("13.1"))


def test_an_old_driver_gets_the_systems_12_before_any_13(env, folder, venv):
    install(venv / SITE)
    env["LD_LIBRARY_PATH"] += f":{cupti('12.6').parent}"
    assert loaded(venv / "bin/python", with_driver(env, folder, "570.86.10")) == cupti("12.6")


def test_status_has_the_drivers_release(env, daemon, folder, venv):
    loaded(venv / "bin/python", with_driver(env, folder, "580.65.06"))
    assert only(daemon.rows("status"))["driver_release"] == "580.65.06"
