"""What the recent past says about the price of a move."""

import math
from typing import NamedTuple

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


class MovePrices(NamedTuple):
    """What a move must save."""

    starting_first: float
    evicting_first: float


def move_prices(history: History, demand: Demand) -> MovePrices:
    """They rise as the allowance is used up."""
    allowance = tuning.ALLOWANCE * max(history.started, demand.pods, tuning.FEWEST_PODS)
    spent = min(history.evicted / allowance, 1)
    hours = tuning.MOVE_HOURS * math.pow(tuning.MOST_MOVE_HOURS / tuning.MOVE_HOURS, spent)
    a_pod = demand.value / max(demand.pods, 1)
    return MovePrices(hours * a_pod, (hours + tuning.EVICT_FIRST_HOURS) * a_pod)
