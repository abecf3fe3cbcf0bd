"""A filter and a score from outside bursar: run pods where the grid is clean."""

from pydantic import Field

from bursar.framework import Args, Cluster, Filter, Mask, Pod, Score, Scores

WORST = 1000


class LowCarbonArgs(Args):
    most_grams: int = Field(500, gt=0, description="Refuse nodes whose power emits more CO2 than this for a kWh.")


def grams(cluster: Cluster) -> Scores:
    """One number a node. The function runs once for each distinct value of the label, not for each node."""
    return cluster.label("example.com/carbon").map(lambda value: int(value) if value and value.isdecimal() else WORST)


class LowCarbon(Filter[LowCarbonArgs], Score[LowCarbonArgs]):
    reason = "node(s) ran on a dirty grid"

    def filter(self, pod: Pod, cluster: Cluster) -> Mask:
        return grams(cluster) <= self.args.most_grams

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Scores:
        return 100 - 100 * grams(cluster).clip(0, WORST) / WORST
