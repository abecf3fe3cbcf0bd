"""Schedules the pods that an extender is interested in, beside the serial loop.

Each distinct set of extenders has a lane, which takes one pod at a time, so a slow extender delays only its own pods.
The cluster moves on while an extender answers. Nothing is held meanwhile: the decision is made again afterwards.
"""

import asyncio
import heapq
import itertools
import logging
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import aiohttp

from bursar._api.extender import Extender
from bursar._engine.decision import Decision, decide
from bursar._engine.preemption import Preemption, least_harmful
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve
from bursar._engine.victims import Candidate
from bursar._kube.client import NOT_LEADER, ApiError
from bursar._scheduler.binder import Send
from bursar._scheduler.extenders.client import ExtenderClient, ExtenderError, RefusedError, new_session
from bursar._scheduler.extenders.objects import WholeObjects
from bursar._scheduler.extenders.opinion import Opinion
from bursar._scheduler.extenders.panel import Panel
from bursar._scheduler.extenders.wire import BindArgs
from bursar._scheduler.queue import Entry, State
from bursar.framework import Pod

if TYPE_CHECKING:
    from bursar._scheduler.scheduler import Scheduler

log = logging.getLogger("bursar")

_MOST_CANDIDATES = 100
_TIDY_SECONDS = 30
_NO_CANDIDATE = "preemption: the extenders left no node on which it would help."

_Lane = list[tuple[int, int, Entry, Profile, float]]


