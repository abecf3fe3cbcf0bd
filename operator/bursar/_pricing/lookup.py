"""The price that one table gives a node."""

import re

from bursar._api.pricing import RatesSource
from bursar._cluster import labels
from bursar._cluster.accelerators import NVIDIA_GPU
from bursar._cluster.commitments import region_of_zone
from bursar._cluster.node import Node
from bursar._cluster.quantity import CPU, MEMORY
from bursar._pricing.table import ANNOTATION, LABEL, ON_DEMAND, SPOT, ZONE_ID, PriceRow, Table, provider_id

_MODEL_LABELS = ("cloud.google.com/gke-accelerator", "nvidia.com/gpu.product")
_GIB = 2**30
_OF_A_TYPE = {"name", "instanceType", "os", "capacityType", "region"}
_LOCAL_ZONE = re.compile(r"([a-z]{2}(?:-gov)?-[a-z]+-\d+(?:-[a-z0-9]+)+?-\d+)[a-z]?")
_WELL_KNOWN = {
    "instanceType": (labels.INSTANCE_TYPE, labels.BETA_INSTANCE_TYPE),
    "region": (labels.REGION, labels.BETA_REGION),
    "zone": (labels.ZONE, labels.BETA_ZONE),
    "os": (labels.OS, labels.BETA_OS),
}


def well_known(node: Node, fact: str) -> str:
    current, older = _WELL_KNOWN[fact]
    return node.labels.get(current) or node.labels.get(older, "")


def capacity_type(node: Node) -> str:
    return SPOT if node.is_spot else ON_DEMAND


def kind_of(node: Node) -> str:
    """Its instance type or, with none, its size. Memory differs by a few pages between machines of one size."""
    if instance_type := well_known(node, "instanceType"):
        return instance_type
    size = f"{node.capacity.get(CPU, 0) / 1000:g}cpu-{round(node.capacity.get(MEMORY, 0) / 2**30)}gi"
    return f"{size}-{gpus:g}gpu" if (gpus := node.accelerators.total) else size


def row_for(table: Table, node: Node) -> PriceRow | None:
    return _row(table, _facts(node))


def _row(table: Table, facts: dict[str, str]) -> PriceRow | None:
    """A Local Zone has prices of its own, so a row for its parent region counts only if it says more than that."""
    row = table.nodes.find(facts)
    if not (local := local_zone(facts["zone"])):
        return row
    if row and "region" in row.match and row.match.keys() <= _OF_A_TYPE:
        row = None
    own = table.nodes.find(facts | {"region": local})
    return own if row is None or (own and "region" in own.match) else row


def local_zone(zone: str) -> str:
    """The name under which AWS prices a Local or Wavelength Zone, such as `us-west-2-lax-1`. Empty for any other."""
    found = _LOCAL_ZONE.fullmatch(zone.lower())
    return found[1] if found else ""


def price_in(table: Table, node: Node) -> float | None:
    """None for a node that the table does not know."""
    if table.rates:
        return _price_by_rates(table.rates, node)
    facts = _facts(node)
    row = _row(table, facts)
    if row is None:
        return None
    gpus = node.accelerators.physical.get(NVIDIA_GPU, 0)
    gpu = table.gpus.find(facts) if gpus else None
    if table.needs_gpu_row and gpu is None and (gpus or not row.price):
        return None
    return row.price + (gpu.price * gpus if gpu else 0)


def caveat(table: Table, node: Node) -> str | None:
    """What is doubtful in the price that the table gives the node, or why it gives none. It follows node names."""
    if table.rates:
        return None
    facts = _facts(node)
    row = _row(table, facts)
    if row is None:
        if node.is_spot and _row(table, facts | {"capacitytype": ON_DEMAND}):
            return "no spot price, only an on-demand one, so none is used"
        if table.nodes.find(facts):
            return f"no price for {local_zone(facts['zone'])}, only for its parent region, so none is used"
        return None
    if not all(key in ("name", "instanceType", "os", "capacityType", "zone", "region") for key in row.match):
        return None
    if row.match.get("name", "").lower() == facts["node"]:
        return None
    if (local := local_zone(facts["zone"])) and row.match.keys().isdisjoint(("zone", "region")):
        return f"no price for {local}, so the one price for the type is used; add a zone column"
    if node.is_spot and "capacityType" not in row.match:
        return "no spot price, so the one price for the type is used; add a spot column"
    if facts["os"] == "windows" and "os" not in row.match:
        return "no Windows price, so the one price for the type is used; add a Windows column"
    shape = table.shapes.get(facts["instancetype"])
    leaves_out_gpus = table.needs_gpu_row or (shape is not None and shape.gpus == 0)
    if leaves_out_gpus and NVIDIA_GPU in node.accelerators.physical and not table.gpus.find(facts):
        return "no price for the attached GPUs"
    return None


def gpu_model(name: str) -> str:
    """One spelling for `nvidia-tesla-a100`, `NVIDIA-A100-SXM4-40GB` and `A100`. Only the A100's memory sets a price."""
    found = re.search(r"\b[a-z]{1,2}\d{1,3}[a-z]?\b(-mega)?", name.lower())
    model = found[0] if found else name.lower()
    return f"{model}-80gb" if model == "a100" and "80gb" in name.lower() else model


def _price_by_rates(rates: RatesSource, node: Node) -> float | None:
    """On capacity, which is what is paid for, and not on allocatable."""
    if rates.spot and node.is_spot:
        given = rates.spot.model_dump(exclude_unset=True) | {"resources": rates.resources | rates.spot.resources}
        rates = rates.model_copy(update=given)
    price = rates.cpu * node.capacity.get(CPU, 0) / 1000 + rates.memory_gib * node.capacity.get(MEMORY, 0) / _GIB
    physical = node.accelerators.physical
    # A rate for a part of a device, such as a MIG slice, takes the place of the whole device's.
    by_the_unit = {name: rate for name, rate in rates.resources.items() if name not in physical}
    price += sum(rate * node.capacity.get(name, 0) for name, rate in by_the_unit.items())
    for name, count in physical.items():
        parts = (part for part in by_the_unit if part.partition("/")[0] == name.partition("/")[0])
        rated = sum(node.accelerators.per_unit.get(part, 0) * node.capacity.get(part, 0) for part in parts)
        price += rates.resources.get(name, rates.accelerator) * max(count - rated, 0)
    # A node that has not reported its capacity yet, or has nothing with a rate, is unknown rather than free.
    return price if price > 0 else None


def _facts(node: Node) -> dict[str, str]:
    zone = well_known(node, "zone")
    facts = {
        "node": node.name,
        "providerID": provider_id(node.provider_id),
        "capacityType": capacity_type(node),
        "zoneID": node.labels.get(labels.AWS_ZONE_ID) or (zone if ZONE_ID.fullmatch(zone) else ""),
        "accelerator": next((gpu_model(node.labels[key]) for key in _MODEL_LABELS if key in node.labels), ""),
        **{fact: well_known(node, fact) for fact in _WELL_KNOWN},
        **{LABEL + key: value for key, value in node.labels.items()},
        **{ANNOTATION + key: value for key, value in node.annotations.items()},
    }
    facts["os"] = facts["os"] or "linux"
    facts["region"] = region_of(node)
    return {key.lower(): value.lower() for key, value in facts.items()}


def region_of(node: Node) -> str:
    """From its label, or else from the name of its zone: `us-east-1a`, `us-central1-a` or `eastus-1`."""
    return well_known(node, "region") or region_of_zone(well_known(node, "zone"))
