"""Deployments on nodes of their own, which the operator keeps replacing with cheaper ones during the storm."""

import contextlib
import threading

import urllib3

from tests.chaos.floor import RELEASED
from tests.nodegroups.clusters import POOL, TYPE, ZONE, autoscaler_status, node_pool
from tests.support import ROOT, controller, eventually, node, policy
from tests.support.autoscalers import ClusterAutoscaler, Karpenter, karpenter_definitions
from tests.support.kube import ApiError, Kube

_TAINTS = [{"key": "services", "effect": "NoSchedule"}]
_TIER = {"tier": "services"}
_SIZES = {"large": (16, 1.6), "small": (4, 0.2)}
"""CPUs and price. A large node must cost more for each pod, or keeping it is right once there are many pods."""
_REPLICAS, _START_UP_SECONDS = 3, 1.5


class Services:
    def __init__(self, kube, *, karpenter):
        self.replicas = {}
        """Of each Deployment so far."""
        self._kube, self._karpenter, self._stopped = kube, karpenter, threading.Event()
        kube.kubectl("delete", "deployment", "bursar", "--namespace=bursar-system")  # Its pods would never start here.
        for role in ("rebalancer", "replacer"):
            kube.kubectl("apply", "-f", ROOT / f"manifests/optional/{role}.yaml")
        if karpenter:
            pool = node_pool(requirements={TYPE: list(_SIZES)}, disruption={"consolidationPolicy": "WhenEmpty"})
            pool["spec"]["template"]["metadata"] = {"labels": _TIER}
            pool["spec"]["template"]["spec"] |= {
                "taints": _TAINTS,
                "nodeClassRef": {"group": "example.com", "kind": "Class", "name": "main"},
            }
            kube.create(*karpenter_definitions(), pool, self._node("small", "small-0"))
        else:
            kube.create(autoscaler_status(large=(0, 1000), small=(0, 1000)))

    def __enter__(self):
        kind = Karpenter if self._karpenter else ClusterAutoscaler
        self._autoscaler = kind(self._kube.control_plane, [self._node("small")], boot=3, removes_emptied=True)
        threading.Thread(target=self._start_pods, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._autoscaler.__exit__()

    @property
    def launches(self):
        return len(self._autoscaler.launched)

    def policy(self):
        """It spreads new pods onto the large nodes, so that there is always something to replace."""
        small = {"name": "small", "allocatable": {"cpu": "4", "memory": "16Gi"}, "price": 0.2, "taints": _TAINTS}
        rebalance = {"interval": "1s", "timeout": "20s", "replace": {"launchTimeout": "20s", "restFor": "2s"}}
        groups = [] if self._karpenter else [small | {"labels": {POOL: "small", **_TIER}}]
        return policy("services", scores=["NodeResourcesFit"], rebalance=rebalance, nodeGroups=groups)

    def churn(self):
        """Once the last Deployment has left its large nodes, the next comes with new ones."""
        if not self.is_settled():
            return
        for each in self._kube.list("nodes", labelSelector=f"{TYPE}=large"):
            with contextlib.suppress(ApiError):
                self._kube.delete("nodes", each["metadata"]["name"])
        name = f"service-{len(self.replicas)}"
        self.replicas[name] = _REPLICAS
        placement = {"schedulerName": "services", "nodeSelector": _TIER, "tolerations": _TAINTS}
        # Every second one may not surge, so that both kinds of move are made.
        spec = {} if len(self.replicas) % 2 else {"strategy": {"type": "Recreate"}}
        nodes = (self._node("large", f"large-{len(self.replicas)}{letter}") for letter in "ab")
        self._kube.create(*nodes, controller(name, _REPLICAS, cpu="1200m", spec=spec, **placement))

    def is_settled(self):
        """A released pod counts, since its move may yet be undone: its node must not be deleted under it."""
        labelled = ((each, each["metadata"].get("labels") or {}) for each in self._kube.list("pods", "default"))
        pods = (each for each, labels in labelled if "pod-template-hash" in labels or RELEASED in labels)
        nodes = [each["spec"].get("nodeName", "") for each in pods]
        return len(nodes) == sum(self.replicas.values()) and all(name.startswith("small") for name in nodes)

    def finish(self, patience):
        """Turns rebalancing off, and returns what it has left undone or behind."""
        problems = []
        try:
            eventually(self.is_settled, patience, interval=0.5)
        except AssertionError:
            nodes = {each["metadata"]["name"]: each["spec"].get("nodeName") for each in self._pods(self._kube)}
            left = {name: node for name, node in nodes.items() if not (node or "").startswith("small")}
            conditions = self._status().get("conditions")
            problems.append(f"the large nodes were never replaced: {left}, {conditions}, {self._plan(patience)}")
        self._kube.patch("schedulingpolicies", "services", {"spec": {"rebalance": None}})
        with contextlib.suppress(AssertionError):
            eventually(lambda: not self._leftovers(), patience, interval=0.5)
        return problems + [f"a rebalance has left {each} behind" for each in self._leftovers()]

    def _status(self):
        return self._kube.get("schedulingpolicies", "services").get("status", {})

    def _plan(self, patience):
        """It says why each node is kept."""
        self._kube.patch("schedulingpolicies", "services", {"spec": {"rebalance": {"planOnly": True}}})
        with contextlib.suppress(AssertionError):
            return eventually(lambda: self._status().get("rebalance", {}).get("plan"), patience)
        return "no plan"

    def _leftovers(self):
        kinds = ("nodes", "pods", *["nodeclaims"] * self._karpenter)
        requests = [each for kind in kinds for each in self._kube.list(kind, labelSelector="bursar.dev/launch")]
        tainted = [each for each in self._kube.list("nodes") if "bursar.dev/rebalancing" in str(each["spec"])]
        released = self._kube.list("pods", labelSelector=RELEASED)
        return [
            f"the {what} {each['metadata']['name']}"
            for what, found in (("launch", requests), ("taint on", tainted), ("released pod", released))
            for each in found
        ]

    def _node(self, size, name=None):
        cpu, price = _SIZES[size]
        pooled = {"karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand", ZONE: "a"}
        labels = {TYPE: size, **_TIER, **(pooled if self._karpenter else {POOL: size})}
        return node(name or size, cpu=cpu, memory=f"{cpu * 4}Gi", price=price, labels=labels, taints=_TAINTS)

    def _pods(self, kube):
        return kube.list("pods", "default", labelSelector="pod-template-hash")

    def _start_pods(self):
        """By polling, so that a restart of the API server loses no pod."""
        kube, seen = Kube(self._kube.control_plane), set()
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        while not self._stopped.wait(_START_UP_SECONDS):
            with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
                pods = [each for each in self._pods(kube) if each["spec"].get("nodeName")]
                nodes = {each["metadata"]["name"] for each in kube.list("nodes")}
                pending = {
                    each["metadata"]["name"]: each["spec"]["nodeName"]
                    for each in pods
                    if each["status"]["phase"] == "Pending"
                }
                bound = {name for name, host in pending.items() if host in nodes}
                # A bind may cross a node's deletion, under any scheduler. The garbage collector then deletes the pod.
                for name in pending.keys() - bound:
                    kube.delete("pods", name)
                for name in bound & seen:
                    kube.patch("pods", name, {"status": status}, subresource="status", kind="strategic-merge")
                seen = bound
