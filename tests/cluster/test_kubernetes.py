"""The image and the chart under a real Kubernetes, on a node that had the .deb of 0.1.0."""

import json
import re
import shutil

import clickhouse
import pytest
from harness import ROOT, kprofctl
from kubernetes import REPOSITORY, Kubernetes, gpu_container, pod
from node import ADDRESS, HOST, OLD_DEB, launches, until
from scraping import fetch

HELM = "helm upgrade --install kprof /root/chart --namespace kprof --values /root/values.json"
OPT_IN = "kprof-injection=enabled"


@pytest.fixture(scope="module")
def fleet():
    with clickhouse.servers(1) as (server,):
        yield server.start().init()


@pytest.fixture(scope="module")
def cluster(node, fleet):
    node.install(OLD_DEB).play("from-the-deb", 77)
    made = Kubernetes(node)
    made.add_namespace("kprof")
    for name in ("team-a", "team-b"):
        made.add_namespace(name, OPT_IN)
    made.kubectl(
        "-n kprof create secret generic node --from-literal='credentials=writer:s3cret: word'"
    )
    values = {
        "image": {"repository": REPOSITORY},
        "metrics": {"enabled": True},
        "fleet": {"clickhouse": fleet.url, "credentialsSecret": "node", "interval": "2s"},
        "injection": {"enabled": True},
    }
    node.write("/root/values.json", json.dumps(values))
    shutil.copytree(ROOT / "tools/deploy/helm/kprof", node.path("/root/chart"))
    node.sh(HELM)

    until(
        lambda: "Another kprofd runs" in made.kubectl("-n kprof get pods -o json"),
        "the DaemonSet to give way to the service",
    )
    assert node.launches("--job", "from-the-deb") == 77
    node.sh("dpkg --purge kprof")
    made.kubectl("-n kprof delete pods --all")
    made.kubectl("-n kprof rollout status daemonset/kprof --timeout=170s")
    return made


def rows(cluster, arguments):
    command = f"-n kprof exec daemonset/kprof -- kprofctl --format json {arguments}"
    return json.loads(cluster.kubectl(command))["rows"]


def kernels(count, **more):
    return gpu_container(f"kernel name=step count={count}", **more)


def admitted(cluster, namespace, resource):
    return cluster.create(namespace, resource, "--dry-run=server")["spec"]


def test_the_daemonset_takes_over_the_store_of_the_deb(cluster):
    assert launches(rows(cluster, "query --job from-the-deb")) == 77


def test_unedited_pods_are_traced_and_their_namespaces_keep_them_apart(cluster):
    cluster.run("team-a", pod("train", kernels(100)))
    cluster.run("team-b", pod("train", kernels(200), securityContext={"runAsUser": 1234}))
    found = rows(cluster, "query --job train --by job")
    assert {row["namespace"]: row["count"] for row in found} == {"team-a": 100, "team-b": 200}
    assert {row["host"] for row in rows(cluster, "status --job train")} == {HOST}


def test_an_indexed_job_is_one_job_with_ranks(cluster):
    template = {"spec": pod("", kernels(50))["spec"]}
    spec = {"completionMode": "Indexed", "completions": 3, "parallelism": 3, "template": template}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "sweep-2"}, "spec": spec}
    cluster.create("team-a", job)
    cluster.kubectl("-n team-a wait --for=condition=Complete job/sweep-2 --timeout=170s")
    found = rows(cluster, "query --job sweep-2 --by rank")
    assert {row["rank"]: row["count"] for row in found} == {0: 50, 1: 50, 2: 50}


def test_injection_keeps_what_a_pod_has_and_touches_only_its_gpu_containers(cluster):
    own = [{"name": "POD_NAME", "value": "mine"}, {"name": "A", "value": "$(POD_NAME)"}]
    mount = {"name": "data", "mountPath": "/data"}
    containers = [
        kernels(1, name="sidecar", resources={}),
        kernels(1, env=own, volumeMounts=[mount]),
        kernels(1, name="mig", resources={"limits": {"nvidia.com/mig-1g.10gb": 1}}),
    ]
    spec = admitted(cluster, "team-a", pod("mixed", *containers, volumes=[{"name": "data"}]))
    sidecar, train, mig = spec["containers"]
    assert "kprof-" not in str(sidecar) and "env" not in sidecar
    assert train["env"][:2] == own and mount in train["volumeMounts"]
    assert [variable["name"] for variable in train["env"]].count("POD_NAME") == 1
    assert "libkprof.so" in str(train["env"]) and "libkprof.so" in str(mig["env"])
    assert spec["volumes"][0]["name"] == "data"


