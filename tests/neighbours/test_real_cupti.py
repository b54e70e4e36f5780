"""Real releases of CUPTI, with no GPU: loading them, hooking them, and reading their records."""

import json
import re
import sys
import time
from pathlib import Path

import pytest
from client import client, only
from cupti_wheels import CALLABLE, RELEASES, STANDIN_DRIVER, each
from harness import BUILD, LIBKPROF, ROOT, cmake_setting, environment, kprofctl, run, wait_for
from installation import PROGRAMS
from standin import step, traced

HOOKS_ALONE = BUILD / "tests/lib/libhooks_alone.so"
HOOKED = [
    "cuptiSubscribe",
    "cuptiActivityRegisterTimestampCallback",
    "cuptiActivityRegisterCallbacks",
    "cuptiActivitySetAttribute",
    "cuptiActivityEnable",
    "cuptiActivityDisable",
    "cuptiActivityFlushAll",
    "cuptiActivityGetNumDroppedRecords",
    "cuptiFinalize",
]
# How a library may be linked to CUPTI. The first is loaded after the hooks are installed.
LINKINGS = {
    "late.so": ["-Wl,-z,relro,-z,now"],
    "lazy.so": ["-Wl,-z,lazy"],
    "bound.so": ["-Wl,-z,relro,-z,now"],
    "no_plt.so": ["-fno-plt", "-Wl,-z,relro"],
}

WORK = "kind start end deviceId streamId correlationId graphId graphNodeId"
COPY = f"{WORK} bytes copyKind srcKind dstKind"
# By the stem of a record's type, the fields that kprof reads.
FIELDS = {
    "Kernel": f"""{WORK} name gridX gridY gridZ blockX blockY blockZ registersPerThread
        staticSharedMemory dynamicSharedMemory""",
    "Memcpy": COPY,
    "MemcpyPtoP": COPY,
    "Memset": f"{WORK} bytes memoryKind",
    "API": "kind cbid start end threadId correlationId",
    "Device": """kind id name uuid migUuid isCudaVisible isMigEnabled computeCapabilityMajor
        computeCapabilityMinor numMultiprocessors numThreadsPerWarp maxThreadsPerBlock
        maxWarpsPerMultiprocessor maxBlocksPerMultiprocessor maxRegistersPerBlock
        maxRegistersPerMultiprocessor maxSharedMemoryPerBlock maxSharedMemoryPerMultiprocessor""",
}


def assert_runs_on_untraced(player, daemon, release, **variables):
    env = traced(daemon.env(), KPROF_CUPTI=release.library, **variables)
    script = step("kernel", name="k"), step("print", text="ran"), step("exit", status=7)
    assert player.run(*script, env=env, status=7).stdout == "ran\n"
    answer = wait_for(lambda: (status := daemon.json("status"))["rows"] and status, "the source")
    (gap,) = answer["coverage"]["gaps"]
    assert gap["state"] == "stood down"
    assert "driver" in gap["reason"]
    assert daemon.rows("query") == []


@each(RELEASES)
def test_with_no_driver_the_program_runs_on_untraced(player, daemon, release):
    assert_runs_on_untraced(player, daemon, release, STANDIN_DRIVER="none")


@each(RELEASES)
def test_with_a_driver_that_it_cannot_use_the_program_runs_on(request, player, daemon, release):
    if release.version.startswith("13.2."):
        fault = "13.2 crashes on a driver that starts CUDA and has no export tables, as ours"
        request.applymarker(pytest.mark.xfail(reason=fault, strict=True))
    assert_runs_on_untraced(player, daemon, release)


@each(RELEASES)
def test_the_toolkits_stub_is_not_taken_for_a_driver(folder, release):
    toolkit = Path(cmake_setting("KPROF_CUDA_INCLUDE")).parent
    (folder / "libcuda.so.1").symlink_to(next(toolkit.glob("lib*/stubs/libcuda.so")))
    env = environment(LD_LIBRARY_PATH=folder, KPROF_CUPTI=release.library)
    assert "only a stub" in only(client("check_cupti", env))
    answer = kprofctl("doctor", "--format", "json", env=env, status=None)
    results = {row["check"]: row["result"] for row in json.loads(answer.stdout)["rows"]}
    assert results["driver"] == "fault" and "crash" not in answer.stdout


def build_users(folder, release, names):
    """Libraries that use the release, each linked as LINKINGS says."""
    for name in names:
        flags = *LINKINGS[name], *release.link_flags()
        release.compile("-shared", PROGRAMS / "cupti_user.c", *flags, "-o", folder / name)
    return [folder / name for name in names]


def run_users(users, release, mode, env=None):
    arguments = mode, STANDIN_DRIVER, release.library, *users
    return json.loads(run(sys.executable, PROGRAMS / "hooked.py", *arguments, env=env).stdout)


def assert_hooked(result, users, injection):
    everything = dict.fromkeys(HOOKED, injection.resolve().name)
    assert result["dlsym"] == everything
    assert result["slots"] == {user.name: everything for user in users}
    assert {"r--p", "r-xp", "rw-p"} <= set(result["protections"]["before"].values())
    assert result["protections"]["after"] == result["protections"]["before"]


@each(CALLABLE)
def test_kprof_hooks_every_caller_and_changes_no_result(folder, daemon, release):
    users = build_users(folder, release, LINKINGS)
    alone = run_users(users, release, "calls")
    assert alone["dlsym"] == dict.fromkeys(HOOKED, release.library.name)
    assert {call.partition("(")[0] for call, _ in alone["calls"]} == set(HOOKED)
    hooked = run_users(users, release, "calls", daemon.env(CUDA_INJECTION64_PATH=LIBKPROF))
    assert_hooked(hooked, users, LIBKPROF)
    assert hooked["calls"] == alone["calls"]


