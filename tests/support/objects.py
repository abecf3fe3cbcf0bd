"""Kubernetes objects as plain dicts, with defaults for whatever a test does not care about.

Extra keyword arguments become fields of `spec`, under Kubernetes' own names: `pod("a", nodeName="n1")`.
"""

import uuid


def definition(group, version, kind, plural, *, scope="Cluster", schema=None, **more):
    """A CustomResourceDefinition that by default takes any object. `more` are fields of its one version."""
    schema = schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    # Kubernetes' own groups ask for this annotation.
    annotations = {"api-approved.kubernetes.io": "unapproved, for tests"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": annotations},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}, **more}
            ],
        },
    }


# Stands in for metrics-server, so that a test can write the samples.
METRICS_API = definition("metrics.k8s.io", "v1beta1", "NodeMetrics", "nodes")


def node(
    name="node", *, cpu="4", memory="16Gi", pods=110, resources=None, price=None, labels=None, annotations=None, **spec
):
    allocatable = _quantities({"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})})
    priced = {} if price is None else {"bursar.dev/cost-override": str(price)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _metadata(name, {"kubernetes.io/hostname": name, **(labels or {})}, priced | (annotations or {})),
        "spec": spec,
        "status": {
            "allocatable": allocatable,
            "capacity": dict(allocatable),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(
    name="pod",
    *,
    namespace="default",
    cpu="100m",
    memory="128Mi",
    resources=None,
    labels=None,
    annotations=None,
    owner=None,
    container=None,
    metadata=None,
    **spec,
):
    """`resources` adds extended resources; `owner` is a controller's kind; `container` adds fields to the container."""
    extended = _quantities(resources or {})
    needs = {"requests": _quantities({"cpu": cpu, "memory": memory}) | extended}
    if extended:
        needs["limits"] = extended
    meta = _metadata(name, labels, annotations) | {"namespace": namespace, "creationTimestamp": "2025-01-01T00:00:00Z"}
    if owner:
        api_version = "batch/v1" if owner == "Job" else "apps/v1"
        meta["ownerReferences"] = [
            {"apiVersion": api_version, "kind": owner, "name": "owner", "uid": f"uid-{owner}", "controller": True}
        ]
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    main = {"name": "main", "image": "app", "resources": needs, **(container or {})}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": meta | (metadata or {}),
        "spec": {"schedulerName": "bursar", "containers": [main], **spec},
        "status": running if spec.get("nodeName") else {"phase": "Pending"},
    }


def replica(workload, at="", *, kind="ReplicaSet", labels=None, **fields):
    """A pod of the controller named `workload`, on the node `at`."""
    body = pod(
        f"{workload}-{uuid.uuid4().hex[:5]}",
        owner=kind,
        labels={"app": workload} | (labels or {}),
        nodeName=at,
        **fields,
    )
    body["metadata"]["ownerReferences"][0] |= {"name": workload, "uid": workload}
    return body


def controller(name, replicas, *, kind="Deployment", metadata=None, spec=None, **pod_fields):
    """A Deployment, ReplicaSet or StatefulSet whose pods are labelled `app: name`."""
    body = pod(labels={"app": name}, **pod_fields)
    template = {"metadata": {key: body["metadata"][key] for key in ("labels", "annotations")}, "spec": body["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default", **(metadata or {})},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template,
            **(spec or {}),
        },
    }


def policy(name="bursar", **spec):
    """In `filters`, `scores` and `permits`, a bare plugin name stands for `{"name": ...}`."""
    for chain in {"filters", "scores", "adjustScores", "permits"} & spec.keys():
        spec[chain] = [{"name": entry} if isinstance(entry, str) else entry for entry in spec[chain]]
    return {"apiVersion": "bursar.dev/v1alpha1", "kind": "SchedulingPolicy", "metadata": {"name": name}, "spec": spec}


def namespace(name, labels=None):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}}


def priority_class(name, value, **fields):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return {**kind, "metadata": {"name": name}, "value": value, **fields}


def _metadata(name, labels, annotations):
    # The API server replaces the uid; code under test with no cluster needs one.
    return {"name": name, "uid": str(uuid.uuid4()), "labels": labels or {}, "annotations": annotations or {}}


def _quantities(amounts):
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}
