import pytest

from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar.framework import Node, Pod
from tests.support import node, pod
from tests.support.offline import cluster_of

GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-"
GKE = "cloud.google.com/gke-"


def gpu_labels(**labels):
    return {f"{GPU}.{key.replace('_', '.')}": str(value) for key, value in labels.items()}


@pytest.mark.parametrize(
    ("resources", "labels", "physical"),
    [
        pytest.param({GPU: 4}, {}, 4, id="plain"),
        pytest.param({GPU: 2}, gpu_labels(count=2, replicas=0), 2, id="no-replicas"),
        pytest.param({GPU: 8}, gpu_labels(count=2, replicas=4), 2, id="time-sliced"),
        pytest.param({GPU: 8}, gpu_labels(replicas=4), 2, id="time-sliced-with-no-count"),
        pytest.param({f"{GPU}.shared": 10, GPU: 0}, gpu_labels(count=1, replicas=10), 1, id="renamed"),
        pytest.param({GPU: 6}, {f"{GKE}max-shared-clients-per-gpu": "3"}, 2, id="gke-shared"),
        pytest.param({GPU: 14}, {f"{GKE}gpu-partition-size": "1g.5gb"}, 2, id="gke-partitions"),
        pytest.param({GPU: 1, f"{MIG}1g.5gb": 4, f"{MIG}3g.20gb": 1}, gpu_labels(count=2), 2, id="mig-mixed"),
        pytest.param({f"{MIG}2g.10gb": 3}, {}, 1, id="mig-with-no-labels"),
        pytest.param({GPU: 56}, gpu_labels(count=56, slices_gi=1, product="A100-MIG-1g.5gb"), 8, id="mig-single"),
        pytest.param({GPU: 16}, gpu_labels(count=16, product="A100-MIG-3g.20gb"), 8, id="mig-halves"),
        pytest.param({GPU: 2}, gpu_labels(count="many", replicas="-1"), 2, id="garbled-labels"),
        pytest.param({"aws.amazon.com/neuron": 4, "aws.amazon.com/neuroncore": 16}, {}, 4, id="neuron"),
        pytest.param({"gpu.intel.com/i915": 20}, {"gpu.intel.com/cards": "card0.card1"}, 2, id="intel-shared"),
        pytest.param({"amd.com/gpu": 1, "google.com/tpu": 4, "habana.ai/gaudi": 8}, {}, 13, id="others"),
        pytest.param(
            {"vpc.amazonaws.com/pod-eni": 9, "devices.kubevirt.io/kvm": "1k", "rdma/hca": 1}, {}, 0, id="none"
        ),
    ],
)
def test_accelerators_are_counted_as_physical_devices(resources, labels, physical):
    parsed = Node.parse(node(resources=resources, labels=labels))
    found = parsed.accelerators
    assert found.total == physical
    if "aws.amazon.com/neuron" not in resources:
        assert sum(part * parsed.capacity[name] for name, part in found.per_unit.items()) == pytest.approx(physical)


@pytest.mark.parametrize(
    ("resource", "annotations", "chosen"),
    [
        ("smarter-devices/fuse", {}, "cheap"),
        (GPU, {}, "costly"),
        ("example.com/fpga", {"bursar.dev/accelerators": "example.com/fpga"}, "costly"),
    ],
)
def test_plain_pod_keeps_off_idle_accelerators_only(resource, annotations, chosen):
    cheap = node("cheap", price=0.3, resources={resource: 4}, annotations=annotations)
    cluster = cluster_of(cheap, node("costly", price=0.4))
    assert decide(Profile(), Pod.parse(pod(cpu="1")), cluster).node.name == chosen


@pytest.mark.parametrize(
    ("raw", "virtual"),
    [
        (node(labels={"type": "virtual-kubelet"}), True),
        (node(taints=[{"key": "virtual-kubelet.io/provider", "value": "azure", "effect": "NoSchedule"}]), True),
        (node(labels={"eks.amazonaws.com/compute-type": "fargate"}), True),
        (node(labels={"eks.amazonaws.com/compute-type": "auto", "type": "worker"}), False),
    ],
)
def test_nodes_that_are_billed_by_the_pod_are_known(raw, virtual):
    assert Node.parse(raw).is_virtual == virtual
