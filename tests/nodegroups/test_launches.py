"""A node is launched only for pods that the node which really comes can hold. Each case has a twin that is launched."""

import dataclasses
from collections import Counter

import pytest

from bursar._api.rebalance import RebalanceLimits, Replace
from bursar._consolidation.planner import plan
from tests.nodegroups.clusters import TYPE, daemon_set, pool_requiring, pooled
from tests.support import pod, replica
from tests.support.storage import claim, csi_node, mounts, volume

SHEET = """instance type,vcpu,memory,price
t3a.small,2,2,0.019
m4.xlarge,4,16,0.2
m6a.large,2,8,0.086
m6a.12xlarge,48,192,2.07
m6id.12xlarge,48,192,2.85
standard_d4as_v5,4,16,0.172
standard_d48as_v5,48,192,2.06
"""
MOVABLE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
AZURE_ZONE = "topology.disk.csi.azure.com/zone"


@pytest.fixture
def planned(state_of):
    def planned(*objects, types="", requiring=()):
        rules = [*requiring, *([f"{TYPE} In {types}"] if types else [])]
        pool = pool_requiring(*rules, disruption={"consolidationPolicy": "WhenEmpty", "consolidateAfter": "30s"})
        state = state_of(pool, *objects, sheet=SHEET)
        settings = dataclasses.replace(state.settings(), limits=RebalanceLimits(replace=Replace()))
        return plan(state.cluster, state.node_groups(), settings)

    return planned


@pytest.fixture
def launched(planned):
    return lambda *objects, **pool: {each.group.template.labels[TYPE] for each in planned(*objects, **pool).launches}


def big(instance_type="m6a.12xlarge", pods=234, **fields):
    return pooled("big", instance_type, cpu="47810m", memory="175Gi", pods=pods, **fields)


def on_big(**fields):
    return replica("app", "big", annotations=MOVABLE, **fields)


def disk(name, **spec):
    return volume(name, **spec), claim(name, bound_to=name)


@pytest.mark.parametrize(("zone", "expected"), [("westus3-1", {"Standard_D4as_v5"}), ("westus3-3", set())])
def test_a_new_node_has_the_disk_drivers_zone_and_azures_spelling(launched, zone, expected):
    term = {"matchExpressions": [{"key": AZURE_ZONE, "operator": "In", "values": [zone]}]}
    node = big("Standard_D48as_v5", 250, zone="westus3-1", labels={AZURE_ZONE: "westus3-1"})
    data = disk("data", nodeAffinity={"required": {"nodeSelectorTerms": [term]}})
    rule = "karpenter.azure.com/sku-family In D"
    assert launched(node, *data, on_big(volumes=mounts("data")), requiring=[rule]) == expected


@pytest.mark.parametrize(("limit", "expected"), [(4, {"m6a.large"}), (3, set())])
def test_a_new_node_has_the_volume_limit_of_its_type(launched, limit, expected):
    full = pooled("full", "m6a.large", cpu="1930m", memory="7Gi", pods=29), pod(cpu="1900m", nodeName="full")
    disks = [each for name in "abcd" for each in disk(name)]
    limits = csi_node("big", 26), csi_node("full", limit)
    user = on_big(volumes=mounts(*"abcd"))
    assert launched(big(), *full, *limits, *disks, user, types="m6a.large,m6a.12xlarge") == expected


@pytest.mark.parametrize(
    ("port", "spec", "expected"),
    [
        pytest.param({"containerPort": 80, "hostPort": 8125}, {}, set(), id="a-host-port"),
        pytest.param({"containerPort": 8125}, {"hostNetwork": True}, set(), id="the-hosts-network"),
        pytest.param({"containerPort": 8125}, {}, {"m6a.large"}, id="a-port-of-its-own"),
        pytest.param({"containerPort": 80, "hostPort": 8125, "protocol": "UDP"}, {}, {"m6a.large"}, id="udp"),
    ],
)
def test_a_daemon_set_takes_its_ports_on_a_new_node(launched, port, spec, expected):
    agent = daemon_set("stats", "10m", container={"ports": [port]}, nodeSelector={TYPE: "m6a.large"}, **spec)
    user = on_big(container={"ports": [{"containerPort": 8125, "hostPort": 8125}]})
    assert launched(big(), agent, user, types="m6a.large,m6a.12xlarge") == expected


@pytest.mark.parametrize(
    ("label", "value", "expected"),
    [
        ("beta.kubernetes.io/arch", "amd64", set()),
        ("karpenter.sh/registered", "true", set()),
        ("set-by-a-start-up-script", "true", set()),
        ("karpenter.k8s.aws/instance-size", "12xlarge", {"m6a.large"}),
    ],
)
def test_a_daemon_set_selects_the_labels_that_a_node_gets_as_it_joins(launched, label, value, expected):
    agent = daemon_set("scanner", "10m", "3Gi", nodeSelector={label: value})
    assert launched(big(labels={label: value}), agent, on_big(memory="5Gi"), types="m6a.large,m6a.12xlarge") == expected


@pytest.mark.parametrize(("limit_of_big", "most"), [(234, 8), (110, 110)])
def test_a_new_node_has_its_types_limit_on_pods_unless_the_class_sets_one(planned, learn, limit_of_big, most):
    node, types = big(pods=limit_of_big), "t3a.small,m6a.12xlarge"
    groups = learn(node, pool_requiring(f"{TYPE} In {types}"), sheet=SHEET)
    assert groups["default/t3a.small/zone-a/on-demand"].usable["pods"] == most
    moves = planned(node, *(on_big(cpu="5m", memory="4Mi") for _ in range(18)), types=types).moves
    assert len(moves) == 18
    assert max(Counter(move.to for move in moves).values()) <= most


@pytest.mark.parametrize(("wanted", "expected"), [("10Gi", {"m6a.large"}), ("500Gi", set())])
def test_a_type_without_local_disks_gets_none(launched, wanted, expected):
    node = big("m6id.12xlarge", resources={"ephemeral-storage": "2500G"})
    user = on_big(resources={"ephemeral-storage": wanted})
    assert launched(node, user, types="m6a.large,m6id.12xlarge") == expected


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("karpenter.k8s.aws/instance-hypervisor NotIn xen", set()),
        ("karpenter.k8s.aws/instance-hypervisor In xen,nitro", {"m4.xlarge"}),
        ("karpenter.k8s.aws/instance-network-bandwidth NotIn 750", set()),
    ],
)
def test_a_type_is_launched_only_if_it_surely_meets_the_pools_requirements(launched, rule, expected):
    assert (
        launched(big(), on_big(cpu="2500m"), requiring=[rule, "karpenter.k8s.aws/instance-category In m"]) == expected
    )


@pytest.mark.parametrize(("requiring", "expected"), [([], set()), (["tier In gold"], {"m6a.large"})])
def test_a_label_that_the_pool_does_not_give_is_not_on_a_new_node(launched, requiring, expected):
    gold = {"tier": "gold"}
    full = pooled("full", "m6a.large", cpu="1930m", memory="7Gi", labels=gold), pod(cpu="1900m", nodeName="full")
    user = on_big(nodeSelector=gold)
    assert launched(big(labels=gold), *full, user, types="m6a.large,m6a.12xlarge", requiring=requiring) == expected
