"""The other types that a launch offers Karpenter."""

import dataclasses

import pytest

from bursar._api.rebalance import RebalanceLimits
from bursar._consolidation.output import as_json, as_lines
from bursar._consolidation.planner import plan
from tests.nodegroups.clusters import CAPACITY, TYPE, ZONE, daemon_set, pool_requiring, pooled
from tests.support import policy, replica

PRICES = {
    "m6a.large": (2, 8, 0.030),
    "m6i.large": (2, 8, 0.032),
    "m5.large": (2, 8, 0.033),
    "c6a.large": (2, 4, 0.031),
    "m7i.large": (2, 8, 0.040),
    "m6a.12xlarge": (48, 192, 0.700),
}
SHEET = "instance type,vcpu,memory,price,spot price\n" + "".join(
    f"{name},{cpu},{gib},{spot * 3:.3f},{spot}\n" for name, (cpu, gib, spot) in PRICES.items()
)
FAMILY = "karpenter.k8s.aws/instance-family"
MOVABLE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}


def shunning(instance_type):
    term = {"matchExpressions": [{"key": TYPE, "operator": "NotIn", "values": [instance_type]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


@pytest.fixture
def planned(state_of):
    def planned(*objects, capacity="spot", min_values=None, replace=None, **fields):
        pool = pool_requiring(f"{CAPACITY} In {capacity}", disruption={"consolidationPolicy": "WhenEmpty"})
        for key, least in (min_values or {}).items():
            pool["spec"]["template"]["spec"]["requirements"] += [{"key": key, "operator": "Exists", "minValues": least}]
        big = pooled("big", "m6a.12xlarge", cpu="47810m", memory="175Gi", pods=234, labels={CAPACITY: capacity})
        app = replica("app", "big", annotations=MOVABLE, memory="5Gi", **fields)
        state = state_of(pool, big, app, *objects, sheet=SHEET)
        settings = dataclasses.replace(state.settings(), limits=RebalanceLimits(replace=replace or {}))
        return as_json(plan(state.cluster, state.node_groups(), settings))

    return planned


def offered(answer):
    launches = [launch for step in answer["replacements"] for launch in step["launch"]]
    return " ".join(each["instanceType"] for launch in launches for each in (launch, *launch["alternatives"]))


def test_a_spot_launch_offers_each_type_within_the_margin_that_holds_the_pods(planned):
    answer = planned()
    assert offered(answer) == "m6a.large m6i.large m5.large"
    assert "    or m6i.large, m5.large, at up to 0.033 an hour" in as_lines(answer)


@pytest.mark.parametrize(
    ("objects", "options", "expected"),
    [
        pytest.param([], {"affinity": shunning("m6i.large")}, "m6a.large m5.large", id="an-affinity"),
        pytest.param(
            [daemon_set("agent", "10m", "3Gi", nodeSelector={TYPE: "m5.large"})],
            {},
            "m6a.large m6i.large",
            id="daemons",
        ),
        pytest.param([policy(spot={"priceMarginPercent": 7})], {}, "m6a.large m6i.large", id="a-narrower-margin"),
        pytest.param([], {"replace": {"maxExtraSpend": 0.032}}, "m6a.large m6i.large", id="the-limit-on-spending"),
        pytest.param([], {"capacity": "on-demand"}, "m6a.large", id="on-demand"),
        pytest.param([], {"min_values": {TYPE: 4}}, "m6a.large m6i.large m5.large m7i.large", id="past-the-margin"),
        pytest.param([], {"capacity": "on-demand", "min_values": {FAMILY: 2}}, "m6a.large m6i.large", id="families"),
    ],
)
def test_what_is_offered(planned, objects, options, expected):
    assert offered(planned(*objects, **options)) == expected


@pytest.mark.parametrize(("key", "least"), [(TYPE, 5), (FAMILY, 5), (ZONE, 2)])
def test_nothing_is_launched_short_of_min_values(planned, key, least):
    answer = planned(min_values={key: least})
    assert answer["replacements"] == []
    assert f"has minValues {least} for {key}" in answer["kept"][0]["reason"]
