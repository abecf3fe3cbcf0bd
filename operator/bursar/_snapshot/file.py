"""The snapshot file. Every version that was ever written must stay readable."""

import datetime
import re
import time
from collections.abc import Iterator
from typing import Any

import orjson

from bursar._cluster.pod import timestamp
from bursar._cluster.types import Json
from bursar._errors import BursarError
from bursar._files.documents import load_documents
from bursar._files.text import MIB, display_name, quoted, read_text
from bursar._snapshot.allow_list import allowed
from bursar._snapshot.contents import KINDS, Snapshot, is_finished
from bursar._snapshot.policies import in_force, shareable

VERSION = 1
MAX_SIZE = 1024 * MIB

_KIND = "BursarSnapshot"
_HOW = "make one with `bursar snapshot` or `kubectl get nodes,pods -A -o json`"


def read_snapshot(path: str) -> Snapshot:
    """Our own format, or what kubectl prints for any of the kinds in it."""
    name, snapshot = display_name(path), Snapshot(time.time())
    documents = read_manifests(path, limit=MAX_SIZE)
    for document in documents:
        if isinstance(document, dict) and document.get("kind") == _KIND:
            _read_header(document, snapshot, name)
    unreadable = 0
    for kind, raw in objects_in(documents):
        unreadable += not kind
        if kind in KINDS:
            snapshot.objects[kind].append(raw)
    if not snapshot.objects["Node"] and not any(isinstance(d, dict) and d.get("kind") == _KIND for d in documents):
        raise BursarError(f"{name} holds no nodes, so it is not a snapshot; {_HOW}")
    if unreadable:
        snapshot.notes.append(f"left out {unreadable} item(s) of {name} that have no `kind`")
    return snapshot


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
                yield from objects_in(value["items"], kind.removesuffix("List") if kind != _KIND else "")
            else:
                yield kind, value


def _read_header(document: Json, snapshot: Snapshot, name: str) -> None:
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise BursarError(f"{name}: {quoted(version)} is not a snapshot version")
    if version > VERSION:
        raise BursarError(f"{name} is a version {version} snapshot, and this bursar reads up to {VERSION}; upgrade it")
    if not isinstance(document.get("items"), list):
        raise BursarError(f"{name} is damaged: it has no list of `items`")
    try:
        snapshot.taken = timestamp(document.get("taken")) or snapshot.taken
        datetime.datetime.fromtimestamp(snapshot.taken, datetime.UTC)
    except (TypeError, ValueError, OverflowError) as error:
        raise BursarError(f"{name}: `taken` is not a time like 2030-01-31T12:00:00Z") from error
    if isinstance(document.get("notes"), list):
        snapshot.notes += map(str, document["notes"])


def dump_snapshot(snapshot: Snapshot) -> bytes:
    """JSON with an object a line, so that it can be reviewed and compared before it is shared."""
    from_the_source = list(snapshot.notes)  # Later notes may quote a value that the allow-list keeps out.
    lines = [orjson.dumps(shareable(raw, spec)) for raw, spec, _ in in_force(snapshot)]
    for kind in KINDS:
        for raw in snapshot.objects[kind] if kind != "SchedulingPolicy" else ():
            with snapshot.skipping(kind, raw):
                if not (kind == "Pod" and is_finished(raw)):
                    lines.append(orjson.dumps(allowed(kind, raw)))
    taken = datetime.datetime.fromtimestamp(snapshot.taken, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    header = orjson.dumps({"kind": _KIND, "version": VERSION, "taken": taken, "notes": from_the_source})
    return header[:-1] + b',"items":[\n' + b",\n".join(lines) + b"\n]}\n"
