"""The base of every model, and the field types that they share."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)"


class Model(BaseModel):
    """Frozen, spelled in camelCase, and refusing keys that it does not know."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def seconds(duration: str) -> float:
    """The length of a duration as Kubernetes spells it, such as `90s` or `1h30m`."""
    if duration != "0" and (len(duration) > 64 or not re.fullmatch(f"(?:{_PART})+", duration)):
        raise ValueError(f"{duration[:64]!r} is not a duration; write it like 30s, 5m or 1h30m")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_PART, duration))


def _checked_duration(duration: str) -> str:
    seconds(duration)
    return duration


Duration = Annotated[str, AfterValidator(_checked_duration)]
