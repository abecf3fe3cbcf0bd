"""Every fitted number of the planner. docs/planner.md says how they were fitted."""

HORIZON_HOURS = 3
"""A saving is counted for this long. By then the pods have changed enough to undo some, and to allow others."""

MOVE_HOURS = 0.02
"""A move must save this many hours of an average pod's cost, while the allowance is unspent."""
MOST_MOVE_HOURS = 6
"""And this many once it is spent: a node that is nearly all waste is still worth its moves."""
EVICT_FIRST_HOURS = 0.14
"""And this many more if the pod is evicted first, which costs its workload capacity."""
ALLOWANCE = 1.5
"""Moves for each pod that has started."""
FEWEST_PODS = 200
"""A small cluster gets the allowance of this many."""
MEMORY_SECONDS = 7 * 86_400
"""After this long, a start or an eviction counts for about a third."""

TRIED_ALONE = 12
"""The most wasteful nodes are tried one by one."""
TRIED_TOGETHER = (2, 3, 4, 6, 8, 12, 16, 24)
"""And the first few of them together."""
MOST_TRIALS = 3
"""Of one set of nodes: each corrects what the filters refused in the one before."""
MOST_FAILED_TRIALS = 6
"""Of all sets, before the search settles for the best that one of those trials came to."""
MOST_IDLE_NODES = 100
"""So many empty nodes are weighed as destinations."""

SPEND_SHARE = 0.25
"""With no `maxExtraSpend`, no further launch is planned once this share of the bill is being paid twice."""
REPAIR_SHARE = 0.25
"""The share of `maxMoves` that is set aside while a rule of Availability is broken."""
MOST_REPAIRS_TOGETHER = 100
"""So many workloads are mended at once, and share new nodes."""
CLOSE_BELOW = 0.5
"""A node that only Jobs keep is closed once its pods are worth less than this share of its price."""
MOST_HELD_SHARE = 0.25
"""WhenEmpty is not advised while pods that a setting would let move keep more than this share of a pool's bill."""

WORK = 60_000
"""What one search may do, in passes over an array of a small cluster. It bounds the time, with no clock."""
WHAT_IF_WORK = 15_000
FILTER_WORK = 12
"""Asking the filters about a pod takes about this many passes."""
SURVEY_WORK = 100
"""Taking stock of the free room, after each command."""
NODES_A_PASS = 4000
"""On this many nodes, a pass takes twice as long."""
