"""Removes what a rebalance has left behind: the marks and launches of a killed run, and marks that have run out."""

import asyncio
import logging

from bursar._errors import BursarError
from bursar._kube.client import ApiError
from bursar._kube.informer import Informer
from bursar._kube.objects import object_key
from bursar._kube.resources import PODS
from bursar._operator.context import Context
from bursar._rebalance.launching.launcher import settle_leftovers
from bursar._rebalance.launching.request import is_request
from bursar._rebalance.marks import heartbeat_of, is_emptied, remove_if_stale, reopen_if_due
from bursar._rebalance.permission import Halt
from bursar.framework import Json, Node

log = logging.getLogger("bursar")

_SWEEP_SECONDS, _RETRY_SECONDS = 2, 60


async def run(context: Context) -> None:
    placeholders: set[str] = set()

    def note(raw: Json) -> None:
        (placeholders.add if is_request(raw) else placeholders.discard)(object_key(raw))

    own_pods = Informer(context.client, PODS, note, placeholders.discard, namespace=context.settings.namespace)
    own_pods.from_cache = True
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(own_pods.run())
        tasks.create_task(_sweep_launches(context, placeholders))
        await _sweep_marks(context)


async def _sweep_launches(context: Context, placeholders: set[str]) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        if placeholders or any(map(is_request, context.cluster.objects["NodeClaim"].values())):
            try:
                await settle_leftovers(context.client, context.settings.namespace, log.warning)
            except Halt:
                continue  # Their run is alive.
            except BursarError as error:
                log.warning("Cannot check the launches of a rebalance: %s", error)
                await asyncio.sleep(_RETRY_SECONDS if isinstance(error, ApiError) and error.status == 403 else 0)


async def _sweep_marks(context: Context) -> None:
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
