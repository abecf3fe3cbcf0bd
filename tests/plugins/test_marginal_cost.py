from random import Random

import pytest

from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar.framework import Cluster, Node, Pod
from tests.support import node, pod
from tests.support.offline import cluster_of

GPU = "nvidia.com/gpu"
NEVER_EVICT = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


def job(name="new", **fields):
    """A pod that can move, of a workload of its own."""
    body = pod(name, **{"cpu": "500m", "memory": "1Gi", "owner": "ReplicaSet", **fields})
    for owner in body["metadata"].get("ownerReferences", ()):
        owner["name"] = name
    return body


def on(node_name, cpu=2, **fields):
    return job(f"on-{node_name}", cpu=cpu, memory=f"{cpu * 4}Gi", nodeName=node_name, **fields)


def chosen(cluster, incoming=None, profile=None):
    return decide(profile or Profile(), Pod.parse(incoming or job()), cluster).node.name


def scores(cluster, incoming):
    points = decide(Profile(), Pod.parse(incoming), cluster).scores["MarginalCost"]
    return {name: points[row] for name, row in cluster.row_of.items()}


# Ties go to the first name, so "b" wins only on merit.
CHOICES = {
    "the-cheaper-of-two-alike": [node("a", price=2), node("b", price=1)],
    "price-for-the-size-not-the-price": [node("a", price=0.3), node("b", cpu=16, memory="64Gi", price=0.8)],
    "the-shape-that-suits-the-pod": [node("a", cpu=2, memory="32Gi", price=1), node("b", memory="8Gi", price=1)],
    "the-fuller-node": [node("a", price=1), node("b", price=1), on("a", 1), on("b", 3)],
    "a-busy-node-before-a-cheaper-empty-one": [node("a", price=0.6), node("b", price=1), on("b")],
    "a-far-cheaper-empty-node-before-a-busy-one": [node("a", price=1), node("b", price=0.3), on("a")],
    "a-costly-near-empty-node-is-left-to-drain": [node("a", price=2), node("b", price=1), on("a", 1), on("b", 1)],
    "idle-gpus-are-not-stranded": [node("a", price=1, resources={GPU: 1}), node("b", price=1)],
    "a-busy-gpu-node-loses-to-an-empty-plain-one": [
        node("a", price=3, resources={GPU: 4}),
        node("b", price=0.4),
        on("a", resources={GPU: 1}),
    ],
    "cpu-left-beside-busy-gpus-is-used": [
        node("a", price=1),
        node("b", price=1.5, resources={GPU: 1}),
        on("a", 1),
        on("b", 1, resources={GPU: 1}),
    ],
    "prepaid-fills-first": [node("a", price=0.0001), node("b", price=0), on("a")],
    "prepaid-nodes-are-packed-too": [node("a", price=0), node("b", price=0), on("b")],
    "an-unknown-price-is-the-dearest": [node("a"), node("b", price=1000), node("c", price=1, cpu="1m"), on("a")],
    "a-garbled-price-is-not-free": [node("a", price="-1"), node("b", price=5)],
    "with-no-prices-it-packs": [node("a"), node("b"), on("b")],
    "with-no-prices-it-spares-gpus": [node("a", resources={GPU: 2}), node("b"), on("a", resources={GPU: 1})],
    "a-node-that-may-not-be-removed-is-used": [
        node("a", price=1),
        node("b", price=1, annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}),
        on("a"),
    ],
}


