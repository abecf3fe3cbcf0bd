"""bursar against the real kube-scheduler, and proof that the comparison can fail."""

from pathlib import Path

import pytest
import yaml

from bursar._engine.profile import STANDARD_FILTERS
from bursar._engine.registry import all_plugins
from tests.conformance.compare import POLICY, differences
from tests.conformance.oracle import Oracle
from tests.conformance.shrink import shrink
from tests.conformance.worlds import generate
from tests.support import node, pod

pytestmark = pytest.mark.recent

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.yaml"))
# kube-scheduler never queues a pod that names its node, and 1.34 has no declared features.
COMPARED_FILTERS = [name for name in STANDARD_FILTERS if name not in ("NodeDeclaredFeatures", "NodeName")]


@pytest.fixture
def oracle(control_plane):
    with Oracle(control_plane) as asked:
        yield asked


@pytest.fixture(scope="module")
def records(control_plane):
    with Oracle(control_plane) as asked:
        return [asked.ask(generate(seed, cases=60)) for seed in range(1, 11)]


def is_caught(records, what):
    return any(found.what == what for record in records for found in differences(record))


def test_bursar_agrees_with_kube_scheduler_on_random_cases(records):
    assert sum(len(record.answers) for record in records) == 600
    assert [str(found) for record in records for found in differences(record)] == []


def test_the_cases_cover_every_strategy_of_node_resources_fit(records):
    strategies = {record.args.get("NodeResourcesFit", {}).get("scoringStrategy", {}).get("type") for record in records}
    assert strategies == {None, "LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"}


@pytest.mark.parametrize("name", COMPARED_FILTERS)
def test_a_filter_that_passes_everything_is_caught(records, monkeypatch, name):
    monkeypatch.setattr(all_plugins()[name], "filter", lambda *_: None)
    assert is_caught(records, "feasible nodes")


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("NodeAffinity", "satisfy plugin(s)"),
        ("NodeResourcesFit", "Too many pods"),
        ("NodeResourcesFit", "example.com/gpu"),
        ("VolumeRestrictions", "no available disk"),
        ("VolumeRestrictions", "ReadWriteOncePod"),
        ("VolumeBinding", "node affinity"),
        ("VolumeBinding", "available persistent volumes"),
        ("VolumeBinding", "free storage"),
        ("PodTopologySpread", "missing required label"),
        ("DynamicResources", "cannot allocate"),
        ("DynamicResources", "not available on the node"),
        ("InterPodAffinity", "pod affinity"),
        ("InterPodAffinity", "match pod anti-affinity"),
        ("InterPodAffinity", "existing pods"),
    ],
)
def test_a_filter_that_forgets_one_rule_is_caught(records, monkeypatch, name, rule):
    plugin = all_plugins()[name]
    whole = plugin.filter
    monkeypatch.setattr(plugin, "filter", lambda *given: [r for r in whole(*given) or () if rule not in r.reason])
    assert is_caught(records, "feasible nodes")


@pytest.mark.parametrize("name", ["VolumeBinding", "DynamicResources"])
def test_forgetting_what_reserved_pods_hold_is_caught(records, monkeypatch, name):
    monkeypatch.setattr(all_plugins()[name], "reserve", lambda *_: None)
    assert is_caught(records, "feasible nodes")


def test_forgetting_the_room_of_nominated_pods_is_caught(records, monkeypatch):
    monkeypatch.setattr("bursar._cluster.nominees.outranked", lambda pod, cluster, name: cluster.nominated[name])
    assert is_caught(records, "feasible nodes")


@pytest.mark.parametrize("name", [entry["name"] for entry in POLICY["scores"]])
def test_a_score_with_no_opinion_is_caught(records, monkeypatch, name):
    monkeypatch.setattr(all_plugins()[name], "score", lambda *_: None)
    assert is_caught(records, f"{name} score")


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_a_difference_once_found_stays_fixed(oracle, path):
    record = oracle.ask(yaml.safe_load(path.read_text()))
    assert record.answers
    assert [str(found) for found in differences(record)] == []


def test_a_difference_is_shrunk_to_its_cause(oracle, monkeypatch):
    monkeypatch.setattr(all_plugins()["NodeUnschedulable"], "filter", lambda *_: None)
    case = pod("case", schedulerName="default-scheduler", tolerations=[{"key": "other", "operator": "Exists"}])
    world = {"args": {}, "objects": [node("open"), node("cordoned", unschedulable=True), case]}

    small = shrink(oracle, world, next(differences(oracle.ask(world))))

    assert [raw["metadata"]["name"] for raw in small["objects"]] == ["cordoned", "case"]
    assert small["objects"][0]["spec"] == {"unschedulable": True}
    assert "tolerations" not in small["objects"][1]["spec"]
