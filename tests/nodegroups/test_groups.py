import json
import re

import pytest
import yaml

from bursar._analysis.snapshot.file import dump_snapshot, read_snapshot
from bursar._engine.profile import Profile
from bursar._engine.validation import PolicyError
from tests.nodegroups.clusters import CAPACITY, NODE_POOL, POOL, TYPE, ZONE, autoscaler_status, daemon_set, node_pool
from tests.support import node, pod, policy

GIB = 2**30
SHEET = "instance type,vcpu,memory,price\nm5.large,2,8 GiB,0.096\nm5.2xlarge,8,32 GiB,0.384\nm6g.large,2,8 GiB,0.077\n"


@pytest.mark.parametrize(
    ("labels", "ids", "expected"),
    [
        pytest.param({POOL: "web"}, ["web", "web-2"], "web", id="the-pool-is-the-id"),
        pytest.param({POOL: "web"}, ["eks-web-spot-4ac5", "eks-web-9bd1", "eks-webs-1"], "eks-web-9bd1", id="eks"),
        pytest.param(
            {"kubernetes.azure.com/agentpool": "a"}, ["aks-a-12-vmss", "aks-b-34-vmss"], "aks-a-12-vmss", id="aks"
        ),
        pytest.param(
            {"cloud.google.com/gke-nodepool": "main", ZONE: "us-b"},
            ["x/zones/us-a/instanceGroups/gke-c-main-1-grp", "x/zones/us-b/instanceGroups/gke-c-main-2-grp"],
            "x/zones/us-b/instanceGroups/gke-c-main-2-grp",
            id="gke-has-a-group-in-each-zone",
        ),
        pytest.param({"team/pool": "big"}, ["big", "small"], "big", id="any-label"),
    ],
)
def test_a_node_is_matched_to_cluster_autoscalers_group(learn, labels, ids, expected):
    groups = learn(node("n", labels=labels, price=0.2), autoscaler_status(**dict.fromkeys(ids, (1, 5))))
    assert {name: group.nodes for name, group in groups.items() if group.nodes} == {expected: ("n",)}
    found = groups[expected]
    assert (found.min_size, found.max_size, found.can_add, found.price) == (1, 5, 4, 0.2)
    assert found.selector.items() <= labels.items()
    assert all(group.can_add == 0 for name, group in groups.items() if name != expected)


def test_a_template_has_the_usual_price_and_no_passing_taint(learn):
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("gpu", "node.kubernetes.io/not-ready", "bursar.dev/x")]
    nodes = [node(f"n{price}", labels={POOL: "a"}, price=price, taints=taints) for price in (0, 2, 9)]
    (found,) = learn(*nodes).values()
    assert (found.price, [taint.key for taint in found.template.taints], found.autoscaler) == (2, ["gpu"], "")


def test_a_group_that_is_backing_off_is_not_bought(learn):
    assert learn(node(labels={POOL: "a"}, price=1), autoscaler_status(a=(0, 5, "Backoff")))["a"].can_add == 0


@pytest.mark.parametrize(
    "text", ["Cluster-autoscaler status at 2020:\n  Health: Healthy (a=1", "nodeGroups: [1, {}]", ""]
)
def test_a_status_that_cannot_be_read_leaves_what_the_nodes_show(learn, text):
    status = autoscaler_status() | {"data": {"status": text}}
    assert list(learn(node(labels={TYPE: "m5"}, price=1), status)) == ["m5"]


