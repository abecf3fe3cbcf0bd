"""The default chain keeps replicas apart and off spot, and lets cost decide the rest."""

import json
from collections import Counter

import pytest

from benchmarks.availability import Fleet, under_bursar
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve
from bursar._engine.validation import PolicyError
from bursar.framework import ZONE, Pod
from tests.support import controller, eventually, node, pod, replica
from tests.support.offline import cluster_of

SPOT = "bursar.dev/spot"
FLEET = [
    node(f"{kind}-{zone}", cpu=16, price=price + n / 100, labels={ZONE: zone, "karpenter.sh/capacity-type": kind})
    for kind, price in (("spot", 0.1), ("fixed", 0.4))
    for n, zone in enumerate("abcd")
]


def place(cluster, count, workload="web", spec=None, **fields):
    profile, placed = Profile(spec), []
    for _ in range(count):
        new = Pod.parse(replica(workload, **fields))
        placed.append(reserve(profile, new, decide(profile, new, cluster).node, cluster))
    return placed


def on_spot(pods):
    return sum(each.node.startswith("spot") for each in pods)


def zones(pods):
    return {each.node[-1] for each in pods}


def adjusted(name="Availability", **entry):
    return {"spec": {"adjustScores": [{"name": name, **entry}]}}


SHARES = {
    "single replica": (1, {}, 0),
    "two": (2, {}, 1),
    "three": (3, {}, 2),
    "ten": (10, {}, 6),
    "StatefulSet": (3, {"kind": "StatefulSet"}, 0),
    "an operator's pods": (3, {"kind": "Cluster"}, 2),
    "Job": (3, {"kind": "Job"}, 3),
    "not safe to evict": (3, {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}, 0),
    "a protected Job": (1, {"kind": "Job", "annotations": {"karpenter.sh/do-not-disrupt": "2h"}}, 0),
    "never": (3, {"annotations": {SPOT: "never"}}, 0),
    "always": (3, {"kind": "StatefulSet", "annotations": {SPOT: " Always"}}, 3),
    "a percentage": (10, {"annotations": {SPOT: "30%"}}, 3),
    "a bare number": (4, {"kind": "Job", "cpu": 9, "annotations": {SPOT: "50"}}, 2),
    "a bad value": (3, {"annotations": {SPOT: "150%"}}, 2),
    "args": (4, adjusted(args={"spotPercent": 25}), 1),
    "args for a StatefulSet": (4, {"kind": "StatefulSet", **adjusted(args={"statefulSetSpotPercent": 50})}, 2),
    "disabled": (3, adjusted(enabled=False), 3),
    "SpotShare as a score": (10, {"kind": "StatefulSet", **adjusted("SpotShare", args={"spotPercent": 90})}, 9),
    "SpotShare as a filter": (3, {"spec": {"filters": [{"name": "SpotShare", "args": {"spotPercent": 100}}]}}, 3),
    "a chain of its own": (3, {"spec": {"scores": [{"name": "CheapestNode"}]}}, 3),
}


@pytest.mark.parametrize(("count", "fields", "expected"), SHARES.values(), ids=SHARES)
def test_how_many_replicas_go_to_spot(count, fields, expected):
    assert on_spot(place(cluster_of(*FLEET), count, **fields)) == expected


def test_the_annotation_may_be_on_the_controller():
    owner = controller("web", 3, kind="ReplicaSet", metadata={"annotations": {SPOT: "never"}})
    assert on_spot(place(cluster_of(*FLEET, owner), 3)) == 0


@pytest.mark.parametrize(
    ("fields", "most"), [({}, 3), (adjusted(args={"zones": 2}), 2), (adjusted(args={"zones": 9}), 4)]
)
def test_a_scale_up_covers_zones_at_every_step_and_then_cost_decides(fields, most):
    placed = place(cluster_of(*FLEET), 8, **fields)
    assert [len(zones(placed[:count])) for count in range(1, 9)] == [min(count, most) for count in range(1, 9)]


def test_with_no_zones_replicas_take_two_nodes_and_no_more():
    cluster = cluster_of(*(node(f"n{n}", price=1 + 3 * n) for n in range(4)))
    assert Counter(each.node for each in place(cluster, 5)) == {"n0": 4, "n1": 1}


def test_it_leaves_no_pod_pending():
    assert on_spot(place(cluster_of(FLEET[0]), 3, kind="StatefulSet")) == 3


