"""The unclaimed volumes of one storage class, as arrays, so that every node picks its own at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from bursar._plugins.volumes import storage
from bursar.framework import Domains, Ints, Json, Labels, Mask, Selector, amount

NONE = -1


class Kind(NamedTuple):
    """What a claim and its volume must agree on."""

    volume_mode: str
    attributes_class: str
    access_modes: frozenset[str]

    @classmethod
    def of(cls, raw: Json) -> Self:
        spec = storage.spec_of(raw)
        mode, attributes = spec.get("volumeMode") or "Filesystem", spec.get("volumeAttributesClassName") or ""
        return cls(mode, attributes, frozenset(spec.get("accessModes") or ()))

    def is_like(self, other: "Kind") -> bool:
        return (self.volume_mode, self.attributes_class) == (other.volume_mode, other.attributes_class)


class Offer(NamedTuple):
    size: int
    kind: Kind
    labels: Labels
    affinity: storage.Affinity

    @classmethod
    def of(cls, volume: Json) -> Self:
        size = amount("storage", (storage.spec_of(volume).get("capacity") or {}).get("storage", 0))
        return cls(size, Kind.of(volume), storage.labels_of(volume), storage.affinity_of(volume))


class Pool:
    """Volumes are numbered from the smallest up. Those with one node affinity share a place, and its list of rows."""

    def __init__(self, offers: Mapping[str, Offer], rows_of: Callable[[storage.Affinity], Ints]) -> None:
        self.names = sorted(offers, key=lambda name: (offers[name].size, name))
        self.number_of = {name: number for number, name in enumerate(self.names)}
        self.offers = [offers[name] for name in self.names]
        self.free: Mask = np.ones(len(offers), np.bool_)
        self._sizes = np.array([offer.size for offer in self.offers], np.int64)
        self._kinds: Domains[Kind] = Domains(len(offers))
        self._labels: dict[str, Domains[str]] = {}
        places: dict[storage.Affinity, int] = {}
        for number, offer in enumerate(self.offers):
            self._kinds.set(number, offer.kind)
            places.setdefault(offer.affinity, len(places))
        self._places = np.array([places[offer.affinity] for offer in self.offers], np.int64)
        rows = [rows_of(affinity) for affinity in places]
        self._place_count = len(places)
        self._pair_places = np.repeat(np.arange(len(rows)), [len(each) for each in rows] or 0)
        self._pair_rows = np.concatenate([np.zeros(0, np.int64), *rows])

    def smallest(self, claim: Json, taken: Sequence[Ints], size: int) -> Ints:
        """For each row, the number of the smallest volume that suits the claim and that it has not `taken`, or NONE."""
        none = len(self.names)
        best, left = np.full(size, none), self._suiting(claim)
        for _ in range(len(taken) + 1):  # Each earlier claim can have taken one of a place's smallest.
            of_place = np.full(self._place_count, none)
            np.minimum.at(of_place, self._places[left], left.nonzero()[0])
            offered = of_place.take(self._pair_places)
            for earlier in taken:
                offered[earlier.take(self._pair_rows) == offered] = none
            np.minimum.at(best, self._pair_rows, offered)
            left[of_place[of_place < none]] = False
        return np.where(best < none, best, NONE)

    def _suiting(self, claim: Json) -> Mask:
        wanted = Kind.of(claim)
        mask: Mask = self.free & (self._sizes >= storage.requested_bytes(claim))
        mask &= self._kinds.map(lambda k: k is not None and k.is_like(wanted) and k.access_modes >= wanted.access_modes)
        for requirement in Selector.parse(storage.spec_of(claim).get("selector") or {}):
            mask &= self._label(requirement.key).map(requirement.accepts)
        return mask

    def _label(self, key: str) -> Domains[str]:
        if key not in self._labels:
            domains = self._labels[key] = Domains(len(self.offers))
            for number, offer in enumerate(self.offers):
                domains.set(number, offer.labels.get(key))
        return self._labels[key]
