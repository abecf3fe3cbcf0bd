"""The snapshot file. Every version that was ever written must stay readable."""

import datetime
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any, Required, TypedDict

import msgspec

from bursar._analysis.snapshot.allow_list import allowed, allowed_policy
from bursar._analysis.snapshot.contents import FINISHED, HEAD, KINDS, Snapshot, is_worth_keeping
from bursar._analysis.snapshot.manifests import objects_in, without_nulls
from bursar._analysis.snapshot.memory import dump_memory, read_memory
from bursar._analysis.snapshot.policies import in_force
from bursar._analysis.snapshot.prices import dump_sources, load_sources
from bursar._analysis.snapshot.state import readable_nodes
from bursar._api.installation import MEMORY_CONFIG_MAP
from bursar._api.memory import Memory
from bursar._cluster.objects import CONTROLLERS
from bursar._cluster.pod import timestamp
from bursar._cluster.shapes.common import OBJECT
from bursar._cluster.shapes.kinds import SHAPES
from bursar._cluster.shapes.structs import read
from bursar._cluster.types import Json
from bursar._errors import BursarError
from bursar._files.documents import load_documents, load_json, read_unicode
from bursar._files.text import MIB, display_name, quoted
from bursar._kube.resources import POD_METRICS
from bursar._nodegroups.discovery import config_maps

VERSION = 1
MAX_SIZE = 1024 * MIB

_KIND = "BursarSnapshot"
# Their shapes are checked wherever they are read, and most are too many to check twice.
_CHECKED_LATER = frozenset(("Pod", "Node", "SchedulingPolicy", *CONTROLLERS))
_HOW = "make one with `bursar snapshot` or `kubectl get nodes,pods -A -o json`"


class _List(TypedDict, total=False):
    kind: msgspec.Raw
    items: Required[list[msgspec.Raw]]
    # The rest of a snapshot's header.
    version: msgspec.Raw
    taken: msgspec.Raw
    notes: msgspec.Raw
    prices: msgspec.Raw


def read_snapshot(path: str) -> Snapshot:
    """Our own format, or what kubectl prints for any of the kinds in it."""
    name = display_name(path)
    snapshot = Snapshot(time.time())
    documents, snapshot.objects["Pod"] = _documents_and_pods(read_unicode(path, limit=MAX_SIZE), name)
    headers = [each for each in documents if isinstance(each, dict) and each.get("kind") == _KIND]
    for header in headers:
        _read_header(header, snapshot, name)
    unread: Counter[str] = Counter()
    for kind, raw in objects_in(documents):
        if kind in _CHECKED_LATER:
            snapshot.objects[kind].append(raw)
        elif kind in KINDS:
            with snapshot.skipping(kind, raw):
                _add(kind, without_nulls(raw), snapshot)
        else:
            unread[kind] += 1
    if not snapshot.objects["Node"] and not headers:
        raise BursarError(f"{name} holds no nodes, so it is not a snapshot; {_HOW}")
    for kind, count in unread.items():
        if not kind:
            snapshot.note(f"left out {count} item(s) of {name} that have no `kind`")
        elif meant := _misspelt_kind(kind):
            snapshot.note(f"left out {count} item(s) of {name} of the kind {quoted(kind)}; did you mean {meant!r}?")
    return snapshot


def _documents_and_pods(text: str, name: str) -> tuple[list[Any], list[Any]]:
    """The unfinished pods of one JSON list, which are most of a large file, are set apart without being decoded."""
    try:
        listed = msgspec.json.decode(text, type=_List)
    except (msgspec.DecodeError, RecursionError):
        return load_documents(text, name), []
    pods: list[msgspec.Raw] = []
    others: list[msgspec.Raw] = []
    for item in listed["items"]:
        (pods if _is_unfinished_pod(item) else others).append(item)
    return [load_json(msgspec.json.encode(listed | {"items": others}), name)], pods


