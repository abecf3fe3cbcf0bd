"""Plans that may launch nodes."""

import dataclasses
import random

import pytest

from benchmarks.planner import fleet
from bursar._api.memory import History, Memory, Sample
from bursar._cluster.blockers import Cause
from bursar._consolidation import placer, tuning
from bursar._consolidation.output import as_json, as_lines
from bursar._consolidation.placer import filter_nodes
from bursar.framework import ZONE, Pod
from tests.consolidation.clusters import carry_out, deploy, in_zones, launched, plan_on, running
from tests.nodegroups.clusters import TYPE, group
from tests.support import pod, replica
from tests.support.offline import put

GPU = "nvidia.com/gpu"
LARGE, SMALL = group("large", 16, 0.8), group("small", 8, 0.42)
APART = {"labelSelector": {"matchLabels": {"app": "a"}}, "topologyKey": "kubernetes.io/hostname"}
MOVABLE = {"owner": "Job", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}


def loaded(of, *loads, cpu=2, **spec):
    """A node of the group for each count of pods."""
    cluster = running(**{f"n{number}": of for number in range(len(loads))})
    for name, count in zip(list(cluster.nodes), loads, strict=True):
        for each in range(count):
            cluster.put_pod(Pod.parse(pod(f"{name}-{each}", cpu=cpu, memory="4Gi", nodeName=name, **MOVABLE | spec)))
    return cluster, dataclasses.replace(of, nodes=tuple(cluster.nodes))


def replacing(cluster, groups, **settings):
    return plan_on(cluster, groups, **{"replace": {}} | settings)


def test_three_half_empty_large_nodes_become_one_large_and_one_small_and_then_rest():
    cluster, large = loaded(LARGE, 4, 4, 4)
    plan = replacing(cluster, [large, SMALL])
    assert plan.saving == pytest.approx(2.4 - 0.8 - 0.42)
    assert sum(each.overlap for each in plan.commands) == pytest.approx((2 * 0.8 * 600 + 0.42 * 120) / 3600)
    assert carry_out(cluster, plan) == [0.42, 0.8]
    assert not replacing(cluster, [LARGE, SMALL]).commands


def test_an_idle_gpu_node_is_replaced_with_a_cpu_node_unless_its_gpu_is_in_use():
    gpu = group("gpu", 8, 3, resources={GPU: 1})
    assert launched(replacing(loaded(gpu, 3)[0], [gpu, LARGE, SMALL])) == ["small"]
    assert not replacing(loaded(gpu, 1, resources={GPU: 1})[0], [gpu, LARGE, SMALL]).commands


def test_pods_that_must_be_apart_get_a_node_each():
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
    cluster, large = loaded(LARGE, 1, 1, 1, labels={"app": "a"}, affinity=rule)
    assert carry_out(cluster, replacing(cluster, [large, SMALL])) == [0.42] * 3
    assert [len(cluster.pods_on(name)) for name in cluster.nodes] == [1, 1, 1]


@pytest.mark.parametrize(
    ("small", "limits", "expected"),
    [
        pytest.param(SMALL, {}, 3, id="no-limit"),
        pytest.param(dataclasses.replace(SMALL, max_size=2), {}, 2, id="maximum-size"),
        pytest.param(dataclasses.replace(SMALL, pool="p", pool_room={"cpu": 9000}), {}, 1, id="pool-limit"),
        pytest.param(dataclasses.replace(SMALL, unavailable="backing off"), {}, 0, id="unavailable"),
        pytest.param(dataclasses.replace(SMALL, overhead={"cpu": 2500}), {}, 0, id="daemon-sets"),
        pytest.param(group("small", 8, 0.42, taints=[{"key": "a", "effect": "NoSchedule"}]), {}, 0, id="taint"),
        pytest.param(dataclasses.replace(SMALL, preference=-1), {}, 0, id="less-preferred"),
        pytest.param(dataclasses.replace(SMALL, preference=1), {}, 3, id="more-preferred"),
        pytest.param(SMALL, {"max_moves": 2}, 2, id="moves"),
        pytest.param(SMALL, {"replace": {"maxExtraSpend": 0.5}}, 1, id="spend"),
        pytest.param(SMALL, {"min_saving": 2}, 0, id="least-saving"),
        pytest.param(group("small", 8, 0.78), {}, 0, id="the-overlap-is-not-repaid"),
    ],
)
def test_a_plan_keeps_to_its_limits(small, limits, expected):
    cluster, large = loaded(LARGE, 1, 1, 1, cpu=6, container={"ports": [{"hostPort": 80}]})
    limits = {"replace": {"maxExtraSpend": 9}} | limits
    assert launched(replacing(cluster, [large, small], **limits)) == ["small"] * expected


@pytest.mark.parametrize(("preference", "emptied"), [(0, ["dear"]), (-1, [])])
def test_no_pod_moves_to_a_running_node_of_a_less_preferred_group(preference, emptied):
    cluster = running(dear=LARGE, cheap=SMALL)
    deploy(cluster, "web", ["dear"])
    cluster.put_pod(Pod.parse(pod("bare", nodeName="cheap")))
    groups = [
        dataclasses.replace(LARGE, nodes=("dear",)),
        dataclasses.replace(SMALL, nodes=("cheap",), preference=preference),
    ]
    assert [node.name for node in plan_on(cluster, groups).emptied] == emptied


