"""What unbound claims can be given: existing volumes, or room to provision new ones."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from bursar._plugins.volumes import storage
from bursar._plugins.volumes.pool import Kind, Offer, Pool
from bursar.framework import (
    Cluster,
    Index,
    Ints,
    Json,
    Labels,
    Node,
    NodeTerm,
    Recent,
    Selector,
    amount,
    object_key,
    tally,
)

RESERVATION = "VolumeReservation"
"""The bindings assumed for a reserved pod, until the API server shows them. They are kept among the cluster's objects,
under the pod's uid, so that every policy sees them and they outlast an edit of one."""

_MOST_PLACES = 2**16
_FEW_NODES = 16


class Supply(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._offers: dict[str, dict[str, Offer]] = {}
        self._pools: dict[str, Pool] = {}
        self._meant_for: dict[str, Counter[str]] = {}
        """By claim, the volumes whose claimRef names it."""
        self._bindings: dict[str, dict[str, Json]] = {}
        """By claim, and then by pod: pods that share a claim share its binding."""
        self._assumed_volumes: dict[str, Counter[str]] = {}
        """By volume, the claims that it is assumed for."""
        self._capacities: dict[str, dict[str, tuple[storage.Affinity, int]]] = {}
        self._largest: dict[str, Ints] = {}
        self._rows: Recent[storage.Affinity, Ints] = Recent(_MOST_PLACES)
        self._node_labels: dict[int, Labels | None] = {}
        self._touched: dict[int, Labels | None] = {}

    def pool(self, class_name: str) -> Pool:
        self._notice_relabelling()
        if class_name not in self._pools:
            pool = self._pools[class_name] = Pool(self._offers.get(class_name, {}), self._rows_of)
            pool.free[[pool.number_of[name] for name in self._assumed_volumes if name in pool.number_of]] = False
        return self._pools[class_name]

    def selected_node(self, claim: Json) -> str | None:
        """The node that the claim's volume is being provisioned for."""
        assumed = (binding["node"] for binding in self._bindings_of(claim) if not binding["volume"])
        return storage.annotations_of(claim).get(storage.SELECTED_NODE, next(assumed, None))

    def meant_for(self, claim: Json) -> Json | None:
        """The volume that has been set aside for this claim, if there is one that will do."""
        volumes = self.cluster.objects[storage.VOLUME]
        written = [volumes[name] for name in sorted(self._meant_for.get(object_key(claim), ()))]
        assumed = [volumes[each["volume"]] for each in self._bindings_of(claim) if each["volume"] in volumes]
        for volume in (
            *(each for each in written if storage.is_meant_for(each, claim)),
            *(each for each in assumed if not storage.spec_of(each).get("claimRef")),
        ):
            offer = Offer.of(volume)
            usable = storage.class_name(volume) == storage.class_name(claim) and not storage.is_deleted(volume)
            if usable and offer.size >= storage.requested_bytes(claim) and offer.kind.is_like(Kind.of(claim)):
                return volume
        return None

    def largest(self, class_name: str) -> Ints:
        """For each node, the largest volume that CSIStorageCapacities say can be made for it; -1 if none does."""
        self._notice_relabelling()
        if class_name not in self._largest:
            column = self._largest[class_name] = np.full(self.cluster.size, -1)
            for place, size in sorted(self._capacities.get(class_name, {}).values(), key=lambda each: each[1]):
                column[self._rows_of(place)] = size
        return self._largest[class_name]

    def grow(self, size: int) -> None:
        self._largest.clear()

    def count_node(self, node: Node, row: int, step: int) -> None:
        self._touched[row] = node.labels if step > 0 else None

    def count_object(self, kind: str, raw: Json, step: int) -> None:
        if kind == storage.VOLUME:
            self._count_volume(raw, step)
        elif kind == RESERVATION:
            for binding in raw["bindings"]:
                self._count_binding(object_key(raw), binding, step)
        elif kind == "CSIStorageCapacity":
            self._count_capacity(raw, step)
        elif kind == storage.STORAGE_CLASS and step < 0:
            self._pools.pop(object_key(raw), None)
            self._largest.pop(object_key(raw), None)

    def _count_volume(self, volume: Json, step: int) -> None:
        name, class_name = object_key(volume), storage.class_name(volume)
        if reference := storage.spec_of(volume).get("claimRef"):
            claim = f"{reference.get('namespace')}/{reference.get('name')}"
            tally(self._meant_for, claim, name, step)
        elif storage.phase_of(volume) == "Available" and not storage.is_deleted(volume):
            offers = self._offers.setdefault(class_name, {})
            if step > 0:
                offers[name] = Offer.of(volume)
            else:
                del offers[name]
            if not offers:
                del self._offers[class_name]
            self._refresh(class_name, name)

    def _count_binding(self, pod: str, binding: Json, step: int) -> None:
        claim, volume = binding["claim"], binding["volume"]
        by_pod = self._bindings.setdefault(claim, {})
        if step > 0:
            by_pod[pod] = binding
        else:
            del by_pod[pod]
        if not by_pod:
            del self._bindings[claim]
        if volume:
            tally(self._assumed_volumes, volume, claim, step)
            for class_name in list(self._pools):
                self._refresh(class_name, volume)

    def _count_capacity(self, raw: Json, step: int) -> None:
        size, topology = raw.get("maximumVolumeSize") or raw.get("capacity"), raw.get("nodeTopology")
        if size is None or topology is None:
            return
        class_name, selector = raw["storageClassName"], Selector.parse(topology)
        capacities = self._capacities.setdefault(class_name, {})
        if step > 0:
            place = (NodeTerm(selector, Selector()),) if selector else None
            capacities[object_key(raw)] = (place, amount("storage", size))
        else:
            del capacities[object_key(raw)]
        if not capacities:
            del self._capacities[class_name]
        self._largest.pop(class_name, None)

    def _refresh(self, class_name: str, volume: str) -> None:
        """Taking a volume, or giving it back, flips one flag. Only a volume that the pool never had rebuilds it."""
        pool, offer = self._pools.get(class_name), self._offers.get(class_name, {}).get(volume)
        if pool is None:
            return
        number = pool.number_of.get(volume)
        if number is not None and offer in (None, pool.offers[number]):
            pool.free[number] = offer is not None and volume not in self._assumed_volumes
        elif offer is not None:
            del self._pools[class_name]

    def _bindings_of(self, claim: Json) -> Iterator[Json]:
        bindings = self._bindings.get(object_key(claim), {}).values()
        return (binding for binding in bindings if binding["claimUid"] == claim["metadata"].get("uid"))

    def _rows_of(self, affinity: storage.Affinity) -> Ints:
        return self._rows.fetch(affinity, lambda: storage.reaching(self.cluster, affinity).nonzero()[0])

    def _notice_relabelling(self) -> None:
        """Nodes change often, as their prices do, but only their labels matter here."""
        changes = [(self._node_labels.get(row), new) for row, new in self._touched.items()]
        changes = [(old, new) for old, new in changes if old != new]
        self._node_labels |= self._touched
        self._touched.clear()
        if not changes:
            return
        stale = [
            place
            for place in self._rows
            if len(changes) > _FEW_NODES or any(_reaches(place, old) != _reaches(place, new) for old, new in changes)
        ]
        for place in stale:
            del self._rows[place]
        self._pools.clear()
        self._largest.clear()


def _reaches(place: storage.Affinity, labels: Labels | None) -> bool:
    """`storage.reaching` for one row; None stands for a row with no node."""
    if labels is None or place is None:
        return labels is not None
    return any((term.labels or term.fields) and term.labels.matches(labels) for term in place)
