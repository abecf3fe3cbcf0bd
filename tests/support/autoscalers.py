"""The parts of cluster-autoscaler and Karpenter that a replacement can see, on the real API server."""

import contextlib
import copy
import itertools
import threading
import time

import urllib3

from tests.support.kube import ApiError, Kube, condition
from tests.support.objects import definition

_HOSTNAME = "kubernetes.io/hostname"


class _Autoscaler:
    """`templates` are Nodes. `boot` is the seconds until a new one is Ready, or None if none is to come."""

    def __init__(self, control_plane, templates, *, boot=0.5, removes_emptied=False):
        self.boot, self.launched = boot, []
        self._kube, self._templates, self._removes_emptied = Kube(control_plane), templates, removes_emptied
        self._numbers, self._booting, self._stopped = itertools.count(1), {}, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        while not self._stopped.wait(0.15):
            with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
                self._sync()
                for name in [name for name, due in self._booting.items() if due < time.monotonic()]:
                    self._become_ready(name)
                    del self._booting[name]
                for node in self._kube.list("nodes") if self._removes_emptied else ():
                    name = node["metadata"]["name"]
                    if "emptied" in str(node["spec"]) and not self._kube.list(
                        "pods", fieldSelector=f"spec.nodeName={name}"
                    ):
                        self._kube.delete("nodes", name)

    def _launch(self, selector, labels=None, annotations=None):
        """The node registers at once, and is not Ready."""
        node = copy.deepcopy(
            next(each for each in self._templates if selector.items() <= each["metadata"]["labels"].items())
        )
        name = node["metadata"]["name"] = f"{node['metadata']['name']}-{next(self._numbers)}"
        node["metadata"]["labels"] |= {**(labels or {}), _HOSTNAME: name}
        node["metadata"]["annotations"] |= annotations or {}
        node["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        self._register(node)
        self._booting[name] = time.monotonic() + self.boot
        self.launched.append(name)
        return name

    def _register(self, node):
        self._kube.create(node)

    def _become_ready(self, name):
        if self._kube.exists("nodes", name):
            ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
            self._kube.patch("nodes", name, ready, subresource="status")


class ClusterAutoscaler(_Autoscaler):
    """Buys a node for each placeholder that is unschedulable, and another if that one went to other pods."""

    def __init__(self, *arguments, **options):
        self._bought_for = {}
        super().__init__(*arguments, **options)

    def _sync(self):
        for pod in self._kube.list("pods", labelSelector="bursar.dev/launch"):
            is_waiting = condition(pod, "PodScheduled").get("reason") == "Unschedulable"
            if is_waiting and self.boot is not None and self._needs_node(uid := pod["metadata"]["uid"]):
                self._bought_for[uid] = self._launch(pod["spec"]["nodeSelector"])

    def _needs_node(self, uid):
        if uid not in self._bought_for:
            return True
        there = self._kube.list("pods", fieldSelector=f"spec.nodeName={self._bought_for[uid]}")
        return not self._booting and any(pod["metadata"]["uid"] != uid for pod in there)


class Karpenter(_Autoscaler):
    """Launches each NodeClaim, copies its labels and annotations to the node, and deletes the node with the claim.

    A claim is Initialized once its node is Ready and has each requested resource. Extended resources appear only while
    `device_plugin` is set.
    """

    def __init__(self, *arguments, device_plugin=True, **options):
        self.device_plugin = device_plugin
        self._devices = {}
        self._claims = {}
        super().__init__(*arguments, **options)

    def _sync(self):
        claims = {each["metadata"]["name"]: each for each in self._kube.list("nodeclaims")}
        for name in self._claims.keys() - claims.keys():
            self._kube.delete("nodes", self._claims.pop(name))
        for name, claim in claims.items():
            if name not in self._claims and self.boot is not None:
                wanted = {
                    each["key"]: each["values"][0]
                    for each in claim["spec"]["requirements"]
                    if each["operator"] == "In" and len(each["values"]) == 1
                }
                self._claims[name] = self._launch(wanted, claim["metadata"]["labels"], claim["metadata"]["annotations"])
                self._kube.patch("nodeclaims", name, {"status": {"nodeName": self._claims[name]}}, subresource="status")
            elif name in self._claims and not condition(claim, "Initialized"):
                self._initialize(claim, self._claims[name])

    def _register(self, node):
        room = node["status"]["allocatable"]
        self._devices[node["metadata"]["name"]] = {name: room[name] for name in room if "/" in name}
        node["status"]["allocatable"] = room | {name: "0" for name in room if "/" in name}
        super()._register(node)

    def _initialize(self, claim, name):
        if self.device_plugin and (devices := self._devices.pop(name, None)):
            self._kube.patch("nodes", name, {"status": {"allocatable": devices}}, subresource="status")
        node = self._kube.get("nodes", name)
        requests = claim["spec"].get("resources", {}).get("requests", ())
        has_all = all(node["status"]["allocatable"].get(resource, "0") != "0" for resource in requests)
        if has_all and condition(node, "Ready")["status"] == "True":
            status = {"conditions": [{"type": "Initialized", "status": "True"}]}
            self._kube.patch("nodeclaims", claim["metadata"]["name"], {"status": status}, subresource="status")


def _object(required=(), rules=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), **_rules(*rules)}


