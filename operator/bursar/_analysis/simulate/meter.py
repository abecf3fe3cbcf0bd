"""What happens to nodes and pods in a replay, and the bill that follows from it."""

from typing import Literal, NamedTuple

from bursar._analysis.simulate.bill import Run
from bursar._nodegroups.groups import BOOT_SECONDS
from bursar.framework import Node


class Action(NamedTuple):
    time: float
    action: Literal["launch", "remove", "bind", "evict"]
    node: str
    group: str = ""
    pod: str = ""


class Meter:
    """Times must not go backwards."""

    def __init__(self) -> None:
        self.actions: list[Action] = []
        self._running: dict[str, Run] = {}
        self._stopped: list[Run] = []

    def launch(self, node: Node, group: str, now: float) -> None:
        self._running[node.name] = Run(node, now - BOOT_SECONDS, now)
        self.actions.append(Action(now, "launch", node.name, group))

    def remove(self, node: str, now: float) -> None:
        self._stopped.append(self._running.pop(node)._replace(stop=now))
        self.actions.append(Action(now, "remove", node))

    def runs_until(self, end: float) -> list[Run]:
        return [*self._stopped, *(run._replace(stop=end) for run in self._running.values())]
