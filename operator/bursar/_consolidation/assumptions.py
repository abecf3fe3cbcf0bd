"""What a plan takes for granted about the bill."""

import re
from collections.abc import Iterator

from bursar._cluster.commitments import declared_commitments
from bursar._consolidation.plan import Plan
from bursar._pricing.lookup import well_known
from bursar._pricing.price_list import some_of
from bursar.framework import Cluster, Node


def on_commitments(plan: Plan, cluster: Cluster) -> Iterator[str]:
    """Work that leaves a family would strand a reservation of which bursar was not told."""
    nodes = plan.with_launches(cluster.nodes)
    left: set[str] = set()
    for command in () if declared_commitments(cluster) else plan.commands:
        homes = {_family(nodes[move.to]) for move in command.moves}
        left |= set(map(_family, command.emptied)) - homes - {""}
    if left:
        yield (
            f"The plan moves work off on-demand {some_of(sorted(left))} nodes, and assumes that no Reserved Instance, "
            "Savings Plan or other commitment pays for them. If one does, add it to pricing.commitments."
        )


def _family(node: Node) -> str:
    """`m5` of m5.large, `n2` of n2-standard-4, and `Standard_Ds_v5` of Standard_D4s_v5. Empty for spot."""
    name = "" if node.is_spot else well_known(node, "instanceType")
    if name.lower().startswith("standard_"):
        return re.sub(r"[\d-]+", "", name, count=1)
    return name.partition("." if "." in name else "-")[0]
