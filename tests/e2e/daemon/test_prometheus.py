"""The metrics, the rules and the dashboard, against a real Prometheus on loopback."""

# Sanitizers: none

import itertools
import json
import math
import re
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.parse

import pytest
import wire
from clickhouse import Port
from ctl_data import INPUT, STEP, training
from folding import fold
from harness import BUILD, ROOT, environment, run, wait_for
from scraping import Page, address_of, fetch, gpu, page_with
from wire import EPOCH, SECOND, common

PROMETHEUS, PROMTOOL = (
    shutil.which(name, path=BUILD / "servers/usr/bin") or shutil.which(name)
    for name in ("prometheus", "promtool")
)
pytestmark = pytest.mark.skipif(
    not (PROMETHEUS and PROMTOOL), reason="needs prometheus and promtool, which tests/run fetches"
)

DASHBOARDS = ROOT / "tools/deploy"
VARIABLES = {"$instance": ".+", "$__rate_interval": "1m", "$__range": "1h"}
SLOW_GPU = 2


class Prometheus:
    def __init__(self, folder, target, rules):
        config = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "500ms"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "kprof", "static_configs": [{"targets": [target]}]}],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.log = folder / "prometheus.log"
        command = [PROMETHEUS, "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, f"--web.listen-address={self.address}"],
                cwd=folder,
                stderr=log,
                env=environment(),
            )

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return "ready to receive web requests" in self.log.read_text()

    def ask(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            return json.loads(fetch(url))["data"]
        except urllib.error.HTTPError as error:
            pytest.fail(f"{parameters}: {error.read()}")

    def query(self, expression):
        result = self.ask("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def graph(self, expression):
        """As a graph asks: a range of time, here the last minute."""
        end = time.time()
        data = self.ask("query_range", query=expression, start=end - 60, end=end, step=20)
        return [(each["metric"], float(v)) for each in data["result"] for _, v in each["values"]]

    def value(self, expression):
        return sum(value for _, value in self.query(expression))


@pytest.fixture
def daemon(new_daemon):
    """Its fleet is a port with no server, which is enough for it to have the fleet's metrics."""
    port = Port()
    with port.holder:
        yield new_daemon(
            metrics="127.0.0.1:0", clickhouse=f"http://127.0.0.1:{port.number}"
        ).start()


@pytest.fixture
def installed(folder):
    run("cmake", "--install", BUILD / "tools/deploy", "--prefix", folder / "prefix")
    return folder / "prefix/share/kprof/dashboards"


@pytest.fixture
def prometheus(folder, daemon, installed):
    server = Prometheus(folder, address_of(daemon), installed / "alerts.yml")
    try:
        wait_for(server.is_ready, "Prometheus", 60)
        yield server
    finally:
        server.process.kill()
        server.process.wait()


def step(source, number):
    """A second of a job on four GPUs, of which one is slower."""
    start = EPOCH + number * SECOND
    records = []
    for device, i in itertools.product(range(4), range(10)):
        place = {"device": device, "start": start + i * 10**8}
        duration = (13 if device == SLOW_GPU else 10) * 10**6
        records.append({**place, "name": "ampere_sgemm_128x64_nn", "duration": duration})
        records.append({**place, "name": "ncclDevKernel_AllReduce", "duration": 5 * 10**6})
    source.flush(records, devices=[common.Device(**gpu(device)) for device in range(4)])


def test_the_rules_pass_their_cases():
    run(PROMTOOL, "check", "rules", DASHBOARDS / "alerts.yml")
    run(PROMTOOL, "test", "rules", DASHBOARDS / "alerts_test.yml")
    alerts = re.findall(r"alert: (\w+)", (DASHBOARDS / "alerts.yml").read_text())
    for other in (DASHBOARDS / "alerts_test.yml", ROOT / "docs/operate/prometheus.md"):
        assert alerts and [alert for alert in alerts if alert not in other.read_text()] == []


def test_promtool_objects_only_to_the_spelling_that_dcgm_exporter_has_too(daemon):
    run(PROMTOOL, "check", "metrics", input=Page(daemon).text)
    wire.store(daemon, [{"start": EPOCH, "duration": 1}], imported=True)
    with wire.Source(daemon, job='"\n\\') as source:
        step(source, 0)
        fold(daemon)
        text = page_with(daemon, lambda page: page.work("kernel")[0] == 81, "the kernels").text
    remarks = run(PROMTOOL, "check", "metrics", input=text, status=3).stderr.splitlines()
    assert {remark.split(" ", 1)[1] for remark in remarks} == {
        "label names should be written in 'snake_case' not 'camelCase'"
    }
    run(PROMTOOL, "check", "metrics", input=text.replace("modelName=", "model_name="))


def test_prometheus_agrees_with_query_and_answers_the_dashboard(daemon, prometheus, installed):
    pod = {"POD_NAME": "trainer-0", "POD_NAMESPACE": "red"}
    with wire.Source(daemon, job="4812", labels=pod) as source:
        source.flush(communicators=[common.Communicator(id=7, issued=1, size=4, last_ns=EPOCH)])
        for number in range(2):
            step(source, number)
            fold(daemon)
            launches = 80 * (number + 1)
            wait_for(
                lambda n=launches: prometheus.value("kprof_kernel_launches_total") == n,
                "a scrape",
                60,
            )
        check_sums(daemon, prometheus)
        for number in (1, 2):
            records = training(9, start=EPOCH + number * wire.MINUTE)
            wire.store(daemon, records, [{**gpu(4), "ordinal": 0}], job="7", labels=pod)
            fold(daemon)
            wait_for(lambda n=number: prometheus.value("kprof_steps_total") == 8 * n, "steps", 60)
        dashboard = json.loads((installed / "grafana.json").read_text())
        check_dashboard(prometheus, dashboard)
        check_steps_and_gpus(prometheus, dashboard)
        check_rules(prometheus)


def check_sums(daemon, prometheus):
    for key, label, metric in (("class", "class", "kernel"), ("kernel", "kernel_id", "top_kernel")):
        rows = daemon.rows("query", "--by", key)
        assert rows
        for row in rows:
            chosen = f'{{{label}="{row[label]}"}}'
            assert prometheus.value(f"sum(kprof_{metric}_launches_total{chosen})") == row["count"]
            seconds = prometheus.value(f"sum(kprof_{metric}_seconds_total{chosen})")
            assert round(seconds * SECOND) == row["total_ns"]
    assert prometheus.query('{exported_job!=""} or {exported_instance!=""}') == []


def filled(target):
    return re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"])


def check_steps_and_gpus(prometheus, dashboard):
    def values(title, label):
        (panel,) = [panel for panel in dashboard["panels"] if panel["title"] == title]
        result = prometheus.query(filled(panel["targets"][0]))
        return {labels[label]: value for labels, value in result}

    assert values("Step time by job", "hpc_job") == {"7": pytest.approx(STEP / SECOND, rel=0.01)}
    assert values("Idle causes", "cause")["input"] == pytest.approx(INPUT / STEP, rel=0.01)
    slower = [0.3 if device == SLOW_GPU else 0 for device in range(4)]
    expected = {gpu(device)["uuid"]: slower[device] for device in range(4)}
    assert values("Slowest GPUs", "UUID") == pytest.approx(expected, abs=0.01)
    idle = values("Idlest GPUs", "UUID")
    assert set(idle) == set(expected) and min(idle, key=idle.get) == gpu(SLOW_GPU)["uuid"]


def check_dashboard(prometheus, dashboard):
    (variable,) = [each for each in dashboard["templating"]["list"] if each["type"] == "query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert prometheus.ask(f"label/{label}/values", **{"match[]": metric})
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(targets) > 15
    for target in targets:
        expression = filled(target)
        result = (prometheus.query if target.get("instant") else prometheus.graph)(expression)
        assert result and all(math.isfinite(value) for _, value in result), expression
        # Equal names in two namespaces are two jobs.
        assert all("namespace" in labels for labels, _ in result if "hpc_job" in labels), expression
        for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
            assert all(label in labels for labels, _ in result), expression


def check_rules(prometheus):
    """The cases invent their series, so this shows that the rules fit the real ones."""
    alerts = wait_for(lambda: prometheus.ask("alerts")["alerts"], "an alert")
    assert [(alert["labels"]["alertname"], alert["labels"]["UUID"]) for alert in alerts] == [
        ("KprofGpuSlowerThanPeers", gpu(SLOW_GPU)["uuid"])
    ]
    assert float(alerts[0]["value"]) == pytest.approx(0.3)
    for group in prometheus.ask("rules")["groups"]:
        for rule in group["rules"]:
            assert not rule.get("lastError"), rule
            for selector in re.findall(r"(?<![:\w])kprof_\w+(?:{[^}]*})?", rule["query"]):
                assert prometheus.query(selector), selector
