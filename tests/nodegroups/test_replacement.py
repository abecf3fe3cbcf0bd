import dataclasses

import pytest

from bursar._consolidation.old_replacement.history import History
from bursar._consolidation.old_replacement.plan import Limits, MoveRules
from bursar._consolidation.old_replacement.planner import plan_replacement
from bursar._engine.profile import Profile
from bursar.framework import Cluster, Pod
from tests.nodegroups.clusters import group
from tests.support import pod

GPU = "nvidia.com/gpu"
LARGE, SMALL = group("large", 16, 0.8), group("small", 8, 0.42)
APART = {"labelSelector": {"matchLabels": {"app": "a"}}, "topologyKey": "kubernetes.io/hostname"}


def running(of, *loads, cpu=2, **spec):
    """A node of the group for each count of pods."""
    cluster = Cluster()
    for number, count in enumerate(loads):
        name = of.add_node(cluster, f"n{number}").name
        for each in range(count):
            cluster.put_pod(Pod.parse(pod(f"{name}-{each}", cpu=cpu, memory="4Gi", owner="Job", nodeName=name, **spec)))
    return cluster, dataclasses.replace(of, nodes=tuple(cluster.nodes))


def plan(cluster, groups, history=None, **limits):
    before = dict(cluster.nodes), dict(cluster.pods)
    candidates = {name: list(cluster.pods_on(name)) for name in cluster.nodes}
    steps = plan_replacement(cluster, groups, candidates, MoveRules({"bursar": Profile()}), Limits(**limits), history)
    assert (cluster.nodes, cluster.pods) == before
    return steps


def launched(steps):
    return sorted(each.group.name for step in steps for each in step.launches)


def carry_out(cluster, steps):
    for step in steps:
        for each in step.launches:
            each.group.add_node(cluster, each.name)
        for moved, to in step.moves:
            cluster.put_pod(dataclasses.replace(moved, node=to))
        for node in step.emptied:
            assert not cluster.pods_on(node.name)
            cluster.drop_node(node.name)
    assert all((cluster.free(name) >= 0).all() for name in ("cpu", "memory"))
    return sorted(node.price for node in cluster.nodes.values())


def test_three_half_empty_large_nodes_become_one_large_and_one_small_and_then_rest():
    cluster, large = running(LARGE, 4, 4, 4)
    steps = plan(cluster, [large, SMALL])
    assert sum(step.saving for step in steps) == pytest.approx(2.4 - 0.8 - 0.42)
    assert sum(step.overlap for step in steps) == pytest.approx((2 * 0.8 * 600 + 0.42 * 120) / 3600)
    assert carry_out(cluster, steps) == [0.42, 0.8]
    assert plan(cluster, [LARGE, SMALL]) == []


def test_an_idle_gpu_node_is_replaced_with_a_cpu_node_unless_its_gpu_is_in_use():
    gpu = group("gpu", 8, 3, resources={GPU: 1})
    assert launched(plan(running(gpu, 3)[0], [gpu, LARGE, SMALL])) == ["small"]
    assert plan(running(gpu, 1, resources={GPU: 1})[0], [gpu, LARGE, SMALL]) == []


def test_pods_that_must_be_apart_get_a_node_each():
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
    cluster, large = running(LARGE, 1, 1, 1, labels={"app": "a"}, affinity=rule)
    steps = plan(cluster, [large, SMALL])
    assert carry_out(cluster, steps) == [0.42] * 3
    assert [len(cluster.pods_on(name)) for name in cluster.nodes] == [1, 1, 1]


@pytest.mark.parametrize(
    ("small", "limits", "expected"),
    [
        pytest.param(SMALL, {}, 3, id="no-limit"),
        pytest.param(dataclasses.replace(SMALL, max_size=2), {}, 2, id="maximum-size"),
        pytest.param(dataclasses.replace(SMALL, pool="p", pool_room={"cpu": 9000}), {}, 1, id="pool-limit"),
        pytest.param(dataclasses.replace(SMALL, unavailable="resting"), {}, 0, id="unavailable"),
        pytest.param(dataclasses.replace(SMALL, overhead={"cpu": 2500}), {}, 0, id="daemon-sets"),
        pytest.param(group("small", 8, 0.42, taints=[{"key": "a", "effect": "NoSchedule"}]), {}, 0, id="taint"),
        pytest.param(SMALL, {"max_moves": 2}, 2, id="moves"),
        pytest.param(SMALL, {"max_launch_price": 0.5}, 1, id="spend"),
        pytest.param(SMALL, {"min_saving": 2}, 0, id="least-saving"),
        pytest.param(group("small", 8, 0.78), {}, 0, id="the-overlap-is-not-repaid"),
    ],
)
def test_a_plan_keeps_to_its_limits(small, limits, expected):
    cluster, large = running(LARGE, 1, 1, 1, cpu=6, container={"ports": [{"hostPort": 80}]})
    assert launched(plan(cluster, [large, small], **limits)) == ["small"] * expected


def test_a_group_keeps_its_minimum_size():
    cluster, large = running(LARGE, 1, 1, 1)
    assert carry_out(cluster, plan(cluster, [dataclasses.replace(large, min_size=2), SMALL])) == [0.8, 0.8]


@pytest.mark.parametrize(("loads", "moves"), [((4, 4), False), ((1, 1), True)], ids=["half-empty", "nearly-empty"])
def test_once_the_allowance_is_spent_only_gross_waste_is_worth_an_eviction(loads, moves):
    (cluster, large), history = running(LARGE, *loads), History()
    assert plan(cluster, [large], history)
    history.note_evictions(48)
    assert bool(plan(cluster, [large], history)) == moves
