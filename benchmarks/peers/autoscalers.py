"""The two autoscalers, as users set them up but for shorter timers. Each start gives a process and its version."""

import itertools
import re
import time
from collections.abc import Callable, Sequence

import urllib3

from benchmarks.peers.instances import TYPES, ZONES, Size
from benchmarks.peers.objects import UNRECORDED
from bursar._sandbox.process import Process, free_port
from tests.nodegroups.clusters import TYPE, ZONE, node_pool
from tests.peers import programs
from tests.support import eventually, pod
from tests.support.kube import Kube

_CONSOLIDATE_AFTER_SECONDS, _NUDGE_SECONDS = 10, 3
_CLUSTER_AUTOSCALER_FLAGS = (
    "--v=1",
    "--kube-client-qps=100",
    "--kube-client-burst=100",
    "--scan-interval=3s",
    "--scale-down-unneeded-time=10s",
    "--scale-down-delay-after-add=10s",
    "--scale-down-delay-after-failure=10s",
    "--unremovable-node-recheck-timeout=5s",
    "--node-delete-delay-after-taint=1s",
)


def start_karpenter(kube: Kube, spot: bool, consolidation_policy: str) -> tuple[Process, str]:
    capacity_types = ["on-demand", "spot"] if spot else ["on-demand"]
    types = []
    for name, each in TYPES.items():
        # With what the provider reserves, a node is left with the real allocatable.
        size = Size(each.allocatable.millicores + 100, each.allocatable.mib + 10)
        prices = {capacity_type: each.price(capacity_type == "spot") for capacity_type in capacity_types}
        types.append(programs.instance_type(name, each.capacity | size.quantities(), prices, ZONES))
    port = free_port()
    flags = [f"--metrics-port={port}", "--batch-idle-duration=1s", "--disable-cluster-state-observability"]
    process = programs.start_karpenter(kube, kube.control_plane.directory, types, flags)
    requirements = {TYPE: list(TYPES), ZONE: list(ZONES), "karpenter.sh/capacity-type": capacity_types}
    disruption = {"consolidationPolicy": consolidation_policy, "consolidateAfter": f"{_CONSOLIDATE_AFTER_SECONDS}s"}
    programs.create_node_pool(kube, node_pool(requirements=requirements, disruption=disruption))
    metrics = urllib3.request("GET", f"http://127.0.0.1:{port}/metrics", timeout=60).data.decode()
    return process, re.search(r'karpenter_build_info\{.*\bversion="([^"]*)"', metrics)[1]


def nudge_karpenter(kube: Kube, quiet_for: Callable[[], float]) -> None:
    """Shortens a timer that has no flag. It returns only by raising.

    Once Karpenter has found nothing to consolidate, it does not look again for five minutes, even at the nodes that it
    passed over for having just got a pod. The deletion of any pod makes it look again.
    """
    while True:
        time.sleep(_NUDGE_SECONDS)
        if quiet_for() > _CONSOLIDATE_AFTER_SECONDS:
            kube.create(pod("nudge", namespace=UNRECORDED, schedulerName="nobody"))
            kube.delete("pods", "nudge", UNRECORDED)


def start_cluster_autoscaler(kube: Kube, spot: bool, expander_flags: Sequence[str]) -> tuple[Process, str]:
    """There is a group for each type, zone and capacity type."""
    capacity_types = ["ON_DEMAND", "SPOT"] if spot else ["ON_DEMAND"]
    templates = []
    for (name, each), zone, capacity_type in itertools.product(TYPES.items(), ZONES, capacity_types):
        labels = {
            TYPE: name,
            ZONE: zone,
            "eks.amazonaws.com/capacityType": capacity_type,
            "kubernetes.io/arch": "amd64",
        }
        group = re.sub("[._]", "-", f"{name}-{zone[-1]}-{capacity_type.lower()}")
        template = programs.group_template(group, 200, labels=labels, pods=each.pods, **each.allocatable.quantities())
        template["status"]["capacity"] = each.capacity
        templates.append(template)
    process = programs.start_cluster_autoscaler(kube, templates, [*_CLUSTER_AUTOSCALER_FLAGS, *expander_flags])
    return process, eventually(lambda: re.search(r"\] Cluster Autoscaler (\S+)", process.log()))[1]
