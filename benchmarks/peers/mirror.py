"""The cluster's nodes and pods, kept current by one watch each, and what the benchmark reads from them."""

import threading
from collections.abc import Callable

from benchmarks.peers.objects import NAMESPACE
from tests.support.kube import Kube, condition

# Gets an object as it was and as it is. The first is None for a new one, and the second for one that has gone.
Listener = Callable[[dict | None, dict | None], None]


class Mirror:
    """Hold `lock` to read `nodes` and `pods`, which are by name and by uid. Listeners are called with it held."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.nodes: dict[str, dict] = {}
        self.pods: dict[str, dict] = {}
        self.node_listeners: list[Listener] = []
        self.pod_listeners: list[Listener] = []

    def follow(self, kube: Kube, resource: str) -> None:
        """Call it before the first such object exists. It returns only by raising."""
        version = kube.request("GET", kube.path(resource, None, None))["metadata"]["resourceVersion"]
        while True:
            for event in kube.watch(resource, resourceVersion=version, allowWatchBookmarks="true", timeoutSeconds=100):
                if event.get("type", "ERROR") == "ERROR":
                    raise RuntimeError(f"the watch of {resource} was lost: {event}")
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self.update(event["object"], gone=event["type"] == "DELETED")

    def update(self, body: dict, *, gone: bool = False) -> None:
        if body["kind"] == "Node":
            store, key, listeners = self.nodes, body["metadata"]["name"], self.node_listeners
        else:
            store, key, listeners = self.pods, body["metadata"]["uid"], self.pod_listeners
        with self.lock:
            old = store.pop(key, None)
            if not gone:
                store[key] = body
            for listener in listeners:
                listener(old, store.get(key))


def workload_of(pod: dict) -> str | None:
    """None for a pod that is not of the benchmark's workloads, such as a DaemonSet's."""
    meta = pod["metadata"]
    return meta["labels"]["app"] if meta["namespace"] == NAMESPACE else None


def node_of(pod: dict | None) -> str | None:
    return pod["spec"].get("nodeName") if pod else None


def has_ended(pod: dict) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_live(pod: dict | None) -> bool:
    return bool(pod) and not has_ended(pod) and "deletionTimestamp" not in pod["metadata"]


def is_ready(pod: dict | None) -> bool:
    return is_live(pod) and condition(pod, "Ready").get("status") == "True"


def controller_kind(pod: dict) -> str | None:
    return next((each["kind"] for each in pod["metadata"].get("ownerReferences", ()) if each.get("controller")), None)


def taints_of(node: dict) -> list[str]:
    return sorted(taint["key"] for taint in node["spec"].get("taints", ()))


def is_spot(node: dict) -> bool:
    labels = node["metadata"]["labels"]
    return labels.get("karpenter.sh/capacity-type") == "spot" or labels.get("eks.amazonaws.com/capacityType") == "SPOT"
