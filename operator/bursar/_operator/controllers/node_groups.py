"""Remembers the nodes that come, so that the next one of their group is not guessed at."""

import asyncio
import math
import time

from bursar._operator.context import Context
from bursar._operator.node_groups import REMEMBERED_FROM

# A node that came too small may be removed within a minute.
_LOOK_SECONDS = 5
_REFRESH_SECONDS = 60


async def run(context: Context) -> None:
    cluster = context.cluster
    refreshed = -math.inf
    last: object = None
    while True:
        if time.monotonic() > refreshed + _REFRESH_SECONDS:
            await context.node_groups.refresh()
            refreshed = time.monotonic()
            last = None
        seen = [dict(cluster.nodes), *(dict(cluster.objects[kind]) for kind in REMEMBERED_FROM)]
        has_autoscaler = cluster.objects["NodePool"] or cluster.objects["ConfigMap"]
        if has_autoscaler and seen != last:
            await context.node_groups.remember()
        last = seen
        await asyncio.sleep(_LOOK_SECONDS)
