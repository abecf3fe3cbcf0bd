"""Deciding for the members of a gang in one step, so that a gang never holds part of the room that it needs."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bursar._engine.decision import Decision, decide
from bursar._engine.filtering import blaming
from bursar._engine.preemption import find_preemption
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve
from bursar._engine.time_limit import check_time
from bursar._engine.victims import Candidate
from bursar.framework import CPU, MEMORY, PODS, Cluster, Pod, PodGroup, Unschedulable, describe, is_extended


class Member(NamedTuple):
    profile: Profile
    pod: Pod


@dataclass
class GangPlan:
    placements: dict[str, Candidate] = field(default_factory=dict)
    """Each member's node and victims, by UID, in the order in which they must be reserved."""
    refusals: list[Decision] = field(default_factory=list)
    """One for each kind of member that found no free room."""
    enough: bool = False
    preempts: bool = False
    """Whether the members must wait for other pods to go."""

    def message(self, group: PodGroup) -> str:
        why = self.refusals[0].verdict.message()
        return f"the gang {group.key} needs room for {group.size} members at once, and the next finds none: {why}"


def group_of(member: Member, cluster: Cluster) -> PodGroup | None:
    """None for a pod that is in no gang. Raises Unschedulable if its gang is not well defined."""
    profile, pod = member
    if not profile.gangs or not profile.gang_of(pod):
        return None
    with blaming(profile.gangs):
        return profile.gangs.group_of(pod, cluster)


def admit(member: Member, pending: Iterable[Pod], cluster: Cluster) -> PodGroup | None:
    """The gang that the pod must be placed with, or None if it can go by itself. It may raise Unschedulable.

    `pending` are the pending pods of its gang.
    """
    group = group_of(member, cluster)
    if group and group.min_resources and not group.placed:
        _check_min_resources(group, list(pending), cluster)
    return group if group and group.need > 1 else None


def too_few(group: PodGroup) -> str:
    return f"the gang {group.key} needs {group.size} members, and fewer are ready to be scheduled"


def plan_gang(members: Sequence[Member], need: int, cluster: Cluster, leaving: Iterable[Pod] = ()) -> GangPlan:
    """Places all that fit if at least `need` do; or else `need` of them with preemption, once `leaving` are gone."""
    plan = simulate_gang(members, need, cluster, most=len(members))
    if not plan.enough and any(each.verdict.resolvable().any() for each in plan.refusals):
        with cluster.without(leaving):
            later = simulate_gang(members, need, cluster, most=need, preempt=True)
        if later.enough:
            return GangPlan(later.placements, plan.refusals, enough=True, preempts=True)
    return plan


def simulate_gang(
    members: Sequence[Member], need: int, cluster: Cluster, *, most: int, preempt: bool = False
) -> GangPlan:
    """Where the members would go. It leaves the cluster as it was."""
    for order in _orders(members, need):
        with cluster.transaction():
            for _, pod in members:
                check_time()
                if pod.uid in cluster.nominees:
                    cluster.drop_pod(pod.uid)
            plan = _reserve_in_order(order, cluster, most, preempt)
        plan.enough = len(plan.placements) >= need
        if plan.enough:
            break
    return plan


def _check_min_resources(group: PodGroup, pods: list[Pod], cluster: Cluster) -> None:
    """`minResources` matters where it stands for pods that do not exist yet, such as a Spark driver's executors."""
    for resource, wanted in group.min_resources:
        if sum(1 if resource == PODS else pod.requests.get(resource, 0) for pod in pods) < wanted:
            free = cluster.free(resource)[cluster.present & ~cluster.unschedulable].clip(0).sum(dtype=float)
            if free < wanted:
                lack = f"{describe(resource, wanted)} of {resource}"
                raise Unschedulable(f"the gang {group.key} needs {lack} by its minResources, and less is free")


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


def _reserve_in_order(left: list[Member], cluster: Cluster, most: int, preempt: bool) -> GangPlan:
    plan = GangPlan()
    while left and len(plan.placements) < most:
        refused: dict[Hashable, Decision] = {}
        passed_over = []
        for member in left:
            if len(plan.placements) == most:
                break
            kind = _kind(member.pod)
            outcome = refused.get(kind) or _reserve_one(member, cluster, preempt)
            if isinstance(outcome, Candidate):
                plan.placements[member.pod.uid] = outcome
            else:
                refused[kind] = outcome
                passed_over.append(member)
        plan.refusals = list(refused.values())
        # A member with an affinity or a spread may have been waiting for one that came after it.
        if len(passed_over) == len(left) or not any(p.spec.pod_terms or p.spec.spread for _, p in passed_over):
            break
        left = passed_over
    return plan


def _reserve_one(member: Member, cluster: Cluster, preempt: bool) -> Candidate | Decision:
    check_time()
    profile, pod = member
    decision = decide(profile, pod, cluster)
    best = Candidate(decision.node.name, (), 0) if decision.node else None
    if preempt and not best:
        best = find_preemption(profile, dataclasses.replace(pod, nominated_node=""), cluster, decision.verdict).best
    if not best or any(profile.gang_of(victim) == profile.gang_of(pod) for victim in best.victims):
        return decision
    for victim in best.victims:
        cluster.drop_pod(victim.uid)
    reserve(profile, pod, cluster.nodes[best.node], cluster)
    return best


def _kind(pod: Pod) -> Hashable:
    """Members of one kind get the same answer from the filters, so one refusal does for them all."""
    if pod.spec.has_resource_claims or any("ephemeral" in volume for volume in pod.spec.volumes):
        return pod.uid
    return pod.spec, tuple(pod.labels.items())
