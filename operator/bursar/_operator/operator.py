"""Puts the parts together, and sees to it that none dies unseen."""

import asyncio
import contextlib
import functools
import gc
import importlib
import logging
import os
import pkgutil
import time
from collections.abc import Coroutine
from typing import Any, NoReturn

from bursar._api.base import seconds
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.credentials import Credentials
from bursar._kube.outbox import Outbox
from bursar._operator import duties, health
from bursar._operator.context import Context
from bursar._operator.leader import Leader
from bursar._operator.policies import Policies
from bursar._operator.settings import Settings
from bursar._scheduler import metrics
from bursar._scheduler.queue import State
from bursar._scheduler.scheduler import Scheduler
from bursar._view.view import View
from bursar.framework import Change, Cluster

log = logging.getLogger("bursar")

_SWEEP_SECONDS = 30
_DRAIN_SECONDS = 10
_FLUSH_SECONDS = 1.0
_DUTY_RESTART_SECONDS = 5


def die(error: BaseException) -> NoReturn:
    """kopf has no way to end with a failure and one plain line."""
    log.critical("%s", error, exc_info=None if isinstance(error, BursarError) else error)
    logging.shutdown()
    os._exit(1)


class Operator:
    def __init__(self, credentials: Credentials) -> None:
        self.client, cluster = Client(credentials), Cluster()
        view, outbox, self.policies = View(self.client, cluster), Outbox(self.client), Policies(self.client)
        self.context = Context(Settings.from_environment(), self.client, cluster, view, outbox, self.policies)
        self.leader = Leader(self.client)
        self.scheduler = Scheduler(self.client, cluster, outbox, self.leader.seconds_to_act)
        self.client.may_write = self.leader.may_write
        view.listeners.append(self.scheduler.queue.wake)
        self.policies.listeners.append(lambda: self.scheduler.pending.use_profiles(self.policies.profiles))
        for state in (State.ACTIVE, State.BACKOFF, State.UNSCHEDULABLE, State.GATED):
            metrics.PENDING.labels(state.value).set_function(functools.partial(self._count_pending, state))
        self._synced = False
        self._stopping = asyncio.Event()
        self._priced_at = time.monotonic()
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        await self.client.request("GET", "/version", timeout=10)
        self._http = await health.serve(self.context.settings, health=self._problems, readiness=self._not_ready)
        for work in (self.context.view.run(), self.policies.run(), self.context.outbox.run()):
            self._supervise(work)
        self._electing = self._supervise(self._elect())

    async def stop(self) -> None:
        """Finishes the binds in flight, and hands the Lease over."""
        self._stopping.set()
        if self.leader.may_write():
            await self._electing
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        await self._http.cleanup()
        await self.client.__aexit__()

    def tick(self, policy_uid: str) -> None:
        """From the timer of each policy, even one that has been deleted."""
        owner = self.policies.pricing_owner()
        pricing = owner.profile.spec.pricing if owner and owner.uid == policy_uid else None
        if pricing and time.monotonic() - self._priced_at >= seconds(pricing.interval):
            self._priced_at = time.monotonic()
            self.context.reprice.set()

    async def _elect(self) -> None:
        await self._sync()
        self._supervise(self._sweep())
        while not self._stopping.is_set():
            await self._lead(await self.leader.acquire())

    async def _sync(self) -> None:
        await self.context.view.wait_synced()
        await self.policies.synced.wait()
        while not await self._relist_pending():  # All of them before the first decision, so that priority holds.
            await asyncio.sleep(2)
        gc.freeze()  # Spares the collector from walking a large, lasting view over and over.
        self._synced = True
        log.info("Synced %d nodes and %d bound pods", len(self.context.cluster.nodes), len(self.context.cluster.pods))

    async def _lead(self, last_bind_version: int | None) -> None:
        holding, stopping = self._supervise(self.leader.hold()), self._supervise(self._stopping.wait())
        working = self._supervise(self._work(last_bind_version))
        await asyncio.wait([holding, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        working.cancel()
        await asyncio.wait([working])
        settled = await self.scheduler.finish(0 if holding.done() else _DRAIN_SECONDS)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.context.outbox.flush(), _FLUSH_SECONDS)
        holding.cancel()
        if settled and self._stopping.is_set():
            await self.leader.release(self.context.view.last_pod_version)

    async def _work(self, last_bind_version: int | None) -> None:
        await self.context.view.catch_up(last_bind_version)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.scheduler.run())
            tasks.create_task(self.policies.keep_statuses())
            for module in pkgutil.iter_modules(duties.__path__):
                tasks.create_task(self._do_duty(module.name))

    async def _do_duty(self, name: str) -> None:
        """Scheduling goes on whatever happens to a duty."""
        while True:
            try:
                await importlib.import_module(f"{duties.__name__}.{name}").run(self.context)
                return
            except Exception as error:
                log.error("The %s duty failed: %s", name, error, exc_info=not isinstance(error, BursarError))
                await asyncio.sleep(_DUTY_RESTART_SECONDS)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            await self._relist_pending()
            await self.scheduler.check_reservations()
            self.scheduler.queue.wake(Change.ANY)

    async def _relist_pending(self) -> bool:
        try:
            await self.scheduler.pending.relist()
        except ApiError as error:
            log.warning("Cannot list pending pods: %s", error)
            return False
        return True

    def _supervise(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and (error := task.exception()):
                die(error)

        self._tasks.append(task := asyncio.create_task(work))
        task.add_done_callback(ended)
        return task

    def _count_pending(self, state: State) -> float:
        return self.scheduler.queue.counts()[state]

    def _problems(self) -> list[str]:
        return self.context.view.problems()

    def _not_ready(self) -> list[str]:
        unsynced = [i for i in self.context.view.informers if not i.synced.is_set()]
        reasons = [f"{i.resource.plural} are not synced: {i.error or 'listing'}" for i in unsynced]
        return self._problems() if self._synced else reasons or ["policies and pending pods are not synced"]
