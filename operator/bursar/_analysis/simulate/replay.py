"""One trace under one policy. Every placement comes from `decide`, as in the operator."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass

from bursar._analysis.simulate.bill import Bill
from bursar._analysis.simulate.fleets import Autoscaler, Fleet, Meter
from bursar._analysis.simulate.trace import Arrival, Trace
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve
from bursar.framework import Cluster, Node, Pod, Unschedulable


@dataclass(frozen=True)
class Outcome:
    policy: str
    bill: Bill
    placements: list[tuple[str, str | None]]
    """Each pod's name and its node, in order of arrival."""
    evictions: int | None = None
    """None when the rebalancer was off."""

    @property
    def unplaced(self) -> int:
        return sum(node is None for _, node in self.placements)


class Replay:
    """To be run once, with a Profile of its own, since plugins may keep books."""

    def __init__(self, trace: Trace, profile: Profile, fleet: Fleet) -> None:
        self.trace, self.profile = trace, profile
        self.now = trace.start
        self.cluster = Cluster()
        self.cluster.clock = lambda: self.now
        self._meter = Meter()
        self._departures: list[tuple[float, str]] = []
        self._autoscaler = Autoscaler(trace.nodes, self.cluster, profile) if fleet is Fleet.AUTOSCALED else None
        if self._autoscaler is None:
            for node in trace.nodes:
                self.cluster.put_node(node)

    def run(self, progress: Callable[[], object] = lambda: None) -> Outcome:
        """`progress` is called once for each pod."""
        placements = []
        for arrival in sorted(self.trace.arrivals, key=lambda each: (each.start, each.pod.name)):
            self.advance(arrival.start)
            placements.append((arrival.pod.name, self.arrive(arrival)))
            progress()
        self.advance(self.trace.end)
        return Outcome(
            self.profile.name, Bill(self._meter.runs_until(self.now), self.trace.start, self.now), placements
        )

    @property
    def next_departure(self) -> float:
        return self._departures[0][0] if self._departures else math.inf

    def advance(self, now: float) -> None:
        """Pods that end by then leave, and nodes that have been idle for long enough stop."""
        while self.next_departure <= now:
            self.now, uid = heapq.heappop(self._departures)
            self.remove(self.cluster.pods[uid])
        self.now = now
        for node in self._meter.stop_idle(now):
            if self._autoscaler:
                self._autoscaler.stop(node)

    def arrive(self, arrival: Arrival) -> str | None:
        """The name of the node that took the pod, if any did."""
        node = decide(self.profile, arrival.pod, self.cluster).node or self._scale_up(arrival.pod)
        if node is None or not self.place(arrival.pod, node):
            return None
        heapq.heappush(self._departures, (arrival.end, arrival.pod.uid))
        return node.name

    def place(self, pod: Pod, node: Node) -> bool:
        try:
            reserve(self.profile, pod, node, self.cluster)
        except Unschedulable:
            return False
        self._meter.occupy(node, self.now)
        return True

    def remove(self, pod: Pod) -> None:
        self.cluster.drop_pod(pod.uid)
        if not self.cluster.pods_on(pod.node):
            self._meter.vacate(pod.node, self.now)

    def _scale_up(self, pod: Pod) -> Node | None:
        started = self._autoscaler.start_for(pod) if self._autoscaler else None
        if started is None:
            return None
        # The new node is paid for even if the policy then refuses it.
        self._meter.occupy(started, self.now)
        self._meter.vacate(started.name, self.now)
        return decide(self.profile, pod, self.cluster).node
