"""Rules of releases after 1.34, on objects as those releases store them."""

import pytest

from bursar._analysis.snapshot.allow_list import allowed
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar.framework import Pod
from tests.support import node, pod
from tests.support.offline import cluster_of, feasible


def cpu(amount):
    return {"cpu": str(amount)}


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
RESIZES = {
    "shrinking": (1, {"resources": {"requests": cpu(3)}, "allocatedResources": cpu(1)}, 3),
    "allocated but not applied": (1, {"resources": {"requests": cpu(1)}, "allocatedResources": cpu(2)}, 2),
    "growing": (3, {"resources": {"requests": cpu(1)}, "allocatedResources": cpu(1)}, 3),
    "infeasible": (9, {"resources": {"requests": cpu(1)}, "allocatedResources": cpu(1), "conditions": INFEASIBLE}, 1),
    "an older kubelet": (2, {}, 2),
}


@pytest.mark.parametrize(("wanted", "status", "counted"), RESIZES.values(), ids=RESIZES)
def test_a_pod_being_resized_as_a_whole_counts_at_its_largest(wanted, status, counted):
    raw = pod(nodeName="a") | {"status": status}
    raw["spec"]["resources"] = {"requests": cpu(wanted)}
    assert [Pod.parse(each).requests["cpu"] for each in (raw, allowed("Pod", raw))] == [counted * 1000] * 2


FEATURES = {
    "RestartAllContainersOnContainerExits": {"container": {"restartPolicyRules": [{"action": "RestartAllContainers"}]}},
    "UserNamespacesHostNetworkSupport": {"hostNetwork": True, "hostUsers": False},
    "VolumeBindMountOptions": {"container": {"volumeMounts": [{"name": "v", "bindMountOptions": ["noexec"]}]}},
}


@pytest.mark.parametrize("feature", FEATURES)
def test_a_pod_goes_only_where_its_features_are_declared(feature):
    new, needy = node("new"), pod(**FEATURES[feature])
    new["status"]["declaredFeatures"] = [feature]
    cluster = cluster_of(allowed("Node", new), node("old"))
    assert feasible(cluster, needy) == feasible(cluster, allowed("Pod", needy)) == {"new"}
    ordinary = pod(hostUsers=False, container={"restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{}]})
    assert feasible(cluster, ordinary) == {"new", "old"}


@pytest.mark.parametrize(("prevents", "expected"), [(True, {"a"}), (False, {"a", "b", "c"})])
def test_a_driver_can_keep_pods_off_nodes_that_lack_it(prevents, expected):
    def stored(kind, name, spec, **meta):
        return allowed(kind, {"metadata": {"name": name, **meta}, "spec": spec})

    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    cluster = cluster_of(
        *map(node, "abc"),
        stored("CSIDriver", "disks", {"preventPodSchedulingIfMissing": prevents}),
        stored("CSINode", "a", {"drivers": [{"name": "disks"}]}),
        stored("CSINode", "b", {"drivers": [{"name": "other"}]}),
        stored("PersistentVolume", "pv", {"csi": {"driver": "disks", "volumeHandle": "h"}}),
        stored("PersistentVolumeClaim", "data", {"volumeName": "pv"}, namespace="default", annotations=bound),
    )
    assert feasible(cluster, pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])) == expected


@pytest.mark.parametrize(("operator", "expected"), [("Gt", {"990"}), ("Lt", {"800"})])
def test_a_toleration_can_compare_numbers(operator, expected):
    values = ("800", "900", "990", "0990", "high", "9" * 19)
    cluster = cluster_of(
        *(node(each, taints=[{"key": "sla", "value": each, "effect": "NoSchedule"}]) for each in values)
    )
    assert feasible(cluster, pod(tolerations=[{"key": "sla", "operator": operator, "value": "900"}])) == expected


@pytest.mark.parametrize(("change", "expected"), [(False, [87, 87]), (True, [68, 81])])
def test_balance_can_be_scored_by_how_much_it_improves(change, expected):
    cluster = cluster_of(node("a"), node("b"), pod("held", cpu=0, memory="8Gi", nodeName="b"))
    profile = Profile({"scores": [{"name": "NodeResourcesBalancedAllocation", "args": {"scoreChange": change}}]})
    [scores] = decide(profile, Pod.parse(pod(cpu=1, memory=0)), cluster).scores.values()
    assert [scores[cluster.row_of[name]] for name in "ab"] == expected


NOT_A_TEST = {"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["test"]}]}


@pytest.mark.parametrize(
    ("kind", "selector", "expected"),
    [
        ("podAffinity", NOT_A_TEST, ["by-prod"]),
        ("podAffinity", {}, ["by-prod", "by-test"]),
        ("podAntiAffinity", NOT_A_TEST, ["empty"]),
    ],
)
def test_a_negative_namespace_selector_holds_as_every_release_reads_it(kind, selector, expected):
    objects = [node("empty")]
    for env in ("prod", "test"):
        objects.append({"kind": "Namespace", "metadata": {"name": env, "labels": {"env": env}}})
        objects += [node(f"by-{env}"), pod(namespace=env, nodeName=f"by-{env}", labels={"app": "db"})]
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, "namespaceSelector": selector}
    raw = pod(affinity={kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    assert sorted(feasible(cluster_of(*objects), raw)) == expected
