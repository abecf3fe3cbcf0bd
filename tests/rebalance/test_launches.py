"""The executor's launches, against stand-ins for the two autoscalers."""

import dataclasses

import pytest

from bursar._api.memory import Breaker, Memory
from bursar._api.rebalance import RebalanceLimits
from bursar._consolidation import planner
from bursar._consolidation.plan import Launch
from bursar._consolidation.settings import Settings
from bursar._engine.profile import Profile
from bursar._nodegroups.groups import CLUSTER_AUTOSCALER, KARPENTER, NodeGroup
from bursar.framework import Node
from tests.nodegroups.clusters import POOL, TYPE, node_pool
from tests.rebalance.scene import refuse_evictions
from tests.support import eventually, node, pod, replica
from tests.support.autoscalers import ClusterAutoscaler, Karpenter, karpenter_definitions
from tests.support.kube import ApiError
from tests.support.offline import cluster_of

NODE_POOL = "karpenter.sh/nodepool"
NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
GPU = "nvidia.com/gpu"
KEEP = "karpenter.sh/do-not-disrupt"
SMALL = node("small", cpu=2, price=0.2, labels={POOL: "small", TYPE: "m"})
GROUP = NodeGroup("small", Node.parse(SMALL), autoscaler=CLUSTER_AUTOSCALER, selector={POOL: "small", TYPE: "m"})
POOLED = node("small", cpu=2, price=0.2, resources={GPU: 2}, labels={NODE_POOL: "default", TYPE: "m", "team": "a"})
POOL_GROUP = NodeGroup(
    "default/m",
    Node.parse(POOLED),
    overhead={"cpu": 100},
    autoscaler=KARPENTER,
    selector={NODE_POOL: "default", TYPE: "m"},
    pool="default",
)


def replacing(executor, source="old", group=GROUP):
    return executor.command(source, "new-1", starts_first=True, launches=[Launch("new-1", group)], saving=0.6)


def minutes_left(backoff, executor):
    return round((backoff.until - executor.clock.now()) / 600) * 10


@pytest.fixture
def pooled(kube, request):
    pool = node_pool(requirements={TYPE: ["m", "l"]}, disruption={"consolidationPolicy": "WhenEmpty"})
    pool["metadata"]["annotations"] = {"karpenter.sh/nodepool-hash": "42"}
    spec = pool["spec"]["template"]["spec"]
    spec["nodeClassRef"] = {"group": "example.com", "kind": "Class", "name": "main"}
    spec["requirements"] += [
        {"key": "team", "operator": "Exists"},
        {"key": "cost-centre", "operator": "Exists"},
        {"key": "tier", "operator": "Gt", "values": ["2"]},
        {"key": "tier", "operator": "NotIn", "values": ["3"]},
        {"key": "legacy", "operator": "DoesNotExist"},
    ]
    kube.create(*karpenter_definitions(), pool)
    return request.getfixturevalue("stage")


def test_a_new_nodes_room_is_held_for_its_moves_and_a_newcomer_on_the_old_node_moves_too(kube, stage):
    executor = stage.operator
    kube.create(node("old", price=0.8))
    stage.place("old", web=1, api=2)
    with ClusterAutoscaler(kube.control_plane, [SMALL], boot=None) as autoscaler:
        executor.start(replacing(executor), replace={})
        eventually(lambda: stage.launches())
        assert kube.get("nodes", "old")["spec"]["taints"][0]["effect"] == "PreferNoSchedule"
        stage.scale("web", 2)
        eventually(lambda: stage.fill() == {"old": 4})

        stage.kubelet.start_up = lambda _: None
        autoscaler.boot = 0
        [first] = eventually(stage.starting)
    assert kube.get("nodes", "small-1")["metadata"]["annotations"][NO_SCALE_DOWN] == "true"
    kube.create(pod("intruder", cpu=1))
    eventually(lambda: "intruder" in executor.unplaced)
    kube.delete("pods", "intruder")

    stage.kubelet.start_up = lambda _: 0
    stage.kubelet.make_ready(first)
    run = executor.finish()
    assert (run.problem, stage.fill(), stage.floor().violations) == ("", {"small-1": 4}, [])
    assert [launch.name for launch in run.record.done.launches] == autoscaler.launched == ["small-1"]
    assert NO_SCALE_DOWN not in kube.get("nodes", "small-1")["metadata"]["annotations"]
    assert stage.leftovers() == []


