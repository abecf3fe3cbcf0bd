"""Parsing the API server's JSON, which may nest deeper than orjson goes."""

import re
from typing import Any

import orjson

_DEEPEST = 300
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')


def loads(payload: bytes) -> Any:
    """What nests absurdly deep reads as null, so that one such object does not hide the rest of its list."""
    try:
        return orjson.loads(payload)
    except orjson.JSONDecodeError:
        return orjson.loads(_pruned(payload))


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
