"""Made-up days of a cluster's life: the shipped sample, and other kinds of workload to check a policy on.

The same seed always gives the same trace. Prices are near the public ones for general-purpose cloud machines.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import NamedTuple

from bursar._analysis.simulate.trace import Arrival, Trace, arrival, priced_node
from bursar._cluster.node import Node

DAY = 86_400
_SCALING_PERIOD = 300
_SPOT_PRICE = 0.35


class _Size(NamedTuple):
    cpu: float
    gib: float
    gpus: int = 0

    def amounts(self) -> dict[str, int]:
        amounts = {"cpu": round(self.cpu * 1000), "memory": round(self.gib * 2**30)}
        return amounts | {"nvidia.com/gpu": self.gpus} if self.gpus else amounts


class _Type(NamedTuple):
    name: str
    size: _Size
    price: float
    nodes: int


_CPU_TYPES = (
    _Type("general-4", _Size(4, 16), 0.19, 40),
    _Type("general-8", _Size(8, 32), 0.38, 40),
    _Type("general-16", _Size(16, 64), 0.77, 30),
    _Type("general-48", _Size(48, 192), 2.30, 10),
    _Type("previous-16", _Size(16, 64), 0.89, 20),
    _Type("economy-16", _Size(16, 64), 0.62, 20),
    _Type("compute-8", _Size(8, 16), 0.34, 40),
    _Type("compute-36", _Size(36, 72), 1.53, 10),
    _Type("memory-8", _Size(8, 64), 0.50, 30),
    _Type("memory-32", _Size(32, 256), 2.02, 10),
)
_GPU_TYPES = (
    _Type("gpu-1", _Size(8, 32, 1), 0.75, 20),
    _Type("gpu-4", _Size(48, 192, 4), 3.91, 8),
    _Type("gpu-4-fast", _Size(32, 244, 4), 12.24, 6),
)


def sample(seed: int = 0) -> Trace:
    """Web services and batch jobs, some of which need a GPU, on a mixed fleet."""
    rng = Random(seed)
    return Trace(_fleet(rng, _CPU_TYPES + _GPU_TYPES), [*_services(rng, 8), *_jobs(rng, 900, gpu_share=0.2)])


def batch(seed: int = 0) -> Trace:
    """Jobs with no GPUs, most of them short and a few very long."""
    rng = Random(seed)
    return Trace(_fleet(rng, _CPU_TYPES), list(_jobs(rng, 2500)))


def web(seed: int = 0) -> Trace:
    """Services that scale with a daily curve, and are rolled out now and then."""
    rng = Random(seed)
    return Trace(_fleet(rng, _CPU_TYPES), list(_services(rng, 25)))


def spot(seed: int = 0) -> Trace:
    """Services and jobs on a fleet of which about a third is spot."""
    rng = Random(seed)
    return Trace(_fleet(rng, _CPU_TYPES, spot_share=0.3), [*_services(rng, 12), *_jobs(rng, 1200)])


def one_type(seed: int = 0) -> Trace:
    """Services and jobs on nodes that are all alike, which leaves a scheduler only the packing to get right."""
    rng = Random(seed)
    return Trace(_fleet(rng, [_CPU_TYPES[2]._replace(nodes=100)]), [*_services(rng, 12), *_jobs(rng, 1200)])


WORKLOADS: dict[str, Callable[[int], Trace]] = {
    "sample": sample,
    "batch": batch,
    "web": web,
    "spot": spot,
    "one-type": one_type,
}


def _fleet(rng: Random, types: Sequence[_Type], spot_share: float = 0) -> list[Node]:
    # Shuffled, because ties go to the first name, and no policy should gain from the order of the types.
    kinds = [kind for kind in types for _ in range(kind.nodes)]
    rng.shuffle(kinds)
    fleet = []
    for number, kind in enumerate(kinds):
        suffix, factor = ("-spot", _SPOT_PRICE) if rng.random() < spot_share else ("", 1)
        fleet.append(priced_node(f"node-{number:03}-{kind.name}{suffix}", kind.size.amounts(), kind.price * factor))
    return fleet


def _jobs(rng: Random, count: int, gpu_share: float = 0) -> Iterator[Arrival]:
    kinds = []
    for number in range(30):
        cpu = rng.choice((0.5, 1, 1, 2, 2, 4, 6, 8))
        size = _Size(cpu, cpu * rng.choice((1, 2, 2, 4, 4, 8)), gpus=int(number < 30 * gpu_share))
        kinds.append((size, rng.lognormvariate(math.log(1500), 0.6)))
    for number in range(count):
        size, usual_seconds = rng.choice(kinds)
        start = rng.randrange(DAY)
        end = min(DAY, start + 30 + round(usual_seconds * rng.lognormvariate(0, 1.2)))
        yield arrival(f"job-{number:04}", start, end, size.amounts())


def _services(rng: Random, count: int) -> Iterator[Arrival]:
    for service in range(count):
        cpu = rng.choice((0.25, 0.5, 0.5, 1, 1, 2))
        size = _Size(cpu, cpu * rng.choice((1, 2, 4, 4, 8)))
        for number, (start, end) in enumerate(_replicas(rng)):
            yield arrival(f"web-{service:02}-{number:03}", start, end, size.amounts())


def _replicas(rng: Random) -> Iterator[tuple[int, int]]:
    """The start and end of each pod of one service."""
    most, busiest = rng.randint(5, 50), rng.gauss(14, 2) * 3600
    starts: list[int] = []
    for now in range(rng.randrange(_SCALING_PERIOD), DAY, _SCALING_PERIOD):
        load = 0.6 + 0.4 * math.cos((now - busiest) / DAY * math.tau)
        wanted = max(2, round(most * load * rng.gauss(1, 0.04)))
        rolled_out = rng.random() < 0.004
        # A ReplicaSet removes its newest pods first.
        while len(starts) > (0 if rolled_out else wanted):
            yield starts.pop(), now
        starts += [now] * (wanted - len(starts))
    yield from ((start, DAY) for start in starts)
