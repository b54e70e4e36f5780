"""Measures what the dashboard costs, for docs/reference/performance.md. The tests leave it out."""

import os
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median, quantiles
from types import SimpleNamespace

from dashboard import Dashboard, requests
from folding import fold
from harness import PROGRAMS, ROOT, TRACES, run

sys.path.insert(0, str(ROOT / "tests/bench"))
from kprofbench.traces import write_stream

# The time that each frame's script takes, and the sizes of the timeline's answers.
WATCH_FRAMES = """{
    const real = requestAnimationFrame;
    window.frames_ms = [];
    window.requestAnimationFrame = (paint) => real((now) => {
        const began = performance.now();
        paint(now);
        if (`${paint}`.includes("paint")) frames_ms.push(performance.now() - began);
    });
}"""
SIZES = "performance.getEntriesByType('resource').map((e) => e.decodedBodySize)"


def fill(daemon, sources, each, life_s):
    stream = write_stream(SimpleNamespace(traces=TRACES, folder=daemon.folder))
    run(PROGRAMS / "bench_feed", daemon.dir, stream, sources, each, life_s, timeout=3600)
    fold(daemon)
    daemon.ctl("steps")


def cpu_seconds(daemon, web):
    """Of the daemon, the server and the commands that it has run."""
    stats = (Path(f"/proc/{each.process.pid}/stat").read_text() for each in (daemon, web))
    ticks = sum(int(field) for text in stats for field in text.rpartition(")")[2].split()[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def cost(daemon, web, act):
    before = cpu_seconds(daemon, web)
    act()
    return cpu_seconds(daemon, web) - before


def test_a_month(page, daemon):
    fill(daemon, 1000, 2700, 30 * 24 * 3600 * 8 // 1000)
    last = datetime.fromisoformat(daemon.json("status")["coverage"]["to"]).astimezone(UTC)
    day = f"since={last - timedelta(days=1):%FT%TZ}"
    with Dashboard("--dir", daemon.dir) as web:
        for view in (f"jobs&{day}", "jobs&time=all", "overview&time=all", "job&job=job60"):
            seconds = cost(daemon, web, lambda view=view: page.open(f"{web.url}&view={view}"))
            print(f"\n{view}: {seconds:.2f} CPU-seconds in {len(requests(page))} requests", end="")
            assert page.texts("[role=alert]") == [] and page.texts("td")


def test_a_million_launches(page, daemon):
    fill(daemon, 8, 125_000, 0)
    with Dashboard("--dir", daemon.dir) as web:
        seconds = cost(daemon, web, lambda: page.open(f"{web.url}&view=timeline"))
        assert len(page.texts(".process")) == 8
        print(f"\nall: {seconds:.2f} CPU-seconds, {max(page.evaluate(SIZES)) / 1e3:.0f} kB")
        page.evaluate(WATCH_FRAMES)
        for keys in ("wwww", "ad") * 8:
            began = time.monotonic()
            seconds = cost(daemon, web, lambda keys=keys: page.press(keys))
            length = page.texts("#timeline .head strong")[0]
            print(f"{keys} to {length}: {seconds:.2f} CPU-s, {time.monotonic() - began:.2f} s")
        frames = page.evaluate("frames_ms")
        p95 = quantiles(frames, n=20)[-1]
        print(f"{len(frames)} frames: median {median(frames):.1f} ms, p95 {p95:.1f} ms")
