"""Leader election by a Lease. Time is measured on this replica's clock alone, so clocks need not agree."""

import asyncio
import contextlib
import logging
import secrets
import socket
import sys
import time
from collections.abc import Mapping

from bursar._cluster.pod import timestamp
from bursar._cluster.types import Json
from bursar._kube.client import ApiError, Client
from bursar._kube.objects import rfc3339
from bursar._kube.resources import LEADER_LEASE, LEADER_NAMESPACE, LEASES

log = logging.getLogger("bursar")

_LEASE_SECONDS = 15
# Writes stop this long after the last renewal began, which leaves those under way time to end before a takeover.
_WRITE_SECONDS = 10
_RENEW_SECONDS = 2
_POLL_SECONDS = 0.5
_SILENT_SECONDS = 4
_HANDOVER = "bursar.dev/last-bind-version"


def _now() -> float:
    """A clock that goes on while a laptop sleeps."""
    if sys.platform == "win32":
        return time.monotonic()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Leader:
    def __init__(self, client: Client, annotations: Mapping[str, str] | None = None) -> None:
        self._client, self._annotations = client, annotations or {}
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._lease: Json | None = None
        self._unchanged_since = _now()
        self._renewed = self._saw_renewal = -float("inf")
        self._holding = self._seen_held = False
        self._last_error = ""

    def may_write(self) -> bool:
        return self._holding and _now() - self._renewed < _WRITE_SECONDS

    def someone_leads(self) -> bool:
        """Whether this replica does, or another has just renewed the Lease. It turns false long before a takeover."""
        is_another = self._holder() not in ("", self._identity)
        return self.may_write() or (is_another and _now() - self._saw_renewal < _SILENT_SECONDS)

    def seconds_to_act(self) -> float:
        """How long until another replica could be leading, less a margin."""
        return max(self._renewed + _LEASE_SECONDS - 1 - _now(), 0)

    async def look(self) -> None:
        """Notes when the Lease last changed, which is when its time began to run."""
        lease = await self._read()
        if lease != self._lease and (lease or not self._holder()):
            # A Lease that is seen for the first time may have been left behind, which only its own date can tell.
            renewed = timestamp((lease or {}).get("spec", {}).get("renewTime"))
            if self._lease or abs(time.time() - renewed) < _SILENT_SECONDS:
                self._saw_renewal = _now()
            self._lease, self._unchanged_since = lease, _now()
        elif lease is None and self._expired():  # Someone deleted the Lease, and its holder's time has now run out.
            self._lease = None
        self._seen_held |= bool(lease)

    async def acquire(self) -> int | None:
        """Returns the resourceVersion of the last leader's last bind, if it handed over in good order."""
        # Writes of this replica's own last term may still land, and it has given their room back.
        await asyncio.sleep(max(self._renewed + _LEASE_SECONDS - _now(), 0))
        announced = ""
        while True:
            try:
                await self.look()
                holder = self._holder()
                if holder in ("", self._identity) or self._expired():
                    handover = (self._lease or {}).get("metadata", {}).get("annotations", {}).get(_HANDOVER, "")
                    last_bind = int(handover) if handover.isdecimal() and not holder else None
                    nobody_led = not self._seen_held
                    await self._write(self._identity)
                    self._holding = self._seen_held = True
                    log.info("Leading, as %s", self._identity)
                    return 0 if nobody_led else last_bind
                if holder != announced:
                    log.info("Standing by while %s leads", announced := holder)
            except ApiError as error:
                self._complain(error)
            await asyncio.sleep(_POLL_SECONDS)

    async def hold(self) -> None:
        """Renews the Lease, and returns when the right to write has run out or the Lease is another's."""
        pause: float = _RENEW_SECONDS
        while self.may_write():
            await asyncio.sleep(pause)
            pause = _POLL_SECONDS
            try:
                if self.may_write() and await self._write_own(self._identity):
                    pause = _RENEW_SECONDS
            except ApiError as error:
                self._complain(error)
        why = "was not renewed in time" if self._holding else "is another's"
        self._holding = False
        log.warning("No longer leading: the Lease %s/%s %s", LEADER_NAMESPACE, LEADER_LEASE, why)

    async def release(self, last_bind_version: int | None) -> None:
        """Lets a standby take over at once. Nothing may be in flight."""
        if self.may_write():
            self._holding = False
            with contextlib.suppress(ApiError):
                await self._write_own("", "" if last_bind_version is None else str(last_bind_version))

    async def _write_own(self, holder: str, handover: str = "") -> bool:
        """Writes a Lease that this replica holds. False if it turns out to be another's."""
        try:
            await self._write(holder, handover)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            # An answer was lost, or someone edited, deleted or took the Lease.
            self._lease, self._unchanged_since = await self._read(), _now()
            if self._lease and self._holder() != self._identity:
                self._holding = False
                return False
            await self._write(holder, handover)
        return True

    async def _read(self) -> Json | None:
        try:
            return await self._call("GET", LEADER_LEASE)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _holder(self) -> str:
        return str((self._lease or {}).get("spec", {}).get("holderIdentity") or "")

    def _expired(self) -> bool:
        duration = (self._lease or {}).get("spec", {}).get("leaseDurationSeconds") or _LEASE_SECONDS
        return bool(_now() - self._unchanged_since > duration)

    async def _write(self, holder: str, handover: str = "") -> None:
        began, stamp = _now(), rfc3339(micro=True)
        old = self._lease or {"metadata": {"name": LEADER_LEASE}}
        spec = old.get("spec", {}) | {
            "holderIdentity": holder,
            "leaseDurationSeconds": _LEASE_SECONDS,
            "renewTime": stamp,
        }
        if holder and holder != self._holder():
            spec |= {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        lease = {
            "metadata": old["metadata"] | {"annotations": {**self._annotations, _HANDOVER: handover}},
            "spec": spec,
        }
        self._lease = await (self._call("PUT", LEADER_LEASE, lease) if self._lease else self._call("POST", "", lease))
        self._unchanged_since, self._last_error = _now(), ""
        if holder:
            self._renewed = began

    async def _call(self, method: str, name: str, body: Json | None = None) -> Json:
        path = LEASES.path(name, LEADER_NAMESPACE)
        return await self._client.request(method, path, body, timeout=5, retry_throttled=False)

    def _complain(self, error: ApiError) -> None:
        if error.status != 409 and str(error) != self._last_error:
            log.warning("Cannot use the Lease %s/%s: %s", LEADER_NAMESPACE, LEADER_LEASE, error)
        self._last_error = str(error)
