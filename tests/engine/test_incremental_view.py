"""After any sequence of events, a cluster kept one change at a time decides as one built from scratch does."""

import contextlib
import dataclasses
import random

import pytest

from bursar._engine.decision import decide
from bursar._engine.preemption import find_preemption
from bursar._engine.profile import DEFAULT_SCORES, Profile
from bursar._engine.reservation import reserve
from bursar.framework import Node, Pod
from tests.support import namespace, node, pod
from tests.support.offline import cluster_of
from tests.support.storage import claim, mounts, storage_class, volume

KEYS = ["zone", "kubernetes.io/hostname"]
PROFILE = {"scores": [*DEFAULT_SCORES, *({"name": name} for name in ("NodeResourcesFit", "CheapestNode"))]}
CLAIMS = [claim(size, f"{size}Gi") for size in "123"]
STORAGE = [
    storage_class(),
    *(c | {"metadata": c["metadata"] | {"namespace": n}} for c in CLAIMS for n in ("one", "two")),
]


def random_node(rng, name):
    return node(
        name,
        cpu=rng.choice("124"),
        price=rng.choice([None, 0, 0.1, 1]),
        resources=rng.choice([{}, {"example.com/gpu": 1}]),
        labels=rng.choice([{}, *({"zone": zone} for zone in "xyz")]),
        taints=rng.choice([[], [], [{"key": "k", "effect": rng.choice(["NoSchedule", "PreferNoSchedule"])}]]),
    )


def random_rules(rng):
    selector = {"matchLabels": {"app": rng.choice("abc")}}
    scope = rng.choice([{}, {"namespaceSelector": {"matchLabels": {"team": "a"}}}])
    term = {"topologyKey": rng.choice(KEYS), "labelSelector": selector, **scope}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 7, "podAffinityTerm": term}]}
    when = rng.choice(["DoNotSchedule", "ScheduleAnyway"])
    spread = {"maxSkew": 1, "topologyKey": rng.choice(KEYS), "whenUnsatisfiable": when, "labelSelector": selector}
    return rng.choice(
        [
            {},
            {"affinity": {rng.choice(["podAffinity", "podAntiAffinity"]): rng.choice([required, preferred])}},
            {"topologySpreadConstraints": [spread]},
            {"container": {"ports": [{"containerPort": 1, "hostPort": rng.choice([1, 2])}]}},
            {"nodeSelector": {"zone": rng.choice("xyz")}},
            {"volumes": mounts(*rng.sample("123", rng.randint(1, 2)))},
        ]
    )


def random_pod(rng, name, **spec):
    metadata = {"uid": name} | rng.choice([{}, {}, {"deletionTimestamp": "2025-01-01T00:00:00Z"}])
    return pod(
        name,
        namespace=rng.choice(["one", "two"]),
        cpu=rng.choice(["250m", "1", "3"]),
        resources=rng.choice([{}, {}, {"example.com/gpu": 1}]),
        labels={"app": rng.choice("abc")},
        owner=rng.choice([None, "DaemonSet", "ReplicaSet"]),
        priority=rng.randrange(3),
        metadata=metadata,
        **random_rules(rng),
        **spec,
    )


def apply(cluster, kind, name, raw):
    if kind == "Node":
        cluster.put_node(Node.parse(raw)) if raw else cluster.drop_node(name)
    elif kind == "Pod":
        cluster.put_pod(Pod.parse(raw), nominated=name.endswith("7")) if raw else cluster.drop_pod(name)
    else:
        cluster.put_object(kind, raw) if raw else cluster.drop_object(kind, name)


def random_event(rng):
    on, name, space = f"n{rng.randrange(14)}", f"p{rng.randrange(50)}", rng.choice(["one", "two"])
    kind, key, raw = rng.choices(
        [
            ("Node", on, random_node(rng, on)),
            ("Pod", name, random_pod(rng, name, nodeName=on)),
            ("Namespace", space, namespace(space, {"team": rng.choice("ab")})),
            ("PersistentVolume", name, volume(name, f"{rng.randint(1, 4)}Gi", on=rng.choice([None, [on], [on, "n0"]]))),
        ],
        weights=[3, 8, 1, 2],
    )[0]
    return kind, key, raw if rng.random() < 0.75 else None


