"""What a snapshot holds: API objects by kind, as raw JSON."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from bursar._cluster.types import Json
from bursar._errors import BursarError
from bursar._files.text import quoted
from bursar._kube.resources import NODE_METRICS, NODES, PODS, POLICIES, SUPPORTING, Resource

# What the API server reads to complete a new pod, which `explain -f` must do in its place.
ADMISSION = (
    Resource("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses"),
    Resource("RuntimeClass", "node.k8s.io/v1", "runtimeclasses"),
    Resource("LimitRange", "v1", "limitranges"),
)
KINDS = {each.kind: each for each in (NODES, PODS, POLICIES, NODE_METRICS, *SUPPORTING.values(), *ADMISSION)}

# What raw JSON of the wrong shape raises in code that takes the API's shapes for granted.
MALFORMED = (BursarError, LookupError, TypeError, ValueError, AttributeError, OverflowError)

_MOST_SKIPS_NAMED = 10


@dataclass
class Snapshot:
    taken: float
    """Seconds since the epoch."""
    objects: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)
    """What is missing from it, for people."""
    _skipped: int = 0

    @contextlib.contextmanager
    def skipping(self, kind: str, raw: Json) -> Iterator[None]:
        """One malformed object becomes a note, and does not stop the others."""
        try:
            yield
        except MALFORMED as error:
            self.skip(kind, raw, error)

    def skip(self, kind: str, raw: Json, error: Exception) -> None:
        self._skipped += 1
        if self._skipped <= _MOST_SKIPS_NAMED:
            self.notes.append(f"left out {describe(kind, raw)}: {cause(error)}")
        elif self._skipped == _MOST_SKIPS_NAMED + 1:
            self.notes.append("left out more objects that cannot be read")


def describe(kind: str, raw: Json) -> str:
    meta = raw.get("metadata")
    parts = [str(meta[key]) for key in ("namespace", "name") if meta.get(key)] if isinstance(meta, dict) else []
    return f"{kind} {quoted('/'.join(parts), 320)}" if parts else f"a {kind}"


def cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it lacks the field {error}"
    return str(error) if isinstance(error, BursarError) else f"a field has the wrong type or form ({error})"[:200]


def is_finished(pod: Json) -> bool:
    return (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed")
