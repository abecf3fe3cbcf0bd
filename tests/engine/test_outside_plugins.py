"""What the engine promises to plugins that it does not know."""

from collections import Counter

import pytest

from bursar._engine.decision import decide
from bursar._engine.gangs import Member, admit, plan_gang
from bursar._engine.preemption import find_preemption
from bursar._engine.profile import Profile
from bursar._engine.registry import all_plugins
from bursar._engine.reservation import placed_on, reserve
from bursar.framework import Args, Filter, GangPermit, Pod, PodGroup, Refusal, Reserve, Score
from tests.support import node, pod, policy
from tests.support.offline import cluster_of


class NeedsCache(Filter[Args]):
    def filter(self, pod, cluster):
        return cluster.named(other.node for other in cluster.pods.values() if other.name.startswith("cache"))


class Alone(Filter[Args]):
    def filter(self, pod, cluster):
        yield Refusal(cluster.requested["pods"] > 0, "node(s) were shared", resolvable=True)


class SlotsArgs(Args):
    slots: int = 1


class Slots(Filter[SlotsArgs], Score[SlotsArgs], Reserve[SlotsArgs]):
    def __init__(self, args):
        super().__init__(args)
        self.taken = Counter()

    def filter(self, pod, cluster):
        return cluster.named(name for name in cluster.nodes if self.taken[name] < self.args.slots)

    def score(self, pod, cluster, feasible):
        return self.filter(pod, cluster) * 100.0

    def reserve(self, pod, node, cluster):
        self.taken[node.name] += 1

    def unreserve(self, pod, cluster):
        self.taken[pod.node] -= 1


class Pairs(GangPermit[Args]):
    def gang_of(self, pod):
        return pod.labels.get("pair", "")

    def group_of(self, pod, cluster):
        return PodGroup(self.gang_of(pod), 2)


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    for plugin in (NeedsCache, Alone, Slots, Pairs):
        monkeypatch.setitem(all_plugins(), plugin.name, plugin)


def profile_of(**spec):
    return Profile(policy(**spec)["spec"])


@pytest.mark.parametrize(("cache", "other", "expected"), [(1, 3, ["other"]), (3, 1, None)])
def test_a_pod_that_a_filter_needs_is_not_evicted_in_vain(cache, other, expected):
    running = [pod("cache", cpu=cache, nodeName="n", priority=2), pod("other", cpu=other, nodeName="n", priority=1)]
    cluster, profile = cluster_of(node("n"), *running), profile_of(filters=["NeedsCache"])
    urgent = Pod.parse(pod(cpu=3, priority=9))
    if expected:  # As in kube-scheduler, the node must pass with every pod of lower priority gone.
        cluster.put_pod(Pod.parse(pod("cache-kept", cpu=0, nodeName="n", priority=9)))
    best = find_preemption(profile, urgent, cluster, decide(profile, urgent, cluster).verdict).best
    assert (best and [victim.name for victim in best.victims]) == expected


@pytest.mark.parametrize(
    ("plugin", "priority", "fits"), [("Alone", 5, False), ("Alone", 6, True), ("NeedsCache", 0, False)]
)
def test_nominated_pods_count_as_they_do_for_built_in_filters(plugin, priority, fits):
    cluster = cluster_of(node("n"))
    cluster.put_pod(placed_on(Pod.parse(pod("cache", priority=5)), "n", cluster), nominated=True)
    assert bool(decide(profile_of(filters=[plugin]), Pod.parse(pod(priority=priority)), cluster).node) == fits


@pytest.mark.parametrize(("filter_args", "objects", "placed"), [({}, 1, 2), ({"slots": 2}, 2, 4)])
def test_a_plugin_in_two_chains_reads_the_books_that_it_keeps(filter_args, objects, placed):
    profile = profile_of(filters=[{"name": "Slots", "args": filter_args}], scores=["Slots"])
    cluster = cluster_of(node("a"), node("b"))
    while chosen := decide(profile, incoming := Pod.parse(pod()), cluster).node:
        reserve(profile, incoming, chosen, cluster)
    assert len(cluster.pods) == placed
    assert len({id(profile.filters[-1]), id(profile.scores[0][0])}) == objects


@pytest.mark.parametrize(("nodes", "enough"), [("a", False), ("ab", True)])
def test_an_outside_plugin_can_define_gangs_and_a_plan_leaves_no_reservation(nodes, enough):
    profile, cluster = profile_of(permits=["Pairs"], filters=["Slots"]), cluster_of(*map(node, nodes))
    members = [Member(profile, Pod.parse(pod(name, labels={"pair": "x"}))) for name in "pq"]
    assert plan_gang(members, admit(members[0], [], cluster).need, cluster).enough == enough
    assert not profile.filters[-1].taken.total()
