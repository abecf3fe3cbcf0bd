"""Devices in cost, in the commands that read a snapshot, in plans, and in the extender server."""

import json

import pytest

from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._pricing.shares import Shares
from bursar._scheduler.extenders.wire import NodesArgs
from bursar._servers.extender.results import filter_and_score, for_kube_scheduler
from bursar.framework import Pod
from tests.consolidation.clusters import plan_on
from tests.support import eventually
from tests.support.devices import (
    DRIVER,
    claim,
    claim_template,
    claiming,
    device,
    device_class,
    first_available,
    from_template,
    request,
    resource_slice,
    running,
)
from tests.support.objects import node, pod, policy
from tests.support.offline import cluster_of

MOVABLE = {"owner": "ReplicaSet", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
GPU = "example.com/gpu"


def listed(*objects):
    return json.dumps({"kind": "List", "items": objects})


def chosen(cluster, raw):
    return decide(Profile(), Pod.parse(raw), cluster).node.name


def test_plain_pod_keeps_off_idle_gpus_but_not_off_network_interfaces():
    nodes = node("a-gpu", price=1), node("b-nic", price=1), node("c-plain", price=1)
    assert (
        chosen(cluster_of(*nodes, resource_slice("a-gpu"), resource_slice("b-nic", driver="dra.net")), pod()) == "b-nic"
    )


def test_pod_goes_where_its_device_costs_least_and_is_charged_for_it():
    nodes, slices = [node("one", price=2), node("eight", price=8)], [resource_slice("one"), resource_slice("eight", 8)]
    cluster = cluster_of(*nodes, *slices, device_class(), claim("pod"))
    assert chosen(cluster, claiming()) == "eight"
    cluster = cluster_of(*nodes, *slices, *running("two", "eight", "gpu-0", "gpu-1"))
    shares, row = Shares(cluster), cluster.row_of["eight"]
    assert (
        shares.of(*cluster.pods.values(), row) == pytest.approx(shares.requested[row]) == pytest.approx(0.25, abs=0.01)
    )


@pytest.mark.recent
def test_rates_count_the_gpus_that_a_driver_publishes(kube, operator):
    def price():
        return float(kube.get("nodes", "n")["metadata"].get("annotations", {}).get("bursar.dev/cost", 0))

    kube.create(node("n"), policy(pricing={"sources": [{"rates": {"cpu": 1, "accelerator": 10}}]}))
    eventually(lambda: price() == 4)
    kube.create(resource_slice("n", 2))
    eventually(lambda: price() == 24)


@pytest.mark.recent
def test_explain_makes_claims_from_a_template_on_a_snapshot_that_holds_no_parameters(kube, bursar, tmp_path):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"key": "hunter2"}}}]
    kube.create(node("n", price=2), device_class(config=config), resource_slice("n", 3))
    kube.create(claim_template("template", request(count=2), config=config), claim(config=config))
    (tmp_path / "cluster.json").write_text(text := bursar("snapshot").stdout)
    assert "hunter2" not in text
    wanted = listed(from_template("first"), from_template("second"))
    said = bursar("explain", "--snapshot", tmp_path / "cluster.json", "-f", "-", stdin=wanted).stdout
    assert "1 cannot allocate all claims" in said
    assert "gpu needs 2 of class gpu, 1 free of 3 that match" in said


def test_snapshot_keeps_what_bursar_lacks_and_leaves_out_what_is_malformed(bursar):
    broken = resource_slice("n", name="broken") | {"spec": {"driver": 1}}
    gang = {
        "apiVersion": "scheduling.k8s.io/v1alpha2",
        "kind": "PodGroup",
        "metadata": {"name": "g", "namespace": "default"},
    }
    objects = [node("n"), device_class(), resource_slice("n", [device("cores", novel="hunter2")]), broken, claim("pod")]
    objects += [claiming(), gang | {"spec": {"schedulingPolicy": {"gang": {"minCount": 2}}}}]
    objects += [pod("member", schedulingGroup={"podGroupName": "g"})]
    text = bursar("snapshot", "--snapshot", "-", stdin=listed(*objects)).stdout
    assert "hunter2" not in text
    said = bursar("explain", "pod", "--snapshot", "-", stdin=text)
    assert "devices with novel, which bursar does not support" in said.stdout
    assert "left out ResourceSlice 'broken'" in said.stdout + said.stderr
    assert "needs 2 members" in bursar("explain", "member", "--snapshot", "-", stdin=text).stdout


@pytest.mark.parametrize(("free", "emptied"), [(0, []), (1, []), (2, ["costly"])])
def test_node_is_emptied_only_if_each_of_its_pods_gets_a_device(free, emptied):
    objects = [node("costly", price=9), node("cheap", price=1), device_class(), resource_slice("costly", 2)]
    objects += [resource_slice("cheap", 1 + free), *running("stays", "cheap", "gpu-0")]
    objects += [
        *running("a", "costly", "gpu-0", **MOVABLE),
        *running("b", "costly", "gpu-1", **MOVABLE | {"owner": "Job"}),
    ]
    assert [each.name for each in plan_on(cluster_of(*objects)).emptied] == emptied


def test_pod_is_not_moved_to_a_later_subrequest():
    raw, own = running("a", "costly", "gpu-0", "gpu-1", **MOVABLE)
    own["spec"] = claim("a", first_available("gpu", request("two", count=2), request("one")))["spec"]
    for result in own["status"]["allocation"]["devices"]["results"]:
        result["request"] = "gpu/two"
    objects = [node("costly", price=9), node("cheap", price=1), device_class(), resource_slice("costly", 2), raw, own]
    plans = [plan_on(cluster_of(*objects, resource_slice("cheap", n))) for n in (1, 2)]
    assert [len(plan.emptied) for plan in plans] == [0, 1]


def test_extender_server_passes_a_node_whose_extended_resource_is_devices():
    cluster = cluster_of(node("dra"), node("full", resources={GPU: 1}), device_class(extendedResourceName=GPU))
    results = filter_and_score(
        for_kube_scheduler(Profile()), NodesArgs(pod(resources={GPU: 2}), ["dra", "full"], None), cluster
    )
    assert list(results.totals) == ["dra"]


def test_cpus_that_another_scheduler_gave_as_devices_count_against_the_node():
    raw = pod(cpu="1")
    raw["status"]["nodeAllocatableResourceClaimStatuses"] = [{"resourceClaimName": "c", "resources": {"cpu": "2"}}]
    assert Pod.parse(raw).requests["cpu"] == 3000
