"""Nodes and the pods on them, as columns that are kept current one change at a time."""

import contextlib
import functools
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from bursar._cluster.change import Change, change_of
from bursar._cluster.columns import Amounts, Domains, Recent, padded
from bursar._cluster.node import Node, Taint
from bursar._cluster.objects import object_key, trim_object
from bursar._cluster.pod import Pod
from bursar._cluster.quantity import PODS
from bursar._cluster.transaction import Journal, Transaction
from bursar._cluster.types import Floats, Ints, Json, Labels, Mask, Rows

T = TypeVar("T")
P = ParamSpec("P")
IndexT = TypeVar("IndexT", bound="Index")

_MOST_MEMOS = 256
_MOST_ROW_MEMOS = 32
_MOST_LABEL_COLUMNS = 128


class Index:
    """Something derived from the cluster and kept current, so that no decision has to walk the pods.

    `Cluster.index` builds it on first use, by replaying what the cluster holds. It follows transactions too.
    """

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster

    def count_pod(self, pod: Pod, row: int, step: int) -> None:
        """A pod came to this row's node (step 1), or left it (step -1) and is still in `cluster.nominees`."""

    def count_node(self, node: Node, row: int, step: int) -> None:
        """A node came or went. One that changes goes and comes again, while its pods stay."""

    def count_object(self, kind: str, raw: Json, step: int) -> None:
        """An object of another kind came or went. One that changes goes and comes again."""

    def grow(self, size: int) -> None:
        """The cluster is about to have more rows.

        This grows each attribute that has a `grow` method, and pads each array that has an entry a row with zeros.
        Extend it for columns that are kept any other way.
        """
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and len(value) == self.cluster.size:
                setattr(self, name, padded(value, size))
            elif hasattr(value, "grow"):
                value.grow(size)


