"""What it takes for kopf to keep up with a scheduler's load, and to outlast an API server's bad days.

Some of these reach into kopf's private parts, which is why its version is bound.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import aiohttp
import kopf
from kopf._cogs.clients import api, watching
from kopf._core.reactor.inventory import ResourceMemories

from bursar._kube import client, decoding
from bursar._kube.resources import PENDING_PODS, PODS, POLICIES

log = logging.getLogger("bursar")

_DEFINITION = f"{POLICIES.plural}.{POLICIES.api_version.partition('/')[0]}"
_RETRY_SECONDS = 1
_ON_TIME_SECONDS = 0.9


@dataclass
class PendingWatch:
    """How kopf's watch of pending pods is doing."""

    is_news: Callable[[client.Json], bool]
    version: str = client.ANY_VERSION
    """The resourceVersion that it has reached."""
    heard_at: float = field(default_factory=time.monotonic)
    had_gap: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when kopf lists again: it says nothing of the pods that went meanwhile."""

    def is_worth_handling(self, event: Any) -> bool:
        """Each bind comes back as an event, whose trip through kopf would cost a tenth of the pod's CPU time."""
        return not isinstance(event, dict) or event["type"] == "BOOKMARK" or self.is_news(event["object"])


class _NoDiffBase(kopf.DiffBaseStorage):
    """The handlers never ask what changed, so kopf need not copy each pod to find out."""

    def build(self, body: kopf.Body, extra_fields: Any = None) -> Any:
        return None

    def fetch(self, body: kopf.Body) -> None:
        return None

    def store(self, body: kopf.Body, patch: kopf.Patch, essence: kopf.BodyEssence) -> None:
        return None


def configure(settings: kopf.OperatorSettings) -> None:
    settings.watching.field_selectors["v1", "pods"] = PENDING_PODS
    settings.watching.field_selectors["apiextensions.k8s.io", "customresourcedefinitions"] = (
        f"metadata.name={_DEFINITION}"
    )
    settings.watching.chunk_size = 500
    settings.watching.server_timeout = client.WATCH_SECONDS
    settings.watching.client_timeout = client.WATCH_SECONDS + client.WATCH_GRACE_SECONDS  # Exposes a silent one.
    settings.networking.request_timeout = 60
    settings.queueing.idle_timeout = 0.05
    settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)  # Outlasts an API server's restart.
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.finalizer = "bursar.dev/finalizer"  # Or kopf would strip other operators' finalizers.
    settings.posting.enabled = False


async def outlast_unauthorized(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """On a 401 kopf would close every watch and log in again, without a pause. The session renews its own token."""
    while (response := await send(request)).status == 401:
        response.release()
        await asyncio.sleep(_RETRY_SECONDS)
    return response


def first_pods_from_cache() -> aiohttp.ClientMiddlewareType:
    """Only kopf's first list, so that one which the cache cannot finish is not asked of it for ever."""
    asked = False

    async def middleware(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        nonlocal asked
        if not asked and request.url.path.endswith(PODS.path()):
            asked, request.url = True, request.url.update_query(client.from_cache(client.ANY_VERSION))
        return await send(request)

    return middleware


def harden_watches(pending: PendingWatch) -> None:
    """kopf ends the process on an ERROR event, a torn line or a 404. With this, it lists again."""
    list_and_watch, watch_once = watching.continuous_watch, watching.watch_objs

    async def surviving(*, resource: Any, **options: Any) -> AsyncIterator[Any]:
        try:
            async for event in list_and_watch(resource=resource, **options):
                if resource.plural == "customresourcedefinitions" and isinstance(event, dict):
                    # kopf ignores a definition that it first sees in a list, and discovery lags behind the watch.
                    event["type"] = event["type"] or "ADDED"
                    await asyncio.sleep(0.3)
                if resource.plural != "pods" or pending.is_worth_handling(event):
                    yield event
        except Exception as error:
            if getattr(error, "status", None) not in (404, 410):
                log.warning("Cannot watch %s: %s", resource.plural, getattr(error, "message", None) or error)
            await asyncio.sleep(_RETRY_SECONDS)
        if resource.plural == "pods":
            pending.had_gap.set()

    async def noting(*, resource: Any, **options: Any) -> AsyncIterator[Any]:
        began = time.monotonic()
        async for event in watch_once(resource=resource, **options):
            if resource.plural == "pods" and event["type"] != "ERROR":
                pending.version, pending.heard_at = event["object"]["metadata"]["resourceVersion"], time.monotonic()
            yield event
        # kopf hides why a watch ended. One that ends when the server was asked to end it was sound, however quiet.
        if resource.plural == "pods" and abs(time.monotonic() - began - client.WATCH_SECONDS) < _ON_TIME_SECONDS:
            pending.heard_at = time.monotonic()

    watching.continuous_watch, watching.watch_objs = surviving, noting
    # One deeply nested policy would overflow the standard parser's stack, and so hide every other.
    vars(api)["json"] = SimpleNamespace(loads=lambda line: decoding.loads(line.encode()))


def forget_pods() -> None:
    """kopf keeps a record of each object until it sees it deleted, which after a gap or a bind it does not."""
    recall = ResourceMemories.recall

    async def briefly(memories: ResourceMemories, raw_body: Any, **options: Any) -> Any:
        return await recall(memories, raw_body, **{"ephemeral": raw_body.get("kind") == PODS.kind} | options)

    ResourceMemories.recall = briefly  # type: ignore[method-assign, assignment]


def drop_timer_finalizers() -> None:
    """A finalizer on a policy would hang an uninstall once the operator is gone. kopf has no public switch for it."""
    for handler in kopf.get_default_registry()._spawning.get_all_handlers():
        object.__setattr__(handler, "requires_finalizer", False)
