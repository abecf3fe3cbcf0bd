"""Who leads, as seen from outside."""

import asyncio
import time
from typing import NamedTuple

from bursar._api.installation import LISTENERS_ANNOTATION, VERSION_ANNOTATION
from bursar._cluster.pod import timestamp
from bursar._kube.client import Client
from bursar._kube.resources import LEADER_LEASE, LEADER_NAMESPACE, LEASES

# A leader renews every 2 s. A date that is older than that, but not by much, may only come from another clock.
_FRESH_SECONDS, _MOST_SKEW_SECONDS = 3, 600


class Leader(NamedTuple):
    identity: str
    version: str | None
    """None for a release that does not say."""
    since: float
    listeners: list[str]


async def read_leader(client: Client) -> Leader | None:
    lease = await client.find(LEASES, LEADER_LEASE, LEADER_NAMESPACE)
    if not lease or not lease["spec"].get("holderIdentity"):
        return None
    age = abs(time.time() - timestamp(lease["spec"].get("renewTime")))
    if age > _MOST_SKEW_SECONDS:
        return None
    if age > _FRESH_SECONDS:
        await asyncio.sleep(_FRESH_SECONDS)
        earlier, lease = lease, await client.find(LEASES, LEADER_LEASE, LEADER_NAMESPACE)
        if not lease or lease["spec"] == earlier["spec"] or not lease["spec"].get("holderIdentity"):
            return None
    about = lease["metadata"].get("annotations") or {}
    listeners = [name for name in about.get(LISTENERS_ANNOTATION, "").split(",") if name]
    since = timestamp(lease["spec"].get("acquireTime"))
    return Leader(lease["spec"]["holderIdentity"], about.get(VERSION_ANNOTATION), since, listeners)
