"""What the two scores of resource use share."""

from collections.abc import Iterable

from pydantic import Field

from bursar._api.base import Model
from bursar._cluster.quantity import CPU, MEMORY
from bursar._cluster.requests import Requests


class WeightedResource(Model):
    name: str = Field(description="A resource, such as cpu or nvidia.com/gpu.")
    weight: int = Field(1, ge=1, le=100, description="Its weight among the resources.")


DEFAULT_RESOURCES = (WeightedResource(name=CPU, weight=1), WeightedResource(name=MEMORY, weight=1))


def scored(resources: Iterable[WeightedResource], requests: Requests) -> list[WeightedResource]:
    """A device that the pod does not ask for says nothing about where it should go."""
    return [each for each in resources if each.name in (CPU, MEMORY, "ephemeral-storage") or requests.get(each.name)]
