"""The advice as strategic merge patches of the workloads' templates."""

from collections.abc import Iterable

from bursar._cluster.cluster import Cluster
from bursar._cluster.types import Json
from bursar._cluster.workloads import TEMPLATE_HASH, controller_of
from bursar._sizing.advice import ContainerAdvice, quantity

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
        if not each.changes:
            continue
        if why := _why_no_patch(each, cluster):
            notes.append(f"no patch for {container} of {kind} {namespace}/{name}: {why}")
            continue
        spec = found.setdefault((namespace, kind, name), {})
        requests = {resource: quantity(resource, value) for resource, value in each.changes.items()}
        spec.setdefault(_field(each), []).append({"name": container, "resources": {"requests": requests}})
    return [_patch(*workload, spec) for workload, spec in found.items()], notes


def _field(advice: ContainerAdvice) -> str:
    return "initContainers" if advice.is_sidecar else "containers"


def _why_no_patch(advice: ContainerAdvice, cluster: Cluster) -> str:
    pod = advice.pods[0]
    key = advice.key
    if key.kind not in _API_VERSIONS or (key.kind == "Deployment" and TEMPLATE_HASH not in pod.labels):
        return "change it where the pod is defined"
    controller = controller_of(pod, cluster)
    if key.kind == "DaemonSet":
        controller = cluster.objects[key.kind].get(f"{key.namespace}/{key.workload}", {})
    template = controller.get("spec", {}).get("template", {}).get("spec", {})
    names = [container.get("name") for container in template.get(_field(advice), ())]
    if template.get("containers") and key.container not in names:
        return "it is not in the template, so change it in the webhook that injects it"
    return ""


def _patch(namespace: str, kind: str, name: str, spec: Json) -> Json:
    return {
        "apiVersion": _API_VERSIONS[kind],
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"template": {"spec": spec}},
    }
