"""A gang's room is reserved whole or not at all."""

import pytest

from bursar._engine.gangs import Member, gang_plugin, imagine_gang, reserve_gang
from bursar._engine.profile import Profile
from bursar._plugins.gang import GROUP_LABEL, SIZE_ANNOTATION
from bursar.framework import Cluster, Node, Pod, Unschedulable
from tests.support import node, pod

FOLLOWS = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"role": "head"}}}


def cluster_of(cpus, *pods):
    cluster = Cluster()
    for number, cpu in enumerate(cpus):
        cluster.put_node(Node.parse(node(f"n{number}", cpu=cpu)))
    for raw in pods:
        cluster.put_pod(Pod.parse(raw))
    return cluster


def members(*specs):
    profile = Profile()
    return [
        Member(profile, Pod.parse(pod(f"m{n}", **spec | {"labels": {GROUP_LABEL: "job", **spec.get("labels", {})}})))
        for n, spec in enumerate(specs)
    ]


CASES = {
    "all fit": ([4, 4], [{"cpu": 2}] * 4, 4, 4),
    "one short": ([4, 4], [{"cpu": 2}] * 5, 5, 0),
    "more than the minimum": ([4, 4], [{"cpu": 2}] * 5, 3, 4),
    "the large go first": ([4, 1], [{"cpu": 1}, {"cpu": 4}], 2, 2),
    "the small make up the number": ([4], [{"cpu": 4}, {"cpu": 1}, {"cpu": 1}], 2, 2),
    "the choosy go first": ([2, 2], [{"cpu": 2}, {"cpu": 1, "nodeSelector": {"kubernetes.io/hostname": "n0"}}], 2, 2),
    "one follows another": (
        [4, 4],
        [
            {"cpu": 2, "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [FOLLOWS]}}},
            {"cpu": 1, "labels": {"role": "head"}},
        ],
        2,
        2,
    ),
}


@pytest.mark.parametrize(("nodes", "specs", "need", "reserved"), CASES.values(), ids=CASES)
def test_room_is_reserved_for_enough_members_or_for_none(nodes, specs, need, reserved):
    cluster = cluster_of(nodes)
    assert reserve_gang(members(*specs), need, cluster).enough == bool(reserved)
    assert len(cluster.pods) == reserved


@pytest.mark.parametrize(("size", "victims"), [(2, ["low"]), (3, None)], ids=["then it fits", "it would not fit"])
def test_victims_are_named_only_if_the_whole_gang_then_fits(size, victims):
    running = [pod("low", cpu=4, nodeName="n0", priority=1), pod("high", cpu=4, nodeName="n1", priority=9)]
    cluster = cluster_of([4, 4, 4], *running)
    seating = imagine_gang(members(*[{"cpu": 4, "priority": 5}] * size), size, cluster, preempt=True)
    assert ([v.name for seat in seating.seats for v in seat.victims] if seating.enough else None) == victims
    assert sorted(each.name for each in cluster.pods.values()) == ["high", "low"]


def test_a_member_does_not_preempt_its_own_gang():
    cluster = cluster_of([4, 4], pod("own", cpu=4, nodeName="n0", labels={GROUP_LABEL: "job"}))
    assert not imagine_gang(members(*[{"cpu": 4, "priority": 5}] * 2), 2, cluster, preempt=True).enough


@pytest.mark.parametrize("size", ["", "0", "-2", "2.5", "four", "9" * 50])
def test_a_size_that_is_no_count_is_refused(size):
    [(profile, member)] = members({"annotations": {SIZE_ANNOTATION: size}})
    with pytest.raises(Unschedulable, match="gang-size must be a whole number"):
        gang_plugin(profile).group_of(member, Cluster())
