"""Which pods follow their namespace's label to a scheduler."""

from bursar._api.installation import KUBE_SCHEDULER, SCHEDULER_LABEL
from bursar._cluster.types import Json


def follows_namespace(pod: Json, namespace: str, scheduler: str, own_namespace: str) -> bool:
    """`scheduler` is what the namespace's label names. A pod opts out with any other value of that label."""
    meta, spec = pod.get("metadata") or {}, pod.get("spec") or {}
    labels = meta.get("labels") or {}
    return (
        namespace not in ("kube-system", own_namespace)
        and (spec.get("schedulerName") or KUBE_SCHEDULER) == KUBE_SCHEDULER
        and labels.get(SCHEDULER_LABEL, scheduler) == scheduler
        and labels.get("app.kubernetes.io/name") != "bursar"
        and not any(owner.get("kind") in ("DaemonSet", "Node") for owner in meta.get("ownerReferences") or ())
    )
