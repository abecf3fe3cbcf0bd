"""Matching nodes to VMs, and what follows from pods' rules about hosts. Needs no vCenter."""

import pytest

from bursar._errors import BursarError
from bursar._vsphere import drs
from bursar._vsphere.inventory import HOST_LABEL, Host, Inventory, Placement, Vm
from bursar._vsphere.moves import broken_by
from bursar._vsphere.settings import Settings
from bursar.framework import Cluster, Node, Pod
from tests.support import node, pod

BIOS, SWAPPED = "422e4956-ad22-1139-6a1b-0123456789ab", "56492e42-22ad-3911-6a1b-0123456789ab"
OTHER = "42000000-0000-0000-0000-000000000001"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize(
    ("fields", "vms", "expected"),
    [
        pytest.param({"provider_id": f"vsphere://{BIOS.upper()}"}, [], "vm", id="provider ID"),
        pytest.param({"system_uuid": BIOS}, [], "vm", id="system UUID"),
        pytest.param({"system_uuid": SWAPPED.upper()}, [], "vm", id="system UUID in the other byte order"),
        pytest.param({"name": "worker"}, [], "vm", id="name"),
        pytest.param({"name": "worker.example.com"}, [], "vm", id="short name"),
        pytest.param({"system_uuid": BIOS}, [Vm("x", "n", OTHER, "h")], "vm", id="UUID before name"),
        pytest.param(
            {"provider_id": f"vsphere://{OTHER}", "system_uuid": BIOS}, [Vm("x", "x", OTHER, "h")], "x", id="ID first"
        ),
        pytest.param({"system_uuid": BIOS}, [Vm("x", "n", BIOS, "h", running=False)], "vm", id="a stopped clone"),
        pytest.param({"system_uuid": BIOS}, [Vm("x", "n", BIOS, "h")], "x", id="the clone with the node's name"),
        pytest.param({"name": "worker"}, [Vm("x", "worker", OTHER, "h", template=True)], "vm", id="a template"),
        pytest.param({"name": "worker"}, [Vm("x", "worker", OTHER, "h")], None, id="two of that name"),
        pytest.param({"system_uuid": "none"}, [Vm("x", "", "", "h")], None, id="nothing in common"),
    ],
)
def test_a_node_is_matched_to_its_vm(fields, vms, expected):
    inventory = Inventory({vm.id: vm for vm in [Vm("vm", "Worker", BIOS, "h"), *vms]}, {"h": Host("h", "esx")})
    placements = inventory.place([Node(**{"name": "n"} | fields)])
    assert [placement.vm for placement in placements.values()] == ([expected] if expected else [])


def test_any_host_name_gives_a_label_of_its_own_that_the_api_server_takes(kube):
    names = ["esx-1.example.com", "fd00::1", "fd00--1", "::", "höst", "a" * 70, "a" * 71]
    labels = [Placement("vm", Host("h", name)).label for name in names]
    assert labels[0] == names[0]
    assert len(set(labels)) == len(names)
    kube.create(node(labels={f"host-{number}": label for number, label in enumerate(labels)}))


def _term(kind, app, key=HOST_LABEL):
    return {"affinity": {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}}}


def _spread(app):
    rule = {"topologyKey": HOST_LABEL, "maxSkew": 1, "labelSelector": {"matchLabels": {"app": app}}}
    return {"topologySpreadConstraints": [rule]}


APART, TOGETHER = _term("podAntiAffinity", "db"), _term("podAffinity", "db")


