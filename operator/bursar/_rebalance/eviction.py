"""One move: evict a pod, and wait until its replacement is available."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from bursar._cluster.objects import CONTROLLERS
from bursar._cluster.pod import scheduled_condition
from bursar._cluster.workloads import Replicas, controller_of, is_available, min_ready_seconds
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import PENDING_PODS, PODS, SUPPORTING
from bursar._rebalance.marks import read
from bursar._rebalance.permission import Halt
from bursar.framework import Cluster, Pod

_POLL_SECONDS = 0.1
_ASK_SECONDS = 0.5
# A replacement that was refused gets this long to be tried again, in case it only came too early.
_PATIENCE_SECONDS = 3
# A controller's status follows its pods by a moment.
_CONFIRM_SECONDS = 5


class Eviction:
    """`cluster` must be kept current by watches."""

    def __init__(self, client: Client, cluster: Cluster, pod: Pod, timeout: float) -> None:
        self._client, self._cluster, self._pod = client, cluster, pod
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._had_controller = bool(controller_of(pod, cluster))
        self._earlier: set[str] | None = None

    async def send(self, check: Callable[[], Awaitable[None]]) -> bool:
        """Waits for the disruption budget. `check` comes before each try, and may raise. False if the pod had gone."""
        pod = self._pod
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        while True:
            await check()
            self._earlier = {each.uid for each in self._siblings()}
            try:
                path = PODS.path(pod.name, pod.namespace, "eviction")
                await self._client.request("POST", path, body, retry_throttled=False)
                return True
            except ApiError as error:
                if error.status == 404 or (error.status == 409 and pod.uid not in self._cluster.pods):
                    return False
                if error.status == 403:
                    hint = "`bursar manifests --with rebalancer` has the role"
                    raise Halt("Stopped", f"cannot evict {pod.key}: {error}; {hint}") from error
                if error.status not in (409, 429) or time.monotonic() > self._deadline:
                    raise BursarError(f"cannot evict {pod.key}: {error}") from error
            await asyncio.sleep(_ASK_SECONDS)

    async def is_confirmed(self) -> bool:
        """Whether the controller's own status shows all its replicas Ready. It holds even if a watch has stalled."""
        owner, deadline = self._pod.owner, time.monotonic() + _CONFIRM_SECONDS
        while owner and owner.kind in CONTROLLERS:
            raw = await read(self._client, SUPPORTING[owner.kind], owner.name, self._pod.namespace) or {}
            status = raw.get("status") or {}
            if "observedGeneration" not in status:  # No controller manager has seen it.
                break
            is_current = status["observedGeneration"] >= raw["metadata"]["generation"]
            if is_current and status.get("readyReplicas", 0) >= raw["spec"]["replicas"]:
                break
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_ASK_SECONDS / 2)
        return True

    def replacement(self) -> Pod | None:
        """Once it has been given a node."""
        new = [] if self._earlier is None else [each for each in self._siblings() if each.uid not in self._earlier]
        return min(new, key=lambda each: (each.ready_since, each.uid), default=None)

    async def until_placed(self) -> Pod | None:
        """None if the controller no longer wants a replacement."""
        asked = hopeful = time.monotonic()
        refusal = ""
        while (now := time.monotonic()) < self._deadline:
            if (pod := self.replacement()) or not self._is_missed():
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

    async def until_available(self) -> Pod | None:
        """minReadySeconds is also counted on this clock, because the kubelet's may be behind."""
        wait, ready_since = min_ready_seconds(self._pod, self._cluster), None
        while (now := time.monotonic()) < self._deadline + wait:
            pod = self.replacement()
            if pod is None and not self._is_missed():
                return None
            ready_since = (ready_since or now) if pod and pod.ready else None
            if pod and ready_since and now - ready_since >= wait and is_available(pod, self._cluster):
                return pod
            await asyncio.sleep(_POLL_SECONDS)
        raise BursarError(f"the replacement of {self._pod.key} was not Ready within {self._timeout:g}s")

    def _siblings(self) -> list[Pod]:
        pod, nominees = self._pod, self._cluster.nominees
        return [
            each
            for each in self._cluster.index(Replicas).of(pod).values()
            if each.owner == pod.owner and each.uid != pod.uid and each.uid not in nominees and not each.deleting
        ]

    def _is_missed(self) -> bool:
        """False once the controller has been deleted, or scaled down, as a rollout does to the old ReplicaSet."""
        if not (controller := controller_of(self._pod, self._cluster)):
            return not self._had_controller
        return "replicas" not in controller["spec"] or len(self._siblings()) < controller["spec"]["replicas"]

    def _may_be_in_its_way(self) -> bool:
        """The evicted pod keeps its volumes, and counts for anti-affinity, until it has terminated."""
        spec = self._pod.spec
        return self._pod.uid in self._cluster.pods and bool(spec.pod_terms or spec.volumes)

    async def _refusal(self) -> str:
        with contextlib.suppress(ApiError):
            async for raw in self._client.items(PODS, self._pod.namespace, PENDING_PODS):
                condition = scheduled_condition(raw)
                if condition.get("reason") == "Unschedulable" and Pod.parse(raw).owner == self._pod.owner:
                    return str(condition.get("message") or "it is unschedulable")
        return ""
