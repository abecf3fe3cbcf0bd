"""The part of a pod's spec that scheduling reads. Replicas share one, so it is parsed and stored once."""

import weakref
from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec

from bursar._cluster import requests
from bursar._cluster.constraints import ANY_ADDRESS, HostPort, NodeRules, PodTerm, Spread, Toleration
from bursar._cluster.node import Taint
from bursar._cluster.types import Json

_KEPT = (
    "schedulerName",
    "priority",
    "priorityClassName",
    "preemptionPolicy",
    "schedulingGates",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "overhead",
    "resources",
    "resourceClaims",
    "workloadRef",
    "schedulingGroup",
)
ONLY_AT_TMP = "onlyAtTmp"
"""Not in the API: set on an emptyDir that is mounted at /tmp and nowhere else, since no path is kept."""
READS_MEMORY_REQUEST = "readsMemoryRequest"
"""Not in the API: set on a container that is told its memory request, since no env is kept."""
# The volume sources that bear on placement, and those of their fields that do.
_KEPT_OF_VOLUMES = {
    "persistentVolumeClaim": ("claimName", "readOnly"),
    "ephemeral": (),
    "emptyDir": ("medium", ONLY_AT_TMP),
    "hostPath": (),
    "csi": ("driver",),
    "awsElasticBlockStore": ("volumeID", "readOnly"),
    "gcePersistentDisk": ("pdName", "readOnly"),
    "iscsi": ("iqn", "readOnly"),
    "rbd": ("monitors", "pool", "image", "readOnly"),
    "azureDisk": ("diskName", "diskURI"),
    "cinder": ("volumeID",),
    "portworxVolume": ("volumeID",),
}
_NO_NODE_RULES = NodeRules.parse({}, {})


def trim_spec(spec: Json, status: Json) -> Json:
    """An allow-list, so that env, args and the like are never held. A resize under way is folded into the requests."""
    trimmed = {key: spec[key] for key in _KEPT if key in spec}
    trimmed["containers"] = [_trim_container(raw, status, "containerStatuses") for raw in spec.get("containers") or ()]
    if "initContainers" in spec:
        trimmed["initContainers"] = [
            _trim_container(raw, status if requests.is_sidecar(raw) else {}, "initContainerStatuses")
            for raw in spec["initContainers"] or ()
        ]
    if (wanted := (spec.get("resources") or {}).get("requests")) and status.get("resources") is not None:
        resized = requests.resized_requests(spec, status, infeasible=_resize_is_infeasible(status))
        trimmed["resources"] = spec["resources"] | {"requests": {k: v for k, v in resized.items() if k in wanted}}
    if claimed := status.get("nodeAllocatableResourceClaimStatuses"):  # Another scheduler gave it CPUs as devices.
        trimmed["overhead"] = requests.summed([spec.get("overhead"), *(each.get("resources") for each in claimed)])
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        trimmed |= {"hostNetwork": True, "hostUsers": False}
    volumes = [
        {"name": raw["name"], source: {key: value for key, value in (raw[source] or {}).items() if key in kept}}
        for raw in spec.get("volumes") or ()
        for source in raw
        if (kept := _KEPT_OF_VOLUMES.get(source)) is not None
    ]
    if volumes:
        trimmed["volumes"] = volumes
        _mark_temporary(volumes, spec)
    return trimmed


def _mark_temporary(volumes: list[Json], spec: Json) -> None:
    empty_dirs = {volume["name"]: volume["emptyDir"] for volume in volumes if "emptyDir" in volume}
    if not empty_dirs:
        return
    only_at_tmp: dict[str, bool] = {}
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        for mount in container.get("volumeMounts") or ():
            if (name := mount.get("name")) in empty_dirs:
                only_at_tmp[name] = only_at_tmp.get(name, True) and mount.get("mountPath") in ("/tmp", "/tmp/")
    for name in filter(only_at_tmp.get, only_at_tmp):
        empty_dirs[name][ONLY_AT_TMP] = True


def _trim_container(raw: Json, status: Json, statuses: str) -> Json:
    container = {"name": raw.get("name"), "image": raw.get("image", ""), "resources": raw.get("resources") or {}}
    if "restartPolicy" in raw:
        container["restartPolicy"] = raw["restartPolicy"]
    if restarting := [each for each in raw.get("resizePolicy") or () if each.get("restartPolicy") != "NotRequired"]:
        container["resizePolicy"] = restarting
    if raw.get(READS_MEMORY_REQUEST) or any(_is_memory_request(each.get("valueFrom")) for each in raw.get("env") or ()):
        container[READS_MEMORY_REQUEST] = True
    if rules := raw.get("restartPolicyRules"):
        container["restartPolicyRules"] = [{"action": rule.get("action")} for rule in rules]
    for mount in raw.get("volumeMounts") or ():
        if mount.get("bindMountOptions"):
            container["volumeMounts"] = [{"bindMountOptions": mount["bindMountOptions"]}]
    if ports := [port for port in raw.get("ports") or () if port.get("hostPort")]:
        container["ports"] = ports
    for now in status.get(statuses) or ():
        if now["name"] == container["name"] and now.get("resources") is not None:
            wanted = container["resources"].get("requests")
            if not wanted == now["resources"].get("requests") == now.get("allocatedResources", wanted):
                resized = requests.resized_requests(raw, now, infeasible=_resize_is_infeasible(status))
                container["resources"] = container["resources"] | {"requests": resized}
    return container


