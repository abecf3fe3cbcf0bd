"""Making good what a reserved pod's claims were promised: what to write, and how to tell that it has come true."""

from bursar._cluster.objects import object_key
from bursar._cluster.types import Json
from bursar._plugins import _storage as storage
from bursar._plugins._csi import reaching_bound
from bursar.framework import Cluster, Node, Unschedulable
from bursar.framework._plugin import Patch


def promise(claim: Json, volume: Json | None, node: Node) -> Json:
    """With no volume, the promise is to provision one for the node."""
    written = storage.is_meant_for(volume, claim) if volume else storage.SELECTED_NODE in storage.annotations_of(claim)
    return {
        "claim": object_key(claim),
        "claimUid": claim["metadata"].get("uid"),
        "volume": object_key(volume) if volume else "",
        "node": node.name,
        # The version that the decision saw. A write that names it fails if anyone else got there first.
        "version": None if written else (volume or claim)["metadata"].get("resourceVersion"),
    }


def patch_for(promised: Json, cluster: Cluster) -> Patch | None:
    claim, target = _objects(promised, cluster)
    if _is_written(promised, claim, target):
        return None
    if not _is_as_seen(promised, target):
        raise Unschedulable(f'the storage of persistentvolumeclaim "{claim["metadata"]["name"]}" changed meanwhile')
    meta = claim["metadata"]
    if not promised["volume"]:
        change = {"resourceVersion": promised["version"], "annotations": {storage.SELECTED_NODE: promised["node"]}}
        return Patch(storage.CLAIM, meta["namespace"], meta["name"], {"metadata": change})
    change = {"resourceVersion": promised["version"], "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
    reference = {"apiVersion": "v1", "kind": storage.CLAIM}
    reference |= {key: meta[key] for key in ("namespace", "name", "uid", "resourceVersion") if key in meta}
    return Patch(storage.VOLUME, "", promised["volume"], {"metadata": change, "spec": {"claimRef": reference}})


def is_kept(promised: Json, cluster: Cluster) -> bool:
    """Whether the claim is now bound to a volume that the node can use. Raises Unschedulable if it never will be."""
    claim, target = _objects(promised, cluster)
    name, node = claim["metadata"]["name"], promised["node"]
    if not _is_written(promised, claim, target):
        if _is_as_seen(promised, target):
            return False  # The watch has not brought the write yet.
        if promised["volume"]:
            raise Unschedulable(f'persistentvolume "{promised["volume"]}" is no longer meant for claim "{name}"')
        raise Unschedulable(f'provisioning failed for PVC "{name}"')  # A provisioner's way to ask for another node.
    if node not in cluster.row_of:
        raise Unschedulable(f'node "{node}" is gone')
    volume = cluster.objects[storage.VOLUME].get(storage.volume_name(claim))
    if volume is None or not storage.is_bound(claim):
        return False
    if not reaching_bound(cluster, volume)[cluster.row_of[node]]:
        raise Unschedulable(f'pv "{object_key(volume)}" node affinity doesn\'t match node "{node}"')
    return True


def _objects(promised: Json, cluster: Cluster) -> tuple[Json, Json]:
    """The claim, and the object that is written to."""
    namespace, _, name = promised["claim"].partition("/")
    claim = storage.required(cluster, storage.CLAIM, name, namespace)
    if claim["metadata"].get("uid") != promised["claimUid"]:
        raise Unschedulable(f'persistentvolumeclaim "{name}" was replaced')
    return claim, storage.required(cluster, storage.VOLUME, promised["volume"]) if promised["volume"] else claim


def _is_written(promised: Json, claim: Json, target: Json) -> bool:
    if promised["volume"]:
        return storage.is_meant_for(target, claim)
    return bool(storage.annotations_of(claim).get(storage.SELECTED_NODE) == promised["node"])


def _is_as_seen(promised: Json, target: Json) -> bool:
    return bool(target["metadata"].get("resourceVersion") == promised["version"])
