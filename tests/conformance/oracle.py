"""Asks the real kube-scheduler about every case of a world.

A fresh kube-scheduler, which may only read, takes the pending pods one by one. An extender is told each feasible set,
steers the pod to one of those nodes, and pretends to bind it. So the pod stays reserved, with its volumes, and counts
against all that follow; and nothing depends on timing. Scores and refusals are read from the log.
"""

import copy
import json
import re
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bursar._kube.resources import BOUND_PODS, NODES, OPTIONAL, PENDING_PODS, POD_GROUPS, PODS, SUPPORTING
from tests.conformance.dice import thing
from tests.conformance.worlds import is_case
from tests.support.checkpoint import Checkpoint
from tests.support.kube import Kube

_ATTEMPT = re.compile(r'"Attempting to schedule pod" pod="(.+?)"')
_REFUSAL = re.compile(r'"(?:Unable to schedule pod;|Error scheduling pod;).*')
_SCORE = re.compile(r'"Plugin scored node for pod".* pod="(.+?)" plugin="(\w+)" node="(.+?)" score=(\d+)')
_ALLOCATION = re.compile(
    r'"Reserved resource in allocation result"[^\n]* claim="(.+?)"[^\n]* allocation=<\n(.*?)\n >', re.DOTALL
)
_RBAC = "rbac.authorization.k8s.io"


@dataclass
class Answer:
    """What kube-scheduler made of one pod."""

    pod: dict
    feasible: set = field(default_factory=set)
    message: str = ""
    scores: dict = field(default_factory=dict)
    """Weighted, by plugin and then node. There are none unless two nodes are feasible."""

    @property
    def node(self):
        return steer(self.pod["metadata"]["name"], self.feasible)


@dataclass
class Record:
    args: dict
    objects: list
    """(kind, object) pairs as the API server returned them, less the pending pods."""
    answers: list
    """In the order in which the pods were tried."""
    allocations: dict = field(default_factory=dict)
    """What kube-scheduler reserved for each claim. Of several devices that would do, it takes any."""


def steer(pod, nodes):
    return min(nodes, key=lambda node: zlib.crc32(f"{node}/{pod}".encode()), default=None)


