"""Removes what a run has left behind."""

from collections.abc import Callable

from bursar._kube.client import Client
from bursar._rebalance.launching.launcher import settle_leftovers
from bursar._rebalance.marks import remove_leftovers
from bursar.framework import Cluster


async def clean_up(client: Client, cluster: Cluster, namespace: str, say: Callable[[str], object]) -> None:
    """Call it only while no run is active. Raises BursarError if something could not be removed."""
    await remove_leftovers(client, say)
    await settle_leftovers(client, namespace, say)
