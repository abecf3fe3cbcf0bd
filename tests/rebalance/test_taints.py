import pytest

from bursar._cluster.disruption import SCALE_DOWN_DISABLED
from bursar._engine.steering import AVOIDED, DRAINING, MOVE_ANNOTATION
from bursar._rebalance.taints import DISABLED_SCALE_DOWN, has_run_taints, patch_for
from bursar.framework import Node, Taint

CASES = {
    "nothing": ([], [], False),
    "draining": ([DRAINING], [], True),
    "avoided": ([AVOIDED], [], True),
    "another's taint": ([Taint("gpu", "", "NoSchedule")], [], False),
    "a move": ([], [MOVE_ANNOTATION], True),
    "a second move": ([], [f"{MOVE_ANNOTATION}-1"], True),
    "scale-down disabled by bursar": ([], [SCALE_DOWN_DISABLED, DISABLED_SCALE_DOWN], True),
    "scale-down disabled by a user": ([], [SCALE_DOWN_DISABLED, "bursar.dev/cost"], False),
}


@pytest.mark.parametrize(("taints", "annotations", "is_left_over"), CASES.values(), ids=CASES)
def test_a_node_counts_as_left_over_exactly_when_the_clean_up_would_change_it(taints, annotations, is_left_over):
    raw = {
        "metadata": {"name": "n", "annotations": dict.fromkeys(annotations, "true")},
        "spec": {"taints": [taint._asdict() for taint in taints]},
    }
    assert has_run_taints(Node.parse(raw)) is is_left_over
    assert (patch_for(raw, set()) is not None) is is_left_over
