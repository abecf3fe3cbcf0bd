"""Counting a pod on its chosen node at once, before the API server knows of it."""

import dataclasses
import logging
import math
from typing import Any

from bursar._engine.filtering import blaming
from bursar._engine.profile import Profile
from bursar.framework import Change, Cluster, Node, Pod, Reserve

log = logging.getLogger("bursar")


def placed_on(pod: Pod, node: str, cluster: Cluster) -> Pod:
    return dataclasses.replace(pod, node=node, placed=cluster.now, running_since=math.inf)


def as_replacement(pod: Pod, cluster: Cluster) -> Pod:
    """Just created, so that no filter gives way for it."""
    claims = pod.claims._replace(anew=True)
    return dataclasses.replace(pod, node="", nominated_node="", created=cluster.now, claims=claims)


def reserve(profile: Profile, pod: Pod, node: Node, cluster: Cluster) -> Pod:
    """Returns the record that the cluster now holds. If a plugin raises, nothing stays reserved."""
    placed = placed_on(pod, node.name, cluster)
    with cluster.transaction() as transaction:
        cluster.put_pod(placed)
        for plugin in profile.reservers:
            cluster.on_rollback(_unreserve_with, plugin, placed, cluster)
            with blaming(plugin):
                plugin.reserve(placed, node, cluster)
        transaction.commit()
    return placed


def unreserve(profile: Profile, placed: Pod, cluster: Cluster) -> Change:
    """Gives the room back, unless the pod has since been seen bound."""
    for plugin in reversed(profile.reservers):
        _unreserve_with(plugin, placed, cluster)
        if node := cluster.nodes.get(placed.node):
            cluster.on_rollback(_reserve_again, plugin, placed, node, cluster)
    room = cluster.drop_pod(placed.uid) if cluster.pods.get(placed.uid) is placed else Change.NONE
    return room | Change.STORAGE | Change.DEVICES


def _unreserve_with(plugin: Reserve[Any], placed: Pod, cluster: Cluster) -> None:
    try:
        plugin.unreserve(placed, cluster)
    except Exception:
        log.exception("%s failed to unreserve %s", plugin.name, placed.key)


def _reserve_again(plugin: Reserve[Any], placed: Pod, node: Node, cluster: Cluster) -> None:
    try:
        plugin.reserve(placed, node, cluster)
    except Exception:
        log.exception("%s failed to reserve %s again", plugin.name, placed.key)
