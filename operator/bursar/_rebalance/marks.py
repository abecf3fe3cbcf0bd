"""The taints and annotations on nodes that are being emptied or have been, and their removal whatever happens.

A live run rewrites one annotation every few seconds. A mark that has stood still for longer was left by a run that was
killed, and anyone may remove it. That is judged on the observer's clock alone, so clocks need not agree.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

from bursar._cluster.disruption import EMPTIED
from bursar._cluster.types import Json
from bursar._engine.steering import MOVE_ANNOTATION
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.objects import rfc3339
from bursar._kube.resources import NODES, Resource
from bursar.framework import Node, Taint, timestamp

TAINT = Taint("bursar.dev/rebalancing", "", "NoSchedule")
"""On a node that is being emptied."""
RUN_ANNOTATION = "bursar.dev/rebalance-run"
EMPTIED_UNTIL = "bursar.dev/emptied-until"
STALE_SECONDS = 7
BEAT_SECONDS = 2
_REMOVAL_SECONDS = 8
_CONFLICT_TRIES = 10


class BusyError(BursarError):
    def __init__(self, node: str) -> None:
        super().__init__(f"another rebalance is emptying {node}; try again when it has finished")


class _Marks(NamedTuple):
    """All that a node should have of this module's."""

    taint: Taint | None = None
    annotations: Mapping[str, str] = {}


def heartbeat_of(node: Node) -> str | None:
    """None for a node that no run is emptying."""
    marked = any(taint.key == TAINT.key for taint in node.taints) or MOVE_ANNOTATION in node.annotations
    return node.annotations.get(RUN_ANNOTATION, "" if marked else None)


def is_emptied(node: Node) -> bool:
    return any(taint.key == EMPTIED.key for taint in node.taints)


async def remove_if_stale(client: Client, name: str, heartbeat: str) -> bool:
    """Watches a mark for long enough to tell. True if it had been left behind, and is now removed."""
    deadline = time.monotonic() + STALE_SECONDS
    while heartbeat and time.monotonic() < deadline:
        await asyncio.sleep(BEAT_SECONDS / 2)
        raw = await read(client, NODES, name)
        if raw is None or heartbeat_of(Node.parse(raw)) != heartbeat:
            return False
    return await _edit(client, name, lambda node: heartbeat_of(node) == heartbeat, _Marks())


async def reopen_if_due(client: Client, node: Node) -> bool:
    """Takes the mark off an emptied node that no autoscaler has come for. True if it did."""
    return _is_due(node) and await _edit(client, node.name, _is_due, _Marks())


def _is_due(node: Node) -> bool:
    try:
        until = timestamp(node.annotations.get(EMPTIED_UNTIL))
    except ValueError:
        until = 0
    return is_emptied(node) and until <= time.time()


async def remove_leftovers(client: Client, say: Callable[[str], object]) -> None:
    """Raises BusyError if a mark is alive."""
    marks = {}
    async for raw in client.items(NODES):
        node = Node.parse(raw)
        if (heartbeat := heartbeat_of(node)) is not None:
            say(f"{node.name} is marked by an earlier rebalance; checking that it has ended")
            marks[node.name] = heartbeat
    await asyncio.gather(*(remove_if_stale(client, name, heartbeat) for name, heartbeat in marks.items()))
    for name in marks:
        if (found := await read(client, NODES, name)) and heartbeat_of(Node.parse(found)) is not None:
            raise BusyError(name)


class Mark:
    """On a node from the first `steer` until the block ends."""

    def __init__(self, client: Client, node: str, run: str) -> None:
        self._client, self._node, self._run = client, node, run
        self._beats, self._moves = itertools.count(), dict[str, str]()
        self._turn = asyncio.Lock()
        self._tried = self.is_on = False
        self._afterwards = _Marks()

    async def __aenter__(self) -> Self:
        self._beating = asyncio.create_task(self._keep_beating())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._beating.cancel()
        if self._tried:
            await self._remove()

    async def steer(self, move: str) -> None:
        """Also proves, just before an eviction, that the mark is still this run's."""
        keys = (f"{MOVE_ANNOTATION}-{number}" if number else MOVE_ANNOTATION for number in itertools.count())
        self._moves[next(key for key in keys if key not in self._moves)] = move
        self._tried = True
        if not await self._write():
            raise (
                BursarError(f"{self._node} is gone, or its taint was removed") if self.is_on else BusyError(self._node)
            )

    def forget(self, move: str) -> None:
        """It leaves the node with the next write."""
        self._moves = {key: each for key, each in self._moves.items() if each != move}

    async def beat(self) -> None:
        with contextlib.suppress(ApiError):  # The next beat may get through, and `steer` tells if none did.
            if self.is_on:
                await self._write()

    def keep_empty(self, seconds: float) -> None:
        """Has the block leave the node marked as emptied."""
        if seconds:
            self._afterwards = _Marks(EMPTIED, {EMPTIED_UNTIL: rfc3339(time.time() + seconds)})

    def _may_write(self, node: Node) -> bool:
        heartbeat = heartbeat_of(node)
        return not self.is_on if heartbeat is None else heartbeat.startswith(self._run)

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            await self.beat()

    async def _write(self, final: _Marks | None = None) -> bool:
        async def write() -> bool:
            async with self._turn:
                marks = final or _Marks(TAINT, {RUN_ANNOTATION: f"{self._run}/{next(self._beats)}", **self._moves})
                written = await _edit(self._client, self._node, self._may_write, marks)
                self.is_on |= written
                return written

        # A write that was abandoned halfway could land after the removal. If it then fails, nobody needs to know.
        writing = asyncio.create_task(write())
        writing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(writing)

    async def _remove(self) -> None:
        problem = "the cluster did not answer"
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REMOVAL_SECONDS):
                while True:
                    try:
                        await self._write(self._afterwards)
                        return
                    except ApiError as error:
                        if error.status == 403 and not self.is_on:
                            return
                        problem = str(error)
                        await asyncio.sleep(0.5)
        raise BursarError(
            f"cannot remove the taint {TAINT.key} from {self._node} ({problem}); the operator or the next run will"
        )


async def read(client: Client, resource: Resource, name: str, namespace: str = "") -> Json | None:
    """By a list, which is all that the operator's role allows."""
    found = [raw async for raw in client.items(resource, namespace, f"metadata.name={name}")]
    return found[0] if found else None


async def _edit(client: Client, name: str, expects: Callable[[Node], bool], marks: _Marks) -> bool:
    """False if the node is gone, or is not as expected."""
    for tries_left in reversed(range(_CONFLICT_TRIES)):
        raw = await read(client, NODES, name)
        if raw is None or not expects(node := Node.parse(raw)):
            break
        taints = [taint for taint in raw["spec"].get("taints") or () if taint["key"] not in (TAINT.key, EMPTIED.key)]
        if marks.taint:
            taints.append({"key": marks.taint.key, "effect": marks.taint.effect})
        old = [key for key in node.annotations if key.startswith((RUN_ANNOTATION, MOVE_ANNOTATION, EMPTIED_UNTIL))]
        # Taints can only be replaced whole, so the version guards those of others.
        metadata = {
            "resourceVersion": raw["metadata"]["resourceVersion"],
            "annotations": {**dict.fromkeys(old), **marks.annotations},
        }
        try:
            await client.patch(NODES.path(name), {"metadata": metadata, "spec": {"taints": taints or None}})
            return True
        except ApiError as error:
            if error.status not in (404, 409) or not tries_left:
                raise
    return False