def test_no_filter_runs_for_nodes_that_each_have_a_local_volume(monkeypatch):
    asked = []
    monkeypatch.setattr(placer, "filter_nodes", lambda *arguments: asked.append(arguments) or filter_nodes(*arguments))
    plan = plan_on(*fleet("local", 30), replace={})
    assert ({each.cause for each in plan.kept.values()}, len(plan.kept), asked) == ({Cause.LOCAL_STORAGE}, 30, [])
    assert plan_on(*fleet("loose", 30)).commands
    assert asked


def test_a_search_that_has_done_its_work_stops_and_says_so(monkeypatch):
    monkeypatch.setattr(tuning, "FILTER_WORK", tuning.WORK)
    assert Cause.SEARCH_LIMIT in {each.cause for each in plan_on(*fleet("loose", 30)).kept.values()}


def test_a_group_keeps_its_minimum_size():
    cluster, large = loaded(LARGE, 1, 1, 1)
    assert carry_out(cluster, replacing(cluster, [dataclasses.replace(large, min_size=2), SMALL])) == [0.8, 0.8]


def test_the_default_limit_on_spending_allows_any_one_step_and_a_limit_that_binds_is_named():
    eight, four = (group(f"gpu-{n}", 12 * n, 12.0 * n, resources={GPU: n}) for n in (8, 4))
    cluster, eight = loaded(eight, 3, resources={GPU: 1})
    assert replacing(cluster, [eight, four]).saving == 48
    capped = replacing(cluster, [eight, four], replace={"maxExtraSpend": 10})
    assert (capped.commands, capped.kept["n0"].cause) == ([], Cause.SPEND_LIMIT)
    assert "--max-extra-spend" in as_json(capped)["notes"][-1]


def test_the_default_limit_on_spending_scales_with_the_bill():
    cluster, large = loaded(LARGE, *[1] * 100, cpu=6, container={"ports": [{"hostPort": 80}]})
    plan = replacing(cluster, [large, SMALL])
    last = len(plan.commands[-1].launches)
    assert (len(plan.launches) - last) * 0.42 <= 80 / 4 < len(plan.launches) * 0.42


def at_random(rng):
    sizes = {cpu: round(cpu * rng.uniform(0.03, 0.07), 3) for cpu in (2, 4, 8, 32)}
    groups = [each for cpu, price in sizes.items() for each in in_zones(f"c{cpu}", cpu, price, "ab")]
    cluster = running(**{f"n{number}": rng.choice(groups) for number in range(12)})
    for number in range(10):
        nodes = [name for name, row in cluster.row_of.items() if cluster.free("cpu")[row] >= 1000]
        deploy(cluster, f"app{number}", rng.sample(nodes, rng.randint(1, 3)), cpu=rng.choice([0.25, 0.5, 1]))
    return cluster, groups


@pytest.mark.parametrize("seed", range(8))
def test_a_plan_does_not_depend_on_the_order_in_which_objects_were_seen(seed):
    rng = random.Random(seed)
    cluster, groups = at_random(rng)
    shuffled = running()
    shuffled.objects.update(cluster.objects)
    for node in rng.sample(list(cluster.nodes.values()), len(cluster.nodes)):
        shuffled.put_node(node)
    for each in rng.sample(list(cluster.pods.values()), len(cluster.pods)):
        shuffled.put_pod(each)
    assert as_json(replacing(shuffled, groups)) == as_json(replacing(cluster, groups))


@pytest.mark.parametrize("seed", range(20))
def test_leave_to_launch_never_saves_less(seed):
    rng = random.Random(seed)
    cluster, groups = at_random(rng)
    moves = rng.choice([4, 10, 200])
    plain, launching = (plan_on(cluster, groups, max_moves=moves, replace=each) for each in (None, {}))
    assert launching.saving >= plain.saving - 1e-9
    assert len(launching.moves) <= moves
    before = sum(node.price for name, node in cluster.nodes.items() if cluster.pods_on(name))
    carry_out(cluster, launching)
    after = sum(node.price for name, node in cluster.nodes.items() if cluster.pods_on(name))
    assert before - after == pytest.approx(launching.saving - launching.repair_cost)


@pytest.mark.parametrize("zone", "abcdef")
def test_a_large_node_with_two_replicas_goes_whatever_its_zone_is_called(zone):
    groups = [each for cpu in (2, 3, 4, 5) for each in in_zones(f"c{cpu}", cpu, cpu / 20, "abcdef")]
    cluster = running(large=in_zones("large", 32, 1.6, zone)[0])
    deploy(cluster, "web", ["large", "large"], cpu=0.25)
    assert carry_out(cluster, replacing(cluster, groups)) == [0.1, 0.1]
    assert len({cluster.nodes[each.node].labels[ZONE] for each in cluster.pods.values()}) == 2


