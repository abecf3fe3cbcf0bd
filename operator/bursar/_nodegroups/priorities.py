"""The ConfigMap of cluster-autoscaler's priority expander, which knows nothing of the pods that are pending."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

import yaml

from bursar._errors import BursarError
from bursar._nodegroups.demand import Demand
from bursar._nodegroups.discovery import config_maps, preferences
from bursar._nodegroups.discovery.nodes import pool_of
from bursar._nodegroups.groups import DISABLED, KARPENTER, NodeGroup
from bursar._pricing.price_list import some_of
from bursar.framework import CPU, MEMORY, Cluster, Json

# Groups whose value is this close share a priority, so that the next expander picks the size that fits.
_CLOSE = 1.03
_STEP = 10
_LAST = 1
# With no pods to go by, a CPU is taken to need this much memory.
_BYTES_PER_MILLICORE = 4 * 2**30 / 1000


def priority_config_map(
    groups: Sequence[NodeGroup], cluster: Cluster, namespace: str, *, allow_spot: bool = False
) -> tuple[Json, list[str]]:
    """Also returns notes for the user."""
    groups = [group for group in groups if group.autoscaler != KARPENTER and _pattern(group)]
    if not groups:
        raise BursarError(
            "no group of cluster-autoscaler is known, from its status ConfigMap or from a node's pool label; "
            "name the groups in a policy's nodeGroups"
        )
    enabled = [group for group in groups if group.unavailable != DISABLED]
    costs = _costs([group for group in enabled if group.price >= 0], cluster)
    if not costs:
        raise BursarError("no node group has a price; see `bursar groups list`, and give --prices")
    open_spot = [] if allow_spot else [group.name for group in enabled if _takes_any_pod_on_spot(group)]
    levels = _levels(enabled, costs, open_spot)
    priorities = {
        _STEP * (len(levels) - number): list(dict.fromkeys(map(_pattern, level))) for number, level in enumerate(levels)
    }
    # A group that matches nothing would never be chosen beside one that does.
    priorities[_LAST] = [*(_pattern(group) for group in groups if group.unavailable == DISABLED), ".*"]
    notes = []
    if unpriced := [group.name for group in enabled if group.name not in costs]:
        notes.append(f"{some_of(unpriced)}: no price or size is known, so the priority is low")
    if open_spot:
        notes.append(f"{some_of(open_spot)}: no taint keeps pods off this spot, so it ranks below on-demand")
    text = yaml.safe_dump(priorities, sort_keys=False)
    data = {preferences.KEY: preferences.signed(text)}
    if users_own := config_maps.priorities(cluster):
        data[preferences.USERS_KEY] = users_own
        notes.append(f"your own priorities come before price, and are kept under the key {preferences.USERS_KEY}")
    meta = {"name": config_maps.PRIORITIES, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}, notes


def _levels(groups: Sequence[NodeGroup], costs: Mapping[str, float], last: Collection[str]) -> list[list[NodeGroup]]:
    """The highest first: by the user's preference, then with `last` behind the others, and then by cost."""

    def tier(group: NodeGroup) -> tuple[int, bool]:
        return -group.preference, group.name in last

    def cost(group: NodeGroup) -> float:
        return costs.get(group.name, math.inf)

    levels: list[list[NodeGroup]] = []
    for group in sorted(groups, key=lambda group: (tier(group), cost(group))):
        first = levels[-1][0] if levels else None
        if not first or tier(group) != tier(first) or cost(group) > cost(first) * _CLOSE:
            levels.append([])
        levels[-1].append(group)
    return levels


def _takes_any_pod_on_spot(group: NodeGroup) -> bool:
    """The priority expander would buy it for a database too."""
    return group.template.is_spot and all(taint.effect == "PreferNoSchedule" for taint in group.template.taints)


def _pattern(group: NodeGroup) -> str:
    """Where only the nodes are known, the group's id is taken to hold the name of their pool."""
    if group.autoscaler:
        return f"^{_quoted(group.name)}$"
    pool = pool_of(group.template)
    return pool and f"(^|[^a-zA-Z0-9]){_quoted(pool)}($|[^a-zA-Z0-9])"


def _quoted(text: str) -> str:
    """As Go's regexp.QuoteMeta."""
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def _costs(groups: Sequence[NodeGroup], cluster: Cluster) -> dict[str, float]:
    """The price of holding a fixed amount of CPU and memory, in the proportion that the running pods request."""
    cpu, memory = Demand(cluster, ()).running[:2].tolist()
    ratio = memory / cpu if cpu and memory else _BYTES_PER_MILLICORE
    held = {group.name: min(group.usable.get(CPU, 0), group.usable.get(MEMORY, 0) / ratio) for group in groups}
    return {group.name: group.price / held[group.name] for group in groups if held[group.name]}
