"""The ConfigMap of cluster-autoscaler's priority expander, which knows nothing of the pods that are pending."""

import re
from collections import defaultdict
from collections.abc import Sequence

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
_ANY_OTHER, _LAST = 2, 1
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
    costs = _costs([group for group in groups if group.price >= 0 and group.unavailable != DISABLED], cluster)
    if not costs:
        raise BursarError("no node group has a price; see `bursar groups list`, and give --prices")
    open_spot = [] if allow_spot else [group.name for group in groups if _takes_any_pod_on_spot(group)]

    def tier(group: NodeGroup) -> tuple[int, bool]:
        return -group.preference, group.name in open_spot

    levels: list[list[NodeGroup]] = []
    for group in sorted((each for each in groups if each.name in costs), key=lambda e: (tier(e), costs[e.name])):
        first = levels[-1][0] if levels else None
        if not first or tier(group) != tier(first) or costs[group.name] > costs[first.name] * _CLOSE:
            levels.append([])
        levels[-1].append(group)
    priorities: defaultdict[int, list[str]] = defaultdict(list)
    for number, level in enumerate(levels):
        priorities[_STEP * (len(levels) - number)] = list(dict.fromkeys(map(_pattern, level)))
    left_out = [group for group in groups if group.name not in costs]
    for group in left_out:
        priorities[_LAST if group.unavailable == DISABLED else _ANY_OTHER].append(_pattern(group))
    priorities[_LAST].append(".*")  # A group that matches nothing would never be chosen beside one that does.
    notes = []
    if unpriced := [group.name for group in left_out if group.unavailable != DISABLED]:
        notes.append(f"{some_of(unpriced)}: no price or size is known, so the priority is low")
    if open_spot:
        notes.append(f"{some_of(open_spot)}: no taint keeps pods off this spot, so it ranks below on-demand")
    text = yaml.safe_dump(dict(sorted(priorities.items(), reverse=True)), sort_keys=False)
    data = {preferences.KEY: preferences.signed(text)}
    if users_own := config_maps.priorities(cluster):
        data[preferences.USERS_KEY] = users_own
        notes.append(f"your own priorities come before price, and are kept under the key {preferences.USERS_KEY}")
    meta = {"name": config_maps.PRIORITIES, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}, notes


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
