"""The cluster's pods, placed afresh on its nodes by one policy."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from bursar._cluster.disruption import why_node_stays, why_pinned
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement, reserve
from bursar._plugins.devices.what_if import free_devices
from bursar.framework import Cluster, Node, Pod, Unschedulable

_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Packing:
    placements: dict[str, str | None]
    """The node of each pod that was placed afresh, by `namespace/name`."""
    freed: list[Node]
    """The nodes that could then be switched off."""
    kept: int
    """How many pods found no other place, and were left where they are."""

    @property
    def unplaced(self) -> int:
        return sum(node is None for node in self.placements.values())


def can_be_switched_off(node: Node) -> bool:
    """Once it is empty, and with a known effect on the bill."""
    return not why_node_stays(node)


def pack(cluster: Cluster, profile: Profile, *, standby: bool = False, keep_apart: bool = False) -> Packing:
    """Pods come in order of age, and get a node that is off only if none that is on fits, or with `standby`.

    Daemons and pinned pods stay, as do the pods on nodes that cannot be switched off. The cluster is left as it was.
    With `keep_apart`, a pod gets only a node that meets its preferences as well as one that its replicas have now.
    """
    optional = {name for name, node in cluster.nodes.items() if can_be_switched_off(node)}
    leaving = [pod for pod in cluster.pods.values() if pod.deleting or pod.uid in cluster.nominees]
    with cluster.without(leaving):
        pods = [pod for pod in cluster.pods.values() if pod.node in optional and not pod.is_daemon]
        pods = [pod for pod in pods if not why_pinned(pod, cluster)]
        # A pod that must be near another goes after it.
        pods.sort(key=lambda pod: (any(t.weight is None and not t.anti for t in pod.spec.pod_terms), pod.created))
        homes: defaultdict[object, list[int]] = defaultdict(list)
        for pod in pods if keep_apart else ():
            homes[pod.namespace, pod.owner].append(cluster.row_of[pod.node])
        moving = pods
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            placements, off = _place(moving, optional, cluster, profile, standby, homes)
            if None not in placements.values() or not rounds_left:
                break
            moving = [pod for pod in moving if placements[pod.key]]
    return Packing(placements, [cluster.nodes[name] for name in sorted(off)], len(pods) - len(moving))


def _place(
    pods: list[Pod],
    optional: set[str],
    cluster: Cluster,
    profile: Profile,
    standby: bool,
    homes: Mapping[object, list[int]],
) -> tuple[dict[str, str | None], set[str]]:
    placements: dict[str, str | None] = {}
    with cluster.without(pods):
        free_devices(pods, cluster)
        off = {name for name in optional if all(pod.is_daemon for pod in cluster.pods_on(name))}
        on = ~cluster.named(() if standby else off)
        billed = ~cluster.named(name for name, node in cluster.nodes.items() if node.is_virtual)
        for pod in pods:
            fresh, allowed = as_replacement(pod, cluster), billed
            if rows := homes.get((pod.namespace, pod.owner)):
                for preference in profile.preferences(fresh, cluster):
                    allowed = allowed & (preference.met >= preference.met.take(rows).max())
            node = (
                decide(profile, fresh, cluster, among=allowed & on).node
                or decide(profile, fresh, cluster, among=allowed & ~on).node
            )
            placements[pod.key] = None
            if node:
                with contextlib.suppress(Unschedulable):
                    reserve(profile, fresh, node, cluster)
                    placements[pod.key], on[cluster.row_of[node.name]] = node.name, True
                    off.discard(node.name)
    return placements, off
