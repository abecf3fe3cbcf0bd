"""Deciding for the members of a gang in one step, so that a gang never holds part of the room that it needs."""

import contextlib
import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bursar._cluster.quantity import CPU, MEMORY, is_extended
from bursar._engine.decision import Decision, decide
from bursar._engine.preemption import find_preemption
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve, unreserve
from bursar._plugins.gang import Gang, group_key
from bursar.framework import Cluster, Node, Pod


class Member(NamedTuple):
    profile: Profile
    pod: Pod


class Seat(NamedTuple):
    member: Member
    placed: Pod
    node: Node
    victims: tuple[Pod, ...] = ()
    violations: int = 0


@dataclass
class Seating:
    seats: list[Seat] = field(default_factory=list)
    refusals: list[Decision] = field(default_factory=list)
    """One for each kind of member that found no room."""
    enough: bool = False


def gang_plugin(profile: Profile) -> Gang | None:
    return next((plugin for plugin in profile.permits if isinstance(plugin, Gang)), None)


def reserve_gang(members: Sequence[Member], need: int, cluster: Cluster) -> Seating:
    """Reserves room for all that fit if at least `need` do. Otherwise the cluster is left as it was."""
    for order in _orders(members, need):
        with contextlib.ExitStack() as undo:
            seating = _Trial(order, cluster, undo).seat(need, most=len(order))
            if seating.enough:
                undo.pop_all()
                break
    return seating


def imagine_gang(
    members: Sequence[Member], need: int, cluster: Cluster, *, without: Iterable[Pod] = (), preempt: bool = False
) -> Seating:
    """Where `need` of them would go if some pods were gone. It leaves the cluster as it was."""
    with cluster.without(without):
        for order in _orders(members, need):
            with contextlib.ExitStack() as undo:
                seating = _Trial(order, cluster, undo).seat(need, most=need, preempt=preempt)
            if seating.enough:
                break
    return seating


def _orders(members: Sequence[Member], need: int) -> list[list[Member]]:
    """The largest first packs best. Where not all are needed, the smallest first may still make up the number."""

    def size(member: Member) -> tuple[int, ...]:
        requests = member.pod.requests
        devices = sum(amount for name, amount in requests.items() if is_extended(name))
        return devices, requests.get(CPU, 0), requests.get(MEMORY, 0)

    def selective(member: Member) -> tuple[bool, bool]:
        pod = member.pod
        return not pod.nominated_node, "nodeSelector" not in (raw := pod.spec.raw) and "affinity" not in raw

    by_name = sorted(members, key=lambda member: member.pod.name)
    if len({member.pod.spec for member in members}) == 1:
        return [sorted(by_name, key=lambda member: not member.pod.nominated_node)]
    largest, smallest = (sorted(by_name, key=size, reverse=reverse) for reverse in (True, False))
    orders = [sorted(largest, key=selective), largest, *([smallest] if need < len(members) else [])]
    return [order for number, order in enumerate(orders) if order not in orders[:number]]


class _Trial:
    """Each change to the cluster leaves its reverse in `undo`."""

    def __init__(self, members: list[Member], cluster: Cluster, undo: contextlib.ExitStack) -> None:
        self._members, self._cluster, self._undo = members, cluster, undo
        for _, pod in members:
            if nominee := cluster.nominees.get(pod.uid):
                self._lift(nominee)

    def seat(self, need: int, *, most: int, preempt: bool = False) -> Seating:
        seating, left = Seating(), self._members
        while left and len(seating.seats) < most:
            refused: dict[Hashable, Decision] = {}
            passed_over = []
            for member in left:
                if len(seating.seats) == most:
                    break
                kind = _kind(member.pod)
                outcome = refused.get(kind) or self._seat_one(member, preempt)
                if isinstance(outcome, Seat):
                    seating.seats.append(outcome)
                else:
                    refused[kind] = outcome
                    passed_over.append(member)
            seating.refusals = list(refused.values())
            # A member with an affinity or a spread may have been waiting for one that came after it.
            if len(passed_over) == len(left) or not any(p.spec.pod_terms or p.spec.spread for _, p in passed_over):
                break
            left = passed_over
        seating.enough = len(seating.seats) >= need
        return seating

    def _seat_one(self, member: Member, preempt: bool) -> Seat | Decision:
        (profile, pod), cluster = member, self._cluster
        decision = decide(profile, pod, cluster)
        if decision.node:
            return self._reserve(member, decision.node)
        if preempt:
            best = find_preemption(profile, dataclasses.replace(pod, nominated_node=""), cluster, decision.verdict).best
            if best and all(group_key(victim) != group_key(pod) for victim in best.victims):
                for victim in best.victims:
                    self._lift(victim)
                seat = self._reserve(member, cluster.nodes[best.node])
                return seat._replace(victims=best.victims, violations=best.violations)
        return decision

    def _reserve(self, member: Member, node: Node) -> Seat:
        placed = reserve(member.profile, member.pod, node, self._cluster)
        self._undo.callback(unreserve, member.profile, placed, self._cluster)
        return Seat(member, placed, node)

    def _lift(self, pod: Pod) -> None:
        self._undo.callback(self._cluster.put_pod, pod, nominated=pod.uid in self._cluster.nominees)
        self._cluster.drop_pod(pod.uid)


def _kind(pod: Pod) -> Hashable:
    """Members of one kind get the same answer from the filters, so one refusal does for them all."""
    if any("ephemeral" in volume for volume in pod.spec.volumes):
        return pod.uid
    return pod.spec, tuple(pod.labels.items())
