"""The results as Markdown."""

import statistics

from benchmarks.markdown import table
from benchmarks.speed.arena import BURSAR, PEER

# The counts follow those of workloads.py and devices.py.
_RATES = {
    "plain": "{pods:,} plain pods",
    "varied": "{pods:,} pods, each with its own requests and labels",
    "zone-spread": "zone spread, {nodes:,} more bound",
    "anti-affinity": "hostname anti-affinity, {nodes:,} more bound",
    "preferred-affinity": "preferred affinity, {nodes:,} more bound",
    "blocked": "{pods:,} that fit behind {pods:,} that never will, 10 node changes a second",
    "preemption": "{pods:,} that must each preempt",
    "devices": "{pods:,} with a claim each, on {device_nodes:,} nodes of 8 devices",
}
_OTHERS = {
    ("latency", "p50_ms"): "creation to bind at 50 pods/s, median, ms",
    ("latency", "p99_ms"): "the same, 99th percentile, ms",
    ("memory", "peak_mib"): "peak MiB with {running:,} bound pods of realistic size",
    ("memory", "startup_seconds"): "launch to first bind with those pods, s",
    ("idle", "cpu_percent"): "% of a core when idle, with each node reporting every 5 minutes",
    ("idle", "nodes_written"): "nodes written at a start that changes no price",
}
_RATE_FIGURES = {"pods_per_second": "binds/s", "cpu_ms_per_pod": "CPU ms a pod"}
_CUT_SHORT = "*"


def markdown(results: dict) -> str:
    """The tables of docs/measurements.md."""
    method, workloads = results["method"], results["workloads"]
    nodes, peer = method["nodes"], f"{PEER} {method['peer'].removeprefix('v')}"
    tables = []
    if rates := [_rate_row(name, workloads[name], nodes) for name in _RATES if name in workloads]:
        speeds = ["binds/s", "ratio", "pods/s with Events written", "ratio to the API server's own binds/s"]
        costs = ["CPU ms a pod", "the servers' CPU ms a bind", "peak MiB"]
        header = [f"on {nodes:,} nodes, bursar / {peer}", "turns", *speeds, *costs]
        tables.append(table(header, rates))
    others = [
        [label, _turns(workloads[name]), _pair(workloads[name], figure), _ratio(workloads[name], figure)]
        for name, figure, label in _others(results)
    ]
    if others:
        tables.append(table([f"on {nodes:,} nodes; less is better", "turns", f"bursar / {peer}", "ratio"], others))
    return "\n".join(tables)


def beside_checkouts(results: dict) -> str:
    workloads = results["workloads"]
    rates = [(name, *figure) for name in _RATES if name in workloads for figure in _RATE_FIGURES.items()]
    rows = [
        [name, label, checkout, _pair(workloads[name], figure, checkout), _ratio(workloads[name], figure, checkout)]
        for name, figure, label in (*rates, *_others(results))
        for checkout in sorted(workloads[name]["turns"].keys() - {BURSAR, PEER})
    ]
    return table(["workload", "figure", "checkout", "this one / that one", "ratio"], rows) if rows else ""


def _others(results: dict) -> list[tuple[str, str, str]]:
    """The workload, key and label of each measured figure that is no rate."""
    running = results["method"]["nodes"] * 10
    return [
        (name, figure, label.format(running=running))
        for (name, figure), label in _OTHERS.items()
        if name in results["workloads"]
    ]


def _rate_row(name: str, result: dict, nodes: int) -> list[object]:
    ours, limit = _median(result, BURSAR, "pods_per_second"), result["api_server_limit"]
    return [
        _RATES[name].format(pods=result["pods"], nodes=nodes, device_nodes=result["pods"] // 8),
        _turns(result),
        _pair(result, "pods_per_second"),
        _ratio(result, "pods_per_second"),
        _pair(result, "with_events_per_second"),
        "-" if ours is None else f"{ours / limit:.2f} of {_number(limit)}",
        _pair(result, "cpu_ms_per_pod"),
        _pair(result, "servers_ms_per_bind"),
        _pair(result, "peak_mib"),
    ]


def _turns(result: dict) -> int:
    return max(map(len, result["turns"].values()))


def _median(result: dict, scheduler: str, figure: str) -> float | None:
    values = [turn[figure] for turn in result["turns"].get(scheduler, ()) if figure in turn]
    return statistics.median(values) if values else None


def _was_cut_short(result: dict, scheduler: str, figure: str) -> bool:
    turns = result["turns"].get(scheduler, ())
    if figure == "pods_per_second":
        return any(turn["bound"] < result["pods"] for turn in turns)
    return figure == "with_events_per_second" and any(
        min(turn["events"], turn["bound"]) < result["pods"] for turn in turns
    )


def _pair(result: dict, figure: str, peer: str = PEER) -> str:
    return " / ".join(_cell(result, scheduler, figure) for scheduler in (BURSAR, peer))


def _cell(result: dict, scheduler: str, figure: str) -> str:
    value = _median(result, scheduler, figure)
    mark = _CUT_SHORT if _was_cut_short(result, scheduler, figure) else ""
    return "-" if value is None else _number(value) + mark


def _ratio(result: dict, figure: str, peer: str = PEER) -> str:
    ours, theirs = _median(result, BURSAR, figure), _median(result, peer, figure)
    return f"{ours / theirs:.2f}" if ours is not None and theirs else "-"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"
