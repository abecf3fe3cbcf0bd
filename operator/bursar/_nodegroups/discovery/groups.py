"""The node groups of a cluster, live or from a snapshot."""

import dataclasses
import fnmatch
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from bursar._api.node_groups import GroupEntry
from bursar._cluster.disruption import CONTROL_PLANE_LABELS
from bursar._cluster.node import USER_PRICE_ANNOTATIONS
from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._nodegroups.discovery import config_maps
from bursar._nodegroups.discovery.daemons import overheads
from bursar._nodegroups.discovery.karpenter import NODE_POOL, Pool
from bursar._nodegroups.discovery.nodes import alike, as_template, assign, selector_of, typical
from bursar._nodegroups.groups import CLUSTER_AUTOSCALER, DISABLED, NodeGroup
from bursar._nodegroups.price_checks import with_checked_prices
from bursar._pricing.money import format_price
from bursar._pricing.price_list import PriceList
from bursar.framework import PODS, ZONE, Cluster, Node, Taint, amount

log = logging.getLogger("bursar")


def node_groups(
    cluster: Cluster, price_list: PriceList, profiles: Iterable[Profile], sent: Mapping[str, Node] | None = None
) -> list[NodeGroup]:
    """By name. `sent` are the templates of a request to the expander, which are newer than those that it has kept."""
    entries = [entry for profile in profiles for entry in profile.spec.node_groups]
    templates = dict(config_maps.templates(cluster) if sent is None else sent)
    declared = {entry.name: _declared(entry) for entry in entries if entry.allocatable and "*" not in entry.name}
    nodes = [n for n in cluster.nodes.values() if not n.is_virtual and n.labels.keys().isdisjoint(CONTROL_PLANE_LABELS)]
    pooled = [node for node in nodes if NODE_POOL in node.labels]
    groups = [] if sent is not None else list(_of_pools(cluster, pooled, price_list))
    taken = {name for group in groups for name in group.nodes}
    declared = {name: node for name, node in declared.items() if name not in {group.name for group in groups}}
    others = [node for node in nodes if node.name not in taken]
    groups += _of_cluster_autoscaler(cluster, others, templates, declared, price_list.priced)
    for entry in entries:
        groups = [_edited(each, entry) if _matches(each.name, entry.name) else each for each in groups]
    groups = [
        group if group.overhead else dataclasses.replace(group, overhead=overhead)
        for group, overhead in zip(groups, overheads(groups, cluster), strict=True)
    ]
    return sorted(with_checked_prices(groups, cluster), key=lambda group: group.name)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or ("*" in pattern and fnmatch.fnmatchcase(name, pattern))


def _of_pools(cluster: Cluster, nodes: list[Node], price_list: PriceList) -> Iterator[NodeGroup]:
    for name, raw in cluster.objects["NodePool"].items():
        try:
            yield from Pool(raw, nodes, price_list).groups(price_list.priced)
        except (BursarError, LookupError, TypeError, AttributeError) as error:
            log.warning("Cannot read the NodePool %s: %r", name, error)


def _of_cluster_autoscaler(
    cluster: Cluster,
    nodes: list[Node],
    templates: Mapping[str, Node],
    declared: Mapping[str, Node],
    price: Callable[[Node], Node],
) -> list[NodeGroup]:
    """Also the groups of the nodes that it does not claim."""
    statuses, shapes = config_maps.statuses(cluster), {**declared, **templates}
    members = assign(nodes, {*statuses, *shapes}, shapes)
    groups = []
    for name in {*statuses, *shapes}:
        own, status = members.get(name, []), statuses.get(name)
        known = {"expander": name in templates, "nodes": own, "status": status, "policy": name in declared}
        template = price(
            as_template(templates.get(name) or (typical(own) if own else shapes.get(name)) or Node(""), name)
        )
        if own and math.isnan(template.price):
            template = dataclasses.replace(template, annotations=as_template(typical(own), name).annotations)
        group = NodeGroup(
            name,
            template,
            nodes=tuple(node.name for node in own),
            autoscaler=CLUSTER_AUTOSCALER,
            selector=selector_of(name, template),
            sources=tuple(source for source, found in known.items() if found),
        )
        if status:
            reason = "cluster-autoscaler is backing off from it" if status.backing_off else ""
            group = dataclasses.replace(
                group, min_size=status.min_size, max_size=status.max_size, target=status.target, unavailable=reason
            )
        elif statuses and name in templates:
            group = dataclasses.replace(group, unavailable="cluster-autoscaler's status does not list it")
        groups.append(
            group if template.allocatable else dataclasses.replace(group, unavailable="its size is not known")
        )
    for name, own in alike(members.get("", ())).items():
        name += "/unmanaged" * (name in statuses or name in shapes)
        template = price(as_template(typical(own), name))
        names = tuple(node.name for node in own)
        groups.append(NodeGroup(name, template, nodes=names, selector=selector_of(name, template), sources=("nodes",)))
    return _told_apart(groups)


def _told_apart(groups: list[NodeGroup]) -> list[NodeGroup]:
    """A pool that spans zones is a group in each."""
    users = Counter(frozenset(group.selector.items()) for group in groups)
    return [
        dataclasses.replace(group, selector={**group.selector, ZONE: group.template.labels[ZONE]})
        if users[frozenset(group.selector.items())] > 1 and ZONE in group.template.labels
        else group
        for group in groups
    ]


def _amounts(quantities: Mapping[str, str | float]) -> dict[str, int]:
    return {name: amount(name, quantity) for name, quantity in quantities.items()}


def _declared(entry: GroupEntry) -> Node:
    allocatable = {PODS: 110} | _amounts(entry.allocatable)
    return Node(entry.name, labels=entry.labels, allocatable=allocatable, capacity=allocatable)


def _edited(group: NodeGroup, entry: GroupEntry) -> NodeGroup:
    """Sizes can only be narrowed, since the autoscaler keeps to its own."""
    node = group.template
    price = {} if entry.price is None else {USER_PRICE_ANNOTATIONS[0]: format_price(entry.price)}
    template = dataclasses.replace(
        node,
        labels={**node.labels, **entry.labels},
        annotations={**node.annotations, **price},
        allocatable={**node.allocatable, **_amounts(entry.allocatable)},
        taints=tuple(dict.fromkeys((*node.taints, *(Taint(t.key, t.value, t.effect) for t in entry.taints)))),
    )
    return dataclasses.replace(
        group,
        template=template,
        overhead=group.overhead if entry.overhead is None else {PODS: 0} | _amounts(entry.overhead),
        min_size=max(group.min_size, entry.min_size or 0),
        max_size=min((size for size in (group.max_size, entry.max_size) if size is not None), default=None),
        unavailable=group.unavailable if entry.enabled else DISABLED,
        sources=tuple(dict.fromkeys((*group.sources, "policy"))),
    )
