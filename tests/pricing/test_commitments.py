"""The planner, the score and the expander under commitments."""

import json
import random

import pytest

from bursar._analysis.simulate.comparison import compare
from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.trace import Trace, arrival, priced_node
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._nodegroups.groups import NodeGroup
from bursar._nodegroups.growth import Growth
from bursar._servers.expander.choice import choose
from bursar._servers.expander.wire import Offer
from bursar.framework import Pod
from tests.pricing.invoice import TYPE, commitment, invoice, random_commitments
from tests.pricing.scenes import CAPACITY, PRICES, SPOT_SHARE, cpus, fleet, launched, machine, plan_of, state_of
from tests.support import pod

BOTH = ("on-demand", "spot")


def reserved(nodes, **more):
    """For that many m5.xlarge."""
    return {"commitments": [commitment("family", 0.12 * nodes, 40, {TYPE: "m5.*"}, **more)]}


def test_reserved_nodes_stay_though_another_family_lists_lower(tmp_path):
    unaware = plan_of(state_of(tmp_path, fleet(6, "m5.xlarge", 4)))
    assert launched(unaware) == ["m6a.xlarge"] * 6
    assert ["off on-demand m5 nodes, and assumes" in note for note in unaware.notes] == [True]
    aware = plan_of(state_of(tmp_path, fleet(6, "m5.xlarge", 4), reserved(6), capacities=BOTH, allow={"spot": True}))
    assert (aware.commands, aware.notes) == ([], [])
    assert {blocker.reason for blocker in aware.kept.values()} == {"it is paid for already, so its going saves nothing"}


@pytest.mark.parametrize(("end", "replaced"), [("2090-01-01", 2), ("2001-01-01", 8)], ids=["in-force", "ended"])
def test_only_the_nodes_beyond_the_pool_are_replaced(tmp_path, end, replaced):
    found = plan_of(state_of(tmp_path, fleet(8, "m5.xlarge", 4), reserved(6, end=end)))
    assert (launched(found), found.saving) == (["m6a.xlarge"] * replaced, pytest.approx(0.05 * replaced))


@pytest.mark.parametrize(("capacity", "price"), [("on-demand", 0.15), ("spot", 0.045)])
def test_stranded_pool_is_filled_and_no_further(tmp_path, capacity, price):
    found = plan_of(state_of(tmp_path, fleet(6, "m6a.xlarge", 4, capacity), reserved(4), capacities=BOTH))
    assert sum(PRICES[kind] for kind in launched(found) if kind.startswith("m5")) == pytest.approx(0.8)
    assert (len(found.emptied), found.saving) == (4, pytest.approx(4 * price))


def test_covered_node_is_the_one_that_stays(tmp_path):
    objects = [*machine("covered", "m5.xlarge", 2), *machine("cheaper", "m6a.xlarge", 2)]
    found = plan_of(state_of(tmp_path, objects, reserved(1), replace=None))
    assert ([each.name for each in found.emptied], found.saving) == (["cheaper"], pytest.approx(0.15))


def test_commitments_do_not_count_as_extra_spending(tmp_path):
    state = state_of(tmp_path, fleet(1, "m6a.xlarge", 4), reserved(50), replace={"maxExtraSpend": 0.25})
    assert launched(plan_of(state)) == ["m5.xlarge"]


def test_prepaid_takes_no_new_node_for_free(tmp_path):
    pricing = {"adjustments": [{"nodeSelector": {TYPE: "m5.xlarge"}, "prepaid": True}]}
    state = state_of(tmp_path, [*fleet(2, "m5.xlarge", 4), *fleet(6, "m6a.xlarge", 4)], pricing)
    assert {group.template.labels[TYPE]: group.price for group in state.node_groups()} == PRICES
    assert [group.template.labels[TYPE] for group in state.node_groups() if not group.can_add] == ["m5.xlarge"]
    assert plan_of(state).commands == []


def test_snapshot_keeps_commitments_and_confirmations(tmp_path, bursar):
    pricing = reserved(2, end="2090-01-01") | {"confirmed": [{"type": "m5.xlarge", "price": 0.2}]}
    state_of(tmp_path, fleet(1, "m5.xlarge", 1), pricing)
    items = json.loads(bursar("snapshot", "--snapshot", tmp_path / "cluster.json").stdout)["items"]
    [kept] = [raw["spec"]["pricing"] for raw in items if raw["kind"] == "SchedulingPolicy"]
    assert kept.items() >= pricing.items()


