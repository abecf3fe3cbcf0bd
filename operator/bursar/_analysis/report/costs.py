"""Where the money goes. Amounts are by the hour."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from bursar._capacity.prices.lookup import well_known
from bursar._capacity.shares import Shares
from bursar._cluster.node import PRICE_SOURCE_ANNOTATION, USER_PRICE_ANNOTATIONS
from bursar._cluster.quantity import CPU, MEMORY, describe
from bursar.framework import Cluster, Node


@dataclass(frozen=True, slots=True)
class NodeCost:
    name: str
    type: str
    price: float
    """NaN when unknown."""
    source: str
    pods: int
    fill: float
    """The share of the node's worth that pods request; `cpu` and `memory` are the shares of those alone."""
    cpu: float
    memory: float

    @property
    def idle(self) -> float:
        return self.price * (1 - self.fill)


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    count: int
    """A namespace's pods, or a type's nodes."""
    cost: float
    idle: float = 0.0


@dataclass(frozen=True)
class Costs:
    """The types add up to the total, and so do the namespaces with the idle cost. Each list has the dearest first."""

    nodes: list[NodeCost]
    unpriced: list[NodeCost]
    namespaces: list[Part]
    types: list[Part]

    @property
    def total(self) -> float:
        return math.fsum(node.price for node in self.nodes)

    @property
    def idle(self) -> float:
        return math.fsum(node.idle for node in self.nodes)

    @classmethod
    def of(cls, cluster: Cluster) -> "Costs":
        shares = Shares(cluster)
        spent: defaultdict[str, float] = defaultdict(float)
        pods_in: Counter[str] = Counter()
        priced: list[NodeCost] = []
        unpriced: list[NodeCost] = []
        for name, node in sorted(cluster.nodes.items()):
            pods = [pod for pod in cluster.pods_on(name) if pod.uid not in cluster.nominees]
            taken, price = [shares.of(pod.requests, cluster.row_of[name]) for pod in pods], node.price
            cpu, memory = (
                sum(pod.requests.get(each, 0) for pod in pods) / max(node.allocatable.get(each, 0), 1)
                for each in (CPU, MEMORY)
            )
            cost = NodeCost(name, _type(node), price, _source(node), len(pods), min(sum(taken), 1), cpu, memory)
            (unpriced if math.isnan(price) else priced).append(cost)
            for pod, share in zip(pods, taken, strict=True):
                pods_in[pod.namespace] += 1
                spent[pod.namespace] += 0 if math.isnan(price) else price * share
        namespaces = [Part(name, count, spent[name]) for name, count in pods_in.items()]
        priced.sort(key=lambda node: -node.price)
        return cls(priced, unpriced, _dearest_first(namespaces), _dearest_first(_by_type(priced)))


def _by_type(nodes: list[NodeCost]) -> list[Part]:
    groups = defaultdict(list)
    for node in nodes:
        groups[node.type].append(node)
    return [Part(name, len(of), sum(n.price for n in of), sum(n.idle for n in of)) for name, of in groups.items()]


def _dearest_first(parts: list[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: (-part.cost, part.name))


def _type(node: Node) -> str:
    name = well_known(node, "instanceType")
    if not name:  # Like machines differ by a few KiB of memory.
        name = f"{describe(CPU, node.capacity.get(CPU, 0))} CPU, {node.capacity.get(MEMORY, 0) / 2**30:.0f} GiB"
    return f"{name} (spot)" if node.is_spot else name


def _source(node: Node) -> str:
    if any(key in node.annotations for key in USER_PRICE_ANNOTATIONS):
        return "set on the node"
    return node.annotations.get(PRICE_SOURCE_ANNOTATION) or "set on the node"
