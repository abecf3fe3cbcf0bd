"""What a Karpenter NodePool says about taking its nodes away."""

import datetime
import math

from bursar._api.base import seconds
from bursar._nodegroups.discovery.karpenter import NODE_POOL
from bursar.framework import Cluster, Json, Node

_DISRUPTED = "karpenter.sh/disrupted"
_DEFAULT_BUDGETS = ({"nodes": "10%"},)


def pool_of(node: Node | None) -> str:
    return node.labels.get(NODE_POOL, "") if node else ""


def why_pool_keeps(node: Node, cluster: Cluster) -> str:
    name = pool_of(node)
    if not (spec := _spec(name, cluster)):
        return ""
    if spec.get("replicas") is not None:
        return f"its NodePool {name} has a fixed number of nodes"
    if _disruption(name, cluster).get("consolidateAfter") == "Never":
        return f"its NodePool {name} never removes an empty node"
    return "" if _budget(name, cluster) else f"a budget of its NodePool {name} allows no disruption now"


def disruptions_left(name: str, cluster: Cluster) -> float:
    """How many more of the pool's nodes may be drained at once. Any number for a node that is in no pool."""
    if not _spec(name, cluster):
        return math.inf
    going = cluster.taints.map(lambda taints: any(taint.key == _DISRUPTED for taint in taints or ()))
    return _budget(name, cluster) - int((going & cluster.label(NODE_POOL).among([name])).sum())


def consolidating(cluster: Cluster) -> dict[str, str]:
    """The pools that move pods on their own, each with what to tell the user."""
    patch = """'{"spec": {"disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "30s"}}}'"""
    return {
        name: f"The NodePool {name} consolidates on its own, so bursar replaces none of its nodes: the two would undo "
        f"each other's work. To leave that to bursar: kubectl patch nodepool {name} --type merge --patch {patch}"
        for name in sorted(cluster.objects["NodePool"])
        if _disruption(name, cluster).get("consolidationPolicy") != "WhenEmpty"
        and _disruption(name, cluster).get("consolidateAfter") != "Never"
        and _spec(name, cluster).get("replicas") is None
    }


def _spec(name: str, cluster: Cluster) -> Json:
    return cluster.objects["NodePool"].get(name, {}).get("spec") or {}


def _disruption(name: str, cluster: Cluster) -> Json:
    return _spec(name, cluster).get("disruption") or {}


def _budget(name: str, cluster: Cluster) -> float:
    """As in Karpenter, a budget that cannot be read allows nothing."""
    size, allowed = int(cluster.label(NODE_POOL).among([name]).sum()), math.inf
    try:
        for budget in _disruption(name, cluster).get("budgets", _DEFAULT_BUDGETS):
            if "Underutilized" in (budget.get("reasons") or ["Underutilized"]) and _is_active(budget, cluster.now):
                nodes = str(budget.get("nodes", "10%"))
                allowed = min(allowed, math.ceil(int(nodes[:-1]) * size / 100) if nodes.endswith("%") else int(nodes))
    except (ValueError, TypeError, AttributeError):
        return 0
    return allowed


def _is_active(budget: Json, now: float) -> bool:
    if not budget.get("schedule"):
        return True
    from croniter import croniter

    since = datetime.datetime.fromtimestamp(now - seconds(budget.get("duration", "0")), datetime.UTC)
    return bool(croniter(budget["schedule"], since).get_next(float) <= now)
