"""Gives new pods the size of their workload. The API server asks only about the namespaces that a policy selects."""

import asyncio
import copy
from collections.abc import Callable, Iterable

from bursar._api.installation import SIZES_CONFIG_MAP, WEBHOOK_CONFIGURATION
from bursar._api.resize import Resize
from bursar._cluster.sizes import NEW_POD_REQUESTS, ORIGINAL_REQUESTS, as_annotation, set_sizes
from bursar._kube.informer import Informer
from bursar._kube.resources import CONFIG_MAPS, WEBHOOK_CONFIGURATIONS
from bursar._operator.context import Context
from bursar._operator.resizing.records import records_in
from bursar._servers.admission.server import PATH, SIZE_PATH
from bursar._sizing.applying.look import policy_for
from bursar._sizing.applying.replica import Replica
from bursar._sizing.applying.steps import Record
from bursar.framework import Json

_ROUTE = "route.bursar.dev"
_SUFFIX = ".size.bursar.dev"


class NewPods:
    def __init__(self, context: Context, has_leader: Callable[[], object]) -> None:
        self._context = context
        self._has_leader = has_leader
        self._records: dict[str, Record] = {}

    async def run(self) -> None:
        """Watches the sizes, but only while a policy resizes."""
        context = self._context
        while True:
            await context.policies.until(lambda: bool(context.policies.resizing))
            informer = Informer(
                context.client,
                CONFIG_MAPS,
                self._read,
                lambda _: self._read({}),
                namespace=context.settings.namespace,
                fields=f"metadata.name={SIZES_CONFIG_MAP}",
            )
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(informer.run())
                await context.policies.until(lambda: not context.policies.resizing)
                watching.cancel()
            self._read({})

    def patch_for(self, pod: Json, namespace: str) -> list[Json]:
        """A JSON patch. With no leader, nothing could grow the pod again, so it keeps its size."""
        context = self._context
        if not self._has_leader() or not policy_for(namespace, context.cluster, context.policies.resizing):
            return []
        replica = Replica.parse(pod | {"metadata": pod["metadata"] | {"name": "new", "namespace": namespace}})
        record = self._records.get(replica.group) if replica else None
        if not replica or not record or record.size == replica.current:
            return []
        spec = copy.deepcopy(pod["spec"])
        set_sizes(spec, record.size)
        ours = {ORIGINAL_REQUESTS: as_annotation(replica.original), NEW_POD_REQUESTS: as_annotation(record.size)}
        values = {"/metadata/annotations": (pod["metadata"].get("annotations") or {}) | ours}
        for field in ("containers", "initContainers"):
            for number, container in enumerate(spec.get(field) or ()):
                if container != pod["spec"][field][number]:
                    values[f"/spec/{field}/{number}/resources"] = container["resources"]
        return [{"op": "add", "path": path, "value": value} for path, value in values.items()]

    def _read(self, raw: Json) -> None:
        self._records = records_in(raw)


async def register(context: Context, policies: Iterable[Resize]) -> bool:
    """For the leader: keeps a webhook for each policy beside the one that routes. False if there is no such one."""
    client = context.client
    if not context.settings.admission_address:
        return False
    configuration = await client.find(WEBHOOK_CONFIGURATIONS, WEBHOOK_CONFIGURATION) or {}
    present = {each["name"]: each for each in configuration.get("webhooks") or ()}
    if _ROUTE not in present:
        return False
    webhooks = [_webhook(number, rules, present[_ROUTE], context) for number, rules in enumerate(policies)]
    if webhooks != [each for name, each in sorted(present.items()) if name.endswith(_SUFFIX)]:
        others = [each for name, each in present.items() if not name.endswith(_SUFFIX)]
        version = {"resourceVersion": configuration["metadata"]["resourceVersion"]}
        patch = {"metadata": version, "webhooks": [*others, *webhooks]}
        await client.patch(WEBHOOK_CONFIGURATIONS.path(WEBHOOK_CONFIGURATION), patch)
    return True


def _webhook(number: int, rules: Resize, route: Json, context: Context) -> Json:
    target = copy.deepcopy(route["clientConfig"])
    if "service" in target:
        target["service"]["path"] = SIZE_PATH
    else:
        target["url"] = target["url"].removesuffix(PATH) + SIZE_PATH
    selector = rules.namespace_selector.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    exempt = ["kube-system", context.settings.namespace]
    selector.setdefault("matchExpressions", []).append(
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt}
    )
    return route | {
        "name": f"{number:02}{_SUFFIX}",
        "clientConfig": target,
        "namespaceSelector": selector,
        "objectSelector": {},
        "reinvocationPolicy": "IfNeeded",  # A later webhook may inject a sidecar.
    }
