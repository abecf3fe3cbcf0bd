"""Which workload a pod's name belongs to. A pod that is gone is known by nothing else."""

import re
from collections import defaultdict

from bursar._cluster.cluster import Cluster
from bursar._cluster.workloads import Workload
from bursar._sizing.advice import pods_by_key
from bursar._sizing.history import Key
from bursar._sizing.summary import STARTUP_SECONDS

# A generated name is cut short, so that with its random end it has 63 characters.
_LONGEST_PREFIX = 58
_RANDOM_END = 5
# A template's hash spells no word, unlike the Job web-migrate. A CronJob's Jobs end in the minutes since 1970.
_HASH = re.compile(r"(?![23]\d{7}$)(?:[^aeiou-]{4,10}|(?=.*\d)[a-z\d]{4,10})")
_ONE_SUFFIX = ("DaemonSet", "ReplicaSet", "ReplicationController")


class Owners:
    """It keeps nothing of the cluster, so another thread may use it."""

    def __init__(self, cluster: Cluster) -> None:
        pods = pods_by_key(cluster.pods.values())
        self._keys = set(pods)
        self._running: dict[tuple[str, str], tuple[Workload, float]] = {}
        self._kinds: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._replica_sets = set(cluster.objects["ReplicaSet"])
        for key, each in pods.items():
            self._kinds[key.namespace, key.workload].add(key.kind)
            for pod in each:
                self._running[pod.namespace, pod.name] = Workload(*key[:3]), pod.running_since
        self._long_names = [Workload(*key[:3]) for key in pods if len(key.workload) > _LONGEST_PREFIX - 12]

    def key(self, namespace: str, pod: str, container: str) -> Key | None:
        """None unless the workload still runs such a container."""
        running = self._running.get((namespace, pod))
        workload = running[0] if running else self._by_name(namespace, pod)
        key = Key(*workload, container) if workload else None
        return key if key in self._keys else None

    def started(self, namespace: str, pod: str, first_sample: float, history_begins: float) -> float:
        """Its first sample, if that shows it starting up. Otherwise minus infinity."""
        running = self._running.get((namespace, pod))
        is_known = running is not None and abs(first_sample - running[1]) <= STARTUP_SECONDS
        return first_sample if is_known or first_sample > history_begins + STARTUP_SECONDS else float("-inf")

    def _by_name(self, namespace: str, pod: str) -> Workload | None:
        controller, _, suffix = pod.rpartition("-")
        kinds = self._kinds.get((namespace, controller), set())
        if "StatefulSet" in kinds and suffix.isdecimal():
            return Workload(namespace, "StatefulSet", controller)
        if others := kinds - {"Deployment", "StatefulSet", "Pod"}:
            return Workload(namespace, min(others, key=lambda kind: (kind not in _ONE_SUFFIX, kind)), controller)
        deployment, _, revision = controller.rpartition("-")
        is_revision = _HASH.fullmatch(revision) or f"{namespace}/{controller}" in self._replica_sets
        if is_revision and "Deployment" in self._kinds.get((namespace, deployment), ()):
            return Workload(namespace, "Deployment", deployment)
        if len(pod) == _LONGEST_PREFIX + _RANDOM_END:
            return self._by_cut_name(namespace, pod[:_LONGEST_PREFIX])
        return None

    def _by_cut_name(self, namespace: str, prefix: str) -> Workload | None:
        found = {
            each
            for each in self._long_names
            if each.namespace == namespace and (each.name.startswith(prefix) or each.name == prefix.rpartition("-")[0])
        }
        return found.pop() if len(found) == 1 else None
