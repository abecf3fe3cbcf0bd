"""The settings of the periodic rebalance."""

from pydantic import Field

from bursar._api.base import Duration, Model


class Rebalance(Model):
    interval: Duration = Field(description="How often to look for nodes that could be emptied.")
