"""The dashboard's page in headless Chromium, used with mouse and keys."""

# Sanitizers: none

import gzip
import json
import time
from decimal import Decimal
from urllib.parse import quote

import pytest
import wire
from clickhouse import Server, wait_sent
from ctl_data import GPU, INPUT, START, Feed, training
from dashboard import (
    Dashboard,
    chart,
    column,
    hatched_steps,
    nanoseconds,
    needs_web,
    requests,
    settings,
    tiles,
)
from expected import read_expected, trace_files
from harness import NO_TRACES, TRACES, Daemon, wait_for
from wire import HOUR, MINUTE, SECOND, common, ingest

pytestmark = needs_web

MARKUP = '<img src=x onerror="document.title=1"></td><script>document.title=2</script>&amp;'
SLOW_RANK = 6


def slowed(path, copy, slower):
    """A copy of a trace in which the kernels that `slower` picks take twice as long."""
    trace = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)
    for event in trace["traceEvents"]:
        if event.get("cat") == "kernel" and slower(event["name"]):
            event["dur"] *= 2
    copy.write_text(json.dumps(trace, default=float))
    return copy


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A dashboard of a file of real traces. Two jobs are copies with slower kernels."""
    if not TRACES:
        pytest.skip(NO_TRACES)
    folder = tmp_path_factory.mktemp("web")
    daemon = Daemon(folder).start()
    try:
        for job in ("a100_nccl", "a100_long_names", "v100_dlrm_8rank", "h100_qwen"):
            daemon.ctl("import", "--job", job, *trace_files(TRACES, job))
        ranks = trace_files(TRACES, "v100_dlrm_8rank")
        slow = slowed(ranks[SLOW_RANK], folder / "slow.json", lambda name: "nccl" not in name)
        others = [
            slowed(path, folder / path.stem, lambda _: False)
            for path in ranks
            if path != ranks[SLOW_RANK]
        ]
        daemon.ctl("import", "--job", "planted", slow, *others)
        (qwen,) = trace_files(TRACES, "h100_qwen")
        later = slowed(qwen, folder / "later.json", lambda name: "flash" in name)
        daemon.ctl("import", "--job", "later", later)
        with Dashboard("--dir", daemon.dir) as made:
            yield made
    finally:
        daemon.stop()


def about(value):
    """As near as three digits are."""
    return pytest.approx(value, rel=0.005)


def test_a_click_on_a_job_shows_where_its_time_goes(page, real):
    expected = read_expected(TRACES, "a100_nccl").values()
    total = sum(kernel["total_ns"] for kernel in expected)
    page.open(real.url)
    page.click("#jobs a", "a100_nccl")
    page.click("nav a", "Overview")
    assert settings(page) == {"view": "overview", "job": "a100_nccl"}, "and the token is gone"
    assert nanoseconds(tiles(page)["GPU time"]) == about(total)
    assert "in 2,700 calls" in page.texts(".tile .detail")

    bars = chart(page, "#classes")
    classes = real.json("/api/query?job=a100_nccl&by=class")["rows"]
    assert {name: sum(filter(None, values)) for name, values in bars.items()} == {
        row["class"]: row["total_ns"] for row in classes
    }
    assert len(list(filter(None, bars["communication"]))) > 5, "it is spread over time"
    (busy,) = real.json("/api/overview?job=a100_nccl")["rows"]
    assert page.texts("#gpus a.cell") == [f"{100 * 157_500_014 / busy['wall_ns']:.0f}"]

    page.click("#kernels .more")
    totals = sorted((kernel["total_ns"] for kernel in expected), reverse=True)
    assert list(map(nanoseconds, column(page, "#kernels", "Total"))) == about(totals)
    loaded = page.evaluate("performance.getEntriesByType('resource').map((e) => e.name)")
    assert loaded and all(url.startswith(real.origin + "/") for url in loaded)


def test_the_table_sorts_and_searches_and_the_address_keeps_both(page, real):
    expected = read_expected(TRACES, "h100_qwen")
    page.open(f"{real.url}&job=h100_qwen&class=elementwise")
    page.click(".chip a[aria-label$=class]")

    def calls():
        return [int(text.replace(",", "")) for text in column(page, "#kernels", "Calls")]

    counts = sorted(kernel["count"] for kernel in expected.values())
    page.click("#kernels th button", "Calls")
    assert calls() == counts[::-1][:25]
    page.click("#kernels th button", "Calls")
    assert calls() == counts[:25]

    # No short name has this.
    page.type("#kernels input", "AT::NATIVE")
    found = sorted(kernel["count"] for name, kernel in expected.items() if "at::native" in name)
    assert calls() == found and 1 < len(found) < len(counts)
    assert settings(page) == {
        "view": "overview",
        "job": "h100_qwen",
        "sort": "count",
        "search": "AT::NATIVE",
    }
    page.open(page.evaluate("location.href"))
    assert calls() == found
    assert "401" in page.errors.pop(), "this address has no token, but the browser has kept it"
    page.type("#kernels input", "?")
    assert "No name contains" in page.texts("#kernels .note")[0]


def test_a_kernel_has_its_own_view(page, real):
    expected = read_expected(TRACES, "v100_dlrm_8rank")
    name, kernel = max(expected.items(), key=lambda pair: pair[1]["total_ns"])
    page.open(f"{real.url}&job=v100_dlrm_8rank")
    page.click("#kernels td a")
    assert page.texts(".full-name") == [name]
    for label in ("p50", "p99"):
        assert nanoseconds(tiles(page)[label]) == pytest.approx(kernel[f"{label}_ns"], rel=0.016)
    assert sum(chart(page, "#distribution")["calls"]) == kernel["count"]
    assert max(filter(None, chart(page, "#percentiles")["p99"])) == about(kernel["max_ns"])
    assert sorted(column(page, "#by-gpu", "GPU")) == list("01234567")
    for card in ("#by-gpu", "#by-shape"):
        assert sum(map(int, column(page, card, "Calls"))) == kernel["count"]
    shapes = real.json(f"/api/query?job=v100_dlrm_8rank&by=shape&kernel={settings(page)['id']}")
    grids = [" × ".join(map(str, row["grid"])) for row in shapes["rows"]]
    assert column(page, "#by-shape", "Grid") == grids

    page.back()
    page.click("#gpus a.cell:last-child")
    assert settings(page) == {"view": "overview", "job": "v100_dlrm_8rank", "gpu": "7"}
    assert len(page.texts("#gpus a.cell")) == 1


def test_a_drag_with_shift_chooses_the_time_range(page, real):
    page.open(f"{real.url}&job=a100_nccl")
    box = page.locate("#classes canvas")
    page.drag(
        box["x"] + box["width"] * 0.3, box["x"] + box["width"] * 0.5, box["y"] + 50, shift=True
    )
    chosen = settings(page)
    rows = real.json("/api/query?job={job}&since={since}&until={until}".format(**chosen))["rows"]
    calls = sum(row["count"] for row in rows)
    assert 0 < calls < 2700 and f"in {calls:,} calls" in page.texts(".tile .detail")
    page.click("nav a", "Job")
    assert settings(page) == {**chosen, "view": "job"}
    page.type("#times select", "L")
    assert settings(page) == {"job": "a100_nccl", "view": "job", "since": "5m"}
    assert page.evaluate("document.activeElement.ariaLabel") == "Time range"
    assert page.texts("main h2") == ["No data"] and tiles(page) == {}


def test_a_job_names_its_stragglers_also_at_the_address_of_the_first_release(page, real):
    page.open(f"{real.url}&view=jobs&ranks=planted")
    assert page.texts("h1") == ["Job planted"]
    assert column(page, "#ranks", "Rank")[0] == str(SLOW_RANK)
    assert column(page, "#ranks", "Finding")[0].startswith("slow GPU")
    assert page.texts("#classes .head .hint") == ["No steady step was found."]


def test_no_bar_holds_more_time_than_its_streams_have(page, real):
    page.open(f"{real.url}&job=v100_dlrm_8rank&rank=1&class=communication")
    (description,) = page.each("#classes canvas", "e.ariaLabel")
    length = nanoseconds(description.removeprefix("Summed time per "))
    bars = chart(page, "#classes")["communication"]
    longest = real.json("/api/query?job=v100_dlrm_8rank&rank=1")["rows"][0]["max_ns"]
    assert max(filter(None, bars)) == length < longest / 10
    assert requests(page).count("series") == 1 and len(requests(page)) < 8


def test_ranges_have_their_names_and_are_called_host_time(page, real):
    page.open(f"{real.url}&job=a100_nccl&kind=range")
    rows = real.json("/api/query?job=a100_nccl&kind=range")["rows"]
    assert column(page, "#kernels", "Range") == [row["name"] for row in rows[:25]] != []
    assert nanoseconds(tiles(page)["Host time"]) == about(sum(row["self_ns"] for row in rows))
    assert "GPU time" not in page.texts("main")[0]
    page.click("#kernels td a")
    assert page.texts("#name h2") == [rows[0]["name"]] and "GPU time" not in page.texts("main")[0]


def test_a_diff_of_two_jobs_finds_the_slower_kernels(page, real):
    expected = read_expected(TRACES, "h100_qwen")
    added = [kernel["total_ns"] for name, kernel in expected.items() if "flash" in name]
    page.open(f"{real.url}&view=diff")
    page.type("select[aria-label=Base]", "h")
    page.type("select[aria-label=New]", "l")
    assert settings(page) == {"view": "diff", "base": "h100_qwen", "new": "later"}
    assert added and tiles(page)["Slower"] == str(len(added))
    assert nanoseconds(tiles(page)["GPU time"]) == about(sum(added))
    assert column(page, "#changes", "Ratio")[0] == "2.00×"
    assert page.texts(".verdict p")[0].startswith("Kernel time 45.4ms -> ")
    page.click("a", "Swap")
    assert column(page, "#changes", "Status")[0] == "faster"
    page.click("#changes td a")
    assert "flash" in page.texts(".full-name")[0]


def test_the_page_fits_a_phone_and_follows_the_dark_scheme(page, real):
    longest = max(read_expected(TRACES, "a100_long_names"), key=len)
    views = (
        "",
        "view=overview",
        "view=job&job=planted",
        "view=timeline&job=planted",
        "view=diff&base=later&new=planted",
        f"view=kernel&id={quote(longest)}",
    )
    page.resize(360, 700)
    for view in views:
        page.open(f"{real.url}&{view}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
    assert page.texts(".full-name") == [longest]

    red = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert page.evaluate(red) > 200
    labels = page.evaluate("Chart.defaults.color")
    page.prefer("dark")
    wait_for(lambda: page.evaluate("Chart.defaults.color") != labels, "the charts' dark colours")
    page.settle()
    assert page.evaluate(red) < 50


def test_missing_time_is_hatched_and_idle_time_is_not(page, web, daemon):
    with Feed(daemon, host="here", job="lossy") as feed:
        for minute in (2, 3, 6, 7, 9, 11):
            feed.add("gemm", [SECOND], start=START + minute * MINUTE)
        lost = ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=3)
        for minute in (7, 10):
            lost.time_ns = START + minute * MINUTE + SECOND
            feed.send(losses=[lost])
    with Feed(daemon, gpu=1, host="gone") as feed:
        feed.add("gemm", [SECOND], start=START - HOUR)
    page.open(f"{web.url}&since=2026-03-01T03:12:00Z&until=2026-03-01T03:26:00Z")

    busy, idle = SECOND, 0
    expected = [None, None, busy, busy, idle, idle, busy, busy, idle, busy, None, busy, None, None]
    assert chart(page, "#classes") == {"gemm": expected}
    assert hatched_steps(page) == [0, 1, 7, 10, 12, 13]
    assert page.texts(".alert p") == [
        "6 records dropped by job lossy: the figures lack them.",
        "The time of dropped records counts as idle.",
    ]
    assert page.each("#gpus .cell.missing", "e.title") == ["gone, GPU 1 (H100): no data"]
    assert page.texts("#gpus a.cell") == ["", "1"]


def test_the_banner_names_each_job_that_dropped_records(page, web, daemon):
    for job, dropped in (("few", 2), ("whole", 0), ("many", 1500)):
        with Feed(daemon, job=job, dropped=dropped) as feed:
            feed.add("gemm", [1000])
    page.open(web.url)
    assert "1,502 records dropped by job many (1,500) and job few (2):" in page.texts(".alert p")[0]


def test_gpus_with_no_index_are_named_by_their_uuids(page, web, daemon):
    devices = [{"ordinal": n, "uuid": f"GPU-{n}a7c31f0-55aa-4d21"} for n in range(2)]
    records = [{"start": START, "duration": 1000, "device": n} for n in range(2)]
    wire.store(daemon, records, devices, host="pod")
    page.open(f"{web.url}&view=overview")
    assert sorted(page.texts(".split .index")) == ["GPU 0a7c…4d21", "GPU 1a7c…4d21"]
    page.click("#kernels td a")
    assert sorted(column(page, "#by-gpu", "GPU")) == ["0a7c…4d21", "1a7c…4d21"]


def test_among_many_hosts_each_cell_is_nearest_to_its_own_name(page, web, daemon):
    records = [{"start": START, "duration": 1000, "device": n} for n in range(8)]
    sources = [wire.Source(daemon, host=f"node{n}", imported=True, wait=False) for n in range(250)]
    for source in sources:
        devices = [
            common.Device(ordinal=n, index=n, uuid=f"{source.id.hex()}{n}") for n in range(8)
        ]
        source.send(records, devices=devices, goodbye=True)
    for source in sources:
        source.wait_stored().close()
    page.open(f"{web.url}&view=overview")
    box = "(({left, right, top, bottom}) => [left, right, top, bottom])(e.getBoundingClientRect())"
    names, cells = page.each("#gpus .host > :first-child", box), page.each("#gpus .cell", box)
    assert (len(names), len(cells)) == (250, 2000)

    def distance(a, b):
        return max(0, a[0] - b[1], b[0] - a[1]) + max(0, a[2] - b[3], b[2] - a[3])

    nearest = [min(range(250), key=lambda n, cell=cell: distance(cell, names[n])) for cell in cells]
    assert nearest == [n // 8 for n in range(2000)]


def test_every_way_to_write_an_age_sets_the_axis(page, web, daemon):
    with Feed(daemon) as feed:
        feed.add("gemm", [SECOND], start=time.time_ns() - 2 * HOUR)
    for age in ("36h", "1d12h", "1.5d", "1 d 720m", "129600000ms"):
        page.open(f"{web.url}&since={quote(age)}")
        # The axis starts and ends in the middle of an hour.
        assert len(chart(page, "#classes")["gemm"]) == 37, age


def test_percentiles_over_years_are_those_of_all_calls_in_a_step(page, web, daemon):
    with Feed(daemon) as feed:
        feed.add("gemm", [1000] * 30, start=START)
        feed.add("gemm", [9000] * 70, start=START + HOUR)
        feed.add("gemm", [5000], start=START - 20_000 * HOUR)
    page.open(f"{web.url}&view=kernel&id=gemm")
    medians = chart(page, "#percentiles")["p50"]
    assert len(medians) <= 121
    assert list(filter(None, medians)) == pytest.approx([5000, 9000], rel=0.011)


def test_the_shapes_of_a_long_range_wait_for_a_click(page, web, daemon):
    records = [
        {"name": "gemm", "start": START + i * SECOND // 10, "duration": 9, "grid": (4, 2, 1)}
        for i in range(100_000)
    ]
    wire.store(daemon, records)
    page.open(f"{web.url}&view=kernel&id=gemm")
    assert page.texts("#by-shape td") == []
    page.click("#by-shape button")
    assert column(page, "#by-shape", "Grid") == ["4 × 2 × 1"]


def test_gpus_with_no_uuid_are_told_apart_by_their_jobs(page, web, daemon):
    for job, duration in (("a", 2000), ("b", 1000)):
        record = {"name": "gemm", "start": START, "duration": duration, "device": 0}
        wire.store(daemon, [record], job=job, imported=True)
    page.open(f"{web.url}&view=kernel&id=gemm")
    assert column(page, "#by-gpu", "Job") == ["a", "b"]


def test_with_too_many_sources_it_reads_the_latest_and_says_so(page, web, daemon):
    for hour, job in enumerate(("old", "new")):
        with Feed(daemon, job=job, dropped=3) as feed:
            feed.add("gemm", [1000], start=START + hour * HOUR)
    page.open(f"{web.url}&view=jobs")
    assert "Only the latest" not in "".join(page.texts(".alert"))
    # One source stands for the page's 20,000.
    page.evaluate(
        "{ const real = fetch; window.fetch = (url, options) =>"
        " real(url.replace('status?limit=20000', 'status?limit=1'), options) }"
    )
    page.click("#refresh")
    assert "Only the latest 1 of 2 sources" in page.texts(".alert")[0]
    assert sorted(column(page, "#jobs", "Job")) == ["new", "old"]
    assert page.texts(".alert")[1].startswith("6 records dropped: "), "it names no job of the two"


def test_names_and_labels_stay_text(page, web, daemon):
    for job in (MARKUP, "plain"):
        for rank in range(2):
            hello = {"job": job, "rank": rank, "host": MARKUP, "labels": {"owner": MARKUP}}
            with Feed(daemon, gpu=rank, model=MARKUP, **hello) as feed:
                feed.add(MARKUP + "\u202e", [1000], start=START + rank * 20 * MINUTE)

    def shown(selector):
        assert page.texts("main :is(img, script), #filters :is(img, script)") == []
        assert page.evaluate("document.title").endswith("kprof")
        return page.texts(selector)

    page.open(f"{web.url}&view=overview")
    assert shown("#gpus .host > a:first-child") == [MARKUP]
    page.click("#kernels td a")
    assert shown(".full-name") == [MARKUP + "\\u{202e}"]
    assert column(page, "#by-gpu", "Model") == [MARKUP] * 2
    page.click("nav a", "Jobs")
    assert page.each("#jobs td.job a", "e.title") == [f"owner={MARKUP}"] * 2
    page.click("#jobs a", MARKUP)
    assert shown("h1") == [f"Job {MARKUP}"]
    page.click("nav a", "Timeline")
    assert shown(".process .hint") == [f"{MARKUP} · GPU {n} · {MARKUP}" for n in range(2)]
    page.click("nav a", "Overview")
    assert shown(".chip .value") == [MARKUP] and "in 2 calls" in page.texts(".tile .detail")
    page.open(f"{web.url}&view=diff&base=plain&new={quote(MARKUP)}")
    assert MARKUP in shown(".sides option") and column(page, "#changes", "Status") == ["same"]
    page.open(f"{web.url}&since={quote(MARKUP)}")
    assert MARKUP[:10] in shown("[role=alert]")[0]
    assert all("400" in error for error in page.errors)
    page.errors.clear()


def test_the_page_asks_for_its_token_and_says_what_fails(page, web, daemon):
    with Feed(daemon, job="mine") as feed:
        feed.add("gemm", [1000], start=START)
        feed.add("gemm", [1000], start=START + HOUR)
    page.open(f"{web.origin}/?view=jobs")
    assert page.texts("main h2") == ["This dashboard needs its token"]
    page.type("#token input", f"{web.token}\r")
    assert column(page, "#jobs", "Job") == ["mine"]
    page.type("#filters input", "other\r")
    assert settings(page) == {"view": "jobs", "job": "other"}
    assert page.texts("main h2") == ["No data"]

    for stop, message in ((daemon.stop, str(daemon.dir)), (web.stop, "is it still running?")):
        stop()
        page.click("#refresh")
        assert message in page.texts("[role=alert]")[0]
    assert all("Failed to load resource" in error for error in page.errors)
    page.errors.clear()


@pytest.fixture
def clickhouse(folder):
    server = Server(folder / "clickhouse")
    try:
        yield server.start().init()
    finally:
        server.kill()


def test_the_fleet_shows_all_nodes_and_what_it_lacks(page, clickhouse, new_daemon):
    nodes = [new_daemon(clickhouse=clickhouse.url, clickhouse_interval="1s") for _ in range(2)]
    start = time.time_ns() // HOUR * HOUR - 2 * HOUR
    for number, node in enumerate(nodes):
        node.start()
        for rank in range(4 * number, 4 * number + 4):
            with Feed(node, gpu=rank, host=f"node{number}", job="train", rank=rank) as feed:
                for minute in (0, 30):
                    durations = [2_000_000 if rank == SLOW_RANK else 1_000_000] * 50
                    feed.add("sgemm", durations, start=start + minute * MINUTE, grid=(1, 1, 1))
        wait_sent(node)

    with Dashboard("--dir", nodes[0].dir, "--fleet") as web:
        assert web.json("/api/query")["rows"] == nodes[0].rows("query", "--fleet")
        page.open(f"{web.url}&view=overview")
        assert page.each("#times select", "e.value") == ["24h"]
        page.type("#times select", "A")
        assert page.texts("#gpus .host > a:first-child") == ["node0", "node1"]
        assert sum(filter(None, chart(page, "#classes")["gemm"])) == 900_000_000
        assert hatched_steps(page) == []
        page.click("#kernels td a")
        assert column(page, "#by-gpu", "Calls") == ["100"] * 8
        assert "The fleet keeps no shapes" in page.texts("#by-shape .note")[0]
        page.click("nav a", "Jobs")
        page.click("#jobs a", "train")
        assert column(page, "#ranks", "Rank")[0] == str(SLOW_RANK)
        assert page.texts("[role=alert]") == [] and len(page.texts("#rank-map canvas")) == 1
        page.click("nav a", "Timeline")
        assert "kprofctl web on node0, node1" in page.texts("main .note")[0]

    wire.store(nodes[0], training(130, start=start), GPU, host="node0", job="steps", imported=True)
    with Dashboard("--dir", nodes[0].dir, "--fleet") as web:
        wait_for(lambda: web.json("/api/steps?job=steps")["rows"], "the steps in the fleet")
        page.open(f"{web.url}&view=job&job=steps")
        assert chart(page, "#steps")["idle: input"] == [INPUT] * 3
        box = page.locate("#steps canvas")
        page.drag(*[box["x"] + box["width"] / 2] * 2, box["y"] + 100)
        assert settings(page)["view"] == "job" and chart(page, "#steps")["idle: input"] == [INPUT]

    # With a node gone, the other's bars are only a part of the whole from then on.
    with Feed(nodes[0], host="node0", job="next") as feed:
        feed.add("sgemm", [1_000_000], start=start + 5 * HOUR)
    wait_sent(nodes[0])
    nodes[1].kill()
    with Dashboard("--clickhouse", clickhouse.url) as web:
        wait_for(lambda: web.json("/api/query")["coverage"]["missing_nodes"], "a missing node")
        page.open(f"{web.url}&view=overview&time=all")
        assert "stopped reporting" in "".join(page.texts(".alert p"))
        bars, hatched = chart(page, "#classes")["gemm"], hatched_steps(page)
        assert bars[0] and 0 not in hatched
        assert bars[-1] and len(bars) - 1 in hatched
        page.open(f"{web.url}&view=diff&base=train&new=next")
        assert column(page, "#changes", "Kernel") == ["sgemm"]
