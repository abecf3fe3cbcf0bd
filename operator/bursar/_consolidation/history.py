"""What the recent past says about the price of an eviction."""

import math

from bursar._api.memory import History
from bursar._consolidation import tuning
from bursar._nodegroups.demand import Demand
from bursar._nodegroups.growth import with_sample
from bursar.framework import Cluster


def observe(history: History, cluster: Cluster, demand: Demand) -> History:
    """Adds the pods that have started since the last plan, and the present demand."""
    kept = math.exp(min(history.observed - cluster.now, 0) / tuning.MEMORY_SECONDS)
    started = sum(pod.created > history.observed and not pod.is_daemon for pod in cluster.pods.values())
    return History(
        observed=cluster.now,
        started=history.started * kept + started,
        evicted=history.evicted * kept,
        demand=with_sample(history.demand, cluster.now, demand),
    )


def eviction_price(history: History, demand: Demand) -> float:
    """What each eviction must save. It rises as the allowance is used up."""
    allowance = tuning.ALLOWANCE * max(history.started, demand.pods, tuning.FEWEST_PODS)
    spent = min(history.evicted / allowance, 1)
    hours: float = tuning.EVICTION_HOURS * (tuning.MOST_EVICTION_HOURS / tuning.EVICTION_HOURS) ** spent
    return hours * demand.value / max(demand.pods, 1)
