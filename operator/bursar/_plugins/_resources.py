"""What the plugins that weigh a node's resources share."""

from collections.abc import Iterable

from pydantic import Field

from bursar.framework import CPU, MEMORY, Amounts, Cluster, Index, Ints, Model, Pod, Requests


class WeightedResource(Model):
    name: str = Field(description="A resource, such as cpu or nvidia.com/gpu.")
    weight: int = Field(1, ge=1, le=100, description="Its weight among the resources.")


DEFAULT_RESOURCES = (WeightedResource(name=CPU, weight=1), WeightedResource(name=MEMORY, weight=1))


def scored(resources: Iterable[WeightedResource], requests: Requests) -> list[WeightedResource]:
    """A device that the pod does not ask for says nothing about where it should go."""
    return [each for each in resources if each.name in (CPU, MEMORY, "ephemeral-storage") or requests.get(each.name)]


def assigned(cluster: Cluster, resource: str) -> Ints:
    """Each node's requests as kube-scheduler's scores see them: without the nominated pods."""
    return cluster.requested[resource] - cluster.nominated[resource]


class NonZeroRequested(Index):
    """The same for CPU and memory, where a container that states no request counts as a small one."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.columns = Amounts(cluster.size)

    def count_pod(self, pod: Pod, row: int, step: int) -> None:
        if pod.uid not in self.cluster.nominees:
            self.columns.add(row, ((name, pod.spec.non_zero.get(name, 0)) for name in (CPU, MEMORY)), step)
