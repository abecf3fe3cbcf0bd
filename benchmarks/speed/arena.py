"""The cluster that the schedulers take turns on."""

import contextlib
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from bursar._sandbox.control_plane import ControlPlane
from bursar._sandbox.process import Process
from tests.support.checkpoint import Checkpoint
from tests.support.etcd import Etcd
from tests.support.kube import Kube
from tests.support.operator import Operator, install

BURSAR, PEER = SCHEDULERS = ("bursar", "kube-scheduler")
# From 1.35 kube-scheduler batches identical pods, but only with no default spread constraints.
_NO_DEFAULT_SPREAD = {"name": "PodTopologySpread", "args": {"defaultingType": "List"}}
_PEER_PROFILE = {"schedulerName": "bursar", "pluginConfig": [_NO_DEFAULT_SPREAD]}


class Arena:
    def __init__(self, control_plane: ControlPlane) -> None:
        self.control_plane = control_plane
        self.kube = Kube(control_plane)
        self.etcd = Etcd(control_plane)
        self._checkpoint: Checkpoint | None = None
        self.operator: Operator | None = None
        install(control_plane)

    def clone(self, template: dict, variants: Iterable[dict[str, str]]) -> None:
        """Stores a copy of the template for each variant, which maps placeholders to text of the same length.

        The API server admits, defaults and encodes the template once; the copies of its bytes go straight to etcd,
        which is many times faster than creating each. Equal lengths keep the protobuf valid.
        """
        stored = self.kube.create(template)
        name, uid = stored["metadata"]["name"], stored["metadata"]["uid"]
        if template["status"].get("phase") == "Running":
            path = self.kube.path("pods", name, subresource="status")
            merge = {"Content-Type": "application/merge-patch+json"}
            self.kube.request("PATCH", path, {"status": template["status"]}, headers=merge, fieldManager="kubelet")
        folder = "minions" if template["kind"] == "Node" else "pods/default"
        key = f"/registry/{folder}/{name}"
        value = self.etcd.values([key])[key]

        def copy(variant: dict[str, str]) -> tuple[str, bytes]:
            new_key, new_value = key, value.replace(uid.encode(), str(uuid.uuid4()).encode())
            for placeholder, text in variant.items():
                assert len(text) == len(placeholder), (placeholder, text)
                new_key = new_key.replace(placeholder, text)
                new_value = new_value.replace(placeholder.encode(), text.encode())
            return new_key, new_value

        self.etcd.write([(key, None)])
        self.etcd.write(map(copy, variants))

    def reset(self) -> None:
        """Puts every object back as it was at the first call, and waits for the servers to fall quiet."""
        if self._checkpoint:
            self._checkpoint.restore()
        else:
            # No turn changes the running pods, and they are most of the bytes.
            self._checkpoint = Checkpoint(self.control_plane, ignore=("/registry/pods/default/running-",))
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            before = self.servers_cpu_seconds()
            time.sleep(0.25)
            if self.servers_cpu_seconds() - before < 0.04:
                return

    def servers_cpu_seconds(self) -> float:
        return cpu_seconds(self.control_plane.api_server) + cpu_seconds(self.control_plane.etcd)

    @contextlib.contextmanager
    def running(self, scheduler: str) -> Iterator[Process]:
        """All have one scheduler name, and the same credentials. Any other `scheduler` is a checkout of bursar."""
        if scheduler != PEER:
            env = {} if scheduler == BURSAR else {"PYTHONPATH": f"{scheduler}/operator"}
            command = ["kopf", "run", "-A", "--standalone", "-m", "bursar.handlers"]
            self.operator = Operator(self.control_plane, self.control_plane.kubeconfig, env=env, command=command)
            process = self.operator.process
        else:
            process = self.control_plane.start_scheduler({"profiles": [_PEER_PROFILE]})
        try:
            yield process
        finally:
            process.kill()


def cpu_seconds(process: Process) -> float:
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def peak_mib(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
