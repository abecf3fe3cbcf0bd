"""Rebalances at an interval, for the policies that ask for it."""

import asyncio
import logging

from bursar._api.base import seconds
from bursar._api.installation import REBALANCE
from bursar._api.rebalance import Rebalance
from bursar._consolidation.old_replacement.history import History
from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._kube.objects import rfc3339
from bursar._kube.resources import POLICIES
from bursar._nodegroups.discovery.groups import node_groups
from bursar._operator.context import Context
from bursar._rebalance.display import summary
from bursar._rebalance.launching.launcher import carry_out, settle_leftovers
from bursar._rebalance.launching.lease import LaunchLease
from bursar._rebalance.marks import BusyError, heartbeat_of
from bursar._rebalance.permission import Halt, Permission
from bursar._rebalance.plan import Plan
from bursar._rebalance.planning import make_plan
from bursar._rebalance.record import Record
from bursar._rebalance.run import Run
from bursar.framework import Json

log = logging.getLogger("bursar")

_CONDITION = "Rebalanced"
_WINDOW_POLL_SECONDS = 30
_MOST_SHOWN = 50


async def run(context: Context) -> None:
    changed, one_at_a_time = asyncio.Event(), asyncio.Lock()
    running: dict[str, tuple[Profile, asyncio.Task[None]]] = {}
    context.policies.listeners.append(changed.set)
    try:
        async with asyncio.TaskGroup() as tasks:
            while True:
                changed.clear()
                profiles = {name: policy.profile for name, policy in context.policies.applied.items()}
                for name in [name for name, (profile, _) in running.items() if profiles.get(name) is not profile]:
                    running.pop(name)[1].cancel()
                    context.policies.clear_condition(name, _CONDITION)
                for name, profile in profiles.items():
                    if name not in running and (settings := profile.spec.rebalance):
                        rebalancer = _Rebalancer(context, profile, settings)
                        running[name] = profile, tasks.create_task(rebalancer.repeat(one_at_a_time))
                await changed.wait()
    finally:
        context.policies.listeners.remove(changed.set)


class _Rebalancer:
    """A policy moves its own pods alone."""

    def __init__(self, context: Context, profile: Profile, settings: Rebalance) -> None:
        self._context, self._profile, self._settings = context, profile, settings
        self._history = History()

    async def repeat(self, one_at_a_time: asyncio.Lock) -> None:
        settings, name, interval = self._settings, self._profile.name, seconds(self._settings.interval)
        pause = 0 if settings.plan_only or settings.paused else interval
        while not (task := asyncio.current_task()) or not task.cancelling():  # A failed clean-up hides a cancellation.
            await asyncio.sleep(pause)
            pause = interval
            try:
                async with one_at_a_time:
                    reason, message = await (self._plan_only() if settings.plan_only else self._run())
                self._context.policies.set_condition(name, _CONDITION, True, reason, message)
            except BursarError as error:
                reason = error.reason if isinstance(error, Halt) else "Stopped"
                if reason == "Stopped":
                    log.warning("The rebalance of %s stopped: %s", name, error)
                if reason == "OutsideWindow":  # A long interval could otherwise miss every window.
                    pause = min(interval, _WINDOW_POLL_SECONDS)
                self._context.policies.set_condition(name, _CONDITION, False, reason, str(error))

    async def _plan_only(self) -> tuple[str, str]:
        plan = await self._plan(self._settings)
        shown = {key: each[:_MOST_SHOWN] if isinstance(each, list) else each for key, each in plan.as_json().items()}
        await self._write_plan({"onceHandedOver": None, **shown, "time": rfc3339()})
        return "Planned", _with_notes(f"Could empty {summary(plan)}" if plan.steps else "Nothing to move", plan)

    async def _run(self) -> tuple[str, str]:
        """Returns the reason and the message of the policy's condition."""
        context, profile, namespace = self._context, self._profile, self._context.settings.namespace
        permission, record = Permission(context.client), Record(context.outbox, log.info)
        limits = await permission.narrowed(self._settings, profile)
        if marked := [name for name, node in context.cluster.nodes.items() if heartbeat_of(node) is not None]:
            raise BusyError(marked[0])
        if limits.replace:
            await settle_leftovers(context.client, namespace, log.warning)
        await self._write_plan(None)
        plan = await self._plan(limits)
        run = Run(context.client, context.cluster, {profile.scheduler_name: profile}, limits, permission, record)
        await carry_out(plan, run, namespace)
        self._history.note_evictions(record.evictions)
        context.activity.note(REBALANCE)
        if run.problem:
            raise run.halt if run.halt and not record.failures else BursarError(run.problem)
        if record.steps.steps:
            return "Emptied", _with_notes(f"Emptied {summary(record.steps)}", plan)
        if plan.limited and limits.max_moves < self._settings.max_moves:
            return "HourlyLimit", f"maxDisruptionsPerHour leaves {limits.max_moves} move(s), too few to empty a node"
        if outlook := plan.once_handed_over:
            return "NothingToMove", f"Once all pods are bursar's, a rebalance could empty {summary(outlook)}"
        left = "; ".join(f"Left {node}: {why}" for node, why in list(record.steps.kept.items())[:3])
        return "NothingToMove", _with_notes(left, plan)

    async def _write_plan(self, plan: Json | None) -> None:
        path = POLICIES.path(self._profile.name, subresource="status")
        await self._context.client.patch(path, {"status": {"rebalance": {"plan": plan}}})

    async def _plan(self, limits: Rebalance) -> Plan:
        """In a thread, with a cluster and plugins of its own, so that scheduling goes on meanwhile."""
        context = self._context
        await context.node_groups.refresh()
        resting = await LaunchLease(context.client, context.settings.namespace).resting() if limits.replace else {}
        copy, price_list, profiles = context.cluster.copier(), context.prices.price_list, context.policies.profiles

        def plan() -> Plan:
            cluster, own = copy(), self._profile.anew()
            groups = node_groups(cluster, price_list, profiles.values())
            return make_plan(cluster, {own.scheduler_name: own}, own, limits, groups, resting, self._history)

        return await asyncio.to_thread(plan)


def _with_notes(message: str, plan: Plan) -> str:
    return ". ".join(filter(None, (message, " ".join(plan.notes))))
