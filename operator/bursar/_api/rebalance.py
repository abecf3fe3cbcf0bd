"""The settings of a rebalance."""

from pydantic import Field, field_validator

from bursar._api.base import Duration, Model, seconds


class RebalanceLimits(Model):
    max_moves: int = Field(200, ge=0, le=1_000_000, description="The most pods that one run evicts.")
    min_saving: float = Field(
        0.01, ge=0, description="The least that emptying a node must save by the hour to be worth its evictions."
    )


class Rebalance(RebalanceLimits):
    interval: Duration = Field(description="The time between runs, such as 30m.")
    timeout: Duration = Field(
        "5m", description="How long one move may wait, for a disruption budget and for the pod's replacement."
    )

    @field_validator("interval", "timeout")
    @classmethod
    def _at_least_a_second(cls, duration: str) -> str:
        if seconds(duration) < 1:
            raise ValueError("must be at least 1s")
        return duration
