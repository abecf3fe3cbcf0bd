"""The parts of cluster-autoscaler and Karpenter that a replacement can see, on the real API server."""

import contextlib
import copy
import itertools
import threading
import time

import urllib3

from tests.support.kube import ApiError, Kube, condition

_HOSTNAME = "kubernetes.io/hostname"


class _Autoscaler:
    """`templates` are Nodes. `boot` is the seconds until a new one is Ready, or None if none is to come."""

    def __init__(self, control_plane, templates, *, boot=0.5, removes_emptied=False):
        self.boot, self.launched = boot, []
        self._kube, self._templates, self._removes_emptied = Kube(control_plane), templates, removes_emptied
        self._numbers, self._booting, self._stopped = itertools.count(1), {}, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        while not self._stopped.wait(0.3):
            with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
                self._sync()
                for name in [name for name, due in self._booting.items() if due < time.monotonic()]:
                    self._become_ready(name)
                    del self._booting[name]
                for node in self._kube.list("nodes") if self._removes_emptied else ():
                    name = node["metadata"]["name"]
                    if "emptied" in str(node["spec"]) and not self._kube.list(
                        "pods", fieldSelector=f"spec.nodeName={name}"
                    ):
                        self._kube.delete("nodes", name)

    def _launch(self, selector, labels=None, annotations=None):
        """The node registers at once, and is not Ready."""
        node = copy.deepcopy(
            next(each for each in self._templates if selector.items() <= each["metadata"]["labels"].items())
        )
        name = node["metadata"]["name"] = f"{node['metadata']['name']}-{next(self._numbers)}"
        node["metadata"]["labels"] |= {**(labels or {}), _HOSTNAME: name}
        node["metadata"]["annotations"] |= annotations or {}
        node["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        self._kube.create(node)
        self._booting[name] = time.monotonic() + self.boot
        self.launched.append(name)
        return name

    def _become_ready(self, name):
        if self._kube.exists("nodes", name):
            ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
            self._kube.patch("nodes", name, ready, subresource="status")


class ClusterAutoscaler(_Autoscaler):
    """Buys a node for each placeholder that is unschedulable, and another if that one went to other pods."""

    def __init__(self, *arguments, **options):
        self._bought_for = {}
        super().__init__(*arguments, **options)

    def _sync(self):
        for pod in self._kube.list("pods", labelSelector="bursar.dev/launch"):
            is_waiting = condition(pod, "PodScheduled").get("reason") == "Unschedulable"
            if is_waiting and self.boot is not None and self._needs_node(uid := pod["metadata"]["uid"]):
                self._bought_for[uid] = self._launch(pod["spec"]["nodeSelector"])

    def _needs_node(self, uid):
        if uid not in self._bought_for:
            return True
        there = self._kube.list("pods", fieldSelector=f"spec.nodeName={self._bought_for[uid]}")
        return not self._booting and any(pod["metadata"]["uid"] != uid for pod in there)


class Karpenter(_Autoscaler):
    """Launches each NodeClaim, copies its labels and annotations to the node, and deletes the node with the claim."""

    def __init__(self, *arguments, **options):
        self._claims = {}
        super().__init__(*arguments, **options)

    def _sync(self):
        claims = {each["metadata"]["name"]: each for each in self._kube.list("nodeclaims")}
        for name in self._claims.keys() - claims.keys():
            self._kube.delete("nodes", self._claims.pop(name))
        for name, claim in claims.items():
            if name not in self._claims and self.boot is not None:
                wanted = {
                    each["key"]: each["values"][0] for each in claim["spec"]["requirements"] if len(each["values"]) == 1
                }
                self._claims[name] = self._launch(wanted, claim["metadata"]["labels"], claim["metadata"]["annotations"])
                self._kube.patch("nodeclaims", name, {"status": {"nodeName": self._claims[name]}})

    def _become_ready(self, name):
        super()._become_ready(name)
        for claim in [claim for claim, node in self._claims.items() if node == name]:
            self._kube.patch(
                "nodeclaims", claim, {"status": {"conditions": [{"type": "Initialized", "status": "True"}]}}
            )


def karpenter_definitions():
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return [
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.lower()}s.karpenter.sh"},
            "spec": {
                "group": "karpenter.sh",
                "scope": "Cluster",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [version],
            },
        }
        for kind in ("NodePool", "NodeClaim")
    ]
