"""What the AWS CLI prints of Reserved Instances, Savings Plans and their rates."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_pascal

from bursar._api.base import Model
from bursar._api.pricing import MAX_PRICE
from bursar._errors import BursarError
from bursar._files.documents import load_documents
from bursar._files.sheet import column_key
from bursar._files.text import MIB, display_name, quoted, read_text

MAX_SIZE = 256 * MIB
"""The rates of one Compute Savings Plan cover every type in every region."""

_Amount = Annotated[float, Field(ge=0, le=MAX_PRICE)]
_Word = Annotated[str, Field(max_length=63, pattern=r"^[-.a-zA-Z0-9]*$")]
_State = Annotated[
    Literal[
        "active",
        "pending-return",
        "queued",
        "payment-pending",
        "payment-failed",
        "queued-deleted",
        "retired",
        "returned",
    ],
    BeforeValidator(lambda text: str(text).strip().lower()),
]
_PLAN_TYPES = {"compute": "Compute", "ec2instance": "EC2Instance"}
_PlanType = Annotated[str, AfterValidator(lambda text: _PLAN_TYPES.get(column_key(text), text))]
_EntryT = TypeVar("_EntryT", bound=Model)
_COMMANDS = "`aws ec2 describe-reserved-instances` or `aws savingsplans describe-savings-plans`"


class _OfPlans(Model):
    model_config = ConfigDict(extra="ignore")


class _OfEc2(Model):
    model_config = ConfigDict(extra="ignore", alias_generator=to_pascal)


class _Charge(_OfEc2):
    amount: _Amount
    frequency: Literal["Hourly"]


class Reservation(_OfEc2):
    reserved_instances_id: _Word = ""
    state: _State
    instance_type: _Word
    instance_count: int = Field(ge=0)
    scope: Literal["Region", "Availability Zone"] = "Region"
    availability_zone: _Word = ""
    product_description: str
    instance_tenancy: str = "default"
    end: datetime
    duration: int = Field(gt=0)
    fixed_price: _Amount
    usage_price: _Amount = 0
    recurring_charges: list[_Charge] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_its_zone(self) -> Self:
        if self.scope != "Region" and not self.availability_zone:
            raise ValueError("a zonal reservation needs its AvailabilityZone")
        return self

    @property
    def rate(self) -> float:
        """For an hour of one instance, with the upfront payment spread over the term."""
        recurring = sum(each.amount for each in self.recurring_charges)
        return self.fixed_price / (self.duration / 3600) + self.usage_price + recurring


class SavingsPlan(_OfPlans):
    savings_plan_id: _Word
    state: _State
    savings_plan_type: _PlanType
    commitment: _Amount
    region: _Word = ""
    ec2_instance_family: _Word = Field("", alias="ec2InstanceFamily")
    end: datetime

    @model_validator(mode="after")
    def _has_its_family(self) -> Self:
        if self.savings_plan_type == "EC2Instance" and not self.ec2_instance_family:
            raise ValueError("an EC2Instance plan needs its ec2InstanceFamily")
        return self


class _Property(_OfPlans):
    name: str
    value: str


class Rate(_OfPlans):
    rate: _Amount
    properties: list[_Property] = Field(default_factory=list)

    def get(self, name: str) -> str:
        return next((each.value for each in self.properties if each.name == name), "")


@dataclass
class Exports:
    reservations: list[Reservation] = field(default_factory=list)
    plans: list[SavingsPlan] = field(default_factory=list)
    rates: dict[str, list[Rate]] = field(default_factory=dict)
    """By the plan's ID."""
    problems: list[str] = field(default_factory=list)
    """Entries that could not be read. The others still count."""

    def read(self, path: str) -> None:
        name = display_name(path)
        text = read_text(path, limit=MAX_SIZE)
        try:
            documents = load_documents(text, name)
        except BursarError as error:
            raise BursarError(f"{error}; give what {_COMMANDS} prints with --output json") from error
        if not documents:
            raise BursarError(f"{name} is empty")
        for document in documents:
            self._read_document(document, name)
        match documents[-1]:
            case {"savingsPlans": _, "nextToken": str(token)} if token:
                self.problems.append(f"{name} has a nextToken, so it lacks some plans; append the next pages to it")

    def _read_document(self, document: Any, name: str) -> None:
        match document:
            case {"ReservedInstances": list(items)} | ([{"InstanceCount": _}, *_] as items):
                self.reservations += self._entries(Reservation, items, name)
            case {"savingsPlans": list(items)} | ([{"savingsPlanType": _}, *_] as items):
                self.plans += self._entries(SavingsPlan, items, name)
            case {"savingsPlanId": str(plan), "searchResults": list(items)}:
                self.rates.setdefault(plan, []).extend(self._entries(Rate, items, name))
            case []:
                pass
            case _:
                raise BursarError(f"{name} is not what {_COMMANDS} prints with --output json")

    def _entries(self, model: type[_EntryT], items: list[Any], name: str) -> Iterator[_EntryT]:
        for number, item in enumerate(items, 1):
            try:
                yield model.model_validate(_without_nulls(item))
            except ValidationError as error:
                first = error.errors()[0]
                cause = first["msg"].removeprefix("Value error, ")
                if first["loc"]:
                    given = "" if first["type"] == "missing" else f", not {quoted(first['input'])}"
                    cause = f"{'.'.join(map(str, first['loc']))}: {cause}{given}"
                self.problems.append(f"{name}, entry {number}: {cause}")


def _without_nulls(item: Any) -> Any:
    return {key: value for key, value in item.items() if value is not None} if isinstance(item, dict) else item
