"""The state of each node, as columns."""

import numpy as np

from bursar._cluster.disruption import EMPTIED, is_dead, is_leaving
from bursar._cluster.markets import has_notice
from bursar.framework import Cluster, Index, Mask, Node

_DISRUPTED = "karpenter.sh/disrupted"


class NodeStates(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.in_service: Mask = np.zeros(cluster.size, np.bool_)
        self.spot: Mask = np.zeros(cluster.size, np.bool_)
        self.disrupted: Mask = np.zeros(cluster.size, np.bool_)
        """As Karpenter counts them against a budget: not Ready, or being deleted."""
        self.emptied: Mask = np.zeros(cluster.size, np.bool_)

    def count_node(self, node: Node, row: int, step: int) -> None:
        comes = step > 0
        taints = {taint.key for taint in node.taints}
        out_of_service = node.unschedulable or node.is_virtual or is_dead(node) or is_leaving(node)
        self.in_service[row] = comes and not out_of_service and not has_notice(node.taints)
        self.spot[row] = comes and node.is_spot
        self.disrupted[row] = comes and (not node.ready or node.deleting or _DISRUPTED in taints)
        self.emptied[row] = comes and EMPTIED.key in taints
