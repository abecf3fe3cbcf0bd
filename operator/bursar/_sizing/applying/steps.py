"""Takes one group of replicas towards its advised size: down in steps, one replica first, and up at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from bursar._cluster.quantity import CPU, MEMORY, describe
from bursar._cluster.sizes import Sizes, container_and_resource
from bursar._kube.objects import rfc3339
from bursar._sizing.applying.ranges import Range
from bursar._sizing.applying.replica import Replica
from bursar._sizing.rule import MIB
from bursar._sizing.summary import DAY

HEADROOM = 1.25
"""Over a use that has passed the request."""
_DEEPEST_STEP = 0.45
_LEAST_SHRINK = 0.1
_LEAST_GROWTH = 0.03
_LONGEST_BACKOFF_DAYS = 16
_KILL_COUNTS_DAYS = 30


class Trial(msgspec.Struct):
    size: Sizes
    uid: str
    restarts: int


class Record(msgspec.Struct, omit_defaults=True):
    """What the leader remembers of a group."""

    size: Sizes
    """For every replica but the one on trial, and for new pods."""
    trial: Trial | None = None
    since: float = 0
    """When the size or the trial last changed."""
    failures: int = 0
    backoff_until: float = 0
    out_of_memory_at: float = 0
    floors: dict[str, tuple[int, float]] = {}
    """The least of some requests, and until when."""
    asked: Sizes = {}
    """The advice that `bursar resize --apply` has sent, until it is reached."""
    was_asked: bool = False
    empty_since: float = 0

    def size_for(self, replica: Replica) -> Sizes:
        return self.trial.size if self.trial and self.trial.uid == replica.pod.uid else self.size

    def raise_floor(self, key: str, value: int, until: float) -> None:
        if value > self.floors.get(key, (0, 0))[0]:
            self.floors[key] = value, until


@dataclass(frozen=True)
class Group:
    replicas: Sequence[Replica]
    """Those that have not ended."""
    ranges: dict[str, Range]
    advised: Sizes
    """It lacks what has too little history."""
    used: Sizes
    """Just now, by the busiest replica."""
    out_of_memory_at: float = 0
    may_shrink: bool = True

    @property
    def original(self) -> Sizes:
        return self.replicas[0].original

    def ceiling(self, key: str) -> int:
        """A moment's use takes back what bursar took. Only history makes a pod larger than it was made."""
        return max(self.original[key], self.advised.get(key, 0))


def first_record(replicas: Sequence[Replica]) -> Record:
    return Record({key: max(each.current[key] for each in replicas) for key in replicas[0].original})


def changes(old: Sizes, new: Sizes) -> str:
    parts = []
    for key in sorted(key for key in new if new[key] != old[key]):
        container, resource = container_and_resource(key)
        parts.append(f"{container} {resource} {describe(resource, old[key])} to {describe(resource, new[key])}")
    return ", ".join(parts)


