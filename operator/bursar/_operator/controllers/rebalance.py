"""Rebalances for the policies that ask for it, and removes the marks that a killed run has left on nodes."""

import asyncio
import logging

from bursar._api.base import seconds
from bursar._api.rebalance import Rebalance
from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._kube.client import ApiError
from bursar._operator.context import Context
from bursar._rebalance.display import summary
from bursar._rebalance.marks import BusyError, heartbeat_of, remove_if_stale
from bursar._rebalance.plan import Plan
from bursar._rebalance.planner import plan_rebalance
from bursar._rebalance.run import Run
from bursar.framework import Cluster

log = logging.getLogger("bursar")

_CONDITION = "Rebalanced"
_SWEEP_SECONDS = 2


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
    unchecked = set(context.cluster.nodes)
    context.informers.node_listeners.append(unchecked.add)
    try:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            while unchecked:
                node = context.cluster.nodes.get(unchecked.pop())
                if node and (heartbeat := heartbeat_of(node)) is not None:
                    try:
                        if await remove_if_stale(context.client, node.name, heartbeat):
                            log.warning("Removed the taint that a rebalance had left on %s", node.name)
                    except ApiError as error:
                        log.warning("Cannot check the rebalance taint on %s: %s", node.name, error)
                        unchecked.add(node.name)
                        break
    finally:
        context.informers.node_listeners.remove(unchecked.add)


async def _repeat(context: Context, profile: Profile, settings: Rebalance, one_at_a_time: asyncio.Lock) -> None:
    """A policy moves its own pods alone."""
    while not (task := asyncio.current_task()) or not task.cancelling():  # A failed clean-up hides a cancellation.
        await asyncio.sleep(seconds(settings.interval))
        profiles = {profile.scheduler_name: profile}
        run = Run(context.client, context.cluster, profiles, seconds(settings.timeout), log.info)
        try:
            async with one_at_a_time:
                if marked := [name for name, node in context.cluster.nodes.items() if heartbeat_of(node) is not None]:
                    raise BusyError(marked[0])
                await run.carry_out(await _plan(context.cluster, profile, settings))
        except BursarError as error:
            log.warning("The rebalance of %s stopped: %s", profile.name, error)
            context.policies.set_condition(profile.name, _CONDITION, False, "Stopped", str(error))
        else:
            reason = "Emptied" if run.done.steps else "NothingToMove"
            message = f"Emptied {summary(run.done)}" if run.done.steps else ""
            context.policies.set_condition(profile.name, _CONDITION, True, reason, message)


async def _plan(live: Cluster, profile: Profile, settings: Rebalance) -> Plan:
    """In a thread, with a cluster and plugins of its own, so that scheduling goes on meanwhile."""
    copy = live.copier()
    return await asyncio.to_thread(lambda: plan_rebalance(copy(), {profile.scheduler_name: profile.anew()}, settings))
