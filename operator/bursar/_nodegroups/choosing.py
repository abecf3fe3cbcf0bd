"""Which of an autoscaler's options to take, for the expander and for a replay. It leaves the cluster as it was."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from bursar._engine.profile import Profile
from bursar._nodegroups.buying import Option, Ranked, rank
from bursar._nodegroups.groups import DISABLED, NodeGroup
from bursar._nodegroups.growth import Growth
from bursar.framework import ZONE, Cluster, Pod

ProfileOf = Callable[[Pod], Profile]

# An option that costs up to this much more for its value is taken if it keeps replicas apart.
_ABOUT_EQUAL = 1.03
_MOST_COMPARED, _MOST_WORKLOADS = 24, 100


def allowed(options: Sequence[Option], cluster: Cluster, profile_of: ProfileOf) -> list[Option]:
    """Those that the policy, the pods' rules on spot and the user's preference leave. Each step leaves at least one."""
    left = list(filter(_is_within_policy, options)) or list(options)
    left = _safe_from_spot(left, cluster, profile_of)
    highest = max((option.group.preference for option in left), default=0)
    return [option for option in left if option.group.preference == highest]


def best_first(
    options: Sequence[Option], cluster: Cluster, groups: Sequence[NodeGroup], profile_of: ProfileOf, growth: Growth
) -> list[Ranked]:
    """As `rank`, except that of the options of about equal value, the one that suits the pods' replicas leads."""
    ranked = rank(options, cluster, groups, growth)
    most = ranked[0].cost_per_value * _ABOUT_EQUAL
    close = [each for each in ranked[:_MOST_COMPARED] if each.cost_per_value <= most]
    if len({(_zone(each.option), each.option.group.template.is_spot) for each in close}) < 2:
        return ranked
    missed = _missed_rules([each.option for each in close], cluster, profile_of)
    nodes_in = Counter(node.labels.get(ZONE) for node in cluster.nodes.values())

    def order(at: int) -> tuple[int, float, float, int]:
        option = close[at].option
        # A workload with no replica yet has no rule to go by. Its later replicas will need nodes in other zones.
        return missed[at], close[at].cost_per_value, option.cost, nodes_in[_zone(option)]

    best = ranked.pop(min(range(len(close)), key=order))
    return [best, *ranked]


def _zone(option: Option) -> str | None:
    return option.group.template.labels.get(ZONE)


def _missed_rules(options: Sequence[Option], cluster: Cluster, profile_of: ProfileOf) -> list[int]:
    """For each option, how many of the rules for the pending workloads another option would meet better."""
    batches = {id(option.pods): option.pods for option in options}
    workloads = {(pod.namespace, pod.owner): pod for pods in batches.values() for pod in pods}
    missed = np.zeros(len(options), np.int64)
    with cluster.transaction():
        nodes = [option.group.add_node(cluster, f"template/{number}") for number, option in enumerate(options)]
        rows = [cluster.row_of[node.name] for node in nodes]
        for pod in list(workloads.values())[:_MOST_WORKLOADS]:
            for preference in profile_of(pod).preferences(pod, cluster):
                if not preference.stated:
                    met = preference.met[rows]
                    missed += met < met.max()
    return list(missed.tolist())


def _is_within_policy(option: Option) -> bool:
    group = option.group
    return group.unavailable != DISABLED and (group.max_size is None or len(group.nodes) < group.max_size)


def _safe_from_spot(options: list[Option], cluster: Cluster, profile_of: ProfileOf) -> list[Option]:
    """Without the spot options that hold a pod which should not be on spot, and which another option holds."""
    spot = [option for option in options if option.group.template.is_spot]
    if not spot or len(spot) == len(options):
        return options
    on_demand = [option for option in options if not option.group.template.is_spot]
    refused = _refused_on_spot(spot, cluster, profile_of) & {pod for option in on_demand for pod in option.pods}
    return [*on_demand, *(option for option in spot if refused.isdisjoint(option.pods))]


def _refused_on_spot(spot: list[Option], cluster: Cluster, profile_of: ProfileOf) -> set[Pod]:
    """Each pod that may go there counts against its workload's share for the next."""
    refused = set()
    with cluster.transaction():
        node = spot[0].group.add_node(cluster, "template/spot")
        for pod in {pod: None for option in spot for pod in option.pods}:
            if profile_of(pod).spot_allowed(pod, cluster):
                cluster.put_pod(dataclasses.replace(pod, node=node.name))
            else:
                refused.add(pod)
    return refused
