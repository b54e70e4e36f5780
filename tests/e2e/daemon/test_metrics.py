"""kprofd --metrics, scraped directly. test_prometheus.py has the real server."""

import contextlib
import re
import resource
import socket
import urllib.error

import pytest
import wire
from folding import expire, fold, reload
from harness import KPROFD, LIBKPROF, QUICK, ROOT, SANITIZE, run, wait_for
from nights import Night
from scraping import Page, address_of, fetch, gpu, page_with
from standin import cupti
from wire import EPOCH, SECOND, common, ingest

ANY_PORT = "127.0.0.1:0"
NAMES = ["ampere_sgemm_128x64_nn", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "_Z4stepv"]


@pytest.fixture
def daemon(new_daemon):
    return new_daemon(metrics=ANY_PORT).start()


def kernels(names, duration=1000, start=EPOCH, device=0):
    return [
        {"name": name, "start": start + 700 * i, "duration": duration + i % 7, "device": device}
        for i, name in enumerate(names)
    ]


def work_of(rows):
    return sum(row["count"] for row in rows), sum(row["total_ns"] for row in rows)


def settled(daemon, launches):
    fold(daemon)
    page = page_with(daemon, lambda page: page.work("kernel")[0] >= launches, "the launches")
    assert page.work("kernel")[0] == launches
    return page


def test_the_sums_are_those_of_query_and_overview(daemon):
    devices = [gpu(0), gpu(1)]
    others = [
        {"kind": kind, "name": kind, "start": EPOCH + SECOND, "duration": 50, "device": 1}
        for kind in ("memcpy", "range")
    ]
    wire.store(daemon, kernels(NAMES * 40) + kernels(NAMES * 9, device=1) + others, devices)
    settled(daemon, 147)
    # A second process, which knows the second GPU as its first, overlaps the first in part.
    wire.store(daemon, kernels(NAMES * 20, 300), [{**gpu(1), "ordinal": 0}])
    page = settled(daemon, 207)

    for device in devices:
        labels = {"UUID": device["uuid"], "gpu": str(device["index"]), "modelName": device["name"]}
        rows = daemon.rows("query", "--by", "class", "--gpu", device["uuid"])
        assert len(rows) == 3
        for row in rows:
            assert page.work("kernel", **labels, **{"class": row["class"]}) == work_of([row])
        (row,) = daemon.rows("overview", "--by", "gpu", "--gpu", device["uuid"])
        assert page.sum("kprof_gpu_busy_seconds_total", **labels) * SECOND == row["busy_ns"]
    rows = daemon.rows("query")
    assert len(rows) == len(NAMES)
    for row in rows:
        labels = {key: row[key] for key in ("kernel_id", "short_name", "class")}
        assert page.work("top_kernel", **labels) == work_of([row])
    assert page.work("top_kernel", kernel_id="other") == (0, 0)
    assert page.sum("kprof_records_stored_total") == 209
    assert not re.search(r'[{,](job|instance)="', page.text)


def test_time_counts_in_the_class_that_the_configuration_gives_by_then(daemon):
    wire.store(daemon, kernels(["mystery"]), [gpu(0)])
    settled(daemon, 1)
    daemon.configure(metrics=ANY_PORT, class_conv="myst")
    reload(daemon)
    wire.store(daemon, kernels(["mystery"] * 2), [gpu(0)])
    page = settled(daemon, 3)
    assert [page.work("kernel", **{"class": name})[0] for name in ("other", "conv")] == [1, 2]


def test_a_traced_program_shows_under_its_gpu(daemon, player):
    env = daemon.env(CUDA_INJECTION64_PATH=LIBKPROF, KPROF_CUPTI=cupti())
    player.run("kernel name=step", env=env)
    (row,) = wait_for(lambda: daemon.rows("query", "--by", "gpu"), "the kernel")
    page = settled(daemon, 1)
    ((labels, busy),) = page.select("kprof_gpu_busy_seconds_total")
    assert labels["UUID"] == row["gpu_uuid"] and labels["modelName"]
    assert busy * SECOND == row["total_ns"]


def test_steps_and_their_idle_time_are_those_of_the_commands_and_bounded(daemon):
    night = Night({"kernel_a": 0.5, "kernel_b": 0.3, "kernel_c": 0.2}, 1, minutes=3)
    night.store(daemon, "first")
    night.store(daemon, "imported", imported=True)
    rows = daemon.rows("query", "--kind", "step", "--by", "gpu", "--job", "first")
    fold(daemon)
    count = sum(row["count"] for row in rows)
    page = page_with(daemon, lambda page: page.sum("kprof_steps_total") >= count, "the steps")
    assert len(rows) == 2 and page.sum("kprof_steps_total") == count > 60
    for row in rows:
        labels = {"hpc_job": "first", "UUID": row["gpu_uuid"]}
        assert page.sum("kprof_step_seconds_total", **labels) * 10**9 == row["total_ns"]
        waited = page.sum("kprof_step_idle_seconds_total", cause="input", **labels)
        assert float(waited) == pytest.approx(0.4 * row["count"], rel=0.05)

    for number in range(10):
        night.store(daemon, f"job{number}")
    fold(daemon)
    page = page_with(daemon, lambda page: len(page.select("kprof_steps_total")) >= 16, "more jobs")
    assert len(page.select("kprof_step_idle_seconds_total")) == 16 * 5
    assert page.sum("kprof_steps_total", hpc_job="first") == count