class _Extender(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = {}
        if self.path == "/filter":
            self.server.feasible[_key(request["Pod"])] = set(request["NodeNames"])
            reply = {"NodeNames": request["NodeNames"]}
        elif self.path == "/prioritize":
            reply = [{"Host": steer(request["Pod"]["metadata"]["name"], request["NodeNames"]), "Score": 10}]
        elif self.path == "/bind":
            self.server.bound.add(request["PodUID"])
        body = json.dumps(reply).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # Each kube-scheduler is killed with its connections open.
            return


class Oracle:
    """Use as a context manager. It leaves the cluster as it found it."""

    def __init__(self, control_plane):
        self._control_plane = control_plane

    def __enter__(self):
        self._kube, self._threads = Kube(self._control_plane), ThreadPoolExecutor(8)
        self._as_found = Checkpoint(self._control_plane)
        rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "oracle"}
        account = {"kind": "ServiceAccount", "name": "oracle", "namespace": "default"}
        self._kube.create(
            thing("v1", "ServiceAccount", "oracle"),
            thing(f"{_RBAC}/v1", "ClusterRole", "oracle", rules=[rule]),
            thing(f"{_RBAC}/v1", "ClusterRoleBinding", "oracle", roleRef=role, subjects=[account]),
        )
        self._kubeconfig = self._control_plane.service_account_kubeconfig("default", "oracle")
        self._empty = Checkpoint(self._control_plane)
        self._extender = ThreadingHTTPServer(("127.0.0.1", 0), _Extender)
        threading.Thread(target=self._extender.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._extender.shutdown()
        self._extender.server_close()
        self._threads.shutdown()
        self._as_found.restore()
        self._kube.close()

    def ask(self, world):
        try:
            self._build(world["objects"])
            objects = self._read()
            pending = self._kube.list("pods", fieldSelector=PENDING_PODS)
            assert len(pending) == sum(map(is_case, world["objects"]))
            return Record(world["args"], objects, *self._answers(world, pending) if pending else ([], {}))
        finally:
            self._empty.restore()

    def _build(self, objects):
        stages = dict.fromkeys(("Namespace", "RuntimeClass", "PriorityClass"), 0)
        stages |= dict.fromkeys(("PersistentVolumeClaim", "ResourceClaim"), 2)  # A claim may need its pod's uid.
        uids = {}
        for stage in range(3):
            batch = [raw for raw in objects if stages.get(raw["kind"], 1) == stage]
            uids.update(list(self._threads.map(lambda raw: self._create(raw, uids), batch)))

    def _create(self, raw, uids):
        raw, kube = copy.deepcopy(raw), self._kube
        meta, resource = raw["metadata"], (raw["apiVersion"], raw["kind"])
        name, namespace = meta["name"], meta.get("namespace", "default")
        deleted = meta.pop("deletionTimestamp", None)
        for owner in meta.get("ownerReferences", ()):
            owner.setdefault("uid", uids.get((owner["kind"], owner["name"]), "gone"))
        uid = kube.create(raw)["metadata"]["uid"]
        if "status" in raw and raw["kind"] != "Node":
            kube.patch(resource, name, {"status": raw["status"]}, namespace, subresource="status")
        if deleted:  # It stays: a pod for its grace period, a claim or a volume for its finalizer.
            kube.delete(resource, name, namespace, grace=3600)
        return (raw["kind"], name), uid

    def _read(self):
        """With bursar's own paths and selectors. It also brings the API server's caches up to date."""

        def read(resource):
            query = {"fieldSelector": BOUND_PODS} if resource == PODS else {}
            return [(resource.kind, raw) for raw in self._kube.request("GET", resource.path(), **query)["items"]]

        resources = [NODES, PODS, *(each for each in SUPPORTING.values() if each != POD_GROUPS)]
        resources += [OPTIONAL[kind][0] for kind in ("DeviceClass", "ResourceSlice", "ResourceClaim")]
        return [pair for pairs in self._threads.map(read, resources) for pair in pairs]

    def _answers(self, world, pending):
        extender = self._extender
        extender.feasible, extender.bound = {}, set()
        flags = ["--vmodule=schedule_one=10,dynamicresources=5", "--feature-gates=SchedulerPopFromBackoffQ=false"]
        flags += [f"--feature-gates={world['gate']}=true"] if world.get("gate") else []
        scheduler = self._control_plane.start_scheduler(self._config(world["args"]), flags)

        def done():
            return len(extender.bound) + len(_REFUSAL.findall(scheduler.log())) >= len(pending)

        try:
            scheduler.wait_until(done, "every pod was tried", timeout=240)
        finally:
            scheduler.kill()
        log, pods = scheduler.log(), {_key(pod): pod for pod in pending}
        order = _ATTEMPT.findall(log)
        assert sorted(order) == sorted(pods), "each pod should have been tried exactly once"
        answers = {key: Answer(pods[key], extender.feasible.get(key, set())) for key in order}
        for line in _REFUSAL.findall(log):
            fields = dict(re.findall(r' (\w+)=("(?:[^"\\]|\\.)*")', line))
            answers[json.loads(fields["pod"])].message = json.loads(fields.get("err", '"no nodes"'))
        for key, plugin, node, score in _SCORE.findall(log):
            answers[key].scores.setdefault(plugin, {})[node] = int(score)
        assert all(bool(each.scores) == (len(each.feasible) > 1) for each in answers.values()), "scores are missing"
        return list(answers.values()), {claim: json.loads(text) for claim, text in _ALLOCATION.findall(log)}

    def _config(self, args):
        verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "bind")}
        address = f"http://127.0.0.1:{self._extender.server_port}"
        off = {"disabled": [{"name": "*"}]}
        return {
            "clientConnection": {"kubeconfig": str(self._kubeconfig)},
            "percentageOfNodesToScore": 100,
            "parallelism": 1,
            "podInitialBackoffSeconds": 3600,
            "podMaxBackoffSeconds": 3600,
            "extenders": [
                {"urlPrefix": address, "nodeCacheCapable": True, "weight": 1000, "httpTimeout": "120s", **verbs}
            ],
            "profiles": [
                {
                    "plugins": {"postFilter": off, "preBind": off},
                    "pluginConfig": [{"name": name, "args": each} for name, each in args.items()],
                }
            ],
        }


def _key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
