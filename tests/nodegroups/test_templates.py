"""What a group's next node is, when its template, its nodes and the user's word differ."""

import json

import pytest
import yaml

from bursar._nodegroups.discovery.remembering import to_remember
from tests.nodegroups.clusters import POOL, TYPE, autoscaler_status, config_map, pool_requiring, pooled, stored
from tests.support import eventually, node, policy
from tests.support.storage import DRIVER, csi_node

SHEET = "instance type,vcpu,memory,price\nm5.large,2,8,0.096\nm5.xlarge,4,16,0.192\n"
WEB = {POOL: "web", TYPE: "m5.large"}
STATUS = autoscaler_status(web=(0, 9))
PRIORITIES = "cluster-autoscaler-priority-expander"


def test_a_node_that_came_overrules_the_template(learn):
    guess = node("web", cpu="2", memory="8Gi", pods=110, labels=WEB | {"by-hand": "yes", "team": "a"})
    first = node("n1", cpu="1930m", memory="7Gi", pods=29, labels=WEB | {"by-hand": "yes", "team": "a"})
    second = node("n2", cpu="1930m", memory="6Gi", pods=29, labels=WEB | {"team": "a"})
    found = learn(STATUS, stored(templates={"web": guess}), first, second, csi_node("n1", 25), sheet=SHEET)["web"]
    assert (found.usable, found.volume_limits) == ({"cpu": 1930, "memory": 6 * 2**30, "pods": 29}, {DRIVER: 25})
    assert found.template.labels == WEB | {"team": "a"}


def test_a_remembered_node_overrules_the_template_and_one_that_is_still_joining(learn):
    came = node("web", pods=29, labels=WEB) | {"volumeLimits": {}, "day": 0}
    memory = stored(templates={"web": node("web", pods=110, labels=WEB)}, nodes={"web": came})
    joining = node(pods=0, labels=WEB, taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])
    assert learn(STATUS, memory, joining, sheet=SHEET)["web"].usable["pods"] == 29


def test_a_group_of_several_types_promises_the_least_room_at_the_highest_price(learn):
    nodes = node("n1", cpu="2", labels=WEB), node("n2", cpu="4", labels=WEB | {TYPE: "m5.xlarge"})
    found = learn(STATUS, stored(templates={"web": nodes[1]}), *nodes, sheet=SHEET)["web"]
    assert (found.usable["cpu"], found.price, found.selector) == (2000, 0.192, {POOL: "web"})


@pytest.mark.parametrize("runs", [True, False])
@pytest.mark.parametrize(
    ("fields", "adjustment", "expected"),
    [
        pytest.param({"price": 0.001}, {}, 0.096, id="prices-set"),
        pytest.param({"annotations": {"hightower.com/cost": "7"}}, {}, 0.096, id="the-other-annotation"),
        pytest.param({}, {"nodeSelector": {"deal": "yes"}, "prepaid": True}, 0.096, id="prepaid-by-a-label"),
        pytest.param({}, {"nodeSelector": {"deal": "yes"}, "discountPercent": 90}, 0.096, id="a-discount-by-a-label"),
        pytest.param({}, {"nodeSelector": {POOL: "web"}, "discountPercent": 50}, 0.048, id="the-pools-discount"),
        pytest.param({}, {"nodeSelector": {"deal": "yes"}, "surcharge": 0.1}, 0.196, id="a-surcharge"),
    ],
)
def test_what_was_set_on_one_node_does_not_lower_its_groups_price(learn, runs, fields, adjustment, expected):
    copied = node("n1", labels=WEB | {"deal": "yes"}, **fields)
    pricing = policy(pricing={"adjustments": [adjustment] if adjustment else []})
    groups = learn(STATUS, pricing, stored(templates={"web": copied}), copied if runs else node(), sheet=SHEET)
    assert groups["web"].price == pytest.approx(expected)


def test_with_no_source_a_price_by_hand_counts_only_if_every_node_has_one(learn):
    by_hand = node("n1", labels=WEB, price=0.001)
    assert learn(STATUS, by_hand, node("n2", labels=WEB))["web"].can_add == 0
    assert learn(STATUS, by_hand, node("n2", labels=WEB, annotations={"bursar.dev/cost": "0.3"}))["web"].price == 0.3
    assert learn(STATUS, by_hand, node("n2", labels=WEB, price=0.2))["web"].price == 0.2


def test_a_template_stored_by_the_first_release_keeps_the_price_that_a_source_gave_it(learn):
    annotations = {"bursar.dev/cost": "0.25", "bursar.dev/cost-source": "cloud"}
    templates = stored(templates={"web": node("web", cpu="8", labels=WEB, annotations=annotations)})
    found = learn(STATUS, templates, node(price=1))["web"]
    assert (found.price, found.usable["cpu"], found.can_add) == (0.25, 8000, 9)


