"""Which extended resources are accelerators, and how many physical devices stand behind them."""

import functools
import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from bursar._cluster.types import Labels

NVIDIA_GPU = "nvidia.com/gpu"

_SHARED_GPU = "nvidia.com/gpu.shared"
_MIG = re.compile(r"nvidia\.com/mig-(?:\d+c\.)?([1-9])g\..+")
_NEURON = ("aws.amazon.com/neuron", "aws.amazon.com/neurondevice", "aws.amazon.com/neuroncore")
_CORES_IN_A_NEURON_CHIP = 2
_KNOWN = re.compile(
    r"(?!devices\.kubevirt\.io/|smarter-devices/).+/(gpu|tpu)|gpu\.intel\.com/(i915|xe)|habana\.ai/gaudi"
    rf"|aws\.amazon\.com/neuron(device|core)?|nvidia\.com/gpu\.shared|{_MIG.pattern}"
)
# Other drivers, such as those of network interfaces, publish devices that are not what a node's price pays for.
_DRIVER = re.compile(r"(^|[.-])(v?gpus?|tpu|npu|neuron|gaudi|accel(erator)?)($|[.-])")


class Accelerators(NamedTuple):
    """What one node has."""

    physical: Mapping[str, float]
    """Physical devices, under the name of the resource that stands for a whole one, such as `nvidia.com/gpu`."""
    per_unit: Mapping[str, float]
    """For each resource that a pod can request, the part of a physical device that one unit is."""

    @property
    def total(self) -> float:
        return sum(self.physical.values())


@functools.lru_cache(maxsize=1024)
def is_accelerator(resource: str) -> bool:
    """Whether it is a well-known one. Network interfaces, `kvm`, `fuse` and the like are not."""
    return _KNOWN.fullmatch(resource) is not None


def is_accelerator_driver(driver: str) -> bool:
    """Whether the devices of this driver's ResourceSlices are accelerators."""
    return _DRIVER.search(driver) is not None


def count_accelerators(labels: Labels, capacity: Mapping[str, int], added: Collection[str] = ()) -> Accelerators:
    """`added` names resources that are accelerators besides the well-known ones."""
    units = {name: n for name, n in capacity.items() if n > 0 and (is_accelerator(name) or name in added)}
    count: dict[str, float] = {}
    per_unit: dict[str, float] = {}
    if nvidia := {name: n for name, n in units.items() if name in (NVIDIA_GPU, _SHARED_GPU) or _MIG.fullmatch(name)}:
        count[NVIDIA_GPU], per_unit = _nvidia(labels, nvidia)
    if neuron := [name for name in _NEURON if name in units]:
        # The same chips are offered under each of these names.
        chips = units[neuron[0]] / (_CORES_IN_A_NEURON_CHIP if neuron[0].endswith("core") else 1)
        count[_NEURON[0]] = chips
        per_unit |= {name: chips / units[name] for name in neuron}
    for name in units.keys() - per_unit.keys():
        cards = labels.get("gpu.intel.com/cards") if name.startswith("gpu.intel.com/") else None
        count[name] = min(cards.count(".") + 1, units[name]) if cards else units[name]
        per_unit[name] = count[name] / units[name]
    return Accelerators(count, per_unit)


def _nvidia(labels: Labels, units: Mapping[str, int]) -> tuple[float, dict[str, float]]:
    """The number of cards, and the part of one that a unit of each resource is."""
    product = labels.get("nvidia.com/gpu.product", "")
    slices_in_a_card = 4 if "A30" in product.split("-") else 7
    # Where all the cards are split alike, each partition is offered, and counted in the labels, as a whole GPU.
    size = _number(labels.get("cloud.google.com/gke-gpu-partition-size", "").partition("g")[0])
    if "-MIG-" in product:
        size = _number(labels.get("nvidia.com/gpu.slices.gi", "")) or _number(product.partition("-MIG-")[2][:1])
    partitions = max(slices_in_a_card // size, 1) if size else 1
    clients = _number(labels.get("cloud.google.com/gke-max-shared-clients-per-gpu", ""))
    weights = {}
    for name in units:
        replicas = _number(labels.get(f"{name.removesuffix('.shared')}.replicas", "")) or clients or 1
        mig = _MIG.fullmatch(name)
        weights[name] = (int(mig[1]) / slices_in_a_card if mig else 1 / partitions) / replicas
    offered = sum(weights[name] * n for name, n in units.items())
    cards = math.ceil(_number(labels.get("nvidia.com/gpu.count", "")) / partitions or offered - 1e-9)
    return cards, {name: weight * cards / offered for name, weight in weights.items()}


def _number(label: str) -> int:
    """0 for a label that is missing or is no count."""
    return int(label) if label.isdecimal() and len(label) < 6 else 0
