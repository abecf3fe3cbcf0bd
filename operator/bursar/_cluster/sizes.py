"""The annotations of a pod that bursar has resized."""

import msgspec

from bursar._cluster.quantity import CPU, LARGEST, MEMORY, amount
from bursar._cluster.requests import is_sidecar
from bursar._cluster.types import Json, Labels

ORIGINAL_REQUESTS = "bursar.dev/original-requests"
"""What the pod was made with."""
NEW_POD_REQUESTS = "bursar.dev/new-pod-requests"
"""What the webhook would give its replacement."""

Sizes = dict[str, int]
"""Requests in millicores and bytes, under keys such as `main.cpu`. No container has a dot in its name."""


def container_and_resource(key: str) -> tuple[str, str]:
    container, _, resource = key.partition(".")
    return container, resource


def running_containers(spec: Json) -> list[Json]:
    """Native sidecars run as long as the pod does. Other init containers cannot be resized."""
    return [*spec["containers"], *filter(is_sidecar, spec.get("initContainers") or ())]


def quantity(resource: str, value: int) -> str:
    """Exactly, as a manifest has it."""
    if resource == CPU:
        return f"{value}m"
    return str(value) if value % 2**20 else f"{value // 2**20}Mi"


def sizes_of(spec: Json) -> Sizes:
    return {
        f"{container['name']}.{resource}": value
        for container in running_containers(spec)
        for resource, stated in ((container.get("resources") or {}).get("requests") or {}).items()
        if resource in (CPU, MEMORY) and (value := amount(resource, stated))
    }


def set_sizes(spec: Json, sizes: Sizes) -> None:
    """Adds no request that the spec lacks."""
    containers = {container["name"]: container for container in running_containers(spec)}
    for key in sizes.keys() & sizes_of(spec).keys():
        name, resource = container_and_resource(key)
        resources = containers[name]["resources"]
        containers[name]["resources"] = resources | {
            "requests": resources["requests"] | {resource: quantity(resource, sizes[key])}
        }


def annotated_sizes(annotations: Labels, name: str) -> Sizes:
    """Empty unless it is as bursar wrote it."""
    try:
        sizes = msgspec.json.decode(annotations.get(name, "{}"), type=Sizes)
    except msgspec.DecodeError:
        return {}
    return sizes if all(0 < value <= LARGEST for value in sizes.values()) else {}


def as_annotation(sizes: Sizes) -> str:
    return msgspec.json.encode(sizes, order="sorted").decode()


def resize_patch(uid: str, pod_spec: Json, sizes: Sizes) -> Json:
    """A strategic merge patch for `pods/resize`. The UID spares a later pod of the same name."""
    spec: Json = {}
    for field in ("containers", "initContainers"):
        for container in pod_spec.get(field) or ():
            own = {resource: sizes.get(f"{container['name']}.{resource}") for resource in (CPU, MEMORY)}
            if requests := {resource: quantity(resource, value) for resource, value in own.items() if value}:
                spec.setdefault(field, []).append({"name": container["name"], "resources": {"requests": requests}})
    return {"metadata": {"uid": uid}, "spec": spec}
