"""Files of API objects, as kubectl prints or takes them."""

import re
from collections.abc import Iterator
from typing import Any

from bursar._cluster.types import Json
from bursar._files.documents import load_documents
from bursar._files.text import display_name, read_text


def read_manifests(path: str, *, limit: int) -> list[Any]:
    text = read_text(path, limit=limit)
    # The JSON of several kubectl calls, appended to one file.
    parts = re.split(r"\n\}\n+\{\n", text) if text.startswith("{\n") else [text]
    if len(parts) > 1:
        parts = [parts[0] + "}", *(f"{{{part}}}" for part in parts[1:-1]), "{" + parts[-1]]
    return [document for part in parts for document in load_documents(part, display_name(path))]


def objects_in(values: list[Any], implied_kind: str = "") -> Iterator[tuple[str, Json]]:
    """Each object with its kind, out of any lists. The kind is empty for what is not an object."""
    for value in values:
        if isinstance(value, list):
            yield from objects_in(value)
        elif not isinstance(value, dict):
            yield "", {}
        else:
            kind = value["kind"] if isinstance(value.get("kind"), str) else implied_kind
            if isinstance(value.get("items"), list):  # The API server leaves the kind off the items of a PodList.
                yield from objects_in(value["items"], kind.removesuffix("List") if kind.endswith("List") else "")
            else:
                yield kind, value
