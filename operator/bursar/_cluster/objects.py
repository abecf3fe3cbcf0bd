"""The other kinds that a decision reads, kept as raw JSON less what it never looks at."""

from bursar._cluster.types import Json
from bursar._kube.objects import object_key as object_key

UNREADABLE = "UnreadableKind"
"""`cluster.objects[UNREADABLE][kind]["reason"]` says why the objects of an optional kind may be missing or stale."""
SUCCEEDED_POD = "SucceededPod"
"""The kind under which `cluster.objects` has the metadata of the succeeded pods that have the label of a gang."""
GANG_LABEL = "scheduling.x-k8s.io/pod-group"

_METADATA = ("name", "namespace", "uid", "resourceVersion", "labels", "deletionTimestamp", "ownerReferences")
_ANNOTATIONS = (
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "storage.alpha.kubernetes.io/",
)
_SELECTING = ("Service", "ReplicationController", "ReplicaSet", "StatefulSet")
_UNREAD = ("metadata", "kind", "apiVersion", "parameters", "mountOptions")


def trim_object(kind: str, raw: Json) -> Json:
    meta = raw["metadata"]
    if kind in _SELECTING:  # Numerous, large, and read only for their selector.
        names = {key: meta[key] for key in ("name", "namespace") if key in meta}
        return {"metadata": names, "spec": {"selector": (raw.get("spec") or {}).get("selector")}}
    kept = {key: meta[key] for key in _METADATA if key in meta}
    if annotations := {k: v for k, v in (meta.get("annotations") or {}).items() if k.startswith(_ANNOTATIONS)}:
        kept["annotations"] = annotations
    return {"metadata": kept} | {key: value for key, value in raw.items() if key not in _UNREAD}
