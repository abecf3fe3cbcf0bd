"""What a rebalance would do."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bursar._consolidation.old_replacement.plan import Launch, Move
from bursar._pricing.money import HOURS_IN_A_MONTH


class Step(NamedTuple):
    """The emptying of one node."""

    node: str
    price: float
    saving: float
    """By the hour: the node's price, less that of the empty nodes that its pods bring into use."""
    moves: list[Move]


class Swap(NamedTuple):
    """Nodes that are emptied together, once the new ones are Ready. There may be no new one."""

    launches: list[Launch]
    steps: list[Step]
    overlap: float
    """Paid once, while the new nodes boot and the old ones wait for removal."""

    @property
    def saving(self) -> float:
        return sum(step.saving for step in self.steps)

    @property
    def first_month(self) -> float:
        return self.saving * HOURS_IN_A_MONTH - self.overlap

    def as_json(self) -> dict[str, Any]:
        return {
            "launch": [{"name": name, "group": group.name, "price": group.price} for name, group in self.launches],
            "empty": [step.node for step in self.steps],
            "moves": sum(len(step.moves) for step in self.steps),
            "saving": round(self.saving, 6),
            "overlap": round(self.overlap, 6),
            "savingInFirstMonth": round(self.first_month, 2),
        }


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """Why each of the other nodes that have pods is not emptied."""
    limited: bool = False
    """Whether a higher limit on moves might empty more."""
    swaps: list[Swap] = field(default_factory=list)
    """With replacement on: the same steps, grouped with the launches that they wait for."""
    notes: list[str] = field(default_factory=list)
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
            "replacements": [swap.as_json() for swap in self.swaps],
            "notes": self.notes,
            "kept": [{"name": name, "reason": reason} for name, reason in sorted(self.kept.items())],
        }
