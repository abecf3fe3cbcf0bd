"""Downloads of public price lists: with no credentials, retried, and limited in size and time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

import aiohttp
import tenacity

from bursar._errors import BursarError
from bursar._files.text import check_size, decode
from bursar._kube.proxies import connection_options, proxy_from_environment
from bursar._pricing.formats import aws_offers
from bursar._pricing.formats.detection import MAX_SIZE, checked, parse_table
from bursar._pricing.table import Table

T = TypeVar("T")

MOST_SECONDS = 600
_CONNECT_SECONDS, _SILENT_SECONDS = 10, 30
_TRIES, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 4, 0.5, 60
_CHUNK = 64 * 1024
_RETRY_AFTER = ("x-ms-ratelimit-retailprices-retry-after", "Retry-After")
_IMPATIENT_CONNECT_SECONDS, _IMPATIENT_SILENT_SECONDS = 3, 10

IMPATIENT = ContextVar("impatient", default=False)
"""Set where someone waits and other prices will do. A server that cannot be reached is then not tried again."""


class DownloadError(BursarError):
    """Its text never quotes the reply, which may be any server's and ends up in a policy's status."""


class _Passing(DownloadError):
    """A failure that is worth another try."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


async def download_table(url: str, hours: float = 1) -> Table:
    name = without_query(url)

    async def read(body: aiohttp.StreamReader) -> Table:
        start = await body.read(len(aws_offers.START))
        if start == aws_offers.START:
            return checked(await stream_offers(body, name, start), name)
        data = await _whole(body, start)
        return await asyncio.to_thread(lambda: parse_table(decode(data, name, limit=MAX_SIZE), name, hours))

    return await download(url, read)


async def download_text(url: str) -> str:
    return decode(await download(url, _whole), "the reply", limit=MAX_SIZE)


async def stream_offers(body: aiohttp.StreamReader, name: str, start: bytes = b"") -> Table:
    stream = aws_offers.OfferStream(name)
    stream.feed(start)
    async for chunk in body.iter_chunked(_CHUNK):
        stream.feed(chunk)
        await asyncio.sleep(0)
    return await asyncio.to_thread(stream.finish)


async def download(url: str, read: Callable[[aiohttp.StreamReader], Awaitable[T]]) -> T:
    """`read` is called afresh for each try."""
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(_Passing),
        stop=tenacity.stop_after_attempt(_TRIES),
        wait=tenacity.wait_exponential(_FIRST_PAUSE_SECONDS) + _AsAsked(),
        reraise=True,
    )
    try:
        async with asyncio.timeout(MOST_SECONDS):
            return await retrying(_get, url, read)
    except TimeoutError as error:
        raise DownloadError(f"{without_query(url)}: not done within the limit of {MOST_SECONDS} s") from error
    except DownloadError as error:
        raise DownloadError(f"{without_query(url)}: {error}") from error


def without_query(url: str) -> str:
    """For messages: a query or a login may hold a secret."""
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


class _AsAsked(tenacity.wait.wait_base):
    def __call__(self, retry_state: tenacity.RetryCallState) -> float:
        error = retry_state.outcome and retry_state.outcome.exception()
        return min(error.pause, _LONGEST_PAUSE_SECONDS) if isinstance(error, _Passing) else 0


async def _get(url: str, read: Callable[[aiohttp.StreamReader], Awaitable[T]]) -> T:
    timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
    unreachable: type[DownloadError] = _Passing
    if IMPATIENT.get():
        timeout = aiohttp.ClientTimeout(connect=_IMPATIENT_CONNECT_SECONDS, sock_read=_IMPATIENT_SILENT_SECONDS)
        unreachable = DownloadError
    try:
        options = connection_options(proxy_from_environment(url))
        async with aiohttp.ClientSession(timeout=timeout, **options) as session, session.get(url) as response:
            if response.status in (408, 429) or response.status >= 500:
                asked = next((response.headers[name] for name in _RETRY_AFTER if name in response.headers), "")
                raise _Passing(f"HTTP {response.status}", int(asked[:6]) if asked.isdecimal() else 0)
            if response.status != 200:
                raise DownloadError(f"HTTP {response.status}")
            return await read(response.content)
    except TimeoutError as error:
        raise unreachable("it did not answer in time") from error
    except aiohttp.ClientHttpProxyError as error:
        raise DownloadError(f"the proxy answered HTTP {error.status}") from error
    except aiohttp.ClientConnectorError as error:
        through = " to the proxy" if "proxy" in options else ""
        raise unreachable(f"cannot connect{through}: {error.os_error}") from error
    except ValueError as error:
        raise DownloadError("it is not a valid URL") from error
    except aiohttp.ClientError as error:
        raise _Passing(f"the download failed ({type(error).__name__})") from error


async def _whole(body: aiohttp.StreamReader, start: bytes = b"") -> bytes:
    data = bytearray(start)
    async for chunk in body.iter_chunked(_CHUNK):
        data += chunk
        check_size(len(data), "the reply", MAX_SIZE)
    return bytes(data)
