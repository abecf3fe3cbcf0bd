"""Keep pods off nodes that are busier than their requests suggest."""

from collections.abc import Iterator

from pydantic import Field

from bursar._plugins._usage import Usage
from bursar.framework import CPU, MEMORY, Args, Change, Cluster, ConflictFilter, Pod, Refusal

_REASONS = {CPU: "node(s) were above the CPU usage ceiling", MEMORY: "node(s) were above the memory usage ceiling"}


class UsageCeilingArgs(Args):
    cpu_percent: float = Field(85, gt=0, le=100, description="Refuse nodes whose CPU use is above this.")
    memory_percent: float = Field(95, gt=0, le=100, description="Refuse nodes whose memory use is above this.")


class UsageCeiling(ConflictFilter[UsageCeilingArgs]):
    """Refuses nodes whose measured use is above a share of allocatable. A node with no fresh sample passes."""

    gives_way = reads_usage = True
    wakes_on = Change.OTHER | Change.NODE_CHANGED | Change.POD_REMOVED

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Refusal]:
        usage = Usage.of(cluster)
        for resource, percent in self._ceilings().items():
            too_busy = usage.used(resource) * 100 > cluster.allocatable[resource] * percent
            yield Refusal(too_busy & usage.measured(), _REASONS[resource])

    def detail(self, pod: Pod, cluster: Cluster, row: int, reason: str) -> str:
        resource = CPU if reason == _REASONS[CPU] else MEMORY
        share = Usage.of(cluster).used(resource)[row] / max(cluster.allocatable[resource][row], 1)
        return f"{share:.0%} in use, the ceiling is {self._ceilings()[resource]:g}%"

    def _ceilings(self) -> dict[str, float]:
        return {CPU: self.args.cpu_percent, MEMORY: self.args.memory_percent}
