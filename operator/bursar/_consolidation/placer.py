"""Moves one pod in a what-if, under its own policy. Every move of a plan is made here."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from bursar._cluster.blockers import Blocker, Cause
from bursar._consolidation import tuning
from bursar._consolidation.candidates import Candidates
from bursar._consolidation.plan import Move
from bursar._consolidation.spot import SpotLimits
from bursar._engine.decision import decide
from bursar._engine.nominated import filter_nodes
from bursar._engine.reservation import reserve
from bursar._nodegroups.groups import NodeGroup
from bursar._nodegroups.packing import size_of
from bursar.framework import Cluster, Mask, Node, Pod, Unschedulable


def in_order(pods: Iterable[Pod]) -> list[Pod]:
    """A pod that must be near another goes after it. Otherwise the hardest to place goes first."""

    def turn(pod: Pod) -> tuple[object, ...]:
        follows = any(term.weight is None and not term.anti for term in pod.spec.pod_terms)
        has_claim = any("persistentVolumeClaim" in volume for volume in pod.spec.volumes)
        return follows, not has_claim, *(-amount for amount in size_of(pod)), pod.key

    return sorted(pods, key=turn)


class Placer:
    """The pods that it is asked about are on the cluster. Use it in a transaction."""

    def __init__(self, cluster: Cluster, candidates: Candidates, groups: Sequence[NodeGroup], spot: SpotLimits) -> None:
        self._cluster = cluster
        self._spot = spot
        self._candidates = candidates
        self.confined: Mapping[str, Callable[[Cluster], Mask]] = {}
        """By a pod's uid: the only nodes that it may move to."""
        self._group_of = {name: group for group in groups for name in group.nodes}
        self._has_preferences = len({group.preference for group in groups}) > 1
        self.work = 0

    def add_node(self, group: NodeGroup, name: str) -> Node:
        self._group_of[name] = group
        return group.add_node(self._cluster, name)

    def preference_of(self, node: Node) -> int:
        return self._group_of.get(node.name, NodeGroup).preference

    def feasible(self, pod: Pod, among: Mask) -> Mask:
        if not (among := self.with_room(pod, among)).any():
            return among
        with self._cluster.transaction():
            return self._take_off(pod, among)[0]

    def move(self, pod: Pod, among: Mask) -> Move | None:
        """Among the feasible nodes, the pod's policy chooses."""
        if not self.with_room(pod, among).any():
            return None
        cluster = self._cluster
        profile = self._candidates.profile_of(pod)
        replacement = self._candidates.replacement_of(pod)
        with cluster.transaction() as transaction, contextlib.suppress(Unschedulable):
            best, starting_first = self._take_off(pod, among)
            if not best.any():
                return None
            if (best & starting_first).any():
                best &= starting_first
            home = cluster.node_at(int(best.argmax()))
            if np.count_nonzero(best) > 1:
                self.work += tuning.FILTER_WORK
                home = decide(profile, replacement, cluster, among=best).node or home
            reserve(profile, replacement, home, cluster)
            transaction.commit()
            return Move(pod, home.name, bool(starting_first[cluster.row_of[home.name]]))
        return None

    def blocker(self, pod: Pod, among: Mask) -> Blocker:
        """Why none of these nodes takes the pod."""
        with self._cluster.without([pod]):
            fitting = self._filter(self._candidates.replacement_of(pod), among & self._within(pod))
            against = [blocker for blocker, nodes in self._restrictions(pod) if (fitting & ~nodes).any()]
            is_restricted = not (fitting & self.allowed(pod)).any()
        if not fitting.any():
            return no_room(pod)
        if is_restricted:
            return against[0]
        return self._candidates.pod_blocker(pod, evicts_first=True) or no_room(pod)

    def with_room(self, pod: Pod, among: Mask) -> Mask:
        """A quick test, before the filters."""
        fit = self._candidates.profile_of(pod).fit
        self.work += 1
        for resource, amount in fit.needs(self._candidates.replacement_of(pod), self._cluster).items() if fit else ():
            among = among & (self._cluster.free(resource) >= amount)
        return among

    def _take_off(self, pod: Pod, among: Mask) -> tuple[Mask, Mask]:
        """Returns the feasible nodes, and those where the replacement can start while the pod still runs."""
        candidates = self._candidates
        replacement = candidates.replacement_of(pod)
        starting_first = among & candidates.starts_first(pod)
        if starting_first.any() and (pod.spec.spread or pod.spec.pod_terms):
            starting_first = self._filter(dataclasses.replace(replacement, uid=f"{pod.uid}/new"), among)
            if candidates.pod_blocker(pod, evicts_first=True):
                among = starting_first
        self._cluster.drop_pod(pod.uid)
        return self._filter(replacement, among & self.allowed(pod)), starting_first

    def allowed(self, pod: Pod) -> Mask:
        """By all the rules beyond the filters. Call it with the pod taken off the cluster."""
        allowed = self._within(pod)
        for _, nodes in self._restrictions(pod):
            allowed = allowed & nodes
        return allowed

    def _restrictions(self, pod: Pod) -> Iterator[tuple[Blocker, Mask]]:
        yield from self._candidates.restrictions(pod)
        yield from self._spot.restrictions(pod)
        # People tell their autoscaler of a commitment by preferring its group.
        if self._has_preferences and (origin := self._group_of.get(pod.node)):
            reason = f"{pod.key} fits only in groups that the autoscaler is told to prefer less"
            key = self, origin.autoscaler, origin.preference
            yield Blocker(Cause.PREFERENCE, reason), ~self._cluster.memo(key, lambda: self._less_preferred(origin))

    def _less_preferred(self, than: NodeGroup) -> Mask:
        return self._cluster.named(
            name
            for name, group in self._group_of.items()
            if group.autoscaler == than.autoscaler and group.preference < than.preference
        )

    def _within(self, pod: Pod) -> Mask:
        confined = self.confined.get(pod.uid)
        return confined(self._cluster) if confined else self._cluster.present

    def _filter(self, replacement: Pod, among: Mask) -> Mask:
        self.work += tuning.FILTER_WORK
        filters = self._candidates.profile_of(replacement).filters
        return filter_nodes(filters, replacement, self._cluster, among & self._cluster.present).feasible


def no_room(pod: Pod) -> Blocker:
    return Blocker(Cause.NO_ROOM, f"{pod.key} fits on no other node that is in use or cheaper")
