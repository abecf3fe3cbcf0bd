"""Stalls on a real API server. Each workload yields (figure, bursar's, the peer's name, the peer's)."""

import contextlib
import time

from benchmarks.speed.arena import BURSAR, PEER, SCHEDULERS, Arena, cpu_seconds
from benchmarks.speed.turns import Binds, Turn, repeating
from benchmarks.speed.workloads import MEASURED, SHAPES, add_bound, add_nodes, add_starter, node_name, variant
from bursar.framework import GANG_LABEL, ZONE
from tests.support import eventually, node, pod, priority_class
from tests.support.etcd import Etcd
from tests.support.storage import DRIVER, claim, mounts, storage_class

_SECONDS = 20
_GONE_AT_ONCE = {"terminationGracePeriodSeconds": 0}


def cannot_preempt(arena: Arena):
    add_nodes(arena, 500, shapes=SHAPES[:1])
    arena.kube.create(priority_class("high", 1000), priority_class("highest", 2000))
    add_bound(arena, 500)
    arena.clone(
        pod("kept-iiiiii", cpu=2, nodeName="node-iiiiii", priorityClassName="highest"), map(variant, range(500))
    )
    sizes = ({**variant(number), "2777m": f"{2100 + number % 8 * 100}m"} for number in range(300))
    arena.clone(pod("large-iiiiii", cpu="2777m", priorityClassName="high"), sizes)
    arena.kube.create_many([pod(f"ends-{n}", nodeName=node_name(n)) for n in range(_SECONDS * 4)])
    add_starter(arena)
    slowest = {}
    for scheduler in SCHEDULERS:
        arena.reset()
        with (
            _started(arena, scheduler) as (_, binds, _),
            _probing(arena, binds) as waits,
            repeating(lambda number: arena.kube.delete("pods", f"ends-{number}"), per_second=2),
        ):
            time.sleep(_SECONDS)
        slowest[scheduler] = max(waits)
    yield "slowest bind of a new pod, s", slowest[BURSAR], PEER, slowest[PEER]


def gang(arena: Arena):
    """There is no peer, since kube-scheduler 1.34 has no gangs."""
    add_nodes(arena, 2500, shapes=SHAPES[:1])
    arena.kube.create(priority_class("high", 1000), node("spare", cpu=1, pods=1000, memory="999Gi"))
    add_bound(arena, 2500, cpu="4", **_GONE_AT_ONCE)
    add_starter(arena)
    arena.reset()
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {GANG_LABEL: "job"}}}
    member = {
        "cpu": 2,
        "labels": {GANG_LABEL: "job", **MEASURED},
        "annotations": {"bursar.dev/gang-size": "1000"},
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "priorityClassName": "high",
    }
    pauses = []
    # Each at a revision of its own, or a watch that reconnects would miss some members until the next sweep.
    arena.etcd = Etcd(arena.control_plane, batch=1)

    def ask(_: int) -> None:
        asked = time.monotonic()
        arena.operator.get("/healthz")
        pauses.append(time.monotonic() - asked)

    with _started(arena, BURSAR) as (_, binds, _), _probing(arena, binds) as waits, repeating(ask, per_second=20):
        arena.clone(pod("member-iiiiii", **member), map(variant, range(1000)))
        began = time.monotonic()
        eventually(lambda: sum(name.startswith("member") for name in binds.times.copy()) == 1000, timeout=300)
        took = time.monotonic() - began
    yield "until it is bound, s", took, "", 0
    yield "slowest answer of `/healthz` meanwhile, s", max(pauses), "", 0
    yield "slowest bind of another pod meanwhile, s", max(waits), "", 0


def provisioner(arena: Arena):
    """The provisioner never answers."""
    add_nodes(arena, 500)
    arena.kube.create(storage_class("made", DRIVER))
    arena.kube.create_many([claim(f"claim-{number:06}", storageClassName="made") for number in range(4000)])
    arena.clone(pod("pod-iiiiii", volumes=mounts("claim-iiiiii")), map(variant, range(4000)))
    add_starter(arena)

    def selected() -> int:
        return sum("annotations" in each["metadata"] for each in arena.kube.list("persistentvolumeclaims"))

    share = {}
    for scheduler in SCHEDULERS:
        arena.reset()
        with _started(arena, scheduler) as (process, _, _):
            eventually(lambda: selected() == 4000, timeout=300, interval=3)
            time.sleep(15)  # Their nominations are written.
            began, cpu = time.monotonic(), cpu_seconds(process)
            time.sleep(30)
            share[scheduler] = 100 * (cpu_seconds(process) - cpu) / (time.monotonic() - began)
    yield "% of a core", share[BURSAR], PEER, share[PEER]


def _started(arena: Arena, scheduler: str):
    return Turn(arena, scheduler, nodes=0, pods=0, seconds=_SECONDS).started()


@contextlib.contextmanager
def _probing(arena: Arena, binds: Binds):
    """Creates a tiny pod twice a second. Afterwards the list holds how long each took to be bound, up to a minute."""
    created, waits = {}, []

    def create(number: int) -> None:
        created[f"probe-{number}"] = time.monotonic()
        arena.kube.create(pod(f"probe-{number}", cpu="1m", labels=MEASURED))

    with repeating(create, per_second=2):
        yield waits
    with contextlib.suppress(AssertionError):
        eventually(lambda: all(name in binds.times for name in created))
    waits += [binds.times.get(name, time.monotonic()) - moment for name, moment in created.items()]
