"""A snapshot's pods, packed afresh under each policy: what the cluster would then cost by the hour."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.policies import BASELINES, baseline
from bursar._analysis.snapshot.packing import pack
from bursar._engine.profile import Profile
from bursar.framework import Cluster, Node


@dataclass(frozen=True)
class Layout:
    """One way to place the pods."""

    name: str
    bill: float
    """By the hour, for the nodes that have a known price."""
    nodes: int
    placements: dict[str, str | None] = field(default_factory=dict)
    kept: int = 0
    """Pods that found no other place, and stayed."""
    evictions: int | None = None

    @classmethod
    def of(cls, name: str, cluster: Cluster, freed: Iterable[Node] = (), **details: Any) -> "Layout":
        off = {node.name for node in freed}
        prices = [node.price for node in cluster.nodes.values() if node.name not in off]
        return cls(name, math.fsum(price for price in prices if not math.isnan(price)), len(prices), **details)

    @property
    def unplaced(self) -> int:
        return sum(node is None for node in self.placements.values())


@dataclass(frozen=True)
class Layouts:
    fleet: Fleet
    pods: int
    now: Layout
    baselines: list[Layout]
    policies: list[Layout]
    rebalanced: Layout | None = None
    """The cluster as it is, after a rebalance."""

    def saving(self, layout: Layout) -> float | None:
        """The share of today's bill. Leaving pods unplaced is no saving."""
        return None if layout.unplaced or not self.now.bill else 1 - layout.bill / self.now.bill

    def as_json(self) -> dict[str, Any]:
        return {
            "fleet": self.fleet.value,
            "nodes": self.now.nodes,
            "pods": self.pods,
            "now": self._entry(self.now),
            "policies": list(map(self._entry, self.policies)),
            "baselines": list(map(self._entry, self.baselines)),
            **({"rebalance": self._entry(self.rebalanced)} if self.rebalanced else {}),
        }

    def _entry(self, layout: Layout) -> dict[str, Any]:
        saving = self.saving(layout)
        return {
            "name": layout.name,
            "bill": round(layout.bill, 6),
            "nodes": layout.nodes,
            "unplaced": layout.unplaced,
            "kept": layout.kept,
            "savingPercent": {"now": None if saving is None else round(100 * saving, 2)},
            **({} if layout.evictions is None else {"evictions": layout.evictions}),
        }


def pack_afresh(
    cluster: Cluster, fleet: Fleet, profiles: Sequence[Profile], progress: Callable[[], object] = lambda: None
) -> Layouts:
    """`progress` is called once for each of the profiles and each of the BASELINES."""

    def packed(profile: Profile) -> Layout:
        packing = pack(cluster, profile, standby=fleet is Fleet.STANDBY)
        progress()
        return Layout.of(profile.name, cluster, packing.freed, placements=packing.placements, kept=packing.kept)

    baselines = [packed(baseline(strategy)) for strategy in BASELINES]
    pods = len(cluster.pods) - len(cluster.nominees)
    return Layouts(fleet, pods, Layout.of("as it is", cluster), baselines, list(map(packed, profiles)))
