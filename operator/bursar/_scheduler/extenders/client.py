"""Calling one extender."""

import os
import ssl
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, TypeVar

import aiohttp
import msgspec

from bursar._api.extender import Extender
from bursar._cluster.types import Json
from bursar._errors import BursarError
from bursar._files.text import MIB, quoted
from bursar._scheduler.extenders import wire
from bursar._scheduler.extenders.tls import Tls

T = TypeVar("T")

# A reply may repeat the nodes of its request, indented; the limit is this much more than four times the request.
REPLY_ALLOWANCE = 8 * MIB


class ExtenderError(BursarError):
    def __init__(self, url: str, cause: object) -> None:
        super().__init__(f"extender {url}: {cause}")


class NoReplyError(ExtenderError):
    """The extender could not be reached, was too slow, or answered with a status other than 200."""


class RefusedError(ExtenderError):
    """The reply has an `Error`."""


def new_session() -> aiohttp.ClientSession:
    """A session that knows nothing of the cluster's credentials, nor of .netrc or cookies."""
    return aiohttp.ClientSession(
        # Briefly kept connections: a POST on one that the extender has just closed is not tried again.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
        headers={"User-Agent": "bursar", "Content-Type": "application/json", "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    )


class ExtenderClient:
    """Each verb raises ExtenderError. `known` holds the cluster's node names: a reply may name no others."""

    def __init__(self, config: Extender, session: aiohttp.ClientSession, known: Container[str]) -> None:
        self.config = config
        self._session, self._known = session, known
        self._tls = Tls(config)

    async def filter(self, args: wire.NodesArgs) -> wire.FilterResult:
        verb, by_name = self.config.filter_verb, self.config.node_cache_capable
        result = await self._call(verb, args.written(), lambda reply: wire.FilterResult.read(reply, by_name=by_name))
        if result.error:
            raise RefusedError(self.url(verb), result.error)
        self._check_known(verb, [*result.passed, *result.failed, *result.unresolvable], args.names)
        return result

    async def prioritize(self, args: wire.NodesArgs) -> dict[str, int]:
        scores = await self._call(self.config.prioritize_verb, args.written(), wire.read_priorities)
        self._check_known(self.config.prioritize_verb, scores, args.names)
        return scores

    async def bind(self, args: wire.BindArgs) -> None:
        if error := await self._call(self.config.bind_verb, args.written(), wire.read_error):
            raise RefusedError(self.url(self.config.bind_verb), error)

    async def preempt(
        self, pod: Json, victims: Mapping[str, wire.Victims], pods: Mapping[str, Json] | None
    ) -> dict[str, wire.Victims]:
        verb = self.config.preempt_verb
        result = await self._call(verb, wire.written_preemption(pod, victims, pods), wire.read_victims)
        self._check_known(verb, result, victims)
        return {node: each for node, each in result.items() if node in victims}

    def url(self, verb: str) -> str:
        return f"{self.config.url_prefix.rstrip('/')}/{verb}"

    def _check_known(self, verb: str, named: Iterable[str], offered: Iterable[str]) -> None:
        for name in sorted(set(named).difference(offered)):
            if name not in self._known:
                raise ExtenderError(self.url(verb), f"the reply names the unknown node {quoted(name)}")

    async def _call(self, verb: str, message: Json, read: Callable[[Any], T]) -> T:
        url = self.url(verb)
        try:
            return read(wire.loads(await self._post(url, msgspec.json.encode(message)), "the body"))
        except wire.WireError as error:
            raise ExtenderError(url, f"malformed reply: {error}") from error
        except TimeoutError as error:
            raise NoReplyError(url, f"no answer within {self.config.timeout:g} s") from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise NoReplyError(url, _cause(error)) from error

    async def _post(self, url: str, data: bytes) -> bytes:
        secure, tls = url.lower().startswith("https:"), self.config.tls_config
        try:
            context = self._tls.context() if secure else True
        except BursarError as error:
            raise ExtenderError(url, error) from error
        async with self._session.post(
            url,
            data=data,
            ssl=context,
            server_hostname=(tls.server_name or None) if secure and tls else None,
            timeout=aiohttp.ClientTimeout(total=self.config.timeout, ceil_threshold=float("inf")),
            allow_redirects=False,
        ) as response:
            if response.status != 200:
                hint = ": redirects are not followed" if 300 <= response.status < 400 else ""
                raise NoReplyError(url, f"HTTP {response.status}{hint}")
            limit = REPLY_ALLOWANCE + 4 * len(data)
            too_large = ExtenderError(url, f"the reply is larger than the limit of {limit // MIB} MiB")
            if (response.content_length or 0) > limit:
                raise too_large
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise too_large
            return bytes(body)


def _cause(error: Exception) -> str:
    """aiohttp's own messages quote what the server sent, which must not reach a pod's status."""
    inner = getattr(error, "certificate_error", None) or getattr(error, "os_error", None)
    if isinstance(inner, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {inner.verify_message}"
    if isinstance(inner, ssl.SSLError):
        return f"TLS failed: {inner.reason}"
    if isinstance(inner, OSError):
        number = inner.errno or 0
        return f"cannot connect: {os.strerror(number) if number > 0 else inner.strerror or type(inner).__name__}"
    return f"the HTTP exchange failed ({type(error).__name__})"
