"""The objects of dynamic resource allocation. Extra keyword arguments are fields, under Kubernetes' own names."""

import uuid

from tests.support.objects import pod

DRIVER, API = "gpu.example.com", "resource.k8s.io/v1"
GATES = "--feature-gates=" + ",".join(
    f"DRA{name}=true"
    for name in (
        "DeviceTaints",
        "PartitionableDevices",
        "ConsumableCapacity",
        "DeviceBindingConditions",
        "ExtendedResource",
    )
)
"""What Kubernetes 1.34 offers behind gates, and later releases by default."""
API_SERVER_FLAGS = (GATES, "--runtime-config=resource.k8s.io/v1alpha3=true")


def _object(kind, name, spec, **meta):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name, "uid": str(uuid.uuid4()), **meta}, "spec": spec}


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", driver=DRIVER, **spec):
    return _object("DeviceClass", name, {"selectors": cel(f'device.driver == "{driver}"'), **spec})


def device(name, attributes=None, memory=None, **fields):
    """An attribute is a bool, an int, a string, or a dict as in the API."""
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {key: v if isinstance(v, dict) else {kinds[type(v)]: v} for key, v in (attributes or {}).items()}
    capacity = {"capacity": {"memory": {"value": memory}}} if memory else {}
    return {"name": name, **({"attributes": typed} if typed else {}), **capacity, **fields}


def resource_slice(node, devices=1, *, name=None, pool=None, driver=DRIVER, generation=1, slices=1, **spec):
    """`devices` is a list or a count. With no node, say where they are with `allNodes` or the like."""
    listed = [device(f"gpu-{n}") for n in range(devices)] if isinstance(devices, int) else devices
    pool = {"name": pool or node or "fabric", "generation": generation, "resourceSliceCount": slices}
    place = {"nodeName": node} if node else {}
    spec = {"driver": driver, "pool": pool, "devices": listed, **place, **spec}
    return _object("ResourceSlice", name or f"{pool['name']}-{driver}", spec)


def request(name="gpu", *selectors, of="gpu", **fields):
    return {"name": name, "exactly": {"deviceClassName": of, "selectors": cel(*selectors), **fields}}


def first_available(name, *requests):
    return {"name": name, "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in requests]}


def claim(name="claim", *requests, namespace="default", **devices):
    spec = {"devices": {"requests": list(requests or [request()]), **devices}}
    return _object("ResourceClaim", name, spec, namespace=namespace)


def claim_template(name="template", *requests, **devices):
    return _object(
        "ResourceClaimTemplate", name, {"spec": claim(name, *requests, **devices)["spec"]}, namespace="default"
    )


def allocation(node, *devices, pool=None, driver=DRIVER, **fields):
    results = [{"request": "gpu", "driver": driver, "pool": pool or node, "device": name, **fields} for name in devices]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"devices": {"results": results}} | ({"nodeSelector": {"nodeSelectorTerms": [term]}} if node else {})


def allocated(raw, node, *devices, **fields):
    return raw | {"status": {"allocation": allocation(node, *devices, **fields)}}


def claiming(name="pod", *claims, **fields):
    """A pod that uses these claims, or one of its own name."""
    return pod(name, resourceClaims=[{"name": each, "resourceClaimName": each} for each in claims or [name]], **fields)


def from_template(name, template="template", **fields):
    return pod(name, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": template}], **fields)


def running(name, node, *devices, **fields):
    """A bound pod, and the allocated claim that its template gave it."""
    raw, own = from_template(name, nodeName=node, **fields), allocated(claim(f"{name}-gpu"), node, *devices)
    uid = raw["metadata"]["uid"]
    raw["status"] |= {
        "phase": "Running",
        "resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}],
    }
    own["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
    ]
    own["status"]["reservedFor"] = [{"resource": "pods", "name": name, "uid": uid}]
    return raw, own


def results(raw):
    return raw.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def held(kube, name):
    """A claim's devices, as `pool/device`."""
    return sorted(f"{each['pool']}/{each['device']}" for each in results(kube.get("resourceclaims", name)))


def set_status(kube, name, **status):
    return kube.patch("resourceclaims", name, {"status": status}, subresource="status")
