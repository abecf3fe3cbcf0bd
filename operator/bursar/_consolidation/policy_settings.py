"""A plan's settings from the policies and the flags, worked out alike for the leader and for commands."""

from collections.abc import Iterable, Mapping

from bursar._api.memory import Memory
from bursar._api.rebalance import Allow, Flags, RebalanceLimits, recent_evictions
from bursar._consolidation.settings import Settings
from bursar._engine.profile import Profile
from bursar.framework import Json


def settings_for(
    profiles: Mapping[str, Profile], policies: Iterable[Json], memory: Memory, now: float, flags: Flags | None = None
) -> Settings:
    """The limits are those of the first profile that has any. `policies` are the objects, for their statuses."""
    rules = {profile.name: profile.spec.rebalance for profile in profiles.values() if profile.spec.rebalance}
    limits: RebalanceLimits = next(iter(rules.values()), RebalanceLimits())
    if len(profiles) > 1:  # What one policy allows for its own pods must not reach those of another.
        limits = limits.model_copy(update={"allow": Allow(other_schedulers=limits.allow.other_schedulers)})
    if flags:
        limits = flags.over(limits)
    evictions = {raw["metadata"]["name"]: len(times) for raw in policies if (times := recent_evictions(raw, now))}
    most_moves = limits.max_moves
    for name, each in rules.items():
        if each.max_disruptions_per_hour is not None:
            most_moves = min(most_moves, max(each.max_disruptions_per_hour - evictions.get(name, 0), 0))
    return Settings(profiles, limits.model_copy(update={"max_moves": most_moves}), memory)
