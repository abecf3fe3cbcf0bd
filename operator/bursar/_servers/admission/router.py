"""The webhook's decision."""

import asyncio
import contextlib
from collections.abc import Callable, Container

from prometheus_client import Counter

from bursar._api.installation import SCHEDULER_LABEL
from bursar._cluster.routing import follows_namespace
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import NAMESPACES
from bursar.framework import Cluster, Json

_LOOKUP_SECONDS = 1
_REVIEWS = Counter("bursar_admission_reviews", "New pods that the webhook was asked about.", ["result"])


class Router:
    def __init__(
        self, client: Client, cluster: Cluster, own_namespace: str, served: Callable[[], Container[str]]
    ) -> None:
        """`served` gives the scheduler names whose pods would be placed now: none while there is no leader."""
        self._client, self._cluster, self._own_namespace, self._served = client, cluster, own_namespace, served

    async def scheduler_for(self, pod: Json, namespace: str) -> str | None:
        """None leaves the pod as it is."""
        served = self._served()
        name = await self._label_of(namespace) if served and not pod["spec"].get("nodeName") else ""
        is_routed = name in served and follows_namespace(pod, namespace, name, self._own_namespace)
        _REVIEWS.labels("routed" if is_routed else "left alone").inc()
        return name if is_routed else None

    async def _label_of(self, namespace: str) -> str:
        if name := self._cluster.namespace_labels(namespace).get(SCHEDULER_LABEL):
            return name
        # The API server asks only about labelled namespaces, so the watch has yet to bring this one's label.
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                found = [raw async for raw in self._client.items(NAMESPACES, fields=f"metadata.name={namespace}")]
            return str((found[0]["metadata"].get("labels") or {}).get(SCHEDULER_LABEL, "")) if found else ""
        return ""
