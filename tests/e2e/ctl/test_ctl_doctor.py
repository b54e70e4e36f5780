"""kprofctl doctor finds each fault, and says what to do about it."""

# Sanitizers: address

import json

import pytest
from harness import BUILD, LIBKPROF, environment, kprofctl, wait_for
from standin import cupti, step, traced

DRIVER = BUILD / "tests/standin/lib/driver"
# Each of the stand-in's releases has some of these, and test_cupti_versions.py checks which.
OF_RELEASES = ("known faults", "sources' CUPTI")


@pytest.fixture
def healthy(daemon, player):
    return traced(daemon.env(LD_LIBRARY_PATH=DRIVER))


def troubles(env, *arguments):
    result = kprofctl("doctor", "--format", "json", *arguments, env=env, status=None)
    checked = json.loads(result.stdout)["rows"]
    assert checked
    rows = [row for row in checked if row["result"] != "ok"]
    assert result.returncode == any(row["result"] == "fault" for row in rows)
    assert all(row["advice"] for row in rows)
    rows = [row for row in rows if row["check"] not in OF_RELEASES]
    return [f"{row['result']} {row['check']}: {row['detail']}" for row in rows]


def test_a_healthy_node_has_no_trouble_and_gains_no_source(daemon, healthy):
    text = kprofctl("doctor", env=healthy).stdout
    assert "with 2 GPUs" in text
    assert "[warning] known faults: with CUPTI 13.0.1, tracing CUDA graphs" in text
    assert text.endswith("Total: 0 faults, 1 warning.\n")
    assert daemon.rows("status") == []


@pytest.mark.parametrize(
    ("name", "value", "verdict", "detail"),
    [
        ("CUDA_INJECTION64_PATH", "", "warning injection", "is not set"),
        ("CUDA_INJECTION64_PATH", "/missing/libkprof.so", "fault injection", "No such file"),
        ("CUDA_INJECTION64_PATH", "/opt/libother.so", "fault injection", "another tool"),
        ("CUDA_INJECTION64_PATH", "libkprof.so", "warning injection", "not an absolute path"),
        ("NVTX_INJECTION64_PATH", "/missing/libkprof.so", "fault injection", "No such file"),
        ("KPROF_DIR", "/missing", "fault daemon", "no socket in /missing"),
        ("KPROF_DISABLE", "1", "fault variables", "KPROF_DISABLE is set"),
        ("KPROF_RANK", "first", "fault variables", "KPROF_RANK"),
        ("KPROF_FLUSH_MS", "251", "fault variables", "KPROF_FLUSH_MS"),
        ("KPROF_CUPTI_BUFFER_KIB", "15", "fault variables", "KPROF_CUPTI_BUFFER_KIB"),
        ("KPROF_LABELS", "a=1,b", "fault variables", "KPROF_LABELS"),
        ("KPROF_TRACE", "gpu,hots", "fault variables", "KPROF_TRACE"),
        ("KPROF_TRACE", "host", "warning variables", "no kernels are traced"),
        ("KPROF_SHARE", "off", "fault variables", "KPROF_SHARE cannot be"),
        ("KPROF_SHARE", "0", "warning variables", "own profiler can lose records"),
        ("KPROF_LABEL", "a=1", "warning variables", "close to KPROF_LABELS"),
        ("KPROF_CUPTI", "/missing/libcupti.so.13", "fault CUPTI", "No such file"),
        ("KPROF_CUPTI", "libm.so.6", "fault CUPTI", "not CUPTI"),
        ("STANDIN_DRIVER", "old", "fault CUPTI", "the driver is too old"),
        ("STANDIN_DEVICES", "0", "fault driver", "sees no GPU"),
    ],
)
def test_one_wrong_variable_is_one_finding(healthy, name, value, verdict, detail):
    (found,) = troubles({**healthy, name: value})
    assert found.startswith(f"{verdict}: ")
    assert detail in found


def test_cupti_12_will_do(healthy):
    assert troubles({**healthy, "KPROF_CUPTI": str(cupti("12.6"))}) == []


def test_a_library_that_is_no_driver_is_a_fault(healthy, folder):
    (folder / "libcuda.so.1").symlink_to(LIBKPROF)
    (found,) = troubles({**healthy, "LD_LIBRARY_PATH": str(folder)})
    assert found.startswith("fault driver: no CUDA program can run here")


def test_dead_sockets_are_faults(daemon, healthy):
    daemon.kill()
    ingest, control = troubles(healthy)
    assert ingest.startswith("fault ingest socket: ") and "refused" in ingest
    assert control.startswith("fault control socket: ") and "refused" in control


def test_modes_that_shut_users_out_or_let_them_in_are_warnings(daemon, healthy):
    (daemon.dir / "ingest").chmod(0o700)
    daemon.db.chmod(0o644)
    shut, open_to_all = troubles(healthy)
    assert "mode 700, so other users' programs cannot report" in shut
    assert "mode 644" in open_to_all


def test_a_paused_program_is_named(daemon, player, healthy):
    playing = player.start(step("kernel", name="saxpy"), step("wait"), env=healthy)
    wait_for(lambda: daemon.rows("status"), "the source")
    daemon.ctl("pause")
    (found,) = wait_for(lambda: troubles(healthy), "the pause to show")
    assert f"pid {playing.pid}: paused since" in found


def test_with_db_the_file_is_checked(folder):
    (folder / "notes.txt").write_text("not a database, " * 100)
    assert troubles(environment(), "--db", folder / "notes.txt")[0].startswith("fault store: ")
