"""Storage objects as plain dicts. Extra keyword arguments become fields of `spec`, or of a class itself."""

import uuid

DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
BIND_COMPLETED = {"pv.kubernetes.io/bind-completed": "yes"}


def storage_class(name="local", provisioner=NO_PROVISIONER, **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, **fields}


def volume(name="volume", size="1Gi", *, on=None, labels=None, **spec):
    """`on` lists the nodes that can reach it."""
    if on:
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": on}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    source = {"csi": {"driver": DRIVER, "volumeHandle": name}, "capacity": {"storage": size}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], **source, **spec},
        "status": {"phase": "Available"},
    }


def claim(name="claim", size="1Gi", *, bound_to=None, annotations=None, **spec):
    annotations = (annotations or {}) | (BIND_COMPLETED if bound_to else {})
    needs = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default", "uid": str(uuid.uuid4()), "annotations": annotations},
        "spec": {"storageClassName": "local", **needs, **({"volumeName": bound_to} if bound_to else {}), **spec},
    }


def csi_node(name, limit, driver=DRIVER):
    spec = {"drivers": [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": spec}


def mounts(*claims):
    """A pod's `volumes`."""
    return [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": name}} for n, name in enumerate(claims)]
