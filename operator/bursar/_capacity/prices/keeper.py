"""Keeps bursar's price annotations right on every node, and warns of prices that look wrong."""

import asyncio
import logging
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial

from bursar._api.pricing import Adjustment
from bursar._capacity.prices.feeds import Feed
from bursar._capacity.prices.lookup import well_known
from bursar._capacity.prices.money import format_price
from bursar._capacity.prices.outliers import outliers
from bursar._capacity.prices.quote import PREPAID, Quote, annotation_changes, quote
from bursar._capacity.prices.table import GPU
from bursar._cluster.capacity_type import is_spot
from bursar._cluster.node import Node
from bursar._cluster.quantity import CPU, MEMORY
from bursar._files.text import quoted
from bursar._kube.client import ApiError, Client
from bursar._kube.outbox import Outbox
from bursar._kube.resources import NODES

log = logging.getLogger("bursar")

_RETRY_SECONDS = 5
_COMPARE_SECONDS = 1
_NODES_BETWEEN_YIELDS = 100


class Keeper:
    def __init__(self, nodes: Mapping[str, Node], client: Client, outbox: Outbox) -> None:
        self._nodes, self._client, self._outbox = nodes, client, outbox
        self._feeds: Mapping[str, Feed] = {}
        self._adjustments: Sequence[Adjustment] = ()
        self._to_visit: set[str] = set()
        self._work, self._repriced = asyncio.Event(), asyncio.Event()
        self._prices: dict[str, tuple[Hashable, float]] = {}
        self._warned: dict[str, set[tuple[str, str, str]]] = {}

    def use(self, feeds: Mapping[str, Feed], adjustments: Sequence[Adjustment]) -> None:
        """`feeds` is in the policy's order, by the name that goes into `cost-source`."""
        self._feeds, self._adjustments = feeds, adjustments
        self.revisit(self._nodes)

    def revisit(self, names: Iterable[str]) -> None:
        self._to_visit.update(names)
        self._work.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._compare_prices())
            while True:
                await self._work.wait()
                for _ in range(min(len(self._to_visit), _NODES_BETWEEN_YIELDS)):
                    self._visit(self._to_visit.pop())
                if not self._to_visit:
                    self._work.clear()
                await asyncio.sleep(0)

    def _visit(self, name: str) -> None:
        node = self._nodes.get(name)
        if node is None:
            self._prices.pop(name, None)
            self._warned.pop(name, None)
            return
        # Until each source has had its first chance, a later one would only set a price that is about to change.
        waiting = next((at for at, feed in enumerate(self._feeds.values()) if not feed.tried), None)
        sources = [(source, feed.lookup) for source, feed in self._feeds.items()][:waiting]
        found = quote(node, sources, self._adjustments)
        if found is None and waiting is not None:
            return
        if changes := annotation_changes(node, found):
            self._outbox.write(("price", name), partial(self._write, node, changes))
        if found and math.isnan(found.price):
            value = quoted(node.annotations[found.source])
            note = f"The annotation {found.source} is {value}, not a price such as 0.096, so the node ranks as dearest"
            self._warn(node, "InvalidPrice", value, note)
        self._record(node, found)

    async def _write(self, node: Node, changes: Mapping[str, str | None]) -> None:
        try:
            # The uid keeps the price from a node that has since been made again under the same name.
            await self._client.patch(NODES.path(node.name), {"metadata": {"uid": node.uid, "annotations": changes}})
        except ApiError:
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.revisit, [node.name])
            raise

    def _record(self, node: Node, found: Quote | None) -> None:
        before = self._prices.pop(node.name, None)
        if found and found.source != PREPAID and not math.isnan(found.price):
            self._prices[node.name] = (_kind(node), found.price)
        if before != self._prices.get(node.name):
            self._repriced.set()

    async def _compare_prices(self) -> None:
        while True:
            await self._repriced.wait()
            # Prices change in bunches, and half a bunch looks like outliers.
            await asyncio.sleep(_COMPARE_SECONDS)
            self._repriced.clear()
            for name, usual in outliers((name, *priced) for name, priced in self._prices.items()).items():
                if node := self._nodes.get(name):
                    price = self._prices[name][1]
                    note = f"The price {format_price(price)} is far from the {format_price(usual)} of similar nodes"
                    # A live price drifts, which is no news.
                    self._warn(node, "PriceOutlier", "high" if price > usual else "low", note)

    def _warn(self, node: Node, reason: str, about: str, note: str) -> None:
        warned = self._warned.setdefault(node.name, set())
        if (node.uid, reason, about) not in warned:
            warned -= {earlier for earlier in warned if earlier[1] == reason}
            warned.add((node.uid, reason, about))
            log.warning("Node %s: %s", node.name, note)
            self._outbox.event(
                NODES, "", node.name, node.uid, reason=reason, action="Pricing", note=note, warning=True, once=about
            )


def _kind(node: Node) -> Hashable:
    """What similar nodes share. Memory differs by a few pages between machines of one size."""
    size = node.capacity.get(CPU), round(node.capacity.get(MEMORY, 0) / 2**30), node.capacity.get(GPU, 0)
    return well_known(node, "instanceType") or size, is_spot(node.labels)
