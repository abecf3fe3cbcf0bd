"""The scheduling cycle."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from bursar._engine.decision import Decision, decide
from bursar._engine.preemption import STILL_WAITING, Preemption, find_preemption
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.outbox import Outbox
from bursar._scheduler import metrics
from bursar._scheduler.binder import Binder, Found, Send
from bursar._scheduler.binding import Binding
from bursar._scheduler.consulting import Consulting
from bursar._scheduler.gangs import Gangs
from bursar._scheduler.pending import Pending
from bursar._scheduler.preemptor import Preemptor
from bursar._scheduler.queue import Entry, Queue, State
from bursar._scheduler.reporter import SCHEDULER_ERROR, UNSCHEDULABLE, Reporter
from bursar.framework import Change, Cluster, Node, Pod, Unschedulable

log = logging.getLogger("bursar")

_TURN_SECONDS = 0.02


class Scheduler:
    def __init__(self, client: Client, cluster: Cluster, outbox: Outbox, seconds_to_act: Callable[[], float]) -> None:
        self.client, self.cluster = client, cluster
        self.queue = Queue()
        self.pending = Pending(client, cluster, self.queue)
        self.reporter = Reporter(client, outbox)
        self.binder = Binder(client, outbox, seconds_to_act)
        self.preemptor, self.gangs, self.consulting = Preemptor(self), Gangs(self), Consulting(self)
        self.bindings: dict[str, Binding] = {}
        """By the pod's UID, from its reservation until the watch shows it bound."""
        self._tasks: set[asyncio.Task[None]] = set()
        self.queue.listeners.append(lambda entry, _: self.reporter.sync(entry))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.gangs.run())
            tasks.create_task(self.consulting.run())
            turn_ends = 0.0
            while True:
                if time.monotonic() > turn_ends:  # Lets the binds and the watches run.
                    await asyncio.sleep(0)
                    await self.binder.wait_for_room()
                    turn_ends = time.monotonic() + _TURN_SECONDS
                entry, began = await self.queue.pop(), time.monotonic()
                with self.guarding(entry, began):
                    self.schedule(entry, began)

    def schedule(self, entry: Entry, began: float) -> None:
        profile = self.pending.profile_of(entry)
        if profile is None:
            self.pending.set_aside(entry)
        elif self.pending.is_placed(entry.pod.uid):
            self.queue.remove(entry)
        elif not self.gangs.takes(entry, profile, began) and not self.consulting.takes(entry, profile, began):
            decision = decide(profile, entry.pod, self.cluster)  # filter, pre-score, score
            metrics.ALGORITHM_SECONDS.observe(time.monotonic() - began)
            if decision.node:
                placed = reserve(profile, entry.pod, decision.node, self.cluster)
                self.bind(entry, profile, placed, decision.node, began)  # permit, pre-bind, bind
            else:
                self.fail(entry, decision, self.consider_preemption(entry, profile, decision), began)

    def bind(
        self, entry: Entry, profile: Profile, placed: Pod, node: Node, began: float, send: Send | None = None
    ) -> None:
        """Ends an attempt that reserved a node."""
        entry.wanted, entry.victims = None, ()
        binding = self.bindings[placed.uid] = Binding(
            self, entry, profile, placed, node, send or self.binder.send, began
        )
        self.spawn(binding.run()).add_done_callback(lambda _: self._forget_if_settled(binding))
        moved = entry.pod.nominated_node not in ("", node.name)
        self.queue.wake(Change.POD_ADDED | Change.POD_REMOVED if moved else Change.POD_ADDED)

    def consider_preemption(
        self, entry: Entry, profile: Profile, decision: Decision, *, every_candidate: bool = False
    ) -> Preemption:
        row = self.cluster.row_of.get(entry.pod.nominated_node)
        if row is not None and self.preemptor.awaits_victims(entry) and decision.verdict.resolvable()[row]:
            return Preemption(message=STILL_WAITING)
        return find_preemption(profile, entry.pod, self.cluster, decision.verdict, every_candidate=every_candidate)

    def fail(self, entry: Entry, decision: Decision, preemption: Preemption, began: float) -> None:
        """Ends an attempt that found no node."""
        message, wakes_on = decision.verdict.message(), decision.verdict.wakes_on()
        if preemption.best:
            self.preemptor.start(entry, preemption.best, message, wakes_on, began)
            return
        if preemption.message == STILL_WAITING:
            wakes_on |= Change.POD_REMOVED | Change.NODE_REMOVED
        elif entry.pod.nominated_node:  # Autoscalers skip a pod that has one.
            self.pending.nominate(entry, "")
        self.reporter.failed(entry, UNSCHEDULABLE, f"{message} {preemption.message}".strip(), began)
        self.queue.park(entry, wakes_on, retry_in=decision.retry_in, backs_off=preemption.costly)

    def retry_later(self, entry: Entry, reason: str, message: str, began: float) -> None:
        """Ends an attempt that went wrong."""
        if entry.state is not State.GONE:
            self.pending.nominate(entry, entry.pod.nominated_node if entry.victims else "")
            self.reporter.failed(entry, reason, message, began)
            self.queue.back_off(entry)

    @contextlib.contextmanager
    def guarding(self, entry: Entry, began: float) -> Iterator[None]:
        """Whatever goes wrong with one pod, the others go on."""
        try:
            yield
        except Unschedulable as refusal:
            self.retry_later(entry, UNSCHEDULABLE, str(refusal), began)
        except Exception as error:
            if not isinstance(error, BursarError):
                log.exception("Cannot schedule %s", entry.pod.key)
            self.retry_later(entry, SCHEDULER_ERROR, str(error), began)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work that a shutdown waits for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def check_reservations(self) -> None:
        """A pod that was bound and deleted while the watch was down is never reported, and would hold room for ever."""
        for binding in list(self.bindings.values()):
            if binding.done and binding.is_reserved() and time.monotonic() - binding.began > 5:
                with contextlib.suppress(ApiError):
                    if await self.binder.find(binding.placed) is not Found.HERE:
                        binding.release()
            self._forget_if_settled(binding)

    async def finish(self, seconds: float) -> bool:
        """After `run` has ended: lets the binds in flight end, and undoes the rest. True if the watch saw them all."""
        for binding in self.bindings.values():
            binding.cancelled = binding.cancelled or ("" if binding.ready else "the scheduler is shutting down")
        deadline = time.monotonic() + seconds
        while (self._tasks or any(b.is_reserved() for b in self.bindings.values())) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        settled = not self._tasks and not any(binding.is_reserved() for binding in self.bindings.values())
        for task in self._tasks:
            task.cancel()
        for binding in self.bindings.values():
            if binding.is_reserved():
                binding.release()
        self.bindings.clear()
        for entry in self.queue.entries.values():
            entry.victims = ()
            self.pending.set_aside(entry)
            self.pending.requeue(entry)
        return settled

    def _forget_if_settled(self, binding: Binding) -> None:
        if binding.done and not binding.is_reserved() and self.bindings.get(binding.placed.uid) is binding:
            del self.bindings[binding.placed.uid]
