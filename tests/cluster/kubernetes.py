"""Kubernetes on a node: the control plane, a kubelet and containerd, as systemd services."""

import json
import shlex

from harness import run
from node import ADDRESS, HOST, IMAGE, PROGRAMS, add_standin, until

STATE = "/var/lib/test-cluster"
KUBECONFIG = "/root/.kube/config"
REPOSITORY = "localhost/kprof"
JOB_IMAGE = f"{REPOSITORY}:job"

# The node's cgroup has no controllers, and its root is an overlay.
CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{JOB_IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.bin_dir = "{PROGRAMS}/lib/cni"
"""
BRIDGE = {"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.78.0.0/24"}}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "localStorageCapacityIsolation": False,
    "failSwapOn": False,
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
}
# The kubelet insists on these. It gets plain files, so that the machine's own stay as they are.
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
CLIENT = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "test",
    "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    "users": [{"name": "test", "user": {"token": "test"}}],
    "clusters": [
        {
            "name": "test",
            "cluster": {
                "server": f"https://{ADDRESS}:6443",
                "certificate-authority": f"{STATE}/apiserver.crt",
            },
        }
    ],
}
SERVERS = {
    "etcd": f"--data-dir={STATE}/etcd --unsafe-no-fsync --log-level=error",
    "kube-apiserver": f"""--etcd-servers=http://127.0.0.1:2379 --cert-dir={STATE}
        --advertise-address={ADDRESS} --endpoint-reconciler-type=none
        --service-cluster-ip-range=10.79.0.0/24 --token-auth-file={STATE}/tokens
        --service-account-issuer=test --service-account-key-file={STATE}/accounts.key
        --service-account-signing-key-file={STATE}/accounts.key
        --kubelet-preferred-address-types=InternalIP --feature-gates=MutatingAdmissionPolicy=true
        --runtime-config=admissionregistration.k8s.io/v1beta1=true""",
    "kube-controller-manager": f"""--kubeconfig={KUBECONFIG} --leader-elect=false --secure-port=0
        --node-monitor-grace-period=10m""",
    "kube-scheduler": f"--kubeconfig={KUBECONFIG} --leader-elect=false --secure-port=0",
    "kubelet": f"--kubeconfig={KUBECONFIG} --config={STATE}/kubelet.json --node-ip={ADDRESS}",
}


class Kubernetes:
    def __init__(self, node):
        self.node = node
        self._start_containerd()
        self._import_images()
        node.write(KUBECONFIG, json.dumps(CLIENT), 0o600)
        node.write(f"{STATE}/tokens", "test,admin,1,system:masters\n")
        node.write(f"{STATE}/kubelet.json", json.dumps(KUBELET))
        run("openssl", "genrsa", "-out", node.path(f"{STATE}/accounts.key"))
        for name, value in SYSCTLS.items():
            node.write(f"{STATE}/{name}", f"{value}\n")
            node.sh(f"mount --bind {STATE}/{name} /proc/sys/{name}")
        node.sh("ln -sf /dev/null /dev/kmsg")
        for server, flags in SERVERS.items():
            node.sh(
                f"systemd-run --unit={server} {PROGRAMS}/bin/{server} {' '.join(flags.split())}"
            )
            if server == "kube-apiserver":
                until(lambda: self.kubectl("get --raw /readyz", status=None) == "ok", server)
        until(lambda: " Ready " in self.kubectl("get nodes"), "the kubelet")
        gpus = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "16"}}})
        self.kubectl(f"patch node {HOST} --subresource=status --patch '{gpus}'")

    def _start_containerd(self):
        network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [BRIDGE]}
        self.node.write("/etc/cni/net.d/pods.conflist", json.dumps(network))
        self.node.write("/etc/containerd/config.toml", CONTAINERD)
        self.node.sh("systemctl start containerd")

    def _import_images(self):
        """The jobs' image is kprof's without kprof, and with the stand-in GPU."""
        layout, layer = self.node.folder / "layout", self.node.folder / "layer"
        layout.mkdir()
        run("tar", "-xf", IMAGE, "-C", layout)
        tag = run("umoci", "list", "--layout", layout).stdout.strip()
        add_standin(layer)
        (layer / "usr/lib").mkdir(exist_ok=True)
        for removed in ("bin/.wh.kprofd", "bin/.wh.kprofctl", "lib/.wh.libkprof.so"):
            (layer / "usr" / removed).touch()
        run("tar", "-cf", f"{layer}.tar", "-C", layer, ".")
        run("umoci", "raw", "add-layer", "--image", f"{layout}:{tag}", "--tag=job", f"{layer}.tar")
        run("umoci", "config", f"--image={layout}:job", "--config.cmd=sleep", "--config.cmd=1d")
        run("umoci", "remove", "--image", f"{layout}:{tag}")
        run("tar", "-cf", self.node.path("/root/job.tar"), "-C", layout, ".")
        for archive in (f"/packages/{IMAGE.name}", "/root/job.tar"):
            flags = f"--snapshotter native --base-name {REPOSITORY}"
            self.node.sh(f"ctr --namespace k8s.io images import {flags} {archive}")

    def kubectl(self, arguments, **options):
        return self.node.sh(f"kubectl {arguments}", **options)

    def create(self, namespace, resource, flags=""):
        """Returns the resource as the API server admitted it."""
        text = shlex.quote(json.dumps(resource))
        return json.loads(self.kubectl(f"create -n {namespace} -o json {flags} -f - <<<{text}"))

    def add_namespace(self, name, *labels):
        self.kubectl(f"create namespace {name}")
        for label in labels:
            self.kubectl(f"label namespace {name} {label}")
        until(lambda: self.kubectl(f"get serviceaccounts -n {name}"), "the service account")

    def wait(self, namespace, pods):
        """Waits for the pods with that name or selector, and checks that they succeeded."""

        def ended():
            phases = self.kubectl(f"get pods -n {namespace} {pods} -o jsonpath={{..phase}}").split()
            return not {"Pending", "Running"} & set(phases) and set(phases)

        assert until(ended, pods) == {"Succeeded"}, self.kubectl(f"logs -n {namespace} {pods}")

    def run(self, namespace, pod):
        self.create(namespace, pod)
        self.wait(namespace, pod["metadata"]["name"])


def gpu_container(*script, **more):
    """A container that knows nothing of kprof."""
    resources = {"limits": {"nvidia.com/gpu": 1}}
    container = {"name": "train", "image": JOB_IMAGE, "command": ["play", *script]}
    return {**container, "resources": resources, **more}


def pod(name, *containers, labels=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"restartPolicy": "Never", "containers": containers, **spec},
    }
