"""From cluster-autoscaler's options to the one to take. It does no I/O, and leaves the cluster as it was."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bursar._api.memory import Backoff
from bursar._api.policy import DEFAULT_SCHEDULER_NAME
from bursar._engine.profile import Profile
from bursar._nodegroups.buying import Option
from bursar._nodegroups.choosing import allowed, best_first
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
    backoffs: Mapping[str, Backoff] | None = None,
) -> Choice:
    """`backoffs` are of spot markets."""
    everything = [offer.group for offer in offers]
    if asked := _asked_for(offers):
        return Choice([asked], "placeholder", f"Chose {asked}, which a placeholder pod asks for")
    by_name = {group.name: group for group in groups}
    options = [Option(by_name[name], nodes, pods) for name, nodes, pods in offers if name in by_name and nodes > 0]

    def profile_of(pod: Pod) -> Profile:
        return profiles.get(pod.spec.scheduler_name, profiles[DEFAULT_SCHEDULER_NAME])

    left = allowed(options, cluster, profile_of, backoffs or {})
    priced = [option for option in left if option.group.price >= 0]
    if not priced and len(left) == len(options):
        return Choice(everything, "unchanged", "no group on offer has a price")
    if not priced:
        names = [option.group.name for option in left]
        return Choice(names, "narrowed", f"Left {', '.join(names[:5])}: the others are ruled out or less preferred")
    best, *others = best_first(priced, cluster, groups, profile_of, growth)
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
