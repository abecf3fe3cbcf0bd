"""Evicts a pod through the Eviction API, and finds out beforehand whether that would be refused."""

from collections.abc import Awaitable, Callable

from bursar._cluster.objects import CONTROLLERS
from bursar._errors import BursarError
from bursar._kube.client import MERGE_PATCH, ApiError
from bursar._kube.resources import PODS, SUPPORTING
from bursar._rebalance.api import lacks_role, read
from bursar._rebalance.clock import ASK_SECONDS
from bursar._rebalance.errors import Halt, Refused
from bursar._rebalance.release import release_labels
from bursar._rebalance.run import Run
from bursar.framework import Json, Pod

_DRY_RUN = {"dryRun": "All"}


async def evict(run: Run, pod: Pod, check: Callable[[], Awaitable[Json]]) -> bool:
    """Waits for the disruption budget. False if the pod had gone.

    `check` comes before each try, and may raise. It returns the preconditions for that try, beyond the pod's UID.
    """
    deadline = run.clock.monotonic() + run.timeout
    while True:
        preconditions = await check()
        try:
            await _post(run, pod, preconditions, {})
            return True
        except ApiError as error:
            if error.status == 404 or (error.status == 409 and pod.uid not in run.cluster.pods):
                return False
            if error.status not in (409, 429) or run.clock.monotonic() > deadline:
                raise _explained(error, f"cannot evict {pod.key}") from error
        await run.clock.sleep(ASK_SECONDS)


async def dry_run(run: Run, pod: Pod, *, starts_first: bool) -> None:
    """Raises if a role or an admission policy would refuse the move. A budget may yet allow it."""
    try:
        if starts_first:
            patch = {"metadata": {"labels": release_labels(pod)}}
            path = PODS.path(pod.name, pod.namespace)
            await run.client.request("PATCH", path, patch, params=_DRY_RUN, content_type=MERGE_PATCH)
        await _post(run, pod, {}, _DRY_RUN)
    except ApiError as error:
        if error.status not in (404, 409, 429):
            raise _explained(error, f"cannot move {pod.key}") from error


async def is_confirmed(run: Run, pod: Pod, timeout: float) -> bool:
    """Whether its controller's own status shows all its replicas Ready. It holds even if a watch has stalled."""
    deadline = run.clock.monotonic() + timeout
    while pod.owner and pod.owner.kind in CONTROLLERS:
        raw = await read(run.client, SUPPORTING[pod.owner.kind], pod.owner.name, pod.namespace) or {}
        status = raw.get("status") or {}
        if "observedGeneration" not in status:  # No controller manager has seen it.
            break
        is_current = status["observedGeneration"] >= raw["metadata"]["generation"]
        if is_current and status.get("readyReplicas", 0) >= raw["spec"]["replicas"]:
            break
        if run.clock.monotonic() > deadline:
            return False
        await run.clock.sleep(ASK_SECONDS / 2)
    return True


async def _post(run: Run, pod: Pod, preconditions: Json, params: dict[str, str]) -> None:
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid, **preconditions}},
    }
    path = PODS.path(pod.name, pod.namespace, "eviction")
    await run.client.request("POST", path, body, params=params, retry_throttled=False)


def _explained(error: ApiError, what: str) -> BursarError:
    if lacks_role(error):
        return Halt("Stopped", f"{what}: {error}; `bursar manifests --with rebalancer` has the role")
    if error.status in (400, 403, 422, 429):
        return Refused(f"{what}: {error}")
    return BursarError(f"{what}: {error}")
