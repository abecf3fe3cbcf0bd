"""What the cluster costs, as metrics. Only the leader has them, so that a sum over the replicas is right."""

import asyncio
import math
from collections.abc import Iterator

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from bursar._capacity.shares import Shares
from bursar._operator.context import Context
from bursar.framework import Cluster


async def run(context: Context) -> None:
    REGISTRY.register(costs := _Costs(context.cluster))
    try:
        await asyncio.Event().wait()
    finally:
        REGISTRY.unregister(costs)


class _Costs(Collector):
    """Works them out at each scrape, so that scheduling pays nothing for them."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cluster = self._cluster
        by_node = GaugeMetricFamily("bursar_node_price_per_hour", "A node's price, if it is known.", labels=["node"])
        prices, idle = [], []
        with cluster.without(list(cluster.nominees.values())):
            shares = Shares(cluster)
            for name, row in cluster.row_of.items():
                if not math.isnan(price := float(cluster.price[row])):
                    requested = {resource: int(column[row]) for resource, column in cluster.requested.items()}
                    by_node.add_metric([name], price)
                    prices.append(price)
                    idle.append(price * max(1 - shares.of(requested, row), 0))
        yield by_node
        yield GaugeMetricFamily("bursar_cluster_cost_per_hour", "The sum of the nodes' prices.", math.fsum(prices))
        yield GaugeMetricFamily("bursar_idle_cost_per_hour", "The cost of what no pod requests.", math.fsum(idle))
        yield GaugeMetricFamily("bursar_unpriced_nodes", "Nodes with no known price.", len(cluster.nodes) - len(prices))
