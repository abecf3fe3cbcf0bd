"""The real cluster-autoscaler and Karpenter, each with its kwok provider, which needs only an API server."""

import contextlib
import json
import os
import threading
from pathlib import Path

import yaml

from bursar._sandbox.control_plane import answers_http
from bursar._sandbox.process import free_port
from tests.nodegroups.clusters import POOL, TYPE, ZONE
from tests.support import eventually, node
from tests.support.kube import ApiError, Kube, condition


def program(variable):
    assert os.environ.get(variable), f"set {variable}; docs/buying.md says to what"
    return Path(os.environ[variable])


def start_cluster_autoscaler(kube, groups, flags=()):
    """`groups` gives, by name, the arguments of `node`. The name is also a node's instance type and pool."""
    templates = []
    for name, options in groups.items():
        template = node(name, **options)
        template["metadata"]["labels"] |= {POOL: name, TYPE: name, "kubernetes.io/os": "linux"}
        template["metadata"]["annotations"]["cluster-autoscaler.kwok.nodegroup/max-count"] = "20"
        templates.append(template)
    config = {
        "apiVersion": "v1alpha1",
        "readNodesFrom": "configmap",
        "configmap": {"name": "kwok-provider-templates"},
        "nodegroups": {"fromNodeLabelKey": POOL},
        "nodes": {"skipTaint": True},
    }
    listed = {"apiVersion": "v1", "kind": "List", "items": templates}
    for name, data in {"config": config, "templates": listed}.items():
        meta = {"name": f"kwok-provider-{name}", "namespace": "kube-system"}
        kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {name: yaml.safe_dump(data)}})
    command = [
        program("CLUSTER_AUTOSCALER"),
        "--cloud-provider=kwok",
        f"--kubeconfig={kube.kubeconfig}",
        f"--address=127.0.0.1:{free_port()}",
        "--leader-elect=false",
        "--scan-interval=1s",
        "--v=2",
        *flags,
    ]
    env = {"KUBECONFIG": str(kube.kubeconfig), "KWOK_PROVIDER_MODE": "local", "POD_NAMESPACE": "kube-system"}
    process = kube.control_plane.spawn(command, env)
    process.wait_until(lambda: kube.exists("configmaps", "cluster-autoscaler-status", "kube-system"), "it had a status")
    return process


def expander_flags(expander, folder):
    """For a tests.expander.client.Expander."""
    (folder / "ca.crt").write_bytes(expander.authority)
    return [
        "--expander=grpc,least-waste",
        f"--grpc-expander-url={expander.address}",
        f"--grpc-expander-cert={folder}/ca.crt",
    ]


def start_karpenter(kube, folder, types, zone="zone-a"):
    """`types` gives each instance type's (CPUs, GiB, price). It makes the KWOKNodeClass `default`, but no NodePool."""
    kube.kubectl("apply", "-f", program("KARPENTER_CRDS"))
    kube.kubectl("wait", "--for=condition=Established", "--timeout=120s", "crd", "--all")
    place = [
        {"key": key, "operator": "In", "values": [value]}
        for key, value in {"karpenter.sh/capacity-type": "on-demand", ZONE: zone}.items()
    ]
    described = [
        {
            "name": name,
            "architecture": "amd64",
            "operatingSystems": ["linux"],
            "resources": {"cpu": str(cpu), "memory": f"{gib}Gi", "pods": "110"},
            "offerings": [{"Price": price, "Available": True, "Requirements": place}],
        }
        for name, (cpu, gib, price) in types.items()
    ]
    (folder / "types.json").write_text(json.dumps(described))
    kube.create({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}})
    health = free_port()
    # Karpenter takes no address for these ports, and listens on all of them: see `make test-peers`.
    ports = [f"--health-probe-port={health}", f"--metrics-port={free_port()}"]
    flags = [
        "--disable-leader-election",
        "--batch-idle-duration=200ms",
        f"--instance-types-file-path={folder}/types.json",
    ]
    process = kube.control_plane.spawn([program("KARPENTER"), *ports, *flags], {"KUBECONFIG": str(kube.kubeconfig)})
    process.wait_until(lambda: answers_http(f"127.0.0.1:{health}", "/readyz"), "/readyz answered")
    return process


def create_node_pool(kube, pool):
    """Completes a tests.nodegroups.clusters.node_pool for the kwok provider, and waits until it is Ready."""
    reference = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
    pool["spec"]["template"]["spec"]["nodeClassRef"] = reference
    kube.create(pool)
    name = pool["metadata"]["name"]
    eventually(lambda: condition(kube.get("nodepools", name), "Ready").get("status") == "True")


class NodeAgent:
    """Does for new nodes what their kubelet and the node controller would: they become Ready, and lose that taint."""

    def __init__(self, control_plane):
        self._kube, self._stopped = Kube(control_plane), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        while not self._stopped.wait(0.2):
            for each in self._kube.list("nodes"):
                with contextlib.suppress(ApiError):
                    self._start(each)

    def _start(self, body):
        name, taints = body["metadata"]["name"], body["spec"].get("taints", [])
        if not condition(body, "Ready"):
            status = {"conditions": [{"type": "Ready", "status": "True"}]}
            # Karpenter's provider leaves the capacity at what the claim requested.
            status["capacity"] = body["status"]["allocatable"]
            self._kube.patch("nodes", name, {"status": status}, subresource="status")
        elif (kept := [each for each in taints if each["key"] != "node.kubernetes.io/not-ready"]) != taints:
            version = {"resourceVersion": body["metadata"]["resourceVersion"]}
            self._kube.patch("nodes", name, {"metadata": version, "spec": {"taints": kept}})
