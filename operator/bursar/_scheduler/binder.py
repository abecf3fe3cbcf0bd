"""Sends Bindings, many at a time, and finds out what became of one whose answer was lost."""

import asyncio
import contextlib
import enum
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.outbox import Outbox
from bursar._kube.resources import PODS
from bursar.framework import Pod

Send = Callable[[Pod], Awaitable[object]]
"""Binds a pod to `pod.node`, or raises BursarError."""

_MOST_IN_FLIGHT = 32
_MOST_BACKLOG = 128


class Found(enum.Enum):
    HERE = enum.auto()
    UNBOUND = enum.auto()
    GONE = enum.auto()
    """Deleted, finished, or bound to another node."""


class Binder:
    def __init__(self, client: Client, outbox: Outbox, seconds_to_act: Callable[[], float]) -> None:
        self._client, self._outbox, self._seconds_to_act = client, outbox, seconds_to_act
        self._slots = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self._backlog = 0
        self._has_room = asyncio.Event()

    async def wait_for_room(self) -> None:
        """Deciding far ahead of the binds would only keep a pod of higher priority waiting behind them."""
        while self._backlog >= _MOST_BACKLOG:
            self._has_room.clear()
            await self._has_room.wait()

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        self._backlog += 1
        try:
            with self._outbox.giving_way():
                async with self._slots:
                    yield
        finally:
            self._backlog -= 1
            if self._backlog <= _MOST_BACKLOG // 2:
                self._has_room.set()

    async def send(self, placed: Pod) -> None:
        # The UID keeps a pod that was made again under the same name from getting its predecessor's node.
        binding = {
            "metadata": {"name": placed.name, "uid": placed.uid},
            "target": {"kind": "Node", "name": placed.node},
        }
        # The server gives the request up before another leader can start.
        seconds = max(int(self._seconds_to_act()), 1)
        path = PODS.path(placed.name, placed.namespace, "binding")
        await self._client.request("POST", path, binding, params={"timeout": f"{seconds}s"}, timeout=seconds + 1)

    async def settle(self, placed: Pod, error: BursarError) -> Found:
        """What became of a pod whose bind failed. With no answer, the bind may still be on its way."""
        answered = isinstance(error, ApiError) and error.status not in (0, 504)
        deadline = time.monotonic() + (0 if answered else self._seconds_to_act() + 1)
        while True:
            overdue = time.monotonic() >= deadline
            with contextlib.suppress(ApiError):
                found = await self.find(placed)
                if found is not Found.UNBOUND or overdue:
                    return found
            await asyncio.sleep(1)

    async def find(self, placed: Pod) -> Found:
        try:
            raw = await self._client.get(PODS, placed.name, placed.namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return Found.GONE
        if raw["metadata"]["uid"] != placed.uid or raw["status"].get("phase") in ("Succeeded", "Failed"):
            return Found.GONE
        return {placed.node: Found.HERE, "": Found.UNBOUND}.get(raw["spec"].get("nodeName", ""), Found.GONE)
