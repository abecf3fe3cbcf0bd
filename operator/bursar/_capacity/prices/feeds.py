"""A policy's price sources, each read in the background. One that is down keeps its last prices."""

import asyncio
import base64
import contextlib
import json
import logging
import re
import time
from collections.abc import Callable
from functools import partial

from bursar._api.pricing import TOKEN_LABEL, PrometheusSource, RatesSource, Source, TableSource, TokenSecret
from bursar._capacity.prices.formats import MAX_SIZE, opencost, parse_table
from bursar._capacity.prices.lookup import Lookup, price_by_rates, price_by_tables
from bursar._capacity.prices.prometheus import query_prices
from bursar._capacity.prices.table import Table
from bursar._cluster.types import Json
from bursar._errors import BursarError
from bursar._files.text import decode, quoted
from bursar._kube.client import ApiError, Client
from bursar._kube.informer import Informer
from bursar._kube.resources import CONFIG_MAPS, SECRETS, Resource

log = logging.getLogger("bursar")

_RETRY_SECONDS = 10

Reading = tuple[Lookup, list[str]]
"""The prices, and the rows or series that could not be read."""


class Feed:
    kind: str

    def __init__(self) -> None:
        self.lookup: Lookup | None = None
        self.problems: list[str] = []
        self.error = ""
        self.tried = False
        self.due = asyncio.Event()
        """Set it to have the source read again."""
        self._read_at = time.monotonic()

    def age(self) -> float:
        """Seconds since it last answered, or since it was first asked."""
        return time.monotonic() - self._read_at

    async def run(self, changed: Callable[[], object]) -> None:
        while True:
            self.due.clear()
            await self._refresh()
            changed()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS if self.error else None):
                    await self.due.wait()

    async def read(self) -> Reading:
        raise NotImplementedError

    async def _refresh(self) -> None:
        try:
            self.lookup, self.problems = await self.read()
            self.error, self._read_at = "", time.monotonic()
        except Exception as error:  # No source may take the scheduler down with it.
            expected = isinstance(error, BursarError)
            message = str(error) if expected else f"reading it failed ({type(error).__name__})"
            if message != self.error:
                log.warning("The price source %s is down: %s", self.kind, message, exc_info=not expected)
            self.error = message
        self.tried = True


class RatesFeed(Feed):
    kind = "rates"

    def __init__(self, rates: RatesSource) -> None:
        super().__init__()
        self._rates = rates

    def age(self) -> float:
        return 0.0

    async def read(self) -> Reading:
        return partial(price_by_rates, self._rates), []


class TableFeed(Feed):
    kind = "table"

    def __init__(self, source: TableSource, client: Client, namespace: str) -> None:
        super().__init__()
        self._source, self._client, self._namespace = source, client, source.namespace or namespace
        self._version = ""

    async def run(self, changed: Callable[[], object]) -> None:
        # The watch only says when to read, so that one path reports every failure.
        watch = Informer(
            self._client,
            CONFIG_MAPS,
            put=lambda _: self.due.set(),
            drop=lambda _: self.due.set(),
            namespace=self._namespace,
            fields=f"metadata.name={self._source.config_map}",
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.run())
            await super().run(changed)

    async def read(self) -> Reading:
        name = self._source.config_map
        raw = await _get(self._client, CONFIG_MAPS, name, self._namespace)
        if self.lookup and raw["metadata"]["resourceVersion"] == self._version:
            return self.lookup, self.problems
        tables, problems = await asyncio.to_thread(_read_config_map, raw, self._source.key)
        self._version = raw["metadata"]["resourceVersion"]
        return partial(price_by_tables, tables), problems


class PrometheusFeed(Feed):
    kind = "prometheus"

    def __init__(self, source: PrometheusSource, client: Client, namespace: str) -> None:
        super().__init__()
        self._source, self._client, self._namespace = source, client, namespace

    async def read(self) -> Reading:
        token = None
        if wanted := self._source.token_secret:
            token = _token(await _get(self._client, SECRETS, wanted.name, self._namespace), wanted)
        samples = await query_prices(self._source, token)
        return lambda node: samples.prices.get(node.name), samples.problems


def feed_for(source: Source, client: Client, namespace: str) -> Feed:
    if source.table:
        return TableFeed(source.table, client, namespace)
    if source.prometheus:
        return PrometheusFeed(source.prometheus, client, namespace)
    assert source.rates
    return RatesFeed(source.rates)


async def _get(client: Client, resource: Resource, name: str, namespace: str) -> Json:
    try:
        return await client.get(resource, name, namespace)
    except ApiError as error:
        if error.status == 404:
            raise BursarError(f"there is no {resource.kind} {namespace}/{name}") from error
        raise


def _read_config_map(raw: Json, only: str | None) -> tuple[list[Table], list[str]]:
    name, texts = raw["metadata"]["name"], raw.get("data") or {}
    if only is None and opencost.are_rates(texts):  # OpenCost's own ConfigMap has a key for each rate.
        texts = {name: json.dumps(texts, indent=0)}
    # kubectl files what is not UTF-8 under binaryData.
    files = {key: base64.b64decode(value) for key, value in (raw.get("binaryData") or {}).items()}
    files |= {key: text.encode() for key, text in texts.items()}
    if not files or (only is not None and only not in files):
        has = ", ".join(map(quoted, sorted(files)[:5])) or "none"
        raise BursarError(f"ConfigMap {name} has no key {quoted(only) if only else 'at all'}; it has {has}")
    tables: list[Table] = []
    problems: list[str] = []
    room = MAX_SIZE
    for key in [only] if only else sorted(files):
        # A key that cannot be read at all fails the whole source, or its nodes would lose their last prices.
        text = decode(files[key], key, limit=room)
        room -= len(text)
        table = parse_table(text, key)
        if not table.rows:
            raise BursarError(f"{key} has no row that can be read; {table.problems[0]}")
        tables.append(table)
        problems += (f"{key}, {problem}" for problem in table.problems)
    return tables, problems


def _token(secret: Json, wanted: TokenSecret) -> str:
    """A policy's author chooses the URL, so only a Secret that its owner marked for this may be sent there."""
    if secret.get("type") == "kubernetes.io/service-account-token":
        raise BursarError(f"Secret {wanted.name} is a service account's token, which bursar never sends")
    if (secret["metadata"].get("labels") or {}).get(TOKEN_LABEL) != "true":
        raise BursarError(f"Secret {wanted.name} lacks the label {TOKEN_LABEL}=true, which allows bursar to send it")
    token = base64.b64decode((secret.get("data") or {}).get(wanted.key, "")).strip()
    if not re.fullmatch(rb"[!-~]+", token):
        raise BursarError(f"Secret {wanted.name} has no token of printable ASCII under the key {wanted.key}")
    return token.decode()
