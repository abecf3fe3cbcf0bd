"""Edits a ResourceClaim that cannot be edited in JSON.

The API server stores a claim's opaque parameters byte for byte, and compares them so. Any JSON write spells them anew,
and is refused as a change to an immutable field if their author used spaces or another order of keys. Protobuf, which
kube-scheduler speaks, leaves them as they are.
"""

import functools
from typing import Any

from bursar._kube.client import PROTOBUF, ApiError, Client
from bursar._kube.objects import Json

_MAGIC = b"k8s\0"
# Only the fields that are edited, each with its number and type. The others pass through unread.
_MESSAGES = {
    "Envelope": {"claim": (2, "Claim")},
    "Claim": {"metadata": (1, "Metadata"), "status": (3, "Status")},
    "Metadata": {"uid": (5, ""), "resourceVersion": (6, ""), "finalizers": (14, "")},
    "Status": {"reservedFor": (2, "Consumer")},
    "Consumer": {"resource": (3, ""), "name": (4, ""), "uid": (5, "")},
}
_REPEATED = ("finalizers", "reservedFor")
_MOST_TRIES = 20


def is_respelling_refused(error: ApiError, patch: Json) -> bool:
    return error.status == 422 and "immutable" in str(error) and "allocation" not in patch.get("status", ())


async def edit(client: Client, path: str, patch: Json) -> Json:
    """Does what this strategic merge patch would do to the claim's finalizers and to `status.reservedFor`."""
    tries = _MOST_TRIES
    while True:
        envelope = _envelope().FromString(
            (await client.get_protobuf(path.removesuffix("/status"))).removeprefix(_MAGIC)
        )
        _apply(patch, envelope.claim)
        try:
            return await client.request("PUT", path, _MAGIC + envelope.SerializeToString(), content_type=PROTOBUF)
        except ApiError as error:
            tries -= 1
            if error.status != 409 or "resourceVersion" in patch["metadata"] or not tries:
                raise


def _apply(patch: Json, claim: Any) -> None:
    meta, wanted = claim.metadata, patch["metadata"]
    meta.uid, meta.resourceVersion = wanted.get("uid", meta.uid), wanted.get("resourceVersion", meta.resourceVersion)
    finalizers = dict.fromkeys([*meta.finalizers, *wanted.get("finalizers", ())])
    meta.finalizers[:] = [
        each for each in finalizers if each not in wanted.get("$deleteFromPrimitiveList/finalizers", ())
    ]
    for consumer in patch.get("status", {}).get("reservedFor", ()):
        for same in [each for each in claim.status.reservedFor if each.uid == consumer["uid"]]:
            claim.status.reservedFor.remove(same)
        if "$patch" not in consumer:
            claim.status.reservedFor.add(**consumer)


@functools.cache
def _envelope() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field, file = descriptor_pb2.FieldDescriptorProto, descriptor_pb2.FileDescriptorProto(name="claim.proto")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            label = field.LABEL_REPEATED if name in _REPEATED else field.LABEL_OPTIONAL
            shape = field.TYPE_MESSAGE if kind else field.TYPE_STRING
            described.field.add(name=name, number=number, label=label, type=shape, type_name=kind or None)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["Envelope"]
