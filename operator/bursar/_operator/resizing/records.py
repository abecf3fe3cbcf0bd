"""The size of each group of replicas, in a ConfigMap that the leader writes and every replica's webhook reads."""

import logging

import msgspec

from bursar._api.installation import SIZES_CONFIG_MAP
from bursar._api.request import pack, unpack
from bursar._errors import BursarError
from bursar._kube.client import Client
from bursar._kube.resources import CONFIG_MAPS
from bursar._sizing.applying.steps import Record
from bursar.framework import Json

log = logging.getLogger("bursar")

_KEY = "records"


def records_in(raw: Json) -> dict[str, Record]:
    """If it is damaged, the leader starts again from the sizes that the pods have."""
    try:
        text = (raw.get("data") or {}).get(_KEY)
        return msgspec.convert(unpack(text), dict[str, Record]) if text else {}
    except (BursarError, msgspec.ValidationError):
        log.warning("The ConfigMap %s is damaged, so back-offs from resizing are forgotten", SIZES_CONFIG_MAP)
        return {}


class RecordStore:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._stored = ""

    async def load(self) -> dict[str, Record]:
        raw = await self._client.get(CONFIG_MAPS, SIZES_CONFIG_MAP, self._namespace)
        self._stored = (raw.get("data") or {}).get(_KEY, "")
        return records_in(raw)

    async def save(self, records: dict[str, Record]) -> None:
        if (text := pack(records) if records else "") != self._stored:
            await self._client.patch(CONFIG_MAPS.path(SIZES_CONFIG_MAP, self._namespace), {"data": {_KEY: text}})
            self._stored = text