def test_a_placeholder_leaves_the_room_that_cluster_autoscaler_keeps_for_kube_proxy(kube, stage):
    executor = stage.operator
    kube.create(node("old", price=0.8))
    stage.place("old", web=4)
    executor.start(replacing(executor, group=dataclasses.replace(GROUP, overhead={"cpu": 400})), replace={})
    [placeholder] = eventually(lambda: kube.list("pods", labelSelector="bursar.dev/launch"))
    assert placeholder["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "1500m"
    executor.cancel()


def test_nothing_is_launched_once_the_room_on_a_running_node_is_taken(kube, stage):
    executor = stage.operator
    kube.create(node("old", price=0.8), node("other", price=0.8))
    stage.place("old", api=1, web=1)
    command = replacing(executor)
    command.moves[1] = command.moves[1]._replace(to="other")
    kube.create(pod("squatter", cpu=4, nodeName="other"))
    executor.sees(lambda cluster: cluster.pods_on("other"))
    run = executor.carry_out(command, replace={})
    assert "no longer fits on other" in run.record.done.kept["old"].reason
    assert (run.problem, executor.memory.workloads) == ("", {})
    assert not any("Asked" in line for line in executor.lines)


def test_no_workload_backs_off_when_new_pods_take_its_room_while_a_node_boots(kube, stage):
    executor = stage.operator
    kube.create(node("old", price=0.8), node("other", price=0.8))
    stage.place("old", api=1, web=1)
    command = executor.command("old", "new-1", launches=[Launch("new-1", GROUP)], repairs="zones")
    command.moves[1] = command.moves[1]._replace(to="other")
    with ClusterAutoscaler(kube.control_plane, [SMALL], boot=None) as autoscaler:
        executor.start(command, replace={})
        eventually(stage.launches)
        kube.create(pod("squatter", cpu=4, nodeName="other"))
        executor.sees(lambda cluster: cluster.pods_on("other"))
        autoscaler.boot = 0
        assert "no longer fits on other" in executor.finish().problem
    assert (executor.memory.workloads, executor.memory.groups) == ({}, {})


def test_a_node_that_must_stay_does_not_waste_the_node_that_was_launched(kube, stage):
    executor = stage.operator
    kube.create(node("old", price=0.8), node("pinned", price=0.8))
    stage.place("old", web=1)
    stage.place("pinned", api=1)
    one, other = replacing(executor), replacing(executor, "pinned")
    stage.kubelet.start_up = lambda _: None
    with ClusterAutoscaler(kube.control_plane, [SMALL], boot=0):
        both = dataclasses.replace(one, moves=one.moves + other.moves, emptied=one.emptied + other.emptied, saving=1.4)
        executor.start(both, replace={})
        [first] = eventually(stage.starting)
    [protected] = stage.pods("api" if first.startswith("web") else "web")
    source = kube.placements()[protected]
    kube.patch("pods", protected, {"metadata": {"annotations": {KEEP: "true"}}})
    executor.sees(lambda cluster: any(each.annotations.get(KEEP) for each in cluster.pods_on(source)))
    stage.kubelet.make_ready(first)

    run = executor.finish()
    assert (run.problem, stage.fill(), stage.leftovers()) == ("", {"small-1": 1, source: 1}, [])
    assert "do-not-disrupt" in run.record.done.kept[source].reason
    assert (executor.memory.workloads, executor.memory.groups) == ({}, {})


def test_a_repair_whose_new_room_was_taken_waits_for_nothing_and_blames_nobody(kube, pooled):
    executor = pooled.operator
    kube.create(node("old", price=0.8))
    pooled.place("old", web=1)
    kube.create(pod("intruder", cpu="1800m", nodeName="small-1"))
    launches = [Launch("new-1", POOL_GROUP)]
    with Karpenter(kube.control_plane, [POOLED], boot=0):
        run = executor.carry_out(executor.command("old", "new-1", launches=launches, repairs="zones"), replace={})
    assert any("Gave up mending zones" in line for line in executor.lines)
    assert (run.problem, pooled.fill()) == ("", {"old": 1, "small-1": 1})
    assert (executor.memory.workloads, executor.memory.groups, executor.memory.launches) == ({}, {}, Breaker())


@pytest.mark.recent
def test_a_launch_that_fails_backs_off_whatever_is_to_blame(kube, stage):
    executor, clock = stage.operator, stage.operator.clock
    kube.create(node("old", price=0.8), node("guarded", price=0.8), *refuse_evictions("guarded"))
    stage.place("old", web=2)
    stage.place("guarded", guarded=1)
    eventually(lambda: stage.is_eviction_refused("guarded"))
    tiny = node("tiny", cpu="500m", price=0.2, labels={POOL: "small", TYPE: "s"})
    with ClusterAutoscaler(kube.control_plane, [tiny], boot=None) as autoscaler:
        assert "not today" in executor.carry_out(replacing(executor, "guarded"), replace={}).problem
        assert not any("Asked" in line for line in executor.lines)
        assert (list(executor.memory.workloads), executor.memory.groups) == (["Deployment default/guarded"], {})

        executor.start(replacing(executor), replace={})
        eventually(stage.launches)
        clock.step_until(lambda: executor.memory.groups, 901)
        assert "none was Ready within 15m" in executor.finish().problem
        assert minutes_left(executor.memory.groups["small"], executor) == 30

        autoscaler.boot = 0  # The group turns out to hold a smaller type too.
        assert "tiny-1, has too little cpu" in executor.carry_out(replacing(executor), replace={}).problem
        assert minutes_left(executor.memory.groups["small"], executor) == 60
    assert (autoscaler.launched, stage.floor().evicted, stage.leftovers()) == (["tiny-1"], [], [])

    with ClusterAutoscaler(kube.control_plane, [SMALL], boot=None) as autoscaler:
        executor.start(replacing(executor), replace={})
        eventually(stage.launches)
        kube.patch("nodes", "old", {"metadata": {"annotations": {NO_SCALE_DOWN: "true"}}})
        autoscaler.boot = 0
        assert "small-1 was launched for a command that was then given up" in executor.finish().problem
    assert executor.memory.groups["small"].failures == 2
    assert NO_SCALE_DOWN in executor.memory.workloads["Deployment default/web"].reason
    assert NO_SCALE_DOWN in kube.get("nodes", "old")["metadata"]["annotations"]


def test_launches_stop_once_the_bill_keeps_differing_from_the_plan(kube, stage):
    """The wrong guess: that the autoscaler removes the emptied nodes."""
    executor, clock = stage.operator, stage.operator.clock
    names = [f"old-{n}" for n in range(5)]
    kube.create_many([node(name, price=0.8) for name in names])
    for name in names:
        stage.place(name, **{name: 1})
    with ClusterAutoscaler(kube.control_plane, [SMALL], boot=0) as autoscaler:
        counts = []
        for name in names[:4]:
            assert executor.carry_out(replacing(executor, name), replace={}).problem == ""
            executor.sees(lambda cluster, name=name: not cluster.pods_on(name))
            if name == "old-0":
                kube.delete("nodes", name)
                executor.sees(lambda cluster: "old-0" not in cluster.nodes)
            clock.step(1801)
            executor.carry_out()
            counts.append(executor.memory.launches.failures)
        assert counts == [0, 1, 2, 3]
        run = executor.carry_out(replacing(executor, "old-4"), replace={})
    assert (run.halt.reason, len(autoscaler.launched)) == ("LaunchesStopped", 4)
    assert "has left 1 an hour to pay, not 0.2, since no autoscaler has removed old-3" in run.problem


@pytest.mark.parametrize("tripped", [False, True])
def test_no_launch_is_planned_while_launches_are_stopped(tripped):
    cluster = cluster_of(node("old", cpu=16, price=5), replica("web", "old"), replica("web", "old"))
    memory = Memory(launches=Breaker(failures=3, tripped=tripped))
    plan = planner.plan(cluster, [GROUP], Settings({"bursar": Profile()}, RebalanceLimits(replace={}), memory))
    assert (not plan.launches, "To resume" in " ".join(plan.notes)) == (tripped, tripped)


def test_a_claim_has_the_requests_and_every_label_and_its_node_is_used_once_it_has_its_drivers(kube, pooled):
    executor = pooled.operator
    kube.create(node("old", price=0.8, resources={GPU: 8}))
    pooled.place("old", model=2, resources={GPU: 1})
    with Karpenter(kube.control_plane, [POOLED], boot=0, device_plugin=False) as karpenter:
        executor.start(replacing(executor, group=POOL_GROUP), replace={})
        eventually(lambda: "small-1" in pooled.tainted())
        assert not any("Launched" in line for line in executor.lines)
        kube.kubectl("taint", "node", "small-1", "driver-not-ready:NoSchedule")
        karpenter.device_plugin = True
        eventually(lambda: kube.get("nodes", "old")["spec"]["taints"][0]["effect"] == "NoSchedule")
        kube.kubectl("taint", "node", "small-1", "driver-not-ready-")
        assert executor.finish().problem == ""
    [claim] = kube.list("nodeclaims")
    assert claim["spec"]["resources"]["requests"] == {"cpu": "900m", "memory": "268435456", GPU: "2", "pods": "2"}
    labels = claim["metadata"]["labels"]
    assert (labels["team"], labels["tier"], "cost-centre" in labels, "legacy" in labels) == ("a", "4", True, False)
    assert labels["example.com/class"] == "main"
    assert claim["metadata"]["annotations"] == {"karpenter.sh/nodepool-hash": "42"}
    assert claim["metadata"]["ownerReferences"][0]["uid"] == kube.get("nodepools", "default")["metadata"]["uid"]
    assert (pooled.fill(), pooled.leftovers()) == ({"small-1": 2}, [])

    for key, operator in [("kubernetes.io/hostname", "Exists"), ("karpenter.sh/initialized", "Exists"), ("a", "In")]:
        spec = claim["spec"] | {"requirements": [{"key": key, "operator": operator, "values": []}]}
        with pytest.raises(ApiError, match="422"):
            kube.create(claim | {"metadata": {"name": "wrong"}, "spec": spec})


def test_the_next_leader_deletes_an_unused_claim_and_keeps_a_used_node_as_people_left_it(kube, pooled):
    executor = pooled.operator
    kube.create(node("a", price=0.8), node("b", price=0.8))
    pooled.place("a", web=1)
    pooled.place("b", api=1)
    other = replacing(executor, "b", POOL_GROUP)
    other = dataclasses.replace(
        other, launches=[Launch("new-2", POOL_GROUP)], moves=[move._replace(to="new-2") for move in other.moves]
    )
    with Karpenter(kube.control_plane, [POOLED], boot=600):
        executor.start(replacing(executor, "a", POOL_GROUP), other, replace={})
        eventually(lambda: pooled.tainted() == {"a", "b", "small-1", "small-2"})
        executor.kill()
        kube.create(pod("tenant", nodeName="small-1"))
        kube.patch("nodes", "small-1", {"spec": {"unschedulable": True}})
        executor.clean_up()
        eventually(lambda: not kube.exists("nodes", "small-2"))
    kept = kube.get("nodes", "small-1")
    assert kept["spec"]["unschedulable"]
    assert "karpenter.sh/do-not-disrupt" not in kept["metadata"]["annotations"]
    assert (len(kube.list("nodeclaims")), pooled.leftovers()) == (1, [])


def test_a_claim_offers_the_alternatives_with_the_pools_min_values_and_whichever_comes_is_used(kube, pooled):
    executor = pooled.operator
    pool = kube.get("nodepools", "default")
    pool["spec"]["template"]["spec"]["requirements"][0]["minValues"] = 2
    family = {"key": "karpenter.k8s.aws/instance-family", "operator": "Exists", "minValues": 2}
    pool["spec"]["template"]["spec"]["requirements"].append(family)
    kube.patch("nodepools", "default", {"spec": pool["spec"]})
    kube.create(node("old", price=0.8))
    pooled.place("old", web=2)
    large = node("large", price=0.3, labels={NODE_POOL: "default", TYPE: "l", "team": "a"})
    other = dataclasses.replace(
        POOL_GROUP, name="default/l", template=Node.parse(large), selector={NODE_POOL: "default", TYPE: "l"}
    )
    planned = dataclasses.replace(POOL_GROUP, min_values={TYPE: 2, family["key"]: 2})
    with Karpenter(kube.control_plane, [large, POOLED], boot=0):
        assert "raised its minValues" in executor.carry_out(replacing(executor, group=POOL_GROUP), replace={}).problem
        command = dataclasses.replace(replacing(executor, group=planned), alternatives={"new-1": [other]})
        assert executor.carry_out(command, replace={}).problem == ""
    [claim] = kube.list("nodeclaims")
    assert {"key": TYPE, "operator": "In", "values": ["l", "m"], "minValues": 2} in claim["spec"]["requirements"]
    assert family in claim["spec"]["requirements"]
    assert (pooled.fill(), [each.price for each in executor.memory.purchases]) == ({"large-1": 2}, [0.3])
