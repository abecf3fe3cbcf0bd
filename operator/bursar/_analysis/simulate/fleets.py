"""Which nodes a scheduler may pick from, and for how long each is paid."""

import enum
from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from bursar._analysis.simulate.bill import Run
from bursar._cluster.quantity import CPU, MEMORY
from bursar._engine.nominated import filter_nodes
from bursar._engine.profile import Profile
from bursar.framework import Cluster, Node, Pod

IDLE_SECONDS = 600
"""How long a node runs on after its last pod has left."""


class Fleet(enum.StrEnum):
    AUTOSCALED = "autoscaled"
    """The scheduler sees the running nodes. Another is started only for a pod that fits none of them."""
    STANDBY = "standby"
    """The scheduler sees every node, running or not."""


class Meter:
    """Notes when each node starts and stops. Times must not go backwards."""

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._running: dict[str, Run] = {}
        self._stops_at: OrderedDict[str, float] = OrderedDict()

    def occupy(self, node: Node, now: float) -> None:
        self._stops_at.pop(node.name, None)
        if node.name not in self._running:
            self._running[node.name] = Run(node.name, node.price, now, now)

    def vacate(self, node: str, now: float) -> None:
        self._stops_at[node] = now + IDLE_SECONDS

    def stop_idle(self, now: float) -> list[str]:
        """The nodes that have stopped since the last call."""
        stopped = []
        while self._stops_at and next(iter(self._stops_at.values())) <= now:
            node, stop = self._stops_at.popitem(last=False)
            self._runs.append(self._running.pop(node)._replace(stop=stop))
            stopped.append(node)
        return stopped

    def runs_until(self, end: float) -> list[Run]:
        return [*self._runs, *(run._replace(stop=end) for run in self._running.values())]


class Autoscaler:
    """cluster-autoscaler's default: start the node that fits with the least waste, the cheapest on a tie."""

    def __init__(self, nodes: Iterable[Node], cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        # An autoscaler does not know bursar's own filters.
        self._filters = [plugin for plugin in profile.filters if not plugin.gives_way]
        self._stopped = Cluster()
        self._stopped.objects, self._stopped.clock = cluster.objects, cluster.clock
        for node in nodes:
            self._stopped.put_node(node)

    def start_for(self, pod: Pod) -> Node | None:
        stopped = self._stopped
        best = filter_nodes(self._filters, pod, stopped, stopped.present.copy()).feasible
        if not best.any():
            return None
        cpu, memory = (pod.requests.get(name, 0) / np.maximum(stopped.allocatable[name], 1) for name in (CPU, MEMORY))
        # Rounded, so that arithmetic's noise breaks no tie.
        for measure in (np.round(2 - cpu - memory, 12), stopped.price):
            best = best & (measure == measure[best].min())
        node = stopped.node_at(stopped.first_by_name(best))
        stopped.drop_node(node.name)
        self._cluster.put_node(node)
        return node

    def stop(self, node: str) -> None:
        self._stopped.put_node(self._cluster.nodes[node])
        self._cluster.drop_node(node)
