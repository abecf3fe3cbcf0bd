"""Features that a pod uses and that only newer kubelets have."""

from bursar.framework import Args, Cluster, Mask, NodeFilter, Pod


class NodeDeclaredFeatures(NodeFilter[Args]):
    """Refuses nodes whose `status.declaredFeatures` lacks one that the pod needs."""

    reason = "node(s) didn't match Pod's required features"

    def filter(self, pod: Pod, cluster: Cluster) -> Mask | None:
        if not pod.spec.features:
            return None
        able = (name for name, node in cluster.nodes.items() if set(pod.spec.features) <= set(node.declared_features))
        return cluster.memo(("features", pod.spec.features), lambda: cluster.named(able))

    def detail(self, pod: Pod, cluster: Cluster, row: int, reason: str) -> str:
        declared = cluster.node_at(row).declared_features
        return "does not declare " + ", ".join(each for each in pod.spec.features if each not in declared)
