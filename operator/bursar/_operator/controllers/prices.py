"""Runs the price sources of the policy that owns pricing, and reports on them."""

import asyncio
from collections import Counter

from prometheus_client import Gauge

from bursar._api.pricing import Pricing
from bursar._capacity.prices.feeds import Feed, feed_for
from bursar._capacity.prices.keeper import Keeper
from bursar._operator.context import Context

CONDITION = "PriceSources"

_MOST_PROBLEMS = 5
_AGE = Gauge("bursar_price_source_age_seconds", "Seconds since a price source was last read.", ["source"])


async def run(context: Context) -> None:
    async with asyncio.TaskGroup() as tasks:
        duty = _Prices(context, tasks)
        duty.follow_policy()
        context.policies.listeners.append(duty.follow_policy)
        context.informers.node_listeners.append(duty.node_changed)
        try:
            tasks.create_task(duty.keeper.run())
            while True:
                await context.reprice.wait()
                context.reprice.clear()
                for feed in duty.feeds.values():
                    feed.due.set()
        finally:
            context.policies.listeners.remove(duty.follow_policy)
            context.informers.node_listeners.remove(duty.node_changed)
            _AGE.clear()


class _Prices:
    def __init__(self, context: Context, tasks: asyncio.TaskGroup) -> None:
        self.keeper = Keeper(context.cluster.nodes, context.client, context.outbox)
        self.feeds: dict[str, Feed] = {}
        self._context, self._tasks = context, tasks
        self._running: dict[str, tuple[Feed, asyncio.Task[None]]] = {}
        self._owner: str | None = None
        self._pricing: Pricing | None = None

    def node_changed(self, name: str) -> None:
        self.keeper.revisit([name])

    def follow_policy(self) -> None:
        policies = self._context.policies
        owner = policies.pricing_owner()
        pricing = (owner.profile.spec.pricing if owner else None) or Pricing()
        if self._owner in policies.applied and (owner is None or owner.name != self._owner):
            policies.clear_condition(self._owner, CONDITION)
        self._owner = owner.name if owner else None
        if pricing != self._pricing:
            self._pricing = pricing
            self._start_feeds(pricing)
            self.keeper.use(self.feeds, pricing.adjustments)
        self._report()

    def _start_feeds(self, pricing: Pricing) -> None:
        """A source that an edit left alone runs on, and so keeps its last prices."""
        sources = {source.model_dump_json(exclude_unset=True): source for source in pricing.sources}
        for key in self._running.keys() - sources.keys():
            self._running.pop(key)[1].cancel()
        self.feeds, seen = {}, Counter[str]()
        _AGE.clear()
        for key, source in sources.items():
            if key not in self._running:
                feed = feed_for(source, self._context.client, self._context.settings.namespace)
                self._running[key] = feed, self._tasks.create_task(feed.run(self._source_was_read))
            feed = self._running[key][0]
            seen[feed.kind] += 1
            name = feed.kind if seen[feed.kind] == 1 else f"{feed.kind}-{seen[feed.kind]}"
            self.feeds[name] = feed
            _AGE.labels(name).set_function(feed.age)

    def _source_was_read(self) -> None:
        self.keeper.revisit(self._context.cluster.nodes)
        self._report()

    def _report(self) -> None:
        if self._owner is None or not all(feed.tried for feed in self.feeds.values()):
            return
        down = [f"{name}: {feed.error}" for name, feed in self.feeds.items() if feed.error]
        bad = [f"{name}: {problem}" for name, feed in self.feeds.items() for problem in feed.problems]
        more = [f"and {len(bad) - _MOST_PROBLEMS} more"] if len(bad) > _MOST_PROBLEMS else []
        message = "; ".join([*down, *bad[:_MOST_PROBLEMS], *more])
        if down:
            reason, message = "SourceDown", f"{message}. A source that is down keeps its last prices."
        elif bad:
            reason, message = "BadRows", f"{message}. The other prices are in use."
        else:
            reason, message = "Read", "Every source answered."
        self._context.policies.set_condition(self._owner, CONDITION, not down and not bad, reason, message)