def test_pods_that_did_not_opt_in_or_could_be_harmed_are_left_alone(cluster):
    cluster.add_namespace("plain")
    cluster.add_namespace("guarded", OPT_IN, "pod-security.kubernetes.io/enforce=baseline")
    own_tool = [{"name": "CUDA_INJECTION64_PATH", "value": "/tool.so"}]
    over_opt = [{"name": "data", "mountPath": "/opt", "readOnly": True}]
    cases = [
        ("plain", pod("a", kernels(1))),
        ("guarded", pod("a", kernels(1))),
        ("team-a", pod("a", kernels(1), labels={"kprof-injection": "disabled"})),
        ("team-a", pod("a", kernels(1, resources={}))),
        ("team-a", pod("a", kernels(1, env=own_tool))),
        ("team-a", pod("a", kernels(1, volumeMounts=over_opt), volumes=[{"name": "data"}])),
        ("team-a", pod("a", kernels(1), hostUsers=False)),
    ]
    assert "hostPath" in str(admitted(cluster, "team-a", pod("a", kernels(1))))
    for namespace, resource in cases:
        assert "hostPath" not in str(admitted(cluster, namespace, resource)), resource


def test_the_manuals_pod_is_traced_without_injection(node, cluster):
    manual = (ROOT / "docs/operate/kubernetes.md").read_text()
    (patch,) = re.findall(r"^```yaml\n(spec:.*?)^```", manual, re.M | re.S)
    node.write("/root/patch.yaml", patch)
    node.write("/root/pod.json", json.dumps(pod("by-hand", kernels(30))))
    cluster.kubectl(
        "patch --local -f pod.json --patch-file patch.yaml -o json | kubectl create -f -"
    )
    cluster.wait("default", "by-hand")
    (source,) = rows(cluster, "status --job by-hand")
    assert (source["records"], source["namespace"]) == (30, "default")
    assert source["labels"]["POD_NAME"] == "by-hand"


def test_a_policy_reaches_pods_through_the_sockets_folder(cluster):
    rows(cluster, "policy --trace off --label POD_NAMESPACE=team-b")
    try:
        for namespace in ("team-a", "team-b"):
            cluster.run(namespace, pod("judged", kernels(10)))
    finally:
        rows(cluster, "policy --remove --all")
    found = {row["namespace"]: row for row in rows(cluster, "status --job judged")}
    assert found["team-a"]["records"] == 10
    assert found["team-b"]["records"] == 0 and "policy" in found["team-b"]["reason"]


def test_a_running_pod_loses_nothing_to_a_new_daemon_and_has_metrics(node, cluster):
    script = ["kernel name=a count=10000 pace_us=2000", "wait", "kernel name=b count=5"]
    cluster.create("team-a", pod("long", gpu_container(*script, stdin=True)))
    until(lambda: launches(rows(cluster, "query --job long")), "the first kernels")
    until(
        lambda: re.search(
            r'kprof_job_info.*pod="long".*"team-a"', fetch(f"http://{ADDRESS}:9477/metrics")
        ),
        "the pod's metric",
    )
    node.sh(f"{HELM} --set store.maxDisk=1G")
    cluster.kubectl("-n kprof rollout status daemonset/kprof --timeout=170s")
    assert "kprof_store_limit_bytes 1073741824" in fetch(f"http://{ADDRESS}:9477/metrics")
    cluster.kubectl("-n team-a attach --stdin long <<<''")
    cluster.wait("team-a", "long")
    assert launches(rows(cluster, "query --job long")) == 10005


def test_the_fleet_gets_the_nodes_totals_and_can_switch_it_off(cluster, fleet):
    def ask(*arguments):
        answer = kprofctl("--clickhouse", fleet.url, "--format=json", *arguments)
        return json.loads(answer.stdout)["rows"]

    cluster.run("team-a", pod("sent", kernels(321)))
    until(lambda: launches(ask("query", "--job", "sent")) == 321, "the fleet's total")
    assert HOST in str(ask("fleet", "nodes"))
    ask("policy", "--trace", "off")
    until(lambda: rows(cluster, "policy"), "the fleet's rule")
    cluster.run("team-a", pod("unwanted", kernels(10)))
    assert [row["records"] for row in rows(cluster, "status --job unwanted")] == [0]


def test_the_deb_can_take_the_node_back(node, cluster):
    node.sh("helm uninstall kprof --namespace kprof")
    until(lambda: not cluster.kubectl("-n kprof get pods"), "the daemon's pod to end")
    node.install().play("from-the-deb", 3)
    assert node.launches("--job", "from-the-deb") == 80
