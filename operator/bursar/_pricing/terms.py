"""What a cluster keeps of a policy's pricing, for the decisions that are given no policy."""

from bursar._api.pricing import Pricing
from bursar._cluster.cluster import Cluster
from bursar._cluster.commitments import put_commitments


def put_terms(cluster: Cluster, pricing: Pricing | None) -> None:
    """In place of those that it has."""
    put_commitments(cluster, pricing.commitments if pricing else ())
