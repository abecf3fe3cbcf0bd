"""What is in the cluster when a scheduler starts. Every count scales with the number of nodes.

Each workload returns how many pods a scheduler should bind. Words such as `iiiiii` are placeholders for `Arena.clone`.
"""

import random
import time

from benchmarks.speed import realistic
from benchmarks.speed.arena import Arena
from tests.support import node, pod, priority_class

MEASURED = {"measured": "yes"}
_ZONE, _HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
SHAPES = (("4", "16Gi", "0.2"), ("16", "64Gi", "0.75"), ("32", "128Gi", "1.6"))
_APPS = 10
_SAME_APP = {"labelSelector": {"matchLabels": {"app": "app-aaaa"}}}


def node_name(number: int) -> str:
    return f"node-{number:06}"


def plain(arena: Arena, nodes: int) -> int:
    add_nodes(arena, nodes)
    return add_pending(arena, nodes)


def varied(arena: Arena, nodes: int) -> int:
    add_nodes(arena, nodes)
    draw = random.Random(0)
    template = pod("pod-iiiiii", cpu="777m", memory="7777Mi", labels={**MEASURED, "job": "job-iiiiii"})
    sizes = (divmod(size, 2000) for size in draw.sample(range(900 * 2000), nodes))
    variants = (
        {"iiiiii": f"{number:06}", "777m": f"{100 + cpu}m", "7777Mi": f"{1000 + memory}Mi"}
        for number, (cpu, memory) in enumerate(sizes)
    )
    arena.clone(template, variants)
    return nodes


def zone_spread(arena: Arena, nodes: int) -> int:
    rule = {"maxSkew": 1, "topologyKey": _ZONE, "whenUnsatisfiable": "DoNotSchedule", **_SAME_APP}
    return _bound_and_pending(arena, nodes, topologySpreadConstraints=[rule])


def anti_affinity(arena: Arena, nodes: int) -> int:
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": _HOSTNAME, **_SAME_APP}]}
    return _bound_and_pending(arena, nodes, affinity={"podAntiAffinity": rule})


def preferred_affinity(arena: Arena, nodes: int) -> int:
    term = {"weight": 50, "podAffinityTerm": {"topologyKey": _HOSTNAME, **_SAME_APP}}
    rule = {"preferredDuringSchedulingIgnoredDuringExecution": [term]}
    return _bound_and_pending(arena, nodes, affinity={"podAffinity": rule})


def blocked(arena: Arena, nodes: int) -> int:
    add_nodes(arena, nodes)
    count = nodes * 2 // 5
    # Ahead in either queue: first by name, and older by a whole second.
    arena.clone(pod("huge-iiiiii", cpu="100"), map(variant, range(count)))
    time.sleep(1)
    return add_pending(arena, count)


def preemption(arena: Arena, nodes: int) -> int:
    add_nodes(arena, nodes, shapes=SHAPES[:1])
    arena.kube.create(priority_class("high", 1000))
    # With no grace period, a victim goes without a kubelet's help.
    add_bound(arena, nodes, cpu="3", terminationGracePeriodSeconds=0)
    return add_pending(arena, nodes // 10, cpu="3", priorityClassName="high")


def empty(arena: Arena, nodes: int) -> int:
    add_nodes(arena, nodes, status=realistic.node_status())
    return 0


def populated(arena: Arena, nodes: int) -> int:
    empty(arena, nodes)
    variants = (
        {"iiiiii": f"{number:06}", "app-aaaa": f"app-{number // 50 % 10_000:04}", "nnnnnn": f"{number % nodes:06}"}
        for number in range(nodes * 10)
    )
    arena.clone(realistic.running_pod("running-iiiiii", "app-aaaa", "node-nnnnnn"), variants)
    return 0


def add_starter(arena: Arena) -> None:
    """A pod that is first in any queue and always fits. Its bind starts the clock, so no work before it is hidden."""
    arena.kube.create(pod("a-starter", labels=MEASURED, priorityClassName="system-node-critical"))


def add_nodes(arena: Arena, count: int, shapes: tuple = SHAPES, status: dict | None = None) -> None:
    for index, (cpu, memory, price) in enumerate(shapes):
        # Priced as bursar leaves a node, since it does not meet a cluster for the first time at every start.
        kept = {"bursar.dev/cost": price, "bursar.dev/cost-source": "bursar.dev/cost-override"}
        labels = {_ZONE: "zone-zzzz"}
        template = node("node-iiiiii", cpu=cpu, memory=memory, price=price, labels=labels, annotations=kept)
        template["status"] |= status or {}
        numbers = (number for number in range(count) if number // 3 % len(shapes) == index)
        arena.clone(template, ({"iiiiii": f"{number:06}", "zone-zzzz": f"zone-{number % 3:04}"} for number in numbers))


def _bound_and_pending(arena: Arena, nodes: int, **spec: object) -> int:
    add_nodes(arena, nodes)
    add_bound(arena, nodes, **spec)
    return add_pending(arena, nodes, **spec)


def add_bound(arena: Arena, count: int, **spec: object) -> None:
    template = pod("bound-iiiiii", labels={"app": "app-aaaa"}, nodeName="node-iiiiii", **spec)
    arena.clone(template, map(variant, range(count)))


def add_pending(arena: Arena, count: int, **spec: object) -> int:
    arena.clone(pod("pod-iiiiii", labels={**MEASURED, "app": "app-aaaa"}, **spec), map(variant, range(count)))
    return count


def variant(number: int) -> dict[str, str]:
    return {"iiiiii": f"{number:06}", "app-aaaa": f"app-{number % _APPS:04}"}
