"""Removes what a run that was killed, or that lost the API server, has left behind."""

from collections.abc import Callable

from bursar._kube.client import Client
from bursar._kube.resources import NODES
from bursar._rebalance.api import all_of, edit
from bursar._rebalance.clock import Clock
from bursar._rebalance.launching.claims import Claims
from bursar._rebalance.launching.placeholders import Placeholders
from bursar._rebalance.launching.request import LAUNCH_LABEL, Requests, is_request
from bursar._rebalance.release import is_released, put_back, released_pods
from bursar._rebalance.taints import has_run_taints, patch_for
from bursar.framework import Cluster, Json

Say = Callable[[str], object]


def shows_leftovers(cluster: Cluster) -> bool:
    """While no run is active. A write whose answer was lost may land after the clean-up that followed it."""
    return (
        any(map(has_run_taints, cluster.nodes.values()))
        or any(map(is_request, cluster.objects["NodeClaim"].values()))
        or any(is_released(pod) or LAUNCH_LABEL in pod.labels for pod in cluster.pods.values())
    )


async def clean_up(client: Client, cluster: Cluster, namespace: str, say: Say) -> None:
    """Call it only while no run is active. Raises BursarError for what it could not remove, after trying the rest."""
    try:
        await all_of([_put_pods_back(client, say), _untaint_nodes(client, cluster, say)])
    finally:  # Last, since it taints a node that it gives up.
        await clean_up_launches(client, namespace, say)


async def clean_up_launches(client: Client, namespace: str, say: Say) -> None:
    async def clean(requests: Requests, name: str) -> None:
        await requests.clean_up(name)
        say(f"Cleaned up the launch {name}, which a rebalance had left unfinished")

    for requests in (Placeholders(client, Clock(), Cluster(), namespace), Claims(client, Clock())):
        await all_of([clean(requests, name) for name in await requests.names()])


async def _put_pods_back(client: Client, say: Say) -> None:
    async def put(meta: Json) -> None:
        if await put_back(client, meta["name"], meta["namespace"]):
            say(f"Put {meta['namespace']}/{meta['name']} back in its ReplicaSet, after an unfinished move")

    await all_of([put(raw["metadata"]) async for raw in released_pods(client)])


async def _untaint_nodes(client: Client, cluster: Cluster, say: Say) -> None:
    async def untaint(name: str) -> None:
        if await edit(client, NODES, name, "", lambda raw: patch_for(raw, set())):
            say(f"Removed the taint and annotations that a rebalance had left on {name}")

    await all_of(untaint(name) for name, node in cluster.nodes.items() if has_run_taints(node))