def _is_unfinished_pod(item: msgspec.Raw) -> bool:
    try:
        head = read(item, HEAD)
    except BursarError:
        return False
    return head.kind == "Pod" and not (head.status and head.status.phase in FINISHED)


def _add(kind: str, raw: Json, snapshot: Snapshot) -> None:
    if kind == config_maps.KIND and read(raw, OBJECT).metadata.name == MEMORY_CONFIG_MAP:
        read_memory(raw, snapshot)
        return
    read(raw, SHAPES[kind])
    if kind != config_maps.KIND:
        snapshot.objects[kind].append(raw)
    elif kept := config_maps.digest(raw):
        snapshot.objects[kind].append(kept)


def _misspelt_kind(kind: str) -> str | None:
    """The kind with nearly the same letters. Other kinds, such as the Jobs of `kubectl get all`, are no mistake."""
    letters = unicodedata.normalize("NFKC", kind).strip().lower()
    likeness, meant = max((SequenceMatcher(None, letters, each.lower()).quick_ratio(), each) for each in KINDS)
    return meant if likeness > 0.85 and kind != POD_METRICS.kind else None


def _read_header(document: Json, snapshot: Snapshot, name: str) -> None:
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise BursarError(f"{name}: {quoted(version)} is not a snapshot version")
    if version > VERSION:
        raise BursarError(f"{name} is a version {version} snapshot, and this bursar reads up to {VERSION}; upgrade it")
    if not isinstance(document.get("items"), list):
        raise BursarError(f"{name} is damaged: it has no list of `items`")
    try:
        snapshot.taken = timestamp(str(document.get("taken") or "")) or snapshot.taken
        datetime.datetime.fromtimestamp(snapshot.taken, datetime.UTC)
    except (ValueError, OverflowError) as error:
        raise BursarError(f"{name}: `taken` is not a time like 2030-01-31T12:00:00Z") from error
    if isinstance(document.get("notes"), list):
        snapshot.notes += map(str, document["notes"])
    try:
        snapshot.price_sources = load_sources(document.get("prices", []))
    except BursarError as error:
        snapshot.notes.append(f"left out the `prices` of {name}, so nodes keep those in their annotations: {error}")
    if unread := [source.name for source in snapshot.price_sources if source.keeps and not source.tables]:
        snapshot.notes.append(
            f"{name} was taken without the price source {', '.join(unread)}, so types that are not running may have no "
            "price, unless you give --prices"
        )


def dump_snapshot(snapshot: Snapshot) -> bytes:
    """JSON with an object a line, so that it can be reviewed and compared before it is shared."""
    from_the_source = list(snapshot.notes)  # Later notes may quote a value that the allow-list keeps out.
    lines = [msgspec.json.encode(allowed_policy(raw, spec, snapshot.taken)) for raw, spec, _ in in_force(snapshot)]
    for kind in KINDS:
        for raw in snapshot.objects[kind] if kind != "SchedulingPolicy" else ():
            with snapshot.skipping(kind, raw):
                if kind != "Pod" or is_worth_keeping(raw):
                    lines.append(msgspec.json.encode(allowed(kind, raw)))
    if snapshot.memory != Memory():
        lines.append(msgspec.json.encode(dump_memory(snapshot.memory)))
    header = msgspec.json.encode(
        {"kind": _KIND, "version": VERSION, "taken": snapshot.taken_text, "notes": from_the_source}
    )
    text = header[:-1] + _listed("items", lines)
    if snapshot.price_sources:
        nodes = [node for _, node in readable_nodes(snapshot.without_notes())]
        text += _listed("prices", map(msgspec.json.encode, dump_sources(snapshot.price_sources, nodes)))
    return text + b"}\n"


def _listed(key: str, lines: Iterable[bytes]) -> bytes:
    return f',"{key}":[\n'.encode() + b",\n".join(lines) + b"\n]"
