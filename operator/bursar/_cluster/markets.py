"""Spot markets. A market is one instance type in one zone, whose nodes the cloud takes back together."""

from collections import Counter

from bursar._cluster.cluster import Cluster, Index
from bursar._cluster.columns import Domains
from bursar._cluster.labels import BETA_INSTANCE_TYPE, BETA_ZONE, INSTANCE_TYPE, ZONE
from bursar._cluster.node import Node, Taint

INTERRUPTED = Taint("bursar.dev/spot-interrupted", "", "NoSchedule")
"""On a node that the cloud is about to take back."""
AT_RISK = Taint("bursar.dev/spot-at-risk", "", "NoSchedule")
"""On a node that the cloud advises to leave. It may run on for days."""
INTERRUPTION_TAINTS = (
    INTERRUPTED.key,
    "aws-node-termination-handler/spot-itn",
    "cloud.google.com/impending-node-termination",
    "ignore-taint.cluster-autoscaler.kubernetes.io/oke-impending-node-termination",
)
NOTICE_TAINTS = (*INTERRUPTION_TAINTS, AT_RISK.key, "aws-node-termination-handler/rebalance-recommendation")


def market_of(node: Node) -> str:
    """Empty for a node that is on demand, or whose type is not known."""
    labels = node.labels
    instance_type = labels.get(INSTANCE_TYPE) or labels.get(BETA_INSTANCE_TYPE)
    if not instance_type or not node.is_spot:
        return ""
    zone = labels.get(ZONE) or labels.get(BETA_ZONE)
    return f"{instance_type} in {zone}" if zone else instance_type


def is_interrupted(node: Node) -> bool:
    return any(taint.key in INTERRUPTION_TAINTS for taint in node.taints)


def has_notice(taints: tuple[Taint, ...] | None) -> bool:
    """Of an interruption, or of the risk of one."""
    return any(taint.key in NOTICE_TAINTS for taint in taints or ())


class Markets(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.of: Domains[str] = Domains(cluster.size)
        self.spot_nodes = 0
        self._interrupted: Counter[str] = Counter()

    @property
    def interrupted(self) -> set[str]:
        """Those that are losing a node now."""
        return set(+self._interrupted)

    def count_node(self, node: Node, row: int, step: int) -> None:
        self.spot_nodes += step * node.is_spot
        if market := market_of(node):
            self.of.set(row, market if step > 0 else None)
            self._interrupted[market] += step * is_interrupted(node)
