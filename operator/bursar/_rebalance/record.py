"""Tells people what a run has done: in lines of text, in Events and in metrics."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from prometheus_client import Counter

from bursar._api.memory import Memory
from bursar._cluster.blockers import Blocker, Cause
from bursar._consolidation.plan import Command, Plan
from bursar._kube.outbox import Outbox
from bursar._kube.resources import NODES, PODS
from bursar.framework import Pod

_MOVES = Counter("bursar_rebalance_moves", "Pods that a rebalance has evicted.")
_FAILURES = Counter("bursar_rebalance_failures", "Moves and launches that a rebalance has given up.")
_LAUNCHES = Counter("bursar_rebalance_launches", "New nodes that a rebalance has asked for and seen Ready.")
_NODES = Counter("bursar_rebalance_nodes_emptied", "Nodes that a rebalance has emptied.")


@dataclass
class Record:
    outbox: Outbox
    say: Callable[[str], object]
    remember: Callable[[Memory], Awaitable[object]] | None = None
    """Stores the memory whenever the run has changed it."""
    memory: Memory = field(default_factory=Memory)
    """That of the run's settings, with what the run has learnt."""
    done: Plan = field(default_factory=Plan)
    """What was really done, with the real names of nodes. `kept` has the nodes that were given up."""
    evictions: int = 0
    failures: list[str] = field(default_factory=list)

    def evicted(self, pod: Pod, to: str, why: str) -> None:
        self.evictions += 1
        _MOVES.inc()
        self._event(pod, "Rebalanced", f"Evicted from {pod.node} to move to {to}: {why}")

    def completed(self, command: Command) -> None:
        self.done.commands.append(command)
        if command.repairs:
            self.say(f"Mended {command.repairs}")
        for node in command.emptied:
            _NODES.inc()
            self.say(f"Emptied {node.name}")
            moves = sum(move.pod.node == node.name for move in command.moves)
            note = f"Emptied with {moves} move(s); an autoscaler may remove it, to save {node.price:.4g} an hour"
            self.outbox.event(NODES, "", node.name, node.uid, reason="Emptied", action="Rebalancing", note=note)

    def launched(self, node: str, group: str) -> None:
        _LAUNCHES.inc()
        self.say(f"Launched {node} from {group}")

    def left(self, node: str, reason: str) -> None:
        self.done.kept[node] = Blocker(Cause.GIVEN_UP, reason)
        self.say(f"Leaving {node}: {reason}")

    def failed(self, problem: str, pod: Pod | None = None) -> None:
        self.failures.append(problem)
        _FAILURES.inc()
        if pod:
            self._event(pod, "RebalanceFailed", problem, warning=True)

    def _event(self, pod: Pod, reason: str, note: str, *, warning: bool = False) -> None:
        self.outbox.event(
            PODS, pod.namespace, pod.name, pod.uid, reason=reason, action="Rebalancing", note=note, warning=warning
        )
