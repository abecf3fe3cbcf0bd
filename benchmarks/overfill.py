"""How many nodes bursar and kube-scheduler overfill between them, when both are given more pods than there is room."""

import time
from collections import Counter

import click

from benchmarks.markdown import detail, table
from benchmarks.speed.arena import BURSAR, PEER, Arena
from bursar._sandbox.control_plane import ControlPlane
from tests.support import eventually, node, pod
from tests.support.kube import condition

_NODES, _CPUS, _PODS = 50, 8, 500
_STOCK = "default-scheduler"
_CONNECTIONS = {"its default": {"qps": 50, "burst": 100}, "5000": {}}
_NEIGHBOURS = {BURSAR: "beside bursar", PEER: "beside a second kube-scheduler"}


def _overfilled(arena: Arena, second: str, connection: dict) -> tuple[int, int, float]:
    """The nodes overfilled, the pods bound, and the seconds until every pod was bound or refused."""
    kube = arena.kube
    arena.reset()
    stock = arena.control_plane.start_scheduler({"clientConnection": connection})
    try:
        with arena.running(second):
            for name in (_STOCK, BURSAR):
                kube.create(pod(name, cpu=0, schedulerName=name))
                kube.wait_bound(name)
            time.sleep(2)
            began = time.monotonic()
            kube.create_many([pod(f"p{n}", cpu=1, schedulerName=(_STOCK, BURSAR)[n % 2]) for n in range(_PODS)])
            eventually(lambda: all(condition(each, "PodScheduled") for each in kube.list("pods")), interval=0.5)
            took = time.monotonic() - began
            time.sleep(3)
            held = Counter(at for name, at in kube.placements().items() if name.startswith("p"))
    finally:
        stock.kill()
    return sum(count > _CPUS for count in held.values()), held.total(), took


@click.command(context_settings={"show_default": True})
@click.option("--rounds", default=4, type=click.IntRange(1))
def main(rounds: int) -> None:
    """500 pods of 1 CPU, half for each scheduler, are created at once on 50 nodes of 8 CPUs."""
    with ControlPlane() as control_plane:
        arena = Arena(control_plane)
        arena.kube.create_many([node(f"n{number}", cpu=_CPUS, price=1) for number in range(_NODES)])
        rows = [[limit, *(_share(arena, second, limit, rounds) for second in _NEIGHBOURS)] for limit in _CONNECTIONS]
    click.echo(table(["kube-scheduler's rate limit", *_NEIGHBOURS.values()], rows))


def _share(arena: Arena, second: str, limit: str, rounds: int) -> str:
    overfilled = 0
    for _ in range(rounds):
        over, bound, took = _overfilled(arena, second, _CONNECTIONS[limit])
        detail(f"rate limit {limit}, beside {second}: {over} nodes overfilled, {bound} pods bound in {took:.1f} s")
        overfilled += over
    return f"{overfilled / (_NODES * rounds):.1%}"


if __name__ == "__main__":
    main()
