"""A plan leaves alone the nodes of a ProvisioningRequest, the room of a CapacityBuffer, and what Kueue has admitted."""

import pytest

from bursar._consolidation.bookings import book_room
from bursar._engine.profile import Profile
from tests.consolidation.clusters import deploy, plan_on, running
from tests.nodegroups.clusters import group
from tests.support import pod, replica
from tests.support.offline import put

LARGE, SMALL = group("large", 8, 0.8), group("small", 4, 0.2)
CONSUMES = {"autoscaling.x-k8s.io/consume-provisioning-request": "train"}


def named(kind, name, **fields):
    return {"kind": kind, "metadata": {"name": name, "namespace": "default"}, **fields}


def template(cpu):
    return named("PodTemplate", "shape", template={"spec": pod(cpu=cpu)["spec"]})


def buffer(replicas):
    return named("CapacityBuffer", "spare", status={"replicas": replicas, "podTemplateRef": {"name": "shape"}})


def request(*conditions):
    spec = {"podSets": [{"count": 1, "podTemplateRef": {"name": "shape"}}]}
    status = {"conditions": [{"type": each, "status": "True"} for each in conditions]}
    return named("ProvisioningRequest", "train", spec=spec, status=status)


def emptied(cluster):
    return [node.name for node in plan_on(cluster).emptied]


@pytest.mark.parametrize(("replicas", "nodes"), [(0, 1), (1, 1), (3, 0), (10**9, 0)])
def test_a_node_goes_only_if_the_buffer_still_has_its_room(replicas, nodes):
    cluster = running(a=LARGE, b=LARGE)
    deploy(cluster, "web", ["a"], cpu="2")
    deploy(cluster, "api", ["b"], cpu="2")
    put(cluster, template("3"), buffer(replicas))
    assert len(emptied(cluster)) == nodes


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["Accepted"], []),
        (["Provisioned"], []),
        (["Provisioned", "BookingExpired"], ["dear"]),
        (["Failed"], ["dear"]),
    ],
)
def test_no_pod_moves_to_the_node_of_a_request(conditions, expected):
    cluster = running(dear=LARGE, launched=SMALL)
    deploy(cluster, "web", ["dear"], cpu="1")
    put(cluster, template("1"), request(*conditions))
    assert emptied(cluster) == expected


def test_a_request_that_waits_for_nodes_holds_no_room_on_others():
    cluster = running(a=LARGE, b=LARGE)
    deploy(cluster, "web", ["a"], cpu="2")
    deploy(cluster, "api", ["b"], cpu="2")
    put(cluster, template("6"), request("Accepted"))
    assert len(emptied(cluster)) == 1


def test_the_node_stays_the_requests_while_its_pods_run():
    cluster = running(dear=LARGE, launched=SMALL)
    deploy(cluster, "web", ["dear"], cpu="1")
    deploy(cluster, "train", ["launched"], cpu="1", annotations=CONSUMES)
    assert emptied(cluster) == []


def test_a_missing_template_is_named():
    cluster = running(a=LARGE)
    put(cluster, replica("web", "a"), buffer(1))
    assert any("default/spare" in note and "shape was not found" in note for note in plan_on(cluster).notes)


def test_a_pod_that_kueue_has_admitted_stays():
    cluster = running(a=LARGE, b=LARGE)
    for name in "ab":
        put(cluster, replica("web", name, labels={"kueue.x-k8s.io/managed": "true"}))
    plan = plan_on(cluster)
    assert not plan.moves
    assert "Kueue" in plan.kept["a"].reason


def test_pod_sets_that_share_a_template_each_get_their_room():
    cluster = running(dear=LARGE, first=SMALL, second=SMALL)
    deploy(cluster, "web", ["dear"], cpu="1")
    thrice = request("Provisioned")
    thrice["spec"]["podSets"] *= 3
    put(cluster, template("3"), thrice)
    with cluster.transaction():
        book_room(cluster, Profile())
        assert sorted(cluster.pods[uid].node for uid in cluster.nominees) == ["dear", "first", "second"]
