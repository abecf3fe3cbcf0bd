"""One scheduler's turn on a cluster, and the figures it yields."""

import asyncio
import contextlib
import itertools
import ssl
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import aiohttp
import urllib3

from benchmarks.speed.arena import Arena, cpu_seconds, peak_mib
from benchmarks.speed.workloads import MEASURED, node_name
from bursar._errors import BursarError
from bursar._sandbox.process import Process
from tests.support import pod
from tests.support.kube import Kube

Figures = dict[str, float]

_ARRIVALS_PER_SECOND = 50
_KUBELET_REPORT_SECONDS = 300  # nodeStatusReportFrequency; the heartbeats between reports are Leases
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


@dataclass(frozen=True)
class Turn:
    arena: Arena
    scheduler: str
    nodes: int
    pods: int
    seconds: float

    def throughput(self) -> Figures:
        """From the starter's bind to the last, or to the time limit. CPU runs on until the Events are written too."""
        with self.started() as (process, binds, startup):
            began, cpu = binds.first, cpu_seconds(process)
            servers_cpu = self.arena.servers_cpu_seconds()

            def wait(finished: Callable[[], bool], interval: float) -> bool:
                while not finished():
                    if time.monotonic() > began + self.seconds:
                        return False
                    if process.returncode is not None:
                        raise BursarError(f"{self.scheduler} exited:\n{process.log()[-4000:]}")
                    time.sleep(interval)
                return True

            are_all_bound = wait(lambda: len(binds.times) > self.pods, 0.05)
            servers_cpu = self.arena.servers_cpu_seconds() - servers_cpu
            if are_all_bound:
                figures = {"bound": self.pods, "pods_per_second": self.pods / (max(binds.times.values()) - began)}
                wait(lambda: self._events() >= self.pods, 0.2)
            else:
                bound = len(binds.times) - 1
                figures = {"bound": bound, "pods_per_second": bound / (time.monotonic() - began)}
            events = self._events()
            figures["with_events_per_second"] = min(events, figures["bound"]) / (time.monotonic() - began)
            if figures["bound"]:
                figures["servers_ms_per_bind"] = servers_cpu * 1000 / figures["bound"]
                figures["cpu_ms_per_pod"] = (cpu_seconds(process) - cpu) * 1000 / figures["bound"]
            return figures | {"events": events, "peak_mib": peak_mib(process), "startup_seconds": startup}

    def throughput_while_nodes_change(self) -> Figures:
        def relabel(number: int) -> None:
            self.arena.kube.patch("nodes", node_name(number % self.nodes), {"metadata": {"labels": {"n": str(number)}}})

        with repeating(relabel, per_second=10):
            return self.throughput()

    def latency(self) -> Figures:
        """From just before a pod's creation is requested until its bind is seen."""
        created: dict[str, float] = {}

        def create(number: int) -> None:
            created[f"pod-{number}"] = time.monotonic()
            self.arena.kube.create(pod(f"pod-{number}", labels=MEASURED))

        with self.started() as (process, binds, _):
            time.sleep(1)
            with repeating(create, _ARRIVALS_PER_SECOND):
                time.sleep(min(self.seconds, 20))
            process.wait_until(lambda: len(binds.times) > len(created), "every pod was bound")
        waits = [(binds.times[name] - moment) * 1000 for name, moment in created.items()]
        percentiles = statistics.quantiles(waits, n=100, method="inclusive")
        return {"p50_ms": percentiles[49], "p99_ms": percentiles[98], "bound": len(waits)}

    def footprint(self) -> Figures:
        with self.started() as (process, _, startup):
            time.sleep(2)
            return {"peak_mib": peak_mib(process), "startup_seconds": startup}

    def idle(self) -> Figures:
        def report(number: int) -> None:
            beat = {"type": "Ready", "lastHeartbeatTime": datetime.now(UTC).strftime("%FT%TZ")}
            name, patch = node_name(number % self.nodes), {"status": {"conditions": [beat]}}
            self.arena.kube.patch("nodes", name, patch, subresource="status", kind="strategic-merge")

        before = self.arena.etcd.revisions("/registry/minions/")
        with self.started() as (process, _, _):
            time.sleep(3)  # the first price pass
            after = self.arena.etcd.revisions("/registry/minions/")
            with repeating(report, self.nodes / _KUBELET_REPORT_SECONDS):
                began, cpu = time.monotonic(), cpu_seconds(process)
                time.sleep(min(self.seconds, 30))
                share = (cpu_seconds(process) - cpu) / (time.monotonic() - began)
        return {"cpu_percent": share * 100, "nodes_written": sum(after[key] != before[key] for key in before)}

    def _events(self) -> int:
        return self.arena.etcd.count("/registry/events/default/pod-")

    @contextlib.contextmanager
    def started(self) -> Iterator[tuple[Process, "Binds", float]]:
        """Runs the scheduler, from the moment it has bound the starter. The float is how long that took."""
        with contextlib.closing(Binds(self.arena)) as binds:
            launched = time.monotonic()
            with self.arena.running(self.scheduler) as process:
                process.wait_until(lambda: binds.times, "its first bind", timeout=600)
                yield process, binds, binds.first - launched


def api_server_limit(arena: Arena, nodes: int, pods: int) -> float:
    """Binds a second from a client that decides nothing and writes no Events."""
    plane, count = arena.control_plane, min(pods, 2000)
    numbers = iter(range(count))

    async def bind(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            name = f"pod-{number:06}"
            body = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node_name(number % nodes)}}
            async with session.post(f"/api/v1/namespaces/default/pods/{name}/binding", json=body) as response:
                await response.read()

    async def bind_all() -> float:
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca_file))
        headers = {"Authorization": f"Bearer {plane.token}"}
        async with aiohttp.ClientSession(
            plane.server, connector=connector, headers=headers, raise_for_status=True
        ) as s:
            began = time.monotonic()
            await asyncio.gather(*(bind(s) for _ in range(64)))
            return count / (time.monotonic() - began)

    return asyncio.run(bind_all())


class Binds:
    """When each measured pod was first seen on a node, from a watch of metadata only."""

    def __init__(self, arena: Arena) -> None:
        self.times: dict[str, float] = {}
        self._closed = False
        threading.Thread(target=self._watch, args=(Kube(arena.control_plane),), daemon=True).start()

    @property
    def first(self) -> float:
        return min(self.times.copy().values())

    def close(self) -> None:
        self._closed = True

    def _watch(self, kube: Kube) -> None:
        query = {"labelSelector": "measured", "fieldSelector": "spec.nodeName!=", "resourceVersion": 0}
        while not self._closed:  # the API server drops a watch that falls behind
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                for event in kube.watch("pods", headers=_METADATA_ONLY, **query):
                    if self._closed:
                        return
                    if event["type"] == "ADDED":
                        self.times.setdefault(event["object"]["metadata"]["name"], time.monotonic())


@contextlib.contextmanager
def repeating(action: Callable[[int], None], per_second: float) -> Iterator[None]:
    """Calls `action` on a fixed beat, however long each call takes."""
    stopped, calls = threading.Event(), []

    def beat() -> None:
        began = time.monotonic()
        for number in itertools.count():
            if stopped.wait(max(0, began + number / per_second - time.monotonic())):
                return
            calls.append(pool.submit(action, number))

    with ThreadPoolExecutor(9) as pool:
        beating = pool.submit(beat)
        try:
            yield
        finally:
            stopped.set()
            beating.result()
    for call in calls:
        call.result()
