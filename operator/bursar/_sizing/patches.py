"""The advice as strategic merge patches of the workloads' templates."""

from collections.abc import Iterable

from bursar._cluster.cluster import Cluster
from bursar._cluster.sizes import quantity
from bursar._cluster.types import Json
from bursar._cluster.workloads import TEMPLATE_HASH, controller_of
from bursar._sizing.advice import ContainerAdvice
from bursar._sizing.left_alone import stated

_API_VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1"),
    "ReplicationController": "v1",
}


def patches(advice: Iterable[ContainerAdvice], cluster: Cluster) -> tuple[list[Json], list[str]]:
    """One for each workload that should change, and a note for each container that no patch can reach."""
    found: dict[tuple[str, str, str], Json] = {}
    notes = []
    for each in sorted(advice, key=lambda each: each.key):
        namespace, kind, name, container = each.key
        template = _template(each, cluster)
        written = next((one for one in template.get(_field(each), ()) if one.get("name") == container), None)
        if not (requests := _changes(each, written)):
            continue
        if why := _why_no_patch(each, is_injected=bool(template.get("containers")) and not written):
            notes.append(f"no patch for {container} of {kind} {namespace}/{name}: {why}")
            continue
        spec = found.setdefault((namespace, kind, name), {})
        spec.setdefault(_field(each), []).append({"name": container, "resources": {"requests": requests}})
    return [_patch(*workload, spec) for workload, spec in found.items()], notes


def _field(advice: ContainerAdvice) -> str:
    return "initContainers" if advice.is_sidecar else "containers"


def _template(advice: ContainerAdvice, cluster: Cluster) -> Json:
    """Empty if it is not known."""
    key = advice.key
    controller = controller_of(advice.pods[0], cluster)
    if key.kind == "DaemonSet":
        controller = cluster.objects[key.kind].get(f"{key.namespace}/{key.workload}", {})
    template: Json = controller.get("spec", {}).get("template", {}).get("spec", {})
    return template


def _changes(advice: ContainerAdvice, written: Json | None) -> dict[str, str]:
    """A pod that was resized in place may have the advised size while its template has not."""
    return {
        resource: quantity(resource, value)
        for resource, value in advice.advised.items()
        if value != (stated(written or {}, "requests", resource) or advice.requests[resource])
    }


def _why_no_patch(advice: ContainerAdvice, *, is_injected: bool) -> str:
    kind = advice.key.kind
    if kind not in _API_VERSIONS or (kind == "Deployment" and TEMPLATE_HASH not in advice.pods[0].labels):
        return "change it where the pod is defined"
    if is_injected:
        return "it is not in the template, so change it in the webhook that injects it"
    return ""


def _patch(namespace: str, kind: str, name: str, spec: Json) -> Json:
    return {
        "apiVersion": _API_VERSIONS[kind],
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"template": {"spec": spec}},
    }
