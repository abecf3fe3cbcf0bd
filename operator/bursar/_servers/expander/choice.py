"""From cluster-autoscaler's options to the one to take. It does no I/O, and leaves the cluster as it was."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bursar._api.policy import DEFAULT_SCHEDULER_NAME
from bursar._engine.profile import Profile
from bursar._nodegroups.buying import Option, rank
from bursar._nodegroups.discovery.groups import DISABLED
from bursar._nodegroups.groups import NODE_GROUP_ANNOTATION, NodeGroup
from bursar._nodegroups.growth import Growth
from bursar._servers.expander.wire import Offer
from bursar.framework import Cluster, Pod


class Choice(NamedTuple):
    groups: list[str]
    """Those that cluster-autoscaler may still choose from."""
    result: str
    """`chosen`, `placeholder`, `narrowed` or `unchanged`."""
    reason: str
    difference: float = 0
    """By the hour: what the runner-up would cost beyond the chosen option, for the same pods and use of its room."""


def choose(
    offers: Sequence[Offer],
    groups: Sequence[NodeGroup],
    cluster: Cluster,
    profiles: Mapping[str, Profile],
    growth: Growth,
) -> Choice:
    everything = [offer.group for offer in offers]
    if asked := _asked_for(offers):
        return Choice([asked], "placeholder", f"Chose {asked}, which a placeholder pod asks for")
    by_name = {group.name: group for group in groups}
    options = [Option(by_name[name], nodes, pods) for name, nodes, pods in offers if name in by_name and nodes > 0]
    if not any(option.group.price >= 0 for option in options) and all(map(_is_within_policy, options)):
        return Choice(everything, "unchanged", "no group on offer has a price")
    options = list(filter(_is_within_policy, options)) or options
    options = _safe_from_spot(options, cluster, profiles)
    if not (priced := [option for option in options if not math.isnan(option.group.price)]):
        names = [option.group.name for option in options]
        return Choice(names, "narrowed", f"Left {', '.join(names[:5])}: the policy rules out the groups with a price")
    best, *others = rank(priced, cluster, groups, growth)
    words = f"Chose {_describe(best.option)} for {len(best.option.pods)} pod(s)"
    if not others:
        return Choice([best.option.group.name], "chosen", f"{words}; no other option is priced and allowed")
    second = others[0]
    difference = (second.cost_per_value - best.cost_per_value) * best.value
    now = second.option.cost - best.option.cost
    words += (
        f"; the runner-up is {_describe(second.option)}, a difference of ${now:+.4f}/h"
        f" now and of ${difference:+.4f}/h for the same pods and use of the spare room"
    )
    return Choice([best.option.group.name], "chosen", words, difference)


def _describe(option: Option) -> str:
    return f"{option.group.name} ({option.nodes} node(s), ${option.cost:.4f}/h)"


def _asked_for(offers: Sequence[Offer]) -> str:
    lists = {id(offer.pods): offer.pods for offer in offers}
    asked = {key: {pod.annotations.get(NODE_GROUP_ANNOTATION) for pod in pods} for key, pods in lists.items()}
    return next((offer.group for offer in offers if offer.group in asked[id(offer.pods)]), "")


def _is_within_policy(option: Option) -> bool:
    group = option.group
    return group.unavailable != DISABLED and (group.max_size is None or len(group.nodes) < group.max_size)


def _safe_from_spot(options: list[Option], cluster: Cluster, profiles: Mapping[str, Profile]) -> list[Option]:
    """Without the spot options that hold a pod which should not be on spot, and which another option holds."""
    spot = [option for option in options if option.group.template.is_spot]
    if not spot or len(spot) == len(options):
        return options
    on_demand = [option for option in options if not option.group.template.is_spot]
    refused = _refused_on_spot(spot, cluster, profiles) & {pod for option in on_demand for pod in option.pods}
    return [*on_demand, *(option for option in spot if refused.isdisjoint(option.pods))]


def _refused_on_spot(spot: list[Option], cluster: Cluster, profiles: Mapping[str, Profile]) -> set[Pod]:
    """Each pod that may go there counts against its workload's share for the next."""
    refused = set()
    with cluster.transaction():
        node = spot[0].group.add_node(cluster, "template/spot")
        for pod in {pod: None for option in spot for pod in option.pods}:
            if profiles.get(pod.spec.scheduler_name, profiles[DEFAULT_SCHEDULER_NAME]).spot_allowed(pod, cluster):
                cluster.put_pod(dataclasses.replace(pod, node=node.name))
            else:
                refused.add(pod)
    return refused
