"""What the cluster costs, as metrics. Only the leader has them, so that a sum over the replicas is right."""

import asyncio
import math
from collections.abc import Iterator

import numpy as np
from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from bursar._operator.context import Context
from bursar._pricing.bill import bill
from bursar._pricing.shares import Shares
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

    def describe(self) -> Iterator[GaugeMetricFamily]:
        """Without this, registering would collect, and so delay a new leader's first bind."""
        return iter(())

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cluster = self._cluster
        by_node = GaugeMetricFamily("bursar_node_price_per_hour", "A node's price, if it is known.", labels=["node"])
        with cluster.without(list(cluster.nominees.values())):
            idle = float(np.nansum(cluster.price * (1 - Shares(cluster).requested)))
        column = cluster.price.tolist()
        prices = {name: column[row] for name, row in cluster.row_of.items() if not math.isnan(column[row])}
        for name, price in prices.items():
            by_node.add_metric([name], price)
        unpriced = sum(not cluster.nodes[name].is_virtual for name in cluster.nodes.keys() - prices.keys())
        yield by_node
        yield GaugeMetricFamily(
            "bursar_cluster_cost_per_hour",
            "The bill: the commitments, and the prices of the nodes that they do not cover.",
            bill(cluster.nodes.values(), cluster).total,
        )
        yield GaugeMetricFamily("bursar_idle_cost_per_hour", "The cost of what no pod requests.", idle)
        yield GaugeMetricFamily("bursar_unpriced_nodes", "Nodes with no known price.", unpriced)
