"""Reading and setting prices from the command line."""

import asyncio
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from bursar._api.pricing import MOST_CONFIRMED, ConfirmedPrice
from bursar._cluster.node import USER_PRICE_ANNOTATIONS, Node
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client, with_client
from bursar._kube.resources import NODES, POLICIES
from bursar._pricing.money import format_price

_AT_ONCE = 16
_MOST_FAILURES = 10


def list_nodes(kubeconfig: str | None, context: str | None) -> list[Node]:
    async def fetch(client: Client) -> list[Node]:
        return [Node.parse(raw) async for raw in client.items(NODES)]

    return sorted(with_client(kubeconfig, context, fetch), key=lambda node: node.name)


def override_prices(prices: Mapping[str, float], kubeconfig: str | None, context: str | None) -> None:
    """A node that fails does not stop the others."""
    waiting, failures = list(prices), []

    async def work_off(client: Client) -> None:
        while waiting:
            name = waiting.pop()
            patch = {"metadata": {"annotations": {USER_PRICE_ANNOTATIONS[0]: format_price(prices[name])}}}
            try:
                await client.patch(NODES.path(quote(name, safe="")), patch)
            except ApiError as error:
                failures.append(str(error))

    with_client(kubeconfig, context, lambda client: asyncio.gather(*(work_off(client) for _ in range(_AT_ONCE))))
    if failures:
        causes = "\n".join(list(dict.fromkeys(failures))[:_MOST_FAILURES])
        raise BursarError(causes if len(prices) == 1 else f"{len(failures)} of {len(prices)} were not set:\n{causes}")


def confirm_prices(policy: str, prices: Sequence[ConfirmedPrice], kubeconfig: str | None, context: str | None) -> None:
    """Adds them to the policy's `pricing.confirmed`."""

    async def add(client: Client) -> None:
        spec = (await client.get(POLICIES, policy)).get("spec") or {}
        confirmed = [*((spec.get("pricing") or {}).get("confirmed") or ()), *(each.model_dump() for each in prices)]
        if len(confirmed) > MOST_CONFIRMED:
            raise BursarError(f"a policy takes {MOST_CONFIRMED} confirmed prices; remove old ones from {policy}")
        await client.patch(POLICIES.path(policy), {"spec": {"pricing": {"confirmed": confirmed}}})

    with_client(kubeconfig, context, add)