class Consulting:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler, self._cluster = scheduler, scheduler.cluster
        self._objects = WholeObjects(scheduler.client)
        self._session: aiohttp.ClientSession | None = None
        self._clients: dict[Extender, ExtenderClient] = {}
        self._lanes: dict[tuple[Extender, ...], tuple[_Lane, asyncio.Task[None]]] = {}
        self._arrivals = itertools.count()

    def takes(self, entry: Entry, profile: Profile, began: float) -> bool:
        """True if it has taken over the attempt."""
        extenders = profile.spec.extenders and profile.extenders_for(entry.pod)
        if not extenders:
            return False
        if extenders not in self._lanes:
            self._lanes[extenders] = [], asyncio.create_task(self._work_off(extenders))
        heapq.heappush(self._lanes[extenders][0], (-entry.pod.priority, next(self._arrivals), entry, profile, began))
        return True

    async def run(self) -> None:
        """Runs for as long as this replica leads."""
        try:
            while True:
                await asyncio.sleep(_TIDY_SECONDS)
                in_use = {each for p in self._scheduler.pending.profiles.values() for each in p.spec.extenders}
                self._clients = {config: client for config, client in self._clients.items() if config in in_use}
                if not self._lanes and all(each.node_cache_capable for each in in_use):
                    self._objects.stop()
        finally:
            for _, worker in self._lanes.values():
                worker.cancel()
            self._lanes.clear()
            self._clients.clear()
            self._objects.stop()
            if self._session:
                session, self._session = self._session, None
                await session.close()

    def panel(self, profile: Profile, pod: Pod) -> Panel:
        clients = [self._client(config) for config in profile.extenders_for(pod)]
        return Panel(clients, pod, self._cluster, self._objects)

    def sender(self, profile: Profile, pod: Pod) -> Send | None:
        """How the pod is bound, if an extender does that."""
        config = next((each for each in profile.extenders_for(pod) if each.bind_verb), None)
        return None if config is None else lambda placed: self._bind(config, placed)

    async def _work_off(self, extenders: tuple[Extender, ...]) -> None:
        lane = self._lanes[extenders][0]
        while lane:
            *_, entry, profile, began = heapq.heappop(lane)
            with self._scheduler.guarding(entry, began):
                if self._still_stands(entry, entry.pod, profile) and not await self._attempt(entry, profile, began):
                    self._scheduler.queue.activate(entry)
            await asyncio.sleep(0)
        del self._lanes[extenders]

    async def _attempt(self, entry: Entry, profile: Profile, began: float) -> bool:
        """False if the cluster changed under the extenders' answer, so that they must be asked again."""
        scheduler, cluster, pod = self._scheduler, self._cluster, entry.pod
        panel = self.panel(profile, pod)
        feasible = decide(profile, pod, cluster).verdict.feasible
        opinion = await panel.opinion([cluster.node_at(row).name for row in feasible.nonzero()[0].tolist()])
        if not self._still_stands(entry, pod, profile):
            return True
        if not opinion.passed:
            return await self._fail(entry, profile, panel, opinion, began)
        node = opinion.decide(profile, entry.pod, cluster).node
        if node:
            placed = reserve(profile, entry.pod, node, cluster)
            scheduler.bind(entry, profile, placed, node, began, self.sender(profile, pod))
        return node is not None

    async def _fail(self, entry: Entry, profile: Profile, panel: Panel, opinion: Opinion, began: float) -> bool:
        scheduler, extended = self._scheduler, opinion.as_last_filter(profile)
        decision = decide(extended, entry.pod, self._cluster)
        if decision.node:
            return False
        asks = any(client.config.preempt_verb for client in panel.clients)
        preemption = scheduler.consider_preemption(entry, extended, decision, every_candidate=asks)
        if preemption.candidates:
            offered = heapq.nsmallest(_MOST_CANDIDATES, preemption.candidates, key=self._harm_then_price)
            candidates = await panel.narrow(offered)
            if not self._still_stands(entry, panel.pod, profile):
                return True
            decision = decide(extended, entry.pod, self._cluster)
            if decision.node:
                return False
            best = least_harmful(self._sufficient(candidates, profile, decision), self._cluster)
            preemption = Preemption(best, "" if best else _NO_CANDIDATE)
        scheduler.fail(entry, decision, preemption, began)
        # Any change may sway an extender, but a busy cluster must not have it asked without a pause.
        if opinion.refused or preemption.message == _NO_CANDIDATE:
            entry.backs_off = True
            if entry.state is State.ACTIVE:
                scheduler.queue.back_off(entry)
        return True

    def _harm_then_price(self, candidate: Candidate) -> tuple[float, ...]:
        price = self._cluster.nodes[candidate.node].price
        return *candidate.harm(), math.inf if math.isnan(price) else price

    def _sufficient(self, candidates: list[Candidate], profile: Profile, decision: Decision) -> Iterable[Candidate]:
        """Nobody is evicted unless the pod will then fit, whatever an extender or the passing time has changed."""
        cluster = self._cluster
        for candidate in candidates:
            now = (cluster.pods.get(victim.uid) for victim in candidate.victims)
            victims = tuple(v for v in now if v and v.node == candidate.node and v.uid not in cluster.nominees)
            with cluster.without(victims):
                fits = decide(profile, decision.pod, cluster, among=cluster.named([candidate.node])).node
            if fits:
                yield candidate._replace(victims=victims)

    def _still_stands(self, entry: Entry, pod: Pod, profile: Profile) -> bool:
        """Otherwise it ends the attempt. New annotations do not count: some extenders write them as they filter."""
        pending = self._scheduler.pending
        if entry.state is not State.TAKEN:
            return False
        same = entry.pod.spec is pod.spec and entry.pod.labels == pod.labels
        if same and pending.profile_of(entry) is profile and not pending.is_placed(pod.uid):
            return True
        self._scheduler.queue.activate(entry)
        return False

    async def _bind(self, config: Extender, placed: Pod) -> None:
        binder, fence = self._scheduler.binder, self._scheduler.client.fence
        if fence and not fence.may_write():
            raise ApiError(NOT_LEADER, "this replica is not the leader")
        try:
            await self._client(config).bind(BindArgs(placed.name, placed.namespace, placed.uid, placed.node))
        except ExtenderError as error:
            if config.ignorable:
                log.warning("%s: skipped the ignorable %s", placed.key, error)
                async with binder.slot():
                    await binder.send(placed)
            elif isinstance(error, RefusedError):  # A status tells the binder that no bind is still on its way.
                raise ApiError(409, str(error)) from error
            else:
                raise

    def _client(self, config: Extender) -> ExtenderClient:
        if config not in self._clients:
            self._session = self._session or new_session()
            self._clients[config] = ExtenderClient(config, self._session, self._cluster.nodes)
        return self._clients[config]
