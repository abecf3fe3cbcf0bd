"""The planner's limits on spot markets."""

import dataclasses
from collections import Counter

import pytest

from bursar._api.memory import Memory, after_interruption
from bursar._cluster.markets import NOTICE_TAINTS
from bursar.framework import ZONE, Taint
from tests.consolidation.clusters import SPOT, deploy, launched, plan_on, running
from tests.nodegroups.clusters import TYPE, group
from tests.support import replica
from tests.support.offline import put

HOUR = 3600
ALLOWED = {"replace": {"maxExtraSpend": 100}, "allow": {"spot": True}}
MOVABLE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
ON_DEMAND = group("steady", 4, 0.4, labels={ZONE: "a"})


def spot(name, price, cpu=4):
    return group(name, cpu, price, labels=SPOT | {TYPE: name, ZONE: "a"})


def with_jobs(cpu=3, **nodes):
    cluster = running(**nodes)
    put(cluster, *(replica(f"job-{name}", name, kind="Job", cpu=cpu, annotations=MOVABLE) for name in nodes))
    return cluster


def on_demand(count):
    return with_jobs(**{f"n{number}": ON_DEMAND for number in range(count)})


@pytest.mark.parametrize(
    ("nodes", "types", "policy", "expected"),
    [
        pytest.param(9, "xyz", None, {"x": 3, "y": 3, "z": 3}, id="a-third-each"),
        pytest.param(1, "xyz", None, {"x": 1}, id="one-node"),
        pytest.param(9, "xyz", {"spot": {"maxSharePercent": 50}}, {"x": 5, "y": 4}, id="a-half-each"),
        pytest.param(9, "xyz", {"spot": {"maxSharePercent": 100}}, {"x": 9}, id="no-limit"),
        pytest.param(9, "x", None, {"x": 1}, id="one-market"),
    ],
)
def test_launches_are_shared_among_markets(nodes, types, policy, expected):
    groups = [spot(name, 0.1 + number / 100) for number, name in enumerate(types)]
    plan = plan_on(on_demand(nodes), groups, policy=policy, **ALLOWED)
    assert Counter(launched(plan)) == expected
    assert any("spot.maxSharePercent" in note for note in plan.notes) == (types == "x")


@pytest.mark.parametrize(("second", "moves"), [("x", 0), ("y", 1)])
def test_no_pod_moves_into_a_market_that_is_past_its_share(second, moves):
    cluster = with_jobs(old=ON_DEMAND, one=spot("x", 0.1, 7), two=spot(second, 0.1, 7))
    put(cluster, *(replica(name, name, kind="Job") for name in ("one", "two")))
    assert len(plan_on(cluster, allow={"spot": True}).moves) == moves


@pytest.mark.parametrize(("other", "moves"), [("x", 0), ("y", 1)])
def test_no_pod_moves_into_a_market_that_has_half_of_its_workload(other, moves):
    cluster = running(kept=group("tight", 1, 0.01), old=ON_DEMAND, one=spot("x", 0.01, 1), two=spot(other, 0.1))
    deploy(cluster, "web", ["kept", "old", "one"], cpu=1)
    put(cluster, *(replica(name, name, kind="Job", cpu=0) for name in ("kept", "one", "two")))
    plan = plan_on(cluster, policy={"spot": {"maxSharePercent": 100}}, allow={"spot": True})
    assert [move.to for move in plan.moves] == ["two"] * moves


@pytest.mark.parametrize(("price", "expected"), [(0.9, []), (0.8, ["y"])])
def test_spot_is_replaced_by_spot_only_for_a_clear_saving(price, expected):
    plan = plan_on(with_jobs(cpu=2, old=spot("x", 1)), [spot("y", price)], **ALLOWED)
    assert launched(plan) == expected
    assert expected or "spot.minSavingPercent" in plan.kept["old"].reason


@pytest.mark.parametrize(("hours_ago", "expected"), [(2, "y"), (4, "x")])
def test_an_interrupted_market_is_not_bought_from_for_a_while(hours_ago, expected):
    cluster = on_demand(1)
    memory = Memory(markets=after_interruption({}, "x in a", cluster.now - hours_ago * HOUR, 3 * HOUR))
    plan = plan_on(cluster, [spot("x", 0.1), spot("y", 0.2)], memory=memory, **ALLOWED)
    assert launched(plan) == [expected]
    assert any("x in a was interrupted" in note for note in plan.notes) == (expected == "y")


def test_a_back_off_doubles_when_it_recurs_and_nodes_that_go_together_count_once():
    backoffs = {}
    lengths = []
    for hour in (0, 0.01, 4, 11, 24, 49, 100):
        backoffs = after_interruption(backoffs, "x", hour * HOUR, 3 * HOUR)
        lengths.append(round(backoffs["x"].until / HOUR - hour))
    assert lengths == [3, 3, 6, 12, 24, 24, 3]


@pytest.mark.parametrize("key", [*NOTICE_TAINTS, "unrelated"])
def test_nothing_moves_to_a_node_with_a_notice_even_if_it_tolerates_the_taint(key):
    cluster = running(old=ON_DEMAND, cheap=spot("x", 0.1))
    cluster.put_node(dataclasses.replace(cluster.nodes["cheap"], taints=(Taint(key, "", "NoSchedule"),)))
    tolerant = replica("job", "old", kind="Job", annotations=MOVABLE, tolerations=[{"operator": "Exists"}])
    put(cluster, tolerant, replica("stays", "cheap", kind="Job"))
    assert len(plan_on(cluster, allow={"spot": True}).moves) == (key == "unrelated")
