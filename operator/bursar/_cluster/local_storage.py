"""Which of a pod's volumes hold data that would be lost with the pod."""

from collections.abc import Iterator

from bursar._cluster.cluster import Cluster
from bursar._cluster.pod import Pod
from bursar._cluster.spec import ONLY_AT_TMP
from bursar._cluster.types import Json
from bursar._cluster.workloads import template_of

_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
# What Istio and Linkerd inject. Names decide only where there is no template to compare the pod with.
_INJECTED_BY_MESHES = frozenset(
    (
        *("workload-socket", "credential-socket", "workload-certs", "istio-envoy", "istio-data"),
        *("linkerd-proxy-init-xtables-lock", "linkerd-identity-end-entity"),
    )
)


def local_volume(pod: Pod, cluster: Cluster | None) -> str | None:
    """The name of the first. An emptyDir that a webhook injected, or that is mounted only at /tmp, is none."""
    volumes = list(_on_the_node(pod))
    if not volumes:
        return None
    declared = template_of(pod, cluster).get("volumes") if cluster else None
    for volume in volumes:
        if "emptyDir" not in volume or not _is_injected(volume["name"], declared):
            return str(volume["name"])
    return None


def _on_the_node(pod: Pod) -> Iterator[Json]:
    expendable = pod.annotations.get(_SAFE_VOLUMES, "").split(",")
    for volume in pod.spec.volumes:
        if volume["name"] in expendable:
            continue
        if (empty_dir := volume.get("emptyDir")) is not None:
            if empty_dir.get("medium") != "Memory" and empty_dir.get(ONLY_AT_TMP) is not True:
                yield volume
        elif "hostPath" in volume or "ephemeral" in volume:
            yield volume


def _is_injected(name: str, declared: list[Json] | None) -> bool:
    if declared is None:
        return name in _INJECTED_BY_MESHES
    return not any(volume["name"] == name for volume in declared)
