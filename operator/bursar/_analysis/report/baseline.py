"""The bill now against the bill then, by the unit, so that growth is not taken for waste, nor padding for growth."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from bursar._analysis.report.costs import Costs
from bursar._analysis.snapshot.contents import Snapshot
from bursar._analysis.snapshot.state import State, build_state
from bursar._cluster.workloads import Workload, has_replicas, workload_of
from bursar._pricing.default_rates import PER_GPU
from bursar._pricing.lookup import capacity_type, region_of, well_known
from bursar._pricing.shares import WORTH
from bursar._pricing.table import PriceRow, Table
from bursar._sizing.history import sized_as
from bursar.framework import CPU, MEMORY, Json, Node, Pod


@dataclass(frozen=True)
class Moment:
    """Of the priced nodes. DaemonSets come with the nodes, so their requests are no demand."""

    taken: str
    nodes: int
    cost: float
    cpu: float
    memory: float
    """In GiB."""
    sizes: dict[Workload, list[float]]
    """What each pod requests: CPU, memory and accelerators together, by their usual worth."""
    spot_share: float
    """Of the requested CPU."""
    replicated: int
    """Workloads with several replicas. The next two are shares of those."""
    on_several_nodes: float | None
    in_several_zones: float | None

    @classmethod
    def of(cls, state: State, costs: Costs) -> "Moment":
        nodes = {each.name: state.cluster.nodes[each.name] for each in costs.nodes}
        cpu = memory = on_spot = 0.0
        sizes = defaultdict(list)
        homes: defaultdict[Workload | None, list[Node]] = defaultdict(list)
        for pod, _ in costs.pods:
            node = state.cluster.nodes[pod.node]
            if has_replicas(pod) and not pod.deleting:
                homes[workload_of(pod)].append(node)
            if pod.node in nodes and not pod.is_daemon:
                cpu, memory = cpu + pod.requests.get(CPU, 0), memory + pod.requests.get(MEMORY, 0)
                on_spot += pod.requests.get(CPU, 0) * node.is_spot
                sizes[sized_as(pod)].append(_size(pod, node))
        several = [each for each in homes.values() if len(each) > 1]
        return cls(
            state.snapshot.taken_text,
            len(nodes),
            costs.total,
            cpu / 1000,
            memory / 2**30,
            dict(sizes),
            on_spot / cpu if cpu else 0.0,
            len(several),
            _ratio(sum(len({node.name for node in each}) > 1 for each in several), len(several)),
            _ratio(sum(len({well_known(node, "zone") for node in each}) > 1 for each in several), len(several)),
        )

    @property
    def demand(self) -> float:
        return math.fsum(map(math.fsum, self.sizes.values()))

    @property
    def per_cpu(self) -> float | None:
        return _ratio(self.cost, self.cpu)

    @property
    def per_gib(self) -> float | None:
        return _ratio(self.cost, self.memory)

    def as_json(self) -> Json:
        return {
            "taken": self.taken,
            "nodes": self.nodes,
            "cost": self.cost,
            "requestedCpu": self.cpu,
            "requestedGiB": self.memory,
            "costPerCpu": self.per_cpu,
            "costPerGiB": self.per_gib,
            "spotShare": self.spot_share,
            "replicatedWorkloads": self.replicated,
            "onSeveralNodes": self.on_several_nodes,
            "inSeveralZones": self.in_several_zones,
        }


@dataclass(frozen=True)
class Baseline:
    then: Moment
    now: Moment
    is_comparable: bool
    """False if one side has true prices and the other estimates."""

    @classmethod
    def of(cls, then: State, now: State, costs: Costs) -> "Baseline":
        return cls(Moment.of(then, Costs.of(then.cluster)), Moment.of(now, costs), then.estimated == now.estimated)

    @property
    def growth(self) -> float | None:
        """Today's pods over the baseline's, each at the size that its workload had then. A new one is as it is now."""
        at_old_sizes = (
            len(sizes) * fmean(self.then.sizes.get(workload, sizes)) for workload, sizes in self.now.sizes.items()
        )
        return _ratio(math.fsum(at_old_sizes), self.then.demand)

    @property
    def saving(self) -> float | None:
        """By the hour: the baseline's bill, grown as the pods have, less today's."""
        if not (self.is_comparable and self.growth and self.now.demand):
            return None
        return self.then.cost * self.growth - self.now.cost

    @property
    def from_sizes(self) -> float | None:
        """The part of the saving that the change of requests is worth, at the baseline's cost for each unit."""
        if self.saving is None or not self.growth:
            return None
        return round(self.then.cost * (self.growth - self.now.demand / self.then.demand), 9)

    def as_json(self) -> Json:
        return {
            "then": self.then.as_json(),
            "now": self.now.as_json(),
            "growth": self.growth,
            "saving": self.saving,
            "fromSizes": self.from_sizes,
        }


def priced_like(snapshot: Snapshot, now: State) -> State:
    """The baseline, priced by the same `--prices` as the present. One with no prices at all gets today's."""
    then = build_state(replace(snapshot, notes=[*snapshot.notes]), table=now.given_prices)
    if then.estimated and not now.estimated and (table := _prices_by_type(list(now.cluster.nodes.values()))).rows:
        then = build_state(replace(snapshot, notes=[*snapshot.notes]), table=table)
        then.snapshot.note("it has no prices of its own, so its nodes cost what those of their type do today")
    now.snapshot.notes += [f"the baseline: {note}" for note in then.notes if note not in now.notes]
    return then


def _prices_by_type(nodes: Sequence[Node]) -> Table:
    prices = defaultdict(list)
    for node in nodes:
        if (instance_type := well_known(node, "instanceType")) and not math.isnan(node.price) and node.price:
            prices[instance_type, capacity_type(node), region_of(node), well_known(node, "os") or "linux"].append(
                node.price
            )
    table = Table("today's prices")
    for kind, each in prices.items():
        table.add(
            PriceRow(1, dict(zip(("instanceType", "capacityType", "region", "os"), kind, strict=True)), median(each))
        )
    return table


def _size(pod: Pod, node: Node) -> float:
    devices = sum(part * pod.requests.get(name, 0) for name, part in node.accelerators.per_unit.items())
    return devices * PER_GPU + sum(worth * pod.requests.get(name, 0) for name, worth in WORTH.items())


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
