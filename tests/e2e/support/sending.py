"""Compares what the fleet's tables hold with what the nodes answer, and breaks the way there."""

import random
import threading
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, parse_qsl, urlsplit

from clickhouse import wait_sent, wake
from harness import wait_for
from wire import EPOCH, SECOND, Control

# What a daemon of release 0.1.0 clears stays in the copy by job until `fleet expire`.
UNCLEARED = "source GLOBAL NOT IN (SELECT source FROM kprof.cleared)"
NAMES = ["ampere_sgemm_128x64_nn", "_Z5saxpyIfEvifPKT_PS0_", "ncclDevKernel_AllReduce", "it's \\ é"]


def work(seed, count=300, start=EPOCH, seconds=150):
    """Launches of a few kernels on two GPUs, over some minutes."""
    dice = random.Random(seed)
    return [
        {
            "name": dice.choice(NAMES),
            "start": start + dice.randrange(seconds * SECOND),
            "duration": dice.randrange(10 ** dice.randrange(9)),
            "device": dice.randrange(2),
        }
        for _ in range(count)
    ]


def add(totals, key, count, total_ns, min_ns, max_ns, buckets, bucket_counts):
    before = totals.get(key, (0, 0, min_ns, max_ns, Counter()))
    totals[key] = (
        before[0] + count,
        before[1] + total_ns,
        min(before[2], min_ns),
        max(before[3], max_ns),
        before[4] + Counter(dict(zip(buckets, bucket_counts, strict=True))),
    )


def node_totals(daemons, period):
    """Statistics by job, kernel, and minute or hour."""
    totals = {}
    for daemon in daemons:
        with Control(daemon) as control:
            replies = control.ask(query={"by": ["job", "kernel", period]})
        for group in (group for reply in replies for group in reply.groups):
            key = (group.job, group.kernel.name, getattr(group, f"{period}_ns"))
            s = group.statistics
            add(totals, key, s.count, s.total_ns, s.min_ns, s.max_ns, s.buckets, s.bucket_counts)
    return totals


def fleet_totals(server, period, table="rollups", condition="1"):
    names = dict(server.rows("SELECT kernel, name FROM kprof.names"))
    totals = {}
    for job, kernel, start_ns, *statistics in server.rows(
        "SELECT job, kernel, start_ns, records, total_ns, min_ns, max_ns, buckets, bucket_counts"
        f" FROM kprof.{table} FINAL WHERE hourly = {int(period == 'hour')} AND kind = 0"
        f" AND records > 0 AND {condition}"
    ):
        add(totals, (job, names[kernel], start_ns), *statistics)
    return totals


def records_in(server, hourly=1):
    return server.value(f"SELECT sum(records) FROM kprof.rollups FINAL WHERE hourly = {hourly}")


def assert_fleet_is_exact(server, daemons, records):
    wait_sent(*daemons)
    busy_ns = sum(row.busy_ns for daemon in daemons for row in busy_rows(daemon))
    for hourly, period in enumerate(["minute", "hour"]):
        totals = node_totals(daemons, period)
        assert fleet_totals(server, period) == totals
        if server.value("EXISTS TABLE kprof.by_job_copied"):
            assert fleet_totals(server, period, "rollups_by_job", UNCLEARED) == totals
        assert records_in(server, hourly) == records
        busy = f"SELECT sum(busy_ns[1]) FROM kprof.busy FINAL WHERE hourly = {hourly}"
        assert server.value(busy) == busy_ns


def busy_rows(daemon):
    with Control(daemon) as control:
        replies = control.ask(busy={})
    return [row for reply in replies for row in reply.busy]


def fleet_status(daemon):
    return daemon.json("status")["daemon"]


def wait_failing(daemon, words=""):
    """The daemon's reason for not sending, once it has these words."""

    def reason():
        wake(daemon)
        error = fleet_status(daemon)["fleet_error"]
        return error and words in error and error

    return wait_for(reason, f"sending to fail with '{words}'")


class Relay(ThreadingHTTPServer):
    """Stands before a server. `fault` gets each statement, and may name what happens to it:

    refuse  the server never sees it        cut   the server gets half of the request
    lose    the server's reply is lost      hang  nothing is answered until the relay closes
    page    the reply is a web page         (status, text)  that is the reply
    """

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Relaying)
        self.target = server.http.number
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda statement: None
        # Of each insert that came: the table, and its rows as they were sent.
        self.inserts = []
        # The parameters of the latest.
        self.settings = {}
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Relaying(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        insert = parse_qs(urlsplit(self.path).query).get("query")
        if insert:
            self.server.inserts.append((insert[0].split()[2], body))
            self.server.settings = dict(parse_qsl(urlsplit(self.path).query))
        fault = self.server.fault(insert[0] if insert else body.decode())
        if fault == "hang":
            self.server.closing.wait()
        elif isinstance(fault, tuple):
            self.reply(fault[0], fault[1].encode())
        elif fault == "page":
            self.reply(200, b"<html><body>Please sign in to the network.</body></html>")
        elif fault != "refuse":
            self.forward(body, fault)

    def forward(self, body, fault):
        with closing(HTTPConnection("127.0.0.1", self.server.target)) as upstream:
            sent = body[: len(body) // 2] if fault == "cut" else body
            upstream.request("POST", self.path, sent, dict(self.headers))
            if fault != "cut":
                reply = upstream.getresponse()
                answer = reply.read()
            if not fault:
                self.reply(reply.status, answer)

    def reply(self, status, body):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
