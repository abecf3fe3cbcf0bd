"""Rebalances for the policies that ask for it, and removes the marks that a killed run has left on nodes."""

import asyncio
import logging
from functools import partial

from bursar._api.base import seconds
from bursar._api.rebalance import Rebalance
from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._kube.client import ApiError
from bursar._kube.objects import rfc3339
from bursar._kube.resources import POLICIES
from bursar._operator.context import Context
from bursar._rebalance.display import summary
from bursar._rebalance.marks import BusyError, heartbeat_of, is_emptied, remove_if_stale, reopen_if_due
from bursar._rebalance.permission import Halt, Permission
from bursar._rebalance.plan import Plan
from bursar._rebalance.planner import plan_with_outlook
from bursar._rebalance.record import Record
from bursar._rebalance.run import Run
from bursar.framework import Cluster, Json, Node

log = logging.getLogger("bursar")

_CONDITION = "Rebalanced"
_SWEEP_SECONDS = 2
_WINDOW_POLL_SECONDS = 30
_MOST_SHOWN = 50


async def run(context: Context) -> None:
    changed, one_at_a_time = asyncio.Event(), asyncio.Lock()
    running: dict[str, tuple[Profile, asyncio.Task[None]]] = {}
    context.policies.listeners.append(changed.set)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_remove_stale_marks(context))
            while True:
                changed.clear()
                profiles = {name: policy.profile for name, policy in context.policies.applied.items()}
                for name in [name for name, (profile, _) in running.items() if profiles.get(name) is not profile]:
                    running.pop(name)[1].cancel()
                    context.policies.clear_condition(name, _CONDITION)
                for name, profile in profiles.items():
                    if name not in running and (settings := profile.spec.rebalance):
                        running[name] = profile, tasks.create_task(_repeat(context, profile, settings, one_at_a_time))
                await changed.wait()
    finally:
        context.policies.listeners.remove(changed.set)


async def _remove_stale_marks(context: Context) -> None:
    """Those of a run that was killed, and those of emptied nodes that no autoscaler has come for."""
    unchecked = set(context.cluster.nodes)

    async def check(node: Node) -> None:
        try:
            if (heartbeat := heartbeat_of(node)) is not None:
                if await remove_if_stale(context.client, node.name, heartbeat):
                    log.warning("Removed the taint that a rebalance had left on %s", node.name)
            elif await reopen_if_due(context.client, node):
                log.info("No autoscaler has removed the emptied node %s, so it is open to pods again", node.name)
            else:
                unchecked.add(node.name)
        except ApiError as error:
            log.warning("Cannot check the rebalance taint on %s: %s", node.name, error)
            unchecked.add(node.name)

    context.informers.node_listeners.append(unchecked.add)
    try:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            nodes = [context.cluster.nodes[name] for name in unchecked if name in context.cluster.nodes]
            unchecked.clear()
            await asyncio.gather(*(check(node) for node in nodes if heartbeat_of(node) is not None or is_emptied(node)))
    finally:
        context.informers.node_listeners.remove(unchecked.add)


async def _repeat(context: Context, profile: Profile, settings: Rebalance, one_at_a_time: asyncio.Lock) -> None:
    """A policy moves its own pods alone."""
    interval, set_condition = (
        seconds(settings.interval),
        partial(context.policies.set_condition, profile.name, _CONDITION),
    )
    pause = 0 if settings.plan_only or settings.paused else interval
    while True:
        await asyncio.sleep(pause)
        pause = interval
        try:
            async with one_at_a_time:
                set_condition(True, *await (_plan_only if settings.plan_only else _run)(context, profile, settings))
        except BursarError as error:
            reason = error.reason if isinstance(error, Halt) else "Stopped"
            if reason == "Stopped":
                log.warning("The rebalance of %s stopped: %s", profile.name, error)
            if reason == "OutsideWindow":  # A long interval could otherwise miss every window.
                pause = min(interval, _WINDOW_POLL_SECONDS)
            set_condition(False, reason, str(error))


async def _plan_only(context: Context, profile: Profile, settings: Rebalance) -> tuple[str, str]:
    plan = await _plan(context.cluster, profile, settings)
    shown = {key: value[:_MOST_SHOWN] if isinstance(value, list) else value for key, value in plan.as_json().items()}
    await _write_plan(context, profile, {"onceHandedOver": None, **shown, "time": rfc3339()})
    return "Planned", f"Could empty {summary(plan)}" if plan.steps else "Nothing to move"


async def _run(context: Context, profile: Profile, settings: Rebalance) -> tuple[str, str]:
    """Returns the reason and the message of the policy's condition."""
    permission, record = Permission(context.client), Record(context.outbox, log.info)
    limits = await permission.narrowed(settings, profile)
    if marked := [name for name, node in context.cluster.nodes.items() if heartbeat_of(node) is not None]:
        raise BusyError(marked[0])
    await _write_plan(context, profile, None)
    plan = await _plan(context.cluster, profile, limits)
    run = Run(context.client, context.cluster, {profile.scheduler_name: profile}, limits, permission, record)
    await run.empty(plan.steps)
    if run.problem:
        raise run.halt if run.halt and not record.failures else BursarError(run.problem)
    if record.done.steps:
        return "Emptied", f"Emptied {summary(record.done)}"
    if plan.limited and limits.max_moves < settings.max_moves:
        return "HourlyLimit", f"maxDisruptionsPerHour leaves {limits.max_moves} move(s), too few to empty a node"
    if plan.once_handed_over:
        return "NothingToMove", f"Once all pods are bursar's, a rebalance could empty {summary(plan.once_handed_over)}"
    return "NothingToMove", "; ".join(f"{node}: {why}" for node, why in list(record.done.kept.items())[:3])


async def _write_plan(context: Context, profile: Profile, plan: Json | None) -> None:
    await context.client.patch(
        POLICIES.path(profile.name, subresource="status"), {"status": {"rebalance": {"plan": plan}}}
    )


async def _plan(live: Cluster, profile: Profile, settings: Rebalance) -> Plan:
    """In a thread, with a cluster and plugins of its own, so that scheduling goes on meanwhile."""
    copy = live.copier()

    def plan() -> Plan:
        own = profile.anew()
        return plan_with_outlook(copy(), {own.scheduler_name: own}, own, settings)

    return await asyncio.to_thread(plan)
