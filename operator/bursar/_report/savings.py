"""What could be saved, each figure from the code that would do the saving."""

from typing import NamedTuple

from bursar._api.rebalance import RebalanceLimits
from bursar._rebalance.movable import tenants, why_node_stays
from bursar._rebalance.planner import plan_rebalance
from bursar._snapshot.state import State
from bursar.framework import Cluster, Node

MOST_MOVES = 5000
"""Planning takes a decision for each move, and a report should not take minutes."""

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


class Saving(NamedTuple):
    name: str
    how: str
    amount: float | None
    """By the hour. None where no figure would be honest."""
    nodes: int = 0


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def savings(state: State) -> list[Saving]:
    empty = _empty_nodes(state.cluster)
    how = "Nodes that run nothing but their own system pods."
    switched_off = [Saving("Switch off empty nodes", how, sum(n.price for n in empty), len(empty))] if empty else []
    return [*switched_off, _rebalance(state, empty)]


def _empty_nodes(cluster: Cluster) -> list[Node]:
    return [
        node
        for name, node in cluster.nodes.items()
        if node.price > 0
        and not (tenants(name, cluster) or why_node_stays(node, cluster) or _CONTROL_PLANE in node.labels)
    ]


def _rebalance(state: State, empty: list[Node]) -> Saving:
    served = state.policies.by_scheduler_name
    others = {pod.spec.scheduler_name for pod in state.cluster.pods.values() if not pod.is_daemon} - served.keys()
    profiles = served | dict.fromkeys(others, state.policies.default)
    plan = plan_rebalance(state.cluster, profiles, RebalanceLimits(max_moves=MOST_MOVES))
    emptied = {step.node for step in plan.steps}
    filled = {move.to for step in plan.steps for move in step.moves} - emptied
    freed = [state.cluster.nodes[name] for name in sorted(emptied | {node.name for node in empty} - filled)]
    how = f"Restart {counted(plan.moves, 'pod')} on other nodes, within their disruption budgets, and switch off every empty node."
    how += " It assumes that bursar schedules all pods." * bool(others)
    how += f" The plan stops at {MOST_MOVES:,} moves; more would save more." * plan.limited
    return Saving("Rebalance", how, sum(node.price for node in freed), len(freed))
