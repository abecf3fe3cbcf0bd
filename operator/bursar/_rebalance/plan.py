"""What a rebalance would do."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bursar.framework import Pod


class Move(NamedTuple):
    pod: Pod
    """As it was before the move."""
    to: str


class Step(NamedTuple):
    """The emptying of one node."""

    node: str
    price: float
    saving: float
    """By the hour: the node's price, less that of the empty nodes that its pods bring into use."""
    moves: list[Move]


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """Why each of the other nodes that have pods is not emptied."""
    limited: bool = False
    """Whether a higher limit on moves might empty more."""
    once_handed_over: "Plan | None" = None
    """For a plan with no steps: what it would be if bursar scheduled kube-scheduler's pods."""

    @property
    def saving(self) -> float:
        return sum(step.saving for step in self.steps)

    @property
    def moves(self) -> int:
        return sum(len(step.moves) for step in self.steps)

    def as_json(self) -> dict[str, Any]:
        more = self.once_handed_over
        return {
            **(
                {"onceHandedOver": {"saving": round(more.saving, 6), "moves": more.moves, "nodes": len(more.steps)}}
                if more
                else {}
            ),
            "saving": round(self.saving, 6),
            "moves": self.moves,
            "limited": self.limited,
            "nodes": [
                {
                    "name": step.node,
                    "price": step.price,
                    "saving": round(step.saving, 6),
                    "moves": [{"pod": move.pod.key, "to": move.to} for move in step.moves],
                }
                for step in self.steps
            ],
            "kept": [{"name": name, "reason": reason} for name, reason in sorted(self.kept.items())],
        }