@pytest.mark.parametrize("objects", CHOICES.values(), ids=CHOICES)
def test_the_node_that_adds_least_is_chosen(objects):
    assert chosen(cluster_of(*objects)) == "b"


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"owner": "DaemonSet"}, id="daemon"),
        pytest.param({"owner": None, "annotations": {"kubernetes.io/config.mirror": "1"}}, id="mirror"),
        pytest.param({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}, id="terminating"),
        pytest.param({"priority": -11}, id="expendable"),
    ],
)
def test_pods_that_need_no_new_home_do_not_make_a_node_worth_keeping(fields):
    assert chosen(cluster_of(node("a", price=1), node("b", price=1.3), on("a", 1, **fields), on("b", 1))) == "b"
    assert chosen(cluster_of(node("a", price=1), node("b", price=1.3), on("a", 1), on("b", 1))) == "a"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"annotations": NEVER_EVICT}, "b", id="not-safe-to-evict"),
        pytest.param({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "b", id="do-not-disrupt"),
        pytest.param({"owner": None}, "b", id="no-controller"),
        pytest.param({"owner": "Job"}, "b", id="job"),
        pytest.param({"volumes": [{"name": "workload-socket", "emptyDir": {}}]}, "a", id="a-mesh-does-not"),
        pytest.param({"volumes": [{"name": "v", "emptyDir": {}}]}, "b", id="empty-dir"),
        pytest.param({"volumes": [{"name": "v", "hostPath": {"path": "/data"}}]}, "b", id="host-path"),
        pytest.param({"volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}]}, "a", id="in-memory-does-not"),
        pytest.param(
            {"owner": None, "annotations": dict.fromkeys(NEVER_EVICT, "true")}, "a", id="safe-to-evict-does-not"
        ),
    ],
)
def test_pods_that_block_scale_down_are_gathered(fields, expected):
    cluster = cluster_of(node("a", price=1), node("b", price=1.2), on("a", 2), on("b", 1, **fields))
    assert chosen(cluster, job(**fields)) == expected
    assert chosen(cluster) == "a"


@pytest.mark.parametrize(("busy", "expected"), [(1, "busy-0"), (9, "empty")], ids=["surplus", "headroom"])
def test_an_empty_node_is_spared_only_when_there_are_many(busy, expected):
    others = [raw for number in range(busy) for raw in (node(f"busy-{number}", price=1), on(f"busy-{number}"))]
    assert chosen(cluster_of(node("empty", price=0.7), *others)) == expected


@pytest.mark.parametrize(
    "taint",
    [
        {"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"},
        {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"},
        {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"},
    ],
    ids=lambda taint: taint["key"],
)
def test_a_node_about_to_be_removed_is_the_last_resort_whatever_else_scores(taint):
    cluster = cluster_of(node("a", price=1, taints=[taint]), node("b", price=9))
    profile = Profile({"scores": [{"name": "CheapestNode", "weight": 1000}, {"name": "MarginalCost"}]})
    tolerant = job(tolerations=[{"operator": "Exists"}])
    assert chosen(cluster, tolerant, profile) == "b"
    cluster.drop_node("b")
    assert chosen(cluster, tolerant, profile) == "a"


def test_a_pod_with_no_requests_goes_to_the_cheaper_node():
    cluster = cluster_of(node("a", price=2), node("b", price=1), node("c", cpu=0, memory=0, price=3))
    assert chosen(cluster, job(cpu=None, memory=None)) == "b"


def test_twice_the_cost_earns_about_half_the_points():
    assert scores(cluster_of(node("a", price=1), node("b", price=2)), job()) == {"a": 100, "b": 50.5}


@pytest.mark.parametrize("seed", range(5))
def test_scores_depend_on_the_present_state_and_not_on_how_it_came_about(seed):
    rng = Random(seed)
    kinds = [{}, {"owner": "DaemonSet"}, {"owner": None}, {"annotations": NEVER_EVICT}, {"resources": {GPU: 1}}]
    names = [f"n{number}" for number in range(12)]
    lived = cluster_of(*[node(name, cpu=32, memory="128Gi") for name in names])
    for _ in range(150):
        name, step = rng.choice(names), rng.random()
        if step < 0.2:
            price, gpus = rng.choice([None, 0, 0.5, 2]), rng.choice([0, 8])
            lived.put_node(Node.parse(node(name, cpu=32, memory="128Gi", price=price, resources={GPU: gpus})))
        elif step < 0.25:
            lived.drop_node(name)
        elif step < 0.5 and lived.pods:
            lived.drop_pod(rng.choice(list(lived.pods)))
        else:
            lived.put_pod(Pod.parse(on(name, rng.randint(1, 3), **rng.choice(kinds))))
        fresh = Cluster()
        for each in lived.pods.values():
            fresh.put_pod(each)
        for each in reversed(lived.nodes.values()):
            fresh.put_node(each)
        points = scores(lived, job())
        assert points == scores(fresh, job())
        assert min(points.values()) >= 0
        assert max(points.values()) == 100


@pytest.mark.parametrize(
    ("owner", "on_large", "on_medium", "expected"),
    [
        pytest.param("ReplicaSet", "ReplicaSet", "ReplicaSet", "large", id="a-replica-goes-where-room-is-cheapest"),
        pytest.param("Job", "ReplicaSet", "ReplicaSet", "small", id="a-job-holds-the-smallest-node"),
        pytest.param("Job", "ReplicaSet", "Job", "medium", id="or-joins-another"),
        pytest.param("Job", "Job", "Job", "medium", id="on-the-smaller-of-their-nodes"),
    ],
)
def test_what_cannot_move_is_kept_together_on_small_nodes(owner, on_large, on_medium, expected):
    sizes = {"large": (64, 2.6), "medium": (8, 0.38), "small": (4, 0.2)}
    nodes = [node(name, cpu=cpu, memory=f"{cpu * 4}Gi", price=price) for name, (cpu, price) in sizes.items()]
    cluster = cluster_of(*nodes, on("large", 40, owner=on_large), on("medium", 4, owner=on_medium), on("small"))
    assert chosen(cluster, job(owner=owner)) == expected
