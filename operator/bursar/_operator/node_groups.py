"""The node groups as the operator knows them."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping

from bursar._kube.client import ApiError, Client
from bursar._nodegroups.discovery import config_maps
from bursar._nodegroups.discovery.groups import node_groups
from bursar._nodegroups.discovery.nodes import as_template
from bursar._nodegroups.groups import NodeGroup
from bursar._operator.policies import Policies
from bursar._operator.prices import Prices
from bursar.framework import Cluster, Node

log = logging.getLogger("bursar")

_REFRESH_SECONDS = 15


class NodeGroups:
    def __init__(self, client: Client, cluster: Cluster, policies: Policies, prices: Prices) -> None:
        self._client, self._cluster, self._policies, self._prices = client, cluster, policies, prices
        self._unsaved: Mapping[str, Node] = {}
        self._sent = asyncio.Event()
        self._problems: dict[str, str] = {}

    async def refresh(self) -> None:
        """Reads the ConfigMaps about cluster-autoscaler's groups into the cluster. No pod waits for them."""
        for name in config_maps.locations():
            try:
                raw = await config_maps.fetch(self._client, name)
            except ApiError as error:
                self._warn(f"read the ConfigMap {name}", error)
                continue
            if raw and (kept := await asyncio.to_thread(config_maps.digest, raw)):
                self._cluster.put_object(config_maps.KIND, kept)
            else:
                config_maps.forget(self._cluster, name)

    def current(self, sent: Mapping[str, Node] | None = None) -> list[NodeGroup]:
        """`sent` are the templates in a request to the expander. They are then kept for the leader and the commands."""
        for template in (sent or {}).values():
            self._prices.quote(template)  # So that the prices of a new region are fetched.
        groups = node_groups(self._cluster, self._prices.price_list, self._policies.profiles.values(), sent)
        if sent:
            price_list = self._prices.price_list
            self._unsaved = {name: price_list.priced(as_template(node, name)) for name, node in sent.items()}
            self._sent.set()
        return groups

    async def follow(self, unfenced: Client) -> None:
        """For a replica that serves the expander. It may be a standby, whose own client refuses to write."""
        while True:
            self._sent.clear()
            if self._unsaved and self._unsaved != config_maps.templates(self._cluster):
                await self._save(unfenced)
            await self.refresh()
            await asyncio.sleep(1)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_REFRESH_SECONDS):
                    await self._sent.wait()

    async def _save(self, client: Client) -> None:
        templates = self._unsaved
        try:
            await config_maps.save_templates(client, templates)
        except ApiError as error:
            self._warn(f"write the ConfigMap {config_maps.TEMPLATES}", error)
        else:
            if self._unsaved is templates:
                self._unsaved = {}

    def _warn(self, action: str, error: ApiError) -> None:
        if self._problems.get(action) != str(error):
            self._problems[action] = str(error)
            log.warning("Cannot %s, so some node groups may be unknown: %s", action, error)
