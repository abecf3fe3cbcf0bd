"""What a rebalance plans, with no cluster."""

import dataclasses
import json
import random
from collections import Counter

import pytest

from bursar._api.rebalance import RebalanceLimits, Window
from bursar._consolidation import planner
from bursar._consolidation.settings import Settings
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement, placed_on
from bursar._engine.validation import PolicyError
from bursar.framework import ZONE, Pod, timestamp
from tests.support import controller, namespace, node, pod, replica
from tests.support.offline import cluster_of

PROFILES = {"bursar": Profile()}
NOW = "2030-01-01T12:00:00Z"
SAFE, NO_DISRUPTION = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
MOVABLE = {"annotations": {SAFE: "true"}}
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
SPOT = {"labels": {"karpenter.sh/capacity-type": "spot"}}
WEB = {"matchLabels": {"app": "web"}}
HOSTNAME = "kubernetes.io/hostname"


def near(kind, app, *, weight=None):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    rule = {"preferred": [{"weight": weight, "podAffinityTerm": term}]} if weight else {"required": [term]}
    return {"affinity": {kind: {f"{key}DuringSchedulingIgnoredDuringExecution": each for key, each in rule.items()}}}


def spread(when):
    return {
        "topologySpreadConstraints": [
            {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": when, "labelSelector": WEB}
        ]
    }


def budget(allowed, name="web", selector=WEB):
    meta, status = {"name": name, "namespace": "default"}, {"disruptionsAllowed": allowed}
    return {"kind": "PodDisruptionBudget", "metadata": meta, "spec": {"selector": selector}, "status": status}


def scene(moving=None, *, costly=None, cheap=None, full=None, sibling=None, status=None, more=()):
    """`web` has a replica on `costly` that could join another pod on `cheap`, and one on a node that is full."""
    moving = {"cpu": 1} | (moving or {})
    same = {key: moving[key] for key in ("kind", "namespace") if key in moving}
    mover = replica("web", "costly", **moving)
    mover["metadata"]["name"] = "moving"
    mover["status"] |= {"startTime": "2030-01-01T11:00:00Z"}
    other = replica(**{"workload": "web", "at": "full", "cpu": 1} | same | (sibling or {}))
    return [
        node("costly", **{"price": 2} | (costly or {})),
        node("cheap", **{"price": 1} | (cheap or {})),
        node("full", cpu=1, **(full or {})),
        mover,
        other | ({"status": status} if status else {}),
        pod("anchor", nodeName="cheap", cpu=1, labels={"app": "anchor"}),
        *more,
    ]


def plan_of(objects, spec=None, **limits):
    cluster = cluster_of(*objects)
    cluster.clock = lambda: timestamp(NOW)
    return planner.plan(cluster, [], Settings({"bursar": Profile(spec)}, RebalanceLimits(**limits)))


def replica_set(replicas=2, **fields):
    return controller("web", replicas, kind="ReplicaSet", **{"cpu": 1} | fields)


def ready(status, since=NOW):
    return {"phase": "Running", "conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since}]}


def revision(name):
    return controller(name, 2, kind="ReplicaSet", metadata={"ownerReferences": [{"kind": "Deployment", "name": "web"}]})


HASHED = {"labels": {"pod-template-hash": "1"}}
UPDATING = controller("web", 2, kind="StatefulSet") | {"status": {"updateRevision": "new"}}
PREFERS_SSD = {
    "nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 1, "preference": {"matchExpressions": [{"key": "ssd", "operator": "Exists"}]}}
        ]
    }
}
ON_COSTLY = {"matchExpressions": [{"key": "lvm.example/node", "operator": "In", "values": ["costly"]}]}
LOCAL_VOLUME = [
    {
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": "default"},
        "spec": {"volumeName": "disk"},
    },
    {
        "kind": "PersistentVolume",
        "metadata": {"name": "disk"},
        "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [ON_COSTLY]}}},
    },
]
STAYS = {
    "local volume": (
        scene({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}, more=LOCAL_VOLUME),
        "no other node can reach",
    ),
    "no controller": ([*scene(), pod(nodeName="costly", **MOVABLE)], "has no controller"),
    "emptyDir": (scene(SCRATCH), "local storage (the volume tmp)"),
    "another volume is expendable": (scene(SCRATCH | {"annotations": {f"{SAFE}-local-volumes": "a,b"}}), "local"),
    "hostPath": (scene({"volumes": [{"name": "v", "hostPath": {"path": "/v"}}]}), "local storage"),
    "not safe to evict": (scene({"annotations": {SAFE: "false"}}), "safe-to-evict: false"),
    "on completion": (scene({"annotations": {SAFE: "on-completion"}}), "on-completion"),
    "do-not-disrupt": (scene({"annotations": {NO_DISRUPTION: "true", SAFE: "true"}}), "do-not-disrupt"),
    "protected for a while yet": (scene({"annotations": {NO_DISRUPTION: "1h1m"}}), "do-not-disrupt: 1h1m"),
    "descheduler": (scene({"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}), "prefer-no"),
    "node opts out": (scene(costly={"annotations": {NO_DISRUPTION: "true"}}), "do-not-disrupt"),
    "control plane": (scene(costly={"labels": {"node-role.kubernetes.io/control-plane": ""}}), "control-plane"),
    "virtual node": (scene(costly={"labels": {"type": "virtual-kubelet"}}), "virtual"),
    "virtual destination": (scene(cheap={"labels": {"type": "virtual-kubelet"}}), "fits on no other node"),
    "another scheduler": (scene({"schedulerName": "default-scheduler"}), "scheduled by default-scheduler"),
    "gang": (scene({"labels": {"scheduling.x-k8s.io/pod-group": "job"}}), "in a gang"),
    "kube-system": (scene({"namespace": "kube-system"}), "kube-system"),
    "single replica": (scene(sibling={"workload": "other"}), "only replica"),
    "Job": (scene({"kind": "Job"}), "belongs to a Job"),
    "another controller": (scene({"kind": "Workflow"}), "belongs to a Workflow"),
    "a replica is not Ready": (scene(MOVABLE, status=ready("False")), "degraded, with 1 of 2"),
    "a replica is missing": (scene(more=[replica_set(3)]), "degraded, with 2 of 3"),
    "minReadySeconds": (scene(status=ready("True"), more=[replica_set(spec={"minReadySeconds": 5})]), "degraded"),
    "a rollout has begun": (scene(HASHED, sibling=HASHED, more=[revision("web"), revision("web-2")]), "rolling out"),
    "pods of two revisions": (
        scene(HASHED, sibling={"workload": "web-2", "labels": {"pod-template-hash": "2"}}),
        "rolling",
    ),
    "StatefulSet update": (
        scene({"kind": "StatefulSet", "labels": {"controller-revision-hash": "old"}}, more=[UPDATING]),
        "rolling out",
    ),
    "spent budget": (scene(more=[budget(0)]), "allows no eviction"),
    "spent budget of the namespace": (scene(more=[budget(0, selector={})]), "allows no eviction"),
    "two budgets": (scene(more=[budget(1), budget(1, "other")]), "several disruption budgets"),
    "no room": (scene({"cpu": 4}), "fits on no other node"),
    "shrunk in place": (scene(more=[replica_set(cpu=4)]), "fits on no other node"),
    "the template has only a limit": (
        scene(more=[replica_set(container={"resources": {"limits": {"cpu": "4"}}})]),
        "fits on no other node",
    ),
    "sized by the VPA": (scene({"cpu": 4, "annotations": {"vpaUpdates": "x"}}, more=[replica_set()]), "fits on no"),
    "anti-affinity": (scene(near("podAntiAffinity", "anchor")), "fits on no other node"),
    "soft spread": (
        scene(
            spread("ScheduleAnyway"),
            **{at: {"labels": {"rack": "1"}} for at in ("cheap", "full")},
            costly={"labels": {"rack": "2"}},
        ),
        "its spread by rack",
    ),
    "preferred anti-affinity": (scene(near("podAntiAffinity", "anchor", weight=1)), "preferred pod affinity"),
    "another pod's preference": (
        scene(more=[pod("shy", nodeName="cheap", **near("podAntiAffinity", "web", weight=1))]),
        "preferred pod affinity",
    ),
    "preferred node": (scene({"affinity": PREFERS_SSD}, costly={"labels": {"ssd": ""}}), "preferred node affinity"),
    "soft taint": (scene(cheap={"taints": [{"key": "k", "effect": "PreferNoSchedule"}]}), "PreferNoSchedule"),
    "all on one node": (scene(sibling={"at": "cheap"}, more=[pod(nodeName="full", cpu=1)]), "replicas on 2 nodes"),
    "a zone would be lost": (
        scene(costly={"labels": {ZONE: "a"}}, cheap={"labels": {ZONE: "b"}}, full={"labels": {ZONE: "b"}}),
        "over 3 zones",
    ),
    "onto spot": (scene(cheap=SPOT), "fits only on spot nodes"),
    "all on spot": (scene(cheap=SPOT, full=SPOT), "off spot"),
    "cordoned": (scene(costly={"unschedulable": True}), "cordoned"),
    "destination is being removed": (
        scene(cheap={"taints": [{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}]}),
        "fits on no other node",
    ),
    "only a costlier empty node has room": (scene({"cpu": 4}, more=[node("empty", price=3)]), "fits on no other"),
    "no price": (scene(costly={"price": None}), "no known price"),
    "small saving": (scene(costly={"price": 0.001}), "least saving"),
}
MOVES = {
    "plain": scene(),
    "StatefulSet": scene({"kind": "StatefulSet"}),
    "daemons stay behind": scene(more=[replica("agent", "costly", kind="DaemonSet")]),
    "budget with room": scene(more=[budget(1)]),
    "emptyDir in memory": scene({"volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}]}),
    "emptyDir that is safe to evict": scene(SCRATCH | MOVABLE),
    "expendable volume": scene(SCRATCH | {"annotations": {f"{SAFE}-local-volumes": "cache,tmp"}}),
    "protection has run out": scene({"annotations": {NO_DISRUPTION: "59m"}}),
    "protection with a bad value": scene({"annotations": {NO_DISRUPTION: "yes"}}),
    "single replica that is safe to evict": scene(MOVABLE, sibling={"workload": "other"}),
    "Job that is safe to evict": scene({"kind": "Job"} | MOVABLE),
    "Ready for long enough": scene(
        status=ready("True", "2030-01-01T11:59:55Z"), more=[replica_set(spec={"minReadySeconds": 5})]
    ),
    "grown in place": scene({"cpu": 4}, more=[replica_set()]),
    "a node in use before an empty one": scene(more=[node("empty", price=0.1)]),
}


@pytest.mark.parametrize(("objects", "reason"), STAYS.values(), ids=STAYS)
def test_a_node_stays_and_the_plan_says_why(objects, reason):
    plan = plan_of(objects)
    assert not plan.emptied
    assert reason in plan.kept["costly"].reason


@pytest.mark.parametrize("objects", MOVES.values(), ids=MOVES)
def test_a_node_is_emptied(objects):
    plan = plan_of(objects)
    assert [(move.pod.name, move.to) for move in plan.moves] == [("moving", "cheap")]
    assert plan.saving == 2


def test_an_empty_node_that_is_filled_is_paid_for():
    assert plan_of(scene({"cpu": 4}, more=[node("empty", price=0.5)])).saving == 1.5


POLICIES = {
    "half on spot": (scene(cheap=SPOT), {"allow": {"spot": True}}, True),
    "all on spot": (scene(cheap=SPOT, full=SPOT), {"allow": {"spot": True}}, False),
    "single replicas allowed": (scene(sibling={"workload": "other"}), {"allow": {"singleReplicas": True}}, True),
    "Jobs allowed": (scene({"kind": "Job"}), {"allow": {"controllers": ["Job"]}}, True),
    "another kind allowed": (scene({"kind": "Job"}), {"allow": {"controllers": ["Workflow"]}}, False),
    "namespace selected": (
        scene(more=[namespace("default", {"a": "b"})]),
        {"namespaceSelector": {"matchLabels": {"a": "b"}}},
        True,
    ),
    "namespace left out": (scene(MOVABLE), {"namespaceSelector": {"matchLabels": {"a": "b"}}}, False),
    "node selected": (scene(), {"nodeSelector": {"matchLabels": {HOSTNAME: "costly"}}}, True),
    "node left out": (scene(), {"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}}, False),
}


@pytest.mark.parametrize(("objects", "rules", "moves"), POLICIES.values(), ids=POLICIES)
def test_the_policy_says_what_may_move(objects, rules, moves):
    assert bool(plan_of(objects, {"rebalance": {"interval": "1h", **rules}}).emptied) == moves


def test_a_chain_of_its_own_drops_availability_but_not_what_pods_state():
    own = {"scores": [{"name": "CheapestNode"}]}
    assert plan_of(STAYS["all on spot"][0], own, allow={"spot": True}).emptied
    assert not plan_of(STAYS["soft spread"][0], own).emptied
    assert not plan_of(scene(costly=SPOT), {"scores": [{"name": "SpotShare"}]}).emptied


@pytest.mark.parametrize(
    ("window", "time", "is_open"),
    [
        ({"start": "9:00", "end": "17:00"}, "2030-01-01T09:00:00Z", True),
        ({"start": "09:00", "end": "17:00"}, "2030-01-01T17:00:00Z", False),
        ({"start": "09:00", "end": "17:00", "timeZone": "Asia/Tokyo"}, "2030-01-01T01:00:00Z", True),
        ({"start": "09:00", "end": "10:00", "timeZone": "Europe/Berlin"}, "2030-07-01T07:30:00Z", True),
        ({"start": "22:00", "end": "06:00", "days": ["Mon"]}, "2030-01-01T05:59:00Z", True),
        ({"start": "22:00", "end": "06:00", "days": ["Mon"]}, "2030-01-01T23:00:00Z", False),
        ({"start": "00:00", "end": "24:00", "days": ["Tue"]}, "2030-01-01T23:59:30Z", True),
    ],
)
def test_a_window_is_in_its_own_time_zone_and_may_pass_midnight(window, time, is_open):
    assert Window.model_validate(window).is_open(timestamp(time)) == is_open


@pytest.mark.parametrize("mistake", [{"timeZone": "Mars/Olympus"}, {"start": "25:00"}, {"days": ["Monday"]}])
def test_a_wrong_window_names_its_field(mistake):
    with pytest.raises(PolicyError, match=rf"windows\[0\]\.{next(iter(mistake))}"):
        Profile({"rebalance": {"interval": "1h", "windows": [{"start": "01:00", "end": "02:00"} | mistake]}})


def batch(at, cpu=1):
    return replica("batch", at, kind="Job", cpu=cpu, **MOVABLE)


def test_the_most_expensive_go_first_within_the_limit_on_moves():
    plan = plan_of([node(f"n{n}", price=n + 1) for n in range(4)] + [batch(f"n{n}") for n in range(4)], max_moves=2)
    assert [each.name for each in plan.emptied] == ["n3", "n2"]
    assert plan.kept["n1"].setting == "maxMoves"


@pytest.mark.parametrize(("small_nodes", "kept"), [(1, {"small0"}), (5, {"large"})], ids=["few pods", "many pods"])
def test_a_costly_node_is_kept_when_it_is_the_cheapest_way_to_hold_the_pods(small_nodes, kept):
    objects = [node("large", cpu=16, price=3), batch("large")]
    for n in range(small_nodes):
        objects += [node(f"small{n}", price=1), batch(f"small{n}", cpu=3)]
    assert plan_of(objects).kept.keys() == kept


@pytest.mark.parametrize("seed", range(30))
def test_each_move_is_feasible_and_makes_nothing_worse_and_a_second_run_moves_nothing(seed):
    rng = random.Random(seed)
    labels = [{"rack": f"r{n % 3}", ZONE: f"z{n % 4}", **(SPOT["labels"] if n % 5 < 2 else {})} for n in range(14)]
    cluster = cluster_of(
        *(node(f"n{n}", cpu=rng.choice([4, 8]), price=rng.randint(1, 9), labels=each) for n, each in enumerate(labels))
    )
    for _ in range(28):
        app = rng.choice(["web", "api", "db", "cache"])
        rules = rng.choice([near("podAntiAffinity", "web"), spread("DoNotSchedule")]) if app == "web" else {}
        new = dataclasses.replace(Pod.parse(replica(app, cpu=rng.choice([0.5, 1]), **rules)), ready_since=0)
        if home := decide(PROFILES["bursar"], new, cluster, among=cluster.named([f"n{rng.randrange(14)}"])).node:
            cluster.put_pod(placed_on(new, home.name, cluster))

    def bill():
        return sum(each.price for name, each in cluster.nodes.items() if cluster.pods_on(name))

    def safety(owner):
        on = [cluster.nodes[each.node] for each in cluster.pods.values() if each.owner == owner]
        spare_spot = len(on) * 2 // 3 - sum(each.is_spot for each in on)
        return (
            min(len({each.labels[ZONE] for each in on}), 3),
            min(len(Counter(n.name for n in on)), 2),
            min(spare_spot, 0),
        )

    before, pods, nodes = bill(), dict(cluster.pods), dict(cluster.nodes)
    plan = planner.plan(cluster, [], Settings(PROFILES))
    assert (cluster.pods, cluster.nodes) == (pods, nodes)
    for command in plan.commands:
        for moved, to, _ in command.moves:
            was = safety(moved.owner)
            cluster.drop_pod(moved.uid)
            assert decide(PROFILES["bursar"], as_replacement(moved, cluster), cluster, among=cluster.named([to])).node
            cluster.put_pod(placed_on(moved, to, cluster))
            assert all(now >= then for now, then in zip(safety(moved.owner), was, strict=True))
        assert not any(cluster.pods_on(each.name) for each in command.emptied)
    assert before - bill() == plan.saving - plan.repair_cost
    assert plan.saving > 0
    assert not planner.plan(cluster, [], Settings(PROFILES)).emptied


@pytest.fixture
def rebalance(bursar, tmp_path):
    def run(objects, *flags):
        (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": objects}))
        return bursar("rebalance", "--snapshot", tmp_path / "cluster.json", *flags).stdout

    return run


def test_the_command_plans_from_a_snapshot(rebalance, bursar):
    text = rebalance(scene({"kind": "Job"}), "--allow-controller", "Job")
    assert "default/moving  ->  cheap" in text
    assert "saving 2.000 an hour" in text
    assert json.loads(rebalance(scene(), "--min-saving", "3", "-o", "json"))["moves"] == 0
    defaults, usage = RebalanceLimits(), " ".join(bursar("rebalance", "--help").stdout.split())
    values = (defaults.max_moves, defaults.min_saving, defaults.max_parallel, defaults.keep_empty_for)
    assert all(f"Default: {value}." in usage for value in values)


def test_before_any_pod_is_bursars_it_says_what_handing_them_over_would_save(rebalance):
    text = rebalance(scene({"schedulerName": "default-scheduler"}))
    assert "could empty 1 node(s) with 1 move(s), saving 2.000 an hour" in text
    assert "kubectl label namespace default bursar.dev/scheduler=bursar" in text
    assert "Nothing to move" not in text


@pytest.mark.parametrize(
    "flags", ["--apply --snapshot x", "--max-moves -1", "--min-saving nan", "--timeout soon", "--timeout 0"]
)
def test_a_wrong_call_names_its_flag(bursar, flags):
    assert flags.split()[0] in bursar("rebalance", *flags.split(), status=2).stderr
