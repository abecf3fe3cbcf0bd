import pytest

from benchmarks.cost import lower_bound
from bursar._analysis.simulate import generated
from bursar._analysis.simulate.comparison import compare, replay_of, saving
from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.policies import MOST_ALLOCATED, baseline
from bursar._analysis.simulate.trace import Trace, arrival, priced_node
from bursar._engine.profile import Profile

GIB = 2**30
IDLING = [Fleet.AUTOSCALED, Fleet.STANDBY]
CHEAPEST = {"scores": [{"name": "CheapestNode"}]}


def node(name, cpu=4, gib=16, price=3600, **more):
    """At the default price, a bill counts seconds."""
    return priced_node(name, {"cpu": cpu * 1000, "memory": gib * GIB, **more}, price)


def pod(name, start, end, cpu=1, gib=1):
    return arrival(name, start, end, {"cpu": cpu * 1000, "memory": gib * GIB})


def replay(nodes, pods, fleet=Fleet.AUTOSCALED, spec=None):
    return replay_of(Trace(nodes, pods), Profile(spec), fleet).run()


@pytest.mark.parametrize("fleet", IDLING)
@pytest.mark.parametrize(
    ("pods", "seconds"),
    [
        pytest.param([pod("p", 100, 1100)], 1000, id="the-bill-stops-at-the-last-end"),
        pytest.param([pod("p", 0, 1000), pod("q", 500, 700)], 1000, id="overlap-is-paid-once"),
        pytest.param([pod("p", 0, 100), pod("q", 699, 1000)], 1000, id="a-short-gap-is-paid"),
        pytest.param([pod("p", 0, 100), pod("q", 5000, 5100)], 800, id="a-long-gap-costs-600-seconds"),
        pytest.param([pod("p", 0, 0), pod("q", 5000, 5100)], 700, id="an-instant-pod-starts-its-node"),
        pytest.param([pod("p", 0, 100), pod("huge", 0, 400, cpu=9)], 400, id="an-unplaced-pod-still-sets-the-end"),
    ],
)
def test_a_node_is_billed_while_it_holds_a_pod_and_600_seconds_after(pods, seconds, fleet):
    bill = replay([node("a"), node("b", price=7200)], pods, fleet).bill
    assert (bill.total, bill.node_hours) == pytest.approx((seconds, seconds / 3600))


@pytest.mark.parametrize("fleet", IDLING)
def test_pods_leave_first_and_then_arrive_by_name(fleet):
    pods = [pod("z", 10, 20, cpu=4), pod("y", 10, 20, cpu=4), pod("first", 0, 10, cpu=4)]
    outcome = replay([node("a")], pods, fleet)
    assert outcome.placements == [("first", "a"), ("y", "a"), ("z", None)]
    assert outcome.unplaced == 1


@pytest.mark.parametrize(("limit", "unplaced"), [({}, 2), ({"pods": 100}, 12)], ids=["110", "stated"])
def test_a_node_holds_a_limited_number_of_pods(limit, unplaced):
    pods = [pod(f"p{number}", 0, 1, cpu=0, gib=0) for number in range(112)]
    assert replay([node("a", **limit)], pods).unplaced == unplaced


def test_the_autoscaler_starts_the_node_with_least_waste_and_then_the_cheapest():
    nodes = [node("big", cpu=16, price=1), node("snug-a", price=9), node("snug-b", price=8), node("tiny", cpu=1)]
    assert replay(nodes, [pod("p", 0, 1, cpu=2)], spec=CHEAPEST).placements == [("p", "snug-b")]
    assert replay(nodes, [pod("p", 0, 1, cpu=2)], Fleet.STANDBY, CHEAPEST).placements == [("p", "big")]


@pytest.mark.parametrize(("start", "expected"), [(699, "big"), (700, "small")], ids=["idle", "stopped"])
def test_the_autoscaler_acts_only_if_no_running_node_fits(start, expected):
    outcome = replay([node("big", cpu=16), node("small")], [pod("p", 0, 100, cpu=8), pod("q", start, 900)])
    assert outcome.placements[1] == ("q", expected)


def test_the_bill_over_time_climbs_only_while_a_node_runs():
    times, so_far = replay([node("a")], [pod("p", 0, 400), pod("q", 3000, 4000)]).bill.over_time(5)
    assert times.tolist() == [0, 1000, 2000, 3000, 4000]
    assert so_far.tolist() == [0, 1000, 1000, 1000, 2000]


def test_a_cheaper_bill_with_more_unplaced_pods_is_no_saving():
    nodes, pods = [node("big", cpu=8, price=1), node("small", price=100)], [pod("p", 0, 9), pod("q", 1, 9, cpu=8)]
    comparison = compare(Trace(nodes, pods), Fleet.STANDBY, [Profile(CHEAPEST)])
    cheapest, packed = comparison.policies[0], comparison.most_allocated
    assert cheapest.bill.total < packed.bill.total
    assert (cheapest.unplaced, packed.unplaced, saving(cheapest, packed)) == (1, 0, None)


@pytest.mark.parametrize("fleet", IDLING)
def test_placements_do_not_depend_on_the_future(fleet):
    whole, noon = generated.sample(), generated.DAY / 2
    morning = [each._replace(end=min(each.end, noon)) for each in whole.arrivals if each.start < noon]
    placements = replay(whole.nodes, morning, fleet).placements
    assert placements == replay(whole.nodes, whole.arrivals, fleet).placements[: len(morning)]


@pytest.mark.parametrize("fleet", IDLING)
@pytest.mark.parametrize("workload", ["batch", "web", "spot"])
def test_the_default_policy_costs_less_than_most_allocated(workload, fleet):
    trace = generated.WORKLOADS[workload](0)
    ours, packed = (replay_of(trace, profile, fleet).run() for profile in (Profile(), baseline(MOST_ALLOCATED)))
    assert ours.unplaced == 0
    assert ours.bill.total < packed.bill.total


def test_the_bound_buys_the_cheapest_fractions_of_the_nodes_that_exist():
    # For one hour, all of the cheap node and half of the dear one; for the next, a quarter of the cheap one.
    trace = Trace([node("cheap", price=1), node("dear", price=10)], [pod("p", 0, 3600, cpu=5), pod("q", 0, 7200)])
    assert lower_bound(trace) == pytest.approx(1 + 5 + 0.25)