class Cluster:
    """Each node has a row in every column. Rows without a node are spare: `present` tells them apart.

    A pod counts on its node whether it is bound, reserved or nominated.
    """

    def __init__(self) -> None:
        self.size = 0
        self.nodes: dict[str, Node] = {}
        self.row_of: dict[str, int] = {}
        self.present: Mask = np.zeros(0, np.bool_)
        self.unschedulable: Mask = np.zeros(0, np.bool_)
        self.price: Floats = np.zeros(0)
        self.allocatable = Amounts()
        self.requested = Amounts()
        self.nominated = Amounts()
        """The part of `requested` that nominated pods ask for."""
        self.revision: Ints = np.zeros(0, np.int64)
        """Rises whenever the row's node or its pods change."""
        self.taints: Domains[tuple[Taint, ...]] = Domains(0)
        self.pods: dict[str, Pod] = {}
        self.nominees: dict[str, Pod] = {}
        self.objects: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        """Other kinds, by kind and then `namespace/name`."""
        self.clock: Callable[[], float] = time.time
        self.time_slice = math.inf
        """Seconds that a filter may work before it must raise Unfinished. Only the operator sets a limit."""
        self._names: list[str] = []
        self._spare: list[int] = []
        self._pods_on: dict[str, dict[str, Pod]] = {}
        self._labels: Recent[str, Domains[str]] = Recent(_MOST_LABEL_COLUMNS)
        self._memos: Recent[Hashable, Any] = Recent(_MOST_MEMOS)
        self._row_memos: Recent[Hashable, tuple[Floats, Ints]] = Recent(_MOST_ROW_MEMOS)
        self._indexes: dict[type[Index], Index] = {}
        self._name_rank: Ints | None = None
        self._journal = Journal()

    # Reading

    @property
    def now(self) -> float:
        return self.clock()

    def node_at(self, row: int) -> Node:
        return self.nodes[self._names[row]]

    def pods_on(self, node: str) -> Collection[Pod]:
        return self._pods_on.get(node, {}).values()

    def free(self, resource: str) -> Ints:
        return self.allocatable[resource] - self.requested[resource]

    def named(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(self.size + 1, np.bool_)  # The last entry takes the names that have no row.
        mask[np.fromiter(map(self.row_of.get, names, itertools.repeat(-1)), np.intp)] = True
        return mask[:-1]

    def label(self, key: str) -> Domains[str]:
        def build() -> Domains[str]:
            domains: Domains[str] = Domains(self.size)
            for name, node in self.nodes.items():
                if key in node.labels:
                    domains.set(self.row_of[name], node.labels[key])
            return domains

        return self._labels.fetch(key, build)

    def namespace_labels(self, namespace: str) -> Labels:
        raw = self.objects["Namespace"].get(namespace)
        return (raw["metadata"].get("labels") or {}) if raw else {"kubernetes.io/metadata.name": namespace}

    def first_by_name(self, nodes: Mask) -> int:
        """Breaks a tie in a way that does not depend on the order in which nodes were seen."""
        rows = nodes.nonzero()[0]
        return int(rows[self._name_ranks().take(rows).argmin()])

    def by_name(self, nodes: Mask) -> Ints:
        """Their rows, in the order of their names."""
        rows = nodes.nonzero()[0]
        return rows[self._name_ranks().take(rows).argsort()]

    def _name_ranks(self) -> Ints:
        if self._name_rank is None:
            self._name_rank = np.zeros(self.size, np.int64)
            self._name_rank[[self.row_of[name] for name in sorted(self.row_of)]] = np.arange(len(self.row_of))
        return self._name_rank

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Remembers something that depends on the nodes alone, until one changes. Do not write to the result."""
        return cast(T, self._memos.fetch(key, compute))

    def memo_by_row(self, key: Hashable, compute: Callable[[Rows], Floats]) -> Floats:
        """Remembers a column whose entries each depend on one row's node and pods alone. Do not write to the result.

        `compute` gives the entries of the rows that have changed since the last call with this key.
        """
        column, revision = self._row_memos.fetch(key, lambda: (compute(slice(None)), self.revision.copy()))
        if len(rows := (revision != self.revision).nonzero()[0]):
            column[rows] = compute(rows)
            revision[rows] = self.revision[rows]
        return column

    def index(self, kind: type[IndexT]) -> IndexT:
        if kind not in self._indexes:
            index = kind(self)
            for name, node in self.nodes.items():
                index.count_node(node, self.row_of[name], 1)
            for object_kind, objects in list(self.objects.items()):
                for raw in objects.values():
                    index.count_object(object_kind, raw, 1)
            for name, row in self.row_of.items():
                for pod in self.pods_on(name):
                    index.count_pod(pod, row, 1)
            self._indexes[kind] = index
        return cast(IndexT, self._indexes[kind])

    # Writing. Each returns what changed, for the queue to wake the pods that it could help.

    def put_node(self, node: Node) -> Change:
        old = self.nodes.get(node.name)
        if old == node:
            return Change.NONE
        if old is not None:
            self.on_rollback(self.put_node, old)
            self._count_node(old, -1)
        else:
            self.on_rollback(self.drop_node, node.name)
            self._take_row(node.name)
        self.nodes[node.name] = node
        self._count_node(node, 1)
        if old is not None:
            return Change.NODE_CHANGED
        for pod in self.pods_on(node.name):
            self._count_pod(pod, 1)
        return Change.NODE_ADDED

    def drop_node(self, name: str) -> Change:
        """Its pods are remembered: they count again if a node of that name returns."""
        if name not in self.nodes:
            return Change.NONE
        self.on_rollback(self.put_node, self.nodes[name])
        for pod in self.pods_on(name):
            self._count_pod(pod, -1)
        self._count_node(self.nodes[name], -1)
        del self.nodes[name]
        self._spare.append(self.row_of.pop(name))
        return Change.NODE_REMOVED

    def put_pod(self, pod: Pod, *, nominated: bool = False) -> Change:
        """Counts the pod on `pod.node`, in place of any earlier record of it."""
        old = self.pods.get(pod.uid)
        was_nominated = pod.uid in self.nominees
        self.drop_pod(pod.uid)
        self.on_rollback(self.drop_pod, pod.uid)
        self.pods[pod.uid] = self._pods_on.setdefault(pod.node, {})[pod.uid] = pod
        if nominated:
            self.nominees[pod.uid] = pod
        self._count_pod(pod, 1)
        if old is None:
            return Change.POD_ADDED
        if old.node != pod.node:
            return Change.POD_ADDED | Change.POD_REMOVED
        same = old.spec is pod.spec and old.labels == pod.labels and old.deleting == pod.deleting
        return (Change.NONE if same else Change.POD_CHANGED) | (Change.POD_ADDED if was_nominated else Change.NONE)

    def drop_pod(self, uid: str) -> Change:
        pod = self.pods.pop(uid, None)
        if pod is None:
            return Change.NONE
        self.on_rollback(self.put_pod, pod, nominated=uid in self.nominees)
        del self._pods_on[pod.node][uid]
        if not self._pods_on[pod.node]:
            del self._pods_on[pod.node]
        self._count_pod(pod, -1)
        self.nominees.pop(uid, None)
        return Change.POD_REMOVED

    def put_object(self, kind: str, raw: Json) -> Change:
        trimmed = trim_object(kind, raw)
        key = object_key(trimmed)
        if self.objects[kind].get(key) == trimmed:
            return Change.NONE
        self._store_object(kind, key, trimmed)
        return change_of(kind)

    def drop_object(self, kind: str, key: str) -> Change:
        raw = self.objects[kind].pop(key, None)
        if raw is None:
            return Change.NONE
        self.on_rollback(self._store_object, kind, key, raw)
        for index in self._indexes.values():
            index.count_object(kind, raw, -1)
        return change_of(kind)

    # Asking "what if?"

    def transaction(self) -> Transaction:
        """A block whose changes to nodes, pods, objects and reservations are undone, unless it commits."""
        return Transaction(self._journal)

    def on_rollback(self, undo: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
        """Has the open transaction, if there is one, make this call when it rolls back."""
        if self._journal.depth:
            self._journal.undo.append(functools.partial(undo, *args, **kwargs))

    @contextlib.contextmanager
    def without(self, pods: Iterable[Pod]) -> Iterator[None]:
        """A transaction that starts with these pods gone, and rolls back."""
        with self.transaction():
            for pod in [pod for pod in pods if self.pods.get(pod.uid) is pod]:
                self.drop_pod(pod.uid)
            yield

    def copier(self) -> Callable[[], "Cluster"]:
        """A function that builds a copy of the cluster as it is now. It may run later, and in another thread."""
        nodes = list(self.nodes.values())
        pods = list(self.pods.values())
        nominees = set(self.nominees)
        objects = {kind: dict(each) for kind, each in self.objects.items()}
        clock = self.clock

        def build() -> Cluster:
            copy = Cluster()
            copy.objects.update(objects)
            copy.clock = clock
            for node in nodes:
                copy.put_node(node)
            for pod in pods:
                copy.put_pod(pod, nominated=pod.uid in nominees)
            return copy

        return build

    def _store_object(self, kind: str, key: str, trimmed: Json) -> None:
        self.drop_object(kind, key)
        self.on_rollback(self.drop_object, kind, key)
        self.objects[kind][key] = trimmed
        for index in self._indexes.values():
            index.count_object(kind, trimmed, 1)

    def _count_pod(self, pod: Pod, step: int) -> None:
        row = self.row_of.get(pod.node)
        if row is not None:
            self.revision[row] += 1
            amounts = (*pod.spec.requests.items(), (PODS, 1))
            self.requested.add(row, amounts, step)
            if pod.uid in self.nominees:
                self.nominated.add(row, amounts, step)
            for index in self._indexes.values():
                index.count_pod(pod, row, step)

    def _count_node(self, node: Node, step: int) -> None:
        row = self.row_of[node.name]
        comes = step > 0
        self.revision[row] += 1
        self.present[row] = comes
        self.unschedulable[row] = comes and node.unschedulable
        self.price[row] = node.price if comes else np.nan
        self.allocatable.add(row, node.allocatable.items(), step)
        self.taints.set(row, (node.taints or None) if comes else None)
        for key, domains in self._labels.items():
            domains.set(row, node.labels.get(key) if comes else None)
        self._memos.clear()
        for index in self._indexes.values():
            index.count_node(node, row, step)

    def _take_row(self, name: str) -> None:
        if not self._spare:
            self._grow(self.size + self.size // 16 + 8)  # Slowly: every decision pays for the spare rows too.
        row = self.row_of[name] = self._spare.pop()
        self._names[row] = name
        self._name_rank = None

    def _grow(self, size: int) -> None:
        self._spare.extend(reversed(range(self.size, size)))
        self._names.extend([""] * (size - self.size))
        self.present = padded(self.present, size)
        self.unschedulable = padded(self.unschedulable, size)
        self.price = padded(self.price, size, np.nan)
        self.revision = padded(self.revision, size)
        growing: list[Any] = [self.allocatable, self.requested, self.nominated, self.taints, *self._labels.values()]
        for columns in (*growing, *self._indexes.values()):
            columns.grow(size)
        self.size = size
        self._row_memos.clear()
        # Freeing one large block teaches glibc to keep that much at hand. Otherwise it returns each decision's
        # temporary arrays to the kernel, and on 50,000 nodes the page faults cost more than the decision.
        np.empty(min(48 * size, 4_000_000))
