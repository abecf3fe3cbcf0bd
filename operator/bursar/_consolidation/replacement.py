"""Replaces the nodes that waste the most money for each pod, alone and together.

A quick repacking by requests prices each set of nodes, and the best then gets a trial on the cluster.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from bursar._cluster.blockers import Blocker, Cause
from bursar._cluster.commitments import SLIVER
from bursar._consolidation import tuning
from bursar._consolidation.draft import Draft
from bursar._consolidation.kinds import Kinds, domain_of
from bursar._consolidation.layout import Layout, Layouts, tidied
from bursar._consolidation.pools import pool_of
from bursar._consolidation.trial import Trial
from bursar.framework import Floats, Node, Pod

_Nodes = tuple[str, ...]


class _Offer(NamedTuple):
    gain: float
    nodes: _Nodes
    layout: Layout


def replace_wasteful_nodes(draft: Draft) -> dict[str, Blocker]:
    """Returns the nodes that only a limit has kept, each with the limit."""
    limited = _Search(draft, lambda layouts: layouts.waste).run()
    # A search of its own, so that a commitment which no pod can use takes no work from the first.
    if any(pool.used < 1 - SLIVER for pool in draft.bill.pools):
        draft.allow_more_work()
        limited |= _Search(draft, Layouts.waste_beside_commitments).run()
    return limited


class _Search:
    def __init__(self, draft: Draft, waste_of: Callable[[Layouts], Floats]) -> None:
        self._waste_of = waste_of
        self._draft = draft
        self._cluster = draft.cluster
        self._kinds = Kinds(draft)
        others = draft.problem.consolidating
        nodes = (draft.cluster.nodes[name] for name in sorted(draft.movable))
        self._pods = {n.name: draft.pods_on(n.name) for n in nodes if n.price > 0 and pool_of(n) not in others}
        """Of the nodes that are still worth a try."""
        self._failed: set[frozenset[str]] = set()
        self._offers: dict[_Nodes, _Offer | None] = {}
        self.limited: dict[str, Blocker] = {}

    def run(self) -> dict[str, Blocker]:
        draft = self._draft
        order = self._take_stock()
        while order and not draft.is_exhausted:
            best = self._best(order)
            if best is None:
                for name in order[: tuning.TRIED_ALONE]:
                    del self._pods[name]
                order = order[tuning.TRIED_ALONE :]
            elif self._carry_out(best):
                order = self._take_stock()
            else:
                self._failed.add(frozenset(best.nodes))
                self._offers.clear()  # The kinds have been corrected.
        return self.limited

    def _take_stock(self) -> list[str]:
        """Returns the nodes that may be worth replacing, the most promising first."""
        draft = self._draft
        self._pods = {name: pods for name, pods in self._pods.items() if name in draft.movable}
        self._pods = {name: pods for name, pods in self._pods.items() if name not in draft.filled}
        if not self._pods:
            return []
        self._layouts = Layouts(draft, self._kinds)
        self._offers.clear()
        waste = self._waste_of(self._layouts).tolist()
        promise = {name: waste[self._cluster.row_of[name]] / len(pods) for name, pods in self._pods.items()}
        least = draft.problem.eviction_price * tuning.START_FIRST_SHARE / tuning.HORIZON_HOURS
        hopeful = (name for name in promise if promise[name] > least and len(self._pods[name]) <= draft.moves_left)
        return sorted(hopeful, key=lambda name: -promise[name])

    def _best(self, order: list[str]) -> _Offer | None:
        order = order[: max(tuning.TRIED_ALONE, *tuning.TRIED_TOGETHER)]
        self._kinds.learn(self._pods_on(order))
        best = max(filter(None, map(self._offer, self._sets(order))), key=lambda each: each.gain, default=None)
        if best is None:
            return None
        for name in reversed(best.nodes):
            fewer = self._offer(tuple(other for other in best.nodes if other != name))
            if fewer and fewer.gain >= best.gain:
                best = fewer
        return best if best.gain > 0 else None

    def _sets(self, order: list[str]) -> Iterator[_Nodes]:
        """Replicas seldom can change their zone, so the nodes of each zone are also tried together."""
        by_domain = defaultdict(list)
        for name in order:
            by_domain[domain_of(self._cluster.nodes[name])].append(name)
        yield from ((name,) for name in order[: tuning.TRIED_ALONE])
        for names in (order, *by_domain.values()):
            yield from (tuple(names[:size]) for size in tuning.TRIED_TOGETHER)

    def _offer(self, nodes: _Nodes) -> _Offer | None:
        if nodes not in self._offers:
            self._offers[nodes] = self._repack(nodes) if nodes and frozenset(nodes) not in self._failed else None
        return self._offers[nodes]

    def _repack(self, nodes: _Nodes) -> _Offer | None:
        pods = self._pods_on(nodes)
        if self._draft.check_emptying(self._nodes(nodes), len(pods)):
            return None
        layout = self._layouts.of(pods, self._nodes(nodes))
        return layout and self._judge(nodes, layout)

    def _judge(self, nodes: _Nodes, layout: Layout) -> _Offer | None:
        draft = self._draft
        emptied = self._nodes(nodes)
        worth = draft.saving(emptied, layout.launches, layout.homes.values()) + layout.room_gained
        if draft.check_saving(worth) or len(layout.launches) > draft.problem.most_launches:
            return None
        gain = draft.gain(worth, emptied, layout.launches, list(layout.homes))
        blocker = draft.check_launches(layout.launches)
        if blocker and blocker.cause is Cause.SPEND_LIMIT and gain > 0:
            self.limited |= dict.fromkeys(nodes, blocker)
        return None if blocker else _Offer(gain, nodes, layout)

    def _carry_out(self, first: _Offer) -> bool:
        draft = self._draft
        nodes = first.nodes
        emptied = self._nodes(nodes)
        offers = [first]
        for trials_left in reversed(range(tuning.MOST_TRIALS)):
            if not offers:
                break
            offer = offers.pop()
            with self._cluster.transaction() as transaction:
                trial = Trial(draft, self._kinds, offer.layout, emptied)
                trial.run()
                if trial.is_as_planned and not trial.stuck:
                    transaction.commit()
                    draft.accept(trial.launches, trial.moves, emptied)
                    draft.room_gained += offer.layout.room_gained
                    return True
            mended = None if trial.stuck else self._judge(nodes, tidied(trial.layout, draft, self._kinds))
            repacked = self._repack(nodes) if trials_left > 1 else None
            if repacked and repacked.layout[:2] == offer.layout[:2]:  # The correction has changed nothing.
                repacked = None
            offers += [each for each in (repacked, mended) if each and each.gain > 0]
            offers.sort(key=lambda each: each.gain)
        return False

    def _nodes(self, names: Sequence[str]) -> list[Node]:
        return [self._cluster.nodes[name] for name in names]

    def _pods_on(self, names: Sequence[str]) -> list[Pod]:
        return [pod for name in names for pod in self._pods[name]]
