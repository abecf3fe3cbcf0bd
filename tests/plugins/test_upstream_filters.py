"""What the comparison with kube-scheduler cannot see: explanations, and what preemption and the queue are told."""

import pytest

from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar.framework import Change, Pod
from tests.support import node, pod
from tests.support.offline import cluster_of
from tests.support.storage import claim, csi_node, mounts, storage_class, volume

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ZONE = "topology.kubernetes.io/zone"
WEB = {"app": "web"}
NEAR_WEB = {REQUIRED: [{"topologyKey": ZONE, "labelSelector": {"matchLabels": WEB}}]}
SPREAD = {"topologyKey": ZONE, "maxSkew": 1, "minDomains": 2, "labelSelector": {"matchLabels": WEB}}
PORT = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}
DISK = {"volumes": [{"name": "v", "gcePersistentDisk": {"pdName": "data"}}]}
BOUND = [volume(), claim(bound_to="volume")]
USES_CLAIM = {"volumes": mounts("claim")}


def refusal_of(fields, objects):
    cluster = cluster_of(node("n", labels={ZONE: "a"}), pod("bystander", cpu="0", nodeName="n"), *objects)
    incoming = Pod.parse(pod(**fields))
    verdict = decide(Profile(), incoming, cluster).verdict
    plugin, refusal = next(verdict.first_refusals())
    return cluster, incoming, verdict, plugin, plugin.detail(incoming, cluster, cluster.row_of["n"], refusal.reason)


@pytest.mark.parametrize(
    ("fields", "blocker", "objects", "name", "detail"),
    [
        (PORT, PORT, [], "NodePorts", "80/TCP is taken"),
        (DISK, DISK, [], "VolumeRestrictions", "GCE disk data is in use"),
        (
            USES_CLAIM,
            USES_CLAIM,
            [volume(), claim(bound_to="volume", accessModes=["ReadWriteOncePod"])],
            "VolumeRestrictions",
            "claim claim is in use",
        ),
        (
            USES_CLAIM,
            {"volumes": mounts("old")},
            [*BOUND, volume("old"), claim("old", bound_to="old"), csi_node("n", limit=1)],
            "NodeVolumeLimits",
            "would have 2 volumes of disk.example.com, at most 1",
        ),
        (
            {"labels": WEB, "topologySpreadConstraints": [SPREAD]},
            {"labels": WEB},
            [],
            "PodTopologySpread",
            f"skew by {ZONE} would be 2, at most 1",
        ),
        ({"affinity": {"podAntiAffinity": NEAR_WEB}}, {"labels": WEB}, [], "InterPodAffinity", f"in {ZONE}=a"),
        ({"labels": WEB}, {"affinity": {"podAntiAffinity": NEAR_WEB}}, [], "InterPodAffinity", f"in {ZONE}=a"),
    ],
    ids=["port", "disk", "exclusive claim", "volume limit", "spread", "own anti-affinity", "another's anti-affinity"],
)
def test_a_refusal_caused_by_a_pod_points_at_that_pod(fields, blocker, objects, name, detail):
    cluster, incoming, verdict, plugin, said = refusal_of(fields, [pod("blocker", nodeName="n", **blocker), *objects])
    minded = [other for other in cluster.pods.values() if plugin.minds(incoming, other, cluster)]
    assert plugin.name == name
    assert detail in said
    assert [other.name for other in minded] == ["blocker"]
    assert verdict.resolvable().any()
    assert Change.POD_REMOVED in verdict.wakes_on()
    with cluster.without(minded):
        assert decide(Profile(), incoming, cluster).node


@pytest.mark.parametrize(
    ("fields", "objects", "name", "detail", "change"),
    [
        (
            {},
            [node("n", taints=[{"key": "k", "value": "v", "effect": "NoExecute"}])],
            "TaintToleration",
            "k=v:NoExecute",
            Change.NODE_CHANGED,
        ),
        ({"nodeSelector": {ZONE: "b"}}, [], "NodeAffinity", f"needs {ZONE} In b, has a", Change.NODE_CHANGED),
        ({"cpu": "5"}, [], "NodeResourcesFit", "needs 5 CPU, 4 free", Change.NODE_CHANGED),
        (USES_CLAIM, [*BOUND, volume(on=["far"])], "VolumeBinding", "claim claim is bound to volume", Change.STORAGE),
        (USES_CLAIM, [claim(), storage_class()], "VolumeBinding", "needs 1Gi of class local", Change.STORAGE),
        (USES_CLAIM, [*BOUND, volume(labels={ZONE: "b__c"})], "VolumeZone", "in b,c, the node in a", Change.STORAGE),
        ({"affinity": {"podAffinity": NEAR_WEB}}, [], "InterPodAffinity", "no matching pod", Change.NAMESPACE),
    ],
    ids=["taint", "selector", "larger than the node", "volume elsewhere", "no volume", "volume zone", "pod affinity"],
)
def test_a_refusal_that_no_eviction_mends_says_what_would(fields, objects, name, detail, change):
    _, _, verdict, plugin, said = refusal_of(fields, objects)
    assert plugin.name == name
    assert detail in said
    assert change in verdict.wakes_on()
    assert not verdict.resolvable().any()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (USES_CLAIM, 'persistentvolumeclaim "claim" not found'),
        ({"volumes": [{"name": "tmp", "ephemeral": {}}]}, 'to create the persistentvolumeclaim "pod-tmp"'),
        ({"resourceClaims": [{"name": "gpu"}]}, "none of the supported fields are set"),
    ],
    ids=["missing claim", "missing ephemeral claim", "resource claims"],
)
def test_a_pod_refused_as_a_whole_is_told_why(fields, message):
    _, _, verdict, _, said = refusal_of(fields, [])
    assert message in verdict.message()
    assert said == ""


def test_a_pod_with_no_volumes_builds_no_index_of_storage():
    cluster = cluster_of(node(), storage_class(), csi_node("node", limit=1), *BOUND)
    assert decide(Profile(), Pod.parse(pod()), cluster).node
    assert not {"Supply", "Attached", "CsiNodes", "_InUse"} & {kind.__name__ for kind in cluster._indexes}