def test_capacity_reservation_is_filled_and_never_bought(tmp_path):
    objects = [*machine("paid", "m5.2xlarge", 1, "reserved"), *machine("small", "m6a.xlarge", 0)]
    state = state_of(tmp_path, [*objects, *fleet(3, "m6a.xlarge", 4)], capacities=("on-demand", "reserved"))
    found = plan_of(state)
    assert (found.launches, {move.to for move in found.moves}) == ([], {"paid"})
    assert [group.can_add for group in state.node_groups() if group.template.labels[CAPACITY] == "reserved"] == [0]


@pytest.mark.parametrize(("nodes", "expected"), [(1, "m5.xlarge"), (2, "m6a.xlarge")], ids=["covered", "beyond"])
def test_score_prefers_a_node_while_the_pool_covers_it(tmp_path, nodes, expected):
    state = state_of(tmp_path, [*fleet(nodes, "m5.xlarge", 1), *fleet(1, "m6a.xlarge", 1)], reserved(1))
    assert decide(state.policies.default, Pod.parse(pod()), state.cluster).node.labels[TYPE] == expected


@pytest.mark.parametrize(("nodes", "expected"), [(1, "m5.xlarge"), (3, "m6a.xlarge")], ids=["room", "spent"])
def test_expander_buys_what_is_paid_for_and_no_more_of_it_than_needed(tmp_path, nodes, expected):
    state = state_of(tmp_path, fleet(nodes, "m5.xlarge", 4), reserved(3))
    groups, pending = state.node_groups(), [Pod.parse(pod(cpu="3", memory="12Gi"))]
    offers = [Offer(group.name, 1, pending) for group in groups]
    choice = choose(offers, groups, state.cluster, state.policies.by_scheduler_name, Growth())
    assert choice.groups == [f"default/{expected}/eu-west-1a/on-demand"]


def test_replay_fills_the_pool_of_a_groups_family():
    size = {"cpu": 4000, "memory": 16 << 30}
    groups = [
        NodeGroup(kind, priced_node(kind, size, PRICES[kind]), max_size=9) for kind in ("m5.xlarge", "m6a.xlarge")
    ]
    pods = [arrival(f"p{at}", at * 600, 36_000, {"cpu": 3000, "memory": 8 << 30}) for at in range(5)]
    policy = Profile({"pricing": reserved(3)})
    [outcome] = compare(Trace((), pods, groups), Fleet.CLUSTER_AUTOSCALER, [policy], rebalance=True).policies
    bought = [each.group for each in outcome.actions if each.action == "launch"]
    assert bought == ["m5.xlarge"] * 3 + ["m6a.xlarge"] * 2


def test_saving_is_the_difference_of_two_invoices(tmp_path):
    zones, with_launches = ["eu-west-1a", "eu-west-1b"], 0
    for seed in range(25):
        chance = random.Random(seed)
        objects = []
        for number in range(chance.randint(3, 9)):
            kind, capacity = chance.choice(list(PRICES)), chance.choice([*BOTH, "on-demand"])
            objects += machine(f"n{number}", kind, chance.randint(1, cpus(kind)), capacity, chance.choice(zones))
        commitments = random_commitments(chance, list(PRICES), zones)
        state = state_of(
            tmp_path, objects, {"commitments": commitments}, capacities=BOTH, allow={"spot": seed % 2 == 0}
        )
        found = plan_of(state)
        before = {raw["metadata"]["name"]: raw["metadata"]["labels"] for raw in objects if raw["kind"] == "Node"}
        homes = {raw["metadata"]["name"]: raw["spec"]["nodeName"] for raw in objects if raw["kind"] == "Pod"}
        homes |= {move.pod.name: move.to for move in found.moves}
        known = before | {launch.name: launch.group.template.labels for launch in found.launches}
        gone = set()
        for command in found.commands:  # A later one may fill a node again.
            gone -= {move.to for move in command.moves}
            gone |= {each.name for each in (*command.emptied, *command.vacated)}
        assert gone == known.keys() - homes.values(), seed
        after = [labels for name, labels in known.items() if name not in gone]
        bills = [invoice(list(map(with_price, each)), commitments, "2026-01-01") for each in (before.values(), after)]
        assert found.saving - found.repair_cost == pytest.approx(bills[0] - bills[1]), seed
        assert all(command.saving > 0 for command in found.commands if not command.repairs), seed
        with_launches += bool(found.launches)
    assert with_launches >= 10


def with_price(labels):
    return labels, PRICES[labels[TYPE]] * (SPOT_SHARE if labels[CAPACITY] == "spot" else 1)
