"""The report's figures, and their forms as JSON and CSV."""

import csv
import datetime
import io
import math
from dataclasses import dataclass

from bursar._analysis.report.actions import Action, best_actions
from bursar._analysis.report.baseline import Baseline
from bursar._analysis.report.costs import Costs, NodeCost, Part, grouping
from bursar._analysis.report.savings import Savings, find_savings
from bursar._analysis.snapshot.state import State
from bursar._cluster.types import Json
from bursar._files.cells import as_text
from bursar._pricing.money import HOURS_IN_A_MONTH, format_price

IDLE = "(idle)"


@dataclass(frozen=True)
class ClusterReport:
    state: State
    costs: Costs
    savings: Savings
    actions: list[Action]
    by: str
    breakdown: list[Part]
    baseline: Baseline | None

    @classmethod
    def of(
        cls, state: State, *, by: str = "workload", then: State | None = None, exact: bool = False
    ) -> "ClusterReport":
        costs, savings = Costs.of(state.cluster), find_savings(state, exact=exact)
        breakdown, baseline = costs.by(grouping(by, state.cluster)), Baseline.of(then, state, costs) if then else None
        return cls(state, costs, savings, best_actions(state, savings), by, breakdown, baseline)

    @property
    def taken(self) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(int(self.state.snapshot.taken), datetime.UTC)

    def as_json(self) -> Json:
        """Amounts are by the hour, and not rounded."""
        costs, savings, headline = self.costs, self.savings, self.savings.headline
        return {
            "taken": self.state.snapshot.taken_text,
            "cost": costs.total,
            "idle": costs.idle,
            "prepaid": math.fsum(node.price for node in costs.nodes if node.prepaid),
            "estimated": self.state.estimated,
            "headline": {
                "saving": headline.total,
                "packing": headline.packing,
                "otherTypes": headline.types.amount,
                "byAutoscaler": headline.anyway,
                "addedByBursar": headline.total - headline.anyway,
                "moreSpot": {
                    "saving": headline.spot.amount,
                    **dict(zip(("spotShareNow", "spotShareAfter"), headline.spot_share, strict=True)),
                },
                "sampled": savings.sampled and dict(zip(("nodes", "of"), savings.sampled, strict=True)),
            },
            "actions": [
                {"title": a.title, "why": a.why, "saving": a.amount, "commands": a.commands} for a in self.actions
            ],
            "namespaces": [{"name": each.name, "pods": each.count, "cost": each.cost} for each in costs.namespaces],
            "breakdown": {"by": self.by, "rows": list(map(_part_as_json, self.breakdown))},
            "nodeTypes": [{"name": t.name, "nodes": t.count, "cost": t.cost, "idle": t.idle} for t in costs.types],
            "nodes": list(map(_node_as_json, (*costs.nodes, *costs.unpriced, *costs.virtual))),
            "savings": [
                {"name": each.name, "saving": each.amount, "nodesFreed": each.nodes} for each in savings.options
            ],
            "notes": self.state.notes,
            **({"baseline": self.baseline.as_json()} if self.baseline else {}),
        }


def as_csv(state: State, by: str) -> str:
    """With its last row, for what is idle, it adds up to the cluster's cost."""
    costs, out = Costs.of(state.cluster), io.StringIO()
    writer = csv.writer(out)
    writer.writerow(
        [
            as_text(by.removeprefix("label:")),
            "pods",
            "requested_cpu",
            "requested_gib",
            "cost_per_hour",
            "cost_per_month",
        ]
    )
    for part in (*costs.by(grouping(by, state.cluster)), Part(IDLE, 0, costs.idle)):
        amounts = (part.cpu, part.memory, part.cost, part.cost * HOURS_IN_A_MONTH)
        writer.writerow([as_text(part.name), part.count, *map(format_price, amounts)])
    return out.getvalue()


def _part_as_json(part: Part) -> Json:
    return {
        "name": part.name,
        "pods": part.count,
        "cost": part.cost,
        "requestedCpu": part.cpu,
        "requestedGiB": part.memory,
    }


def _node_as_json(node: NodeCost) -> Json:
    price = None if math.isnan(node.price) else node.price
    return {
        "name": node.name,
        "type": node.type,
        "price": price,
        "pods": node.pods,
        "fill": node.fill,
        "prepaid": node.prepaid,
    }
