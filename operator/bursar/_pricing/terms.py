"""What a cluster keeps of a policy's pricing, for the decisions that are given no policy."""

from bursar._api.pricing import Pricing
from bursar._cluster.cluster import Cluster
from bursar._cluster.commitments import put_commitments

_KIND = "Confirmations"
_KEY = "pricing"


def put_terms(cluster: Cluster, pricing: Pricing | None) -> None:
    """In place of those that it has."""
    pricing = pricing or Pricing()
    put_commitments(cluster, pricing.commitments)
    if spec := pricing.model_dump(include={"confirmed", "launch_at_lowest_spot_price"}, exclude_defaults=True):
        cluster.put_object(_KIND, {"metadata": {"name": _KEY}, "spec": spec})
    elif cluster.objects.get(_KIND):
        cluster.drop_object(_KIND, _KEY)


def confirmations(cluster: Cluster) -> Pricing:
    """Only its `confirmed` and `launch_at_lowest_spot_price` are the policy's."""
    objects = cluster.objects.get(_KIND)
    return Pricing.model_validate(objects[_KEY]["spec"] if objects else {})
