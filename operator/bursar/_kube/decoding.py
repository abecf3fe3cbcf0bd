"""Parsing the API server's JSON, which may be very large, and may nest deeper than a parser goes."""

import re
from typing import Any, TypedDict

import msgspec

_DEEPEST = 300
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')


class _Metadata(TypedDict, total=False):
    """All of ObjectMeta but managedFields, which nothing reads and which is most of the work of parsing a pod."""

    name: Any
    generateName: Any
    namespace: Any
    uid: Any
    resourceVersion: Any
    generation: Any
    creationTimestamp: Any
    deletionTimestamp: Any
    deletionGracePeriodSeconds: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any


class _Item(TypedDict, total=False):
    metadata: _Metadata
    spec: Any
    status: Any


class _Page(TypedDict):
    metadata: Any
    items: list[_Item] | None


_PAGE = msgspec.json.Decoder(_Page)


def load_page(payload: bytes) -> Any:
    """A list of a kind that has only metadata, a spec and a status, as pods and nodes do."""
    try:
        return _PAGE.decode(payload)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return loads(payload)


def loads(payload: bytes) -> Any:
    """What nests absurdly deep reads as null, so that one such object does not hide the rest of its list."""
    try:
        return msgspec.json.decode(payload)
    except RecursionError:
        return msgspec.json.decode(_pruned(payload))


def _pruned(payload: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(payload):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept += [payload[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, payload[start:]])
