"""Compares the bill that followed each launch with the planned one. If they keep differing, launches stop."""

import math
from collections.abc import Sequence

from bursar._api.base import seconds
from bursar._api.memory import Purchase
from bursar._cluster.disruption import evictable_pods
from bursar._consolidation.plan import Command, Launch
from bursar._rebalance.run import Run
from bursar.framework import Cluster

_MOST_PURCHASES = 200
# A bill is wrong once it has lost this share of the planned saving, and is this much above the new nodes' price.
_SHARE_OF_SAVING = 0.5
_SHARE_OF_PRICE = 0.1


async def note_purchase(run: Run, command: Command, came: Sequence[Launch]) -> None:
    """`came` are the nodes by their real names, each with the group that it came from."""
    linger = max(launch.group.linger_seconds for launch in came)
    purchase = Purchase(
        due=run.clock.now() + max(seconds(run.settings.limits.keep_empty_for), 2 * linger),
        launched=tuple(launch.name for launch in came),
        emptied=tuple(node.name for node in command.emptied),
        price=math.fsum(launch.group.price for launch in came),
        saving=command.saving,
    )
    await run.failures.update(purchases=(*run.record.memory.purchases, purchase)[-_MOST_PURCHASES:])


async def compare_bills(run: Run) -> None:
    cluster = run.cluster
    waiting = []
    for purchase in run.record.memory.purchases:
        staying = [name for name in purchase.emptied if name in cluster.nodes]
        if staying and run.clock.now() < purchase.due:
            waiting.append(purchase)
        elif any(evictable_pods(name, cluster) for name in staying):
            continue  # New pods have needed the node, which says nothing about the plan.
        elif reason := _why_wrong(purchase, staying, cluster):
            run.record.say(f"The bill is not as planned: {reason}")
            await run.failures.count("launches", reason)
        else:
            await run.failures.reset("launches")
    await run.failures.update(purchases=tuple(waiting))


def _why_wrong(purchase: Purchase, staying: Sequence[str], cluster: Cluster) -> str:
    nodes = [cluster.nodes[name] for name in (*purchase.launched, *staying) if name in cluster.nodes]
    # At list prices, since the rest of the bill, and so what commitments cover, has changed meanwhile.
    paid = math.fsum(node.price for node in nodes if not math.isnan(node.price))
    allowed = max(_SHARE_OF_SAVING * math.fabs(purchase.saving), _SHARE_OF_PRICE * purchase.price)
    if paid - purchase.price <= allowed:
        return ""
    reason = f"launching {', '.join(purchase.launched)} has left {paid:.4g} an hour to pay, not {purchase.price:.4g}"
    return f"{reason}, since no autoscaler has removed {', '.join(staying)}" if staying else reason
