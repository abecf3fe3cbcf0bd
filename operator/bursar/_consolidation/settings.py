"""All that a plan depends on, besides the cluster and its node groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bursar._api.memory import Memory
from bursar._api.rebalance import RebalanceLimits
from bursar._api.spot import Spot
from bursar._engine.profile import Profile
from bursar.framework import Pod


@dataclass(frozen=True)
class Settings:
    profiles: Mapping[str, Profile]
    """By scheduler name: the policies whose pods may move. Each one's `spec.rebalance` binds its own pods."""
    limits: RebalanceLimits = field(default_factory=RebalanceLimits)
    memory: Memory = field(default_factory=Memory)
    growing: Mapping[str, Pod] = field(default_factory=dict)
    """By UID, and at their new size: pods that are to grow in place. If there are any, the plan only makes room."""

    @property
    def default(self) -> Profile:
        """Stands in for the scheduler of a pod that bursar does not place. It is the first."""
        return next(iter(self.profiles.values()))

    @property
    def spot(self) -> Spot:
        """The cluster has one set of spot nodes, so the first policy speaks for all."""
        return self.default.spec.spot
