"""Which nodes have the same model of accelerator."""

import functools
import re
from collections.abc import Iterator

from bursar._cluster.accelerators import is_accelerator_driver
from bursar._cluster.quantity import is_extended
from bursar._pricing.lookup import well_known
from bursar.framework import Cluster, Domains, Index, Json, Mask, Node, Pod, is_accelerator

_Clues = tuple[tuple[str, str], ...]
"""What a node tells of its model: each source with its value, the most exact first."""

_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "gpu.intel.com/product",
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.k8s.aws/instance-accelerator-name",
    "eks.amazonaws.com/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "karpenter.azure.com/sku-gpu-name",
)
_MODEL_ATTRIBUTES = ("productName", "model")
# The groups of each are an instance type less its size. Other names, such as a trace's, tell nothing.
_FAMILIES = (
    re.compile(r"([a-z]+\d[a-z0-9-]*)\.(?:\d*x?large|metal.*)"),  # AWS: g5.2xlarge
    re.compile(r"((?:a|g|ct)\d[a-z]*-[a-z]+)-\d+[gt]?(?:-[a-z]+)?"),  # Google: a2-highgpu-1g
    re.compile(r"standard_(n[a-z])\d+[a-z]*(_.+)?"),  # Azure: Standard_NC24ads_A100_v4
)


class AcceleratorModels(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._clues: Domains[_Clues] = Domains(cluster.size)
        self._slices: dict[str, dict[str, Json]] = {}
        """By node, the ResourceSlices of its accelerators."""

    def alike(self, pod: Pod) -> Mask | None:
        """The nodes with the model that the pod has on its node. None if it uses no accelerator."""
        if not self._is_used_by(pod):
            return None
        own = self._clues.values[self._clues.codes[self.cluster.row_of[pod.node]]]
        return self._clues.map(lambda other: _agree(own or (), other or ()))

    def count_node(self, node: Node, row: int, step: int) -> None:
        self._clues.set(row, tuple(self._clues_of(node)) if step > 0 else None)

    def count_object(self, kind: str, raw: Json, step: int) -> None:
        if kind != "ResourceSlice" or not is_accelerator_driver(raw["spec"]["driver"]):
            return
        spec = raw["spec"]
        for name in {each.get("nodeName") for each in (spec, *(spec.get("devices") or ()))} - {None}:
            slices = self._slices.setdefault(name, {})
            if step > 0:
                slices[raw["metadata"]["name"]] = spec
            else:
                del slices[raw["metadata"]["name"]]
            if not slices:
                del self._slices[name]
            if node := self.cluster.nodes.get(name):
                self.count_node(node, self.cluster.row_of[name], 1)

    def _is_used_by(self, pod: Pod) -> bool:
        if pod.spec.resource_claims and pod.node in self._slices:
            return True
        node = self.cluster.nodes[pod.node]
        extended = (name for name, amount in pod.requests.items() if amount and is_extended(name))
        return any(is_accelerator(name) or name in node.accelerators.per_unit for name in extended)

    def _clues_of(self, node: Node) -> Iterator[tuple[str, str]]:
        if products := {name for spec in self._slices.get(node.name, {}).values() for name in _products(spec)}:
            yield "devices", ",".join(sorted(products))
        for label in _MODEL_LABELS:
            if label in node.labels:
                yield label, node.labels[label]
        if family := _family(well_known(node, "instanceType").lower()):
            yield "family", family


def _products(spec: Json) -> Iterator[str]:
    for device in spec.get("devices") or ():
        for name, value in (device.get("attributes") or {}).items():
            if name.rpartition("/")[2] in _MODEL_ATTRIBUTES:
                yield str(value.get("string"))


@functools.lru_cache(maxsize=2048)
def _family(instance_type: str) -> str:
    matches = (pattern.fullmatch(instance_type) for pattern in _FAMILIES)
    return next(("".join(match.groups("")) for match in matches if match), "")


@functools.lru_cache(maxsize=4096)
def _agree(one: _Clues, other: _Clues) -> bool:
    """The most exact source that both have decides: a node that is yet to be launched lacks its driver's labels."""
    values = dict(other)
    for source, value in one:
        if source in values:
            return value == values[source]
    return not one and not other
