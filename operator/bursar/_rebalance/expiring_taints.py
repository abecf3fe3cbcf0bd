"""The taints that outlast a run: on nodes that are emptied, and on those that are closed. Each has an expiry."""

import math
from collections.abc import Collection

from bursar._cluster.disruption import CLOSED, EMPTIED, EMPTIED_UNTIL
from bursar._kube.client import Client
from bursar._kube.objects import rfc3339
from bursar._kube.resources import NODES
from bursar._rebalance.api import edit
from bursar._rebalance.taints import with_taint
from bursar.framework import Cluster, Json, Node, Taint, timestamp

_SAVING = "bursar.dev/emptied-saving"
"""The node's share of its command's saving by the hour, which counts once the node is gone."""


async def taint_emptied(client: Client, name: str, until: float, saving: float) -> None:
    await edit(client, NODES, name, "", lambda raw: _patch(raw, EMPTIED, until, saving))


async def untaint_emptied(client: Client, name: str) -> None:
    await edit(client, NODES, name, "", lambda raw: _patch(raw, EMPTIED, None))


async def close_only(client: Client, cluster: Cluster, names: Collection[str], now: float, lifetime: float) -> None:
    """Leaves these nodes closed, and no others."""
    for name, node in list(cluster.nodes.items()):
        if name not in names and CLOSED in node.taints:
            await edit(client, NODES, name, "", lambda raw: _patch(raw, CLOSED, None))
        elif name in names and (CLOSED not in node.taints or _expiry(node, CLOSED) < now + lifetime / 2):
            await edit(client, NODES, name, "", lambda raw: _patch(raw, CLOSED, now + lifetime))


def has_expiring_taint(node: Node) -> bool:
    return EMPTIED in node.taints or CLOSED in node.taints


async def remove_expired(client: Client, node: Node, now: float) -> Taint | None:
    """Returns the taint that it has removed, if one was due."""

    def due(node: Node) -> Taint | None:
        return next((each for each in (EMPTIED, CLOSED) if each in node.taints and _expiry(node, each) <= now), None)

    def patch_for(raw: Json) -> Json | None:
        return _patch(raw, taint, None) if taint and due(Node.parse(raw)) == taint else None

    taint = due(node)
    return taint if taint and await edit(client, NODES, node.name, "", patch_for) else None


def saving_of(node: Node) -> float:
    try:
        saving = float(node.annotations.get(_SAVING, 0))
    except ValueError:
        return 0
    return saving if 0 < saving < math.inf else 0


def _expiry(node: Node, taint: Taint) -> float:
    try:
        return timestamp(node.annotations.get(f"{taint.key}-until"))
    except ValueError:
        return 0


def _patch(raw: Json, taint: Taint, until: float | None, saving: float = 0) -> Json:
    annotations = {f"{taint.key}-until": rfc3339(until) if until else None}
    if taint == EMPTIED:
        if not until:
            del annotations[EMPTIED_UNTIL]  # It stays, so that the node counts as extra spending while it is empty.
        annotations[_SAVING] = f"{saving:.6g}" if until else None
    taints = with_taint(raw, taint.key, taint if until else None)
    return {"metadata": {"annotations": annotations}, "spec": {"taints": taints}}
