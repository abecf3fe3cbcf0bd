"""The webhook's decision."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping

from prometheus_client import Counter

from bursar._api.installation import SCHEDULER_LABEL
from bursar._cluster.routing import follows_namespace
from bursar._engine.on_demand import on_demand_affinity
from bursar._engine.profile import Profile
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import NAMESPACES
from bursar.framework import Cluster, Json, Pod

log = logging.getLogger("bursar")

_LOOKUP_SECONDS = 1
_REVIEWS = Counter("bursar_admission_reviews", "New pods that the webhook was asked about.", ["result"])


class Router:
    def __init__(
        self, client: Client, cluster: Cluster, own_namespace: str, served: Callable[[], Mapping[str, Profile]]
    ) -> None:
        """`served` gives, by scheduler name, the profiles whose pods would be placed: none while there is no leader."""
        self._client = client
        self._cluster = cluster
        self._own_namespace = own_namespace
        self._served = served

    async def patch_for(self, pod: Json, namespace: str) -> list[Json]:
        served = self._served()
        name = await self._label_of(namespace) if served and not pod["spec"].get("nodeName") else ""
        if name not in served or not follows_namespace(pod, namespace, name, self._own_namespace):
            _REVIEWS.labels("left alone").inc()
            return []
        _REVIEWS.labels("routed").inc()
        patch: list[Json] = [{"op": "add", "path": "/spec/schedulerName", "value": name}]
        try:
            if affinity := self._affinity_off_spot(pod, namespace, served[name]):
                patch.append({"op": "add", "path": "/spec/affinity", "value": affinity})
        except Exception as error:  # The pod is routed all the same.
            log.warning("Cannot tell whether a new pod in %s needs an on-demand node: %r", namespace, error)
        return patch

    def _affinity_off_spot(self, pod: Json, namespace: str, profile: Profile) -> Json | None:
        """The pod's whole affinity, if it gains a term."""
        # Only an annotation protects a pod, and only Karpenter reads the term, so the usual pod is not parsed.
        if not (pod["metadata"].get("annotations") and self._cluster.objects["NodePool"]):
            return None
        named = pod | {"metadata": pod["metadata"] | {"name": "new", "namespace": namespace}}
        if not (added := on_demand_affinity(profile, Pod.parse(named), self._cluster)):
            return None
        own: Json = pod["spec"].get("affinity") or {}
        return own | {"nodeAffinity": own.get("nodeAffinity", {}) | added["nodeAffinity"]}

    async def _label_of(self, namespace: str) -> str:
        if name := self._cluster.namespace_labels(namespace).get(SCHEDULER_LABEL):
            return name
        # The API server asks only about labelled namespaces, so the watch has yet to bring this one's label.
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                found = [raw async for raw in self._client.items(NAMESPACES, fields=f"metadata.name={namespace}")]
            return str((found[0]["metadata"].get("labels") or {}).get(SCHEDULER_LABEL, "")) if found else ""
        return ""
