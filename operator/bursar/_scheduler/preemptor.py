"""Carries out a preemption: nominates the node, then marks and deletes the victims."""

from typing import TYPE_CHECKING

from bursar._engine.victims import Candidate
from bursar._kube.client import STRATEGIC_PATCH, ApiError
from bursar._kube.resources import PODS
from bursar._scheduler import metrics
from bursar._scheduler.binder import Found
from bursar._scheduler.queue import Entry, State
from bursar._scheduler.reporter import SCHEDULER_ERROR, UNSCHEDULABLE, condition
from bursar.framework import Change, Pod

if TYPE_CHECKING:
    from bursar._scheduler.scheduler import Scheduler

_FAILED = "preemption failed: "


class Preemptor:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler

    def awaits_victims(self, entry: Entry) -> bool:
        """The watch may not yet show them as terminating, and the pod must not preempt twice meanwhile."""
        cluster = self._scheduler.cluster
        return entry.pod.nominated_node in cluster.nodes and any(uid in cluster.pods for uid in entry.victims)

    def start(self, entry: Entry, candidate: Candidate, message: str, wakes_on: Change, began: float) -> None:
        """Ends the entry's attempt."""
        scheduler = self._scheduler
        for nominee in list(scheduler.cluster.pods_on(candidate.node)):
            if nominee.uid in scheduler.cluster.nominees and nominee.priority < entry.pod.priority:
                self._displace(scheduler.queue.entries[nominee.uid])
        scheduler.pending.nominate(entry, candidate.node)
        entry.victims = tuple(victim.uid for victim in candidate.victims)
        last = entry.wanted or entry.status
        # While evictions are refused, the pod's status keeps saying so, rather than flipping with each try.
        reason, message = last[:2] if last.message.startswith(_FAILED) else (UNSCHEDULABLE, message)
        scheduler.reporter.failed(entry, reason, message, began, write=False)
        metrics.PREEMPTIONS.inc()
        metrics.VICTIMS.observe(len(candidate.victims))
        scheduler.spawn(self._carry_out(entry, candidate, wakes_on | Change.POD_REMOVED | Change.NODE_REMOVED, began))

    def _displace(self, other: Entry) -> None:
        self._scheduler.pending.nominate(other, "")
        self._scheduler.pending.requeue(other)

    async def _carry_out(self, entry: Entry, candidate: Candidate, wakes_on: Change, began: float) -> None:
        scheduler = self._scheduler
        try:
            async with scheduler.binder.slot():
                # First, so that nobody is evicted for a pod that no longer exists.
                await scheduler.reporter.write(entry, {"uid": entry.pod.uid})
                for victim in candidate.victims:
                    if self._must_die(victim, entry):
                        await self._evict(victim, entry.pod)
                    else:
                        entry.victims = tuple(uid for uid in entry.victims if uid != victim.uid)
        except ApiError as error:
            entry.victims = ()
            scheduler.retry_later(entry, SCHEDULER_ERROR, f"{_FAILED}{error}", began)
        else:
            scheduler.queue.park(entry, wakes_on)

    def _must_die(self, victim: Pod, entry: Entry) -> bool:
        """Time has passed since it was chosen. One that is only reserved just loses its reservation."""
        scheduler = self._scheduler
        wanted = entry.state is not State.GONE and not entry.pod.deleting and entry.pod.nominated_node == victim.node
        if not wanted or not scheduler.pending.is_placed(victim.uid):
            return False
        if scheduler.cluster.pods[victim.uid].node != victim.node:
            return False
        binding = scheduler.bindings.get(victim.uid)
        if binding and not binding.sent and binding.is_reserved():
            binding.cancelled = f"preempted by {entry.pod.key}"
            binding.release()
            return False
        return True

    async def _evict(self, victim: Pod, preemptor: Pod) -> None:
        scheduler, by = self._scheduler, preemptor.spec.scheduler_name
        message = f"{by}: preempting to accommodate a higher priority pod"
        status = {"conditions": [condition("DisruptionTarget", "True", "PreemptionByScheduler", message)]}
        path = PODS.path(victim.name, victim.namespace)
        try:
            patch = {"metadata": {"uid": victim.uid}, "status": status}
            await scheduler.client.patch(f"{path}/status", patch, STRATEGIC_PATCH)
            await scheduler.client.request("DELETE", path, {"preconditions": {"uid": victim.uid}})
        except ApiError:
            if await scheduler.binder.find(victim) is not Found.GONE:
                raise
        else:
            note = f"Preempted by pod {preemptor.uid} on node {victim.node}"
            scheduler.reporter.event(victim, by, "Preempted", "Preempting", note)