@pytest.mark.parametrize("text", ["[", "[]", '{"web": 1}', '{"web": {"metadata": {"name": "a"}, "volumeLimits": 3}}'])
def test_damaged_memory_leaves_the_template(learn, text):
    damaged = stored(templates={"web": node("web", cpu="8", labels=WEB)})
    damaged["data"]["nodes"] = text
    assert learn(STATUS, damaged, node(), sheet=SHEET)["web"].usable["cpu"] == 8000


def test_the_leader_remembers_the_nodes_that_came_for_commands_and_snapshots(kube, start_operator, bursar, tmp_path):
    (tmp_path / "prices.csv").write_text(SHEET)
    kube.patch("configmaps", "bursar-node-groups", stored(templates={"web": node("web", labels=WEB)}), "bursar-system")
    kube.create(STATUS, node("came", cpu="1930m", pods=29, labels=WEB), csi_node("came", 25), node("stays"))
    start_operator()
    eventually(lambda: "nodes" in kube.get("configmaps", "bursar-node-groups", "bursar-system")["data"])
    kube.delete("nodes", "came")
    (tmp_path / "snapshot.json").write_text(bursar("snapshot").stdout)
    listed = bursar(
        "groups", "list", "-o", "json", "--snapshot", "snapshot.json", "--prices", "prices.csv", cwd=tmp_path
    )
    (web,) = (each for each in json.loads(listed.stdout) if each["name"] == "web")
    assert (web["nodes"], web["allocatable"]["pods"], web["volumeLimits"]) == (0, 29, {DRIVER: 25})


def test_a_pools_type_is_remembered_for_a_month(state_of, learn):
    pool = pool_requiring(f"{TYPE} In m5.large")
    cluster = state_of(pool, pooled("came", "m5.large", cpu="1500m", pods=12)).cluster
    ((name, sample),) = to_remember(cluster).items()
    raw = pooled(name, "m5.large", cpu="1500m", pods=12) | {"volumeLimits": {}, "day": sample.day}
    (found,) = (each for each in learn(pool, node(), stored(nodes={name: raw}), sheet=SHEET).values() if each.pool)
    assert (found.name, found.usable["cpu"], found.usable["pods"]) == ("default/m5.large/zone-a/on-demand", 1500, 12)
    for age, kept in ((29, [name]), (31, [])):
        aged = stored(nodes={name: raw | {"day": sample.day - age}})
        assert list(to_remember(state_of(pool, node(), aged).cluster)) == kept


FLEET = [
    autoscaler_status(**dict.fromkeys(("reserved", "plain", "spot", "batch"), (0, 9))),
    node("a", labels={POOL: "reserved"}, price=0.4),
    node("b", labels={POOL: "plain"}, price=0.2),
    node("c", labels={POOL: "spot", "karpenter.sh/capacity-type": "spot"}, price=0.07),
    node(
        "d",
        labels={POOL: "batch", "karpenter.sh/capacity-type": "spot"},
        price=0.06,
        taints=[{"key": "spot", "effect": "NoSchedule"}],
    ),
]


def order_of(priorities):
    levels = yaml.safe_load(priorities["data"]["priorities"])
    return [pattern.strip("^$") for level in sorted(levels, reverse=True) for pattern in levels[level]][:-1]


def test_priorities_put_untainted_spot_last_and_are_no_preference(saved, bursar, learn):
    ours = yaml.safe_load(bursar("groups", "priorities", "--snapshot", saved(*FLEET)).stdout)
    assert order_of(ours) == ["batch", "plain", "reserved", "spot"]
    assert {each.preference for each in learn(*FLEET, ours).values()} == {0}
    unpriced = [FLEET[0], node("a", labels={POOL: "reserved"}), *FLEET[2:]]
    listed = yaml.safe_load(bursar("groups", "priorities", "--snapshot", saved(*unpriced)).stdout)
    assert order_of(listed) == ["batch", "plain", "reserved", "spot"]
    ours["data"]["priorities"] += "90:\n- reserved\n"
    assert learn(*FLEET, ours)["reserved"].preference == 90
    allowed = yaml.safe_load(bursar("groups", "priorities", "--allow-spot", "--snapshot", saved(*FLEET)).stdout)
    assert order_of(allowed) == ["batch", "spot", "plain", "reserved"]


def test_the_users_priorities_are_a_preference_and_outlast_bursars(saved, bursar, learn):
    theirs = config_map(PRIORITIES, "kube-system", priorities="50:\n- '(['\n- serve\n10:\n- ^re\n- pl.*n\nx: 3\n")
    expected = {"reserved": 50, "plain": 10, "spot": 0, "batch": 0}
    assert {name: each.preference for name, each in learn(*FLEET, theirs).items()} == expected
    ours = yaml.safe_load(bursar("groups", "priorities", "--snapshot", saved(*FLEET, theirs)).stdout)
    assert order_of(ours) == ["reserved", "plain", "batch", "spot"]
    assert {name: each.preference for name, each in learn(*FLEET, ours).items()} == expected
