"""API objects as raw JSON, and how the API spells their names and times."""

import datetime
import time
from typing import Any

Json = dict[str, Any]


def object_key(raw: Json) -> str:
    """`namespace/name`, or the bare name of a cluster-scoped object."""
    meta = raw["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else str(meta["name"])


def rfc3339(moment: float | None = None, *, micro: bool = False) -> str:
    """A Time or a MicroTime, of now or of these seconds since the epoch."""
    when = datetime.datetime.fromtimestamp(time.time() if moment is None else moment, datetime.UTC)
    return when.strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")