def test_replicas_with_a_claim_each_are_replaced_as_those_without_are():
    cluster = running(large=group("large", 32, 1.6))
    for number in range(3):
        meta = {"name": f"data-{number}", "namespace": "default"}
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        put(
            cluster,
            {"kind": "PersistentVolume", "metadata": {"name": meta["name"]}, "spec": {}},
            {"kind": "PersistentVolumeClaim", "metadata": meta | bound, "spec": {"volumeName": meta["name"]}},
            replica(
                "db",
                "large",
                kind="StatefulSet",
                volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": meta["name"]}}],
            ),
        )
    plan = replacing(cluster, [group("small", 2, 0.1)])
    assert (plan.saving, plan.repair_cost) == (pytest.approx(1.4), 0)


SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
SPREAD_WEB = {"topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": {"app": "web"}}}]}
ALONE_IN_ZONE = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}
ONE_A_ZONE = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [ALONE_IN_ZONE]}}}


@pytest.mark.parametrize(
    ("nodes", "fields", "starts_first"),
    [
        pytest.param(["large"], {}, [True], id="only-replica"),
        pytest.param(["large"], {"surge": 0}, [], id="only-replica-that-may-not-surge"),
        pytest.param(["large", "other"], {"surge": 0}, [False], id="may-not-surge"),
        pytest.param(["large", "other"], SPREAD_WEB, [True], id="spread-allows-one-more"),
        pytest.param(["large", "other"], ONE_A_ZONE, [False], id="the-old-pod-is-in-the-way"),
        pytest.param(["large"], ONE_A_ZONE, [], id="an-only-replica-is-in-the-way"),
    ],
)
def test_a_replacement_starts_first_only_where_it_fits_beside_the_old_pod(nodes, fields, starts_first):
    cluster = running(large=in_zones("large", 32, 1.6, "a")[0], other=in_zones("other", 1, 0.05, "b")[0])
    deploy(cluster, "web", nodes, cpu=1, **fields)
    put(cluster, pod(nodeName="other", cpu=0 if "other" in nodes else 1))
    plan = replacing(cluster, in_zones("small", 2, 0.1, "a"))
    assert [move.starts_first for move in plan.moves] == starts_first


def test_a_zone_with_no_nodes_does_not_keep_spread_replicas_from_moving_within_theirs():
    cluster = running(large=in_zones("large", 32, 1.6, "a")[0], other=in_zones("other", 1, 0.05, "b")[0])
    deploy(cluster, "web", ["large", "other"], cpu=1, **SPREAD_WEB)
    assert launched(replacing(cluster, [*in_zones("small", 2, 0.1, "a"), *in_zones("dear", 2, 1, "c")])) == ["small-a"]


@pytest.mark.parametrize(("loads", "moves"), [((4, 4), False), ((1, 1), True)], ids=["half-empty", "nearly-empty"])
def test_once_the_allowance_is_spent_only_gross_waste_is_worth_an_eviction(loads, moves):
    cluster, large = loaded(LARGE, *loads)
    fresh = replacing(cluster, [large])
    assert fresh.commands
    assert bool(replacing(cluster, [large], memory=Memory(history=fresh.history.after(1000))).commands) == moves


@pytest.mark.parametrize(
    ("cpus", "minutes_apart", "keeps_room"),
    [
        pytest.param([10, 10, 10, 30, 50, 70], 20, True, id="rising"),
        pytest.param([70] * 6, 20, False, id="steady"),
        pytest.param([20, 40, 60, 80, 100, 120], 20, False, id="fallen"),
        pytest.param([10, 10, 10, 30, 50, 70], 1, False, id="a-short-burst"),
    ],
)
@pytest.mark.parametrize("replace", [None, {}])
def test_room_is_kept_only_while_demand_rises(cpus, minutes_apart, keeps_room, replace):
    cluster, small = loaded(SMALL, *[4] * 8, 2, 1)
    times = [cluster.now - 60 * minutes_apart * ago for ago in reversed(range(len(cpus)))]
    samples = [Sample(time=time, requests={"cpu": cpu * 1000}) for time, cpu in zip(times, cpus, strict=True)]
    plan = plan_on(cluster, [small], memory=Memory(history=History(demand=samples)), replace=replace)
    assert len(plan.emptied) == (0 if keeps_room else 1)


def test_a_plan_names_each_nodes_type_zone_capacity_type_and_price_on_a_line_of_its_own():
    [large] = in_zones("l", 16, 0.8, "a", {TYPE: "l"})
    [small] = in_zones("s", 8, 0.3, "a", {TYPE: "s"})
    cluster, large = loaded(large, *[1] * 24, cpu=6, container={"ports": [{"hostPort": 80}]})
    lines = list(as_lines(as_json(replacing(cluster, [large, small]))))
    assert "  Empty n0 (l, a, on-demand, 0.8 an hour)" in lines
    assert "  Launch new-1 (s, a, on-demand, 0.3 an hour) from s-a" in lines
    assert max(map(len, lines)) < 200
