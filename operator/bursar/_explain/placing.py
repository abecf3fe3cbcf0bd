"""Placing pods one after another, with the calls that the operator makes, on a cluster that is only in memory."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from bursar._engine.decision import Decision, decide
from bursar._engine.filtering import PluginError
from bursar._engine.preemption import find_preemption
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve, unreserve
from bursar._explain.ranking import Ranking, rank
from bursar._snapshot.shares import Shares
from bursar._snapshot.state import State
from bursar.framework import Node, Pod, Unschedulable, Wait


@dataclass
class Explanation:
    pod: Pod
    policy: str
    chosen: Node | None = None
    message: str = ""
    """Why there is no node."""
    victims: list[Pod] = field(default_factory=list)
    ranking: Ranking | None = None
    running_on: str = ""
    notes: list[str] = field(default_factory=list)
    share: float = math.nan
    """What the room that it takes costs by the hour."""
    node_was_empty: bool = False
    """Whether the node held nothing but daemons before any of these pods came."""


class Placer:
    """With `most_nodes`, a ranking is that short, and is made only for the first of a workload's pods to fare alike."""

    def __init__(self, state: State, *, most_nodes: int | None = None) -> None:
        self._state, self._cluster, self._most_nodes = state, state.cluster, most_nodes
        self._shares = Shares(state.cluster)
        self._in_use = {pod.node for pod in state.cluster.pods.values() if not pod.is_daemon}
        self._ranked: set[object] = set()
        self._waiting: list[tuple[Explanation, Profile, Pod, str, Wait]] = []

    def place_all(self, pods: Iterable[Pod]) -> list[Explanation]:
        """Higher priorities go first, as in the operator's queue. The results are in the order given."""
        pods = list(pods)
        by_uid = {pod.uid: self._explain(pod) for pod in sorted(pods, key=lambda pod: -pod.priority)}
        self._end_waits()
        return [by_uid[pod.uid] for pod in pods]

    def _explain(self, pod: Pod) -> Explanation:
        policies = self._state.policies
        profile = policies.by_scheduler_name.get(pod.spec.scheduler_name, policies.default)
        if policies.tried and profile not in policies.tried:
            profile = policies.default
        result = Explanation(pod, profile.name, notes=_caveats(pod, profile))
        running = self._cluster.pods.get(pod.uid) is pod
        if running:
            result.running_on = pod.node
            self._cluster.drop_pod(pod.uid)
        try:
            self._place(dataclasses.replace(pod, node="", nominated_node="") if running else pod, profile, result)
        except (Unschedulable, PluginError) as refusal:
            result.message = str(refusal)
        if running:  # It stays where it is, and the next pod must find it there.
            self._cluster.put_pod(pod)
        return result

    def _place(self, pod: Pod, profile: Profile, result: Explanation) -> None:
        cluster = self._cluster
        decision = decide(profile, pod, cluster)
        fate = (pod.owner if pod.uid.startswith("new/") and pod.owner else pod.uid, decision.node is None)
        if self._most_nodes is None or fate not in self._ranked:
            self._ranked.add(fate)
            result.ranking = rank(decision, profile, cluster, self._most_nodes)
        if pod.spec.gated:
            raise Unschedulable("it has scheduling gates, and is not tried until they are removed")
        node = decision.node or self._preempt(decision, profile, result)
        if node.name == pod.nominated_node:
            result.notes.append(f"it is nominated for {node.name}, and takes that whatever the scores")
        self._permit(reserve(profile, pod, node, cluster), node, profile, result)
        result.chosen, result.node_was_empty = node, node.name not in self._in_use
        result.share = node.price * self._shares.of(pod.requests, cluster.row_of[node.name])

    def _preempt(self, decision: Decision, profile: Profile, result: Explanation) -> Node:
        pod, cluster = decision.pod, self._cluster
        found = find_preemption(profile, pod, cluster, decision.verdict)
        if found.best is None:
            if decision.retry_in is not None:
                result.notes.append(f"bursar's own filters give way in {math.ceil(decision.retry_in)} s")
            raise Unschedulable(f"{decision.verdict.message()} {found.message}".strip())
        result.victims = list(found.best.victims)
        if found.best.violations:
            result.notes.append(f"{found.best.violations} of the victims go against a PodDisruptionBudget")
        for victim in () if result.running_on else result.victims:
            cluster.drop_pod(victim.uid)
        return cluster.nodes[found.best.node]

    def _permit(self, placed: Pod, node: Node, profile: Profile, result: Explanation) -> None:
        waits = []
        for plugin in profile.permits:
            try:
                if wait := plugin.permit(placed, node, self._cluster):
                    waits.append((result, profile, placed, plugin.name, wait))
            except Exception as error:
                unreserve(profile, placed, self._cluster)
                if isinstance(error, Unschedulable):
                    raise
                raise PluginError(plugin, error) from error
        self._waiting += waits

    def _end_waits(self) -> None:
        """No more pods will come, so a pod that would still be waiting at its timeout is not bound."""
        for result, _, _, plugin, wait in self._waiting:
            try:
                if not wait.until(wait.timeout):
                    raise Unschedulable(f"it fits, but {plugin} would hold it at permit until that timed out")
            except Unschedulable as refusal:
                result.chosen, result.victims, result.message = None, [], str(refusal)


def _caveats(pod: Pod, profile: Profile) -> list[str]:
    notes = []
    if pod.spec.scheduler_name != profile.scheduler_name:
        notes.append(f"its schedulerName is {pod.spec.scheduler_name}; this is as if it were {profile.scheduler_name}")
    if count := len(profile.spec.extenders):
        notes.append(f"the policy's {count} extender(s) were not consulted, and may refuse or prefer other nodes")
    return notes
