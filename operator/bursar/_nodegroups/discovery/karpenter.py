"""A NodePool as node groups: one for each instance type, zone and capacity type that its requirements allow."""

import contextlib
import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from bursar._api.base import seconds
from bursar._cluster.labels import INSTANCE_TYPE, OS
from bursar._nodegroups.discovery.instance_types import ARCH, estimated_node
from bursar._nodegroups.discovery.nodes import as_template, typical
from bursar._nodegroups.groups import KARPENTER, NodeGroup
from bursar._pricing.lookup import capacity_type, well_known
from bursar._pricing.price_list import PriceList
from bursar._pricing.table import Shape
from bursar.framework import CPU, MEMORY, REGION, ZONE, Json, Labels, Node, Requirement, Taint, amount

NODE_POOL, CAPACITY_TYPE = "karpenter.sh/nodepool", "karpenter.sh/capacity-type"

_REMOVAL_SECONDS = 60
_MOST_UNSEEN_GROUPS = 300
# Labels under these are set by the cloud provider, so a pool cannot simply be given the value that it requires.
_PROVIDERS = ("karpenter.k8s.", "karpenter.azure.", "karpenter.kwok.", "eks.amazonaws.com/", "topology.", "node.")

Offering = tuple[str, str, str]
"""An instance type, a zone and a capacity type."""


def _offering(node: Node) -> Offering:
    return (
        well_known(node, "instanceType"),
        well_known(node, "zone"),
        node.labels.get(CAPACITY_TYPE, capacity_type(node)),
    )


