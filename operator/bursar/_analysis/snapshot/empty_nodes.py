"""The nodes that an autoscaler would remove, now and after a plan."""

import contextlib
from collections.abc import Collection, Sequence

from bursar._analysis.snapshot.state import State
from bursar._cluster.disruption import evictable_pods, is_being_removed
from bursar._consolidation.bookings import book_room
from bursar._consolidation.candidates import Candidates
from bursar._consolidation.plan import Plan
from bursar._engine.filtering import PluginError
from bursar._nodegroups.groups import NodeGroup
from bursar.framework import Cluster, Node

NO_PODS = "the data has no pods, so no saving can be worked out; with kubectl, get nodes,pods -A"


def empty_nodes(state: State, groups: Sequence[NodeGroup]) -> list[Node]:
    """Those that cost something, and that their autoscaler would not keep for booked room or a group's minimum size."""
    cluster = state.cluster
    if not cluster.pods and not state.pending:
        state.snapshot.note(NO_PODS)
        return []
    candidates = Candidates(cluster, state.settings())
    with cluster.transaction():
        with contextlib.suppress(PluginError):  # The plan meets it too, and reports it.
            book_room(cluster, state.policies.default)
        empty = [node for name, node in cluster.nodes.items() if node.price > 0 and not evictable_pods(name, cluster)]
    going = {node.name: node for node in empty if is_being_removed(node.taints) or not candidates.node_blocker(node)}
    for group in groups:
        own = sorted((name for name in group.nodes if name in going), key=lambda name: (-going[name].price, name))
        for name in own[max(len(group.nodes) - group.min_size, 0) :]:
            del going[name]
    return sorted(going.values(), key=lambda node: (-node.price, node.name))


def nodes_after(plan: Plan, cluster: Cluster, empty: Collection[str]) -> list[Node]:
    """`empty` are the nodes that go unless a pod moves to them."""
    off = set(empty)
    for command in plan.commands:
        off -= {move.to for move in command.moves}
        off |= {node.name for node in (*command.emptied, *command.vacated)}
    return [node for name, node in plan.with_launches(cluster.nodes).items() if name not in off]
