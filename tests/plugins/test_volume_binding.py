"""What VolumeBinding keeps and writes between a reservation and the bind."""

import copy

import pytest

from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve, unreserve
from bursar._plugins.volumes.supply import RESERVATION
from bursar._plugins.volumes.volume_binding import VolumeBinding, VolumeBindingArgs
from bursar.framework import Pod, Unschedulable
from tests.support import node, pod
from tests.support.offline import cluster_of, feasible, put
from tests.support.storage import BIND_COMPLETED, DRIVER, claim, mounts, storage_class, volume

RIVAL = pod("rival", volumes=mounts("other"))


def at(version, raw, annotations=None, **spec):
    raw = copy.deepcopy(raw)
    raw["metadata"] |= {"resourceVersion": version} | ({"annotations": annotations} if annotations else {})
    raw["spec"] |= spec
    return raw


DISK, MINE, NEW = at("1", volume("disk", on=["a"])), at("2", claim()), at("3", claim("new", storageClassName="made"))
TAKEN = at("4", DISK, claimRef={"namespace": "default", "name": "claim", "uid": MINE["metadata"]["uid"]})
SELECTED = {"volume.kubernetes.io/selected-node": "a"}


@pytest.fixture
def cluster():
    classes = storage_class(), storage_class("made", DRIVER)
    return cluster_of(node("a"), node("b"), *classes, DISK, MINE, NEW, claim("other"))


def reserved(cluster, *claims, name="db"):
    return reserve(Profile(), Pod.parse(pod(name, volumes=mounts(*claims))), cluster.nodes["a"], cluster)


def pre_bind(cluster, placed):
    return VolumeBinding(VolumeBindingArgs()).pre_bind(placed, cluster.nodes["a"], cluster)


def test_a_reserved_volume_is_withheld_until_its_last_pod_gives_it_back(cluster):
    first, second = reserved(cluster, "claim"), reserved(cluster, "claim", name="twin")
    unreserve(Profile(), first, cluster)
    assert feasible(cluster, RIVAL) == set()
    unreserve(Profile(), second, cluster)
    assert feasible(cluster, RIVAL) == {"a"}
    assert not cluster.objects[RESERVATION]


def test_a_reservation_outlasts_the_growth_of_the_cluster(cluster):
    reserved(cluster, "claim")
    put(cluster, *(node(f"more-{number}") for number in range(20)))
    assert feasible(cluster, RIVAL) == set()


def test_a_claim_being_provisioned_draws_its_other_pods_to_that_node(cluster):
    reserved(cluster, "new")
    assert feasible(cluster, pod(volumes=mounts("new"))) == {"a"}


def test_a_volume_lost_since_the_filter_ran_fails_the_reservation(cluster):
    reserved(cluster, "other", name="rival")
    with pytest.raises(Unschedulable, match="didn't find available persistent volumes"):
        reserved(cluster, "claim")
    assert [each.name for each in cluster.pods.values()] == ["rival"]


def test_a_relabelled_node_reaches_other_volumes(cluster):
    assert feasible(cluster, RIVAL) == {"a"}
    put(cluster, node("b", labels={"kubernetes.io/hostname": "a"}))
    assert feasible(cluster, RIVAL) == {"a", "b"}


def test_each_claim_gets_the_smallest_volume_left(cluster):
    put(cluster, *(at("9", volume(size, size, on=["a"])) for size in ("9Gi", "3Gi", "2Gi")), claim("big", "2Gi"))
    patches, _ = pre_bind(cluster, reserved(cluster, "big", "claim", "other"))
    given = {patch.body["spec"]["claimRef"]["name"]: patch.name for patch in patches}
    assert given == {"claim": "disk", "other": "2Gi", "big": "3Gi"}


def test_writes_name_the_version_that_was_seen_and_nothing_is_kept_afterwards(cluster):
    patches, wait = pre_bind(cluster, reserved(cluster, "claim", "new"))
    assert {patch.name: patch.body["metadata"]["resourceVersion"] for patch in patches} == {"disk": "1", "new": "3"}
    for step in (
        TAKEN,
        at("5", MINE, BIND_COMPLETED, volumeName="disk"),
        at("6", NEW, SELECTED | BIND_COMPLETED, volumeName="made"),
        volume("made", storageClassName="made"),
    ):
        assert not wait.until(0)
        put(cluster, step)
    assert wait.until(0)
    assert not cluster.objects[RESERVATION]
    assert feasible(cluster, RIVAL) == set()


def test_what_an_earlier_attempt_wrote_is_not_written_again(cluster):
    put(cluster, TAKEN, at("5", NEW, SELECTED))
    patches, wait = pre_bind(cluster, reserved(cluster, "claim", "new"))
    assert patches == []
    assert not wait.until(0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        pytest.param([at("7", DISK, claimRef={"namespace": "x", "name": "y"})], "no longer meant", id="volume taken"),
        pytest.param([at("7", NEW)], "provisioning failed", id="annotation removed"),
        pytest.param([claim()], "was replaced", id="claim made anew"),
        pytest.param(
            [volume("far", on=["b"]), at("7", NEW, SELECTED | BIND_COMPLETED, volumeName="far")],
            "node affinity doesn't match",
            id="provisioned out of reach",
        ),
    ],
)
def test_the_wait_ends_when_it_cannot_come_true(cluster, changes, message):
    _, wait = pre_bind(cluster, reserved(cluster, "claim", "new"))
    put(cluster, *changes)
    with pytest.raises(Unschedulable, match=message):
        wait.until(0)
