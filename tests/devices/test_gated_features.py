"""What later releases have by default, on a real API server that has it behind feature gates."""

import pytest

from bursar._sandbox.control_plane import ControlPlane
from tests.support import eventually
from tests.support.checkpoint import Checkpoint
from tests.support.devices import (
    API_SERVER_FLAGS,
    DRIVER,
    claim,
    claiming,
    device,
    device_class,
    held,
    request,
    resource_slice,
    results,
    set_status,
)
from tests.support.objects import node, pod, priority_class
from tests.support.operator import install

pytestmark = pytest.mark.recent

GPU = "example.com/gpu"


@pytest.fixture(scope="module")
def _installation():
    with ControlPlane(api_server_flags=API_SERVER_FLAGS) as control_plane:
        yield control_plane, install(control_plane), Checkpoint(control_plane)


@pytest.fixture
def control_plane(_installation):
    return _installation[0]


@pytest.fixture
def operator_kubeconfig(_installation):
    return _installation[1]


def test_taints_and_taint_rules(kube, operator):
    taint, tolerations = {"key": "hot", "effect": "NoSchedule"}, [{"key": "hot", "operator": "Exists"}]
    rule = {"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule", "metadata": {"name": "hot"}}
    kube.create(rule | {"spec": {"deviceSelector": {"deviceClassName": "gpu", "device": "ruled"}, "taint": taint}})
    kube.create(node("n"), device_class(), resource_slice("n", [device("own", taints=[taint]), device("ruled")]))
    kube.create(claim("strict"), claiming("strict"))
    eventually(lambda: "cannot allocate all claims" in kube.wait_unschedulable("strict"))
    kube.create(claim("tolerant", request(tolerations=tolerations)), claiming("tolerant"))
    kube.wait_bound("tolerant")
    assert results(kube.get("resourceclaims", "tolerant"))[0]["tolerations"] == tolerations
    kube.delete("devicetaintrules", "hot")
    kube.wait_bound("strict")
    assert held(kube, "strict") == ["n/ruled"]


def test_partitions_and_shares_are_given_out_until_they_run_out(kube, operator):
    def memory(size):
        return {"memory": {"value": size}}

    sizes = {"whole": "40Gi", "left": "20Gi", "right": "20Gi"}
    partitions = [device(n, consumesCounters=[{"counterSet": "card", "counters": memory(s)}]) for n, s in sizes.items()]
    link = device("link", capacity=memory("10Gi"), allowMultipleAllocations=True)
    kube.create(node("n"), device_class(), device_class("nic", "nic.example.com"))
    kube.create(resource_slice("n", partitions, sharedCounters=[{"name": "card", "counters": memory("40Gi")}]))
    kube.create(resource_slice("n", [link], driver="nic.example.com"))
    for kind, wanted in (("gpu", request()), ("nic", request(of="nic", capacity={"requests": {"memory": "4Gi"}}))):
        for name in (f"{kind}-1", f"{kind}-2"):
            kube.create(claim(name, wanted), claiming(name))
            kube.wait_bound(name)
        kube.create(claim(kind, wanted), claiming(kind))
        eventually(lambda kind=kind: "cannot allocate all claims" in kube.wait_unschedulable(kind))
    assert held(kube, "gpu-1") + held(kube, "gpu-2") == ["n/left", "n/right"]
    assert results(kube.get("resourceclaims", "nic-2"))[0]["consumedCapacity"] == {"memory": "4Gi"}


def test_bind_waits_for_binding_conditions_and_starts_again_if_they_fail(kube, operator):
    def report(condition):
        true = {"type": condition, "status": "True", "reason": "Test", "message": ""}
        conditions = [true | {"lastTransitionTime": "2025-01-01T00:00:00Z"}]
        set_status(
            kube, "pod", devices=[{"driver": DRIVER, "pool": "fabric", "device": "far", "conditions": conditions}]
        )

    far = device("far", bindsToNode=True, bindingConditions=["Attached"], bindingFailureConditions=["Failed"])
    kube.create(node("n"), device_class(), resource_slice(None, [far], allNodes=True), claim("pod"), claiming())
    eventually(lambda: kube.get("pods", "pod")["status"].get("nominatedNodeName") == "n")
    assert "allocationTimestamp" in kube.get("resourceclaims", "pod")["status"]["allocation"]
    report("Failed")
    eventually(lambda: any("device binding failed" in event["message"] for event in kube.events("pod")))
    eventually(lambda: held(kube, "pod") and "devices" not in kube.get("resourceclaims", "pod")["status"])
    assert kube.node_of("pod") is None
    report("Attached")
    assert kube.wait_bound("pod") == "n"


def test_extended_resource_comes_from_a_device_plugin_or_from_devices(kube, operator, kubelet):
    kube.create(node("plugin", resources={GPU: 2}, price=1), node("dra", price=9), resource_slice("dra", 2))
    kube.create(device_class(extendedResourceName=GPU), priority_class("urgent", 100))
    for name, home in (("first", "plugin"), ("second", "dra")):
        kube.create(pod(name, resources={GPU: 2}))
        assert kube.wait_bound(name) == home
    (made,), second = kube.list("resourceclaims"), kube.get("pods", "second")
    assert second["status"]["extendedResourceClaimStatus"] == {
        "resourceClaimName": made["metadata"]["name"],
        "requestMappings": [{"containerName": "main", "resourceName": GPU, "requestName": "container-0-request-1"}],
    }
    assert made["metadata"]["ownerReferences"][0]["uid"] == second["metadata"]["uid"]
    assert held(kube, made["metadata"]["name"]) == ["dra/gpu-0", "dra/gpu-1"]
    kube.create(pod("third", resources={GPU: 1}))
    assert f"1 Insufficient {GPU}, 1 cannot allocate all claims" in kube.wait_unschedulable("third")
    kube.create(pod("urgent", resources={GPU: 2}, priorityClassName="urgent"))
    assert kube.wait_bound("urgent") == "plugin"


def test_claim_that_an_earlier_leader_left_unfinished_is_replaced(kube, start_operator):
    implicit = "deviceclass.resource.kubernetes.io/gpu"
    uid = kube.create(node("n"), device_class(), resource_slice("n"), pod(resources={implicit: 1}))["metadata"]["uid"]
    left = claim("left")
    left["metadata"] |= {
        "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
        "finalizers": ["resource.kubernetes.io/delete-protection"],
        "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "pod", "uid": uid, "controller": True}],
    }
    kube.create(left)
    start_operator()
    kube.wait_bound("pod")
    (made,) = kube.list("resourceclaims")
    assert made["metadata"]["name"].startswith("pod-extended-resources-")
