"""Whether the operator's memory grows as pods come and go, each with a label value and a selector of its own."""

import click
import psutil

from benchmarks.markdown import detail, table
from benchmarks.speed.arena import BURSAR, Arena
from bursar._sandbox.control_plane import ControlPlane
from tests.support import eventually, node, pod
from tests.support.etcd import Etcd

_BATCH = 1000


def _come_and_go(arena: Arena, numbers: range) -> None:
    labels = {"job": "iiiiii"}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    names = [f"{number:06}" for number in numbers]
    # The template has another scheduler's name, or it could be bound before it is copied.
    template = pod("pod-iiiiii", labels=labels, affinity=affinity, schedulerName="ssssss")
    arena.clone(template, ({"iiiiii": name, "ssssss": BURSAR} for name in names))
    eventually(lambda: arena.etcd.count("/registry/events/default/pod-") >= len(names), timeout=300)
    arena.etcd.write((f"/registry/pods/default/pod-{name}", None) for name in names)
    in_batches = Etcd(arena.control_plane)  # Nothing watches Events.
    in_batches.write((key, None) for key in in_batches.revisions("/registry/events/default/"))


@click.command(context_settings={"show_default": True})
@click.option("--pods", default=300_000, type=click.IntRange(12 * _BATCH, 900_000))
def main(pods: int) -> None:
    """Print the operator's resident memory after a third of the pods, and after all."""
    with ControlPlane() as control_plane:
        arena, sizes = Arena(control_plane), {}
        arena.etcd = Etcd(control_plane, batch=1)
        arena.kube.create_many([node(f"node-{number}", cpu="64", memory="256Gi", price=1) for number in range(50)])
        with arena.running(BURSAR) as operator:
            for done in range(_BATCH, pods + 1, _BATCH):
                _come_and_go(arena, range(done - _BATCH, done))
                if done * 12 // pods > len(sizes):
                    sizes[done] = psutil.Process(operator.pid).memory_info().rss / 2**20
                    detail(f"{done:>9,} pods  {sizes[done]:6.1f} MiB")
            detail(f"{operator.log().count('Successfully assigned default/pod-'):,} were bound")
    click.echo(_table(sizes))


def _table(sizes: dict[int, float]) -> str:
    """`sizes` has the MiB after each twelfth of the pods. The first third is the warm-up."""
    counts = list(sizes)[3:]
    warm = [sizes[count] for count in counts]
    header = [f"MiB after {counts[0]:,} pods", f"after {counts[-1]:,}", "ratio", "range between them"]
    row = [f"{warm[0]:.1f}", f"{warm[-1]:.1f}", f"{warm[-1] / warm[0]:.2f}", f"{min(warm):.1f} to {max(warm):.1f}"]
    return table(header, [row])


if __name__ == "__main__":
    main()
