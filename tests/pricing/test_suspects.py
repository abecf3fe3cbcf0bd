"""A wrong price starts nothing until it is confirmed."""

import pytest

from bursar._cluster.blockers import Cause
from bursar._nodegroups.growth import Growth
from bursar._pricing.suspects import Suspects
from bursar._servers.expander.choice import choose
from bursar._servers.expander.wire import Offer
from bursar.framework import Pod
from tests.pricing.invoice import TYPE
from tests.pricing.scenes import PRICES, fleet, machine, plan_of, state_of
from tests.support import node, pod
from tests.support.offline import cluster_of

GPU = {"nvidia.com/gpu": 8}
SPOT = {"karpenter.sh/capacity-type": "spot"}


def priced(kind, price, source="table", last=None, labels=None, name=None, **fields):
    annotations = {"bursar.dev/cost": str(price), "bursar.dev/cost-source": source}
    annotations |= {"bursar.dev/cost-before": str(last)} if last else {}
    return node(name or kind, labels={TYPE: kind} | (labels or {}), annotations=annotations, **fields)


USUAL = [priced("a", 0.2), priced("b", 0.17)]


@pytest.mark.parametrize(
    ("nodes", "suspects"),
    [
        pytest.param([priced("x", 0)], ["x"], id="free"),
        pytest.param([*USUAL, priced("x", 0.002)], ["x"], id="low"),
        pytest.param([*USUAL, priced("x", 20)], ["x"], id="high"),
        pytest.param([priced("a", 0.2), *(priced("x", 20, name=n) for n in "xyz")], list("xyz"), id="most-nodes"),
        pytest.param([*USUAL, priced("x", 0.0006, labels=SPOT)], ["x"], id="low-spot"),
        pytest.param([*USUAL, priced("x", 6, labels=SPOT)], ["x"], id="high-spot"),
        pytest.param([*USUAL, priced("x", 0, resources=GPU)], ["x"], id="free-gpu"),
        pytest.param([*USUAL, priced("x", 0.01, resources={"nvidia.com/gpu": 1})], ["x"], id="low-gpu"),
        pytest.param([priced("x", 2, last=0.2), priced("x", 2, name="new")], ["new", "x"], id="jump"),
        pytest.param([*USUAL, priced("x", 0.2, last=20)], [], id="correction"),
        pytest.param([*USUAL, priced("x", 0, "prepaid")], [], id="prepaid"),
        pytest.param([*USUAL, priced("x", 0.02, labels=SPOT)], [], id="spot"),
        pytest.param([*USUAL, priced("x", 98, resources=GPU)], [], id="gpu"),
        pytest.param([*USUAL, priced("x", 6.4, cpu=128, memory="512Gi")], [], id="large"),
        pytest.param([*USUAL, node("x", price=0), node("y", price=50)], [], id="set-by-a-person"),
        pytest.param([priced("a", 1), priced("x", 9)], [], id="nine-times"),
        pytest.param([priced("a", 30), priced("b", 26), priced("x", 45)], [], id="yen"),
    ],
)
def test_which_prices_are_suspect(nodes, suspects):
    assert sorted(Suspects(cluster_of(*nodes)).nodes) == suspects


@pytest.mark.parametrize(("kind", "factor"), [("m6a.xlarge", 0), ("m6a.xlarge", 0.01), ("m5.xlarge", 100)])
def test_wrong_price_starts_nothing_until_it_is_confirmed(tmp_path, kind, factor):
    prices = {"m5.xlarge": 0.2, "m6a.xlarge": 0.21, "m5.2xlarge": 0.42}
    prices[kind] *= factor
    held = plan_of(state_of(tmp_path, fleet(4, "m5.xlarge", 4), prices=prices))
    assert held.commands == []
    assert [f"price of {kind}, {prices[kind]:.4g}," in note for note in held.notes] == [True]
    pricing = {"confirmed": [{"type": kind, "price": prices[kind]}]}
    assert len(plan_of(state_of(tmp_path, fleet(4, "m5.xlarge", 4), pricing, prices)).emptied) == 4


def test_nothing_moves_onto_or_off_a_suspect_node_and_the_others_are_still_packed(tmp_path):
    objects = [*machine("wrong", "m6a.2xlarge", 1), *fleet(2, "m5.xlarge", 1)]
    found = plan_of(state_of(tmp_path, objects, prices=PRICES | {"m6a.2xlarge": 0.003}, replace=None))
    assert [move.to.startswith("m5.xlarge") for move in found.moves] == [True]
    assert found.kept["wrong"].cause is Cause.SUSPECT_PRICE


def test_table_that_is_far_from_the_operators_prices_is_suspect(tmp_path):
    known = {"bursar.dev/cost": "0.2", "bursar.dev/cost-source": "cloud"}
    objects = [each for name in "ab" for each in machine(name, "m5.xlarge", 1, annotations=known)]
    found = plan_of(state_of(tmp_path, objects, prices={kind: price * 730 for kind, price in PRICES.items()}))
    assert (found.commands, "far from its last price, 0.2" in found.notes[0]) == ([], True)


def test_expander_does_not_choose_by_a_wrong_price(tmp_path):
    state = state_of(tmp_path, fleet(1, "m5.xlarge", 4), prices=PRICES | {"m5.2xlarge": 0.004})
    groups, pending = state.node_groups(), [Pod.parse(pod(cpu="3", memory="12Gi"))]
    offers = [Offer(group.name, 1, pending) for group in groups]
    choice = choose(offers, groups, state.cluster, state.policies.by_scheduler_name, Growth())
    assert choice.groups == ["default/m6a.xlarge/eu-west-1a/on-demand"]
