"""What the planner learns from the recent past."""

import math

from bursar._nodegroups.demand import Demand
from bursar._nodegroups.growth import Growth
from bursar.framework import Cluster

# An eviction must save this many hours of an average pod's cost, and more as evictions near their share of the pods.
EVICTION_HOURS, _EVICTION_SHARE = 0.05, 0.24
# Even past that share, a node that is nearly all waste is worth its evictions.
_MOST_EVICTION_HOURS = 2.5
_FEWEST_PODS = 200
_MEMORY_SECONDS = 7 * 86_400


class History:
    """Keep one for as long as the process plans."""

    def __init__(self) -> None:
        self.growth = Growth()
        self._started = self._evicted = 0.0
        self._seen_at = math.inf
        self._seen: set[int] = set()

    def note_evictions(self, count: int) -> None:
        """Of pods that bursar or an autoscaler moved."""
        self._evicted += count
        self._started -= count  # Their replacements are no new work.

    def observe(self, cluster: Cluster, demand: Demand) -> None:
        kept = math.exp(min(self._seen_at - cluster.now, 0) / _MEMORY_SECONDS)
        seen = {hash((pod.uid, pod.created)) for pod in cluster.pods.values() if not pod.is_daemon}
        self._started, self._evicted = self._started * kept + len(seen - self._seen), self._evicted * kept
        self._seen, self._seen_at = seen, cluster.now
        self.growth.observe(cluster.now, demand)

    def eviction_hours(self, demand: Demand, planned: int) -> float:
        """What each eviction must save, once `planned` more have been made."""
        unspent = 1 - (self._evicted + planned) / self._allowance(demand)
        return EVICTION_HOURS / max(unspent, EVICTION_HOURS / _MOST_EVICTION_HOURS)

    def _allowance(self, demand: Demand) -> float:
        return _EVICTION_SHARE * max(self._started, demand.pods, _FEWEST_PODS)
