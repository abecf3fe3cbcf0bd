"""A cluster to rebalance: kube-controller-manager recreates pods, and a recorded history judges every eviction."""

import contextlib
import threading
import time
from collections import Counter

import urllib3

from tests.chaos.floor import Floor
from tests.support import controller, eventually, node, pod, policy
from tests.support.kube import Kube, condition

SPREADING = [{"name": "NodeResourcesFit"}]


class Scene:
    def __init__(self, kube, kubelet):
        self.kube, self.kubelet = kube, kubelet
        self._events = []

    def deploy(self, nodes, apps, *, cpu="400m", min_ready=0, replicas=None):
        """Spreads Deployments evenly, under a policy that would spread their replacements too."""
        replicas = replicas or len(nodes)
        # The watch that records the history may see one event later than another.
        self._floor = Floor(dict.fromkeys(apps, replicas), min_ready * 0.75)
        threading.Thread(target=self._record, daemon=True).start()
        self.kube.create_many(nodes)
        self.kube.create(*(controller(app, replicas, cpu=cpu, spec={"minReadySeconds": min_ready}) for app in apps))
        eventually(lambda: self.fill().total() == len(apps) * replicas)
        eventually(
            lambda: all(
                each["status"].get("availableReplicas") == replicas for each in self.kube.list("deployments", "default")
            )
        )

    def decay(self, nodes, apps, **options):
        self.deploy([node(f"n{n}", price=1 + n / 10) for n in range(nodes)], apps, **options)

    def fill(self):
        """The Ready pods on each node."""
        pods = [raw for raw in self.kube.list("pods", "default") if "deletionTimestamp" not in raw["metadata"]]
        return Counter(raw["spec"]["nodeName"] for raw in pods if condition(raw, "Ready").get("status") == "True")

    def tainted(self, key="bursar.dev/rebalancing"):
        nodes = self.kube.list("nodes")
        return {raw["metadata"]["name"] for raw in nodes if any(t["key"] == key for t in raw["spec"].get("taints", ()))}

    def marked(self):
        return self.tainted() or [
            raw for raw in self.kube.list("nodes") if "rebalanc" in str(raw["metadata"].get("annotations"))
        ]

    def floor(self):
        """The verdict on all that has happened until now."""
        uid = self.kube.create(pod(f"now-{time.time_ns()}", schedulerName="nobody"))["metadata"]["uid"]
        eventually(lambda: any(event["object"]["metadata"]["uid"] == uid for event, _ in list(self._events)))
        while self._events:
            self._floor.apply(*self._events.pop(0))
        return self._floor

    def rebalance(self, **settings):
        self.kube.patch("schedulingpolicies", "bursar", {"spec": {"rebalance": {"interval": "1s", **settings}}})

    def condition(self):
        return condition(self.kube.get("schedulingpolicies", "bursar"), "Rebalanced")

    def _record(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            for event in Kube(self.kube.control_plane).watch("pods", timeoutSeconds=280):
                self._events.append((event, time.monotonic()))


def start_scene(request, operator):
    """`operator` starts one, once the policy is there."""
    kube = request.getfixturevalue("kube")
    kube.create(policy(scores=SPREADING))
    request.getfixturevalue("start_controller_manager")("deployment", "replicaset", "disruption")
    scene = Scene(kube, request.getfixturevalue("start_kubelet")(run_pods=True))
    scene.operator = operator()
    return scene