def test_imports_count_apart_from_the_nodes_own_work(daemon):
    wire.store(daemon, kernels(NAMES), [gpu(0)])
    before = settled(daemon, 3)
    wire.store(daemon, kernels(NAMES * 2, start=EPOCH + SECOND), [gpu(0)], imported=True)
    page = settled(daemon, 9)
    for metric in ("kernel", "top_kernel"):
        assert page.work(metric) == work_of(daemon.rows("query"))
        assert page.work(metric, imported="") == before.work(metric)
    assert page.work("kernel", imported="true", UUID="")[0] == 6
    assert page.sum("kprof_records_stored_total", imported="true") == 6
    busy = "kprof_gpu_busy_seconds_total"
    assert page.select(busy) == before.select(busy) != []


def test_series_are_bounded_and_no_counter_goes_down(daemon):
    names = 10_000 if SANITIZE or QUICK else 100_000
    seen = {}

    def check(launches):
        page = settled(daemon, launches)
        assert len(page.series) <= 1000
        assert page.work("top_kernel") == page.work("kernel")
        for key, value in page.series.items():
            if key[0].endswith("_total"):
                assert value >= seen.get(key, 0), key
                seen[key] = value
        return page

    def top(page):
        return {labels["short_name"] for labels, _ in page.select("kprof_top_kernel_seconds_total")}

    first, second = ([f"{job}_{i}" for i in range(100)] for job in ("first", "second"))
    wire.store(daemon, kernels(first, 10**6), [gpu(0)])
    assert top(check(100)) == {*first, "other"}
    for number in range(8):
        light = [f"generated_{i}" for i in range(number, names, 8)]
        records = kernels(light, 10, device=number) + kernels(second, 10**7, device=number)
        wire.store(daemon, records, [gpu(number)])
    page = check(names + 900)
    assert top(page) == {*second, "other"}
    assert page.work("kernel") == work_of(daemon.rows("query", "--by", "class"))

    wire.store(daemon, kernels(first, 10**10), [gpu(0)])
    assert top(check(names + 1000)) == {*first, "other"}
    daemon.ctl("clear", "--all")
    wire.store(daemon, kernels(NAMES), [gpu(0)])
    check(names + 1003)
    expire(daemon, "hours")
    assert daemon.rows("query") == []
    check(names + 1003)


def test_odd_gpus_jobs_and_names_leave_the_page_valid_and_bounded(daemon):
    odd = 'a"b\\c\nd} 1\n# \u00e9'
    devices = [{**gpu(number), "name": odd + "\u20ac" * 100} for number in range(200)]
    source = wire.Source(daemon, job=odd)
    source.flush(
        [*kernels([odd, "\u20ac" * 500, b"\xff\x00"], device=None), *kernels(NAMES, device=900)]
    )
    page = settled(daemon, 6)
    assert page.work("kernel", gpu="")[0] == page.work("kernel", gpu="900", UUID="")[0] == 3
    series = page.select("kprof_top_kernel_seconds_total")
    assert len(series) >= 6
    for labels, _ in series:
        assert 0 < len(labels["short_name"].encode()) <= 96

    records = [kernels(NAMES[:1], device=number)[0] for number in range(200)]
    source.flush(records, devices=[common.Device(**device) for device in devices])
    settled(daemon, 206)
    page = page_with(daemon, lambda page: page.sum("kprof_job_info") > 1, "the job's GPUs")
    assert page.sum("kprof_job_info", hpc_job=odd) == 128
    assert len(page.select("kprof_gpu_busy_seconds_total")) == 65
    assert page.work("kernel", gpu="other")[0] == 200 - 62
    source.close()


