"""What a node of an instance type would look like, when none is running."""

import math
import re
from collections.abc import Sequence

from bursar._cluster.accelerators import NVIDIA_GPU
from bursar._cluster.labels import INSTANCE_TYPE
from bursar._pricing.table import Shape
from bursar.framework import CPU, MEMORY, PODS, Node

ARCH = "kubernetes.io/arch"
AWS_PREFIX = "karpenter.k8s.aws/instance-"

_AWS = re.compile(r"(?P<family>(?P<category>[a-z]+)(?P<generation>\d+)(?P<options>[a-z-]*))\.(?P<size>[\w-]+)")
_ARM = re.compile(
    r"(?:[a-z]+\d+g[a-z-]*|a1)\..+|standard_[a-z]+\d+[a-z]*p[a-z]*_v\d+|(?:t2a|c4a|n4a)-.+", re.IGNORECASE
)
# What the system keeps of a node with 4 CPUs and 16 GiB. It grows about as the square root of the size.
_USUAL_SIZE, _USUALLY_KEPT = {CPU: 4000, MEMORY: 16 * 2**30}, {CPU: 100, MEMORY: 2 * 2**30}


def labels_of(instance_type: str, shape: Shape) -> dict[str, str]:
    """Those that follow from its name and size."""
    labels = {INSTANCE_TYPE: instance_type, ARCH: "arm64" if _ARM.fullmatch(instance_type) else "amd64"}
    if aws := _AWS.fullmatch(instance_type):
        facts = {name: aws[name] for name in ("family", "category", "generation", "size")}
        facts |= {"cpu": str(shape.cpu // 1000), "memory": str(shape.memory // 2**20)}
        labels |= {AWS_PREFIX + name: value for name, value in facts.items()}
    return labels


def estimated_node(instance_type: str, shape: Shape, running: Sequence[tuple[Shape, Node]]) -> Node:
    """`running` are nodes of other types that are set up alike. They show how much the system keeps."""
    capacity = {CPU: shape.cpu, MEMORY: shape.memory, PODS: 110} | ({NVIDIA_GPU: int(shape.gpus)} if shape.gpus else {})
    sizes, kept, allocatable = _USUAL_SIZE, _USUALLY_KEPT, dict(capacity)
    if running:
        size, sample = min(running, key=lambda each: abs(each[0].memory - shape.memory))
        sizes = {CPU: size.cpu, MEMORY: size.memory}
        kept = {name: max(value - sample.allocatable.get(name, 0), 0) for name, value in sizes.items()}
        allocatable |= {
            name: sample.allocatable[name] for name in (PODS, "ephemeral-storage") if name in sample.allocatable
        }
    for name in (CPU, MEMORY):
        ratio = capacity[name] / max(sizes[name], 1)
        # Much of the memory that is missing goes to the hypervisor, which takes a fixed share.
        scale = max(math.sqrt(ratio), ratio if name == MEMORY else 0)
        allocatable[name] = max(capacity[name] - math.ceil(kept[name] * scale), 0)
    return Node(instance_type, labels=labels_of(instance_type, shape), allocatable=allocatable, capacity=capacity)
