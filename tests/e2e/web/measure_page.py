"""Measures what the dashboard costs, for docs/reference/performance.md. The tests leave it out."""

import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from dashboard import Dashboard, requests
from folding import fold
from harness import PROGRAMS, ROOT, TRACES, run

sys.path.insert(0, str(ROOT / "tests/bench"))
from kprofbench.traces import write_stream

FRAMES = 40
# Pans to and fro, so that each frame paints all lanes, and needs no request.
PAN = f"""(async () => {{
    for (let frame = 0; frame < {FRAMES}; frame++) {{
        dispatchEvent(new KeyboardEvent("keydown", {{code: frame % 2 ? "KeyA" : "KeyD"}}));
        await new Promise(requestAnimationFrame);
    }}
}})()"""
SIZES = "performance.getEntriesByType('resource').map((e) => e.decodedBodySize)"


def fill(daemon, sources, each, life_s):
    stream = write_stream(SimpleNamespace(traces=TRACES, folder=daemon.folder))
    run(PROGRAMS / "bench_feed", daemon.dir, stream, sources, each, life_s, timeout=3600)
    fold(daemon)
    daemon.ctl("steps", timeout=3600)


def cpu_seconds(daemon, web):
    """Of the daemon, the server and the commands that it has run."""
    stats = (Path(f"/proc/{each.process.pid}/stat").read_text() for each in (daemon, web))
    ticks = sum(int(field) for text in stats for field in text.rpartition(")")[2].split()[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def frame_ms(page):
    """The CPU time of the page's thread for a frame: of its script, and with painting too."""

    def seconds():
        metrics = page.call("Performance.getMetrics")["metrics"]
        values = {metric["name"]: metric["value"] for metric in metrics}
        return values["ScriptDuration"], values["TaskDuration"]

    before = seconds()
    page.evaluate(PAN)
    return [round(1e3 * (b - a) / FRAMES, 1) for a, b in zip(before, seconds(), strict=True)]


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
        page.call("Performance.enable", timeDomain="threadTicks")
        for _ in range(6):
            length = page.texts("#timeline .head strong")[0]
            print(f"{length}: {seconds:.2f} CPU-seconds; script and frame: {frame_ms(page)} ms")
            seconds = cost(daemon, web, lambda: page.press("wwww"))
