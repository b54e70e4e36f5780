"""The Helm chart, linted and rendered. tests/cluster/run installs it in a real Kubernetes."""

# Sanitizers: none

import json
import os
import re
import shutil

import pytest
import yaml
from harness import BUILD, ROOT, cmake_setting, run

CHART = ROOT / "tools/deploy/helm/kprof"
HELM = shutil.which("helm", path=f"{BUILD}/helm/bin:{os.environ['PATH']}")
EVERYTHING = {
    "store": {"maxDisk": "1G"},
    "config": {
        "metrics_kernel_names": False,
        "class_gemm": ["mine::*", "yours"],
        "admin_group": 4000000,
    },
    "metrics": {"enabled": True, "port": 9500, "podMonitor": {"enabled": True}},
    "fleet": {
        "clickhouse": "https://clickhouse.example:8443",
        "credentialsSecret": "node",
        "caSecret": "authority",
        "interval": "2m",
    },
    "injection": {"enabled": True, "env": {"KPROF_LABELS": 'team="a"'}},
}

pytestmark = pytest.mark.skipif(not HELM, reason="there is no helm; tests/run fetches it")


def helm(*arguments, values, **options):
    text = json.dumps({"image": {"repository": "example/kprof"}, **values})
    return run(HELM, *arguments, CHART, "--values", "-", input=text, **options)


def render(*flags, **values):
    documents = yaml.safe_load_all(helm("template", "kprof", *flags, values=values).stdout)
    return {document["kind"]: document for document in documents}


def pod_of(rendered):
    return rendered["DaemonSet"]["spec"]["template"]


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_the_chart_passes_helms_lint(values):
    helm("lint", "--strict", values=values)


def test_by_default_there_is_only_a_limited_daemon_of_this_version():
    rendered = render()
    assert set(rendered) == {"ConfigMap", "DaemonSet"}
    assert rendered["ConfigMap"]["data"]["kprofd.conf"] == ""
    (daemon,) = pod_of(rendered)["spec"]["containers"]
    assert daemon["image"] == f"example/kprof:{cmake_setting('CMAKE_PROJECT_VERSION')}"
    assert daemon["resources"]["limits"]["memory"] and "ports" not in daemon
    assert daemon["securityContext"]["runAsUser"] != 0


def test_values_become_keys_that_the_daemon_knows_and_restart_it():
    rendered = render(**EVERYTHING)
    lines = rendered["ConfigMap"]["data"]["kprofd.conf"].splitlines()
    assert lines == [
        "admin_group = 4000000",
        "class_gemm = mine::*",
        "class_gemm = yours",
        "clickhouse = https://clickhouse.example:8443",
        "clickhouse_ca = /etc/kprof/ca.crt",
        "clickhouse_credentials = /etc/kprof/credentials",
        "clickhouse_interval = 2m",
        "max_disk = 1G",
        "metrics = :9500",
        "metrics_kernel_names = off",
    ]
    known = re.findall(r"^#(\w+) =", (ROOT / "systemd/kprofd.conf").read_text(), re.M)
    assert {line.split()[0] for line in lines} - set(known) <= {"class_gemm"}
    sums = [
        pod_of(one)["metadata"]["annotations"]["checksum/config"] for one in (rendered, render())
    ]
    assert sums[0] != sums[1]
    assert rendered["PodMonitor"]["spec"]["podMetricsEndpoints"][0]["honorLabels"]


def test_the_probes_pass_only_while_the_daemon_answers(daemon):
    (container,) = pod_of(render())["spec"]["containers"]
    probes = [container[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness")]
    ((program, *words),) = {tuple(probe["exec"]["command"]) for probe in probes}
    command = [BUILD / "bin" / program, *(daemon.dir if w == "/run/kprof" else w for w in words)]
    run(*command)
    daemon.stop()
    run(*command, status=1)


@pytest.mark.parametrize("version", ["v1beta1", "v1"])
def test_injection_takes_the_api_version_that_the_cluster_serves(version):
    api = f"admissionregistration.k8s.io/{version}"
    rendered = render("--api-versions", f"{api}/MutatingAdmissionPolicy", **EVERYTHING)
    policy, binding = (rendered[f"MutatingAdmissionPolicy{end}"] for end in ("", "Binding"))
    assert policy["apiVersion"] == binding["apiVersion"] == api
    assert binding["spec"]["policyName"] == policy["metadata"]["name"]
    assert policy["spec"]["failurePolicy"] == "Ignore"
    assert r'"team=\"a\""' in policy["spec"]["mutations"][0]["jsonPatch"]["expression"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": {"repository": ""}}, "image.repository"),
        ({"injection": {"enable": True}}, "enable"),
        ({"store": {"folder": "/data"}}, "folder"),
        ({"config": {"db": "/elsewhere"}}, "db"),
        ({"metrics": {"podMonitor": {"enabled": True}}}, "metrics.enabled"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, named):
    assert named in helm("template", "kprof", values=values, status=1).stderr
