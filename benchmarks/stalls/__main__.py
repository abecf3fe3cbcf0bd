"""`make bench-stalls`."""

import click

from benchmarks.markdown import detail, grouped, table
from benchmarks.speed.arena import Arena
from benchmarks.stalls import decisions, inputs, live
from bursar._sandbox.control_plane import ControlPlane

LIVE = {
    "cannot-preempt": live.cannot_preempt,
    "gang": live.gang,
    "provisioner": live.provisioner,
    "extender": inputs.extender,
}
OFFLINE = {"gzip": inputs.gzip_snapshot, "nominated": decisions.nominated, "volumes": decisions.volumes}
_LABELS = {
    "cannot-preempt": "300 pods that do not fit even after preemption, on 500 nodes; a small pod ends every 0.5 s",
    "gang": "a gang of 1,000 with zone affinity must preempt on 2,500 full nodes",
    "provisioner": "4,000 pods wait for a provisioner",
    "extender": "an extender request of 105 MiB",
    "gzip": "a gzip snapshot that unpacks to 2 GiB",
    "nominated": "500 nominated pods",
    "volumes": "10,000 volumes",
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*LIVE, *OFFLINE]))
def main(names: tuple[str, ...]) -> None:
    """Measure the named workloads (default: all), each beside its peer. Linux only."""
    rows = []
    for name in names or _LABELS:
        for figure, ours, peer, theirs in _measure(name):
            beside = [f"{peer}: {theirs:.3g}", f"{ours / theirs:.2f}"] if theirs else ["", ""]
            rows.append([_LABELS[name], figure, f"{ours:.3g}", *beside])
            detail(f"{name}: {figure}: {ours:.3g}")
    click.echo(table(["input", "figure", "bursar", "beside it", "ratio"], grouped(rows)))


def _measure(name: str) -> list[tuple[str, float, str, float]]:
    if name in OFFLINE:
        return list(OFFLINE[name]())
    with ControlPlane() as control_plane:
        return list(LIVE[name](Arena(control_plane)))


if __name__ == "__main__":
    main()
