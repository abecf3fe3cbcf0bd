"""Times one call to the expander on a large cluster, with no API server.

python -m benchmarks.buying [--nodes N] [--groups N] [--pods N]
"""

import argparse
import dataclasses
import time
from random import Random

from benchmarks.markdown import detail, table
from bursar._engine.profile import Profile
from bursar._nodegroups.discovery.groups import node_groups
from bursar._nodegroups.groups import NodeGroup
from bursar._nodegroups.growth import Growth
from bursar._pricing.price_list import PriceList
from bursar._servers.expander import wire
from bursar._servers.expander.choice import choose
from bursar.framework import Cluster, Pod
from tests.nodegroups.clusters import POOL, group
from tests.servers.expander.client import field, request
from tests.support import replica


def fleet(nodes: int, count: int) -> tuple[Cluster, list[NodeGroup]]:
    """Nodes from a fifth to four fifths full, of the replicas of many services."""
    rng, cluster = Random(0), Cluster()
    shapes = [(rng.choice((4, 8, 16, 32, 64)), rng.choice((2, 4, 8))) for _ in range(count)]
    groups = [
        group(
            f"g{n}", cpu, round(cpu * (0.03 + 0.004 * gib) * rng.uniform(1, 1.3), 4), cpu * gib, labels={POOL: f"g{n}"}
        )
        for n, (cpu, gib) in enumerate(shapes)
    ]
    sizes = [rng.choice((250, 500, 1000, 2000)) for _ in range(nodes)]
    services = [Pod.parse(replica(f"s{n}", cpu=f"{cpu}m", memory=f"{cpu * 2}Mi")) for n, cpu in enumerate(sizes)]
    members: list[list[str]] = [[] for _ in groups]
    for number in range(nodes):
        node = groups[at := rng.randrange(count)].add_node(cluster, f"n{number}")
        members[at].append(node.name)
        left = node.allocatable["cpu"] * rng.uniform(0.2, 0.8)
        while left > 0:
            pod = rng.choice(services)
            cluster.put_pod(dataclasses.replace(pod, uid=f"p{len(cluster.pods)}", node=node.name))
            left -= pod.requests["cpu"]
    return cluster, [dataclasses.replace(each, nodes=tuple(own)) for each, own in zip(groups, members, strict=True)]


def _entries(number: int, values: dict[str, str], *, quantities: bool = False) -> bytes:
    pairs = (field(1, key) + field(2, field(1, value) if quantities else value) for key, value in values.items())
    return b"".join(field(number, pair) for pair in pairs)


def expander_request(groups: list[NodeGroup], pods: int) -> bytes:
    """Every option holds every pod, and each pod is about 1 KB, as a real one is."""
    encoded = [
        field(1, field(1, f"p{n}") + field(17, b"." * 900))
        + field(2, field(2, field(8, _entries(2, {"cpu": f"{100 + n}m", "memory": "1Gi"}, quantities=True))))
        for n in range(pods)
    ]
    templates = {}
    for each in groups:
        room = {name: f"{value}m" if name == "cpu" else str(value) for name, value in each.usable.items()}
        meta = _entries(11, {POOL: each.name}) + _entries(12, dict(each.template.annotations))
        templates[each.name] = field(1, meta) + field(3, _entries(2, room, quantities=True))
    return request({each.name: (1, encoded) for each in groups}, templates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"nodes": 5000, "groups": 200, "pods": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    cluster, groups = fleet(arguments.nodes, arguments.groups)
    profiles = {"bursar": Profile()}
    detail(f"The cluster has {len(cluster.pods):,} pods.")

    data = expander_request(groups, arguments.pods)
    rows = []
    for call in ("the first answer", "a later answer"):
        began = time.process_time()
        wire.offered(data)
        asked = wire.read_request(data)
        parsed = time.process_time()
        known = node_groups(cluster, PriceList(), profiles.values(), asked.templates)
        result = choose(asked.offers, known, cluster, profiles, Growth()).result
        ended = time.process_time()
        detail(f"{call}: {result}")
        rows.append([call, f"{ended - began:.2f}", f"{ended - parsed:.2f}"])
    title = f"the expander, for {len(groups):,} groups and {arguments.pods:,} pods on {arguments.nodes:,} nodes"
    print(table([title, "CPU seconds", "of those, on the event loop"], rows))


if __name__ == "__main__":
    main()
