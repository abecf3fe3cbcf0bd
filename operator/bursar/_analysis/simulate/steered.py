"""The two autoscalers with bursar in charge: it chooses what is bought, and replaces nodes."""

import dataclasses
import math

from bursar._analysis.simulate.cluster_autoscaler import ClusterAutoscalerReplay, Estimate
from bursar._analysis.simulate.karpenter import KarpenterReplay
from bursar._analysis.simulate.scaling import TICK_SECONDS, ScalingReplay
from bursar._analysis.simulate.trace import Trace
from bursar._api.base import seconds
from bursar._api.rebalance import Rebalance
from bursar._consolidation.old_replacement.history import History
from bursar._consolidation.old_replacement.plan import Limits, MoveRules
from bursar._consolidation.old_replacement.planner import plan_replacement
from bursar._engine.profile import Profile
from bursar._nodegroups.buying import Option, rank
from bursar._nodegroups.growth import Growth
from bursar.framework import Pod

_INTERVAL = "5m"
# By then the planner's view of a cluster in which nothing happens has stopped changing.
_SETTLED_SECONDS = 3 * 3600


class _Replacer:
    """Carries out the planner's steps at once, since a replay's nodes are usable as soon as they are launched."""

    def __init__(self, replay: ScalingReplay) -> None:
        settings = replay.profile.spec.rebalance or Rebalance(interval=_INTERVAL)
        self._replay, self._interval, self._due = replay, seconds(settings.interval), replay.now
        self._limits = Limits(settings.max_moves, settings.min_saving)
        names = {each.pod.spec.scheduler_name for each in replay.trace.arrivals}
        self._rules = MoveRules(dict.fromkeys(names, replay.profile))
        self._numbers = {group.name: number for number, group in enumerate(replay.groups)}
        self._revision, self._changed_at = (0, 0), -math.inf
        self.history = History()

    def tick(self) -> bool:
        """False once there is no use in trying again until a pod comes or goes."""
        replay = self._replay
        if (revision := (len(replay.cluster.pods), len(replay.meter.actions))) != self._revision:
            self._revision, self._changed_at = revision, replay.now
        if replay.now >= self._due:
            self._due = replay.now + self._interval
            self._replace()
        return replay.now - self._changed_at < _SETTLED_SECONDS + self._interval

    def _replace(self) -> None:
        replay, cluster = self._replay, self._replay.cluster
        candidates = {name: list(cluster.pods_on(name)) for name in cluster.nodes}
        steps = plan_replacement(cluster, replay.running_groups(), candidates, self._rules, self._limits, self.history)
        names: dict[str, str] = {}
        for step in steps:
            names |= {each.name: replay.launch(self._numbers[each.group.name]).name for each in step.launches}
            for pod, _ in step.moves:
                replay.evict(pod)
            replay.place_again((pod for pod, _ in step.moves), {pod.uid: names.get(to, to) for pod, to in step.moves})


class SteeredClusterAutoscaler(ClusterAutoscalerReplay):
    def __init__(self, trace: Trace, profile: Profile) -> None:
        super().__init__(trace, profile)
        self._replacer = _Replacer(self)
        self._growth = Growth()

    def expand(self, estimates: list[Estimate]) -> Estimate:
        groups = self.running_groups()
        options = [Option(groups[each.group], len(each.nodes), each.pods) for each in estimates]
        best = rank(options, self.cluster, groups, self._growth)[0].option
        return next(each for each, option in zip(estimates, options, strict=True) if option.group is best.group)

    def evict(self, pod: Pod) -> None:
        super().evict(pod)
        self._replacer.history.note_evictions(1)

    def tick(self) -> bool:
        return self._replacer.tick() | super().tick()


class SteeredKarpenter(KarpenterReplay):
    consolidates = False

    def __init__(self, trace: Trace, profile: Profile) -> None:
        super().__init__(trace, profile)
        self.groups = [dataclasses.replace(group, linger_seconds=TICK_SECONDS) for group in self.groups]
        self._replacer = _Replacer(self)

    def evict(self, pod: Pod) -> None:
        super().evict(pod)
        self._replacer.history.note_evictions(1)

    def tick(self) -> bool:
        return self._replacer.tick() | super().tick()
