"""One move: evict a pod, and wait until its replacement is bound."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from bursar._cluster.pod import Owner, scheduled_condition
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import PENDING_PODS, PODS
from bursar.framework import Cluster, Index, Pod

_POLL_SECONDS = 0.05
_ASK_SECONDS = 0.5
# A replacement that was refused gets this long to be tried again, in case it only came too early.
_PATIENCE_SECONDS = 3


class Eviction:
    """`cluster` must be kept current by watches."""

    def __init__(self, client: Client, cluster: Cluster, pod: Pod, timeout: float) -> None:
        self._client, self._cluster, self._pod = client, cluster, pod
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._earlier: set[str] = set()

    async def send(self, check: Callable[[], None]) -> bool:
        """Waits for the disruption budget, and `check` may call that off. False if the pod has gone by itself."""
        pod = self._pod
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        while True:
            self._earlier = set(self._siblings())
            try:
                path = PODS.path(pod.name, pod.namespace, "eviction")
                await self._client.request("POST", path, body, retry_throttled=False)
                return True
            except ApiError as error:
                if error.status == 404 or (error.status == 409 and pod.uid not in self._cluster.pods):
                    return False
                if error.status not in (409, 429) or time.monotonic() > self._deadline:
                    hint = "; `bursar manifests --with rebalancer` has the role" if error.status == 403 else ""
                    raise BursarError(f"cannot evict {pod.key}: {error}{hint}") from error
            await asyncio.sleep(_ASK_SECONDS)
            check()

    async def replacement(self) -> Pod:
        asked = hopeful = time.monotonic()
        refusal = ""
        while (now := time.monotonic()) < self._deadline:
            for uid in self._siblings() - self._earlier:
                if (pod := self._cluster.pods.get(uid)) and await self._is_bound(pod):
                    return pod
            if now - asked > _ASK_SECONDS:
                asked, refusal = now, await self._refusal()
            if not refusal or self._may_be_in_its_way():
                hopeful = now
            elif now - hopeful > _PATIENCE_SECONDS:
                break
            await asyncio.sleep(_POLL_SECONDS)
        why = f"does not fit: {refusal}" if refusal else f"was not placed within {self._timeout:g}s"
        raise BursarError(f"the replacement of {self._pod.key} {why}")

    def _siblings(self) -> set[str]:
        return self._cluster.index(_Siblings).by_owner.get(self._pod.owner, set())

    def _may_be_in_its_way(self) -> bool:
        """The evicted pod keeps its volumes, and repels its like, until it has terminated."""
        spec = self._pod.spec
        return self._pod.uid in self._cluster.pods and bool(spec.pod_terms or spec.volumes)

    async def _is_bound(self, pod: Pod) -> bool:
        """The operator's own view also has the pods that are only reserved or nominated."""
        if pod.uid not in self._cluster.nominees:
            with contextlib.suppress(ApiError):
                return bool((await self._client.get(PODS, pod.name, pod.namespace))["spec"].get("nodeName"))
        return False

    async def _refusal(self) -> str:
        with contextlib.suppress(ApiError):
            async for raw in self._client.items(PODS, self._pod.namespace, PENDING_PODS):
                condition = scheduled_condition(raw)
                if condition.get("reason") == "Unschedulable" and Pod.parse(raw).owner == self._pod.owner:
                    return str(condition.get("message") or "it is unschedulable")
        return ""


class _Siblings(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_owner: dict[Owner | None, set[str]] = {}

    def count_pod(self, pod: Pod, row: int, step: int) -> None:
        uids = self.by_owner.setdefault(pod.owner, set())
        (uids.add if step > 0 else uids.remove)(pod.uid)
        if not uids:
            del self.by_owner[pod.owner]
