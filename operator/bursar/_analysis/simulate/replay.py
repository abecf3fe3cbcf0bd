"""One trace under one policy. Every placement comes from `decide`, as in the operator."""

import abc
import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bursar._analysis.simulate.bill import RunningBill
from bursar._analysis.simulate.meter import Action, Meter
from bursar._analysis.simulate.trace import Trace
from bursar._analysis.simulate.workloads import Controllers
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve
from bursar._pricing.terms import put_terms
from bursar.framework import Cluster, Node, Pod, Unschedulable


@dataclass(frozen=True)
class Outcome:
    policy: str
    bill: RunningBill
    placements: list[tuple[str, str | None]]
    """Each pod's name and its first node, in order of arrival."""
    actions: Sequence[Action]
    lost: int
    """Pods that were evicted, and then fitted nowhere."""
    interrupted: int = 0
    """Pods whose spot node the cloud took back. They are not counted in `evictions`."""
    outages: Sequence[int] = ()
    """For each service that an interruption left with no replica: for how many seconds in all."""

    @property
    def longest_outage(self) -> int:
        return max(self.outages, default=0)

    @property
    def unplaced(self) -> int:
        return sum(node is None for _, node in self.placements) + self.lost

    @property
    def evictions(self) -> int:
        return sum(each.action == "evict" for each in self.actions) - self.interrupted

    @property
    def launches(self) -> int:
        return sum(each.action == "launch" for each in self.actions)


class Replay(abc.ABC):
    """To be run once, with a Profile of its own, since plugins may hold state. A subclass starts and stops nodes."""

    def __init__(self, trace: Trace, profile: Profile) -> None:
        self.trace = trace
        self.profile = profile
        self.now = trace.start
        self.cluster = Cluster()
        self.cluster.clock = lambda: self.now
        put_terms(self.cluster, trace.pricing)
        self.meter = Meter()
        self._controllers = Controllers(self.cluster)
        self._departures: list[tuple[float, str, Pod]] = []
        self._lost: set[str] = set()

    def run(self, progress: Callable[[], object] = lambda: None) -> Outcome:
        """`progress` is called once for each pod."""
        placements = []
        arrivals = sorted(self.trace.arrivals, key=lambda each: (each.start, each.pod.name))
        for start, group in itertools.groupby(arrivals, key=lambda each: each.start):
            batch = list(group)
            self.run_until(start)
            self._controllers.scale((each.pod for each in batch), 1)
            for pod, _, end in batch:
                heapq.heappush(self._departures, (end, pod.uid, pod))
            self.arrive([each.pod for each in batch])
            for pod, _, _ in batch:
                placed = self.cluster.pods.get(pod.uid)
                placements.append((pod.name, placed.node if placed else None))
                progress()
        self.run_until(self.trace.end)
        bill = RunningBill.of(self.meter.runs_until(self.now), self.trace.start, self.now, self.trace.pricing)
        return Outcome(self.profile.name, bill, placements, self.meter.actions, len(self._lost))

    def run_until(self, now: float) -> None:
        self.advance(now)

    @abc.abstractmethod
    def arrive(self, pods: list[Pod]) -> None:
        """Places those that can be placed."""

    @abc.abstractmethod
    def advance(self, now: float) -> None:
        """Does all that is due before the pods of that moment arrive."""

    @property
    def next_departure(self) -> float:
        return self._departures[0][0] if self._departures else math.inf

    def leave(self, now: float) -> None:
        """The pods that end by then leave."""
        ended = []
        while self.next_departure <= now:
            self.now, uid, pod = heapq.heappop(self._departures)
            self.cluster.drop_pod(uid)
            ended.append(pod)
        self._controllers.scale(ended, -1)
        self.now = now

    def place(self, pod: Pod, node: Node | None) -> bool:
        if node is None:
            return False
        try:
            reserve(self.profile, pod, node, self.cluster)
        except Unschedulable:
            return False
        self.occupied(node)
        self.meter.actions.append(Action(self.now, "bind", node.name, pod=pod.name))
        self._lost.discard(pod.uid)
        return True

    @abc.abstractmethod
    def occupied(self, node: Node) -> None:
        """A pod has just come to it."""

    def evict(self, pod: Pod) -> None:
        """The pod counts as lost until it is placed again."""
        self.cluster.drop_pod(pod.uid)
        self.meter.actions.append(Action(self.now, "evict", pod.node, pod=pod.name))
        self._lost.add(pod.uid)
