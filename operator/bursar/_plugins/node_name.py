"""Honour `spec.nodeName`."""

from bursar.framework import Args, Cluster, Mask, NodeFilter, Pod


class NodeName(NodeFilter[Args]):
    """Refuses every node but the one that the pod names, if it names one."""

    reason = "node(s) didn't match the requested node name"

    def filter(self, pod: Pod, cluster: Cluster) -> Mask | None:
        return cluster.named([pod.node]) if pod.node else None
