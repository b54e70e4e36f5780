"""A running `kprofctl web`, plain HTTP requests to it, and reading its page in a Browser."""

import http.client
import json
import secrets
import subprocess
from urllib.parse import parse_qs, parse_qsl, urlsplit

import pytest
from harness import KPROFCTL, TIMEOUT, cmake_setting, environment

needs_web = pytest.mark.skipif(
    cmake_setting("KPROF_HAVE_WEB") != "TRUE", reason="kprofctl was built without the dashboard"
)


def write_token(folder):
    path, token = folder / "web.token", secrets.token_hex(16)
    path.touch(0o600)
    path.write_text(token + "\n")
    return path, token


class Dashboard:
    def __init__(self, *flags, command=(KPROFCTL, "web", "--listen=127.0.0.1:0"), **options):
        self.process = subprocess.Popen(
            [str(word) for word in (*command, *flags)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **{"env": environment(), **options},
        )
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.communicate()[1]
        self.address = urlsplit(self.url)
        self.origin = f"http://{self.address.netloc}"
        self.token = parse_qs(self.address.query).get("token", [None])[0]
        self.messages = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Ends it in good order, which under a sanitizer also proves that it found nothing."""
        if self.process.returncode is None:
            self.process.terminate()
            try:
                self.messages = self.process.communicate(timeout=TIMEOUT)[1]
            finally:
                self.process.kill()
            assert self.process.returncode == 0, self.messages

    def send(self, path, method="GET", **headers):
        """Sends the token, unless Authorization is given. A header that is None is left out."""
        headers = {"Host": self.address.netloc, "Authorization": f"Bearer {self.token}", **headers}
        connection = http.client.HTTPConnection(self.address.netloc, timeout=TIMEOUT)
        connection.putrequest(method, path, skip_host=True)
        for name, value in headers.items():
            if value is not None:
                connection.putheader(name, value)
        connection.endheaders()
        return connection

    def get(self, path, **options):
        connection = self.send(path, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def json(self, path, status=200, **options):
        response = self.get(path, **options)
        assert response.status == status, response.text
        assert response.getheader("Content-Type") == "application/json"
        return json.loads(response.text)


def settings(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def requests(page):
    """The commands that the page has asked for since it was loaded."""
    urls = page.evaluate("performance.getEntriesByType('resource').map((e) => e.name)")
    return [urlsplit(url).path.removeprefix("/api/") for url in urls if "/api/" in url]


def tiles(page):
    return dict(zip(page.texts(".tile .label"), page.texts(".tile strong"), strict=True))


def column(page, card, heading):
    place = page.texts(f"{card} th").index(heading) + 1
    return page.texts(f"{card} td:nth-child({place})")


def chart(page, card):
    """{label: values} of what Chart.js has drawn there."""
    datasets = "Chart.getChart(e).data.datasets.map(({label, data}) => [label, [...data]])"
    (pairs,) = page.each(f"{card} canvas", datasets)
    return dict(pairs)


def hatched_steps(page):
    """By the pixels at the top of the first chart, after stretching its axis beyond the bars."""
    return page.evaluate("""{
        const chart = Chart.getChart(document.querySelector("canvas"));
        chart.options.scales.y.max = 2 * chart.scales.y.max;
        chart.update();
        const {ctx, chartArea: {left, top, width}, data: {labels}} = chart;
        const middle = (step) => left + (step + 0.5) * width / labels.length;
        const drawn = (step) => ctx.getImageData(middle(step), top + 3, 1, 10).data.some(Boolean);
        [...labels.keys()].filter(drawn);
    }""")


def nanoseconds(text):
    number, unit = text.split()
    return float(number) * {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9, "min": 6e10}[unit]
