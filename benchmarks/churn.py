"""Whether the operator's memory grows as pods come and go, each with a label value and a selector of its own."""

import concurrent.futures

import click
import psutil

from bursar._sandbox.control_plane import ControlPlane
from tests.support import eventually, node, pod
from tests.support.kube import Kube
from tests.support.operator import Operator, install

_BATCH = 500
_PODS = "/api/v1/namespaces/default/pods"


def _pod(number: int) -> dict:
    labels = {"job": str(number)}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return pod(f"pod-{number}", labels=labels, affinity=affinity, terminationGracePeriodSeconds=0)


def _come_and_go(kube: Kube, numbers: range) -> None:
    kube.create_many([_pod(number) for number in numbers])
    eventually(lambda: not kube.list("pods", "default", fieldSelector="spec.nodeName=", limit=1), timeout=300)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: kube.request("DELETE", f"{_PODS}/pod-{number}"), numbers))


@click.command(context_settings={"show_default": True})
@click.option("--pods", default=100_000, type=click.IntRange(10 * _BATCH))
def main(pods: int) -> None:
    """Print the operator's resident memory after each tenth of the pods."""
    with ControlPlane() as control_plane:
        kubeconfig, kube = install(control_plane), Kube(control_plane)
        kube.create_many([node(f"node-{number}", cpu="64", memory="256Gi", price=1) for number in range(50)])
        process = psutil.Process(Operator(control_plane, kubeconfig, env={}).wait_ready().process.pid)
        sizes = []
        for first in range(0, pods, _BATCH):
            _come_and_go(kube, range(first, first + _BATCH))
            if (first + _BATCH) * 10 // pods > len(sizes):
                sizes.append(process.memory_info().rss / 2**20)
                click.echo(f"{first + _BATCH:>9,} pods  {sizes[-1]:6.1f} MiB  {sizes[-1] / sizes[0]:.2f} of the first")


if __name__ == "__main__":
    main()
