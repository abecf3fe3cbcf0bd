"""The taints and annotations that a run has on nodes while it lasts."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Hashable, Iterable, Sequence
from typing import NamedTuple

from bursar._cluster.disruption import SCALE_DOWN_DISABLED
from bursar._engine.steering import AVOIDED, DRAINING, MOVE_ANNOTATION
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import NODES
from bursar._rebalance.api import all_of, edit
from bursar._rebalance.clock import Clock
from bursar._rebalance.errors import Halt
from bursar.framework import Cluster, Json, Node, Taint

_PREFIX = "bursar.dev/rebalance-"
DISABLED_SCALE_DOWN = f"{_PREFIX}disabled-scale-down"
"""Says that cluster-autoscaler's annotation on the node is bursar's to remove."""
_WATCH_SECONDS = 60


class Wish(NamedTuple):
    """What one part of a run needs on a node."""

    taint: Taint | None = None
    move: str = ""
    disables_scale_down: bool = False


class Taints:
    """Several parts of a run may need the same node tainted. It has what any of them wishes for."""

    def __init__(self, client: Client, cluster: Cluster, clock: Clock) -> None:
        self._client = client
        self._cluster = cluster
        self._clock = clock
        self._wishes: defaultdict[str, dict[Hashable, Wish]] = defaultdict(dict)
        self._written: dict[str, set[Wish]] = {}
        self._in_doubt: set[str] = set()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def put(self, owner: Hashable, nodes: Iterable[str], wish: Wish) -> None:
        """Takes the place of the owner's earlier wish for these nodes. On return, bursar's scheduler has seen it."""
        names = list(nodes)
        for name in names:
            self._wishes[name][owner] = wish
        await self._write_all(names)

    async def remove(self, owner: Hashable) -> None:
        names = [name for name, wishes in self._wishes.items() if wishes.pop(owner, None)]
        with contextlib.suppress(ApiError, Halt):  # The clean-up after the run tries again.
            await self._write_all(names)

    @contextlib.asynccontextmanager
    async def during(self, nodes: Iterable[str], wish: Wish) -> AsyncIterator[None]:
        owner = object()
        try:
            await self.put(owner, nodes, wish)
            yield
        finally:
            await self.remove(owner)

    async def _write_all(self, names: Sequence[str]) -> None:
        # Shielded, since a write that was abandoned halfway could land after the removal.
        writing = asyncio.create_task(all_of(map(self._write, names)))
        writing.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(writing)
        if (task := asyncio.current_task()) and task.cancelling():  # The watches may have ended too.
            return
        if not await self._clock.until(lambda: all(map(self._is_seen, names)), _WATCH_SECONDS):
            raise Halt("Stopped", "the watch of nodes does not show the taints that were written")

    async def _write(self, name: str) -> None:
        async with self._turns[name]:
            wishes = set(self._wishes[name].values())
            if self._written.get(name) != wishes or name in self._in_doubt:
                self._in_doubt.add(name)
                await edit(self._client, NODES, name, "", lambda raw: patch_for(raw, wishes))
                self._in_doubt.discard(name)
                self._written[name] = wishes

    def _is_seen(self, name: str) -> bool:
        node = self._cluster.nodes.get(name)
        return node is None or _shows(node, self._written[name])


def has_run_taints(node: Node) -> bool:
    """Every node is asked every few seconds, so this builds no patch."""
    is_tainted = any(taint.key == DRAINING.key for taint in node.taints)
    return is_tainted or any(key.startswith(_PREFIX) for key in node.annotations)


def patch_for(raw: Json, wishes: set[Wish]) -> Json | None:
    """Gives a node these and nothing else of a run's. None if it is so already."""
    node = Node.parse(raw)
    if _shows(node, wishes):
        return None
    taints = with_taint(raw, DRAINING.key, _strongest(wishes))
    return {"metadata": {"annotations": _changed_annotations(node, wishes)}, "spec": {"taints": taints}}


def with_taint(raw: Json, key: str, taint: Taint | None) -> list[Json] | None:
    """The node's taints, with this one or none in place of those that have the key."""
    taints = [each for each in raw["spec"].get("taints") or () if each["key"] != key]
    if taint:
        taints.append({"key": taint.key, "effect": taint.effect})
    return taints or None


def _shows(node: Node, wishes: set[Wish]) -> bool:
    taint = next((each for each in node.taints if each.key == DRAINING.key), None)
    return taint == _strongest(wishes) and not _changed_annotations(node, wishes)


def _strongest(wishes: set[Wish]) -> Taint | None:
    return next((taint for taint in (DRAINING, AVOIDED) if any(wish.taint == taint for wish in wishes)), None)


def _changed_annotations(node: Node, wishes: set[Wish]) -> dict[str, str | None]:
    wanted: dict[str, str | None] = {key: None for key in node.annotations if key.startswith(_PREFIX)}
    for number, move in enumerate(sorted({wish.move for wish in wishes if wish.move})):
        wanted[f"{MOVE_ANNOTATION}-{number}" if number else MOVE_ANNOTATION] = move
    if DISABLED_SCALE_DOWN in node.annotations or SCALE_DOWN_DISABLED not in node.annotations:
        value = "true" if any(wish.disables_scale_down for wish in wishes) else None
        wanted |= {DISABLED_SCALE_DOWN: value, SCALE_DOWN_DISABLED: value}
    return {key: value for key, value in wanted.items() if node.annotations.get(key) != value}
