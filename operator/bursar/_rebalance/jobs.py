"""A plan's moves while they are carried out: which waits for which, and whether one is still right."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from bursar._cluster.disruption import evictable_pods
from bursar._cluster.workloads import Workload, workload_of
from bursar._engine.decision import decide
from bursar._engine.reservation import placed_on
from bursar._rebalance.eviction import Eviction
from bursar._rebalance.movable import Movable, no_worse, replacement_of, with_room
from bursar._rebalance.plan import Step
from bursar.framework import Cluster, Pod


@dataclass(eq=False)
class Job:
    """One move."""

    pod: Pod
    """If an earlier job moves the same pod, that one puts its replacement here."""
    to: str
    after: list["Job"]
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    eviction: Eviction | None = None
    """Set while the move is under way."""
    evicted: bool = False
    landed_on: str = ""

    @property
    def workload(self) -> Workload | None:
        return workload_of(self.pod)


@dataclass(eq=False)
class Drain:
    """The emptying of one node."""

    step: Step
    jobs: list[Job]
    given_up: str = ""

    @property
    def waiting(self) -> list[Job]:
        return [job for job in self.jobs if not job.evicted and not job.finished.is_set()]


def drains_of(steps: Iterable[Step]) -> list[Drain]:
    """A move waits for the one before it of the same workload, and for earlier ones that fill or clear its nodes."""
    drains: list[Drain] = []
    last: dict[Workload | None, Job] = {}
    onto: dict[str, list[Job]] = {}
    off: dict[str, list[Job]] = {}
    for step in steps:
        jobs = []
        for pod, to in step.moves:
            before = [last[workload_of(pod)]] if workload_of(pod) in last else []
            jobs.append(Job(pod, to, [*before, *onto.get(step.node, ()), *off.get(to, ())]))
            last[workload_of(pod)] = jobs[-1]
            onto.setdefault(to, []).append(jobs[-1])
        off[step.node] = jobs
        drains.append(Drain(step, jobs))
    return drains


def why_drain_stops(drain: Drain, under_way: Iterable[Job], movable: Movable, cluster: Cluster) -> str:
    """Why the node could no longer be emptied, if it could not. Workloads that wait for a move are not judged."""
    node = cluster.nodes.get(drain.step.node)
    if node is None:
        return "it is gone"
    if reason := movable.why_node_stays(node):
        return reason
    jobs, recovering = {job.pod.uid: job for job in drain.jobs}, {job.workload for job in under_way if job.evicted}
    for pod in evictable_pods(node.name, cluster):
        if pod.uid not in jobs:
            return f"{pod.key} has come since the plan was made"
        if jobs[pod.uid].evicted:
            continue
        if reason := movable.why_pod_stays(pod) or ("" if workload_of(pod) in recovering else movable.why_not_now(pod)):
            return f"{pod.key} {reason}"
    return ""


def why_move_fails(job: Job, drain: Drain, under_way: Iterable[Job], movable: Movable, cluster: Cluster) -> str:
    """Tries the move on the cluster as it is now, with the other moves that are under way taken as done."""
    with cluster.without([pod for pod in cluster.pods_on(drain.step.node) if pod.deleting]):
        for other in under_way:
            if other is not job and other.eviction:
                cluster.drop_pod(other.pod.uid)
                if not other.eviction.replacement():
                    cluster.put_pod(placed_on(replacement_of(other.pod, cluster), other.to, cluster))
        for each in (job, *(other for other in drain.waiting if other is not job and not other.eviction)):
            if not (pod := cluster.pods.get(each.pod.uid)):
                continue
            cluster.drop_pod(pod.uid)
            profile, replacement = movable.profiles[pod.spec.scheduler_name], replacement_of(pod, cluster)
            there = with_room(profile, replacement, cluster.named([each.to]), cluster)
            # The node's other pods may need moves that are still to come, so only their room is checked.
            if not there.any() or (each is job and not decide(profile, replacement, cluster, among=there).node):
                return f"{pod.key} no longer fits on {each.to}"
            for name, nodes in no_worse(profile, replacement, pod.node, cluster) if each is job else ():
                if not (nodes & there).any():
                    return f"{pod.key} would now go against {name} on {each.to}"
            cluster.put_pod(placed_on(replacement, each.to, cluster))
    return ""
