"""`make bench-stalls`."""

import click

from benchmarks.speed.arena import Arena
from benchmarks.stalls import decisions, inputs, live
from bursar._sandbox.control_plane import ControlPlane

LIVE = {
    "cannot-preempt": live.cannot_preempt,
    "gang": live.gang,
    "provisioner": live.provisioner,
    "extender": inputs.extender,
}
OFFLINE = {"nominated": decisions.nominated, "volumes": decisions.volumes, "gzip": inputs.gzip_snapshot}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*LIVE, *OFFLINE]))
def main(names: tuple[str, ...]) -> None:
    """Measure the named workloads (default: all), each beside its peer. Linux only."""
    click.echo("| workload | figure | measured | peer | peer's figure | ratio |\n|---|---|---|---|---|---|")
    for name in names or (*LIVE, *OFFLINE):
        if name in LIVE:
            with ControlPlane() as control_plane:
                rows = list(LIVE[name](Arena(control_plane)))
        else:
            rows = list(OFFLINE[name]())
        for figure, ours, peer, theirs in rows:
            beside = f"{peer} | {theirs:.3g} | {ours / theirs:.2f}" if theirs else "- | - | -"
            click.echo(f"| {name} | {figure} | {ours:.3g} | {beside} |")


if __name__ == "__main__":
    main()
