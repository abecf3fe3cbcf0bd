"""Pods that each claim one GPU through dynamic resource allocation, until every GPU is taken."""

from benchmarks.speed import workloads
from benchmarks.speed.arena import Arena
from tests.support import devices as dra

_GPUS_A_NODE = 8
_LARGE_ENOUGH = f'device.capacity["{dra.DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'


def claims(arena: Arena, nodes: int) -> int:
    """On a tenth of the nodes of the other workloads: 500 by default."""
    nodes //= 10
    pods = nodes * _GPUS_A_NODE
    workloads.add_nodes(arena, nodes)
    arena.kube.create(dra.device_class())
    arena.kube.create_many(_slice(workloads.node_name(number)) for number in range(nodes))
    arena.kube.create_many(dra.claim(f"claim-{n:06}", dra.request("gpu", _LARGE_ENOUGH)) for n in range(pods))
    return workloads.add_pending(arena, pods, resourceClaims=[{"name": "gpu", "resourceClaimName": "claim-iiiiii"}])


def _slice(node: str) -> dict:
    """As with a real driver, no two devices have the same attributes."""
    common = {"productName": "Example 80GB", "driverVersion": {"version": "570.86.15"}}
    gpus = [
        dra.device(f"gpu-{n}", common | {"uuid": f"GPU-{node}-{n}", "index": n, "numa": n // 4}, "80Gi")
        for n in range(_GPUS_A_NODE)
    ]
    return dra.resource_slice(node, gpus)
