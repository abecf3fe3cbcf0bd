"""What happens to nodes and pods, as a timeline, and whether the workloads have the pods that they want."""

import time
from collections import Counter, defaultdict

from benchmarks.peers.mirror import Mirror, controller_kind, is_live, is_ready, is_spot, node_of, taints_of, workload_of
from benchmarks.peers.objects import RELEASE, UNRECORDED
from benchmarks.peers.workload import Workload
from tests.nodegroups.clusters import TYPE, ZONE
from tests.support.kube import condition


class Recorder:
    """Each entry of `timeline` has the second `at`, `what` happened, and to which `node`, `pod` or `workload`."""

    def __init__(self, mirror: Mirror, scheduler_name: str) -> None:
        self.timeline: list[dict] = []
        self.wanted: dict[str, Workload] = {}
        self.misrouted: list[str] = []
        self._mirror = mirror
        self._scheduler_name = scheduler_name
        self._began = time.monotonic()
        self._ready: Counter[str] = Counter()
        mirror.node_listeners.append(self._on_node)
        mirror.pod_listeners.append(self._on_pod)

    def now(self) -> float:
        return time.monotonic() - self._began

    def note(self, what: str, **facts) -> None:
        self.timeline.append({"at": round(self.now(), 1), "what": what, **facts})

    def quiet_for(self) -> float:
        return self.now() - self.timeline[-1]["at"] if self.timeline else 0

    def is_serving(self) -> bool:
        """Whether each workload has enough Ready pods of its release. It may have more, as it does during a move."""
        pods = self._live_pods()
        return all(
            sum(_is_current(pod, workload) for pod in pods[name]) >= workload.replicas
            for name, workload in self.wanted.items()
        )

    def unsettled(self) -> list[str]:
        """A line for each workload that does not have exactly its pods, each Ready and under its controller."""
        found = []
        pods = self._live_pods()
        for name, workload in self.wanted.items():
            good = sum(_is_current(pod, workload) and bool(controller_kind(pod)) for pod in pods[name])
            if not len(pods[name]) == good == workload.replicas:
                found.append(f"{name} wants {workload.replicas} pod(s) and has {len(pods[name])}, {good} in order")
        return found

    def _live_pods(self) -> dict[str | None, list[dict]]:
        pods = defaultdict(list)
        with self._mirror.lock:
            for pod in filter(is_live, self._mirror.pods.values()):
                pods[workload_of(pod)].append(pod)
        return pods

    def _on_node(self, old: dict | None, new: dict | None) -> None:
        meta = (new or old)["metadata"]
        if not old:
            labels = meta["labels"]
            self.note("launch", node=meta["name"], type=labels[TYPE], zone=labels[ZONE], spot=is_spot(new))
        elif not new:
            self.note("removal", node=meta["name"])
        elif taints_of(old) != taints_of(new):
            self.note("taints", node=meta["name"], taints=taints_of(new))

    def _on_pod(self, old: dict | None, new: dict | None) -> None:
        pod = new or old
        name = pod["metadata"]["name"]
        if is_live(old) != is_live(new) and pod["metadata"]["namespace"] != UNRECORDED:
            self.note("start" if is_live(new) else "end", pod=name)
        if not (workload := workload_of(pod)):
            return
        if not old and pod["spec"]["schedulerName"] != self._scheduler_name:
            self.misrouted.append(name)
        if node_of(new) and not node_of(old):
            self.note("bind", pod=name, node=node_of(new))
        if _is_evicted(new) and not _is_evicted(old):
            self.note("eviction", pod=name, node=node_of(new))
        if controller_kind(pod) != "Job" and (change := is_ready(new) - is_ready(old)):
            self._ready[workload] += change
            if not self._ready[workload]:
                self.note("outage", workload=workload)


def _is_current(pod: dict, workload: Workload) -> bool:
    return is_ready(pod) and pod["metadata"]["annotations"][RELEASE] == str(workload.release)


def _is_evicted(pod: dict | None) -> bool:
    return bool(pod) and condition(pod, "DisruptionTarget").get("status") == "True"
