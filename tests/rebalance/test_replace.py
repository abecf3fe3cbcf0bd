"""Replacing nodes: the plan."""

import pytest

from bursar._analysis.snapshot.contents import Snapshot
from bursar._analysis.snapshot.state import build_state
from bursar._api.rebalance import RebalanceLimits
from bursar._rebalance.display import plan_lines
from bursar._rebalance.planning import make_plan
from bursar.framework import timestamp
from tests.nodegroups.clusters import POOL, TYPE, ZONE, autoscaler_status, node_pool
from tests.support import node, pod, policy, replica

NOON = timestamp("2030-01-01T12:00:00Z")
SIZES = {"large": (16, 0.8), "small": (4, 0.2)}
MOVABLE = {"kind": "Job", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
SMALL = {"name": "small", "allocatable": {"cpu": "4", "memory": "16Gi"}, "price": 0.2, "labels": {POOL: "small"}}
STATUS = autoscaler_status(large=(0, 9), small=(0, 9))
EMPTIED = {"taints": [{"key": "bursar.dev/emptied", "effect": "PreferNoSchedule"}]}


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
