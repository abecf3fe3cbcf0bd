"""How small and how large bursar may make each request of a group of replicas."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bursar._api.resize import BOUNDS_ANNOTATION
from bursar._cluster.cluster import Cluster
from bursar._cluster.objects import QUOTA
from bursar._cluster.quantity import LARGEST, amount
from bursar._cluster.sizes import container_and_resource, running_containers
from bursar._errors import BursarError
from bursar._files.text import quoted
from bursar._sizing.applying.replica import Replica
from bursar._sizing.bounds import Bounds
from bursar._sizing.left_alone import LeftAlone

_OFF = ("off", "false")
_ENTRY = re.compile(r"((?:[a-z0-9-]+\.)?(?:cpu|memory))\s*=\s*(?:(off)|(\S*?)\s*\.\.\s*(\S*))")


class Range(NamedTuple):
    least: int
    most: int

    def clamp(self, value: int) -> int:
        return min(max(value, self.least), self.most)


def is_opted_out(text: str) -> bool:
    return text.strip().lower() in _OFF


def annotated_ranges(text: str) -> dict[str, Range | None]:
    """By `cpu` or `main.cpu`. None for what is off."""
    found: dict[str, Range | None] = {}
    for entry in filter(None, map(str.strip, re.split(r"[,\n]", text))):
        if not (match := _ENTRY.fullmatch(entry)):
            raise BursarError(f"{quoted(entry)} is not a bound; write it like cpu=100m..2 or main.memory=off")
        name, off, least, most = match.groups()
        resource = name.rpartition(".")[2]
        bound = None if off else Range(amount(resource, least or 0), amount(resource, most or LARGEST))
        if name in found:
            raise BursarError(f"{name} is given twice")
        if bound and not (0 <= bound.least <= bound.most and bound.most):
            raise BursarError(f"{quoted(entry)} allows no request")
        found[name] = bound
    return found


class Ranges:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._left_alone = LeftAlone(cluster)
        self._bounds = Bounds(cluster)
        self._with_quota = {raw["metadata"]["namespace"] for raw in cluster.objects[QUOTA].values()}

    def of(self, replicas: Sequence[Replica]) -> dict[str, Range]:
        """Raises BursarError if their annotation cannot be read."""
        first = replicas[0]
        pod = first.pod
        spec = pod.spec.raw
        containers = {container["name"]: container for container in running_containers(spec)}
        annotated = annotated_ranges(pod.annotations.get(BOUNDS_ANNOTATION, ""))
        if unknown := {name.rpartition(".")[0] for name in annotated} - {"", *containers}:
            raise BursarError(f"there is no container {min(unknown)}")
        ranges = {}
        for key, original in first.original.items():
            name, resource = container_and_resource(key)
            wished = annotated.get(key, annotated.get(resource, Range(0, LARGEST)))
            if not wished or key in first.fixed or self._left_alone.reason(pod, spec, containers[name], resource):
                ranges[key] = Range(original, original)
                continue
            least = self._bounds.clamp(1, pod, spec, containers[name], resource)[0]
            most = self._bounds.clamp(LARGEST, pod, spec, containers[name], resource)[0]
            allowed = Range(least, min(most, self._most(replicas, resource, original)))
            # A bound limits what bursar does. It changes no request by itself.
            ranges[key] = Range(allowed.clamp(min(wished.least, original)), allowed.clamp(max(wished.most, original)))
        return ranges

    def _most(self, replicas: Sequence[Replica], resource: str, original: int) -> int:
        """Its share of the smallest node that a replica runs on."""
        pod = replicas[0].pod
        if pod.namespace in self._with_quota:  # More could use up what the next pod needs to be admitted.
            return original
        nodes = {replica.pod.node for replica in replicas} & self._cluster.nodes.keys()
        room = min((self._room_on(name, resource) for name in nodes), default=0)
        return max(original, room * original // pod.requests[resource])

    def _room_on(self, node: str, resource: str) -> int:
        daemons = sum(pod.requests.get(resource, 0) for pod in self._cluster.pods_on(node) if pod.is_daemon)
        return self._cluster.nodes[node].allocatable.get(resource, 0) - daemons
