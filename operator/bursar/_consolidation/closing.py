"""A node that waits only for Jobs to end is closed to new pods, so that it can go after them."""

from bursar._consolidation import tuning
from bursar._consolidation.draft import Draft
from bursar._consolidation.pools import pool_of


def waiting_for_jobs(draft: Draft) -> list[str]:
    """A node that is well used stays open: it would be kept without its Jobs too."""
    cluster = draft.cluster
    problem = draft.problem
    wasteful = problem.demand.value_on(cluster) < tuning.CLOSE_BELOW * cluster.price
    held = (cluster.nodes[name] for name, blocker in problem.blocked.items() if blocker and name not in draft.filled)
    return [
        node.name
        for node in held
        if wasteful[cluster.row_of[node.name]]
        and pool_of(node) not in problem.consolidating
        and all(blocker.finishes for blocker in problem.candidates.blockers(node))
        and not draft.check_emptying([node], 0)
    ]
