"""Placement by physical host, with VMware's simulator beside a real control plane."""

import uuid

import pytest
import yaml

from bursar._vsphere.inventory import HOST_LABEL
from tests.support import ROOT, consistently, eventually, node, pod, policy
from tests.support.kube import condition

pytestmark = pytest.mark.system

TEMPLATE = yaml.safe_load((ROOT / "manifests/examples/vsphere-replicas.yaml").read_text())["spec"]["template"]
REPLICAS = ("r0", "r1", "r2")


def _nodes(kube, vcenter):
    """n0 to n3, for VMs 0 to 3, each to be matched in another way."""
    ids = [vm.config.uuid for vm in vcenter.vms]
    nodes = [node("n0", providerID=f"vsphere://{ids[0]}"), node("n1"), node("n2"), node("n3")]
    nodes[1]["status"]["nodeInfo"] = {"systemUUID": ids[1].upper()}
    nodes[2]["status"]["nodeInfo"] = {"systemUUID": str(uuid.UUID(bytes=uuid.UUID(ids[2]).bytes_le))}
    vcenter.vms[3].Rename("N3")
    kube.create(*nodes)


def _hosts(kube):
    """The number of each node's host, such as "0011"."""
    return "".join(each["metadata"]["labels"].get(HOST_LABEL, "?")[-1] for each in kube.list("nodes"))


def _two_of_three_are_bound(kube, scheduler):
    spec = {"affinity": TEMPLATE["spec"]["affinity"], "schedulerName": scheduler}
    for name in REPLICAS:
        kube.create(pod(name, labels=TEMPLATE["metadata"]["labels"], **spec))
    assert "anti-affinity" in kube.wait_unschedulable("r2")
    taken = sorted(int(kube.wait_bound(name)[1]) for name in REPLICAS[:2])
    assert [vm // 2 for vm in taken] == [0, 1]
    return taken


def _status(kube, reason, kind="VSphere"):
    def reported():
        found = condition(kube.get("schedulingpolicies", "bursar"), kind)
        assert found.get("reason") == reason, found
        return found

    return eventually(reported)


def test_replicas_take_a_host_each_and_drs_is_told(kube, vcenter, start_operator):
    _nodes(kube, vcenter)
    theirs = {"an administrator's": ("apart", [0, 1]), "bursar-00000000-apart-0123456789ab": ("apart", [2, 3])}
    for name, (_, vms) in theirs.items():
        vcenter.add_rule(name, vms)

    def ours():
        return [rule for name, rule in vcenter.rules().items() if name not in theirs]

    start_operator(vcenter.env | {"BURSAR_VSPHERE_DRS_RULES": "true"})
    eventually(lambda: _hosts(kube) == "0011")
    taken = _two_of_three_are_bound(kube, "bursar")
    eventually(lambda: ours() == [("apart", taken)])

    sessions, spare = vcenter.other_sessions(), 1 - taken[0]
    vcenter.move(spare, 2)
    assert kube.wait_bound("r2") == f"n{spare}"
    eventually(lambda: ours() == [("apart", sorted([*taken, spare]))])
    assert vcenter.other_sessions() == sessions
    assert not any(kube.events(name, "HostRuleBroken") for name in REPLICAS)

    vcenter.move(spare, 1)
    [event] = eventually(lambda: kube.events("r2", "HostRuleBroken"))
    assert event["type"] == "Warning"
    assert f"node n{spare} moved to host DC0_C0_H1" in event["message"]

    for name in REPLICAS:
        kube.delete("pods", name)
    eventually(lambda: vcenter.rules() == theirs)


def test_labels_and_scheduling_outlast_vcenter_and_the_status_says_what_is_wrong(kube, vcenter, start_operator):
    _nodes(kube, vcenter)
    kube.create(policy(), node("metal"))
    (vcenter.secret / "password").write_text("stale")
    operator = start_operator(vcenter.env)
    assert _status(kube, "LoginRefused")["status"] == "False"
    (vcenter.secret / "password").write_text(vcenter.password)
    assert "1 match no single VM: metal" in _status(kube, "Connected")["message"]
    kube.delete("nodes", "metal")

    expired = vcenter.other_sessions()
    vcenter.content.sessionManager.TerminateSession(expired)
    vcenter.move(0, 2)
    eventually(lambda: _hosts(kube) == "2011" and vcenter.other_sessions() not in ([], expired))
    vcenter.move(0, 0)
    eventually(lambda: _hosts(kube) == "0011")

    vcenter.process.kill()
    assert _status(kube, "Disconnected")["status"] == "False"
    _two_of_three_are_bound(kube, "bursar")
    vcenter.start()
    vcenter.move(1, 2)
    _status(kube, "Connected")
    eventually(lambda: _hosts(kube) == "0211")
    consistently(lambda: not vcenter.rules(), 1.5)  # It was not asked to keep any.
    assert operator.stop() == 0
    assert vcenter.password not in operator.log()


def test_the_extender_alone_keeps_the_labels_for_kube_scheduler(kube, vcenter, start_extender, start_scheduler):
    extender = start_extender(env=vcenter.env, writes=True)
    eventually(lambda: "0 node(s) are VMs" in extender.process.log())
    _nodes(kube, vcenter)
    eventually(lambda: _hosts(kube) == "0011")
    start_scheduler(extender.configuration(ignorable=False))
    spare = 1 - _two_of_three_are_bound(kube, "default-scheduler")[0]
    vcenter.move(spare, 2)
    assert kube.wait_bound("r2") == f"n{spare}"
