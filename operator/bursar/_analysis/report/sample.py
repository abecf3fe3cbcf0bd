"""Planning on a part of a large cluster, so that its report takes seconds."""

import dataclasses
import math
from collections.abc import Collection

from bursar._pricing.lookup import well_known
from bursar.framework import CPU, Cluster

MOST_PODS = 2000
_SAMPLED_PODS, _FEWEST_NODES = 900, 40


def close_all_but_a_sample(cluster: Cluster, nodes: Collection[str]) -> set[str]:
    """Returns those of `nodes` that stay open: all, if they have few pods. Call it in a transaction.

    The others are cordoned as they are. Their pods still count, for spread and for the health of each workload.
    """
    count = {name: sum(not pod.is_daemon for pod in cluster.pods_on(name)) for name in nodes}
    if sum(count.values()) <= MOST_PODS:
        return set(nodes)

    def likeness(name: str) -> tuple[object, ...]:
        node, requested = cluster.nodes[name], cluster.requested[CPU].item(cluster.row_of[name])
        return node.taints, well_known(node, "instanceType"), node.is_spot, well_known(node, "zone"), requested, name

    # Evenly from each kind of node, and from its emptiest to its fullest.
    step = max(min(math.ceil(sum(count.values()) / _SAMPLED_PODS), len(nodes) // _FEWEST_NODES), 1)
    sample = set(sorted(nodes, key=likeness)[step // 2 :: step])
    for name in sorted(set(nodes) - sample):
        node, row = cluster.nodes[name], cluster.row_of[name]
        full = {resource: cluster.requested.exact(resource, row) for resource in node.allocatable}
        cluster.put_node(dataclasses.replace(node, unschedulable=True, allocatable=full))
    return sample
