"""What one decision makes of prices, preferences and plugins that misbehave."""

import numpy as np
import pytest

from bursar._engine.decision import decide
from bursar._engine.filtering import PluginError
from bursar._engine.profile import Profile
from bursar._engine.reservation import placed_on
from bursar.framework import Args, Filter, Node, Pod, Score
from tests.support import node, pod
from tests.support.offline import cluster_of

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
CHEAPEST = {"scores": [{"name": "CheapestNode"}]}


def chosen(cluster, raw, spec=None):
    decision = decide(Profile(spec), Pod.parse(raw), cluster)
    return decision.node and decision.node.name


@pytest.mark.parametrize("spec", [None, CHEAPEST], ids=["default", "cheapest"])
@pytest.mark.parametrize("price", [None, "-1", "nan", "inf", "", "free", "1e999", "1_0"])
def test_unusable_price_ranks_dearest_but_stops_nothing(spec, price):
    unpriced = node("a", annotations={} if price is None else {"hightower.com/cost": price})
    assert chosen(cluster_of(unpriced, node("b", price=99)), pod("p"), spec) == "b"
    assert chosen(cluster_of(unpriced), pod("p"), spec) == "a"


def test_override_wins_over_the_other_annotations():
    annotations = {"bursar.dev/cost-override": "1", "hightower.com/cost": "2", "bursar.dev/cost": "3"}
    assert Node.parse(node("n", annotations=annotations)).price == 1


def pod_term(kind, app):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}}


ON_DEAR = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["dear"]}]}
SPREAD = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "ScheduleAnyway"}
PREFERENCES = {
    "none": ({}, "cheap"),
    "node affinity": ({"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": ON_DEAR}]}}}, "dear"),
    "pod affinity": (pod_term("podAffinity", "db"), "dear"),
    "pod anti-affinity": (pod_term("podAntiAffinity", "web"), "dear"),
    "spread": ({"topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": {"app": "web"}}}]}, "dear"),
}


@pytest.mark.parametrize(("preference", "expected"), PREFERENCES.values(), ids=PREFERENCES)
def test_written_preference_outweighs_price(preference, expected):
    cluster = cluster_of(
        node("cheap", price=0.01),
        node("dear", price=50),
        pod("web", cpu="2", nodeName="cheap", labels={"app": "web"}),
        pod("db", nodeName="dear", labels={"app": "db"}),
    )
    assert chosen(cluster, pod("p", labels={"app": "web"}, **preference)) == expected


def test_tie_goes_to_the_same_node_whatever_order_nodes_were_seen_in():
    assert (
        chosen(cluster_of(node("b"), node("a")), pod("p")) == chosen(cluster_of(node("a"), node("b")), pod("p")) == "a"
    )


@pytest.mark.parametrize(("priority", "expected"), [(4, None), (5, None), (6, "n")])
def test_nomination_holds_room_against_the_same_or_lower_priority(priority, expected):
    cluster = cluster_of(node("n", cpu="1"))
    cluster.put_pod(placed_on(Pod.parse(pod("nominee", cpu="1", priority=5)), "n", cluster), nominated=True)
    assert chosen(cluster, pod("p", cpu="1", priority=priority)) == expected
    assert len(cluster.nominees) == 1


def test_affinity_is_not_satisfied_by_a_pod_that_is_only_nominated():
    cluster = cluster_of(node("n"))
    cluster.put_pod(placed_on(Pod.parse(pod("db", labels={"app": "db"})), "n", cluster), nominated=True)
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert chosen(cluster, pod("p", affinity=affinity)) is None


FAULTS = {
    "raises": lambda cluster: 1 / 0,
    "wrong length": lambda cluster: np.ones(cluster.size + 1, bool),
    "not a number": lambda cluster: np.full(cluster.size, np.nan),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("chain", ["filters", "scores"])
def test_plugin_that_misbehaves_is_named(chain, fault):
    class Broken(Filter[Args], Score[Args]):
        def filter(self, pod, cluster):
            return fault(cluster)

        def score(self, pod, cluster, feasible):
            return fault(cluster)

    profile = Profile()
    getattr(profile, chain).append(Broken(Args()) if chain == "filters" else (Broken(Args()), 1))
    with pytest.raises(PluginError, match='running "Broken" plugin'):
        decide(profile, Pod.parse(pod("p")), cluster_of(node("n")))


def test_nan_on_a_refused_node_is_not_blamed_for_another_plugins():
    class Innocent(Score[Args]):
        def score(self, pod, cluster, feasible):
            return np.where(feasible, 1.0, np.nan)

    class Broken(Score[Args]):
        def score(self, pod, cluster, feasible):
            return np.full(cluster.size, np.nan)

    profile = Profile()
    profile.scores += [(Innocent(Args()), 1), (Broken(Args()), 1)]
    with pytest.raises(PluginError, match='running "Broken" plugin'):
        decide(profile, Pod.parse(pod("p")), cluster_of(node("n"), node("small", cpu="1m")))


def test_spread_must_hold_with_one_nodes_nominees_alone():
    cluster = cluster_of(node("x"), node("y"))
    for at in "xy":
        cluster.put_pod(placed_on(Pod.parse(pod(at, labels={"app": "a"})), at, cluster), nominated=True)
    spread = SPREAD | {"whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "a"}}}
    assert chosen(cluster, pod("p", labels={"app": "a"}, topologySpreadConstraints=[spread])) is None
    assert len(cluster.nominees) == 2


@pytest.mark.parametrize(("cpu", "expected"), [("1e1002", None), ("1e-1002", "n")])
def test_absurd_request_is_judged_like_any_other(cpu, expected):
    assert chosen(cluster_of(node("n")), pod("p", cpu=cpu)) == expected


def test_the_requests_of_many_huge_pods_do_not_wrap():
    cluster = cluster_of(node("n"))
    for number in range(520):
        cluster.put_pod(Pod.parse(pod(memory="8Ei", cpu=0, nodeName="n", metadata={"uid": str(number)})))
        assert cluster.free("memory")[cluster.row_of["n"]] < 0
    for number in range(520):
        cluster.drop_pod(str(number))
    assert not cluster.requested["memory"].any()