@each(RELEASES)
def test_the_hooks_alone_reach_every_caller(folder, release):
    """The whole of kprof hooks a release only after it has told its version."""
    env = environment(CUDA_INJECTION64_PATH=HOOKS_ALONE)
    users = build_users(folder, release, ("late.so", "bound.so", "no_plt.so"))
    assert_hooked(run_users(users, release, "no-calls", env), users, HOOKS_ALONE)


def layout(compile_program, folder, types):
    """The offset and the size of each field in FIELDS, in the given type for each stem."""
    lines = [
        f'printf("{stem}.{field} %zu %zu\\n", offsetof({types[stem]}, {field}), '
        f"sizeof((({types[stem]} *)0)->{field}));"
        for stem, fields in FIELDS.items()
        for field in fields.split()
    ]
    headers = [f"#include <{name}.h>" for name in ("cupti_activity", "stddef", "stdio")]
    (folder / "layout.c").write_text("\n".join([*headers, "int main(void) {", *lines, "}\n"]))
    compile_program(folder / "layout.c", "-o", folder / "layout")
    printed = run(folder / "layout").stdout.splitlines()
    assert len(printed) == len(lines)
    return printed


@each(RELEASES)
def test_the_fields_that_kprof_reads_are_where_the_release_puts_them(folder, release):
    def compile_as_kprof(*arguments):
        folders = map(cmake_setting, ("KPROF_CUPTI_INCLUDE", "KPROF_CUDA_INCLUDE"))
        run(cmake_setting("CMAKE_C_COMPILER"), *(f"-I{path}" for path in folders), *arguments)

    reader = (ROOT / "client-lib/tracers/cupti/activity.c").read_text()
    read = {stem: re.search(rf"\bCUpti_Activity{stem}\d*\b", reader)[0] for stem in FIELDS}
    written = {stem: release.record_type(stem) for stem in FIELDS}
    assert layout(compile_as_kprof, folder, read) == layout(release.compile, folder, written)


def build_walked_cupti(folder, release):
    """A CUPTI that agrees to be started, but has the real release's version and way of walking."""
    renamed = [
        f"-D{name}=idle_{name}" for name in ("cuptiActivityGetNextRecord", "cuptiGetVersion")
    ]
    folders = ROOT, *map(cmake_setting, ("KPROF_CUPTI_INCLUDE", "KPROF_CUDA_INCLUDE"))
    flags = "-c", "-fPIC", "-D_GNU_SOURCE", *renamed, *(f"-I{path}" for path in folders)
    idle, library = folder / "idle.o", folder / "walked_cupti.so"
    source = ROOT / "tests/bench/programs/idle_cupti.c"
    run(cmake_setting("CMAKE_C_COMPILER"), *flags, source, "-o", idle)
    types = [f"-D{stem.upper()}={release.record_type(stem)}" for stem in FIELDS]
    source = PROGRAMS / "records.c"
    release.compile("-shared", *types, source, idle, *release.link_flags(), "-o", library)
    return library


@each(CALLABLE)
def test_the_release_walks_a_buffer_of_its_own_records_into_kprof(folder, daemon, release):
    library = build_walked_cupti(folder, release)
    start_s = int(time.time()) + 1
    # The driver is not started, so the device is known only from its record.
    program = f"""if True:
        import ctypes
        ctypes.CDLL("{STANDIN_DRIVER}")
        ctypes.CDLL("{LIBKPROF}").InitializeInjection()
        ctypes.CDLL("{library}").deliver_records(ctypes.c_uint64({start_s * 10**9}))
    """
    run(sys.executable, "-c", program, env=daemon.env(KPROF_CUPTI=library, KPROF_TRACE="launch"))

    def timed(n):
        start = time.strftime(f"%Y-%m-%dT%H:%M:%S.{1000 * n:09}Z", time.gmtime(start_s))
        return {"start": start, "duration_ns": 100 + n}

    def work(n, name, **more):
        gpu = {"gpu_uuid": "GPU-12121212-1212-1212-1212-121212121212", "gpu_name": "Recorded GPU"}
        ids = {"stream": 200 + n, "correlation": 300 + n, "graph": 400 + n}
        ids["graph_node"] = (5 << 32) + n
        return {"name": name, **timed(n), **gpu, **ids, **more}

    shape = {"grid": [11, 12, 13], "block": [32, 3, 2], "registers": 40}
    shape |= {"static_shared_bytes": 512, "dynamic_shared_bytes": 2048}
    expected = {
        "launch": [{"name": "cuLaunchKernelEx", **timed(0), "thread": 77, "correlation": 301}],
        "kernel": [work(1, "saxpy()", **shape), work(5, "saxpy()", **shape)],
        "memcpy": [
            work(2, "Memcpy DtoH (Device -> Pinned)", bytes=5002),
            work(3, "Memcpy PtoP (Device -> Device)", bytes=5003),
        ],
        "memset": [work(4, "Memset (Managed)", bytes=5004)],
    }
    wait_for(lambda: daemon.rows("status")[0]["state"] == "finished", "the last records")
    for kind, records in expected.items():
        answer = daemon.json("trace", "--kind", kind)
        assert [{key: row[key] for key in records[0]} for row in answer["rows"]] == records
        assert answer["coverage"]["warnings"] == []
