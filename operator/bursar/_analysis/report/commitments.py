"""How the commitments are used, which end soon, and how much more is worth committing. Amounts are by the hour."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bursar._api.pricing import Commitment
from bursar._cluster.commitments import declared_commitments, put_commitments
from bursar._pricing.bill import PoolUse, bill
from bursar.framework import Cluster, Json, Node

SOON_DAYS = 60
_DAY = 24 * 3600


class Pool(NamedTuple):
    now: PoolUse
    after: PoolUse
    """Once the headline's plan is done."""
    days_left: int | None
    """Only for one that ends soon."""
    rise: float | None
    """What the bill would then go up by, with today's nodes. It falls if the pool was mostly stranded."""


class More(NamedTuple):
    """One moment is all that is known, so this is the most: a commitment is paid in the quiet hours too."""

    uncovered: float
    """The list price of the on-demand nodes that no commitment covers, once the headline's plan is done."""
    like: Commitment
    """The broadest commitment, whose discount is assumed."""

    @property
    def saving(self) -> float:
        return self.uncovered * self.like.discount_percent / 100

    @property
    def per_hour(self) -> float:
        return self.uncovered - self.saving


@dataclass(frozen=True)
class Commitments:
    pools: list[Pool]
    ended: list[Commitment]
    more: More

    @classmethod
    def of(cls, cluster: Cluster, after_plan: Sequence[Node]) -> "Commitments | None":
        if not (declared := declared_commitments(cluster)):
            return None
        now = bill(cluster.nodes.values(), cluster)
        after = bill(after_plan, cluster)
        pools = []
        for use, later in zip(now.pools, after.pools, strict=True):
            days = (use.commitment.ends_at - cluster.now) / _DAY
            if days <= SOON_DAYS:
                pools.append(Pool(use, later, math.ceil(days), _bill_without(use.commitment, cluster) - now.total))
            else:
                pools.append(Pool(use, later, None, None))
        uncovered = math.fsum(after.uncovered(node) for node in after_plan if node.price > 0 and not node.is_spot)
        broadest = now.pools[-1].commitment if now.pools else declared[-1]
        return cls(pools, [each for each in declared if each.ends_at <= cluster.now], More(uncovered, broadest))

    def as_json(self) -> Json:
        return {
            "pools": list(map(_pool_as_json, self.pools)),
            "stranded": math.fsum(pool.now.stranded for pool in self.pools),
            "ended": [each.name for each in self.ended],
            "more": {
                "uncovered": self.more.uncovered,
                "discountPercent": self.more.like.discount_percent,
                "perHour": self.more.per_hour,
                "saving": self.more.saving,
            },
        }


def _bill_without(commitment: Commitment, cluster: Cluster) -> float:
    with cluster.transaction():
        put_commitments(cluster, [each for each in declared_commitments(cluster) if each.name != commitment.name])
        return bill(cluster.nodes.values(), cluster).total


def _pool_as_json(pool: Pool) -> Json:
    commitment = pool.now.commitment
    return {
        "name": commitment.name,
        "perHour": commitment.per_hour,
        "used": pool.now.used,
        "usedAfterPlan": pool.after.used,
        "stranded": pool.now.stranded,
        "end": commitment.end,
        "endsSoon": pool.days_left is not None,
        "riseAtEnd": pool.rise,
    }
