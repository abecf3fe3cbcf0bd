"""A reserved pod's way to its node: permit, pre-bind, bind. It runs beside the decisions about other pods."""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bursar._cluster.matching import HARD_EFFECTS
from bursar._engine.filtering import blaming
from bursar._engine.profile import Profile
from bursar._engine.reservation import unreserve
from bursar._errors import BursarError
from bursar._kube.client import ApiError
from bursar._kube.resources import SUPPORTING
from bursar._scheduler.binder import Found, Send
from bursar._scheduler.queue import Entry, State
from bursar._scheduler.reporter import SCHEDULER_ERROR, UNSCHEDULABLE
from bursar.framework import Node, Plugin, Pod, PreBind, Unschedulable, Wait

if TYPE_CHECKING:
    from bursar._scheduler.scheduler import Scheduler

log = logging.getLogger("bursar")

_POLL_SECONDS = 0.1


@dataclass(eq=False)
class Binding:
    scheduler: "Scheduler"
    entry: Entry
    profile: Profile
    placed: Pod
    node: Node
    send: Send
    began: float
    ready: bool = False
    """Whether it waits only for its turn to be sent."""
    sent: bool = False
    done: bool = False
    cancelled: str = ""
    """Why it must stop, if it has not been sent yet."""

    async def run(self) -> None:
        scheduler = self.scheduler
        try:
            await self._permit()
            await self._pre_bind()
            self.ready = True
            bound = await self._bind()
        except Unschedulable as refusal:
            self._give_up(UNSCHEDULABLE, str(refusal))
        except Exception as error:  # Whatever it was, the room must come back and the pod be tried again.
            if not isinstance(error, BursarError):
                log.exception("Cannot bind %s", self.placed.key)
            self._give_up(SCHEDULER_ERROR, str(error))
        else:
            if bound:
                scheduler.reporter.scheduled(self.entry, self.node, self.began)
            else:
                self.release()
            scheduler.queue.remove(self.entry)
        finally:
            self.done = True

    def release(self) -> None:
        self.scheduler.queue.wake(unreserve(self.profile, self.placed, self.scheduler.cluster))

    def is_reserved(self) -> bool:
        """False once the watch has shown the pod bound, or the room was given back."""
        return self.scheduler.cluster.pods.get(self.placed.uid) is self.placed

    async def _permit(self) -> None:
        asked, waits = time.monotonic(), []
        for plugin in self.profile.permits:
            with blaming(plugin):
                waits.append((plugin, plugin.permit(self.placed, self.node, self.scheduler.cluster)))
        for plugin, wait in waits:
            if wait:
                await self._wait(plugin, wait, asked)

    async def _pre_bind(self) -> None:
        for plugin in self.profile.plugins:
            if isinstance(plugin, PreBind):
                with blaming(plugin):
                    work = plugin.pre_bind(self.placed, self.node, self.scheduler.cluster)
                if work:
                    patches, wait = work
                    async with self.scheduler.binder.slot():
                        for kind, namespace, name, body in patches:
                            await self.scheduler.client.patch(SUPPORTING[kind].path(name, namespace), body)
                    await self._wait(plugin, wait, time.monotonic())

    async def _wait(self, plugin: Plugin[Any], wait: Wait, since: float) -> None:
        while True:
            self._check_still_wanted()
            waited = time.monotonic() - since
            with blaming(plugin):
                if wait.until(waited):
                    return
            if waited > wait.timeout:
                raise Unschedulable(f"rejected due to timeout after waiting {wait.timeout:g}s at plugin {plugin.name}")
            await asyncio.sleep(_POLL_SECONDS)

    async def _bind(self) -> bool:
        """False if the pod is gone."""
        binder = self.scheduler.binder
        own = self.send == binder.send
        # An extender's bind takes no slot, so that a slow one delays only its own pods.
        async with binder.slot() if own else contextlib.nullcontext():
            self._check_still_wanted()
            self.sent = True
            try:
                await self.send(self.placed)
            except BursarError as error:
                failure = error
            else:
                return True
        found = await binder.settle(self.placed, failure, resend=own)
        if found is Found.UNBOUND:
            raise BursarError(f"binding rejected: {failure}") if isinstance(failure, ApiError) else failure
        return found is Found.HERE

    def _check_still_wanted(self) -> None:
        now = self.scheduler.cluster.nodes.get(self.node.name)
        if now is None or now.uid != self.node.uid:
            raise BursarError(f"the node {self.node.name} was deleted before the bind")
        if now is not self.node and self._was_closed(now):
            raise BursarError(f"the node {self.node.name} was cordoned or tainted before the bind")
        if self.cancelled or self.entry.state is State.GONE or self.entry.pod.deleting:
            raise BursarError(self.cancelled or "the pod is being deleted")

    def _was_closed(self, now: Node) -> bool:
        """Since the decision. Soft taints do not count: autoscalers change them all the time."""
        new = (taint for taint in now.taints if taint.effect in HARD_EFFECTS and taint not in self.node.taints)
        return now.unschedulable > self.node.unschedulable or not all(map(self.placed.spec.tolerates, new))

    def _give_up(self, reason: str, message: str) -> None:
        self.release()
        self.scheduler.retry_later(self.entry, reason, message, self.began)
