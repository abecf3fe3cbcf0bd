import pytest

from bursar._analysis.snapshot.contents import Snapshot
from bursar._analysis.snapshot.packing import pack
from bursar._analysis.snapshot.state import build_state
from bursar._engine.profile import Profile
from tests.support import node, pod

CHEAP = node("cheap", price=1)
ON_DEAR = pod("p", cpu="1", nodeName="dear", owner="Job")
PINS = {
    "bare-pod": {},
    "protected-pod": {"owner": "Job", "annotations": {"karpenter.sh/do-not-disrupt": "true"}},
    "local-storage": {"owner": "Job", "volumes": [{"name": "v", "emptyDir": {}}]},
}
TAINT = {"key": "added-later", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("objects", "placements", "freed", "kept"),
    [
        pytest.param([node("dear", price=3), ON_DEAR], {"default/p": "cheap"}, ["dear"], 0, id="moves-to-cheaper"),
        pytest.param([node("dear", price=3, unschedulable=True), ON_DEAR], {}, ["cheap"], 0, id="cordoned-stays"),
        *(
            pytest.param([node("dear", price=3), pod(nodeName="dear", **pin)], {}, ["cheap"], 0, id=f"{name}-stays")
            for name, pin in PINS.items()
        ),
        pytest.param([node("dear"), ON_DEAR], {}, ["cheap"], 0, id="unpriced-stays"),
        pytest.param(
            [node("dear", price=3), ON_DEAR, pod("agent", cpu="3500m", nodeName="cheap", owner="DaemonSet")],
            {"default/p": "dear"},
            ["cheap"],
            0,
            id="daemons-keep-their-room",
        ),
        pytest.param(
            [node("dear", cpu="8", price=3, taints=[TAINT]), pod("p", cpu="8", nodeName="dear", owner="Job")],
            {},
            ["cheap"],
            1,
            id="pod-that-fits-nowhere-keeps-its-node",
        ),
    ],
)
def test_packing_frees_only_nodes_that_nothing_needs(objects, placements, freed, kept):
    snapshot = Snapshot(0)
    for each in (CHEAP, *objects):
        snapshot.put(each["kind"], each)
    cluster = build_state(snapshot).cluster
    before = dict(cluster.pods)
    packing = pack(cluster, Profile())
    assert (packing.placements, [each.name for each in packing.freed], packing.kept) == (placements, freed, kept)
    assert cluster.pods == before
