"""The spot markets that bursar backs off from. The leader writes them, and any replica's expander reads them."""

import asyncio
import contextlib
import logging
import time

from bursar._api.installation import MEMORY_CONFIG_MAP
from bursar._api.memory import MARKETS_KEY, Backoff, Memory, after_interruption, as_data, memory_in
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import CONFIG_MAPS

log = logging.getLogger("bursar")

_REFRESH_SECONDS = 10


class Interruptions:
    """Where the ConfigMap cannot be used, as with only crds/ applied, they last as long as this process."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._is_saved = True
        self._turn = asyncio.Lock()
        self.backoffs: dict[str, Backoff] = {}

    async def refresh(self) -> None:
        async with self._turn:
            await self._read()

    async def follow(self) -> None:
        while True:
            await self.refresh()
            await asyncio.sleep(_REFRESH_SECONDS)

    async def note(self, market: str, node: str, first: float) -> None:
        async with self._turn:
            await self._read()
            backoffs = after_interruption(self.backoffs, market, time.time(), first)
            if backoffs == self.backoffs:
                return
            log.info("The spot node %s is being interrupted, so bursar backs off from %s", node, market)
            self.backoffs = backoffs
            self._is_saved = False
            data = {MARKETS_KEY: as_data(Memory(markets=backoffs))[MARKETS_KEY]}
            try:
                await self._client.patch(CONFIG_MAPS.path(MEMORY_CONFIG_MAP, self._namespace), {"data": data})
            except ApiError as error:
                log.warning("Cannot write the ConfigMap %s, so a failover forgets that: %s", MEMORY_CONFIG_MAP, error)
            else:
                self._is_saved = True

    async def _read(self) -> None:
        if self._is_saved:
            with contextlib.suppress(BursarError):  # The leader's memory warns of it.
                raw = await self._client.find(CONFIG_MAPS, MEMORY_CONFIG_MAP, self._namespace)
                self.backoffs = memory_in(raw or {}).markets
