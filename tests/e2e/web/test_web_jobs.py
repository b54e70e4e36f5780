"""The jobs, a job's page and the timeline in headless Chromium, used with mouse, wheel and keys."""

# Sanitizers: none

import gzip
import json
import time
from datetime import datetime

import pytest
import wire
from ctl_data import GPU, MS, START, Feed, training
from dashboard import Dashboard, chart, column, nanoseconds, needs_web, requests, settings
from expected import trace_files
from harness import NO_TRACES, TRACES, Daemon, wait_for
from nights import ALL_REDUCE, STEP_NS, Fault, Night
from versions import OLD
from wire import EPOCH, HOUR, MINUTE, SECOND, common, ingest

pytestmark = needs_web

KERNELS = {"sgemm": 0.5, "flash_fwd_kernel": 0.3, "softmax": 0.2}
SLOW_RANK, FAULT_MINUTE = 2, 120


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A dashboard of a file with a simulated night, in which one rank's GPU gets slower."""
    daemon = Daemon(tmp_path_factory.mktemp("night")).start()
    try:
        fault = Fault("throttled", FAULT_MINUTE, 0.3, rank=SLOW_RANK)
        Night(KERNELS, 1, minutes=360, ranks=4, faults=[fault]).store(daemon, "4812", imported=True)
        wire.store(daemon, training(9), GPU, job="small", imported=True)
        with Dashboard("--dir", daemon.dir) as made:
            yield made
    finally:
        daemon.stop()


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    if not TRACES:
        pytest.skip(NO_TRACES)
    daemon = Daemon(tmp_path_factory.mktemp("real")).start()
    daemon.ctl("import", "--job=resnet", TRACES / "steps/v100_resnet50_no_workers.json.gz")
    daemon.ctl("import", "--job=dlrm", *trace_files(TRACES, "v100_dlrm_8rank"))
    try:
        with Dashboard("--dir", daemon.dir) as made:
            yield made
    finally:
        daemon.stop()


def instant(text):
    """Nanoseconds, to the microsecond."""
    return round(datetime.fromisoformat(text).timestamp() * 1e6) * 1000


def window(page):
    return instant(settings(page)["from"]), instant(settings(page)["to"])


def place(page, lane, time_ns, process=0):
    """Where a time is on a lane of the timeline."""
    start, end = window(page)
    canvas = page.locate(".lanes")
    labels = page.each(".lane", "[e.textContent, e.getBoundingClientRect().y]")
    top = [y for text, y in labels if text == lane][process]
    return canvas["x"] + canvas["width"] * (time_ns - start) / (end - start), top + 8


def click(page, x, y):
    page.drag(x, x, y)


def details(page):
    return dict(page.each("#tooltip dt", "[e.textContent, e.nextSibling.textContent]"))


def bar(page, card, index):
    """The place of a bar of a chart."""
    box = page.locate(f"{card} canvas")
    (x,) = page.each(f"{card} canvas", f"Chart.getChart(e).getDatasetMeta(0).data[{index}].x")
    return box["x"] + x, box["y"] + box["height"] * 0.7


def test_the_page_opens_on_the_jobs_with_the_worst_first(page, night):
    page.open(night.url)
    rows = night.json("/api/jobs?findings")["rows"]
    assert column(page, "#jobs", "Job") == ["4812", "small"]
    assert column(page, "#jobs", "Owner") == [row["user"] for row in rows]
    assert column(page, "#jobs", "GPUs") == ["4", "1"]
    assert column(page, "#jobs", "Busy") == [f"{row['busy_percent']:.1f}%" for row in rows]
    assert column(page, "#jobs", "Step")[1] == "1.00 s"
    first, second = column(page, "#jobs", "Finding")
    assert f"rank {SLOW_RANK}" in first and second.startswith("input")


