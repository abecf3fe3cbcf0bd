"""The price that one source gives a node."""

from collections.abc import Callable, Sequence

from bursar._api.pricing import RatesSource
from bursar._capacity.prices.table import ANNOTATION, GPU, LABEL, ON_DEMAND, SPOT, Table, provider_id
from bursar._cluster import labels
from bursar._cluster.capacity_type import is_spot
from bursar._cluster.node import Node
from bursar._cluster.quantity import CPU, MEMORY

Lookup = Callable[[Node], float | None]
"""None for a node that the source does not know."""

_GIB = 2**30
_WELL_KNOWN = {
    "instanceType": (labels.INSTANCE_TYPE, labels.BETA_INSTANCE_TYPE),
    "region": (labels.REGION, labels.BETA_REGION),
    "zone": (labels.ZONE, labels.BETA_ZONE),
    "os": (labels.OS, labels.BETA_OS),
}


def well_known(node: Node, fact: str) -> str:
    current, older = _WELL_KNOWN[fact]
    return node.labels.get(current) or node.labels.get(older, "")


def price_by_rates(rates: RatesSource, node: Node) -> float | None:
    """On capacity, which is what is paid for, and not on allocatable."""
    cpu, memory, resources = rates.cpu, rates.memory_gib, rates.resources
    if rates.spot and is_spot(node.labels):
        given = rates.spot.model_fields_set
        cpu = rates.spot.cpu if "cpu" in given else cpu
        memory = rates.spot.memory_gib if "memory_gib" in given else memory
        resources = resources | rates.spot.resources
    price = cpu * node.capacity.get(CPU, 0) / 1000 + memory * node.capacity.get(MEMORY, 0) / _GIB
    price += sum(rate * node.capacity.get(resource, 0) for resource, rate in resources.items())
    # A node that has not reported its capacity yet, or has nothing with a rate, is unknown rather than free.
    return price if price > 0 else None


def price_by_tables(tables: Sequence[Table], node: Node) -> float | None:
    facts = _facts(node)
    for table in tables:
        if table.rates and (price := price_by_rates(table.rates, node)) is not None:
            return price
        if row := table.nodes.find(facts):
            gpu = table.gpus.find(facts)
            return row.price + (gpu.price * node.capacity.get(GPU, 0) if gpu else 0)
    return None


def _facts(node: Node) -> dict[str, str]:
    facts = {
        "node": node.name,
        "providerID": provider_id(node.provider_id),
        "capacityType": SPOT if is_spot(node.labels) else ON_DEMAND,
        **{fact: well_known(node, fact) for fact in _WELL_KNOWN},
        **{LABEL + key: value for key, value in node.labels.items()},
        **{ANNOTATION + key: value for key, value in node.annotations.items()},
    }
    facts["os"] = facts["os"] or "linux"
    return {key.lower(): value.lower() for key, value in facts.items()}
