"""A rebalance says, on the node that it is emptying, where the replacements of the pods that it evicts should go."""

from collections import Counter

from bursar._cluster.disruption import EMPTIED
from bursar.framework import Cluster, Index, Mask, Node, Pod, tally

MOVE_ANNOTATION = "bursar.dev/rebalance-move"
"""Further moves from the same node have a number after it."""


def move_text(pod: Pod, node: str) -> str:
    return f"{_controller(pod)} {node}"


def planned_node(pod: Pod, cluster: Cluster) -> str:
    """Where a rebalance expects this pod, if one does. The pod must still pass the filters there."""
    moves = cluster.index(_Moves).by_controller
    return next(iter(moves.get(_controller(pod), ())), "") if moves else ""


def emptied_nodes(cluster: Cluster) -> Mask | None:
    """Those that a rebalance has emptied for an autoscaler. They are a last resort under any chain of scores."""

    def find() -> Mask | None:
        emptied = cluster.taints.map(lambda taints: EMPTIED in (taints or ()))
        return emptied if emptied.any() else None

    return cluster.memo(emptied_nodes, find)


def _controller(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.owner.kind}/{pod.owner.name}" if pod.owner else ""


class _Moves(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_controller: dict[str, Counter[str]] = {}

    def count_node(self, node: Node, row: int, step: int) -> None:
        for key, text in node.annotations.items():
            if key.startswith(MOVE_ANNOTATION):
                controller, _, destination = text.partition(" ")
                if controller:
                    tally(self.by_controller, controller, destination, step)
