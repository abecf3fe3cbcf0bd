"""Keeps a stream of small pods from starving a large gang.

A gang that would fit, but for the pods that overtook it while it waited, holds that room for a while: its members
count there as nominees, so what comes free stays free. The hold is in memory alone, since autoscalers pass over a pod
that has a `nominatedNodeName`. One gang holds at a time, so two cannot deadlock. A rest follows a timeout.
"""

import asyncio
import dataclasses
import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from bursar._engine.gangs import GangPlan, Member, simulate_gang
from bursar._engine.profile import Profile
from bursar._engine.reservation import placed_on
from bursar._errors import BursarError
from bursar._scheduler.background import Background
from bursar._scheduler.queue import Queue
from bursar.framework import Change, Cluster, Pod, PodGroup, Unschedulable

log = logging.getLogger("bursar")

_TICK_SECONDS = 0.2
_MOST_OVERTAKERS = 10_000
# A gang that will never fit is looked at over and over; that may take this share of the time at most.
_SHARE_OF_TIME = 0.05


@dataclass
class _Waiting:
    group: PodGroup
    members: list[Member]
    since: float = field(default_factory=time.monotonic)
    looked_at: float = 0.0
    holds: int = 0

    @property
    def priority(self) -> int:
        return min(pod.priority for _, pod in self.members)

    @property
    def created(self) -> float:
        return min(pod.created for _, pod in self.members)


@dataclass
class _Hold:
    gang: _Waiting
    nominees: dict[str, Pod]
    ends: float


class Holds:
    def __init__(self, cluster: Cluster, queue: Queue, background: Background) -> None:
        self._cluster, self._queue, self._background = cluster, queue, background
        self._waiting: dict[str, _Waiting] = {}
        self._tried_at: OrderedDict[str, float] = OrderedDict()
        """When each pod last had its turn, of those that had one while a gang was waiting."""
        self._hold: _Hold | None = None
        self._rests_until = 0.0
        self._has_work = asyncio.Event()

    def note_attempt(self, pod: Pod) -> None:
        if self._waiting:
            self._tried_at[pod.uid] = time.monotonic()
            self._tried_at.move_to_end(pod.uid)
            if len(self._tried_at) > _MOST_OVERTAKERS:
                self._tried_at.popitem(last=False)

    def note_failure(self, group: PodGroup, members: list[Member], failed: GangPlan) -> None:
        """All the members that it needs exist, and they found no room."""
        if not group.hold_seconds:
            self.forget(group.key)
            return
        # Should it come to hold, it had best begin with the room that is free already.
        free = {uid: each.node for uid, each in failed.placements.items()}
        members = [Member(by, dataclasses.replace(pod, nominated_node=free.get(pod.uid, ""))) for by, pod in members]
        gang = self._waiting.setdefault(group.key, _Waiting(group, members))
        gang.group, gang.members, gang.looked_at = group, members, 0
        self._has_work.set()

    def note_change(self, key: str, uid: str, *, left: bool) -> None:
        """A pending member changed, which drops its nominee, or it left the gang."""
        if left and key in self._waiting:
            self.forget(key)
            self._queue.wake(Change.OTHER)  # The others find out whether they are still enough.
        elif self._hold and uid in self._hold.nominees and uid not in self._cluster.pods:
            self._cluster.put_pod(self._hold.nominees[uid], nominated=True)

    def forget(self, key: str) -> None:
        gang = self._waiting.pop(key, None)
        if self._hold and self._hold.gang is gang:
            self._release()
        if not self._waiting:
            self._tried_at.clear()
            self._has_work.clear()

    async def run(self) -> None:
        try:
            while await self._has_work.wait():
                began = time.monotonic()
                if self._hold:
                    await self._review(self._hold, began)
                elif began >= self._rests_until:
                    await self._look_for_the_starved(began)
                await asyncio.sleep(max(_TICK_SECONDS, (time.monotonic() - began) / _SHARE_OF_TIME))
        finally:
            for key in list(self._waiting):
                self.forget(key)

    async def _review(self, hold: _Hold, now: float) -> None:
        if now >= hold.ends:
            log.info("The gang %s gives up the room that it held", hold.gang.group.key)
            self._rests_until = now + hold.gang.group.hold_seconds
            self._release()
        elif not hold.gang.looked_at:  # It failed again, so something has changed: a node may be gone.
            held = {uid: pod.node for uid, pod in hold.nominees.items()}
            if (nodes := await self._nodes(hold.gang, held)) != held and self._hold is hold:
                self._release()
                self._begin(hold.gang, nodes, hold.ends)

    async def _look_for_the_starved(self, now: float) -> None:
        latest = next(reversed(self._tried_at.values()), 0.0)
        for gang in sorted(self._waiting.values(), key=lambda gang: (gang.holds, -gang.priority, gang.created)):
            if gang.looked_at <= latest and (nodes := await self._nodes(gang, {})):
                self._begin(gang, nodes, now + gang.group.hold_seconds)
                log.info("The gang %s was overtaken, and holds room as it comes free", gang.group.key)
                gang.holds += 1
                return

    async def _nodes(self, gang: _Waiting, held: dict[str, str]) -> dict[str, str]:
        """Each needed member's node, by UID, if the overtakers were gone. Empty if the gang would not fit even so."""
        gang.looked_at, overtakers = time.monotonic(), self._overtakers(gang)
        if not overtakers and not held:
            return {}
        members = [
            Member(
                profile, dataclasses.replace(pod, nominated_node=held.get(pod.uid, "" if held else pod.nominated_node))
            )
            for profile, pod in gang.members
        ]

        def search(cluster: Cluster, own: Callable[[Profile], Profile]) -> GangPlan:
            with cluster.without(overtakers):
                need = gang.group.need
                return simulate_gang([Member(own(profile), pod) for profile, pod in members], need, cluster, most=need)

        try:
            plan, _ = await self._background.search(search)
        except (BursarError, Unschedulable):  # Its next attempt meets the same, and reports it.
            return {}
        still_waits = self._waiting.get(gang.group.key) is gang
        return {uid: each.node for uid, each in plan.placements.items()} if plan.enough and still_waits else {}

    def _begin(self, gang: _Waiting, nodes: dict[str, str], ends: float) -> None:
        nominees = {
            pod.uid: placed_on(pod, nodes[pod.uid], self._cluster)
            for _, pod in gang.members
            if pod.uid in nodes and pod.uid not in self._cluster.pods
        }
        self._hold = _Hold(gang, nominees, ends) if nominees else None
        for nominee in nominees.values():
            self._cluster.put_pod(nominee, nominated=True)

    def _overtakers(self, gang: _Waiting) -> list[Pod]:
        pods, priority, created = self._cluster.pods, gang.priority, gang.created
        placed = (pods[uid] for uid, at in self._tried_at.items() if at > gang.since and uid in pods)
        profile = gang.members[0].profile
        return [
            pod
            for pod in placed
            if (pod.priority, -pod.created) <= (priority, -created) and profile.gang_of(pod) != gang.group.key
        ]

    def _release(self) -> None:
        hold, self._hold = self._hold, None
        if hold:
            hold.gang.looked_at = 0
            for uid, nominee in hold.nominees.items():
                if self._cluster.nominees.get(uid) is nominee:
                    self._queue.wake(self._cluster.drop_pod(uid))
