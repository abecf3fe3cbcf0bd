"""What a rebalance plans, with no cluster."""

import json
import random

import pytest

from bursar._api.rebalance import RebalanceLimits
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement, placed_on
from bursar._rebalance.planner import plan_rebalance
from bursar.framework import Cluster, Node, Pod
from tests.support import node, pod

PROFILES = {"bursar": Profile()}
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
WEB = {"matchLabels": {"app": "web"}}
APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": WEB}
        ]
    }
}
SPREAD = [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": WEB}]


def replica(name, at, **fields):
    return pod(name, **{"nodeName": at, "owner": "ReplicaSet", "cpu": 1, "labels": {"app": "web"}} | fields)


def budget(allowed, name="web", selector=WEB):
    meta, status = {"name": name, "namespace": "default"}, {"disruptionsAllowed": allowed}
    return {"kind": "PodDisruptionBudget", "metadata": meta, "spec": {"selector": selector}, "status": status}


def cluster_of(*objects):
    cluster = Cluster()
    for raw in objects:
        if raw["kind"] == "Node":
            cluster.put_node(Node.parse(raw))
        elif raw["kind"] == "Pod":
            cluster.put_pod(Pod.parse(raw))
        else:
            cluster.put_object(raw["kind"], raw)
    return cluster


def two_nodes(moving=None, dear=None, cheap=None, more=()):
    return [
        node("dear", **{"price": 2} | (dear or {})),
        node("cheap", **{"price": 1} | (cheap or {})),
        replica("moving", "dear", **(moving or {})),
        replica("anchor", "cheap", owner=None),
        *more,
    ]


STAYS = {
    "no controller": (two_nodes({"owner": None, "annotations": {SAFE: "true"}}), "has no controller"),
    "emptyDir": (two_nodes({"volumes": [{"name": "v", "emptyDir": {}}], "annotations": {SAFE: "true"}}), "local"),
    "hostPath": (two_nodes({"volumes": [{"name": "v", "hostPath": {"path": "/v"}}]}), "local storage"),
    "safe-to-evict": (two_nodes({"annotations": {SAFE: "false"}}), "safe-to-evict"),
    "do-not-disrupt": (two_nodes({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}), "do-not-disrupt"),
    "node opts out": (two_nodes(dear={"annotations": {"karpenter.sh/do-not-disrupt": "true"}}), "do-not-disrupt"),
    "another scheduler": (two_nodes({"schedulerName": "default-scheduler"}), "scheduled by default-scheduler"),
    "gang": (two_nodes({"labels": {"scheduling.x-k8s.io/pod-group": "job"}}), "in a gang"),
    "kube-system": (two_nodes({"namespace": "kube-system"}), "kube-system"),
    "spent budget": (two_nodes(more=[budget(0)]), "allows no eviction"),
    "spent budget of the namespace": (two_nodes(more=[budget(0, selector={})]), "allows no eviction"),
    "two budgets": (two_nodes(more=[budget(1), budget(1, "other")]), "several disruption budgets"),
    "no room": (two_nodes({"cpu": 4}), "fits on no other node"),
    "anti-affinity": (two_nodes({"affinity": APART}), "fits on no other node"),
    "cordoned": (two_nodes(dear={"unschedulable": True}), "cordoned"),
    "destination is being removed": (
        two_nodes(cheap={"taints": [{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}]}),
        "fits on no other node",
    ),
    "only a dearer empty node has room": (two_nodes({"cpu": 4}, more=[node("empty", price=3)]), "fits on no other"),
    "no price": (two_nodes(dear={"price": None}), "no known price"),
    "small saving": (two_nodes(dear={"price": 0.001}), "least saving"),
}
MOVES = {
    "plain": (two_nodes(), "cheap", 2),
    "daemons stay behind": (two_nodes(more=[replica("agent", "dear", owner="DaemonSet")]), "cheap", 2),
    "budget with room": (two_nodes(more=[budget(1)]), "cheap", 2),
    "emptyDir in memory": (two_nodes({"volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}]}), "cheap", 2),
    "a node in use before an empty one": (two_nodes(more=[node("empty", price=0.1)]), "cheap", 2),
    "an empty node is paid for": (two_nodes({"cpu": 4}, more=[node("empty", price=0.5)]), "empty", 1.5),
}


@pytest.mark.parametrize(("objects", "reason"), STAYS.values(), ids=STAYS)
def test_a_node_stays_and_the_plan_says_why(objects, reason):
    plan = plan_rebalance(cluster_of(*objects), PROFILES)
    assert not plan.steps
    assert reason in plan.kept["dear"]


@pytest.mark.parametrize(("objects", "to", "saving"), MOVES.values(), ids=MOVES)
def test_a_node_is_emptied(objects, to, saving):
    plan = plan_rebalance(cluster_of(*objects), PROFILES)
    assert [(move.pod.name, move.to) for step in plan.steps for move in step.moves] == [("moving", to)]
    assert plan.saving == saving


def test_the_dearest_go_first_within_the_limit_on_moves():
    objects = [node(f"n{n}", price=n + 1) for n in range(4)] + [replica(f"p{n}", f"n{n}") for n in range(4)]
    plan = plan_rebalance(cluster_of(*objects), PROFILES, RebalanceLimits(max_moves=2))
    assert [step.node for step in plan.steps] == ["n3", "n2"]
    assert plan.limited


@pytest.mark.parametrize(("small_nodes", "kept"), [(1, {"small0"}), (5, {"large"})], ids=["few pods", "many pods"])
def test_a_dear_node_is_kept_when_it_is_the_cheapest_way_to_hold_the_pods(small_nodes, kept):
    objects = [node("large", cpu=16, price=3), replica("p", "large")]
    for n in range(small_nodes):
        objects += [node(f"small{n}", price=1), replica(f"p{n}", f"small{n}", cpu=3)]
    assert plan_rebalance(cluster_of(*objects), PROFILES).kept.keys() == kept


@pytest.mark.parametrize("seed", range(30))
def test_each_move_is_feasible_in_its_turn_and_a_second_run_moves_nothing(seed):
    rng = random.Random(seed)
    sizes = [rng.choice([4, 8]) for _ in range(12)]
    cluster = cluster_of(
        *(node(f"n{n}", cpu=cpu, price=rng.randint(1, 9), labels={"zone": f"z{n % 3}"}) for n, cpu in enumerate(sizes))
    )
    for number in range(25):
        rules = rng.choice([{"affinity": APART}, {"topologySpreadConstraints": SPREAD}, *[{"labels": {}}] * 3])
        new = Pod.parse(replica(f"p{number}", "", cpu=rng.choice([0.5, 1, 2]), **rules))
        if home := decide(PROFILES["bursar"], new, cluster, among=cluster.named([f"n{rng.randrange(12)}"])).node:
            cluster.put_pod(placed_on(new, home.name, cluster))

    def bill():
        return sum(each.price for name, each in cluster.nodes.items() if cluster.pods_on(name))

    before, pods, nodes = bill(), dict(cluster.pods), dict(cluster.nodes)
    plan = plan_rebalance(cluster, PROFILES)
    assert (cluster.pods, cluster.nodes) == (pods, nodes)
    for step in plan.steps:
        for moved, to in step.moves:
            cluster.drop_pod(moved.uid)
            assert decide(PROFILES["bursar"], as_replacement(moved, cluster), cluster, among=cluster.named([to])).node
            cluster.put_pod(placed_on(moved, to, cluster))
        assert not cluster.pods_on(step.node)
    assert before - bill() == plan.saving > 0
    assert not plan_rebalance(cluster, PROFILES).steps


def test_the_command_plans_from_a_snapshot(bursar, tmp_path):
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps({"kind": "List", "items": two_nodes()}))
    text = bursar("rebalance", "--snapshot", path).stdout
    assert "default/moving  ->  cheap" in text
    assert "saving 2.000 an hour" in text
    assert json.loads(bursar("rebalance", "--snapshot", path, "--min-saving", "3", "-o", "json").stdout)["moves"] == 0
    defaults, usage = RebalanceLimits(), " ".join(bursar("rebalance", "--help").stdout.split())
    assert all(f"Default: {value}." in usage for value in (defaults.max_moves, defaults.min_saving))


@pytest.mark.parametrize(
    "flags", ["--apply --snapshot x", "--max-moves -1", "--min-saving nan", "--timeout soon", "--timeout 0"]
)
def test_a_wrong_call_names_its_flag(bursar, flags):
    assert flags.split()[0] in bursar("rebalance", *flags.split(), status=2).stderr
