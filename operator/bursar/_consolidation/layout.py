"""From a packing, which is by requests alone, to the node that each pod is meant for."""

import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from bursar._cluster.markets import market_of
from bursar._consolidation import tuning
from bursar._consolidation.draft import Draft
from bursar._consolidation.kinds import Kinds, domain_of
from bursar._consolidation.plan import Launch
from bursar._consolidation.repacking import Kind, Offers, Repacker, Stock
from bursar._nodegroups.groups import NodeGroup, templates_of
from bursar._pricing.margins import Offered
from bursar.framework import Floats, Node, Pod


class Layout(NamedTuple):
    launches: list[Launch]
    homes: dict[Pod, str]
    room_gained: float = 0
    """By the hour: the change in the value of the spare room."""


class Layouts:
    """For the draft as it is now: make a new one after each command."""

    def __init__(self, draft: Draft, kinds: Kinds) -> None:
        cluster = draft.cluster
        demand = draft.problem.demand
        self._draft = draft
        self._kinds = kinds
        free = demand.resources.free(cluster)
        admitted = demand.admitted(cluster)
        price = np.nan_to_num(draft.margins())
        value = demand.value_on(cluster)
        self.waste = price - value
        """By the hour, for each row."""
        in_use, idle = draft.destinations()
        # A node that stays in any case is filled first, and then those that waste least.
        may_go = cluster.named(draft.movable - draft.filled)
        rows = cluster.by_name(in_use)
        rows = rows[np.lexsort(((price / np.maximum(value, 1e-12))[rows], may_go[rows]))]
        self._idle = cluster.by_name(idle)[: tuning.MOST_IDLE_NODES]
        groups = draft.groups
        stock = Stock(rows, free[rows], admitted[rows], demand.use_for(free[rows], admitted[rows]))
        offers = Offers(
            self._idle,
            np.concatenate((demand.resources.rooms(groups), free[self._idle])),
            np.concatenate(([group.can_add for group in groups], np.ones(len(self._idle)))),
            np.concatenate((demand.admitted(templates_of(groups))[: len(groups)], admitted[self._idle])),
        )
        self._repacker = Repacker(demand, stock, offers, draft.problem.growth)
        self._on_offer = [*(group.template for group in groups), *map(cluster.node_at, self._idle)]
        self._offered = Offered(self._on_offer, cluster)
        self._markets = list(map(market_of, self._on_offer))
        self._value = value
        draft.work += tuning.SURVEY_WORK + len(groups)

    def waste_beside_commitments(self) -> Floats:
        """As `waste`, if the pods could go to nodes that are paid for already."""
        return self.waste + self._value * self._offered.most_covered(self._draft.bill)

    def of(self, pods: Sequence[Pod], emptied: Collection[Node]) -> Layout | None:
        """None if some pod has nowhere to go. `Kinds` must have learnt the pods."""
        draft = self._draft
        cluster = draft.cluster
        self._repacker.work = 0
        going = [cluster.row_of[node.name] for node in emptied]
        prices = functools.partial(self._prices_after, emptied)
        packing = self._repacker.repack(going, self._kinds.count(pods), prices)
        draft.work += self._repacker.work
        if packing is None:
            return None
        places: defaultdict[Kind, list[str]] = defaultdict(list)
        for kind, rows, counts in packing.onto_rows:
            places[kind] += [cluster.node_at(row).name for row in np.repeat(rows, counts.astype(np.intp)).tolist()]
        launches = []
        names = draft.new_names()
        for offer, held in packing.onto_offers:
            if offer < len(draft.groups):
                name = next(names)
                launches.append(Launch(name, draft.groups[offer]))
            else:
                name = cluster.node_at(self._idle[offer - len(draft.groups)]).name
            for kind, count in held.items():
                places[kind] += [name] * count
        return Layout(launches, {pod: places[self._kinds.of(pod)].pop() for pod in pods}, packing.room_gained)

    def _prices_after(self, emptied: Collection[Node], taken: Sequence[int]) -> Floats:
        prices = self._offered.margins_after(self._draft.bill, emptied, taken)
        if not any(self._markets):
            return prices
        full = self._draft.spot.holdings.after(emptied, (self._on_offer[at] for at in taken)).full()
        return np.where([market in full for market in self._markets], np.inf, prices)


def tidied(layout: Layout, draft: Draft, kinds: Kinds, emptied: Collection[Node] = ()) -> Layout:
    """With no launch that is unused, and each of the others as cheap as its pods allow in its zone."""
    held: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod, name in layout.homes.items():
        held[name].append(pod)
    used = [launch for launch in layout.launches if held[launch.name]]
    names = dict(zip((launch.name for launch in used), draft.new_names(), strict=False))
    launches: list[Launch] = []
    for name, group in used:
        domain = domain_of(group.template)
        holding = groups_holding(held[name], draft, kinds, emptied, launches)
        alike = (each for each in holding if domain_of(each.template) == domain)
        launches.append(Launch(names[name], next(alike, group)))
    return Layout(launches, {pod: names.get(name, name) for pod, name in layout.homes.items()})


def groups_holding(
    pods: Sequence[Pod], draft: Draft, kinds: Kinds, emptied: Collection[Node], beside: Sequence[Launch]
) -> list[NodeGroup]:
    """Those whose new node has room for all the pods, and takes each of them. The cheapest comes first."""
    room = draft.problem.demand.resources.rooms(draft.groups)
    holds = (room >= np.sum([kinds.of(pod).request for pod in pods], axis=0)).all(axis=1)
    for kind in kinds.count(pods):
        holds &= kind.groups
    groups = [draft.groups[number] for number in holds.nonzero()[0].tolist() if draft.groups[number].can_add]
    if full := draft.spot.holdings.after(emptied, (launch.group.template for launch in beside)).full():
        groups = [group for group in groups if market_of(group.template) not in full]
    if not draft.bill.has_commitments:
        return sorted(groups, key=lambda group: group.price)
    margins = Offered([group.template for group in groups], draft.cluster).margins(draft.bill)
    return [groups[at] for at in margins.argsort(kind="stable").tolist()]
