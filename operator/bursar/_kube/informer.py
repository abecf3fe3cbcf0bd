"""List and watch one kind. Unlike kopf's watch, it reports what was deleted in a gap, and says when it has synced."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from bursar._kube.client import ApiError, Client, Json
from bursar._kube.resources import Resource

log = logging.getLogger("bursar")

_LONGEST_RETRY_SECONDS = 5.0


def name_key(raw: Json) -> str:
    """`namespace/name`, or the bare name of a cluster-scoped object."""
    meta = raw["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else str(meta["name"])


def uid_key(raw: Json) -> str:
    return str(raw["metadata"]["uid"])


@dataclass(eq=False)
class Informer:
    client: Client
    resource: Resource
    put: Callable[[Json], object]
    drop: Callable[[str], object]
    """Called with the key of an object that is gone."""
    key: Callable[[Json], str] = name_key
    namespace: str = ""
    fields: str = ""
    optional: bool = False
    """Whether a kind that the cluster does not serve counts as empty."""

    synced: asyncio.Event = field(default_factory=asyncio.Event, init=False)
    version: str = field(default="", init=False)
    heard_at: float = field(default_factory=time.monotonic, init=False)
    error: str = field(default="", init=False)
    _known: set[str] = field(default_factory=set, init=False)
    _following: asyncio.Task[None] | None = field(default=None, init=False)

    async def run(self) -> None:
        while True:
            self._following = asyncio.create_task(self._follow())
            try:
                await self._following
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise

    async def resync(self) -> None:
        """Returns once the receiver has everything that happened before this call."""
        if self._following:
            self._following.cancel()
        self.version = ""
        self.synced.clear()
        await self.synced.wait()

    async def _follow(self) -> None:
        delay = 0.1
        while True:
            try:
                if not self.version:
                    await self.relist()
                await self._watch()
                delay = 0.1
            except ApiError as error:
                if error.status not in (0, 429):
                    self.version = ""  # Only a cut connection is sure to be resumable.
                if error.status != 410 and str(error) != self.error:
                    log.warning("Cannot watch %s: %s", self.resource.plural, error)
                    self.error = str(error)
                delay = min(delay * 2, _LONGEST_RETRY_SECONDS)
            await asyncio.sleep(delay if self.version or not self.optional else _LONGEST_RETRY_SECONDS)

    async def relist(self) -> None:
        """Brings the receiver level with the API server."""
        seen: set[str] = set()
        version = ""
        try:
            async for page in self.client.pages(self.resource, self.namespace, self.fields):
                version, self.heard_at = page["metadata"]["resourceVersion"], time.monotonic()
                seen.update(self._put(raw) for raw in page["items"] or ())
        except ApiError as error:
            if not (self.optional and error.status == 404):
                raise
        for key in self._known - seen:
            self._drop(key)
        self.version, self.heard_at, self.error = version, time.monotonic(), ""
        self.synced.set()

    async def _watch(self) -> None:
        if not self.version:
            return
        async for event in self.client.watch(self.resource, self.version, self.namespace, self.fields):
            raw = event["object"]
            if event["type"] == "DELETED":
                self._drop(self.key(raw))
            elif event["type"] != "BOOKMARK":
                self._put(raw)
            self.version, self.heard_at = raw["metadata"]["resourceVersion"], time.monotonic()
        self.heard_at, self.error = time.monotonic(), ""

    def _put(self, raw: Json) -> str:
        key = self.key(raw)
        self._known.add(key)
        try:
            self.put(raw)
        except Exception:  # One bad object must not stop the others.
            log.exception("Cannot read %s %s", self.resource.kind, name_key(raw))
        return key

    def _drop(self, key: str) -> None:
        self._known.discard(key)
        self.drop(key)