def test_a_live_daemon_shows_its_last_day_and_untraced_jobs_and_refreshes(page, web, daemon):
    for job, age in (("old", 30 * HOUR), ("recent", HOUR)):
        with Feed(daemon, job=job) as feed:
            feed.add("gemm", [SECOND], start=time.time_ns() - age)
    with wire.Source(daemon, job="untraced") as source:
        state = ingest.StateChange(
            state=common.STATE_STOOD_DOWN, reason="Nsight is there", time_ns=time.time_ns()
        )
        source.flush(states=[state])
        page.open(web.url)
        findings = dict(
            zip(*(column(page, "#jobs", key) for key in ("Job", "Finding")), strict=True)
        )
        assert set(findings) == {"recent", "untraced"} and "Nsight is there" in findings["untraced"]

        # The half minute from one refresh to the next passes at once.
        page.evaluate(
            "{ const real = setTimeout; setTimeout = (f, ms) => real(f, Math.min(ms, 200)) }"
        )
        page.type("#times select", "A")
        assert "old" in column(page, "#jobs", "Job")
        with Feed(daemon, job="new") as feed:
            feed.add("gemm", [SECOND], start=time.time_ns() - MINUTE)
        wait_for(lambda: "new" in page.texts("#jobs td.job"), "a refresh")
    daemon.stop()
    with Dashboard("--db", daemon.db) as file:
        page.open(file.url)
        assert len(column(page, "#jobs", "Job")) == 4 and page.texts(".live") == []
    assert all("Failed to load resource" in error for error in page.errors)
    page.errors.clear()


def test_a_hang_comes_first_even_among_the_jobs_that_were_not_examined(page, web, daemon):
    now = time.time_ns()
    for job, steps in (("long", 9), ("short", 5)):
        wire.store(daemon, training(steps, start=now - HOUR), GPU, job=job, imported=True)
    with (
        wire.Source(daemon, job="stuck", rank=0) as ahead,
        wire.Source(daemon, job="stuck", rank=1) as behind,
    ):
        for source, issued in ((ahead, 6), (behind, 5)):
            times = dict.fromkeys(("last_ns", "last_call_ns"), now - HOUR)
            counts = common.Communicator(id=1, size=2, issued=issued, calls=[issued], **times)
            source.flush(communicators=[counts])
        page.open(f"{web.url}&view=jobs&examined=1")
        assert column(page, "#jobs", "Job") == ["stuck", "long", "short"]
        first, _, last = column(page, "#jobs", "Finding")
        assert first.startswith("hang") and last == "Not examined yet"
        page.click("#examine")
        assert column(page, "#jobs", "Finding")[2].startswith("input")
        page.click("#jobs a", "stuck")
        assert "rank 1" in page.texts(".finding.bad")[0].lower()


def test_a_job_starts_with_explain_and_shows_when_and_where_it_slowed(page, night):
    page.open(f"{night.url}&view=job&job=4812")
    findings = night.json("/api/explain?job=4812")["rows"]
    assert page.texts(".words strong") == [row["title"] + "." for row in findings] != []
    assert page.each("main > *", "e.id")[:3] == ["explain", "steps", "rank-map"]
    assert column(page, "#idle", "Cause")[0] == "input" and page.texts("[role=alert]") == []
    assert requests(page).count("series") == 2, "one for each chart"

    steps = [
        sum(filter(None, parts)) for parts in zip(*chart(page, "#steps").values(), strict=True)
    ]
    fault = len(steps) * FAULT_MINUTE // 360
    assert min(steps[:fault]) == pytest.approx(STEP_NS, rel=0.03)
    assert min(steps[fault + 1 :]) == pytest.approx(1.3 * STEP_NS, rel=0.03)
    (change,) = page.texts(".change .badge")
    assert change.endswith(f"gpu, rank {SLOW_RANK}")

    # Only that rank's row of the heat map turns red, and only from then on.
    (red,) = page.each(
        "#rank-map canvas",
        """[0.2, 0.7].map((x) => [0, 1, 2, 3].filter((rank) => {
            const y = (rank + 0.5) * e.height / 4;
            const pixels = e.getContext("2d").getImageData(x * e.width, y, 2, 1);
            return [0, 4].some((at) => pixels.data[at] - pixels.data[at + 2] > 100);
        }))""",
    )
    assert red == [[], [SLOW_RANK]]

    page.click(".change a", "Compare")
    assert settings(page)["view"] == "diff" and "base" not in settings(page)
    statuses = zip(*(column(page, "#changes", key) for key in ("Kernel", "Status")), strict=True)
    assert dict(statuses)["sgemm"] == "slower"
    assert "small" in page.texts(".side option"), "another job can be chosen"


