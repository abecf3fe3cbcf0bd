"""The taint and annotations on the node that is being emptied, and their removal whatever happens.

A live run rewrites one annotation every few seconds. A mark that has stood still for longer was left by a run that was
killed, and anyone may remove it. That is judged on the observer's clock alone, so clocks need not agree.
"""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Callable

from bursar._cluster.types import Json
from bursar._engine.steering import MOVE_ANNOTATION
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import NODES
from bursar._rebalance.planner import TAINT
from bursar.framework import Node

RUN_ANNOTATION = "bursar.dev/rebalance-run"
STALE_SECONDS = 7
_BEAT_SECONDS = 2
_REMOVAL_SECONDS = 8
_CONFLICT_TRIES = 10


class BusyError(BursarError):
    def __init__(self, node: str) -> None:
        super().__init__(f"another rebalance is emptying {node}; try again when it has finished")


def heartbeat_of(node: Node) -> str | None:
    """None for a node with no mark."""
    marked = any(taint.key == TAINT.key for taint in node.taints) or MOVE_ANNOTATION in node.annotations
    return node.annotations.get(RUN_ANNOTATION, "" if marked else None)


async def remove_if_stale(client: Client, name: str, heartbeat: str) -> bool:
    """Watches a mark for long enough to tell. True if it had been left behind, and is now removed."""
    deadline = time.monotonic() + STALE_SECONDS
    while heartbeat and time.monotonic() < deadline:
        await asyncio.sleep(_BEAT_SECONDS / 2)
        raw = await _read(client, name)
        if raw is None or heartbeat_of(Node.parse(raw)) != heartbeat:
            return False
    return await _edit(client, name, lambda found: found == heartbeat, None)


async def remove_leftovers(client: Client, say: Callable[[str], object]) -> None:
    """Raises BusyError if a mark is alive."""
    marks = {node.name: heartbeat_of(node) async for node in (Node.parse(raw) async for raw in client.items(NODES))}
    for name, heartbeat in marks.items():
        if heartbeat is not None:
            say(f"{name} is marked by an earlier rebalance; checking that it has ended")
            await remove_if_stale(client, name, heartbeat)
            if (raw := await _read(client, name)) and heartbeat_of(Node.parse(raw)) is not None:
                raise BusyError(name)


class Mark:
    def __init__(self, client: Client, node: str) -> None:
        self._client, self._node = client, node
        self._run, self._beats, self._move = secrets.token_hex(6), itertools.count(), ""
        self._turn = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        beating = asyncio.create_task(self._keep_beating())
        try:
            if not await self._write(lambda found: found is None or self._is_ours(found)):
                raise BusyError(self._node)
            yield
        finally:
            beating.cancel()
            await self._remove()

    async def steer(self, move: str) -> None:
        """Also proves, just before an eviction, that the mark is still this run's."""
        self._move = move
        if not await self._write(self._is_ours):
            raise BursarError(f"{self._node} is gone, or its taint was removed")

    def _is_ours(self, heartbeat: str | None) -> bool:
        return (heartbeat or "").startswith(self._run)

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            with contextlib.suppress(ApiError):  # The next beat may get through, and `steer` tells if none did.
                await self._write(self._is_ours)

    async def _write(self, expects: Callable[[str | None], bool], *, remove: bool = False) -> bool:
        async def write() -> bool:
            async with self._turn:
                mark = {RUN_ANNOTATION: f"{self._run}/{next(self._beats)}", MOVE_ANNOTATION: self._move or None}
                return await _edit(self._client, self._node, expects, None if remove else mark)

        # A write that was abandoned halfway could land after the removal.
        return await asyncio.shield(write())

    async def _remove(self) -> None:
        problem = "the cluster did not answer"
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REMOVAL_SECONDS):
                while True:
                    try:
                        await self._write(self._is_ours, remove=True)
                        return
                    except ApiError as error:
                        problem = str(error)
                        await asyncio.sleep(0.5)
        raise BursarError(
            f"cannot remove the taint {TAINT.key} from {self._node} ({problem}); the operator or the next run will"
        )


async def _read(client: Client, name: str) -> Json | None:
    """By a list, which is all that the operator's role allows."""
    found = [raw async for raw in client.items(NODES, fields=f"metadata.name={name}")]
    return found[0] if found else None


async def _edit(client: Client, name: str, expects: Callable[[str | None], bool], mark: Json | None) -> bool:
    """Sets the mark, or removes it. False if the node is gone, or its mark is not as expected."""
    for tries_left in reversed(range(_CONFLICT_TRIES)):
        raw = await _read(client, name)
        if raw is None or not expects(heartbeat_of(Node.parse(raw))):
            break
        taints = [taint for taint in raw["spec"].get("taints") or () if taint["key"] != TAINT.key]
        if mark:
            taints.append({"key": TAINT.key, "effect": TAINT.effect})
        # Taints can only be replaced whole, so the version guards those of others.
        metadata = {
            "resourceVersion": raw["metadata"]["resourceVersion"],
            "annotations": mark or dict.fromkeys((RUN_ANNOTATION, MOVE_ANNOTATION)),
        }
        try:
            await client.patch(NODES.path(name), {"metadata": metadata, "spec": {"taints": taints or None}})
            return True
        except ApiError as error:
            if error.status not in (404, 409) or not tries_left:
                raise
    return False
