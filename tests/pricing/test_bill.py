import random
from fractions import Fraction

import pytest
from pydantic import ValidationError

from bursar._api.pricing import Pricing
from bursar._cluster.cluster import Cluster
from bursar._cluster.commitments import marginal_prices
from bursar._cluster.node import Node
from bursar._pricing.bill import bill
from bursar._pricing.formats.detection import parse_table
from bursar._pricing.offline import price_nodes
from bursar._pricing.terms import put_terms
from tests.pricing.invoice import TYPE, ZONE, commitment, invoice, random_commitments
from tests.support import node

CAPACITY = "karpenter.sh/capacity-type"
MARCH = 1_835_481_600  # 2028-03-01


def machine(kind="m5.large", price=1.0, zone="eu-west-1a", name="n", **labels):
    return Node.parse(node(name, price=price, labels={TYPE: kind, ZONE: zone, **labels}))


def under(*commitments, now=0):
    cluster = Cluster()
    cluster.clock = lambda: now
    put_terms(cluster, Pricing.model_validate({"commitments": commitments}))
    return cluster


M5, C5, SPOT = machine(), machine("c5.large"), machine(price=0.25, **{CAPACITY: "spot"})
FAMILY = commitment("family", 0.5, 50, {TYPE: "m5.*"})


@pytest.mark.parametrize(
    ("nodes", "commitments", "total"),
    [
        pytest.param([M5, C5, machine(price=None)], [], 2, id="none"),
        pytest.param([], [FAMILY], 0.5, id="paid-though-unused"),
        pytest.param([M5] * 5, [commitment("plan", 1.5, 40)], 4, id="spent-pool-leaves-the-list-price"),
        pytest.param([SPOT], [commitment("plan", 1.5, 40)], 1.75, id="never-spot"),
        pytest.param([C5], [FAMILY], 1.5, id="other-family"),
        pytest.param([machine("m5a.large")], [FAMILY], 1.5, id="family-with-a-longer-name"),
        pytest.param([M5, C5], [commitment("plan", 0.3, 70), FAMILY], 0.8, id="family-before-plan"),
        pytest.param(
            [M5, machine(zone="eu-west-1b")],
            [FAMILY, commitment("zonal", 0.8, 20, {TYPE: "m5.large", ZONE: "eu-west-1a"})],
            1.3,
            id="zone-before-family",
        ),
        pytest.param(
            [M5],
            [commitment("r", 0.5, 50, {"topology.kubernetes.io/region": "eu-west-1", "kubernetes.io/os": "linux"})],
            0.5,
            id="labels-that-a-template-lacks",
        ),
    ],
)
def test_bill(nodes, commitments, total):
    assert bill(nodes, under(*commitments)).total == pytest.approx(total)


@pytest.mark.parametrize("end", ["2028-03-01", "2028-03-01T00:00:00.000Z", "2028-03-01T01:00:00+01:00"])
def test_commitment_is_neither_paid_nor_used_after_its_end(end):
    cluster = under(FAMILY | {"end": end}, now=MARCH - 1)
    cluster.put_node(M5)
    assert (bill([M5], cluster).total, marginal_prices(cluster)[cluster.row_of["n"]]) == (0.5, 0)
    cluster.clock = lambda: MARCH
    assert (bill([M5], cluster).total, marginal_prices(cluster)[cluster.row_of["n"]]) == (1, 1)


def test_new_nodes_cost_nothing_until_the_pool_is_spent():
    running = bill([M5], under(commitment("plan", 1.25, 50)))
    assert [running.after(added=[M5] * count).total - running.total for count in (1, 2, 3)] == [0, 0.5, 1.5]
    assert [(pool.used, pool.stranded) for pool in running.pools] == [(0.4, 0.75)]


@pytest.mark.parametrize("seed", range(30))
def test_bill_after_any_changes_is_the_invoice_and_its_parts_add_up(seed):
    chance = random.Random(seed)
    kinds, zones = ["m5.large", "m5.xlarge", "c5.large"], ["eu-west-1a", "eu-west-1b"]
    commitments = random_commitments(chance, kinds, zones)
    nodes, current = [], bill([], under(*commitments, now=MARCH))
    for _ in range(20):
        removed = [nodes.pop(chance.randrange(len(nodes)))] if nodes and chance.random() < 0.5 else []
        capacity = {CAPACITY: chance.choice(["spot", "on-demand", "on-demand"])}
        nodes.append(machine(chance.choice(kinds), chance.randint(1, 99) / 100, chance.choice(zones), **capacity))
        current = current.after(removed, nodes[-1:])
        expected = invoice([(each.labels, Fraction(each.price)) for each in nodes], commitments, "2028-03-01")
        assert current.total == pytest.approx(expected)
        assert sum(map(current.cost_of, nodes)) + current.stranded == pytest.approx(expected)


@pytest.mark.parametrize(
    ("commitments", "words"),
    [
        ([FAMILY | {"end": "next March"}], "'next March' is not a time"),
        ([FAMILY | {"discountPercent": 100}], "less than 100"),
        ([FAMILY | {"perHour": 0}], "greater than 0"),
        ([FAMILY, FAMILY], "2 are called 'family'"),
    ],
)
def test_bad_commitment_is_refused(commitments, words):
    with pytest.raises(ValidationError, match=words):
        under(*commitments)


def test_commitment_that_covers_no_node_is_named():
    notes = price_nodes([C5, SPOT], pricing=Pricing.model_validate({"commitments": [FAMILY]})).notes
    assert notes == [f"commitment family covers no node: none on demand has {TYPE}=m5.*"]


@pytest.mark.parametrize(
    ("labels", "adjustments"),
    [
        pytest.param({CAPACITY: "reserved"}, [], id="reserved-label"),
        pytest.param({}, [{"prepaid": True}], id="prepaid"),
        pytest.param({}, [{"prepaid": True, "amortizedPrice": 0.01}], id="amortized"),
    ],
)
def test_running_node_is_prepaid_and_a_new_one_like_it_is_not(labels, adjustments):
    pricing = Pricing.model_validate({"adjustments": adjustments})
    table = parse_table("type,price\nm5.large,0.4", "f")
    result = price_nodes([machine(price=None, **labels)], table=table, pricing=pricing)
    assert result.nodes[0].price == 0
    assert result.price_list.priced(result.nodes[0]).price == 0.4
    from_snapshot = price_nodes(result.nodes, pricing=pricing).price_list.priced(result.nodes[0])
    assert str(from_snapshot.price) == ("nan" if "amortizedPrice" in str(adjustments) else "0.4")
