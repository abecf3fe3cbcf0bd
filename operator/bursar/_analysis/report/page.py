"""The report as a page that needs no network."""

import base64
import hashlib
from collections import Counter
from decimal import Decimal
from importlib import resources

import jinja2

from bursar._analysis.report import charts
from bursar._analysis.report.data import ClusterReport
from bursar._analysis.report.ledger import Ledger, apportion, rounded, shortened
from bursar._analysis.report.savings import counted
from bursar._analysis.simulate.comparison import Comparison
from bursar._cluster.types import Json
from bursar._files.terminal import without_controls
from bursar._pricing.money import HOURS_IN_A_MONTH
from bursar._sizing.output import size_text


def as_html(report: ClusterReport | None, comparison: Comparison | None, currency: str) -> str:
    def money(amount: float | Decimal, decimals: int = 2) -> str:
        return f"{'-' * (amount < 0)}{currency}{' ' * currency.isalpha()}{abs(amount):,.{decimals}f}"

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"money": money, "count": "{:,}".format, "counted": counted, "percent": "{:.0%}".format}
    environment.globals |= {
        "share": _share,
        "shortened": shortened,
        "rounded": rounded,
        "size_text": size_text,
        "apportion": apportion,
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
            "node_map": charts.node_map(costs),
            "node_lines": sorted(zip(costs.nodes, ledger.nodes, strict=True), key=lambda each: -each[0].idle),
            "sources": Counter(node.source for node in costs.nodes).most_common(),
            "savings": report.savings,
            "headline": report.savings.headline,
        }
    if comparison:
        values |= {"chart": charts.bill_chart(comparison), "WIDTH": charts.WIDTH, "HEIGHT": charts.HEIGHT}
    return environment.get_template("page.html").render(values)


def _share(part: float | Decimal, whole: float | Decimal) -> float:
    return float(part) / float(whole) if whole else 0.0


def _printable(value: object) -> object:
    """What the templates themselves made is a subclass of str, and keeps its line breaks."""
    return without_controls(value) if type(value) is str else value
