"""Times the planner as the cluster grows, beside the time to load that cluster. It needs no API server.

Each node has 30 pods. In `loose`, nodes are 20 to 80% full; in `tight`, all are nearly full; in `local`, they are as in
`loose`, but each has a pod with a local volume, so that nothing can move.
"""

import argparse
import dataclasses
import gc
import time
from random import Random

from benchmarks.markdown import detail, grouped, table
from bursar._api.rebalance import RebalanceLimits
from bursar._consolidation import planner
from bursar._consolidation.settings import Settings
from bursar._engine.profile import Profile
from bursar._nodegroups.groups import CLUSTER_AUTOSCALER, NodeGroup
from bursar.framework import HOSTNAME, ZONE, Cluster, Pod
from tests.nodegroups.clusters import group
from tests.support import controller, replica

PODS_A_NODE = 30
REPLICAS = 15
SIZES = (125, 250, 375, 500, 625, 750, 875, 1000)
KINDS = {"loose": "20 to 80% full", "tight": "nearly full", "local": "held by a local volume"}
LIMITS = {
    "a plan": RebalanceLimits(),
    "with `--replace`": RebalanceLimits(replace={}),
    "and no limit on moves or spend": RebalanceLimits(max_moves=1_000_000, replace={"maxExtraSpend": 1e9}),
}


def add_local_pod(cluster: Cluster, node: str) -> None:
    meta = {"name": node, "namespace": "default", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    here = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}]}
    volume = {"local": {}, "nodeAffinity": {"required": here}}
    cluster.put_object("PersistentVolume", {"metadata": {"name": node}, "spec": volume})
    cluster.put_object("PersistentVolumeClaim", {"metadata": meta, "spec": {"volumeName": node}})
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": node}}
    cluster.put_pod(Pod.parse(replica("db", node, kind="StatefulSet", volumes=[claim])))


def fleet(kind: str, nodes: int) -> tuple[Cluster, list[NodeGroup]]:
    rng = Random(0)
    cluster = Cluster()
    groups = [
        group(f"{cpu}-{gib}-{zone}", cpu, cpu * (0.03 + 0.004 * gib), cpu * gib, labels={ZONE: zone})
        for cpu in (4, 8, 16, 32, 64)
        for gib in (2, 4, 8)
        for zone in "abc"
    ]
    running = [each for each in groups if each.name.startswith("32-4-")]
    names = [running[number % 3].add_node(cluster, f"n{number}").name for number in range(nodes)]
    for start in range(0, nodes, REPLICAS):
        size = SIZES[-1] if kind == "tight" else rng.choice(SIZES[1:-1])
        for number in range(PODS_A_NODE - (kind == "local")):
            name, requests = f"s{start}-{number}", {"cpu": f"{size}m", "memory": f"{size * 4}Mi"}
            homes = names[start : start + REPLICAS]
            cluster.put_object("ReplicaSet", controller(name, len(homes), kind="ReplicaSet", **requests))
            pod = Pod.parse(replica(name, homes[0], **requests))
            for home in homes:
                cluster.put_pod(dataclasses.replace(pod, uid=f"{name}-{home}", name=f"{name}-{home}", node=home))
    for name in names if kind == "local" else ():
        add_local_pod(cluster, name)
    members = {each.name: tuple(names[at::3]) for at, each in enumerate(running)}
    return cluster, [
        dataclasses.replace(each, nodes=members.get(each.name, ()), autoscaler=CLUSTER_AUTOSCALER) for each in groups
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1250, 5000])
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=list(KINDS))
    arguments = parser.parse_args()
    rows = [_row(kind, nodes) for kind in arguments.kind for nodes in arguments.nodes]
    print(table(["the planner, on nodes that are", "nodes", "copying the cluster", *LIMITS], grouped(rows)))


def _row(kind: str, nodes: int) -> list[str]:
    """CPU seconds, with the moves planned in brackets. Each plan has a fresh copy, as in the operator."""
    detail(f"{kind}, {nodes:,} nodes")
    cluster, groups = fleet(kind, nodes)
    gc.freeze()
    cells = []
    for limits in LIMITS.values():
        began = time.process_time()
        copy = cluster.copier()()
        copied = time.process_time()
        plan = planner.plan(copy, groups, Settings({"bursar": Profile()}, limits))
        cells.append(f"{time.process_time() - copied:.1f} ({len(plan.moves):,})")
    return [KINDS[kind], f"{nodes:,}", f"{copied - began:.1f}", *cells]


if __name__ == "__main__":
    main()
