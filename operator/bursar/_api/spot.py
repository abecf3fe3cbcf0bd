"""A policy's `spot`. A market is one instance type in one zone: the cloud takes its spot nodes back together."""

from pydantic import Field

from bursar._api.base import Duration, Model


class Spot(Model):
    max_share_percent: float = Field(
        34,
        ge=0,
        le=100,
        description="A type in one zone that has more than this share of the spot nodes' CPUs gets no further node.",
    )
    price_margin_percent: float = Field(
        10, ge=0, le=1000, description="Under Karpenter, a spot launch also offers types that cost this much more."
    )
    min_saving_percent: float = Field(
        15, ge=0, le=100, description="Spot nodes are replaced by new ones only to save this share of their price."
    )
    backoff: Duration = Field(
        "3h", description="How long a type in one zone is avoided after an interruption. It doubles if that recurs."
    )