class Stepper:
    def __init__(self, record: Record, group: Group, now: float, step_seconds: float, *, in_place: bool) -> None:
        self._record = record
        self._group = group
        self._now = now
        self._step_seconds = step_seconds
        self._in_place = in_place

    def advance(self) -> str:
        """Changes the record. Returns what has happened, for people."""
        record, group = self._record, self._group
        record.floors = {key: floor for key, floor in record.floors.items() if floor[1] > self._now}
        record.size = {
            key: bound.clamp(record.size.get(key, group.original[key])) for key, bound in group.ranges.items()
        }
        if group.out_of_memory_at > record.out_of_memory_at:
            return self._restore()
        needed = {key: self._needed(key) for key in record.size}
        if grown := self._grow(needed):
            return grown
        return self._judge(record.trial, needed) if record.trial else self._shrink(needed)

    def _needed(self, key: str) -> int:
        record, group = self._record, self._group
        size = record.size[key]
        needed = max(group.advised.get(key, 0), record.asked.get(key, 0)) or size
        used = group.used.get(key, 0)
        if used > min(needed, size):
            most = max(group.ceiling(key), size) if used > size else size
            needed = max(needed, min(_rounded(key, used * HEADROOM), most))
        return group.ranges[key].clamp(max(needed, record.floors.get(key, (0, 0))[0]))

    def _restore(self) -> str:
        record, group = self._record, self._group
        record.out_of_memory_at = group.out_of_memory_at
        until = group.out_of_memory_at + _KILL_COUNTS_DAYS * DAY
        for key, size in record.size.items():
            if key.endswith(MEMORY) and size < group.original[key]:
                record.raise_floor(key, min(_rounded(key, size * HEADROOM), group.original[key]), until)
        record.size = {key: max(size, group.original[key]) for key, size in record.size.items()}
        return self._back_off("a replica ran out of memory, so the size is restored", group.out_of_memory_at)

    def _back_off(self, why: str, when: float) -> str:
        record = self._record
        if when >= record.backoff_until:  # The replicas of one incident count once.
            record.failures += 1
        record.backoff_until = max(
            record.backoff_until, when + min(2 ** (record.failures - 1), _LONGEST_BACKOFF_DAYS) * DAY
        )
        record.trial = None
        record.asked = {}
        return f"{why}; it backs off until {rfc3339(record.backoff_until)}"

    def _grow(self, needed: Sizes) -> str:
        record = self._record
        old = record.size
        larger = {
            key: needed[key]
            for key, size in old.items()
            if needed[key] > size * (1 + _LEAST_GROWTH) or min(needed[key], self._group.used.get(key, 0)) > size
        }
        if not larger:
            return ""
        record.size = old | larger
        record.trial = None
        record.since = self._now
        return f"grows: {changes(old, record.size)}"

    def _judge(self, trial: Trial, needed: Sizes) -> str:
        record, group = self._record, self._group
        replica = next((each for each in group.replicas if each.pod.uid == trial.uid), None)
        is_too_small = any(
            needed[key] > size * (1 + _LEAST_GROWTH) or group.ranges[key].clamp(size) != size
            for key, size in trial.size.items()
        )
        if replica is None or is_too_small:
            record.trial = None
            record.since = self._now
            return "the replica on trial has gone" if replica is None else "the smaller size is too small now"
        if replica.restarts > trial.restarts or not replica.is_running:
            return self._back_off(f"{replica.pod.name} did not stay Ready at the smaller size", self._now)
        if replica.current != trial.size or replica.is_resizing:
            record.since = self._now
        if not self._may_step(trial.size):
            return ""
        return self._adopt(trial.size, "every replica shrinks")

    def _shrink(self, needed: Sizes) -> str:
        record, group = self._record, self._group
        smaller = {
            key: needed[key] if needed[key] >= size * _DEEPEST_STEP else _rounded(key, size / 2)
            for key, size in record.size.items()
            if needed[key] < size * (1 - _LEAST_SHRINK)
        }
        if not smaller:
            record.asked = {}
            return ""
        step = record.size | {key: max(size, needed[key]) for key, size in smaller.items()}
        if step == record.size or not self._may_step(step):
            return ""
        if not self._in_place:
            is_first = all(size >= group.original[key] for key, size in record.size.items())
            return self._adopt(step, "new pods shrink") if is_first or any(map(self._has_run, group.replicas)) else ""
        proven = [each for each in group.replicas if each.current == record.size and not each.is_resizing]
        if not proven:
            return ""
        first = min(proven, key=lambda each: (each.pod.created, each.pod.name))
        record.trial = Trial(step, first.pod.uid, first.restarts)
        record.since = self._now
        return f"{first.pod.name} shrinks first: {changes(record.size, step)}"

    def _may_step(self, step: Sizes) -> bool:
        """Only while the use of what shrinks is known, so that it could grow again, or where someone has asked."""
        record, group = self._record, self._group
        return (
            self._now >= max(record.since + self._step_seconds, record.backoff_until)
            and group.may_shrink
            and all(each.is_running for each in group.replicas)
            and all(key in group.used | record.asked for key, size in step.items() if size < record.size[key])
        )

    def _has_run(self, replica: Replica) -> bool:
        is_as_small = all(replica.current[key] <= size for key, size in self._record.size.items())
        return is_as_small and not replica.restarts and replica.pod.ready_since <= self._now - self._step_seconds

    def _adopt(self, size: Sizes, what: str) -> str:
        record = self._record
        line = f"{what}: {changes(record.size, size)}"
        record.size = size
        record.trial = None
        record.since = self._now
        return line


def _rounded(key: str, value: float) -> int:
    unit = 1 if key.endswith(CPU) else MIB
    return math.ceil(value / unit) * unit
