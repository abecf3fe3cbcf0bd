"""The results as Markdown."""

import statistics

from benchmarks.speed.arena import BURSAR, PEER

_FIGURES = {
    "p50_ms": "median, creation to bind (ms)",
    "p99_ms": "99th percentile, creation to bind (ms)",
    "peak_mib": "peak memory (MiB)",
    "startup_seconds": "launch to first bind (s)",
    "cpu_percent": "CPU (% of a core)",
    "nodes_written": "nodes written at start",
}


def markdown(results: dict) -> str:
    method, workloads = results["method"], results["workloads"]
    lines = [
        f"{method['nodes']:,} nodes; the median of {method['rounds']} turn(s) of at most {method['seconds']:g} s;"
        f" {method['cores']} cores shared with etcd and kube-apiserver {method['kubernetes']}."
        " Pairs read bursar / kube-scheduler."
    ]
    rates = [_rate_row(name, result) for name, result in workloads.items() if "api_server_limit" in result]
    if rates:
        speeds = ["pods/s", "ratio", "pods/s until Events are written", "API server, binds/s"]
        lines += _table(["workload", *speeds, "CPU ms a pod", "peak MiB", "pods bound", "Events"], rates)
    others = [
        [name, label, _pair(result, figure), _ratio(result, figure)]
        for name, result in workloads.items()
        for figure, label in _FIGURES.items()
        if "api_server_limit" not in result and _median(result, BURSAR, figure) is not None
    ]
    if others:
        lines += _table(["workload", "figure (less is better)", "measured", "ratio"], others)
    return "\n".join(lines) + "\n"


def _rate_row(name: str, result: dict) -> list[str]:
    return [
        name,
        _pair(result, "pods_per_second"),
        _ratio(result, "pods_per_second"),
        _pair(result, "with_events_per_second"),
        _number(result["api_server_limit"]),
        _pair(result, "cpu_ms_per_pod"),
        _pair(result, "peak_mib"),
        f"{_pair(result, 'bound')} of {result['pods']:,}",
        _pair(result, "events"),
    ]


def _median(result: dict, scheduler: str, figure: str) -> float | None:
    values = [turn[figure] for turn in result["turns"].get(scheduler, ()) if figure in turn]
    return statistics.median(values) if values else None


def _pair(result: dict, figure: str) -> str:
    return " / ".join(_number(_median(result, scheduler, figure)) for scheduler in (BURSAR, PEER))


def _ratio(result: dict, figure: str) -> str:
    ours, theirs = _median(result, BURSAR, figure), _median(result, PEER, figure)
    return f"{ours / theirs:.2f}" if ours is not None and theirs else "-"


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    return ["", *("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))]
