"""The planner's limits on spot: which markets get no more, and what a replacement must save."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from bursar._api.memory import backing_off
from bursar._cluster.blockers import Blocker, Cause
from bursar._cluster.markets import Markets, market_of
from bursar._consolidation.plan import Launch
from bursar._consolidation.settings import Settings
from bursar._kube.objects import rfc3339
from bursar._nodegroups.groups import NodeGroup
from bursar._nodegroups.holdings import Holdings, interrupted_markets
from bursar.framework import Cluster, Mask, Node, Pod


class SpotLimits:
    """Follows a draft's commands."""

    def __init__(self, cluster: Cluster, settings: Settings, in_use: Iterable[Node]) -> None:
        self._cluster = cluster
        self._rules = settings.spot
        self._nodes = {node.name: node for node in in_use if node.is_spot}
        self._interrupted = interrupted_markets(cluster, settings.memory.markets)
        self.holdings = Holdings(self._rules.max_share_percent, self._nodes.values())
        self._crowded = self.holdings.crowded(self._nodes.values())

    def note_command(self, emptied: Iterable[Node], homes: Iterable[Node]) -> None:
        for node in homes:
            if node.is_spot:
                self._nodes[node.name] = node
        for node in emptied:
            self._nodes.pop(node.name, None)
        self.holdings = Holdings(self._rules.max_share_percent, self._nodes.values())
        self._crowded = self.holdings.crowded(self._nodes.values())

    def in_full_markets(self) -> Mask:
        """To bring one of these nodes into use is like launching it."""
        return self._cluster.index(Markets).of.among(self.holdings.full())

    def restrictions(self, pod: Pod) -> Iterator[tuple[Blocker, Mask]]:
        """As `Candidates.restrictions`. A pod may always move within its market."""
        for markets, why in ((self._interrupted, "were interrupted lately"), (self._crowded, self._past_the_share)):
            if markets and (others := markets - {market_of(self._cluster.nodes[pod.node])}):
                blocker = Blocker(Cause.PREFERENCE, f"{pod.key} fits only on spot nodes of types that {why}")
                yield blocker, ~self._cluster.index(Markets).of.among(others)

    def check(self, emptied: Collection[Node], launches: Sequence[Launch]) -> Blocker | None:
        holdings = self.holdings.after(emptied)
        for _, group in launches:
            if market_of(group.template) in holdings.full():
                return Blocker(Cause.PREFERENCE, f"new spot nodes would be of types that {self._past_the_share}")
            holdings.count(group.template, 1)
        return None

    def check_saving(self, saving: float, emptied: Collection[Node], launches: Sequence[Launch]) -> Blocker | None:
        """Without a margin, one replacement after another ends in the cheapest market, whatever its risk."""
        percent = self._rules.min_saving_percent
        least = percent / 100 * sum(node.price for node in emptied if node.is_spot)
        if round(saving - least, 9) >= 0 or not any(group.template.is_spot for _, group in launches):
            return None
        return Blocker(
            Cause.SMALL_SAVING, f"other spot nodes would save less than {percent:g}% (spot.minSavingPercent)"
        )

    def notes(self, groups: Sequence[NodeGroup]) -> list[str]:
        """`groups` are those that can be bought from."""
        markets = {market_of(group.template) for group in groups if group.template.is_spot}
        if not markets or not markets <= self.holdings.full():
            return []
        return [f"No further spot node is launched: all the types on offer {self._past_the_share}."]

    @property
    def _past_the_share(self) -> str:
        return f"have over {self._rules.max_share_percent:g}% of the spot CPUs in one zone (spot.maxSharePercent)"


def on_interruptions(settings: Settings, now: float) -> Iterator[str]:
    for market, backoff in backing_off(settings.memory.markets, now).items():
        yield f"Spot {market} was interrupted, so bursar backs off from it until {rfc3339(backoff.until)}."