def _rules(*rules):
    return {"x-kubernetes-validations": [{"rule": rule} for rule in rules]}


def _text(pattern=".*", longest=316):
    return {"type": "string", "pattern": f"^({pattern})$", "maxLength": longest}


def _claim_spec():
    """What Karpenter's own definition asks of a NodeClaim."""
    word = "[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?"
    key = _text(f"([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{word}")
    is_open = "!self.matches('^[^/]*karpenter[.]sh(/|$)') || self.matches('^karpenter[.]sh/(nodepool|capacity-type)$')"
    bounds = ["Gt", "Lt", "Gte", "Lte"]
    requirement = _object(
        ["key", "operator"],
        [
            "self.operator != 'In' || size(self.values) >= (has(self.minValues) ? self.minValues : 1)",
            f"!(self.operator in {bounds}) || (size(self.values) == 1 && int(self.values[0]) >= 0)",
        ],
        key=key | _rules(is_open, "self != 'kubernetes.io/hostname'"),
        operator={"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist", *bounds]},
        values={"type": "array", "items": _text(f"({word})?", 63)},
        minValues={"type": "integer", "minimum": 1, "maximum": 50},
    )
    effect = {"type": "string", "enum": ["NoSchedule", "PreferNoSchedule", "NoExecute"]}
    taints = {"type": "array", "items": _object(["key", "effect"], key=key, value=_text(f"({word})?"), effect=effect)}
    quantity = {"x-kubernetes-int-or-string": True, "pattern": "^[0-9]+([.][0-9]+)?([KMGTPE]i|[numkMGTPE])?$"}
    return _object(
        ["requirements", "nodeClassRef"],
        ["self == oldSelf"],
        requirements={"type": "array", "maxItems": 100, "items": requirement},
        nodeClassRef=_object(["group", "kind", "name"], group=_text("[^/]+"), kind=_text(".+"), name=_text(".+")),
        resources=_object(requests={"type": "object", "additionalProperties": quantity}),
        taints=taints,
        startupTaints=taints,
        expireAfter=_text("([0-9]+[smh])+|Never"),
        terminationGracePeriod=_text("([0-9]+[smh])+"),
    )


def karpenter_definitions():
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    claim = _object(["spec"], spec=_claim_spec(), status=anything)
    return [
        definition("karpenter.sh", "v1", "NodePool", "nodepools"),
        definition("karpenter.sh", "v1", "NodeClaim", "nodeclaims", schema=claim, subresources={"status": {}}),
    ]
