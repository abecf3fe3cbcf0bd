"""Says in the status of the policy that owns pricing which prices wait to be confirmed.

Nothing depends on it: the planner and the expander judge the prices themselves, each time.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from bursar._nodegroups.discovery.groups import node_groups
from bursar._operator.context import Context
from bursar._pricing.suspects import Suspects
from bursar.framework import Cluster

log = logging.getLogger("bursar")

CONDITION = "PricesPlausible"

_SHORTEST_PAUSE_SECONDS = 1
# So that on a large cluster the reviews take a fiftieth of the time.
_PAUSE_FACTOR = 50


async def run(context: Context) -> None:
    changed = asyncio.Event()

    def note_change(*_: object) -> None:
        changed.set()

    context.prices.listeners.append(note_change)
    context.informers.node_listeners.append(note_change)
    try:
        await _keep_condition(context, changed)
    finally:
        context.prices.listeners.remove(note_change)
        context.informers.node_listeners.remove(note_change)


async def _keep_condition(context: Context, changed: asyncio.Event) -> None:
    policies = context.policies
    written_to = None
    last_message = ""
    while True:
        changed.clear()
        seconds = 0.0
        owner = policies.pricing_owner()
        if written_to and (owner is None or owner.name != written_to):
            policies.clear_condition(written_to, CONDITION)
        if owner and owner.name != written_to:
            policies.resume_conditions(owner.name, CONDITION)
        written_to = owner.name if owner else None
        # Until the sources have answered, a new leader would take back what the last one said.
        if owner and all(feed.tried for feed in context.prices.feeds.values()):
            await context.node_groups.refresh()
            message, seconds = await asyncio.to_thread(_reviewer(context))
            reason = "Unconfirmed" if message else "Plausible"
            policies.set_condition(owner.name, CONDITION, not message, reason, message or "No price is in doubt.")
            if message and message != last_message:
                log.warning("Prices are in doubt: %s", message)
            last_message = message
        await asyncio.sleep(max(_SHORTEST_PAUSE_SECONDS, _PAUSE_FACTOR * seconds))
        await changed.wait()


def _reviewer(context: Context) -> Callable[[], tuple[str, float]]:
    """For another thread. It copies no pods, which are many and say nothing of prices."""
    nodes = list(context.cluster.nodes.values())
    objects = {kind: dict(each) for kind, each in context.cluster.objects.items()}
    price_list = context.prices.price_list
    profiles = list(context.policies.profiles.values())

    def review() -> tuple[str, float]:
        """The warning, if there is one, and the seconds of work."""
        started = time.thread_time()
        cluster = Cluster()
        cluster.objects.update(objects)
        for node in nodes:
            cluster.put_node(node)
        suspects = Suspects(cluster, (group.template for group in node_groups(cluster, price_list, profiles)))
        return "".join(suspects.notes()), time.thread_time() - started

    return review