def _is_memory_request(source: Json | None) -> bool:
    return source is not None and (source.get("resourceFieldRef") or {}).get("resource") == "requests.memory"


def _resize_is_infeasible(status: Json) -> bool:
    conditions = status.get("conditions") or ()
    return any(c["type"] == "PodResizePending" and c.get("reason") == "Infeasible" for c in conditions)


def _host_ports(spec: Json) -> Iterator[HostPort]:
    for container in (*filter(requests.is_sidecar, spec.get("initContainers", ())), *spec["containers"]):
        for port in container.get("ports", ()):
            yield HostPort(port.get("protocol") or "TCP", port["hostPort"], port.get("hostIP") or ANY_ADDRESS)


def _features(spec: Json) -> Iterator[str]:
    if spec.get("hostUsers") is False:
        yield "UserNamespacesHostNetworkSupport"
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        if any(rule["action"] == "RestartAllContainers" for rule in container.get("restartPolicyRules", ())):
            yield "RestartAllContainersOnContainerExits"
        if "volumeMounts" in container:
            yield "VolumeBindMountOptions"


def _group(spec: Json) -> tuple[str, ...]:
    if name := (spec.get("schedulingGroup") or {}).get("podGroupName"):
        return "", name, ""
    reference = spec.get("workloadRef")
    return tuple(reference.get(key, "") for key in ("name", "podGroup", "podGroupReplicaKey")) if reference else ()


class Spec:
    """Equal specs are the same object, so one can key a cache."""

    __slots__ = (
        "__weakref__",
        "_json",
        "features",
        "gated",
        "group",
        "host_ports",
        "images",
        "incoming_non_zero",
        "may_preempt",
        "node_rules",
        "non_zero",
        "pod_terms",
        "priority",
        "requests",
        "resource_claims",
        "scheduler_name",
        "spread",
        "tolerations",
        "volumes",
    )
    _shared: ClassVar["weakref.WeakValueDictionary[bytes, Spec]"] = weakref.WeakValueDictionary()

    def __init__(self, spec: Json, namespace: str, json: bytes) -> None:
        affinity = spec.get("affinity") or {}
        self._json = json
        self.scheduler_name: str = spec.get("schedulerName") or "default-scheduler"
        self.priority: int = spec.get("priority") or 0
        self.may_preempt: bool = spec.get("preemptionPolicy") != "Never"
        self.gated = bool(spec.get("schedulingGates"))
        self.features = tuple(sorted(set(_features(spec))))
        """Those that its node must declare."""
        self.group = _group(spec)
        """Its gang of Kubernetes' own: the Workload, the pod group and the replica key. Empty if it has none."""
        self.resource_claims: tuple[Json, ...] = tuple(spec.get("resourceClaims") or ())
        self.requests = requests.pod_requests(spec)
        self.non_zero = self._unless_equal(requests.placed_non_zero_requests(spec))
        self.incoming_non_zero = self._unless_equal(requests.incoming_non_zero_requests(spec))
        self.tolerations = tuple(map(Toleration.parse, spec.get("tolerations") or ()))
        by_label, by_affinity = spec.get("nodeSelector") or {}, affinity.get("nodeAffinity") or {}
        self.node_rules = NodeRules.parse(by_label, by_affinity) if by_label or by_affinity else _NO_NODE_RULES
        self.pod_terms = tuple(PodTerm.parse_all(affinity, namespace))
        self.spread = tuple(map(Spread.parse, spec.get("topologySpreadConstraints") or ()))
        self.host_ports = tuple(_host_ports(spec))
        self.images: tuple[str, ...] = tuple(c["image"] for c in (*spec.get("initContainers", ()), *spec["containers"]))
        self.volumes: tuple[Json, ...] = tuple(spec.get("volumes", ()))

    @classmethod
    def parse(cls, spec: Json, status: Json, namespace: str) -> "Spec":
        trimmed = trim_spec(spec, status)
        json = msgspec.json.encode((namespace, trimmed))
        shared = cls._shared.get(json)
        if shared is None:
            shared = cls._shared[json] = cls(trimmed, namespace, json)
        return shared

    @property
    def raw(self) -> Any:
        """The kept fields as the API spells them, parsed anew on each call."""
        return msgspec.json.decode(self._json)[1]

    @property
    def has_resource_claims(self) -> bool:
        return bool(self.resource_claims)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)

    def _unless_equal(self, other: requests.Requests) -> requests.Requests:
        return self.requests if other == self.requests else other
