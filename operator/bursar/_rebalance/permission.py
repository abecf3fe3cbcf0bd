"""May a pod be evicted at this moment? This asks the API server each time, so that a pause holds at once."""

import asyncio
import time
from typing import TypeVar

from bursar._api.rebalance import Rebalance, RebalanceLimits
from bursar._cluster.types import Json
from bursar._engine.profile import Profile
from bursar._engine.validation import PolicyError, validated
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.objects import rfc3339
from bursar._kube.resources import LEADER_LEASE, LEADER_NAMESPACE, LEASES, POLICIES
from bursar._rebalance.marks import read
from bursar.framework import timestamp

LimitsT = TypeVar("LimitsT", bound=RebalanceLimits)

_HOUR = 3600
# The leader renews its Lease every two seconds, and a standby takes over within sixteen.
_RENEWED_WITHIN_SECONDS, _TAKEOVER_SECONDS = 3, 20
_POLL_SECONDS = 0.25


class Halt(BursarError):
    """No further move may begin."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        """In one word, for the policy's condition."""


class LeaderWatch:
    """Tells from outside the operator whether it has a leader. A killed one leaves its name on the Lease."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._renewed = -float("inf")
        self._absent = ""
        """Why no leader has been seen, once that is certain."""

    async def run(self) -> None:
        last = None
        while True:
            try:
                spec, problem = (await self._client.get(LEASES, LEADER_LEASE, LEADER_NAMESPACE))["spec"], ""
            except ApiError as error:
                spec, problem = {}, "" if error.status == 404 else f" (cannot read its Lease: {error})"
            if not spec.get("holderIdentity"):
                self._renewed = -float("inf")
                self._absent = "" if last else f"no leader of bursar is running to place the replacements{problem}"
            else:
                if last and spec.get("renewTime") != last:
                    self._renewed = time.monotonic()
                last, self._absent = spec.get("renewTime"), ""
            await asyncio.sleep(_POLL_SECONDS)

    async def wait(self) -> None:
        deadline = time.monotonic() + _TAKEOVER_SECONDS
        while time.monotonic() - self._renewed > _RENEWED_WITHIN_SECONDS:
            if self._absent or time.monotonic() > deadline:
                raise Halt("Stopped", self._absent or "no leader of bursar is running to place the replacements")
            await asyncio.sleep(_POLL_SECONDS / 5)


class Permission:
    """The operator needs no `leader`: its client writes nothing unless it leads."""

    def __init__(self, client: Client, leader: LeaderWatch | None = None) -> None:
        self._client, self._leader = client, leader

    async def narrowed(self, limits: LimitsT, profile: Profile) -> LimitsT:
        """The limits for a plan that the rest of the hour's disruptions can finish. Raises Halt."""
        left = _evictions_left(*await self._rules(profile))
        return limits if left is None else limits.model_copy(update={"max_moves": min(limits.max_moves, left)})

    async def check(self, profile: Profile, *, count: bool = False) -> None:
        """Raises Halt if no pod of this policy may be evicted now. `count` takes one of the hour's disruptions."""
        if self._leader:
            await self._leader.wait()
        while (left := _evictions_left(*(policy := await self._rules(profile)))) is not None and count:
            if not left:
                raise Halt("HourlyLimit", f"the policy {profile.name} allows no more disruptions in this hour")
            if await self._count(policy[0]):
                return

    async def _rules(self, profile: Profile) -> tuple[Json, Rebalance | None]:
        try:
            raw = await read(self._client, POLICIES, profile.name) or {}
        except ApiError as error:
            if error.status != 404:
                raise
            return {}, None
        given = (raw.get("spec") or {}).get("rebalance") or {}
        if given.get("paused"):  # Even in an edit that is otherwise refused.
            raise Halt("Paused", f"the policy {profile.name} has paused rebalancing")
        try:
            rules = validated(Rebalance, given, "spec.rebalance") if given else None
        except PolicyError:
            rules = profile.spec.rebalance
        if rules and not rules.is_in_window(time.time()):
            raise Halt("OutsideWindow", f"no window of the policy {profile.name} is open")
        return raw, rules

    async def _count(self, raw: Json) -> bool:
        """In the policy's status, where every run and every leader finds it. False if the policy has changed."""
        patch = {
            "metadata": {"resourceVersion": raw["metadata"]["resourceVersion"]},
            "status": {"rebalance": {"evictions": [*_recent(raw), rfc3339()]}},
        }
        try:
            await self._client.patch(POLICIES.path(raw["metadata"]["name"], subresource="status"), patch)
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True


def _recent(raw: Json) -> list[str]:
    evictions = ((raw.get("status") or {}).get("rebalance") or {}).get("evictions") or ()
    return [each for each in evictions if timestamp(each) > time.time() - _HOUR - 1]


def _evictions_left(raw: Json, rules: Rebalance | None) -> int | None:
    limit = rules.max_disruptions_per_hour if rules else None
    return None if limit is None else max(limit - len(_recent(raw)), 0)
