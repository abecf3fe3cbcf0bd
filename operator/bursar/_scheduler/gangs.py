"""Schedules the members of a gang together: when it is one's turn, it is the turn of all."""

import contextlib
import logging
import time
from typing import TYPE_CHECKING

from bursar._engine.gangs import Member, Seating, gang_plugin, imagine_gang, reserve_gang
from bursar._engine.profile import Profile
from bursar._engine.victims import Candidate
from bursar._errors import BursarError
from bursar._plugins.gang import Group, group_key, lacking_resource, placed_members
from bursar._scheduler.gang_holds import Holds
from bursar._scheduler.queue import Entry, State
from bursar._scheduler.reporter import SCHEDULER_ERROR, UNSCHEDULABLE
from bursar.framework import Change, Pod, Unschedulable

if TYPE_CHECKING:
    from bursar._scheduler.scheduler import Scheduler

log = logging.getLogger("bursar")

_BUSY_SECONDS = 0.5
_FREE = (State.ACTIVE, State.UNSCHEDULABLE)


class Gangs:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler, self._cluster, self._queue = scheduler, scheduler.cluster, scheduler.queue
        self._pending: dict[str, dict[str, Entry]] = {}
        """By gang, then by UID."""
        self._holds = Holds(self._cluster, self._queue)
        self._queue.listeners.append(self._track)

    def takes(self, entry: Entry, profile: Profile, began: float) -> bool:
        """True if it has taken over the attempt."""
        self._holds.note_attempt(entry.pod)
        if not group_key(entry.pod) or not (plugin := gang_plugin(profile)):
            return False
        try:
            group = plugin.group_of(entry.pod, self._cluster)
        except Unschedulable as refusal:
            self._fail([entry], str(refusal), Change.OTHER, began)
            return True
        placed = placed_members(group.key, self._cluster)
        if not placed and (lack := self._lacking_resource(group)):
            self._fail([entry], f"the gang {group.key} {lack}", Change.ANY, began)
        elif group.size - placed > 1:
            self._gather(entry, group, group.size - placed, began)
        else:  # It makes up the number by itself, and is scheduled like any other pod.
            self._holds.forget(group.key)
            return False
        return True

    async def run(self) -> None:
        """Runs for as long as this replica leads."""
        # A gang that the last leader left half bound goes first, before other pods take the room that it had.
        for key, entries in list(self._pending.items()):
            entry = next((each for each in entries.values() if each.state is State.ACTIVE), None)
            if entry and placed_members(key, self._cluster):
                with self._scheduler.guarding(self._queue.take(entry), began := time.monotonic()):
                    self._scheduler.schedule(entry, began)
        await self._holds.run()

    def _track(self, entry: Entry, before: Pod | None) -> None:
        uid, key = entry.pod.uid, "" if entry.state is State.GONE else group_key(entry.pod)
        old_key = group_key(before) if before else ""
        if old_key and old_key != key:
            self._pending.get(old_key, {}).pop(uid, None)
            if not self._pending.get(old_key):
                self._pending.pop(old_key, None)
        if key:
            self._pending.setdefault(key, {})[uid] = entry
        if old_key:
            self._holds.note_change(old_key, uid, left=old_key != key or not self._scheduler.pending.profile_of(entry))

    def _lacking_resource(self, group: Group) -> str:
        pods = (entry.pod for entry in self._pending.get(group.key, {}).values())
        return lacking_resource(group, pods, self._cluster)

    def _gather(self, entry: Entry, group: Group, need: int, began: float) -> None:
        pending = self._scheduler.pending
        others = [e for e in self._pending[group.key].values() if e is not entry and not pending.is_placed(e.pod.uid)]
        free = [entry, *(other for other in others if other.state in _FREE)]
        resting = sum(other.state is State.BACKOFF for other in others)
        if any(other.state is State.TAKEN for other in others) or len(free) < need <= len(free) + resting:
            # A preemption is under way, or a member sits out an error. Whichever is last brings the others along.
            self._queue.park(entry, Change.NONE, retry_in=_BUSY_SECONDS)
            return
        members = {each: member for each in free if (member := self._member(each))} if len(free) >= need else {}
        if len(members) < need:
            self._holds.forget(group.key)
            due = [each for each in free if each.state is not State.UNSCHEDULABLE or each.pod.nominated_node]
            message = f"the gang {group.key} needs {group.size} members, and fewer are ready to be scheduled"
            self._fail(self._take(due), message, Change.OTHER | Change.NODE_ADDED | Change.POD_ADDED, began)
            return
        entries = self._take(list(members))
        try:
            self._attempt(members, group, need, began)
        except Exception as error:  # As `Scheduler.guarding` does, but for all of them.
            if not isinstance(error, BursarError | Unschedulable):
                log.exception("Cannot schedule the gang %s", group.key)
            self._holds.forget(group.key)
            reason = UNSCHEDULABLE if isinstance(error, Unschedulable) else SCHEDULER_ERROR
            for each in entries:
                self._scheduler.retry_later(each, reason, f"the gang {group.key}: {error}", began)

    def _member(self, entry: Entry) -> Member | None:
        profile = self._scheduler.pending.profile_of(entry)
        with contextlib.suppress(Unschedulable):
            if profile and (plugin := gang_plugin(profile)) and plugin.group_of(entry.pod, self._cluster):
                return Member(profile, entry.pod)
        return None

    def _take(self, entries: list[Entry]) -> list[Entry]:
        return [entry if entry.state is State.TAKEN else self._queue.take(entry) for entry in entries]

    def _attempt(self, by_entry: dict[Entry, Member], group: Group, need: int, began: float) -> None:
        members, entries = list(by_entry.values()), {entry.pod.uid: entry for entry in by_entry}
        if asked := next((pod for profile, pod in members if profile.extenders_for(pod)), None):
            # An extender knows only of bound pods, so it would promise the same room to each member.
            raise BursarError(
                f"{asked.name} needs an extender, which cannot answer for several pods at once; "
                "take the pods out of the gang, or disable Gang under spec.permits of their policy"
            )
        held = any(uid in self._cluster.nominees for uid in entries)
        seating = reserve_gang(members, need, self._cluster)
        if not seating.enough:
            self._preempt_or_wait(entries, members, group, need, seating, began)
            return
        self._holds.forget(group.key)
        for seat in seating.seats:
            self._scheduler.bind(entries.pop(seat.placed.uid), seat.member.profile, seat.placed, seat.node, began)
        for spare in entries.values():  # The gang has its number, so these now go one by one.
            self._scheduler.pending.nominate(spare, spare.pod.nominated_node)
            self._queue.activate(spare)
        self._queue.wake(Change.POD_REMOVED if held else Change.NONE)

    def _preempt_or_wait(
        self, entries: dict[str, Entry], members: list[Member], group: Group, need: int, failed: Seating, began: float
    ) -> None:
        wakes_on = Change.OTHER  # Its PodGroup may be edited.
        for decision in failed.refusals:
            wakes_on |= decision.verdict.wakes_on()
        why = failed.refusals[0].verdict.message()
        message = f"the gang {group.key} needs room for {group.size} members at once, and the next finds none: {why}"
        hopeful = any(each.verdict.resolvable().any() for each in failed.refusals)
        leaving = self._victims_still_there(entries)
        seating = imagine_gang(members, need, self._cluster, without=leaving, preempt=True) if hopeful else failed
        if seating.enough:
            self._holds.forget(group.key)
            self._preempt(entries, seating, leaving, message, wakes_on, began)
            return
        retry_in = min((each.retry_in for each in failed.refusals if each.retry_in is not None), default=None)
        self._fail(list(entries.values()), message, wakes_on, began, retry_in)
        self._holds.note_failure(group, members, need, failed)

    def _victims_still_there(self, entries: dict[str, Entry]) -> set[Pod]:
        """The gang must not preempt again while they terminate. After a restart, only their condition tells."""
        pods = self._cluster.pods
        victims = {pods[uid] for entry in entries.values() for uid in entry.victims if uid in pods}
        for node in {entry.pod.nominated_node for entry in entries.values()}:
            victims.update(pod for pod in self._cluster.pods_on(node) if pod.preempted)
        return victims

    def _preempt(
        self, entries: dict[str, Entry], seating: Seating, leaving: set[Pod], why: str, wakes_on: Change, began: float
    ) -> None:
        """Every member that is needed is nominated, also one that has room already, so that it keeps it."""
        scheduler, wakes_on = self._scheduler, wakes_on | Change.POD_REMOVED | Change.NODE_REMOVED
        for seat in seating.seats:
            entry = entries.pop(seat.placed.uid)
            if seat.victims:
                earlier = tuple(pod.uid for pod in leaving if pod.uid in entry.victims)
                candidate = Candidate(seat.node.name, seat.victims, seat.violations)
                scheduler.preemptor.start(entry, candidate, why, wakes_on, began)
                entry.victims += earlier
            else:
                if entry.pod.nominated_node != seat.node.name:
                    scheduler.pending.nominate(entry, seat.node.name)
                scheduler.reporter.failed(entry, UNSCHEDULABLE, why, began)
                self._queue.park(entry, wakes_on)
        self._fail(list(entries.values()), why, wakes_on, began)

    def _fail(
        self, entries: list[Entry], message: str, wakes_on: Change, began: float, retry_in: float | None = None
    ) -> None:
        for entry in entries:
            entry.victims = ()
            if entry.pod.nominated_node:  # Autoscalers skip a pod that has one.
                self._scheduler.pending.nominate(entry, "")
            self._scheduler.reporter.failed(entry, UNSCHEDULABLE, message, began)
            self._queue.park(entry, wakes_on, retry_in=retry_in)
