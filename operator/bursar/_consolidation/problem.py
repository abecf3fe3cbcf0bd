"""What every draft of one plan starts from."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bursar._api.memory import History, backing_off
from bursar._cluster.blockers import Blocker
from bursar._cluster.markets import market_of
from bursar._consolidation import tuning
from bursar._consolidation.candidates import Candidates
from bursar._consolidation.history import MovePrices, move_prices
from bursar._consolidation.settings import Settings
from bursar._nodegroups.demand import Demand
from bursar._nodegroups.groups import NodeGroup
from bursar._nodegroups.growth import expected_growth
from bursar._nodegroups.holdings import interrupted_markets
from bursar._pricing.suspects import Suspects
from bursar.framework import Cluster


@dataclass(frozen=True)
class Problem:
    cluster: Cluster
    groups: Sequence[NodeGroup]
    """Those that bursar cannot buy from now are `unavailable`."""
    settings: Settings
    suspects: Suspects
    candidates: Candidates
    blocked: dict[str, Blocker | None]
    """For each node that has pods, what keeps it whatever room there is."""
    consolidating: Collection[str]
    """The NodePools that consolidate on their own. They would undo a replacement."""
    demand: Demand
    history: History
    move_prices: MovePrices
    growth: float
    """The value of the spare room that growing demand may soon fill."""
    work: float = tuning.WORK
    most_launches: int = 1_000_000
    """In one command."""

    @classmethod
    def of(
        cls,
        cluster: Cluster,
        groups: Sequence[NodeGroup],
        settings: Settings,
        demand: Demand,
        history: History,
        consolidating: Collection[str],
    ) -> "Problem":
        suspects = Suspects(cluster, (group.template for group in groups))
        candidates = Candidates(cluster, settings, suspects)
        blocked = {
            name: next(candidates.blockers(node), None)
            for name, node in sorted(cluster.nodes.items())
            if any(not pod.is_daemon and not pod.deleting for pod in cluster.pods_on(name))
        }
        failed = backing_off(settings.memory.groups, cluster.now)
        interrupted = interrupted_markets(cluster, settings.memory.markets)
        offered = [
            dataclasses.replace(group, unavailable="bursar cannot ask for its nodes now")
            if group.name in failed
            or group.pool in consolidating
            or not group.autoscaler
            or (interrupted and market_of(group.template) in interrupted)
            else group
            for group in groups
        ]
        price = move_prices(history, demand)
        growth = expected_growth(history.demand, demand)
        return cls(
            cluster, offered, settings, suspects, candidates, blocked, consolidating, demand, history, price, growth
        )

    def what_if(self, groups: Sequence[NodeGroup], settings: Settings, consolidating: Collection[str]) -> "Problem":
        """The same cluster on other terms. Its plan is only quoted, so it gets less work."""
        problem = Problem.of(self.cluster, groups, settings, self.demand, self.history, consolidating)
        return dataclasses.replace(problem, work=tuning.WHAT_IF_WORK)
