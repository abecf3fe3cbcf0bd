"""How a node's price is divided among the pods on it."""

import re
from collections.abc import Mapping

import numpy as np

from bursar._capacity.prices.default_rates import PER_CPU, PER_GIB, PER_GPU
from bursar._cluster.cluster import Cluster
from bursar._cluster.quantity import CPU, MEMORY
from bursar._cluster.types import Floats

# For a millicore and a byte. Only the ratios of the rates matter here.
_WORTH = {CPU: PER_CPU / 1000, MEMORY: PER_GIB / 2**30}
# Other extended resources, such as network interfaces, are counted out but not paid for.
_DEVICE = re.compile(r".+/(gpu|tpu|neuron)|nvidia\.com/mig-.+")


class Shares:
    """A node is split into CPU, memory and accelerators by their worth. A pod takes what it requests of each."""

    def __init__(self, cluster: Cluster) -> None:
        worth = _WORTH | {name: PER_GPU for name in cluster.allocatable if _DEVICE.fullmatch(name)}
        whole = sum((cluster.allocatable[name] * each for name, each in worth.items()), np.zeros(cluster.size))
        self._per_unit: dict[str, Floats] = {}
        for name, each in worth.items():
            room = cluster.allocatable[name]
            # On an overcommitted node, the pods share all of the resource and no more.
            units = np.maximum(np.maximum(room, cluster.requested[name]), 1)
            self._per_unit[name] = room * each / np.where(whole > 0, whole, 1) / units

    def of(self, requests: Mapping[str, int], row: int) -> float:
        """From 0 to 1."""
        return float(sum(self._per_unit[name][row] * n for name, n in requests.items() if name in self._per_unit))
