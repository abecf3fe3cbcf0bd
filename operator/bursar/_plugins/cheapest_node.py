"""The lowest hourly price."""

import numpy as np

from bursar._plugins._scaling import bounds
from bursar.framework import Args, Cluster, Mask, Pod, Score, Scores


class CheapestNode(Score[Args]):
    """Prefers the node with the lowest price. A node with no known price ranks below the most expensive."""

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Scores | None:
        priced = feasible & ~np.isnan(cluster.price)
        if not priced.any():
            return None
        cheapest, highest = bounds(cluster.price, priced)
        # From 100 down to 1, which leaves 0 for the unpriced.
        return np.where(priced, 100 - 99 * (cluster.price - cheapest) / ((highest - cheapest) or 1), 0)
