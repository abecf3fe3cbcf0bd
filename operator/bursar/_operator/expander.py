"""Serves the expander from this replica's view, whether or not it leads."""

import asyncio
from collections.abc import Callable

from bursar._api.installation import AUTHORITY, EXPANDER, TRUSTED_AUTHORITY
from bursar._kube.client import Client
from bursar._nodegroups.growth import Growth
from bursar._operator.context import Context
from bursar._servers.expander.choice import Choice, choose
from bursar._servers.expander.server import ExpanderServer
from bursar._servers.expander.wire import Request


async def serve(
    address: tuple[str, int], context: Context, unfenced: Client, why_stale: Callable[[], list[str]]
) -> None:
    growth = Growth()

    def choice(request: Request) -> Choice:
        context.activity.note(EXPANDER)
        context.activity.record(TRUSTED_AUTHORITY, server.authority)
        if reasons := why_stale():
            return Choice([offer.group for offer in request.offers], "unchanged", "; ".join(reasons))
        groups = context.node_groups.current(request.templates)
        backoffs = context.interruptions.backoffs
        return choose(request.offers, groups, context.cluster, context.policies.profiles, growth, backoffs)

    server = ExpanderServer(address, context.certificates, choice)
    await asyncio.gather(
        server.run(lambda: context.activity.record(AUTHORITY, server.authority)),
        context.node_groups.follow(unfenced),
        context.interruptions.follow(),
    )
