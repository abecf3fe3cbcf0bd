"""Raw JSON calls: the generated client's models cost more CPU than a scheduling decision does."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self

import aiohttp
import orjson

from bursar._errors import BursarError
from bursar._kube.credentials import Credentials
from bursar._kube.resources import LEASES, Resource

Json = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

NOT_LEADER = 499
"""The status of a write that was not sent."""

_PAGE_SIZE = 500
_THROTTLED_TRIES = 8
_WATCH_SECONDS = 30
_WATCH_GRACE_SECONDS = 10


class ApiError(BursarError):
    """A call that failed. `status` is 0 when no answer came, so that the outcome is unknown."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Use as `async with Client(Credentials()) as client`."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._session = self.new_session()
        self._paused_until = 0.0
        self.may_write: Callable[[], bool] = lambda: True
        """Asked before each write but those of a Lease."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.credentials.tls, limit=0),
            # Compressing a large list costs the API server more time than sending it does.
            headers={"User-Agent": "bursar", "Accept": "application/json", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(self.credentials,),
            proxy=self.credentials.proxy,
        )

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        timeout: float = 30,
        retry_throttled: bool = True,
    ) -> Json:
        """One call. A 429 pauses every call for as long as the server asks, and is then tried again."""
        data = None if body is None else orjson.dumps(body)
        tries = _THROTTLED_TRIES if retry_throttled else 1
        while True:
            if (pause := self._paused_until - time.monotonic()) > 0 and retry_throttled:
                await asyncio.sleep(pause)
            if method != "GET" and not self.may_write() and LEASES.api_version not in path:
                raise ApiError(NOT_LEADER, "this replica is not the leader")
            try:
                async with self._session.request(
                    method,
                    self.credentials.server + path,
                    data=data,
                    params=params,
                    headers={"Content-Type": content_type},
                    timeout=aiohttp.ClientTimeout(total=timeout),
                    allow_redirects=False,
                ) as response:
                    payload = await response.read()
                if response.status < 300:
                    answer: Json = orjson.loads(payload)
                    return answer
            except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as error:
                raise self._unreachable(error) from error
            tries -= 1
            if response.status != 429 or not tries:
                raise _refusal(response.status, payload)
            asked = response.headers.get("Retry-After", "")
            self._paused_until = time.monotonic() + min(int(asked) if asked.isdecimal() else 1, 30)

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Json:
        return await self.request("GET", resource.path(name, namespace))

    async def patch(self, path: str, patch: Json, content_type: str = MERGE_PATCH) -> Json:
        return await self.request("PATCH", path, patch, content_type=content_type)

    async def pages(self, resource: Resource, namespace: str = "", fields: str = "") -> AsyncIterator[Json]:
        """A consistent list, a page at a time, so that a large one never sits in memory whole."""
        params = {"limit": str(_PAGE_SIZE), "fieldSelector": fields, "continue": ""}
        while True:
            page = await self.request("GET", resource.path(namespace=namespace), params=params, timeout=60)
            yield page
            params["continue"] = page["metadata"].get("continue", "")
            if not params["continue"]:
                return

    async def items(self, resource: Resource, namespace: str = "", fields: str = "") -> AsyncIterator[Json]:
        async for page in self.pages(resource, namespace, fields):
            for item in page["items"] or ():
                yield item

    async def watch(self, resource: Resource, since: str, namespace: str = "", fields: str = "") -> AsyncIterator[Json]:
        """Watch events, until the server ends the watch. It is asked to do so soon, which exposes a silent one."""
        params = {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "fieldSelector": fields,
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        url = self.credentials.server + resource.path(namespace=namespace)
        timeout = aiohttp.ClientTimeout(total=_WATCH_SECONDS + _WATCH_GRACE_SECONDS)
        try:
            async with self._session.get(url, params=params, timeout=timeout, allow_redirects=False) as response:
                if response.status != 200:
                    raise _refusal(response.status, await response.read())
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(orjson.loads, filter(None, lines)):
                        if event["type"] == "ERROR":
                            raise ApiError(event["object"].get("code", 500), event["object"].get("message", ""))
                        yield event
        except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> ApiError:
        cause = "it did not answer in time" if isinstance(error, TimeoutError) else str(error)
        return ApiError(0, f"cannot reach the cluster at {self.credentials.server}: {cause}")


def _refusal(status: int, payload: bytes) -> ApiError:
    if status == 401:
        return ApiError(status, "the cluster did not accept the credentials (401 Unauthorized)")
    try:
        return ApiError(status, orjson.loads(payload)["message"])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return ApiError(status, f"HTTP {status}: {payload[:200].decode(errors='replace').strip()}")
