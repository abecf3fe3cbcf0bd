"""A small plugin to learn from: it uses pre-score, score and permit."""

import string

import numpy as np

from bursar.framework import Args, Cluster, Mask, Node, Permit, Pod, Score, Scores, Wait

_TIMEOUT_SECONDS = 10
_NO_DIGIT = -1


def _last_digit(name: str) -> int:
    return int(name[-1]) if name[-1] in string.digits else _NO_DIGIT


class NodeNumber(Score[Args], Permit[Args]):
    """Prefers nodes whose name ends in the same digit as the pod's; as a permit, waits the node's digit in seconds."""

    def pre_score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> bool:
        self._digit = _last_digit(pod.name)
        return self._digit != _NO_DIGIT

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Scores:
        def digits() -> Scores:
            column = np.full(cluster.size, _NO_DIGIT)
            for name, row in cluster.row_of.items():
                column[row] = _last_digit(name)
            return column

        return np.where(cluster.memo("last digits", digits) == self._digit, 100, 0)

    def permit(self, pod: Pod, node: Node, cluster: Cluster) -> Wait | None:
        digit = _last_digit(node.name)
        return Wait(until=lambda waited: waited >= digit, timeout=_TIMEOUT_SECONDS) if digit > 0 else None
