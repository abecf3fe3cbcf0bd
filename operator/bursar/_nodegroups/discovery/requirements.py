"""A NodePool's requirements, against labels of which some are not known."""

from collections.abc import Iterable, Mapping

from bursar._nodegroups.discovery.labels import CAPACITY_TYPE, SYNONYMS, is_of_type
from bursar._nodegroups.discovery.machine import SOME_VALUE
from bursar.framework import Json, Requirement

_PROVIDERS = ("karpenter.k8s.", "karpenter.azure.", "karpenter.kwok.", "eks.amazonaws.com/", "topology.", "node.k")
# bursar asks for no reserved capacity.
_NEVER_SET = "/capacity-reservation-"

Told = Mapping[str, str | None]
"""As `Machine.labels`."""


def read(raw: Json) -> Requirement:
    requirement = Requirement.parse(raw)
    return requirement._replace(key=SYNONYMS.get(requirement.key, requirement.key))


def is_the_providers(key: str) -> bool:
    """Whether the cloud provider sets it, so that a node cannot simply be given the value that a pool requires."""
    key = SYNONYMS.get(key, key)
    is_set_later = key == "accelerator" or key.startswith(("nvidia.com/", "amd.com/", "k8s.amazonaws.com/"))
    return key.startswith(_PROVIDERS) or key == CAPACITY_TYPE or (is_of_type(key) and not is_set_later)


def is_chosen(requirement: Requirement) -> bool:
    """Whether Karpenter gives a node one of the listed values, whatever its instance type."""
    return requirement.operator == "In" and bool(requirement.values) and not is_the_providers(requirement.key)


def cannot_tell(requirement: Requirement, labels: Told) -> bool:
    key = requirement.key
    if labels.get(key) == SOME_VALUE:
        return requirement.operator not in ("Exists", "DoesNotExist")
    return key not in labels and is_the_providers(key) and _NEVER_SET not in key


def why_not(requirements: Iterable[Requirement], labels: Told) -> str:
    """Empty if they surely meet all. A requirement that they are known to fail is the better reason."""
    untold = ""
    for each in requirements:
        if cannot_tell(each, labels):
            untold = untold or f"bursar cannot tell their label {each.key}"
        elif not _accepts(each, labels.get(each.key)):
            return f"the pool requires {each.key} {each.operator} {','.join(sorted(each.values))}".rstrip()
    return untold


def _accepts(requirement: Requirement, value: str | None) -> bool:
    if value is None and requirement.operator != "In" and not is_the_providers(requirement.key):
        return True  # Karpenter makes up a value that suits.
    if requirement.operator in ("Gte", "Lte"):  # Karpenter's own.
        return value in requirement.values or requirement._replace(operator=requirement.operator[:2]).accepts(value)
    return requirement.accepts(value)
