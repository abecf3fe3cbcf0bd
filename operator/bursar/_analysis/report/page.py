"""The report as a page that needs no network, or as JSON."""

import base64
import datetime
import hashlib
import math
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from importlib import resources

import jinja2

from bursar._analysis.report import charts
from bursar._analysis.report.costs import Costs, NodeCost, Part
from bursar._analysis.report.ledger import Ledger, rounded, shortened
from bursar._analysis.report.savings import Saving, counted, savings
from bursar._analysis.simulate.comparison import Comparison
from bursar._analysis.snapshot.state import State
from bursar._capacity.prices.money import HOURS_IN_A_MONTH
from bursar._cluster.types import Json


@dataclass(frozen=True)
class ClusterReport:
    state: State
    costs: Costs
    savings: list[Saving]

    @classmethod
    def of(cls, state: State) -> "ClusterReport":
        return cls(state, Costs.of(state.cluster), savings(state))

    @property
    def taken(self) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(int(self.state.snapshot.taken), datetime.UTC)


def as_html(report: ClusterReport | None, comparison: Comparison | None, currency: str) -> str:
    def money(amount: float | Decimal, decimals: int = 2) -> str:
        return f"{'-' * (amount < 0)}{currency}{' ' * currency.isalpha()}{abs(amount):,.{decimals}f}"

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"money": money, "count": "{:,}".format, "counted": counted, "percent": "{:.0%}".format}
    environment.globals |= {
        "share": _share,
        "shortened": shortened,
        "rounded": rounded,
        "MONTH": HOURS_IN_A_MONTH,
        "currency": currency,
    }
    script = resources.files(__package__).joinpath("templates/search.js").read_text(encoding="utf-8")
    values: Json = {
        "report": report,
        "comparison": comparison,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    if report:
        costs, ledger = report.costs, Ledger(report.costs)
        values |= {
            "costs": costs,
            "ledger": ledger,
            "tiles": charts.tiles(costs),
            "node_lines": sorted(zip(costs.nodes, ledger.nodes, strict=True), key=lambda each: -each[0].idle),
            "sources": Counter(node.source for node in costs.nodes).most_common(),
            "best": max((each for each in report.savings if each.amount), key=lambda s: s.amount or 0, default=None),
        }
    if comparison:
        values |= {"chart": charts.bill_chart(comparison), "WIDTH": charts.WIDTH, "HEIGHT": charts.HEIGHT}
    return environment.get_template("page.html").render(values)


def _share(part: float | Decimal, whole: float | Decimal) -> float:
    return float(part) / float(whole) if whole else 0.0


def as_json(report: ClusterReport | None, comparison: Comparison | None) -> Json:
    """Amounts are by the hour, and not rounded."""
    figures: Json = {"trace": comparison.as_json()} if comparison else {}
    if report is None:
        return figures
    costs = report.costs
    return {
        "taken": report.state.snapshot.taken_text,
        "cost": costs.total,
        "idle": costs.idle,
        "estimated": report.state.estimated,
        "namespaces": [{"name": each.name, "pods": each.count, "cost": each.cost} for each in costs.namespaces],
        "nodeTypes": list(map(_type_as_json, costs.types)),
        "nodes": list(map(_node_as_json, (*costs.nodes, *costs.unpriced))),
        "savings": [{"name": each.name, "saving": each.amount, "nodesFreed": each.nodes} for each in report.savings],
        "notes": report.state.notes,
        **figures,
    }


def _type_as_json(part: Part) -> Json:
    return {"name": part.name, "nodes": part.count, "cost": part.cost, "idle": part.idle}


def _node_as_json(node: NodeCost) -> Json:
    price = None if math.isnan(node.price) else node.price
    return {"name": node.name, "type": node.type, "price": price, "pods": node.pods, "fill": node.fill}
