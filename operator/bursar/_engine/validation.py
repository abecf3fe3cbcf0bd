"""Turning a mistake in a policy into a message that names the field and the likely intent."""

import difflib
import typing
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from bursar._errors import BursarError

M = TypeVar("M", bound=BaseModel)

_MOST_PROBLEMS = 5


class PolicyError(BursarError):
    pass


def suggestion(wrong: str, known: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(wrong.lower(), by_lower, n=1, cutoff=0.5):
        return f'did you mean "{by_lower[nearest[0]]}"?'
    return f"choose from {', '.join(sorted(by_lower.values()))}" if by_lower else "none is taken here"


def validated(model: type[M], raw: Any, path: str) -> M:
    try:
        return model.model_validate(raw, by_alias=True, by_name=False)
    except ValidationError as error:
        problems = [_describe(model, path, problem) for problem in error.errors()[:_MOST_PROBLEMS]]
        raise PolicyError("; ".join(problems)) from error


def _describe(model: type[BaseModel], path: str, problem: Any) -> str:
    location = problem["loc"]
    field = path + "".join(f"[{part}]" if isinstance(part, int) else f".{str(part)[:100]}" for part in location)
    if problem["type"] == "extra_forbidden":
        return f"{field}: unknown field; {suggestion(str(location[-1])[:100], _fields_at(model, location[:-1]))}"
    if problem["type"] == "literal_error":
        allowed = problem["ctx"]["expected"].split("'")[1::2]
        given = str(problem["input"])[:100]
        return f'{field}: "{given}" is not allowed; {suggestion(given, allowed)}'
    return f"{field}: {problem['msg'].removeprefix('Value error, ').replace('valid tuple', 'list')}"


def _fields_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        field = next((f for name, f in model.model_fields.items() if part in (name, f.alias)), None)
        model = (field and model_within(field.annotation)) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def model_within(annotation: Any) -> type[BaseModel] | None:
    """The model in an annotation such as `tuple[Model, ...] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_within, typing.get_args(annotation))), None)
