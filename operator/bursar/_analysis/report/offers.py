"""Node groups that the cluster does not have, and could: other sizes of its types, and spot versions of them."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from bursar._cluster.capacity_type import as_spot
from bursar._cluster.labels import BETA_INSTANCE_TYPE
from bursar._nodegroups.discovery.instance_types import estimated_node
from bursar._nodegroups.groups import KARPENTER, NodeGroup
from bursar._pricing.cloud.providers import cloud_of
from bursar._pricing.lookup import well_known
from bursar._pricing.price_list import PriceList
from bursar.framework import Node

# The types that differ only in size, or in memory for each CPU: c6i, m6i and r6i; n2-standard and n2-highmem.
_SERIES = re.compile(r"[cmr](\d[a-z-]*\.)(?:medium|large|\d*xlarge)|([a-z0-9]+-)(?:standard|highmem|highcpu)-\d+")
_MOST_GROUPS, _SIZE_RATIO = 6, 4


def other_types(groups: Sequence[NodeGroup], prices: PriceList) -> Iterator[NodeGroup]:
    """Karpenter's pools already offer all that they may buy."""
    running = {well_known(group.template, "instanceType") for group in groups}
    unused = [name for name in prices.instance_types() if name not in running]
    for group in _largest(groups):
        current = well_known(group.template, "instanceType")
        if (series := _series(current)) and (size := prices.shape(current)) and not size.gpus:
            for name in (name for name in unused if _series(name) == series):
                shape = prices.shape(name)
                if shape and size.cpu / _SIZE_RATIO <= shape.cpu <= size.cpu * _SIZE_RATIO:
                    node = estimated_node(name, shape, [(size, group.template)])
                    labels = {**group.template.labels, **node.labels}
                    labels.pop(BETA_INSTANCE_TYPE, None)
                    node = dataclasses.replace(node, labels=labels, taints=group.template.taints)
                    yield _proposed(group, prices.priced(node), name)


def spot_versions(groups: Sequence[NodeGroup], prices: PriceList) -> Iterator[NodeGroup]:
    for group in _largest(groups):
        if cloud_of(group.template) and not group.template.is_spot:
            node = prices.priced(
                dataclasses.replace(group.template, labels=as_spot(group.template.labels), annotations={})
            )
            if node.price < group.price:
                yield _proposed(group, node, "spot")


def _largest(groups: Sequence[NodeGroup]) -> list[NodeGroup]:
    own = (group for group in groups if group.nodes and group.price > 0 and group.autoscaler != KARPENTER)
    return sorted(own, key=lambda group: -group.price * len(group.nodes))[:_MOST_GROUPS]


def _series(instance_type: str) -> str | None:
    found = _SERIES.fullmatch(instance_type)
    return found and (found[1] or found[2])


def _proposed(like: NodeGroup, template: Node, suffix: str) -> NodeGroup:
    return NodeGroup(f"{like.name}/as-{suffix}", template, overhead=like.overhead)
