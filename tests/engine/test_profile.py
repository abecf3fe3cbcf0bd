"""A policy that cannot be run is refused with the field and the likely intent."""

import pytest

from bursar._engine.policies import resolve
from bursar._engine.profile import DEFAULT_SCORES, STANDARD_FILTERS, Profile
from bursar._engine.reference import reference
from bursar._engine.validation import PolicyError
from tests.support import ROOT, policy


def fit(**args):
    return {"scores": [{"name": "NodeResourcesFit", "args": args}]}


MISTAKES = {
    "misspelled plugin": (
        {"scores": [{"name": "cheapestnode"}]},
        'spec.scores[0].name: "cheapestnode"',
        '"CheapestNode"?',
    ),
    "plugin in the wrong chain": (
        {"filters": [{"name": "CheapestNode"}]},
        "spec.filters[0].name",
        "not a filter plugin",
    ),
    "listed twice": ({"scores": [{"name": "NodeNumber"}] * 2}, "spec.scores[1].name", "listed twice"),
    "misspelled arg": (fit(scoringStrategy={"typ": "x"}), "args.scoringStrategy.typ", 'did you mean "type"?'),
    "misspelled value": (fit(scoringStrategy={"type": "MostAlocated"}), "scoringStrategy.type", '"MostAllocated"?'),
    "curve missing": (fit(scoringStrategy={"type": "RequestedToCapacityRatio"}), "args.scoringStrategy", "shape"),
    "arg of a plugin with none": ({"scores": [{"name": "CheapestNode", "args": {"a": 1}}]}, "args.a", "unknown field"),
    "negative weight": ({"scores": [{"name": "CheapestNode", "weight": -1}]}, "spec.scores[0].weight", "or equal to 0"),
    "misspelled field": ({"score": []}, "spec.score", 'did you mean "scores"?'),
    "not a duration": ({"filterDeadline": "5 minutes"}, "spec.filterDeadline", "like 30s"),
    "too many plugins": ({"filters": [{"name": "NodePorts"}] * 65}, "spec.filters", "at most 64"),
}


@pytest.mark.parametrize(("spec", "field", "hint"), MISTAKES.values(), ids=MISTAKES)
def test_mistake_is_named(spec, field, hint):
    with pytest.raises(PolicyError) as refused:
        Profile(spec)
    assert field in str(refused.value)
    assert hint in str(refused.value)


def test_default_runs_every_standard_filter_and_default_score():
    assert tuple(plugin.name for plugin in Profile().filters) == STANDARD_FILTERS
    assert [plugin.name for plugin, _ in Profile().scores] == [entry["name"] for entry in DEFAULT_SCORES]


def test_only_one_policy_owns_pricing():
    applied, errors = resolve([policy(name, pricing={"sources": [{"rates": {"cpu": 1}}]}) for name in "ab"], {})
    assert list(applied) == ["a"]
    assert errors == {"b": 'spec.pricing: the policy "a" already sets it, and only one may'}


def test_oversized_spec_is_refused():
    _, errors = resolve([policy("a", **fit(ignoredResources=["x" * 300_000]))], {})
    assert errors == {"a": "spec: larger than the limit of 256 KiB"}


def test_reference_page_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference(), "run `make generate`"


def test_two_policies_can_swap_scheduler_names():
    a, b = policy("a"), policy("b")
    before, _ = resolve([a, b], {})
    applied, errors = resolve([a | {"spec": {"schedulerName": "b"}}, b | {"spec": {"schedulerName": "a"}}], before)
    assert ({name: each.profile.scheduler_name for name, each in applied.items()}, errors) == ({"a": "b", "b": "a"}, {})
