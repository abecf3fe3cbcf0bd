"""`bursar demo`."""

import signal
import sys

import click

from bursar._errors import BursarError


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave the cluster up until Ctrl-C, and print how to reach it.")
@click.option(
    "--no-replay", is_flag=True, help="Leave out the generated day under each autoscaler, which takes longest."
)
def command(keep: bool, no_replay: bool) -> None:
    """Watch bursar place pods on a throwaway control plane.

    Needs no cluster and no container engine, and never reads your kubeconfig. The first run downloads etcd,
    kube-apiserver and kubectl from conda-forge.
    """
    if sys.platform == "win32":
        raise BursarError("the demo needs Linux or macOS; on Windows, run it under WSL")

    from bursar._sandbox.control_plane import ControlPlane
    from bursar._sandbox.demo import Demo

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # A shell's background job ignores SIGINT.
        signal.signal(number, signal.default_int_handler)  # clean up as after Ctrl-C
    click.echo("Starting etcd and kube-apiserver on loopback...")
    with ControlPlane() as control_plane:
        demo = Demo(control_plane)
        demo.run(replay=not no_replay)
        if keep:
            demo.keep()