def _cluster(pods):
    """Nodes a1 and a2 are on host a, and so on. Each pod is named for its node and its app."""
    cluster = Cluster()
    for name in ("a1", "a2", "b1", "b2", "c1", "z1"):
        cluster.put_node(Node.parse(node(name, labels={HOST_LABEL: name[0]})))
    for name, spec in pods.items():
        on, app = name.split("-")
        cluster.put_pod(Pod.parse(pod(name, labels={"app": app}, nodeName=on, **spec)))
    return cluster


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        pytest.param(dict.fromkeys(["a1-db", "b1-db", "c1-db"], APART), ["apart a1 b1 c1"], id="replicas"),
        pytest.param({"a1-db": APART}, [], id="one replica"),
        pytest.param(dict.fromkeys(["a1-db", "z1-db"], APART), [], id="in two DRS clusters"),
        pytest.param(
            {"a1-web": APART, "a2-web": APART, "b1-db": {}}, ["apart a1 b1", "apart a2 b1"], id="one app shuns another"
        ),
        pytest.param(
            {"a1-web": TOGETHER, "a2-db": {}, "b1-web": TOGETHER, "b2-db": {}, "c1-db": {}},
            ["together a1 a2", "together b1 b2"],
            id="affinity, host by host",
        ),
        pytest.param({"a1-web": TOGETHER, "a1-db": {}}, [], id="affinity within a VM"),
        pytest.param(dict.fromkeys(["a1-db", "b1-db"], _term("podAntiAffinity", "db", "zone")), [], id="another key"),
    ],
)
def test_required_terms_call_for_drs_rules(pods, expected):
    cluster = _cluster(pods)
    placements = {
        name: Placement(name, Host(name[0], name[0], "far" if "z" in name else "near")) for name in cluster.nodes
    }
    rules = drs.wanted_rules(cluster, placements).get("near", ())
    assert sorted(" ".join(["together" if r.together else "apart", *sorted(r.vms)]) for r in rules) == expected
    for uid in list(cluster.pods):
        cluster.drop_pod(uid)
    assert drs.wanted_rules(cluster, placements) == {}


@pytest.mark.parametrize(
    ("pods", "moves", "expected"),
    [
        pytest.param({"a1-db": APART, "b1-db": APART}, {"b1": "a"}, ["a1-db", "b1-db"], id="replicas meet"),
        pytest.param({"a1-db": APART, "b1-db": APART}, {"b1": "c"}, [], id="to a free host"),
        pytest.param({"a1-db": APART, "b1-db": APART}, {"b1": "a", "a1": "b"}, [], id="a swap"),
        pytest.param({"a1-db": APART, "a2-db": APART}, {"b1": "a"}, [], id="broken already"),
        pytest.param({"a1-web": TOGETHER, "a2-db": {}}, {"a2": "b"}, ["a1-web"], id="left behind"),
        pytest.param(dict.fromkeys(["a1-db", "b1-db"], _spread("db")), {"b1": "a"}, ["a1-db", "b1-db"], id="skew"),
        pytest.param({"a1-db": {"nodeSelector": {HOST_LABEL: "a"}}}, {"a1": "b"}, ["a1-db"], id="pinned to a host"),
    ],
)
def test_a_move_breaks_only_what_held_before(pods, moves, expected):
    cluster = _cluster(pods)
    nodes = dict(cluster.nodes)
    assert sorted(each.name for each in broken_by(moves, cluster)) == expected
    assert cluster.nodes == nodes


def _environment(**values):
    values = {"SERVER": "vc.example", "USERNAME": "u", "PASSWORD": "hunter2"} | values
    return {f"BURSAR_VSPHERE_{name}": value for name, value in values.items()}


@pytest.mark.parametrize(
    ("server", "port"), [("vc.example", 443), ("VC.example:8443 ", 8443), ("https://vc.example/sdk", 443)]
)
def test_the_server_may_be_a_host_or_a_url(server, port):
    settings = Settings.load(_environment(SERVER=server))
    assert (settings.host, settings.port, settings.insecure, settings.drs_rules) == ("vc.example", port, False, False)
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        pytest.param({"PASSWORD": ""}, "set BURSAR_VSPHERE_PASSWORD", id="no password"),
        pytest.param({"SERVER": "http://vc.example"}, "https URL", id="in the clear"),
        pytest.param({"SERVER": "u:hunter2@vc.example"}, "no user or password", id="password in the URL"),
        pytest.param({"SERVER": "vc.example:port"}, "host:port", id="bad port"),
        pytest.param({"INSECURE": "maybe"}, "INSECURE must be true or false", id="bad flag"),
    ],
)
def test_bad_settings_are_named(values, message):
    with pytest.raises(BursarError, match=message) as refusal:
        Settings.load(_environment(**values))
    assert "hunter2" not in str(refusal.value)
