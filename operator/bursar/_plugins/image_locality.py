"""Images that a node has already pulled."""

import numpy as np

from bursar.framework import Args, Cluster, Index, Ints, Mask, Node, Pod, Score, Scores, Tallies

_LEAST_BYTES = 23 * 2**20
_MOST_BYTES_A_CONTAINER = 1000 * 2**20


class _Images(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._holders: Tallies[str] = Tallies(cluster.size)
        self._sizes: dict[str, int] = {}

    def count_node(self, node: Node, row: int, step: int) -> None:
        for name, size in node.images:
            self._holders.add(name, row, step)
            self._sizes.setdefault(name, size)
            if name not in self._holders:
                del self._sizes[name]

    def worth(self, image: str) -> Ints:
        """An image counts for more the more nodes have it, so that pods do not pile onto the first to pull it."""
        name = image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
        holders = self._holders[name] > 0
        return holders * int(self._sizes.get(name, 0) * (np.count_nonzero(holders) / len(self.cluster.nodes)))


class ImageLocality(Score[Args]):
    """Prefers nodes that already hold the pod's images."""

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Scores | None:
        def compute() -> Scores:
            held = np.sum([cluster.index(_Images).worth(image) for image in images], axis=0)
            most = _MOST_BYTES_A_CONTAINER * len(images)
            scores: Scores = 100 * (held.clip(_LEAST_BYTES, most) - _LEAST_BYTES) // (most - _LEAST_BYTES)
            return scores

        images = pod.spec.images
        return cluster.memo(("images", images), compute) if images else None
