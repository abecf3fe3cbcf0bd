"""Stands in for every kubelet, for the node controller, and for the cloud, which the kwok providers leave out."""

import sched
import threading
import time
from collections.abc import Callable

from benchmarks.peers.instances import TYPES
from benchmarks.peers.mirror import Mirror, controller_kind, has_ended, is_ready, node_of, taints_of, workload_of
from benchmarks.peers.objects import NAMESPACE
from tests.nodegroups.clusters import POOL, TYPE
from tests.support.kube import ApiError, Kube

BOOT_SECONDS, START_SECONDS = 6, 2
_HOSTNAME = "kubernetes.io/hostname"
_NOT_READY, _UNREGISTERED = "node.kubernetes.io/not-ready", "karpenter.sh/unregistered"


class Kubelets:
    """Each task gets the name or uid of an object, and acts on that object as it is by then."""

    def __init__(self, kube: Kube, mirror: Mirror) -> None:
        self._kube = kube
        self._mirror = mirror
        self._tasks = sched.scheduler()
        self._woken = threading.Event()
        self._removed_nodes: set[str] = set()
        mirror.node_listeners.append(self._on_node)
        mirror.pod_listeners.append(self._on_pod)

    def work(self) -> None:
        """It returns only by raising."""
        while True:
            self._woken.wait(self._tasks.run(blocking=False))
            self._woken.clear()

    def end_job(self, name: str) -> None:
        self._later(0, self._complete_job, name)

    def _later(self, seconds: float, task: Callable[[str], None], key: str) -> None:
        self._tasks.enter(seconds, 0, self._try, (task, key))
        self._woken.set()

    def _try(self, task: Callable[[str], None], key: str) -> None:
        try:
            task(key)
        except ApiError as error:
            if error.status == 409:
                self._later(0.2, task, key)
            elif error.status != 404:
                raise

    def _on_node(self, old: dict | None, new: dict | None) -> None:
        name = (new or old)["metadata"]["name"]
        if not new:
            self._removed_nodes.add(name)
            for uid, pod in self._mirror.pods.items():
                if node_of(pod) == name:
                    self._later(0, self._remove_pod, uid)
        elif not old:
            if POOL in new["metadata"]["labels"]:
                self._later(0, self._name_host, name)
            self._later(BOOT_SECONDS, self._boot, name)

    def _on_pod(self, old: dict | None, new: dict | None) -> None:
        if not new:
            return
        uid = new["metadata"]["uid"]
        if "deletionTimestamp" in new["metadata"]:
            if not old or "deletionTimestamp" not in old["metadata"]:
                self._later(0, self._remove_pod, uid)
        elif node_of(new) and not node_of(old):
            self._later(0, self._admit, uid)

    def _name_host(self, name: str) -> None:
        """cluster-autoscaler's provider gives all of a group's nodes the host name of their template."""
        self._kube.patch("nodes", name, {"metadata": {"labels": {_HOSTNAME: name}}})

    def _boot(self, name: str) -> None:
        if not (node := self._mirror.nodes.get(name)):
            return
        if _UNREGISTERED in taints_of(node):
            # Karpenter's provider leaves the node behind if its claim is deleted this early. A cloud would not.
            if self._kube.exists("nodeclaims", node["metadata"]["labels"][_HOSTNAME]):
                self._later(1, self._boot, name)
            else:
                self._kube.delete("nodes", name)
            return
        # That provider also leaves the capacity at what the claim requested.
        status = {"capacity": TYPES[node["metadata"]["labels"][TYPE]].capacity, "conditions": [_ready("True")]}
        node = self._kube.patch("nodes", name, {"status": status}, subresource="status")
        kept = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != _NOT_READY]
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        self._kube.patch("nodes", name, {"metadata": version, "spec": {"taints": kept}})

    def _admit(self, uid: str) -> None:
        if not (pod := self._mirror.pods.get(uid)):
            return
        node = self._mirror.nodes.get(node_of(pod))
        if node_of(pod) in self._removed_nodes:
            self._remove_pod(uid)
        elif not node or _NOT_READY in taints_of(node):
            self._later(0.5, self._admit, uid)
        elif pod["spec"]["containers"][0]["imagePullPolicy"] != "Never":  # A new node has no image.
            self._later(START_SECONDS, self._start, uid)

    def _start(self, uid: str) -> None:
        pod = self._mirror.pods.get(uid)
        if pod and "deletionTimestamp" not in pod["metadata"]:
            self._report(pod, {"phase": "Running", "startTime": _now(), "conditions": [_ready("True")]})

    def _complete_job(self, name: str) -> None:
        """A pod that is just being replaced must start first, so this goes on until the Job has all its completions."""
        job = self._kube.get("jobs", name, NAMESPACE)
        if job["status"].get("succeeded", 0) >= job["spec"]["completions"]:
            return
        with self._mirror.lock:
            pods = [pod for pod in self._mirror.pods.values() if workload_of(pod) == name and is_ready(pod)]
        for pod in pods:
            self._report(pod, {"phase": "Succeeded", "conditions": [_ready("False")]})
        self._later(START_SECONDS, self._complete_job, name)

    def _remove_pod(self, uid: str) -> None:
        if not (pod := self._mirror.pods.get(uid)):
            return
        if controller_kind(pod) == "Job" and not has_ended(pod):  # Its Job replaces it only once it has ended.
            self._report(pod, {"phase": "Failed", "conditions": [_ready("False")]})
        path = self._kube.path("pods", pod["metadata"]["name"], pod["metadata"]["namespace"])
        self._kube.request("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})

    def _report(self, pod: dict, status: dict) -> None:
        meta = pod["metadata"]
        # A StatefulSet's next pod has the same name, and must not get this status.
        patch = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": status}
        self._kube.patch("pods", meta["name"], patch, meta["namespace"], subresource="status", kind="strategic-merge")


def _ready(status: str) -> dict:
    return {"type": "Ready", "status": status, "lastTransitionTime": _now()}


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
