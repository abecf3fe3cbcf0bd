"""The bill of a settled cluster, and the rules of docs/availability.md, judged with none of bursar's code."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from benchmarks.peers.instances import TYPES, ZONES, Size, bound
from benchmarks.peers.mirror import Mirror, is_live, is_spot, node_of, workload_of
from benchmarks.peers.workload import DAEMONS, Workload
from tests.nodegroups.clusters import TYPE, ZONE

_DAEMONS = Size(sum(each.millicores for each in DAEMONS.values()), sum(each.mib for each in DAEMONS.values()))


def measure(mirror: Mirror, wanted: Mapping[str, Workload], spot: bool) -> dict:
    with mirror.lock:
        fleet = {name: _described(node) for name, node in mirror.nodes.items()}
        pods = [pod for pod in mirror.pods.values() if workload_of(pod) and is_live(pod) and node_of(pod) in fleet]
    places = defaultdict(list)
    for pod in pods:
        node = fleet[node_of(pod)]
        node["pods"].append(pod["metadata"]["name"])
        places[workload_of(pod)].append(node)
    demand = Size(
        sum(each.replicas * each.size.millicores for each in wanted.values()),
        sum(each.replicas * each.size.mib for each in wanted.values()),
    )
    return {
        "bill": sum(node["price"] for node in fleet.values()),
        "bound": bound(demand, _DAEMONS, spot),
        "pods": len(pods),
        "one_zone": sorted(name for name, nodes in places.items() if _is_in_one_zone(wanted[name], nodes)),
        "broken_rules": sorted(
            f"{name}: {rule}" for name, nodes in places.items() for rule in _broken_rules(wanted[name], nodes)
        ),
        "fleet": sorted(fleet.values(), key=lambda node: -node["price"]),
    }


def _described(node: dict) -> dict:
    labels = node["metadata"]["labels"]
    return {
        "name": node["metadata"]["name"],
        "type": labels[TYPE],
        "zone": labels[ZONE],
        "spot": is_spot(node),
        "price": TYPES[labels[TYPE]].price(is_spot(node)),
        "pods": [],
    }


def _is_in_one_zone(workload: Workload, nodes: Sequence[dict]) -> bool:
    return workload.kind != "Job" and len(nodes) > 1 and len({node["zone"] for node in nodes}) == 1


def _broken_rules(workload: Workload, nodes: Sequence[dict]) -> Iterator[str]:
    """`nodes` has the node of each pod."""
    on_spot = sum(node["spot"] for node in nodes)
    if workload.protected and on_spot:
        yield "do-not-disrupt on spot"
    if workload.kind == "Job":
        return
    if workload.kind == "StatefulSet" and on_spot:
        yield "a StatefulSet on spot"
    elif on_spot > len(nodes) * 2 // 3:
        yield "over two thirds on spot"
    if len(nodes) > 1 and len({node["name"] for node in nodes}) == 1:
        yield "on one node"
    if len({node["zone"] for node in nodes}) < min(len(nodes), len(ZONES)):
        yield "too few zones"
