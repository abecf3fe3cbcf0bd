"""Replacing nodes: the plan, and carrying it out on the real API server."""

import json

import pytest

from bursar._analysis.snapshot.contents import Snapshot
from bursar._analysis.snapshot.state import build_state
from bursar._api.rebalance import RebalanceLimits
from bursar._rebalance.display import plan_lines
from bursar._rebalance.planning import make_plan
from bursar.framework import timestamp
from tests.nodegroups.clusters import POOL, TYPE, ZONE, autoscaler_status, node_pool
from tests.support import ROOT, eventually, node, pod, policy, replica
from tests.support.autoscalers import ClusterAutoscaler, Karpenter, karpenter_definitions
from tests.support.kube import condition

NOON = timestamp("2030-01-01T12:00:00Z")
SIZES = {"large": (16, 0.8), "small": (4, 0.2)}
MOVABLE = {"kind": "Job", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
SMALL = {"name": "small", "allocatable": {"cpu": "4", "memory": "16Gi"}, "price": 0.2, "labels": {POOL: "small"}}
STATUS = autoscaler_status(large=(0, 9), small=(0, 9))
EMPTIED = {"taints": [{"key": "bursar.dev/emptied", "effect": "PreferNoSchedule"}]}
ROLES = [flag for name in ("rebalancer", "replacer") for flag in ("-f", ROOT / f"manifests/optional/{name}.yaml")]


def machine(size, name=None, labels=None, **fields):
    cpu, price = SIZES[size]
    return node(name or size, cpu=cpu, memory=f"{cpu * 4}Gi", price=price, labels=labels or {POOL: size}, **fields)


def pooled(size, name=None):
    labels = {"karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand", TYPE: size, ZONE: "a"}
    return machine(size, name, labels)


def pool(*budgets, policy="WhenEmpty", **spec):
    disruption = {"consolidationPolicy": policy, **({"budgets": list(budgets)} if budgets else {})}
    made = node_pool(requirements={TYPE: list(SIZES), "team": ["a", "b"]}, disruption=disruption, **spec)
    made["metadata"]["annotations"] = {"karpenter.sh/nodepool-hash": "42"}
    made["spec"]["template"]["spec"]["nodeClassRef"] = {"group": "example.com", "kind": "Class", "name": "main"}
    return made


def team(body):
    body["metadata"]["labels"]["team"] = "a"
    return body


def under_cluster_autoscaler(*more, status=STATUS, **fields):
    return [
        status,
        policy(nodeGroups=[SMALL]),
        machine("large", "old"),
        replica("a", "old", cpu=2, **MOVABLE | fields),
        *more,
    ]


def under_karpenter(the_pool):
    full = [team(pooled("small", "full")), pod(nodeName="full", cpu=4)]
    return [the_pool, team(pooled("large", "old")), replica("a", "old", cpu=2, **MOVABLE), *full]


def plan_of(objects, resting=None, **limits):
    snapshot = Snapshot(NOON)
    for each in objects:
        snapshot.put(each["kind"], each)
    state, limits = build_state(snapshot), RebalanceLimits(**{"replace": {}} | limits)
    policies = state.policies
    return make_plan(
        state.cluster, policies.by_scheduler_name, policies.default, limits, state.node_groups(), resting or {}
    )


def test_the_plan_shows_what_comes_what_goes_and_the_saving_after_the_overlap():
    plan = plan_of(under_cluster_autoscaler())
    overlap = (0.8 * 600 + 0.2 * 120) / 3600
    assert plan.as_json()["replacements"] == [
        {
            "launch": [{"name": "new-1", "group": "small", "price": 0.2}],
            "empty": ["old"],
            "moves": 1,
            "saving": 0.6,
            "overlap": round(overlap, 6),
            "savingInFirstMonth": round(0.6 * 730 - overlap, 2),
        }
    ]
    assert "  Launch new-1 from small, at 0.2 an hour" in plan_lines(plan)


NIGHT, MIDDAY = ({"nodes": "0", "schedule": f"0 {hour} * * *", "duration": "2h"} for hour in (22, 11))
NOT_REPLACED = {
    "off until asked for": (under_cluster_autoscaler(), {"replace": None}, "fits on no other node"),
    "a pod that a restart harms": (under_cluster_autoscaler(annotations={}), {}, "belongs to a Job"),
    "the group's minimum": (
        under_cluster_autoscaler(status=autoscaler_status(large=(1, 9), small=(0, 9))),
        {},
        "minimum size of 1",
    ),
    "the group's maximum": (
        under_cluster_autoscaler(status=autoscaler_status(large=(0, 9), small=(0, 0))),
        {},
        "no cheaper",
    ),
    "the spend cap": (under_cluster_autoscaler(), {"replace": {"maxExtraSpend": 0.19}}, "no cheaper"),
    "emptied nodes count against the cap": (
        under_cluster_autoscaler(machine("large", "going", **EMPTIED)),
        {"replace": {"maxExtraSpend": 0.9}},
        "no cheaper",
    ),
    "the group rests": (under_cluster_autoscaler(), {"resting": {"small": "tomorrow"}}, "rests until tomorrow"),
    "the pool consolidates": (
        under_karpenter(pool(policy="WhenEmptyOrUnderutilized")),
        {},
        '"consolidationPolicy": "WhenEmpty"',
    ),
    "the pool's limits": (under_karpenter(pool(limits={"cpu": "3"})), {}, "no cheaper"),
    "the pool's budget": (under_karpenter(pool({"nodes": "0"})), {}, "allows no disruption"),
    "a budget on a schedule": (under_karpenter(pool(MIDDAY)), {}, "allows no disruption"),
    "a static pool": (under_karpenter(pool(replicas=2)), {}, "fixed number"),
}


@pytest.mark.parametrize(("objects", "options", "said"), NOT_REPLACED.values(), ids=NOT_REPLACED)
def test_a_node_is_not_replaced_and_the_plan_says_why(objects, options, said):
    plan = plan_of(objects, **options)
    assert not plan.steps
    assert said in "\n".join(plan_lines(plan))


@pytest.mark.parametrize("budget", [{"nodes": "10%"}, NIGHT, {"nodes": "0", "reasons": ["Drifted"]}])
def test_a_budget_that_does_not_apply_stops_nothing(budget):
    assert plan_of(under_karpenter(pool(budget))).saving == pytest.approx(0.6)


@pytest.mark.parametrize("replace", [None, {}])
def test_no_node_is_emptied_that_a_minimum_size_would_keep(replace):
    nodes = [machine("large", f"n{n}") for n in range(5)]
    pods = [replica("a", f"n{n}", **MOVABLE) for n in range(4)]
    assert len(plan_of([autoscaler_status(large=(3, 9)), *nodes, *pods], replace=replace).steps) == 1


def requests(kube):
    return kube.list("pods", labelSelector="bursar.dev/launch") + (
        kube.list("nodeclaims") if kube.exists("customresourcedefinitions", "nodeclaims.karpenter.sh") else []
    )


def test_under_cluster_autoscaler_a_placeholder_brings_the_node_and_no_kill_leaves_one(
    kube, scene, bursar, start_apply
):
    kube.create(STATUS)
    kube.kubectl("apply", *ROLES)
    kube.patch("schedulingpolicies", "bursar", {"spec": {"nodeGroups": [SMALL]}})
    scene.deploy([machine("large", f"old-{n}") for n in range(2)], ["web"], cpu="1500m")
    with ClusterAutoscaler(kube.control_plane, [machine("small")], boot=None) as autoscaler:
        assert (
            "none was Ready within 1s"
            in bursar("rebalance", "--apply", "--replace", "--launch-timeout=1s", status=1).stderr
        )
        assert not requests(kube)
        assert "small has failed, so it rests" in bursar("rebalance", "--replace").stdout
        kube.delete("leases", "bursar-launches", "bursar-system")

        run = start_apply("--replace")
        eventually(lambda: requests(kube))
        run.kill()
        eventually(lambda: not requests(kube))
        assert not scene.floor().evicted

        autoscaler.boot = 2
        scene.rebalance(replace={})
        eventually(lambda: scene.floor().evicted)
        assert condition(kube.get("nodes", "small-1"), "Ready")["status"] == "True"
        eventually(lambda: scene.condition().get("reason") == "NothingToMove")
    assert (scene.fill(), autoscaler.launched, scene.floor().violations) == ({"small-1": 2}, ["small-1"], [])
    assert scene.tainted("bursar.dev/emptied") == {"old-0", "old-1"}
    assert not requests(kube)


def test_under_karpenter_a_claim_brings_the_node_and_the_next_leader_settles_what_is_left(
    kube, bursar, start_operator, request
):
    kube.create(*karpenter_definitions())
    owner = kube.create(pool())["metadata"]["uid"]
    scene = request.getfixturevalue("scene")
    kube.kubectl("apply", *ROLES)
    scene.deploy([team(pooled("large", f"old-{n}")) for n in range(2)], ["web", "api"], cpu="900m")
    kube.create(team(pooled("small", "full")), pod("anchor", nodeName="full", cpu=4))
    with Karpenter(kube.control_plane, [team(pooled("small"))], boot=600) as karpenter:
        scene.rebalance(replace={})
        [claim] = eventually(lambda: karpenter.launched and requests(kube))
        scene.operator.kill()
        kube.patch("schedulingpolicies", "bursar", {"spec": {"rebalance": None}})
        kube.delete("leases", "bursar", "kube-system")  # Only so that the test need not wait for it to run out.
        start_operator()
        eventually(lambda: not requests(kube) and not kube.exists("nodes", "small-1"))

        karpenter.boot, scene.kubelet.start_up = 0.5, lambda _: 1
        applied = json.loads(bursar("rebalance", "--apply", "--replace", "-o", "json").stdout)["applied"]
    assert [each["name"] for each in applied["replacements"][0]["launch"]] == ["small-2"]
    assert (scene.fill(), scene.floor().violations) == ({"small-2": 4, "full": 1}, [])
    for each in (*requests(kube), kube.get("nodes", "small-2")):
        assert "do-not-disrupt" not in str(each["metadata"]["annotations"])
        assert "bursar.dev/launch" not in each["metadata"]["labels"]

    meta = claim["metadata"]
    assert meta["ownerReferences"][0]["uid"] == owner
    assert meta["annotations"] == {"karpenter.sh/nodepool-hash": "42", "karpenter.sh/do-not-disrupt": "true"}
    assert (
        meta["labels"].items() >= {"team": "a", "example.com/class": "main", "karpenter.sh/nodepool": "default"}.items()
    )
    assert {"key": TYPE, "operator": "In", "values": ["small"]} in claim["spec"]["requirements"]