def test_copies_are_in_a_jobs_chart_and_a_large_kernel_is_no_loss(page, web, daemon):
    with Feed(daemon, job="copier") as feed:
        feed.add("Memcpy HtoD", [6 * MS], kind="memcpy", bytes=2**20)
        feed.add("sgemm", [MS] * 9, start=START + 6 * MS)
    page.open(f"{web.url}&view=job&job=copier")
    totals = {label: sum(filter(None, bars)) for label, bars in chart(page, "#classes").items()}
    assert totals == {"gemm": 9 * MS, "other, and copies": 6 * MS}
    assert page.texts(".cost .hint") == ["9.00 ms spent", "6.00 ms lost"]
    assert page.texts(".finding.bad .cost .hint") == ["6.00 ms lost"]


def test_two_ranks_fold_their_host_lanes_to_stand_close(page, web, daemon):
    for rank in range(2):
        with Feed(daemon, job="pair", rank=rank) as feed:
            feed.add("sgemm", [MS])
            for depth in range(20):
                feed.add("forward", [MS], kind="range", thread=1, depth=depth)
    page.open(f"{web.url}&view=timeline")
    assert page.texts(".process button") == ["18 more host lanes"] * 2


def test_two_times_of_one_job_can_be_typed_and_compared(page, night):
    page.open(f"{night.url}&view=diff&job=4812&rank={SLOW_RANK}")
    assert page.texts("#changes") == []
    page.each(
        ".side input", "e.value = `2026-03-01T0${[3, 4, 6, 7][window.n = (window.n ?? -1) + 1]}:00`"
    )
    page.click("button", "Compare")
    assert settings(page)["new-since"] == "2026-03-01T06:00:00Z"
    ratios = dict(zip(*(column(page, "#changes", key) for key in ("Kernel", "Ratio")), strict=True))
    assert float(ratios["sgemm"][:-1]) == pytest.approx(1 + 0.3 / 0.8, abs=0.02)
    page.click("a", "Swap")
    assert (
        column(page, "#changes", "Status")[column(page, "#changes", "Kernel").index("sgemm")]
        == "faster"
    )


