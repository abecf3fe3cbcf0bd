"""The fleets `autoscaled` and `standby`, in which a node stops only when it has been empty for a while."""

from collections import OrderedDict

import numpy as np

from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.replay import Replay
from bursar._analysis.simulate.trace import Trace
from bursar._engine.decision import decide
from bursar._engine.nominated import filter_nodes
from bursar._engine.profile import Profile
from bursar.framework import CPU, MEMORY, Cluster, Node, NodeFilter, Pod, ResourceFilter

IDLE_SECONDS = 600
"""How long a node runs on after its last pod has left."""


class IdlingReplay(Replay):
    def __init__(self, trace: Trace, profile: Profile, fleet: Fleet) -> None:
        super().__init__(trace, profile)
        self._stops_at: OrderedDict[str, float] = OrderedDict()
        self._group_of: dict[str, str] = {}
        self._stopped = Cluster() if fleet is Fleet.AUTOSCALED else None
        for node, group in trace.as_nodes():
            self._group_of[node.name] = group
            (self._stopped or self.cluster).put_node(node)

    def advance(self, now: float) -> None:
        self.leave(now)
        while self._stops_at and next(iter(self._stops_at.values())) <= now:
            node, stop = self._stops_at.popitem(last=False)
            self.meter.remove(node, stop)
            if self._stopped:
                self._stopped.put_node(self.cluster.nodes[node])
                self.cluster.drop_node(node)

    def arrive(self, pods: list[Pod]) -> None:
        for pod in pods:
            self.place(pod, decide(self.profile, pod, self.cluster).node or self._scale_up(pod))

    def occupied(self, node: Node) -> None:
        self._stops_at.pop(node.name, None)
        if node.name not in self.meter.running:
            self.meter.launch(node, self._group_of[node.name], self.now)

    def remove(self, pod: Pod) -> None:
        super().remove(pod)
        if not self.cluster.pods_on(pod.node):
            self._stops_at[pod.node] = self.now + IDLE_SECONDS

    def _scale_up(self, pod: Pod) -> Node | None:
        if self._stopped is None or (started := self._start_for(pod, self._stopped)) is None:
            return None
        # The new node is paid for even if the policy then refuses it.
        self.occupied(started)
        self._stops_at[started.name] = self.now + IDLE_SECONDS
        return decide(self.profile, pod, self.cluster).node

    def _start_for(self, pod: Pod, stopped: Cluster) -> Node | None:
        """As cluster-autoscaler does: the node that fits with the least waste, the cheapest on a tie."""
        cluster = self.cluster
        # An autoscaler does not know bursar's own filters.
        filters = [plugin for plugin in self.profile.filters if not plugin.gives_way]
        local = [plugin for plugin in filters if isinstance(plugin, NodeFilter | ResourceFilter)]
        untried = filter_nodes(local, pod, stopped, stopped.present.copy()).feasible
        cpu, memory = (pod.requests.get(name, 0) / np.maximum(stopped.allocatable[name], 1) for name in (CPU, MEMORY))
        waste = np.round(2 - cpu - memory, 12)  # Rounded, so that arithmetic's noise breaks no tie.
        while untried.any():
            best = untried & (waste == waste[untried].min())
            row = stopped.first_by_name(best & (stopped.price == stopped.price[best].min()))
            node, untried[row] = stopped.node_at(row), False
            with cluster.transaction() as transaction:  # Affinity and spread depend on the running pods.
                cluster.put_node(node)
                if filter_nodes(filters, pod, cluster, cluster.named([node.name])).feasible.any():
                    transaction.commit()
                    stopped.drop_node(node.name)
                    return node
        return None
