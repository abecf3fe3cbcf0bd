"""What cluster-autoscaler's groups and Karpenter's pools allow a plan."""

import dataclasses

import pytest

from bursar._analysis.snapshot.contents import Snapshot
from bursar._analysis.snapshot.state import build_state
from bursar._api.memory import Backoff, Memory
from bursar._api.rebalance import RebalanceLimits
from bursar._consolidation import planner
from bursar._consolidation.output import as_json, as_lines
from bursar.framework import timestamp
from tests.nodegroups.clusters import POOL, TYPE, ZONE, autoscaler_status, node_pool
from tests.support import node, pod, policy, replica

NOON = timestamp("2030-01-01T12:00:00Z")
SIZES = {"large": (16, 0.8), "small": (4, 0.2)}
MOVABLE = {"kind": "Job", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
SMALL = {"name": "small", "allocatable": {"cpu": "4", "memory": "16Gi"}, "price": 0.2, "labels": {POOL: "small"}}
STATUS = autoscaler_status(large=(0, 9), small=(0, 9))
EMPTIED = {"taints": [{"key": "bursar.dev/emptied", "effect": "PreferNoSchedule"}]}
CONSOLIDATES = "WhenEmptyOrUnderutilized"


def machine(size, name, labels=None, **fields):
    cpu, price = SIZES[size]
    made = node(name, cpu=cpu, memory=f"{cpu * 4}Gi", labels=labels or {POOL: size}, **fields)
    made["metadata"]["annotations"]["bursar.dev/cost"] = str(price)
    return made


def pooled(size, name):
    labels = {"karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand", TYPE: size, ZONE: "a"}
    return machine(size, name, labels)


def pool(*budgets, policy="WhenEmpty", **spec):
    disruption = {"consolidationPolicy": policy, **({"budgets": list(budgets)} if budgets else {})}
    return node_pool(requirements={TYPE: list(SIZES)}, disruption=disruption, **spec)


def under_cluster_autoscaler(*more, status=STATUS, **fields):
    moving = replica("a", "old", cpu=2, **MOVABLE | fields)
    return [status, policy(nodeGroups=[SMALL]), machine("large", "old"), moving, *more]


def under_karpenter(the_pool, *, fill=4, **fields):
    full = [pooled("small", "full"), pod(nodeName="full", cpu=fill)]
    return [the_pool, pooled("large", "old"), replica("a", "old", cpu=2, **MOVABLE | fields), *full]


def plan_of(objects, memory=None, **limits):
    snapshot = Snapshot(NOON)
    for each in objects:
        snapshot.put(each["kind"], each)
    state = build_state(snapshot)
    limits = RebalanceLimits(**{"replace": {}} | limits)
    settings = dataclasses.replace(state.settings(), limits=limits, memory=memory or Memory())
    return planner.plan(state.cluster, state.node_groups(), settings)


def text_of(plan):
    return "\n".join(as_lines(as_json(plan)))


def test_the_plan_shows_what_comes_what_goes_and_the_saving_after_the_overlap():
    [shown] = as_json(plan_of(under_cluster_autoscaler()))["replacements"]
    [launch] = shown.pop("launch")
    overlap = (0.8 * 600 + 0.2 * 120) / 3600
    assert launch.items() >= {"name": "new-1", "group": "small", "price": 0.2}.items()
    assert shown == {
        "empty": ["old"],
        "moves": 1,
        "saving": 0.6,
        "overlap": round(overlap, 6),
        "savingInFirstMonth": round(0.6 * 730 - overlap, 2),
    }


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
    "the spend cap": (under_cluster_autoscaler(), {"replace": {"maxExtraSpend": 0.19}}, "limit of 0.19 an hour"),
    "emptied nodes count against the cap": (
        under_cluster_autoscaler(machine("large", "going", **EMPTIED)),
        {"replace": {"maxExtraSpend": 0.9}},
        "limit of 0.9 an hour",
    ),
    "also once their taint has run out": (
        under_cluster_autoscaler(machine("large", "going", annotations={"bursar.dev/emptied-until": "2020-01-01"})),
        {"replace": {"maxExtraSpend": 0.9}},
        "limit of 0.9 an hour",
    ),
    "the group backs off": (
        under_cluster_autoscaler(),
        {"memory": Memory(groups={"small": Backoff(until=NOON + 60)})},
        "backs off from it until 2030-01-01T12:01:00Z",
    ),
    "the pool consolidates": (under_karpenter(pool(policy=CONSOLIDATES)), {}, "consolidates on its own"),
    "the pool's limits": (under_karpenter(pool(limits={"cpu": "3"})), {}, "No node can be launched"),
    "the pool's budget": (under_karpenter(pool({"nodes": "0"})), {}, "allows no disruption"),
    "a budget on a schedule": (under_karpenter(pool(MIDDAY)), {}, "allows no disruption"),
    "a static pool": (under_karpenter(pool(replicas=2)), {}, "fixed number"),
}


@pytest.mark.parametrize(("objects", "options", "said"), NOT_REPLACED.values(), ids=NOT_REPLACED)
def test_a_node_is_not_replaced_and_the_plan_says_why(objects, options, said):
    plan = plan_of(objects, **options)
    assert not plan.commands
    assert said in text_of(plan)


@pytest.mark.parametrize("budget", [{"nodes": "10%"}, NIGHT, {"nodes": "0", "reasons": ["Drifted"]}])
def test_a_budget_that_does_not_apply_stops_nothing(budget):
    assert plan_of(under_karpenter(pool(budget))).saving == pytest.approx(0.6)


@pytest.mark.parametrize("replace", [None, {}])
def test_no_node_is_emptied_that_a_minimum_size_would_keep(replace):
    nodes = [machine("large", f"n{n}") for n in range(5)]
    pods = [replica("a", f"n{n}", **MOVABLE) for n in range(4)]
    assert len(plan_of([autoscaler_status(large=(3, 9)), *nodes, *pods], replace=replace).emptied) == 1


def test_in_a_pool_that_consolidates_leave_to_launch_still_empties_what_a_plain_plan_does():
    assert plan_of(under_karpenter(pool(policy=CONSOLIDATES), fill=1)).saving == pytest.approx(0.8)


DATA = {"annotations": {}, "kind": "StatefulSet", "volumes": [{"name": "data", "hostPath": {}}]}
ADVICE = {
    "bursar does as well": ({}, ["default"], '"consolidationPolicy": "WhenEmpty"'),
    "pods that bursar may not move": (DATA, [], "First set allow.localStorage"),
    "pods that are not bursar's": ({"schedulerName": "default-scheduler"}, [], "First hand the pods over"),
    "a Job that Karpenter would evict": ({"annotations": {}}, [], "Karpenter would save more"),
}


@pytest.mark.parametrize(("fields", "pools", "said"), ADVICE.values(), ids=ADVICE)
def test_when_empty_is_advised_only_where_bursar_would_save_as_much_as_karpenter(fields, pools, said):
    plan = plan_of(under_karpenter(pool(policy=CONSOLIDATES), **fields))
    assert plan.pools_to_take_over == pools
    assert said in text_of(plan)
    assert ("WhenEmpty" in text_of(plan)) == bool(pools)
