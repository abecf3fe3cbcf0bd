"""The Lease that a run holds while it launches nodes. It also remembers which groups rest after a failed launch.

Requests that exist while nobody renews the Lease were left by a run that was killed.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

import msgspec

from bursar._kube.client import ApiError, Client
from bursar._kube.objects import rfc3339
from bursar._kube.resources import LEASES
from bursar._rebalance.marks import BEAT_SECONDS, STALE_SECONDS
from bursar._rebalance.permission import Halt
from bursar.framework import Json

_NAME = "bursar-launches"
_RESTING = "bursar.dev/resting-groups"


class LaunchLease:
    def __init__(self, client: Client, namespace: str, holder: str = "") -> None:
        self._client, self._namespace, self._holder = client, namespace, holder
        self._path = LEASES.path(_NAME, namespace)
        self._turn = asyncio.Lock()
        self.lost = False

    async def resting(self) -> dict[str, str]:
        """Until when each group rests. Nothing is known to someone who may not read the Lease."""
        try:
            return _resting(await self._read())
        except ApiError as error:
            if error.status != 403:
                raise
            return {}

    async def rest(self, group: str, seconds: float) -> None:
        async with self._turn:
            text = msgspec.json.encode(_resting(await self._read()) | {group: rfc3339(time.time() + seconds)}).decode()
            await self._client.patch(self._path, {"metadata": {"annotations": {_RESTING: text}}})

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Raises Halt if another run holds it."""
        found = await self._read()
        deadline = time.monotonic() + STALE_SECONDS
        while _holder(found) and time.monotonic() < deadline:
            await asyncio.sleep(BEAT_SECONDS / 2)
            before, found = found, await self._read()
            if _holder(found) and found != before:
                raise Halt("Busy", "another rebalance is launching nodes; try again when it has finished")
        await self._write(found, self._holder)
        renewing = asyncio.create_task(self._keep_renewing())
        try:
            yield
        finally:
            renewing.cancel()
            with contextlib.suppress(ApiError):  # It then runs out.
                await self._renew("")

    async def _keep_renewing(self) -> None:
        while not self.lost:
            await asyncio.sleep(BEAT_SECONDS)
            with contextlib.suppress(ApiError):
                await self._renew(self._holder)

    async def _renew(self, holder: str) -> None:
        async with self._turn:
            found = await self._read()
            self.lost = _holder(found) != self._holder
            if not self.lost:
                await self._write(found, holder)

    async def _read(self) -> Json:
        return await self._client.find(LEASES, _NAME, self._namespace) or {}

    async def _write(self, found: Json, holder: str) -> None:
        spec = {"holderIdentity": holder, "leaseDurationSeconds": STALE_SECONDS, "renewTime": rfc3339(micro=True)}
        if found:
            version = {"resourceVersion": found["metadata"]["resourceVersion"]}
            await self._client.patch(self._path, {"metadata": version, "spec": spec})
        else:
            body = {"metadata": {"name": _NAME}, "spec": spec}
            await self._client.request("POST", LEASES.path(namespace=self._namespace), body)


def _holder(lease: Json) -> str:
    return str(lease.get("spec", {}).get("holderIdentity") or "")


def _resting(lease: Json) -> dict[str, str]:
    text = (lease.get("metadata", {}).get("annotations") or {}).get(_RESTING, "{}")
    try:
        return {
            name: until for name, until in msgspec.json.decode(text, type=dict[str, str]).items() if until > rfc3339()
        }
    except msgspec.DecodeError:
        return {}