@pytest.mark.parametrize("surge", [0, 1])
@pytest.mark.parametrize("first_to_go", range(3))
def test_a_rolling_update_keeps_the_zones_and_a_replica_off_spot(surge, first_to_go):
    desired = {"annotations": {"deployment.kubernetes.io/desired-replicas": "3"}}
    cluster = cluster_of(*FLEET, controller("web-2", 1, kind="ReplicaSet", metadata=desired))
    old = place(cluster, 3, "web-1", labels={"pod-template-hash": "1"})
    for going in old[first_to_go:] + old[:first_to_go]:
        if not surge:
            cluster.drop_pod(going.uid)
        place(cluster, 1, "web-2", labels={"pod-template-hash": "2"})
        assert len(zones(cluster.pods.values())) == 3
        cluster.drop_pod(going.uid)
        assert on_spot(cluster.pods.values()) < 3
    assert (len(zones(cluster.pods.values())), on_spot(cluster.pods.values())) == (3, 2)


def test_one_point_of_a_pods_own_preference_outranks_it():
    def prefers(weight, key, *values):
        return {
            "weight": weight,
            "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": values}]},
        }

    terms = [prefers(99, ZONE, *"abcd"), prefers(1, "kubernetes.io/hostname", "spot-d")]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}
    assert {each.node for each in place(cluster_of(*FLEET), 3, affinity=affinity)} == {"spot-d"}


def test_the_policy_tells_a_buyer_whether_a_pod_may_be_on_spot():
    cluster, new = cluster_of(FLEET[-1]), Pod.parse(replica("web"))
    assert not Profile().spot_allowed(new, cluster)
    assert Profile({"scores": []}).spot_allowed(new, cluster)
    place(cluster, 1)
    assert Profile().spot_allowed(new, cluster)


def test_adjusting_keeps_the_rest_of_the_default_chain():
    changes = [{"name": "PodTopologySpread", "weight": 7}, {"name": "ImageLocality"}, {"name": "MarginalCost"}]
    scores = Profile({"adjustScores": changes}).scores
    default = {plugin.name: weight for plugin, weight in Profile().scores}
    assert {plugin.name: weight for plugin, weight in scores} == default | {"PodTopologySpread": 7, "ImageLocality": 1}
    assert next(plugin for plugin, weight in scores if weight == 7).args.defaulting_type == "List"


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"adjustScores": [{"name": "Availabilty"}]}, r'adjustScores\[0\].name.*did you mean "Availability"'),
        (adjusted(args={"zones": 0})["spec"], r"adjustScores\[0\].args.zones"),
        (adjusted()["spec"] | {"scores": []}, "only one of them"),
    ],
)
def test_a_wrong_adjustment_is_named(spec, said):
    with pytest.raises(PolicyError, match=said):
        Profile(spec)


def test_a_generated_fleet_is_safe_before_and_after_a_rebalance():
    fleet = Fleet(60, seed=2)
    services = [each for each in fleet.controllers if each["metadata"]["name"].startswith("service")]
    for figures in map(fleet.figures, under_bursar(fleet)):
        assert figures["services in all three zones"] == len(services) == 59
        assert not any(count for name, count in figures.items() if "on spot" in name)


def test_explain_says_what_it_costs(bursar, tmp_path):
    (tmp_path / "fleet.json").write_text(json.dumps({"kind": "List", "items": FLEET}))
    (tmp_path / "web.json").write_text(json.dumps(controller("web", 3, cpu=4, memory="4Gi")))
    text = bursar("explain", "--snapshot", "fleet.json", "-f", "web.json", cwd=tmp_path).stdout
    assert "Availability overrode the cheaper node spot-a (0.1 an hour)" in text
    assert "costs 0.075 an hour more, 54.75 a month" in text
    assert "default/web-1: Availability overrode" in text


def test_a_bad_annotation_gets_an_event_and_the_default(kube, operator):
    kube.create(*FLEET, pod("web", owner="ReplicaSet", annotations={SPOT: "sometimes"}))
    assert kube.wait_bound("web") == "fixed-a"
    [event] = eventually(lambda: [each for each in kube.events("web") if each["type"] == "Warning"])
    assert f"{SPOT} must be never, always or a percentage up to 100, not 'sometimes'" in event["message"]


@pytest.mark.parametrize(
    ("types", "fields", "expected"),
    [
        pytest.param("xy", {}, {"steady": 2, "x": 3, "y": 1}, id="default"),
        pytest.param("x", {}, {"steady": 3, "x": 3}, id="one-market"),
        pytest.param("xy", adjusted(args={"marketPercent": 100}), {"steady": 2, "x": 4}, id="no-limit"),
        pytest.param("xy", {"annotations": {SPOT: "always"}}, {"x": 3, "y": 3}, id="always"),
        pytest.param("x", {"annotations": {SPOT: "always"}}, {"x": 6}, id="always-on-one-market"),
    ],
)
def test_one_spot_market_gets_at_most_half_of_the_replicas(types, fields, expected):
    spot = [
        node(name, price=price, labels={"karpenter.sh/capacity-type": "spot", "node.kubernetes.io/instance-type": name})
        for name, price in zip(types, (0.1, 0.5), strict=False)
    ]
    placed = place(cluster_of(node("steady", price=5), *spot), 6, **fields)
    assert Counter(each.node for each in placed) == expected
