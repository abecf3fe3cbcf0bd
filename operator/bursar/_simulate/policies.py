"""The policies to compare: kube-scheduler's two, and those in the user's files."""

from collections.abc import Callable, Iterator
from typing import Any

from bursar._engine.profile import Profile
from bursar._engine.validation import PolicyError
from bursar._errors import BursarError
from bursar._files.documents import read_documents
from bursar._files.text import MIB, display_name, quoted

KUBE_DEFAULT, MOST_ALLOCATED = "LeastAllocated", "MostAllocated"
_MAX_BYTES = 4 * MIB
_MAX_POLICIES = 32


def baseline(strategy: str) -> Profile:
    """kube-scheduler's NodeResourcesFit score alone."""
    return Profile(
        {"scores": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": strategy}}}]}, strategy
    )


def read_policies(path: str, warn: Callable[[str], None]) -> list[Profile]:
    """Every SchedulingPolicy in a file. Other objects, such as an example's pods, are passed over."""
    file = display_name(path)
    found = [raw for raw in _objects(read_documents(path, limit=_MAX_BYTES)) if raw.get("kind") == "SchedulingPolicy"]
    if not found:
        raise BursarError(f"{file} holds no object of kind SchedulingPolicy")
    if len(found) > _MAX_POLICIES:
        raise BursarError(f"{file} holds more than the limit of {_MAX_POLICIES} policies")
    profiles = [_profile(raw, file) for raw in found]
    for profile in profiles:
        for field in ("extenders", "pricing", "rebalance"):
            if getattr(profile.spec, field):
                warn(f"{file}: the replay leaves out spec.{field} of {quoted(profile.name)}")
    return profiles


def _objects(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        items = document.get("items", [document]) if isinstance(document, dict) else document
        if isinstance(items, list):
            yield from (item for item in items if isinstance(item, dict))


def _profile(raw: dict[str, Any], file: str) -> Profile:
    metadata = raw.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    if not isinstance(name, str) or not name or not name.isprintable():
        raise BursarError(f"{file}: a SchedulingPolicy needs a metadata.name")
    # A misplaced field would otherwise pass for the default policy.
    if stray := sorted(raw.keys() - {"apiVersion", "kind", "metadata", "spec", "status"}):
        raise BursarError(f"{file}: {quoted(name)} has the unknown field {quoted(stray[0])}; settings go under spec")
    try:
        return Profile(raw.get("spec"), name)
    except PolicyError as error:
        raise BursarError(f"{file}: {quoted(name)}: {error}") from error
