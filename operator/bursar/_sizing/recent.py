"""What pods use just now. History is too slow to show a rise in load."""

import math
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from bursar._cluster.pod import Pod, timestamp
from bursar._cluster.quantity import CPU, MEMORY, amount
from bursar._cluster.sizes import Sizes
from bursar._cluster.types import Json
from bursar._files.text import MIB
from bursar._pricing.prometheus import ask, failure
from bursar._sizing.history import History, Key
from bursar._sizing.prometheus import CPU_SERIES, MAX_REPLY, MEMORY_SERIES

Use = dict[tuple[str, str], Sizes]
"""By a pod's namespace and name."""

_QUERY_SECONDS = 20
_STALE_SECONDS = 300
_QUERIES = {
    # The second part is for a server that scrapes too seldom for the first.
    CPU: f"1000 * (rate({CPU_SERIES}[2m]) or irate({CPU_SERIES}[10m]))",
    MEMORY: MEMORY_SERIES,
}


class _Sample(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, float]


class _Data(msgspec.Struct):
    result: list[_Sample]


class _Reply(msgspec.Struct):
    data: _Data


async def query_recent(url: str, token: str | None) -> Use:
    use: Use = defaultdict(dict)
    for resource, query in _QUERIES.items():
        params = {"query": f"max by (namespace, pod, container) ({query})"}
        status, body = await ask(url, "query", params, token, timeout=_QUERY_SECONDS, limit=MAX_REPLY)
        try:
            samples = msgspec.json.decode(body, type=_Reply, strict=False).data.result
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            raise failure(status, bytes(body[:MIB])) from None
        for sample in samples:
            namespace, pod, container = (sample.metric.get(label, "") for label in ("namespace", "pod", "container"))
            if 0 <= sample.value[1] < math.inf:
                use[namespace, pod][f"{container}.{resource}"] = math.ceil(sample.value[1])
    return dict(use)


class Sampler:
    """Adds PodMetrics to a history, each sample once."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._taken: dict[str, float] = {}

    def add(self, metrics: Iterable[tuple[Pod, Json]], now: float) -> Use:
        self.history.now = now
        before = self._taken
        self._taken = {}
        use: Use = {}
        for pod, raw in metrics:
            try:
                taken = timestamp(raw["timestamp"])
                containers = {
                    each["name"]: (amount(CPU, each["usage"][CPU]), amount(MEMORY, each["usage"][MEMORY]))
                    for each in raw["containers"]
                }
            except (LookupError, TypeError, ValueError):
                continue
            if taken < now - _STALE_SECONDS:
                continue
            self._taken[pod.uid] = taken
            own = use[pod.namespace, pod.name] = {}
            for name, (cpu, memory) in containers.items():
                own |= {f"{name}.{CPU}": cpu, f"{name}.{MEMORY}": memory}
                if taken != before.get(pod.uid):
                    # A node's clock may run ahead.
                    self.history.summary(Key.of(pod, name)).add(
                        min(taken, now), cpu, memory, min(pod.running_since, now)
                    )
        return use
