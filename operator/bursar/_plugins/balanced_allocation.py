"""Even use of a node's resources."""

import numpy as np
from pydantic import Field

from bursar._plugins._resources import DEFAULT_RESOURCES, WeightedResource, assigned, scored
from bursar.framework import Args, Cluster, Ints, Mask, Pod, Score, Scores


class BalancedAllocationArgs(Args):
    resources: tuple[WeightedResource, ...] = Field(DEFAULT_RESOURCES, description="The resources to keep in balance.")
    score_change: bool = Field(
        False, description="Score how much the pod improves a node's balance, as Kubernetes does from 1.36."
    )


class NodeResourcesBalancedAllocation(Score[BalancedAllocationArgs]):
    """Prefers nodes whose resources would be used in equal shares."""

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Scores | None:
        names = [resource.name for resource in scored(self.args.resources or DEFAULT_RESOURCES, pod.requests)]
        if not any(pod.requests.get(name) for name in names):
            return None
        capacity = np.array([cluster.allocatable[name] for name in names])
        before = np.array([assigned(cluster, name) for name in names])
        after = _balance(before + np.array([[pod.requests.get(name, 0)] for name in names]), capacity)
        return 50 + (50 + after - _balance(before, capacity)) // 2 if self.args.score_change else after


def _balance(requested: Ints, capacity: Ints) -> Scores:
    """Each argument has a row for each resource."""
    counted = capacity > 0
    shares = np.minimum(requested / np.maximum(capacity, 1), 1) * counted
    count = counted.sum(axis=0)
    # Two shares have a formula of their own upstream, and it rounds differently from the general one.
    deviation = (shares.max(axis=0) - np.where(counted, shares, 1).min(axis=0)) / 2 * (count == 2)
    if len(capacity) > 2:
        mean = shares.sum(axis=0) / np.maximum(count, 1)
        variance = ((shares - mean) ** 2 * counted).sum(axis=0) / np.maximum(count, 1)
        deviation = np.where(count > 2, np.sqrt(variance), deviation)
    scores: Scores = np.floor((1 - deviation) * 100)
    return scores
