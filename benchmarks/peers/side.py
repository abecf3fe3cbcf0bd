"""A cluster with one autoscaler and one scheduler, and the watch that is kept on its programs."""

import resource
import threading
import time
from collections.abc import Callable

from benchmarks.peers.autoscalers import nudge_karpenter, start_cluster_autoscaler, start_karpenter
from benchmarks.peers.installation import Installation
from benchmarks.peers.kubelets import Kubelets
from benchmarks.peers.mirror import Mirror
from benchmarks.peers.objects import KUBE_SCHEDULER, NAMESPACE, daemon
from benchmarks.peers.options import BURSAR, KARPENTER, Options
from benchmarks.peers.recorder import Recorder
from benchmarks.peers.workload import DAEMONS
from benchmarks.speed.arena import cpu_seconds
from bursar._sandbox.process import Process
from tests.peers.programs import expander_flags
from tests.support import namespace
from tests.support.kube import Kube

_CONTROLLERS = ("deployment", "replicaset", "statefulset", "job", "daemonset", "disruption", "persistentvolume-binder")
_MOST_ALLOCATED = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}


class VoidError(Exception):
    """The run no longer measures what it should."""


class Side:
    def __init__(self, kube: Kube, options: Options) -> None:
        self.kube = kube
        self.mirror = Mirror()
        self.recorder = Recorder(self.mirror, BURSAR if options.scheduler == BURSAR else KUBE_SCHEDULER)
        self.kubelets = Kubelets(self.kube, self.mirror)
        self.bursar: Installation | None = None
        self.versions: dict[str, str] = {}
        self._options = options
        self._processes = {"etcd": kube.control_plane.etcd, "kube-apiserver": kube.control_plane.api_server}
        self._failures: list[str] = []

    def start(self) -> None:
        control_plane = self.kube.control_plane
        self.versions["Kubernetes"] = self.kube.request("GET", "/version")["gitVersion"]
        self._in_background(self.mirror.follow, self.kube, "nodes")
        self._in_background(self.mirror.follow, self.kube, "pods")
        self._in_background(self.kubelets.work)
        flags = ["--pvclaimbinder-sync-period=2s"]
        self._processes["kube-controller-manager"] = control_plane.start_controller_manager(*_CONTROLLERS, flags=flags)
        # Beside bursar it places only the DaemonSets' pods.
        profile = {"schedulerName": KUBE_SCHEDULER, "pluginConfig": [_MOST_ALLOCATED]}
        self._processes["kube-scheduler"] = control_plane.start_scheduler({"profiles": [profile]})
        self.kube.create(namespace(NAMESPACE), *(daemon(name, size) for name, size in DAEMONS.items()))
        if self._options.autoscaler == KARPENTER:
            self._start_with_karpenter()
        else:
            self._start_with_cluster_autoscaler()

    def check(self) -> None:
        """Raises VoidError if a program or a thread has ended, or a pod went to the wrong scheduler."""
        for name, process in self._processes.items():
            if process.returncode is not None:
                raise VoidError(f"{name} exited with {process.returncode}")
        if self._failures:
            raise VoidError(self._failures[0])
        if self.recorder.misrouted:
            raise VoidError(f"the pod {self.recorder.misrouted[0]} was not routed to {self._options.scheduler}")

    def cpu_seconds(self) -> dict[str, float]:
        used = {name: cpu_seconds(process) for name, process in self._processes.items() if process.returncode is None}
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        used |= {"commands": commands.ru_utime + commands.ru_stime, "benchmark": time.process_time()}
        return {name: round(seconds, 1) for name, seconds in used.items()}

    def _start_with_karpenter(self) -> None:
        with_bursar = self._options.scheduler == BURSAR
        policy = "WhenEmpty" if with_bursar else "WhenEmptyOrUnderutilized"
        self._add_autoscaler(*start_karpenter(self.kube, self._options.spot, policy))
        self._in_background(nudge_karpenter, self.kube, self.recorder.quiet_for)
        if with_bursar:
            self._install_bursar()

    def _start_with_cluster_autoscaler(self) -> None:
        flags = ["--expander=least-waste"]
        if self._options.scheduler == BURSAR:
            flags = expander_flags(self._install_bursar().expander, self.kube.control_plane.directory)
        self._add_autoscaler(*start_cluster_autoscaler(self.kube, self._options.spot, flags))

    def _add_autoscaler(self, process: Process, version: str) -> None:
        self._processes[self._options.autoscaler] = process
        self.versions[self._options.autoscaler] = version

    def _install_bursar(self) -> Installation:
        self.bursar = Installation(self.kube)
        self._processes[BURSAR] = self.bursar.process
        self.versions[BURSAR] = self.bursar.version()
        return self.bursar

    def _in_background(self, function: Callable[..., None], *arguments: object) -> None:
        def guarded() -> None:
            try:
                function(*arguments)
            except Exception as error:
                self._failures.append(f"{function.__qualname__} failed: {error!r}")

        threading.Thread(target=guarded, daemon=True).start()
