"""Single decisions on 5,000 nodes, with no API server. The peer is the same decision without the cause of the stall."""

import statistics
import time
from collections.abc import Callable

from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import placed_on
from bursar.framework import ZONE, Cluster, Pod
from tests.support import node, pod
from tests.support.offline import cluster_of, put
from tests.support.storage import claim, mounts, storage_class, volume

_NODES = 5000


def nominated():
    cluster, labels = _cluster(), {"app": "web"}
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread = {"labels": labels, "topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": labels}}]}
    without = _milliseconds(cluster, pod(**spread))
    for number in range(500):
        nominee = Pod.parse(pod(f"p{number}", cpu=4, priority=5, **spread))
        cluster.put_pod(placed_on(nominee, f"n{number}", cluster), nominated=True)
    for rank, priority in (("the same", 5), ("a higher", 9)):
        took = _milliseconds(cluster, pod(priority=priority, **spread))
        yield f"a decision with spread at {rank} priority, ms", took, "none nominated", without


def volumes():
    cluster, incoming = _cluster(), pod(volumes=mounts("claim"))
    put(cluster, storage_class(), claim(), *(volume(f"v{n}", on=[f"n{n % _NODES}"]) for n in range(10_000)))
    unchanged = _milliseconds(cluster, incoming)
    changes = {
        "a volume": lambda number: put(cluster, volume(f"new-{number}", on=[f"n{number}", "other"])),
        "a node": lambda number: put(cluster, node(f"new-{number}", price=1)),
    }
    for what, change in changes.items():
        took = _milliseconds(cluster, incoming, change)
        yield f"adding {what} and deciding, ms", took, "nothing added", unchanged


def _cluster() -> Cluster:
    return cluster_of(*(node(f"n{n}", price=1 + n % 7, labels={ZONE: f"zone-{n % 3}"}) for n in range(_NODES)))


def _milliseconds(cluster: Cluster, raw: dict, change: Callable[[int], object] = lambda _: None) -> float:
    profile, incoming, times = Profile(), Pod.parse(raw), []
    for number in range(101):
        began = time.thread_time()
        change(number)
        assert decide(profile, incoming, cluster).node
        times.append(time.thread_time() - began)
    return statistics.median(times) * 1000
