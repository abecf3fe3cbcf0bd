"""Node prices from a Prometheus query."""

import math
from dataclasses import dataclass
from typing import Any

import aiohttp

from bursar._api.pricing import MAX_PRICE, PrometheusSource
from bursar._errors import BursarError
from bursar._files.documents import load_json
from bursar._files.text import MIB, quoted

MAX_REPLY = 16 * MIB
TIMEOUT = 10.0
_QUERY_PATH = "/api/v1/query"


class TooLarge(BursarError):
    pass


@dataclass(frozen=True, slots=True)
class Samples:
    prices: dict[str, float]
    """By node name."""
    problems: list[str]


async def query_prices(source: PrometheusSource, token: str | None, *, timeout: float = TIMEOUT) -> Samples:
    status, body = await ask(source.url, "query", {"query": source.query}, token, timeout=timeout, limit=MAX_REPLY)
    return read_reply(status, bytes(body), source.node_label)


async def ask(
    server: str, endpoint: str, params: dict[str, str], token: str | None, *, timeout: float, limit: int
) -> tuple[int, bytearray]:
    """The status and the body of the reply. The token goes to that server and to no other."""
    url = f"{server.rstrip('/').removesuffix(_QUERY_PATH)}/api/v1/{endpoint}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    body = bytearray()
    try:
        # A session of its own, which knows nothing of the cluster's credentials, nor of .netrc.
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout)) as session,
            session.get(url, params=params, headers=headers, allow_redirects=False) as response,
        ):
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise TooLarge(f"the reply is larger than the limit of {limit / MIB:g} MiB")
    except TimeoutError as error:
        raise BursarError(f"no answer within {timeout:g} s") from error
    except aiohttp.ClientConnectionError as error:
        raise BursarError(f"cannot connect: {getattr(error, 'os_error', None) or type(error).__name__}") from error
    except (aiohttp.ClientError, ValueError) as error:
        # These errors quote what the server sent, which must not reach a policy's status.
        raise BursarError(f"the HTTP exchange failed ({type(error).__name__})") from error
    return response.status, body


def read_reply(status: int, body: bytes, node_label: str) -> Samples:
    match None if 300 <= status < 400 else _parsed(body):
        case {"status": "success", "data": {"resultType": "vector" | "matrix", "result": list(series)}}:
            return _samples(series, node_label)
        case {"status": "success", "data": {"resultType": "scalar" | "string"}}:
            raise BursarError("the query gives a single value, not one for each node")
    raise failure(status, body)


def failure(status: int, body: bytes, token_setting: str = "tokenSecret") -> BursarError:
    """It quotes only what Prometheus says, and never another kind of server."""
    if 300 <= status < 400:
        return BursarError(f"HTTP {status}: redirects are not followed; give the final URL")
    match _parsed(body):
        case {"status": "error", "errorType": str(), "error": str(message)}:
            return BursarError(f"the query failed: {quoted(message, 300)}")
    if status in (401, 403):
        return BursarError(f"HTTP {status}: check {token_setting}")
    if status == 404:
        return BursarError("HTTP 404: check the URL's path")
    return BursarError(f"HTTP {status}: the reply is not one of Prometheus")


def _parsed(body: bytes) -> Any:
    try:
        return load_json(body, "the reply")
    except BursarError:
        return None


def _samples(all_series: list[Any], node_label: str) -> Samples:
    prices: dict[str, float] = {}
    problems: list[str] = []
    for series in all_series:
        match series:
            case {"metric": dict(labels), "value": [_, value]} | {"metric": dict(labels), "values": [*_, [_, value]]}:
                node = labels.get(node_label)
            case _:
                continue
        if not isinstance(node, str):
            continue
        try:
            price = float(value)
        except (TypeError, ValueError):
            price = math.nan
        if 0 <= price <= MAX_PRICE:
            # A node has two series for a while after its exporter restarts.
            prices[node] = max(price, prices.get(node, 0.0))
        else:
            problems.append(f"node {quoted(node)}: {quoted(value)} is not a price")
    if prices:
        return Samples(prices, problems)
    # Prometheus answers so when the exporter is down, and the last prices are better than none.
    if not all_series:
        raise BursarError("the query matches no series")
    raise BursarError(problems[0] if problems else f"no series has the label {quoted(node_label)}; set nodeLabel")
