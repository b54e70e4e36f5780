"""Reads a daemon's /metrics, strictly and with exact numbers."""

import re
import urllib.request
from decimal import Decimal

from harness import TIMEOUT, wait_for

LABEL = r'(\w+)="((?:[^"\\\n]|\\[\\"n])*)"'
# With no proxy, whatever the environment says.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, encoding="utf-8", **options):
    with OPENER.open(urllib.request.Request(url, **options), timeout=TIMEOUT) as reply:
        return reply.read().decode(encoding)


def address_of(daemon):
    found = wait_for(lambda: re.findall("serving http://(.*)/metrics", daemon.log()), "the port")
    return found[-1]


def unescape(text):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


class Page:
    """One scrape. `series` maps a name and a set of label pairs to a value."""

    def __init__(self, daemon):
        self.text = fetch(f"http://{address_of(daemon)}/metrics")
        self.series = {}
        for line in self.text.removesuffix("\n").split("\n"):
            if line.startswith("#"):
                continue
            match = re.fullmatch(rf"(\w+)(?:{{((?:{LABEL},?)+)}})? (?P<value>[\d.]+)", line)
            assert match, line
            labels = frozenset((k, unescape(v)) for k, v in re.findall(LABEL, match[2] or ""))
            assert (match[1], labels) not in self.series, line
            self.series[match[1], labels] = Decimal(match["value"])

    def select(self, name, **wanted):
        """Pairs of labels and value. As in PromQL, an empty value asks for no such label."""
        found = [(dict(key[1]), value) for key, value in self.series.items() if key[0] == name]
        return [pair for pair in found if all(pair[0].get(k, "") == v for k, v in wanted.items())]

    def sum(self, name, **wanted):
        return sum(value for _, value in self.select(name, **wanted))

    def work(self, prefix, **wanted):
        """Launches and nanoseconds."""
        return (
            self.sum(f"kprof_{prefix}_launches_total", **wanted),
            self.sum(f"kprof_{prefix}_seconds_total", **wanted) * 10**9,
        )


def page_with(daemon, condition, what):
    return wait_for(lambda: condition(page := Page(daemon)) and page, what)


def gpu(number):
    uuid = f"GPU-{number:08x}-0000-4000-8000-000000000000"
    return {"ordinal": number, "index": number, "uuid": uuid, "name": "NVIDIA H100 80GB HBM3"}
