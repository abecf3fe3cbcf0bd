"""What happens to nodes and pods in a replay, and the bill that follows from it."""

from typing import Literal, NamedTuple

from bursar._analysis.simulate.bill import Run
from bursar.framework import Node


class Action(NamedTuple):
    time: float
    action: Literal["launch", "remove", "bind", "evict"]
    node: str
    group: str = ""
    pod: str = ""


class Meter:
    """Times must not go backwards."""

    def __init__(self, boot_seconds: float = 0) -> None:
        self.actions: list[Action] = []
        self.running: dict[str, Run] = {}
        self._stopped: list[Run] = []
        self._boot_seconds = boot_seconds

    def launch(self, node: Node, group: str, now: float) -> None:
        self.running[node.name] = Run(node.name, node.price, now - self._boot_seconds, now)
        self.actions.append(Action(now, "launch", node.name, group))

    def remove(self, node: str, now: float) -> None:
        self._stopped.append(self.running.pop(node)._replace(stop=now))
        self.actions.append(Action(now, "remove", node))

    def runs_until(self, end: float) -> list[Run]:
        return [*self._stopped, *(run._replace(stop=end) for run in self.running.values())]
