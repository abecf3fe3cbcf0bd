"""`spec.nodeGroups`: what a policy adds to, or takes from, the node groups that bursar has learnt."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bursar._api.base import Model
from bursar._api.pricing import MAX_PRICE

_Amounts = Annotated[dict[str, str | int | float], Field(max_length=32)]


class GroupTaint(Model):
    key: str = Field(max_length=317, description="The taint's key.")
    value: str = Field("", max_length=63, description="The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = Field(description="The taint's effect.")


class GroupEntry(Model):
    name: str = Field(
        min_length=1,
        max_length=1024,
        description="A group's name, as `bursar groups list` prints it. A * matches any text.",
    )
    enabled: bool = Field(True, description="False keeps bursar from buying the group's nodes.")
    min_size: int | None = Field(None, ge=0, description="bursar does not shrink the group below this.")
    max_size: int | None = Field(None, ge=0, description="bursar does not grow the group beyond this.")
    price: float | None = Field(
        None, ge=0, le=MAX_PRICE, description="A node's hourly price, in place of the sources'."
    )
    allocatable: _Amounts = Field({}, description="A new node's allocatable. It adds the group if none has the name.")
    overhead: _Amounts | None = Field(None, description="What DaemonSets request on each node. Default: worked out.")
    labels: dict[str, str] = Field({}, max_length=64, description="Labels of a new node.")
    taints: tuple[GroupTaint, ...] = Field((), max_length=32, description="Taints of a new node.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_size is not None and self.max_size is not None and self.min_size > self.max_size:
            raise ValueError("minSize is greater than maxSize")
        if self.allocatable and not {"cpu", "memory"} <= self.allocatable.keys():
            raise ValueError("allocatable needs both cpu and memory")
        return self
