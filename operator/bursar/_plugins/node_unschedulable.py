"""Honour `kubectl cordon`."""

from bursar.framework import Args, Cluster, Mask, NodeFilter, Pod, Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class NodeUnschedulable(NodeFilter[Args]):
    """Refuses cordoned nodes, unless the pod tolerates that."""

    reason = "node(s) were unschedulable"

    def filter(self, pod: Pod, cluster: Cluster) -> Mask | None:
        return None if pod.spec.tolerates(_CORDON) else ~cluster.unschedulable
