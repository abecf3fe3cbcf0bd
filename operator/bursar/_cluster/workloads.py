"""Which pods are replicas of one workload, as kube-scheduler's default spread sees it."""

from bursar._cluster.cluster import Cluster, Index
from bursar._cluster.pod import Pod
from bursar._cluster.selectors import Selector, SelectorIndex
from bursar._cluster.types import Json

_CONTROLLERS = {("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController")}


class _Services(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_namespace: dict[str, SelectorIndex[tuple[str, Selector]]] = {}

    def count_object(self, kind: str, raw: Json, step: int) -> None:
        if kind == "Service" and raw["spec"]["selector"]:
            namespace, selector = raw["metadata"]["namespace"], Selector.of(raw["spec"]["selector"])
            services = self.by_namespace.setdefault(namespace, SelectorIndex())
            if step > 0:
                services.add((raw["metadata"]["name"], selector), selector)
            else:
                services.discard((raw["metadata"]["name"], selector))
            if not services:
                del self.by_namespace[namespace]


def replica_selector(pod: Pod, cluster: Cluster) -> Selector:
    """The selectors of the pod's Services and of its controller, together. Empty if it has neither."""
    services = cluster.index(_Services).by_namespace.get(pod.namespace)
    requirements = [each for _, selector in services.matching(pod.labels) for each in selector] if services else []
    owner = pod.owner
    if owner and (owner.api_version, owner.kind) in _CONTROLLERS:
        controller = cluster.objects[owner.kind].get(f"{pod.namespace}/{owner.name}")
        if controller and (raw := controller["spec"]["selector"]):
            requirements += Selector.of(raw) if owner.kind == "ReplicationController" else Selector.parse(raw)
    return Selector(requirements)
