"""Replaces the nodes that waste the most money for what moving their pods costs, alone and together.

A quick repacking by requests prices each set of nodes, and the best then gets a trial on the cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from bursar._cluster.blockers import Blocker, Cause
from bursar._cluster.commitments import SLIVER
from bursar._consolidation import tuning
from bursar._consolidation.alternatives import meet_min_values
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
        self._moving = {name: max(draft.price_of_moving(pods), 1e-12) for name, pods in self._pods.items()}
        self._offers: dict[_Nodes, _Offer | None] = {}
        self._outdated: set[_Nodes] = set()
        """The offers from before the last trial, which has corrected the kinds."""
        self._mended: list[_Offer] = []
        """What failed trials came to instead."""
        self._trials: Counter[_Nodes] = Counter()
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
        self._mended.clear()
        self._trials.clear()
        waste = self._waste_of(self._layouts).tolist()
        promise = {name: waste[self._cluster.row_of[name]] / self._moving[name] for name in self._pods}
        least = 1 / tuning.HORIZON_HOURS
        hopeful = (name for name in promise if promise[name] > least and len(self._pods[name]) <= draft.moves_left)
        return sorted(hopeful, key=lambda name: -promise[name])

    def _best(self, order: list[str]) -> _Offer | None:
        order = order[: max(tuning.TRIED_ALONE, *tuning.TRIED_TOGETHER)]
        self._kinds.learn(self._pods_on(order))
        # A layout that has passed a trial wins a tie. After many failed trials, no other is tried.
        best = max(self._mended, key=lambda each: each.gain, default=None)
        has_failed_often = self._trials.total() >= tuning.MOST_FAILED_TRIALS
        repacked = None if best and best.gain > 0 and has_failed_often else self._best_repacked(order)
        if repacked and (best is None or repacked.gain > best.gain + 1e-9):
            best = repacked
        return best if best and best.gain > 0 else None

    def _best_repacked(self, order: list[str]) -> _Offer | None:
        # A correction seldom makes an offer better, so an outdated one is worked out again only if it leads.
        offers = [self._offers[nodes] if nodes in self._offers else self._offer(nodes) for nodes in self._sets(order)]
        best = None
        for known in sorted(filter(None, offers), key=lambda each: -each.gain):
            if best and best.gain >= known.gain:
                break
            offer = self._offer(known.nodes)
            if offer and (best is None or offer.gain > best.gain):
                best = offer
        for name in reversed(best.nodes if best else ()):
            assert best
            fewer = self._offer(tuple(other for other in best.nodes if other != name))
            if fewer and fewer.gain >= best.gain:
                best = fewer
        return best

    def _sets(self, order: list[str]) -> Iterator[_Nodes]:
        """Replicas seldom can change their zone, so the nodes of each zone are also tried together."""
        by_domain = defaultdict(list)
        for name in order:
            by_domain[domain_of(self._cluster.nodes[name])].append(name)
        yield from ((name,) for name in order[: tuning.TRIED_ALONE])
        for names in (order, *by_domain.values()):
            yield from (tuple(names[:size]) for size in tuning.TRIED_TOGETHER)

    def _offer(self, nodes: _Nodes) -> _Offer | None:
        if nodes not in self._offers or nodes in self._outdated:
            self._outdated.discard(nodes)
            self._offers[nodes] = self._repack(nodes) if nodes and self._trials[nodes] < tuning.MOST_TRIALS else None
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
        blocker = draft.spot.check_saving(worth, emptied, layout.launches)
        blocker = blocker or draft.check_launches(layout.launches, emptied)
        if blocker and blocker.cause is not Cause.NO_ROOM and gain > 0:
            self.limited |= dict.fromkeys(nodes, blocker)
        return None if blocker else _Offer(gain, nodes, layout)

    def _carry_out(self, offer: _Offer) -> bool:
        draft = self._draft
        emptied = self._nodes(offer.nodes)
        with self._cluster.transaction() as transaction:
            trial = Trial(draft, self._kinds, offer.layout, emptied)
            trial.run()
            if trial.is_as_planned and not trial.stuck:
                if blocker := meet_min_values(draft, trial.launches, trial.moves, emptied):
                    self._give_up(offer, blocker)
                    return False
                transaction.commit()
                draft.accept(trial.launches, trial.moves, emptied)
                draft.room_gained += offer.layout.room_gained
                return True
        self._trials[offer.nodes] += 1
        self._outdated = set(self._offers)
        if any(offer is each for each in self._mended):
            self._mended.remove(offer)
        elif not trial.stuck and (
            mended := self._judge(offer.nodes, tidied(trial.layout, draft, self._kinds, emptied))
        ):
            self._mended.append(mended)
        return False

    def _give_up(self, offer: _Offer, blocker: Blocker) -> None:
        self.limited |= dict.fromkeys(offer.nodes, blocker)
        self._trials[offer.nodes] = tuning.MOST_TRIALS
        self._offers[offer.nodes] = None
        self._mended = [each for each in self._mended if each is not offer]

    def _nodes(self, names: Sequence[str]) -> list[Node]:
        return [self._cluster.nodes[name] for name in names]

    def _pods_on(self, names: Sequence[str]) -> list[Pod]:
        return [pod for name in names for pod in self._pods[name]]
