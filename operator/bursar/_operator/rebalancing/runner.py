"""Plans and carries out one run at a time, whether an interval or a request has asked for it."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import NamedTuple

from bursar._api.installation import REBALANCE
from bursar._api.rebalance import PAUSED, Flags, Rebalance
from bursar._consolidation import planner
from bursar._consolidation.plan import Plan
from bursar._consolidation.policy_settings import settings_for
from bursar._consolidation.settings import Settings
from bursar._devices.accelerator_usage import with_device_capacity
from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._kube.resources import POLICIES
from bursar._nodegroups.discovery.groups import node_groups
from bursar._nodegroups.groups import NodeGroup
from bursar._operator.context import Context
from bursar._operator.rebalancing.memory import MemoryStore
from bursar._pricing.offline import price_nodes
from bursar._pricing.price_list import Source
from bursar._rebalance.cleanup import clean_up, clean_up_launches, shows_leftovers
from bursar._rebalance.clock import Clock
from bursar._rebalance.errors import Halt
from bursar._rebalance.execute import execute
from bursar._rebalance.record import Record
from bursar._rebalance.run import Run
from bursar.framework import Json, Pod

log = logging.getLogger("bursar")

EDITED = "Edited"

_RETRY_SECONDS = 10
_PRICES_SECONDS = 60
# The executor reads all but the first afresh before each eviction.
_NO_BEARING_ON_A_PLAN = {"interval", "paused", "windows", "max_disruptions_per_hour"}


class Planned(NamedTuple):
    plan: Plan
    settings: Settings
    groups: Sequence[NodeGroup]


class Runner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.memory = MemoryStore(context.client, context.settings.namespace)
        self._lock = asyncio.Lock()
        self._untidy = asyncio.Event()
        self._untidy.set()  # The last leader may have been killed in a run.
        self._has_run = False

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waits until no other run is active, and what the last one left has been cleaned up."""
        async with self._lock:
            if self._untidy.is_set():
                await self._clean_up()
            yield

    async def keep_tidy(self) -> None:
        await self.memory.load()  # For its gauge, since the first run may be hours away.
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    await self._untidy.wait()
            if self.memory.has_stopped:
                async with self._lock:
                    await self.memory.load()  # So that the alert ends once someone has resumed it.
            if not self._untidy.is_set() and not self.is_busy and shows_leftovers(self._context.cluster):
                self._untidy.set()
            if not self._untidy.is_set():
                continue
            async with self.turn():
                has_failed = self._untidy.is_set()
            if has_failed:
                await asyncio.sleep(_RETRY_SECONDS)

    async def plan(
        self,
        profiles: Mapping[str, Profile],
        flags: Flags | None = None,
        prices: Sequence[Source] = (),
        growing: Mapping[str, Pod] | None = None,
    ) -> Planned:
        """In a thread, with a cluster and plugins of its own, so that scheduling goes on meanwhile."""
        context = self._context
        await context.node_groups.refresh()
        await Clock().until(context.prices.all_tried, _PRICES_SECONDS)
        policies = [raw async for raw in context.client.items(POLICIES)] if context.policies.applied else []
        await context.interruptions.refresh()
        memory = (await self.memory.load()).model_copy(update={"markets": context.interruptions.backoffs})
        settings = settings_for(profiles, policies, memory, time.time(), flags)
        settings = dataclasses.replace(settings, growing=growing or {})
        copy = context.cluster.copier()
        all_profiles = list(context.policies.profiles.values())
        owner = context.policies.pricing_owner()
        pricing = owner.profile.spec.pricing if owner else None
        known = context.prices.price_list

        def plan() -> tuple[Plan, Sequence[NodeGroup]]:
            cluster = copy()
            nodes = list(cluster.nodes.values())
            with_devices = [with_device_capacity(node, cluster) for node in nodes]
            # As a command prices them. The annotations may lag behind the sources.
            priced = price_nodes(with_devices, pricing=pricing, read=prices or known.sources)
            price_list = known
            if flags or not priced.estimated:  # Estimates evict pods only for someone who has asked.
                price_list = priced.price_list
                for node, annotated in zip(nodes, priced.nodes, strict=True):
                    if annotated.annotations != node.annotations:
                        cluster.put_node(dataclasses.replace(annotated, capacity=node.capacity))
            own = dataclasses.replace(settings, profiles={name: each.anew() for name, each in profiles.items()})
            groups = node_groups(cluster, price_list, all_profiles)
            made = planner.plan(cluster, groups, own)
            if flags and priced.estimated:
                made.notes.append("No node has a price, so these are estimates from OpenCost's default rates.")
            return made, groups

        made, groups = await asyncio.to_thread(plan)
        # Read again, since someone may have cleared it meanwhile.
        memory = (await self.memory.load()).model_copy(update={"history": made.history})
        await self.memory.save(memory)
        return Planned(made, dataclasses.replace(settings, memory=memory), groups)

    def new_record(self, say: Callable[[str], object]) -> Record:
        return Record(self._context.outbox, say, self.memory.save)

    async def carry_out(self, planned: Planned, record: Record) -> Run:
        context = self._context
        run = Run(context.client, context.cluster, planned.settings, record, context.settings.namespace, Clock())
        run.groups = planned.groups

        def follow_edits() -> None:
            run.halt = run.halt or _halt_for_edits(planned.settings.profiles, context.policies.profiles)

        follow_edits()
        context.policies.listeners.append(follow_edits)
        try:
            await execute(planned.plan, run)
        finally:
            context.policies.listeners.remove(follow_edits)
            context.activity.note(REBALANCE)
            if planned.plan.commands or planned.plan.closed:
                self._has_run = True
                self._untidy.set()
            if record.evictions:
                history = planned.plan.history.after(record.evictions)
                await self.memory.save(record.memory.model_copy(update={"history": history}))
        return run

    async def _clean_up(self) -> None:
        context = self._context
        namespace = context.settings.namespace
        try:
            if self._has_run or shows_leftovers(context.cluster):
                await clean_up(context.client, context.cluster, namespace, log.warning)
            else:  # A new leader's view is current, which spares a list of all pods. It lacks only pending ones.
                await clean_up_launches(context.client, namespace, log.warning)
        except BursarError as error:
            log.warning("Cannot clean up after a rebalance: %s", error)
        else:
            self._untidy.clear()


def explained(error: Exception) -> str:
    """A fault in one run must not end the others, nor be tried again at once."""
    if isinstance(error, BursarError):
        return str(error)
    log.error("A rebalance has failed", exc_info=error)
    return f"a fault in bursar, which its log has in full: {error!r}"


def _halt_for_edits(planned_for: Mapping[str, Profile], current: Mapping[str, Profile]) -> Halt | None:
    """The moves under way are seen to their end."""
    for name, old in planned_for.items():
        new = current.get(name)
        if new and _is_paused(new) and not _is_paused(old):
            return Halt(PAUSED, f"the policy {new.name} has paused rebalancing")
        is_turned_off = new is None or (old.spec.rebalance and not new.spec.rebalance)
        if is_turned_off or _rules(new or old) != _rules(old):
            return Halt(EDITED, f"the policy {old.name} has changed its spec.rebalance since the plan was made")
    return None


def _is_paused(profile: Profile) -> bool:
    return bool(profile.spec.rebalance and profile.spec.rebalance.paused)


def _rules(profile: Profile) -> Json:
    return (profile.spec.rebalance or Rebalance(interval="1h")).model_dump(exclude=_NO_BEARING_ON_A_PLAN)