def test_overhead_counts_the_daemons_that_a_group_admits(learn):
    gpu = node("g", labels={POOL: "gpu", "gpu": "yes"}, price=1, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    groups = learn(
        gpu,
        node("c", labels={POOL: "cpu"}, price=1),
        daemon_set("logs", "200m"),
        daemon_set("driver", "1", nodeSelector={"gpu": "yes"}, tolerations=[{"operator": "Exists"}]),
        pod("seen-only-as-a-pod", cpu="30m", owner="DaemonSet", nodeName="c"),
        autoscaler_status(gpu=(0, 9), cpu=(0, 9)),
    )
    assert {name: (group.usable["cpu"], group.usable["pods"]) for name, group in groups.items()} == {
        "gpu": (3000, 109),
        "cpu": (3770, 108),
    }


def test_a_node_pool_is_a_group_for_each_offering_within_its_limits(learn):
    labels = {NODE_POOL: "default", TYPE: "m5.large", ZONE: "a", CAPACITY: "on-demand"}
    pool = node_pool(requirements={ZONE: ["a", "b"], "team": ["web"]}, limits={"cpu": "20"})
    pool["status"] = {"resources": {"cpu": "2"}}
    groups = learn(node(cpu="2", memory="7Gi", labels=labels | {"team": "web"}), pool, sheet=SHEET)
    assert {name: (group.size, group.can_add, group.price) for name, group in groups.items()} == {
        "default/m5.large/a/on-demand": (1, 9, 0.096),
        "default/m5.large/b/on-demand": (0, 9, 0.096),
        "default/m5.2xlarge/a/on-demand": (0, 2, 0.384),
        "default/m5.2xlarge/b/on-demand": (0, 2, 0.384),
    }
    large = groups["default/m5.2xlarge/b/on-demand"]
    assert (large.usable["memory"] // GIB, large.template.labels["team"]) == (28, "web")
    assert large.selector == labels | {TYPE: "m5.2xlarge", ZONE: "b"}
    assert groups["default/m5.large/a/on-demand"].after_launch(large).can_add == 5


def test_a_policy_adds_to_the_groups_and_restricts_them(learn):
    entries = [
        {"name": "gpu-*", "enabled": False},
        {"name": "a", "maxSize": 2, "price": 0.5},
        {"name": "b", "maxSize": 99},
        {"name": "new", "allocatable": {"cpu": 8, "memory": "30Gi"}, "price": 0.3, "overhead": {"cpu": "500m"}},
    ]
    nodes = [node(name, labels={POOL: name}, price=1) for name in ("a", "b", "gpu-1")]
    status = autoscaler_status(**dict.fromkeys(("a", "b", "gpu-1", "new"), (0, 5)))
    groups = learn(*nodes, status, policy(nodeGroups=entries))
    assert {name: (group.can_add, group.price) for name, group in groups.items()} == {
        "a": (1, 0.5),
        "b": (4, 1),
        "gpu-1": (0, 1),
        "new": (5, 0.3),
    }
    assert groups["new"].usable["cpu"] == 7500


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"minSize": 3, "maxSize": 2}, "minSize is greater"),
        ({"allocatable": {"cpu": 1}}, "both cpu and memory"),
        ({"allocatable": {"cpu": 1, "memory": "4GB"}}, r"nodeGroups\[0\].allocatable.memory: '4GB' is not a quantity"),
        ({"overhead": {"cpu": -1}}, "negative"),
    ],
)
def test_a_bad_entry_is_refused(entry, message):
    with pytest.raises(PolicyError, match=message):
        Profile({"nodeGroups": [{"name": "a", **entry}]})


def test_a_snapshot_holds_no_other_config_map_and_no_error_message(saved):
    other = {"kind": "ConfigMap", "metadata": {"name": "app", "namespace": "a"}, "data": {"status": "hunter2"}}
    agent = daemon_set("agent", "1", container={"env": [{"name": "KEY", "value": "hunter2"}]})
    written = dump_snapshot(read_snapshot(saved(node(), other, agent, autoscaler_status(a=(0, 1))))).decode()
    assert "maxSize" in written
    assert "hunter2" not in written
    assert "account 1234" not in written


FLEET = [
    node("a", cpu="4", memory="16Gi", labels={POOL: "small"}, price=0.2),
    node("b", cpu="16", memory="64Gi", labels={POOL: "large.v2"}, price=0.6),
    daemon_set("logs", "1", "1Gi"),
    autoscaler_status(**{"small": (0, 9), "large.v2": (1, 3), "empty": (0, 3)}),
]


def test_the_command_lists_a_live_clusters_groups_by_value(kube, bursar):
    kube.create(*FLEET)
    header, *rows = (line.split() for line in bursar("groups", "list").stdout.splitlines())
    assert header[7:10] == ["PRICE/HOUR", "PER-CPU", "PER-GIB"]
    assert [row[:10] for row in rows[:2]] == [
        ["large.v2", "cluster-autoscaler", "1", "1", "3", "15", "63", "0.6", "0.0400", "0.0095"],
        ["small", "cluster-autoscaler", "1", "0", "9", "3", "15", "0.2", "0.0667", "0.0133"],
    ]
    assert json.loads(bursar("groups", "list", "-o", "json").stdout)[2]["unavailable"] == "its size is not known"


def test_priorities_follow_the_price_of_usable_room(saved, bursar):
    result = bursar("groups", "priorities", "--snapshot", saved(*FLEET))
    priorities = yaml.safe_load(yaml.safe_load(result.stdout)["data"]["priorities"])

    def priority(name):
        return max(level for level, patterns in priorities.items() if any(re.search(each, name) for each in patterns))

    assert priority("large.v2") > priority("small") > priority("empty") > priority("largexv2") == priority("small-2")
    assert "empty: no price or size" in result.stderr


def test_with_no_autoscaler_the_commands_say_so_and_do_not_ask_for_prices(saved, bursar):
    snapshot = saved(node("a", price=1))
    refusal = bursar("groups", "priorities", "--snapshot", snapshot, status=1).stderr
    assert "no group of cluster-autoscaler is known" in refusal
    plan = bursar("rebalance", "--replace", "--snapshot", snapshot)
    assert "no group of cluster-autoscaler or Karpenter was found" in plan.stdout + plan.stderr
