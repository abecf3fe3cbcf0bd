"""A rebalance says, on the node that it is emptying, where the replacement of the pod that it evicts should go."""

from bursar.framework import Cluster, Index, Node, Pod

MOVE_ANNOTATION = "bursar.dev/rebalance-move"


def move_text(pod: Pod, node: str) -> str:
    return f"{_controller(pod)} {node}"


def planned_node(pod: Pod, cluster: Cluster) -> str:
    """Where a rebalance expects this pod, if one does. The pod must still pass the filters there."""
    moves = cluster.index(_Moves).by_controller
    return moves.get(_controller(pod), "") if moves else ""


def _controller(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.owner.kind}/{pod.owner.name}" if pod.owner else ""


class _Moves(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_controller: dict[str, str] = {}

    def count_node(self, node: Node, row: int, step: int) -> None:
        controller, _, destination = node.annotations.get(MOVE_ANNOTATION, "").partition(" ")
        if controller and step > 0:
            self.by_controller[controller] = destination
        else:
            self.by_controller.pop(controller, None)
