"""The disks that only one node at a time can attach."""

from collections.abc import Iterator

from bursar.framework import Cluster, Json, Pod

# For each kind of disk that a pod can name itself, the field that tells one from another.
_INLINE = {
    "awsElasticBlockStore": "volumeID",
    "azureDisk": "diskName",
    "cinder": "volumeID",
    "gcePersistentDisk": "pdName",
    "iscsi": "iqn",
    "portworxVolume": "volumeID",
    "rbd": "image",
}
_MANY_MAY_READ = ("gcePersistentDisk", "iscsi", "rbd")


def exclusive_disks(pod: Pod, cluster: Cluster) -> Iterator[str]:
    """The name of each. A claim that is not known counts."""
    for volume in pod.spec.volumes:
        source = volume.get("persistentVolumeClaim")
        if source is not None and not _is_for_many_nodes(source, pod.namespace, cluster):
            yield f"{pod.namespace}/{source.get('claimName')}"
        for kind in _INLINE.keys() & volume.keys():
            if not (kind in _MANY_MAY_READ and volume[kind].get("readOnly")):
                yield str(volume[kind].get(_INLINE[kind]))


def _is_for_many_nodes(source: Json, namespace: str, cluster: Cluster) -> bool:
    claim = cluster.objects["PersistentVolumeClaim"].get(f"{namespace}/{source.get('claimName')}", {})
    modes = (claim.get("spec") or {}).get("accessModes") or ()
    if "ReadWriteMany" in modes:
        return True
    return "ReadOnlyMany" in modes and (len(modes) == 1 or bool(source.get("readOnly")))