def test_jobs_states_drops_and_disk_use_are_shown(daemon):
    def states(page):
        return {labels["state"]: n for labels, n in page.select("kprof_sources") if n}

    wire.store(daemon, kernels(NAMES), [gpu(0)], job="over")
    wire.store(daemon, [], job="cleared")
    daemon.ctl("clear", "--job", "cleared")
    wire.Source(daemon, job="crashed").close()
    pod = {"POD_NAME": "trainer-0", "POD_NAMESPACE": "research"}
    with contextlib.ExitStack() as stack:
        for state in common.TracingState.values():
            source = stack.enter_context(wire.Source(daemon, job="4812", labels=pod))
            change = ingest.StateChange(state=state, time_ns=EPOCH)
            source.flush(devices=[common.Device(**gpu(3))], states=[change])
        losses = [ingest.Loss(cause=cause, count=10 + cause, time_ns=EPOCH) for cause in range(4)]
        source.flush([{"start": None, "duration": 1}], losses=losses)
        names = ("tracing", "paused", "silent", "stood_down", "partial", "finished", "incomplete")
        page = page_with(daemon, lambda page: states(page) == dict.fromkeys(names, 1), "the states")
    labels = {"gpu": "3", "UUID": gpu(3)["uuid"], "modelName": gpu(3)["name"], "hpc_job": "4812"}
    assert page.select("kprof_job_info") == [
        ({**labels, "pod": "trainer-0", "namespace": "research"}, 1)
    ]
    dropped = page.select("kprof_records_dropped_total", imported="")
    assert {labels["cause"]: count for labels, count in dropped} == {
        "buffer_full": 10,
        "cupti": 11,
        "limit": 12,
        "invalid": 14,
    }
    page = page_with(daemon, lambda page: not page.select("kprof_job_info"), "the job to end")
    assert page.sum("kprof_store_limit_bytes") == daemon.json("status")["daemon"]["max_disk_bytes"]
    assert page.sum("kprof_store_size_bytes") > daemon.db.stat().st_size

    manual = (ROOT / "docs/operate/prometheus.md").read_text()
    metrics = re.findall(r"# TYPE (\w+)", page.text)
    assert metrics and [name for name in metrics if name not in manual] == []


def test_a_record_counts_once_across_write_errors_and_a_restart(daemon):
    def limit(size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def failing(page):
        return page.sum("kprof_store_failing", operation="write")

    with wire.Source(daemon) as source:
        limit(4096)
        source.send(kernels(NAMES), flush=True)
        assert page_with(daemon, failing, "the error").sum("kprof_records_stored_total") == 0
        limit(resource.RLIM_INFINITY)
        source.wait_stored()
    assert settled(daemon, 3).sum("kprof_records_stored_total") == 3

    address = address_of(daemon)
    daemon.stop()
    daemon.configure(metrics=address)
    daemon.start()
    wire.store(daemon, kernels(NAMES * 2))
    assert not failing(settled(daemon, 6))


def test_counters_are_served_while_the_store_cannot_be_read(daemon):
    def failing(page):
        return page.sum("kprof_store_failing", operation="read")

    wire.store(daemon, kernels(NAMES))
    settled(daemon, 3)
    moved = daemon.db.rename(daemon.folder / "moved")
    page = page_with(daemon, failing, "the error")
    assert page.work("kernel")[0] == 3 and page.select("kprof_sources") == []
    moved.rename(daemon.db)
    page = page_with(daemon, lambda page: not failing(page), "the recovery")
    assert page.sum("kprof_sources") == 1
    assert daemon.log().count("the metrics lack sources and jobs: cannot read") == 1


def test_kernel_names_can_be_turned_off_while_it_runs(daemon):
    wire.store(daemon, kernels(NAMES))
    kernel_id = daemon.rows("query", "--kernel", "sgemm")[0]["kernel_id"]
    before = settled(daemon, 3)
    assert "sgemm" in before.text and kernel_id in before.text
    daemon.configure(metrics=ANY_PORT, metrics_kernel_names="off")
    reload(daemon)
    page = Page(daemon)
    assert "sgemm" not in page.text and kernel_id not in page.text
    assert page.work("kernel") == before.work("kernel")
    assert "restart" not in daemon.log()
    daemon.configure()
    reload(daemon)
    assert "a new value of metrics takes effect only after a restart" in daemon.log()
    assert Page(daemon).work("top_kernel") == before.work("top_kernel")


def test_other_requests_and_stalled_clients_disturb_nothing(daemon):
    address = address_of(daemon)
    for path, data, status in (("/", None, 404), ("/metrics", b"x", 405)):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            fetch(f"http://{address}{path}", data=data)
        assert refusal.value.code == status
    assert fetch(f"http://{address}/metrics", method="HEAD") == ""
    with contextlib.ExitStack() as stack:
        for request in (b"", b"GET /metr", b"\xff" * 999, b"GET /metrics HTTP/1.0\r\n\r\n"):
            stack.enter_context(socket.create_connection(address.split(":"))).sendall(request)
        wire.store(daemon, kernels(NAMES))
        settled(daemon, 3)
        daemon.stop()


def test_metrics_are_off_by_default_and_a_bad_address_is_explained(new_daemon, daemon):
    other = new_daemon()

    def refusal(*flags, status):
        return run(*other.command(), *flags, status=status).stderr

    for text in ("9477", "node7:9477", "127.0.0.1", "127.0.0.1:65536", "::1:9477", "[:1", ""):
        assert "--metrics must be an IP address and a port" in refusal("--metrics", text, status=2)
    taken = address_of(daemon)
    assert f"metrics on {taken}: Address already in use" in refusal("--metrics", taken, status=1)
    private = ("--private", "--db", other.db, "--dir", other.dir, "--metrics", ANY_PORT)
    assert "serves no --metrics" in run(KPROFD, *private, status=2).stderr
    other.configure(metrics_kernel_names="no")
    assert ":1: metrics_kernel_names must be 'on' or 'off'" in refusal(status=1)
    other.configure()
    other.start()
    wait_for(lambda: "listening in" in other.log(), "the start")
    assert "serving" not in other.log()
