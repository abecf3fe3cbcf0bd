"""Which samples to keep in the API server, so that a group with no node is not guessed at again."""

import dataclasses
from collections.abc import Mapping

from bursar._nodegroups.discovery import config_maps
from bursar._nodegroups.discovery.karpenter import samples_of_pools
from bursar._nodegroups.discovery.labels import NODE_POOL
from bursar._nodegroups.discovery.nodes import assign, buyable
from bursar._nodegroups.discovery.samples import Sample, has_joined, sample_of
from bursar.framework import Cluster

_DAY_SECONDS = 86_400
# An image or a node class changes sooner or later.
_KEPT_DAYS = 30


def to_remember(cluster: Cluster) -> Mapping[str, Sample]:
    """By NodePool and instance type, or by cluster-autoscaler's group. The latest come first."""
    today = int(cluster.now // _DAY_SECONDS)
    nodes = list(filter(has_joined, buyable(cluster)))
    csi_nodes = cluster.objects["CSINode"]
    pools = cluster.objects["NodePool"]
    running = samples_of_pools([node for node in nodes if node.labels.get(NODE_POOL) in pools], csi_nodes)
    if statuses := config_maps.statuses(cluster):
        others = [node for node in nodes if NODE_POOL not in node.labels]
        members = assign(others, statuses, config_maps.templates(cluster))
        running |= {name: sample_of(name, members[name], csi_nodes) for name in members.keys() & statuses}
    found = {name: each for name, each in config_maps.samples(cluster).items() if each.day > today - _KEPT_DAYS}
    for name, sample in running.items():
        found[name] = Sample(dataclasses.replace(sample.node, declared_features=()), sample.volume_limits, today)
    return dict(sorted(found.items(), key=lambda each: (-each[1].day, each[0])))