def judgement(cluster, raw):
    profile, probe = Profile(PROFILE), Pod.parse(raw)
    cluster.clock = lambda: 0.0
    decision = decide(profile, probe, cluster)
    feasible = {name: row for name, row in cluster.row_of.items() if decision.verdict.feasible[row]}
    scores = {(plugin, name): each[row] for plugin, each in decision.scores.items() for name, row in feasible.items()}
    preemption = None if decision.node else find_preemption(profile, probe, cluster, decision.verdict)
    victims = preemption and (preemption.message, preemption.best and [each.uid for each in preemption.best.victims])
    return (set(feasible), decision.verdict.message(), victims), scores


def assert_as_fresh(rng, kept, state):
    fresh = cluster_of(*STORAGE)
    for (kind, name), raw in sorted(state.items(), key=lambda item: item[0]):
        apply(fresh, kind, name, raw)
    assert (kept.nodes, kept.pods.keys(), kept.nominees.keys()) == (
        fresh.nodes,
        fresh.pods.keys(),
        fresh.nominees.keys(),
    )
    assert {k: v for k, v in kept.objects.items() if v} == {k: v for k, v in fresh.objects.items() if v}
    for probe in (random_pod(rng, "probe") for _ in range(4)):
        (outcome, scores), (fresh_outcome, fresh_scores) = judgement(kept, probe), judgement(fresh, probe)
        assert outcome == fresh_outcome
        assert scores == pytest.approx(fresh_scores)


def change(rng, cluster, state, events):
    for kind, name, raw in (random_event(rng) for _ in range(events)):
        apply(cluster, kind, name, raw)
        state[kind, name] = raw


@pytest.mark.parametrize("seed", range(12))
def test_incremental_view_equals_a_fresh_one(seed):
    rng, kept, state = random.Random(seed), cluster_of(*STORAGE), {}
    for _ in range(25):
        change(rng, kept, state, 10)
        assert_as_fresh(rng, kept, state)


def what_if(rng, cluster, depth):
    """Changes, reservations and inner transactions, some of which commit and some of which raise."""
    with contextlib.suppress(InterruptedError), cluster.transaction() as transaction:
        for step in range(rng.randrange(6)):
            change(rng, cluster, {}, 3)
            profile, incoming = Profile(PROFILE), Pod.parse(random_pod(rng, f"new-{depth}-{step}"))
            if chosen := decide(profile, incoming, cluster).node:
                reserve(profile, incoming, chosen, cluster)
            if depth < 2 and rng.random() < 0.3:
                what_if(rng, cluster, depth + 1)
        raises = rng.random() < 0.3
        if (depth or raises) and rng.random() < 0.5:
            transaction.commit()
        if raises:
            raise InterruptedError


@pytest.mark.parametrize("seed", range(12))
def test_a_cluster_that_is_rolled_back_equals_a_fresh_one(seed):
    rng, kept, state = random.Random(seed), cluster_of(*STORAGE), {}
    for _ in range(8):
        change(rng, kept, state, 15)
        what_if(rng, kept, 0)
        assert_as_fresh(rng, kept, state)


@pytest.mark.parametrize("seed", range(12))
def test_reusing_scores_gives_the_choice_that_scoring_every_node_gives(seed):
    rng, kept, profile = random.Random(seed), cluster_of(*STORAGE), Profile()
    shapes = [random_pod(rng, "shape") for _ in range(4)]
    change(rng, kept, {}, 40)
    for number in range(80):
        change(rng, kept, {}, rng.randrange(3))
        incoming = dataclasses.replace(Pod.parse(rng.choice(shapes)), uid=f"p{number % 50}")
        kept.drop_pod(incoming.uid)
        fresh = kept.copier()()
        reused, scored = decide(profile, incoming, kept), decide(Profile(), incoming, fresh)
        assert reused.node == scored.node
        if reused.node:
            assert {n: reused.total[row] for n, row in kept.row_of.items()} == {
                n: scored.total[row] for n, row in fresh.row_of.items()
            }
            reserve(profile, incoming, reused.node, kept)
