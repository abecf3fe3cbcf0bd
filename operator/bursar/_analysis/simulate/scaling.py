"""What the models of cluster-autoscaler and Karpenter share: groups, batches of pending pods, and a tick."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bursar._analysis.simulate.interruptions import Outages, market_changes
from bursar._analysis.simulate.replay import Outcome, Replay
from bursar._analysis.simulate.trace import Trace
from bursar._cluster.markets import market_of
from bursar._engine.decision import decide
from bursar._engine.nominated import filter_nodes
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement
from bursar._nodegroups.groups import NodeGroup
from bursar._nodegroups.packing import Resources, first_fit, largest_first
from bursar.framework import ZONE, Floats, Hold, Ints, Mask, Node, Pod, Spec, hold_of

TICK_SECONDS = 60


class Purchase(NamedTuple):
    """One node, and the pods that it is for."""

    group: int
    pods: list[Pod]


class ScalingReplay(Replay):
    """Groups go by their position in `groups`, which is also their row in `room`, `prices` and `can_add`."""

    def __init__(self, trace: Trace, profile: Profile) -> None:
        super().__init__(trace, profile)
        self.groups = trace.as_groups()
        self.resources = Resources(name for each in trace.arrivals for name in each.pod.requests)
        kinds = {each.pod.spec: each.pod for each in trace.arrivals}
        self.requests: dict[Spec, Floats] = dict(zip(kinds, self.resources.requests(kinds.values()), strict=True))
        self.room = self.resources.rooms(self.groups)
        self.prices = np.array([group.price for group in self.groups])
        self.can_add = np.array([group.can_add for group in self.groups])
        self.group_of: dict[str, int] = {}
        """For each running node, in order of launch."""
        self._sizes = self.can_add.copy()
        self._zones = np.unique([group.template.labels.get(ZONE, "") for group in self.groups], return_inverse=True)[1]
        self._protected = {each.pod.uid for each in trace.arrivals if hold_of(each.pod) is Hold.DECLARED}
        self._is_constrained = any(group.template.taints for group in self.groups) or any(
            spec.pod_terms or spec.spread or any(spec.node_rules) for spec in kinds
        )
        self._launches = itertools.count(1)
        self._market_changes = market_changes(trace)
        self._outages = Outages(trace) if trace.interruptions else None
        self._interrupted = 0
        self.next_tick = math.ceil(trace.start / TICK_SECONDS) * TICK_SECONDS

    @abc.abstractmethod
    def scale_up(self, pods: list[Pod]) -> list[Purchase]:
        """What to launch next for these pods, which come largest first."""

    @abc.abstractmethod
    def tick(self) -> bool:
        """Scales down. False promises that later ticks will do nothing either, until a pod comes or goes."""

    def run(self, progress: Callable[[], object] = lambda: None) -> Outcome:
        outcome = super().run(progress)
        outages = list(self._outages.seconds.values()) if self._outages else []
        return dataclasses.replace(outcome, interrupted=self._interrupted, outages=outages)

    def run_until(self, now: float) -> None:
        while self._market_changes and self._market_changes[-1].time < now:
            time, market, is_interruption = self._market_changes.pop()
            self.advance(time)
            if is_interruption:
                self._interrupt(market)
            else:
                self._set_sold_out(market, is_sold_out=False)
        self.advance(now)

    def note_interruption(self, market: str) -> None:
        """Nodes of the market have just gone. The stock autoscalers learn nothing from it."""

    def _interrupt(self, market: str) -> None:
        assert self._outages
        nodes = [name for name in self.group_of if market_of(self.cluster.nodes[name]) == market]
        displaced = self.delete(nodes)
        self._set_sold_out(market, is_sold_out=True)
        if nodes:
            self.note_interruption(market)
            running = set(self.group_of)
            self.place_again(displaced)
            self._interrupted += len(displaced)
            self._outages.note(displaced, [name for name in self.group_of if name not in running], self.cluster)

    def _set_sold_out(self, market: str, *, is_sold_out: bool) -> None:
        """None of its nodes runs."""
        self.groups = list(self.groups)
        for number, group in enumerate(self.groups):
            if market_of(group.template) == market:
                self.groups[number] = dataclasses.replace(group, unavailable="it is sold out" if is_sold_out else "")
                self.can_add[number] = self._sizes[number] = self.groups[number].can_add

    def advance(self, now: float) -> None:
        while self.next_tick < now:
            self.leave(self.next_tick)
            quiet_until = self.next_tick if self.tick() else min(now, self.next_departure)
            self.next_tick += TICK_SECONDS * max(math.ceil((quiet_until - self.next_tick) / TICK_SECONDS), 1)
        self.leave(now)

    def arrive(self, pods: list[Pod]) -> None:
        pending = largest_first(pod for pod in pods if not self._schedule(pod))
        while pending:
            placed = set()
            for group, meant in self.scale_up(pending):
                node = self.launch(group)
                placed |= {pod for pod in meant if self._schedule_on(pod, node.name) or self._schedule(pod)}
            pending = [pod for pod in pending if pod not in placed] if placed else []

    def launch(self, group: int) -> Node:
        node = self.groups[group].new_node(f"node-{next(self._launches):05}")
        self.cluster.put_node(node)
        self.meter.launch(node, self.groups[group].name, self.now)
        self.group_of[node.name] = group
        self.can_add[group] -= 1
        return node

    def delete(self, nodes: Iterable[str]) -> list[Pod]:
        """Returns the evicted pods, which `place_again` must get in the same second."""
        evicted = []
        for name in nodes:
            pods = sorted(self.cluster.pods_on(name), key=lambda pod: pod.key)  # A what-if may have shuffled them.
            for pod in pods:
                self.evict(pod)
            evicted += pods
            self.cluster.drop_node(name)
            self.meter.remove(name, self.now)
            self.can_add[self.group_of.pop(name)] += 1
        return evicted

    def place_again(self, evicted: Iterable[Pod], planned_node: str = "") -> None:
        # A plan of this second has not seen the replacements, so the next one must find them newer than it.
        created = math.nextafter(self.now, math.inf)
        pods = [
            dataclasses.replace(as_replacement(pod, self.cluster), created=created) for pod in largest_first(evicted)
        ]
        self.arrive([pod for pod in pods if not (planned_node and self._schedule_on(pod, planned_node))])

    def running_groups(self) -> list[NodeGroup]:
        nodes: list[list[str]] = [[] for _ in self.groups]
        for name, group in self.group_of.items():
            nodes[group].append(name)
        return [dataclasses.replace(group, nodes=tuple(own)) for group, own in zip(self.groups, nodes, strict=True)]

    def protected_nodes(self) -> set[str]:
        """Those with a pod that no autoscaler evicts."""
        pods = self.cluster.pods
        return {pods[uid].node for uid in pods.keys() & self._protected}

    def nodes_in_zone(self, can_add: Ints) -> Floats:
        """For each group. Of groups that are otherwise as good, an autoscaler buys in the zone with the fewest."""
        return np.asarray(np.bincount(self._zones, self._sizes - can_add)[self._zones], np.float64)

    def request(self, pod: Pod) -> Floats:
        return self.requests[pod.spec]

    def allowed(self, pods: Sequence[Pod]) -> dict[Spec, Mask]:
        """The groups whose new node would take each pod, beside the running ones, and that may still grow."""
        found = {pod.spec: (self.room >= self.request(pod)).all(axis=1) & (self.can_add > 0) for pod in pods}
        if self._is_constrained:
            constrained = {pod.spec: pod for pod in pods}
            cluster = self.cluster
            filters = [plugin for plugin in self.profile.filters if not plugin.gives_way]
            for number, group in enumerate(self.groups):
                with cluster.transaction():
                    cluster.put_node(group.new_node("template"))
                    for spec, pod in constrained.items():
                        found[spec][number] &= filter_nodes(
                            filters, pod, cluster, cluster.named(["template"])
                        ).feasible.any()
        return found

    def free(self) -> Floats:
        """A row for each running node, in order of launch."""
        return self.resources.free(self.cluster)[[self.cluster.row_of[name] for name in self.group_of]]

    def left_over(self, pods: Iterable[Pod], free: Floats) -> list[Pod]:
        """Those that find no room by first fit, largest first. The others' room is taken off `free`."""
        left = []
        for _, alike in itertools.groupby(largest_first(pods), key=lambda pod: pod.spec):
            run = list(alike)
            left += run[int(first_fit(free, self.request(run[0]), len(run)).sum()) :]
        return left

    def _schedule(self, pod: Pod) -> bool:
        return self.place(pod, decide(self.profile, pod, self.cluster).node)

    def _schedule_on(self, pod: Pod, node: str) -> bool:
        """With one node to choose from, the scores need not run."""
        verdict = filter_nodes(self.profile.filters, pod, self.cluster, self.cluster.named([node]))
        return bool(verdict.feasible.any()) and self.place(pod, self.cluster.nodes[node])
