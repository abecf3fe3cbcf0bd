"""What the routing webhook adds to the creation of a pod, and whether a burst costs bursar its Lease.

Pods are made in turn in a labelled namespace and in one with no label, which the API server does not ask about.
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.markdown import table
from bursar._sandbox.control_plane import ControlPlane
from bursar._sandbox.process import free_port
from tests.support import ROOT, eventually, node, pod
from tests.support.kube import Kube
from tests.support.objects import namespace
from tests.support.operator import Operator, call_webhook_at, install


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=300)
    parser.add_argument("--burst", type=int, default=5000)
    parser.add_argument("--clients", type=int, default=8, help="Each has 8 connections.")
    options = parser.parse_args()
    with ControlPlane() as control_plane:
        kubeconfig, kube, address = install(control_plane), Kube(control_plane), f"127.0.0.1:{free_port()}"
        kube.kubectl("apply", "-f", ROOT / "manifests/optional/webhook.yaml")
        call_webhook_at(kube, address)
        kube.create(namespace("routed", {"bursar.dev/scheduler": "bursar"}))
        kube.create_many([node(f"node-{n}", cpu=64, memory="256Gi") for n in range(options.burst // 100 + 1)])
        operator = Operator(control_plane, kubeconfig, env={"BURSAR_ADMISSION_ADDRESS": address}).wait_elected()

        def try_out(where):
            began = time.perf_counter()
            made = kube.request(
                "POST", kube.path("pods", None, where), pod(namespace=where, schedulerName=None), dryRun="All"
            )
            return (time.perf_counter() - began) * 1000, made["spec"]["schedulerName"]

        eventually(lambda: try_out("routed")[1] == "bursar")
        pairs = [(try_out("routed")[0], try_out("default")[0]) for _ in range(options.pairs)]
        routed, plain = map(statistics.median, zip(*pairs, strict=True))
        rows = [
            [
                "the median time to create a pod",
                f"{routed:.1f} ms routed, {plain:.1f} ms not: {routed / plain:.1f} times",
            ]
        ]

        bodies = [pod(f"burst-{n}", namespace="routed", schedulerName=None) for n in range(options.burst)]
        began = time.perf_counter()
        with ThreadPoolExecutor(options.clients) as pool:
            shares = (bodies[n :: options.clients] for n in range(options.clients))
            made = [
                each
                for share in pool.map(lambda share: Kube(control_plane).create_many(share), shares)
                for each in share
            ]
        count = sum(each["spec"]["schedulerName"] == "bursar" for each in made)
        lease = "LOST" if "No longer leading" in operator.log() else "kept"
        seconds = time.perf_counter() - began
        rows.append([f"a burst of {len(made):,} pods", f"{count:,} routed in {seconds:.0f} s; the Lease is {lease}"])
        print(table(["the webhook", "figure"], rows))
        operator.stop()


if __name__ == "__main__":
    main()
