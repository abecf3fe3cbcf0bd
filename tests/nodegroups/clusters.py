"""Clusters with node groups."""

import json

import yaml

from bursar._nodegroups.groups import NodeGroup
from bursar.framework import Node
from tests.support import node, pod

POOL, TYPE, ZONE = "eks.amazonaws.com/nodegroup", "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
NODE_POOL, CAPACITY = "karpenter.sh/nodepool", "karpenter.sh/capacity-type"


def group(name, cpu, price, gib=None, resources=None, labels=None, taints=(), **fields):
    memory = f"{gib or cpu * 4}Gi"
    raw = node(name, cpu=cpu, memory=memory, price=price, resources=resources, labels=labels, taints=list(taints))
    return NodeGroup(name, Node.parse(raw), **fields)


def autoscaler_status(**groups):
    """Each group is (minimum, maximum), and perhaps the status of its scale-up."""
    entries = [
        {
            "name": name,
            "health": {"minSize": least, "maxSize": most, "lastProbeTime": "2030-01-01T00:00:00Z"},
            "scaleUp": {"status": (state or ["NoActivity"])[0], "backoffInfo": {"errorMessage": "account 1234"}},
        }
        for name, (least, most, *state) in groups.items()
    ]
    meta = {"name": "cluster-autoscaler-status", "namespace": "kube-system"}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": meta,
        "data": {"status": yaml.dump({"nodeGroups": entries})},
    }


def daemon_set(name, cpu, memory="128Mi", **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(cpu=cpu, memory=memory, **spec)["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }


def node_pool(name="default", requirements=None, **spec):
    """`requirements` gives the values that each key may have."""
    listed = [{"key": key, "operator": "In", "values": values} for key, values in (requirements or {}).items()]
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": {"spec": {"requirements": listed}}, **spec},
    }


def pool_requiring(*requirements, name="default", **spec):
    """Each is written as `key operator value,value`."""
    pool = node_pool(name, **spec)
    for key, operator, *values in map(str.split, requirements):
        listed = {"values": values[0].split(",")} if values else {}
        pool["spec"]["template"]["spec"]["requirements"].append({"key": key, "operator": operator, **listed})
    return pool


def pooled(name, instance_type, zone="zone-a", *, pool="default", labels=None, **fields):
    """A node of a NodePool, on demand."""
    given = {NODE_POOL: pool, TYPE: instance_type, ZONE: zone, CAPACITY: "on-demand"}
    return node(name, labels=given | (labels or {}), **fields)


def config_map(name, namespace, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data}


def stored(**by_key):
    """The ConfigMap of what bursar has learnt."""
    return config_map("bursar-node-groups", "bursar-system", **{key: json.dumps(each) for key, each in by_key.items()})