class Pool:
    def __init__(self, raw: Json, nodes: Sequence[Node], price_list: PriceList) -> None:
        """`nodes` are all that Karpenter runs, in any pool."""
        self.name: str = raw["metadata"]["name"]
        self._raw, self._price_list = raw, price_list
        template = raw["spec"]["template"]
        self._requirements = [Requirement.parse(each) for each in template["spec"].get("requirements") or ()]
        self._taints = tuple(
            Taint(t["key"], t.get("value", ""), t["effect"]) for t in template["spec"].get("taints") or ()
        )
        self._labels = {
            **{each.key: min(each.values) for each in self._requirements if is_chosen(each)},
            **((template.get("metadata") or {}).get("labels") or {}),
            NODE_POOL: self.name,
        }
        self._running: defaultdict[Offering, list[Node]] = defaultdict(list)
        self._samples: dict[str, Node] = {}
        for node in sorted(nodes, key=lambda node: node.labels[NODE_POOL] == self.name):
            self._samples[_offering(node)[0]] = node
            if node.labels[NODE_POOL] == self.name:
                self._running[_offering(node)].append(node)
        self._zones = self._values(ZONE) or sorted({_offering(node)[1] for node in nodes}) or [""]

    def groups(self, price: Callable[[Node], Node]) -> list[NodeGroup]:
        running = [
            self._group(offering, price(as_template(typical(nodes), _name(self.name, offering))), nodes)
            for offering, nodes in sorted(self._running.items())
        ]
        unseen = [self._group(offering, price(node)) for offering, node in self._unseen()]
        return [*running, *(unseen if self._values(INSTANCE_TYPE) else _worth_listing(unseen))]

    def _unseen(self) -> Iterator[tuple[Offering, Node]]:
        capacity_types = [each for each in self._values(CAPACITY_TYPE) or ["on-demand"] if each != "reserved"]
        shaped = [(self._shape_of(name, node), node) for name, node in self._samples.items()]
        names = self._values(INSTANCE_TYPE) or sorted({*self._samples, *self._price_list.instance_types()})
        # An image that runs today may not run on another architecture.
        arches = self._values(ARCH) or {node.labels.get(ARCH, "amd64") for node in self._samples.values()} or {"amd64"}
        shared = {key: node.labels[key] for node in self._samples.values() for key in (REGION,) if key in node.labels}
        for name in names:
            if sample := self._samples.get(name):
                labels = {k: v for k, v in sample.labels.items() if k == ARCH or k.startswith(_PROVIDERS)}
                labels = {k: v for k, v in labels.items() if "zone" not in k}
                node = Node(name, labels=labels, allocatable=sample.allocatable, capacity=sample.capacity)
            elif shape := self._price_list.shape(name):
                node = estimated_node(name, shape, shaped)
            else:
                continue
            for zone, kind in itertools.product(self._zones, capacity_types):
                offering = name, zone, kind
                labels = {
                    OS: "linux",
                    ARCH: "amd64",
                    **shared,
                    **node.labels,
                    **self._labels,
                    **self._selector(offering),
                }
                if offering not in self._running and labels[ARCH] in arches and self._allows(labels):
                    yield (
                        offering,
                        dataclasses.replace(
                            node,
                            name=_name(self.name, offering),
                            labels=labels,
                            taints=self._taints,
                            annotations=self._known_price(offering),
                        ),
                    )

    def _known_price(self, offering: Offering) -> dict[str, str]:
        """An on-demand price is the same in every zone. A source that knows the node overrules this."""
        sample = self._samples.get(offering[0])
        is_alike = sample is not None and _offering(sample)[2] == offering[2] == "on-demand"
        return dict(as_template(sample, "").annotations) if sample and is_alike else {}

    def _shape_of(self, name: str, node: Node) -> Shape:
        return self._price_list.shape(name) or Shape(node.capacity.get(CPU, 0), node.capacity.get(MEMORY, 0))

    def _group(self, offering: Offering, template: Node, nodes: Sequence[Node] = ()) -> NodeGroup:
        spec, used = self._raw["spec"], (self._raw.get("status") or {}).get("resources") or {}
        room = {
            name: amount(name, most) - amount(name, used.get(name, 0))
            for name, most in (spec.get("limits") or {}).items()
        }
        return NodeGroup(
            template.name,
            dataclasses.replace(template, capacity={**template.capacity, "nodes": 1}),  # A pool may limit their number.
            nodes=tuple(node.name for node in nodes),
            autoscaler=KARPENTER,
            selector=self._selector(offering),
            pool=self.name,
            pool_room=room,
            linger_seconds=_REMOVAL_SECONDS + self._consolidate_after(),
            unavailable=self._problem()
            or ("" if self._allows(template.labels) else "its NodePool no longer allows it"),
            sources=("NodePool", "nodes" if offering[0] in self._samples else "prices"),
        )

    def _selector(self, offering: Offering) -> dict[str, str]:
        pairs = zip((NODE_POOL, INSTANCE_TYPE, ZONE, CAPACITY_TYPE), (self.name, *offering), strict=True)
        return {key: value for key, value in pairs if value}

    def _values(self, key: str) -> list[str]:
        """Those that the requirements list for a label, if they do."""
        lists = [each.values for each in self._requirements if (each.key, each.operator) == (key, "In")]
        return sorted(frozenset.intersection(*lists)) if lists else []

    def _allows(self, labels: Labels) -> bool:
        return all(_accepts(each, labels.get(each.key)) for each in self._requirements)

    def _consolidate_after(self) -> float:
        with contextlib.suppress(ValueError):
            return seconds((self._raw["spec"].get("disruption") or {}).get("consolidateAfter", "0s"))
        return 0

    def _problem(self) -> str:
        conditions = (self._raw.get("status") or {}).get("conditions") or ()
        if self._raw["metadata"].get("deletionTimestamp"):
            return "its NodePool is being deleted"
        if self._raw["spec"].get("replicas") is not None:
            return "its NodePool has a fixed number of nodes"
        is_ready = all(each.get("status") != "False" for each in conditions if each.get("type") == "Ready")
        return "" if is_ready else "its NodePool is not ready"


def _name(pool: str, offering: Offering) -> str:
    return "/".join(filter(None, (pool, *offering)))


def is_chosen(requirement: Requirement) -> bool:
    """Whether Karpenter gives a node one of the listed values, whatever its instance type."""
    key = requirement.key
    is_given = key.startswith(_PROVIDERS) or key in (ARCH, CAPACITY_TYPE)
    return requirement.operator == "In" and bool(requirement.values) and not is_given


def _accepts(requirement: Requirement, value: str | None) -> bool:
    if requirement.operator in ("Gte", "Lte"):  # Karpenter's own.
        return value in requirement.values or requirement._replace(operator=requirement.operator[:2]).accepts(value)
    is_custom = not requirement.key.startswith(_PROVIDERS)
    return requirement.accepts(value) or (value is None and is_custom and requirement.operator == "Exists")


def _worth_listing(groups: list[NodeGroup]) -> list[NodeGroup]:
    """A cloud has thousands of offerings. Of those that are alike in size and place, only the cheapest matters."""
    cheapest: dict[Hashable, NodeGroup] = {}
    for group in sorted((each for each in groups if each.price >= 0), key=lambda each: each.price):
        node = group.template
        cheapest.setdefault((*sorted(node.capacity.items()), node.labels[ARCH], *_offering(node)[1:]), group)
    return list(cheapest.values())[:_MOST_UNSEEN_GROUPS]
