"""The SchedulingPolicy."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from bursar._api.base import Duration, Model
from bursar._api.extender import Extender, check_together
from bursar._api.node_groups import GroupEntry
from bursar._api.pricing import Pricing
from bursar._api.rebalance import Rebalance, RebalanceStatus
from bursar._api.resize import Resize
from bursar._api.spot import Spot

DEFAULT_SCHEDULER_NAME = "bursar"
_MOST_PLUGINS = 64
_MOST_EXTENDERS = 16


class PluginEntry(Model):
    name: str = Field(max_length=253, description="The plugin's name.")
    enabled: bool = Field(True, description="False turns the plugin off.")
    args: dict[str, Any] = Field({}, description="The plugin's own settings.")


class ScoreEntry(PluginEntry):
    weight: int = Field(1, ge=0, le=1_000_000, description="What the plugin's score of 0 to 100 is multiplied by.")


class ScoreAdjustment(PluginEntry):
    weight: int | None = Field(
        None, ge=0, le=1_000_000, description="Default: the plugin's weight in the default chain, or else 1."
    )


class PolicySpec(Model):
    scheduler_name: str | None = Field(
        None, max_length=253, description="The spec.schedulerName of the pods that it steers. Default: metadata.name."
    )
    filters: tuple[PluginEntry, ...] = Field(
        (),
        max_length=_MOST_PLUGINS,
        description="Kubernetes' own filters always run; an entry adds a filter, configures one, or disables it.",
    )
    scores: tuple[ScoreEntry, ...] | None = Field(
        None, max_length=_MOST_PLUGINS, description="Replaces the default chain. The node with the highest sum wins."
    )
    adjust_scores: tuple[ScoreAdjustment, ...] = Field(
        (),
        max_length=_MOST_PLUGINS,
        description="Changes the default chain, in place of `scores`: an entry adds a score, gives one another weight "
        "or args, or disables it.",
    )
    permits: tuple[PluginEntry, ...] = Field(
        (),
        max_length=_MOST_PLUGINS,
        description="Plugins that may hold a bind. Gang always runs; an entry adds, configures or disables one.",
    )
    extenders: tuple[Extender, ...] = Field(
        (), max_length=_MOST_EXTENDERS, description="HTTP extenders, as in kube-scheduler's configuration."
    )
    preemption: bool = Field(True, description="Whether a pod that fits nowhere may evict pods of lower priority.")
    filter_deadline: Duration = Field(
        "5m",
        description="How long bursar's own filters may hold back a pod before they give way. Autoscalers do not know "
        "those filters, and so would add no node for it.",
    )
    pricing: Pricing | None = Field(None, description="Where node prices come from. Only one policy may set it.")
    node_groups: tuple[GroupEntry, ...] = Field(
        (), max_length=512, description="Adds to, or restricts, the node groups that bursar may buy from."
    )
    rebalance: Rebalance | None = Field(None, description="Empties nodes whose pods fit elsewhere. Off when absent.")
    resize: Resize | None = Field(None, description="Sets requests from usage, in place. Off when absent.")
    spot: Spot = Field(Spot(), description="Spreads spot nodes over types and zones.")

    @field_validator("extenders")
    @classmethod
    def _extenders_agree(cls, extenders: tuple[Extender, ...]) -> tuple[Extender, ...]:
        check_together(extenders)
        return extenders

    @model_validator(mode="after")
    def _one_way_to_score(self) -> Self:
        if self.scores is not None and self.adjust_scores:
            raise ValueError("scores replaces the default chain and adjustScores changes it, so give only one of them")
        return self


class Condition(Model):
    type: str = Field(description="Ready, or the part of bursar that this is about.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it holds.")
    reason: str = Field("", description="Why, in one word.")
    message: str = Field("", description="Why, for people.")
    last_transition_time: str = Field("", description="When the status last changed.")


class PolicyStatus(Model):
    observed_generation: int = Field(0, description="The metadata.generation that the conditions are about.")
    scheduler_name: str = Field("", description="The scheduler name that the policy serves now.")
    scores: str = Field("", description="The score chain in force.")
    priced_nodes: str = Field("", description="How many nodes have a price, of how many, if this policy owns pricing.")
    warning: str = Field("", description="The start of what is wrong with the prices. The conditions have all of it.")
    conditions: tuple[Condition, ...] = Field((), description="Ready says whether the spec is in force.")
    last_good_spec: str = Field("", description="The spec in force, as JSON, so that it outlasts a bad edit.")
    rebalance: RebalanceStatus | None = Field(None, description="What rebalancing has planned and done.")