def test_three_clicks_lead_from_a_night_to_one_launch(page, night):
    (slowest,) = night.json("/api/steps?job=4812&list&sort=duration&limit=1")["rows"]
    start = instant(slowest["start"])
    page.open(night.url)
    page.click("#jobs a", "4812")
    click(page, *bar(page, "#steps", (start - EPOCH) // (5 * MINUTE)))
    shown = window(page)
    assert shown[0] < start and slowest["avg_ns"] < shown[1] - shown[0] < 1.2 * slowest["avg_ns"]
    assert page.texts(".process strong") == [f"Rank {rank}" for rank in range(4)]
    assert page.texts(".lane") == ["Steps", "Stream 7", "Idle"] * 4

    chosen = f"job=4812&rank=1&kernel=sgemm&since={slowest['start']}&limit=1"
    (launch,) = night.json(f"/api/trace?{chosen}")["rows"]
    at = place(page, "Stream 7", instant(launch["start"]) + launch["duration_ns"] // 2, process=1)
    page.point(*at)
    wait_for(lambda: "Grid" in details(page), "the launch's shape")
    assert page.texts("#tooltip strong") == ["sgemm"] and details(page)["Grid"] == "128 × 1 × 1"
    assert nanoseconds(details(page)["Duration"]) == pytest.approx(launch["duration_ns"], rel=0.005)
    click(page, *at)
    assert page.texts(".full-name") == ["sgemm"]
    page.back()
    assert window(page) == shown


def test_a_click_on_the_heat_map_opens_that_rank(page, night):
    page.open(f"{night.url}&view=job&job=4812")
    box = page.locate("#rank-map canvas")
    at = box["x"] + box["width"] * 0.7, box["y"] + box["height"] * (SLOW_RANK + 0.5) / 4
    page.point(*at)
    assert page.texts("#tooltip strong") == [f"rank {SLOW_RANK}"]
    click(page, *at)
    assert page.texts(".process strong") == [f"Rank {SLOW_RANK}"]
    page.click(".chip a[aria-label$=rank]")
    assert len(page.texts(".process")) == 4


def test_the_wheel_the_keys_and_a_drag_move_the_timeline(page, night):
    page.open(
        f"{night.url}&view=timeline&job=4812&from=2026-03-01T04:00:00Z&to=2026-03-01T04:01:00Z"
    )
    start, end = window(page)
    x, y = place(page, "Stream 7", start + 15 * SECOND)

    def seconds():
        return pytest.approx([(edge - start) / SECOND for edge in window(page)], abs=0.1)

    page.wheel(x, y, down=-250)
    assert seconds() == [7.5, 37.5], "the time under the pointer stays"
    page.press("w")
    assert seconds() == [9.375, 31.875]
    page.press("sdd")
    assert seconds() == [14.7, 44.7]
    page.press("aa")
    tenth = page.locate(".lanes")["width"] / 10
    page.wheel(x, y, across=tenth)
    assert seconds() == [10.5, 40.5]
    asked = requests(page).count("timeline")
    page.drag(x, x + tenth, y)
    assert seconds() == [7.5, 37.5] and requests(page).count("timeline") == asked
    page.each("#filters input", "e.focus()")
    page.press("w")
    assert seconds() == [7.5, 37.5], "keys in a field are text"


def test_a_real_step_shows_its_wait_for_input_and_downloads_for_perfetto(page, real, folder):
    page.open(f"{real.url}&view=job&job=resnet")
    steps = real.json("/api/steps?job=resnet&list")["rows"]
    assert chart(page, "#steps")["idle: input"] == [step["idle_input_ns"] for step in steps]
    assert "aten::cudnn_convolution" in column(page, "#operators", "Operator")
    click(page, *bar(page, "#steps", 1))
    start, length = instant(steps[1]["start"]), steps[1]["avg_ns"]

    page.point(*place(page, "Idle", start + length - 30 * MS))
    assert page.texts("#tooltip strong") == ["Idle: input"]
    assert "DataLoader" in details(page)["The host was in"]
    page.point(*place(page, "Thread 25738", start + 30 * MS))
    assert page.texts("#tooltip strong")[0].startswith("ProfilerStep#")

    page.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
    page.click("#perfetto")
    (file,) = wait_for(lambda: list(folder.glob("kprof-*.json.gz")), "the download")
    events = json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
    shown = real.json("/api/trace?job=resnet&since={from}&until={to}".format(**settings(page)))
    assert sum(event.get("cat") == "kernel" for event in events) == len(shown["rows"]) > 1400


def test_the_third_click_reaches_one_launch_even_in_a_dense_real_step(page, real):
    page.open(real.url)
    page.click("#jobs a", "resnet")
    click(page, *bar(page, "#steps", 1))
    start, end = window(page)
    # The optimizer's launches take microseconds each.
    at = place(page, "Stream 7", start + (end - start) * 0.275)
    page.point(*at)
    assert page.texts("#tooltip strong")[0].endswith(" launches")
    longest = details(page)["The longest"]
    click(page, *at)
    wait_for(lambda: "Grid" in details(page), "the launch's shape")
    assert page.texts("#tooltip strong") == [longest]
    start, end = window(page)
    assert end - start == pytest.approx(10 * nanoseconds(details(page)["Duration"]), abs=3000)


def test_jobs_of_one_name_in_two_namespaces_stay_apart_in_the_timeline(page, web, daemon):
    for rank, namespace in (0, "b"), (0, "a"), (1, "b"), (1, "a"):
        with Feed(daemon, job="train", rank=rank, labels={"POD_NAMESPACE": namespace}) as feed:
            feed.add("gemm", [MS])
    order = [(namespace, rank) for namespace in "ab" for rank in (0, 1)]
    assert [(row["namespace"], row["rank"]) for row in daemon.rows("timeline")] == order
    page.open(f"{web.url}&view=timeline")
    assert page.texts(".process strong") == [f"Rank {rank}" for _, rank in order]
    jobs = [text.split()[0] for text in page.texts(".process .hint")]
    assert jobs == [f"{namespace}/train" for namespace, _ in order]


def test_jobs_of_one_name_in_two_namespaces_can_be_compared(page, web, daemon):
    for namespace, duration in ("a", MS), ("b", 3 * MS):
        with Feed(daemon, job="train", labels={"POD_NAMESPACE": namespace}) as feed:
            feed.add("gemm", [duration] * 20)
    page.open(f"{web.url}&view=diff&job=train&namespace=a")
    page.type("select[aria-label=Base]", "a")
    page.type("select[aria-label=New]", "b")
    assert page.each(".side select", "e.value") == ["a/train", "b/train"]
    assert float(column(page, "#changes", "Ratio")[0][:-1]) == 3
    page.click("a", "Swap")
    assert column(page, "#changes", "Status") == ["faster"]


@pytest.mark.slow
def test_under_a_daemon_of_the_release_the_jobs_are_listed_with_no_findings(page, daemon_of):
    daemon = daemon_of(OLD).start()
    with Feed(daemon, job="train") as feed:
        feed.add("gemm", [MS] * 10)
    with Dashboard("--dir", daemon.dir) as web:
        page.open(web.url)
        assert column(page, "#jobs", "Job") == ["train"]
        (alert,) = page.texts("[role=alert]")
        assert alert.startswith("There are no findings") and "upgrade kprofd" in alert
        page.click("#jobs a", "train")
        assert column(page, "#kernels", "Calls") == ["10"]
    assert all("Failed to load resource" in error for error in page.errors)
    page.errors.clear()


def test_a_drag_over_a_chart_shows_real_ranks_one_above_the_other(page, real):
    page.open(f"{real.url}&view=job&job=dlrm")
    assert "AllReduce" in column(page, "#collectives", "Operation")
    (left, y), (right, _) = bar(page, "#classes", 10), bar(page, "#classes", 69)
    page.drag(left, right, y)
    start, end = window(page)
    assert end - start == 60 * 200_000
    assert page.texts(".process strong") == [f"Rank {rank}" for rank in range(8)]
    query = "job=dlrm&rank=1&class=communication&sort=duration&limit=1"
    (wait,) = real.json(f"/api/trace?{query}")["rows"]
    page.point(*place(page, "Stream 84", instant(wait["start"]) + wait["duration_ns"] // 2, 1))
    assert page.texts("#tooltip strong") == [wait["short_name"]]
    folded = len(page.texts(".lane"))
    page.click(".process button")
    assert len(page.texts(".lane")) > folded + 10


def test_a_million_launches_come_in_few_slices_and_a_click_reaches_one(web, daemon, page):
    source = wire.Source(daemon, job="dense", imported=True)
    source.send([{"name": ALL_REDUCE, "start": START, "duration": 5000, "device": 0, "stream": 7}])
    for first in range(START + 10_000, START + 10 * SECOND, 8192 * 10_000):
        starts = range(first, first + 8192 * 10_000, 10_000)
        values = {"shape": 0, "start": starts, "duration": 9000, "device": 0, "stream": 7}
        source.send_batch(count=8192, columns=[wire.column(*pair) for pair in values.items()])
    source.finish()
    page.open(f"{web.url}&view=timeline&job=dense")
    at = place(page, "Stream 7", sum(window(page)) // 2)
    page.point(*at)
    assert page.texts("#tooltip strong")[0].endswith("launches")
    click(page, *at)
    assert page.texts("#tooltip strong") == [ALL_REDUCE]
    sizes = page.evaluate(
        "performance.getEntriesByType('resource')"
        ".filter((e) => e.name.includes('api/timeline')).map((e) => e.decodedBodySize)"
    )
    assert 10_000 < max(sizes) < 200_000


def test_the_timeline_says_where_the_records_are_gone(page, new_daemon):
    daemon = new_daemon(keep_records="1s").start()
    with Feed(daemon) as feed:
        feed.add("gemm", [MS] * 10)
    wait_for(lambda: daemon.json("status")["daemon"]["oldest_record"] is None, "the expiry")
    with Dashboard("--dir", daemon.dir) as web:
        page.open(f"{web.url}&view=overview")
        click(page, *bar(page, "#classes", 0))
        assert "no longer kept" in page.texts(".message")[0]
        page.click("a", "Statistics of this window")
        assert column(page, "#kernels", "Calls") == ["10"]
