"""The expander's protobuf messages, and the part of a Pod and a Node that a choice reads."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from bursar._errors import BursarError
from bursar.framework import Json, Node, Pod

SERVICE, METHOD = "grpcplugin.Expander", "BestOptions"
# gRPC and the parser hold several copies of a request.
MAX_BYTES = 128 * 2**20
MAX_GROUPS, MAX_PODS, MAX_PODS_IN_ALL_OPTIONS = 2_000, 10_000, 1_000_000

# Each field is "name number type", and * repeats it. Pods and nodes stay bytes, which reads the older form (messages in
# fields 2 and 4) and the newer one (bytes in 3 and 5) alike, and lets a pod that is in many options be parsed once.
_MESSAGES = {
    "Request": "options 1 *bytes, nodeMap 2 *NodeEntry, nodeBytesMap 3 *NodeEntry",
    "NodeEntry": "key 1 string, value 2 bytes",
    "Option": "nodeGroupId 1 string, nodeCount 2 int32, debug 3 bytes, pod 4 *bytes, podBytes 5 *bytes",
    "Name": "nodeGroupId 1 string, nodeCount 2 int32",
    "Names": "options 1 *Name",
    "Node": "metadata 1 Metadata, spec 2 NodeSpec, status 3 NodeStatus",
    "NodeSpec": "providerID 3 string, taints 5 *Taint",
    "Taint": "key 1 string, value 2 string, effect 3 string",
    "NodeStatus": "capacity 1 *Amount, allocatable 2 *Amount",
    "Pod": "metadata 1 Metadata, spec 2 PodSpec, status 3 PodStatus",
    "Metadata": "name 1 string, namespace 3 string, uid 5 string, labels 11 *Label, annotations 12 *Label, "
    "ownerReferences 13 *Owner",
    "Owner": "kind 1 string, name 3 string, uid 4 string, apiVersion 5 string, controller 6 bool",
    "PodSpec": "containers 2 *Container, nodeSelector 7 *Label, schedulerName 19 string, initContainers 20 *Container, "
    "tolerations 22 *Toleration, overhead 32 *Amount, resourceClaims 39 *Claim, resources 40 Resources",
    "Claim": "name 1 string, resourceClaimName 3 string, resourceClaimTemplateName 4 string",
    "PodStatus": "resourceClaimStatuses 15 *ClaimStatus",
    "ClaimStatus": "name 1 string, resourceClaimName 2 string",
    "Container": "resources 8 Resources, restartPolicy 24 string",
    "Resources": "requests 2 *Amount",
    "Toleration": "key 1 string, operator 2 string, value 3 string, effect 4 string",
    "Label": "key 1 string, value 2 string",
    "Amount": "key 1 string, value 2 Quantity",
    "Quantity": "string 1 string",
}


class TooLargeError(BursarError):
    pass


class Offer(NamedTuple):
    group: str
    nodes: int
    pods: list[Pod]


class Request(NamedTuple):
    offers: list[Offer]
    templates: dict[str, Node]
    """Of every group, whether or not it is on offer. One that cannot be read is left out."""


@functools.cache
def _classes() -> dict[str, Any]:
    file, field = descriptor_pb2.FileDescriptorProto(name="bursar/expander"), descriptor_pb2.FieldDescriptorProto
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, number, kind in map(str.split, fields.split(",")):
            label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            added, kind = described.field.add(name=name, number=int(number), label=label), kind.lstrip("*")
            if kind in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, kind
            else:
                added.type = field.Type.Value(f"TYPE_{kind.upper()}")
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return dict(classes)


def _parse(message: str, data: bytes) -> Any:
    return _classes()[message].FromString(data)


def _as_json(message: Any) -> Json:
    """As the API server would write it in JSON."""
    found: Json = {}
    for field, value in message.ListFields():
        kind = field.message_type and field.message_type.name
        if kind == "Label":
            value = {entry.key: entry.value for entry in value}
        elif kind == "Amount":
            value = {entry.key: entry.value.string for entry in value}
        elif kind:
            value = _as_json(value) if hasattr(value, "ListFields") else list(map(_as_json, value))
        found[field.name] = value
    return found


def offered(data: bytes) -> list[tuple[str, int]]:
    """Each option's group and number of nodes. Raises protobuf's DecodeError if this is no request."""
    options = _parse("Names", data).options
    _check_groups(len(options))
    return [(each.nodeGroupId, each.nodeCount) for each in options]


def _check_groups(count: int) -> None:
    if count > MAX_GROUPS:
        raise TooLargeError(f"the request has more than the limit of {MAX_GROUPS:,} node groups")


def reply(options: Iterable[tuple[str, int]]) -> bytes:
    """cluster-autoscaler reads only the ids."""
    listed = [{"nodeGroupId": group, "nodeCount": nodes} for group, nodes in options]
    return bytes(_classes()["Names"](options=listed).SerializeToString())


def read_request(data: bytes) -> Request:
    request = _parse("Request", data)
    entries = request.nodeBytesMap or request.nodeMap
    _check_groups(max(len(request.options), len(entries)))
    templates = {}
    for entry in entries:
        try:
            templates[entry.key] = _node(entry.value)
        except (DecodeError, BursarError, LookupError, TypeError):
            continue
    pods, offers = _Pods(), []
    for option in (_parse("Option", each) for each in request.options):
        offers.append(Offer(option.nodeGroupId, option.nodeCount, pods.read(option.podBytes or option.pod)))
    return Request(offers, templates)


def _node(data: bytes) -> Node:
    raw = _as_json(_parse("Node", data))
    return Node.parse(raw | {"metadata": {"name": ""} | raw.get("metadata", {})})


class _Pods:
    """Parses each pod once, however many options hold it."""

    def __init__(self) -> None:
        self._known: dict[bytes, Pod] = {}
        self._last: tuple[list[bytes], list[Pod]] = [], []
        self._count = 0

    def read(self, encoded: Any) -> list[Pod]:
        self._count += len(encoded)
        if len(encoded) > MAX_PODS or self._count > MAX_PODS_IN_ALL_OPTIONS:
            raise _too_many_pods()
        listed = encoded[:]
        if listed != self._last[0]:  # Most options hold the same pods, and comparing is faster than hashing.
            self._last = listed, [self._known.get(each) or self._new(each) for each in listed]
        return self._last[1]

    def _new(self, data: bytes) -> Pod:
        if len(self._known) >= MAX_PODS:
            raise _too_many_pods()
        raw = _as_json(_parse("Pod", data))
        meta, spec = {"name": ""} | raw.get("metadata", {}), raw.get("spec", {})
        # The uid is made up, since the cluster may already hold the real one. But a claim knows its pod by that.
        if not (meta.get("uid") and spec.get("resourceClaims")):
            meta["uid"] = f"pending/{len(self._known)}"
        pod = self._known[data] = Pod.parse(raw | {"metadata": meta, "spec": spec})
        return pod


def _too_many_pods() -> TooLargeError:
    return TooLargeError(
        f"the request has more than the limit of {MAX_PODS:,} pods, or {MAX_PODS_IN_ALL_OPTIONS:,} over all options"
    )
