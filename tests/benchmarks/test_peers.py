"""The benchmark against the real autoscalers: its workload is the stated one, and each of its checks can fail."""

import json
from collections import Counter
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from benchmarks.peers.__main__ import main
from benchmarks.peers.instances import TYPES, Size, bound
from benchmarks.peers.measure import measure
from benchmarks.peers.mirror import Mirror
from benchmarks.peers.objects import NAMESPACE, RELEASE
from benchmarks.peers.options import AUTOSCALERS, BURSAR, STOCK, Options
from benchmarks.peers.recorder import Recorder
from benchmarks.peers.side import Side, VoidError
from benchmarks.peers.workload import PHASES, Workload, generate
from tests.nodegroups.clusters import TYPE, ZONE
from tests.support import node, replica

WEB = Workload("web", "Deployment", Size(500, 1024), 1)


def machine(name):
    """`a1` is an on-demand node in the zone a, and `a1-spot` a spot one."""
    capacity_type = "spot" if name.endswith("spot") else "on-demand"
    return node(name, labels={TYPE: "m6i.large", ZONE: name[0], "karpenter.sh/capacity-type": capacity_type})


def web(at="a1", release=1, **fields):
    return replica("web", at, namespace=NAMESPACE, annotations={RELEASE: str(release)}, **fields)


def evicted(pod):
    conditions = [*pod["status"]["conditions"], {"type": "DisruptionTarget", "status": "True"}]
    meta = pod["metadata"] | {"deletionTimestamp": "2025-01-01T00:00:00Z"}
    return pod | {"metadata": meta, "status": pod["status"] | {"conditions": conditions}}


def recorded(*changes):
    mirror = Mirror()
    recorder = Recorder(mirror, BURSAR)
    recorder.wanted["web"] = WEB
    for body in changes:
        mirror.update(body)
    return recorder


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_workload_rises_rolls_out_and_falls(seed):
    phases = generate(seed)
    assert phases == generate(seed) != generate(seed + 1)
    wanted, pods, releases = {}, {}, {}
    for name, steps in phases.items():
        wanted |= {each.name: each for step in steps for each in step}
        pods[name] = sum(each.replicas for each in wanted.values())
        releases[name] = sum(each.release == 2 for each in wanted.values())
    assert pods["trough"] < 0.75 * pods["create"] < 0.5 * pods["peak"]
    assert releases == {"create": 0, "peak": 0, "rollouts": 8, "trough": 8}
    assert Counter(each.kind for each in wanted.values()) == {"Deployment": 40, "StatefulSet": 3, "Job": 7}
    assert sum(each.kind == "Deployment" and each.replicas == 1 for each in wanted.values()) == 13
    assert [each.name for each in wanted.values() if each.kind == "Job" and each.replicas] == ["job-trough-0"]
    assert {each.spread for each in wanted.values()} == {None, "ScheduleAnyway", "DoNotSchedule"}
    assert {each.budget for each in wanted.values()} == {None, 1, "25%"}


@pytest.mark.parametrize(
    ("name", "allocatable", "price"),
    [
        ("c6i.large", Size(1930, 3114), 0.085),
        ("m6a.2xlarge", Size(7910, 29317), 0.3456),
        ("r6i.16xlarge", Size(63770, 476504), 4.032),
    ],
)
def test_types_are_as_on_eks(name, allocatable, price):
    assert (TYPES[name].allocatable, TYPES[name].on_demand) == (allocatable, price)


def test_the_bound_buys_the_cheapest_fractions():
    half_of_the_largest = Size((63770 - 150) // 2, 1)
    assert bound(half_of_the_largest, Size(150, 264), spot=False) == pytest.approx(2.72 / 2)
    assert bound(half_of_the_largest, Size(150, 264), spot=True) == pytest.approx(0.4 * 2.72 / 2)


@pytest.mark.parametrize(
    ("fields", "nodes", "broken", "one_zone"),
    [
        ({}, "a1", [], False),
        ({}, "a1 b1-spot c1-spot", [], False),
        ({}, "a1-spot", ["over two thirds on spot"], False),
        ({}, "a1 a1-spot b1-spot c1-spot", ["over two thirds on spot"], False),
        ({"kind": "StatefulSet"}, "a1 b1 c1-spot", ["a StatefulSet on spot"], False),
        ({}, "a1 a1", ["on one node", "too few zones"], True),
        ({}, "a1 a2", ["too few zones"], True),
        ({}, "a1 a2 b1", ["too few zones"], False),
        ({"kind": "Job"}, "a1-spot a1-spot", [], False),
        ({"kind": "Job", "protected": True}, "a1 a1-spot", ["do-not-disrupt on spot"], False),
    ],
)
def test_each_rule_of_availability(fields, nodes, broken, one_zone):
    mirror = Mirror()
    for name in nodes.split():
        mirror.update(machine(name))
        mirror.update(web(name))
    found = measure(mirror, {"web": replace(WEB, **fields)}, spot=True)
    assert found["broken_rules"] == [f"web: {rule}" for rule in broken]
    assert found["one_zone"] == (["web"] if one_zone else [])


def test_the_bill_has_empty_nodes_and_no_removed_ones():
    mirror = Mirror()
    for name in ("a1", "b1-spot", "c1"):
        mirror.update(machine(name))
    mirror.update(machine("c1"), gone=True)
    assert measure(mirror, {"web": WEB}, spot=True)["bill"] == pytest.approx(0.096 * 1.4)


def test_an_eviction_is_an_outage_unless_the_replacement_is_ready_first():
    def counts(*changes):
        happened = Counter(each["what"] for each in recorded(*changes).timeline)
        return happened["eviction"], happened["outage"]

    old = web()
    assert counts(old, web(at=""), evicted(old), evicted(old)) == (1, 1)
    assert counts(old, web("b1"), evicted(old)) == (1, 0)


def detached():
    pod = web()
    pod["metadata"]["ownerReferences"][0]["controller"] = False
    return pod


@pytest.mark.parametrize(
    ("pods", "serving", "settled"),
    [
        pytest.param([web()], True, True, id="as wanted"),
        pytest.param([web(at="")], False, False, id="pending"),
        pytest.param([web(release=0)], False, False, id="an old release"),
        pytest.param([detached(), web()], True, False, id="during a move"),
        pytest.param([detached()], True, False, id="outside its ReplicaSet"),
    ],
)
def test_a_phase_settles_only_with_exactly_the_wanted_pods(pods, serving, settled):
    recorder = recorded(*pods)
    assert (recorder.is_serving(), not recorder.unsettled()) == (serving, settled)


def test_a_misrouted_pod_or_a_dead_program_voids_a_run():
    programs = SimpleNamespace(etcd=SimpleNamespace(returncode=None), api_server=SimpleNamespace(returncode=None))
    side = Side(SimpleNamespace(control_plane=programs), Options("karpenter", False, 1, BURSAR, 40, 30, 300))
    side.mirror.update(web())
    side.check()
    side.mirror.update(web(schedulerName="default-scheduler"))
    with pytest.raises(VoidError, match="not routed to bursar"):
        side.check()
    programs.etcd.returncode = 1
    with pytest.raises(VoidError, match="etcd exited with 1"):
        side.check()


@pytest.mark.parametrize(
    ("run", "fault", "line"),
    [
        (None, {}, "| cluster-autoscaler: a bill at least 16% lower | 20.0% | met |"),
        ("karpenter.bursar.2", {"bill": 13}, "| karpenter: a bill at least 4% lower | 3.3% | **missed** |"),
        ("karpenter.bursar.2", {"bill": 10}, "every seed | 20.0%, 0.0%, 20.0% | **missed** |"),
        ("karpenter.bursar.2", {"outages": ["web"]}, "no outage | 4 found, such as seed 2, web (create)"),
        ("karpenter.bursar.3", {"one_zone": ["web"]}, "karpenter: no service in one zone | 4 found"),
        ("cluster-autoscaler.bursar.1", {"bill": 9.5}, "16% lower | 15.0% | **missed** |"),
        ("cluster-autoscaler.bursar.1", {"one_zone": ["web"]}, "cluster-autoscaler: no service in one zone | 4 found"),
        ("karpenter-spot.bursar.1", {"broken_rules": ["web: on one node"]}, "Availability holds | 4 found"),
        (
            "karpenter.kube-scheduler.1",
            {"unsettled": ["web"]},
            "| karpenter: all targets | 2 of 3 seeds | not judged |",
        ),
    ],
)
def test_the_table_judges_each_target(tmp_path, run, fault, line):
    fleets = [(autoscaler, False, seed) for autoscaler in AUTOSCALERS for seed in (1, 2, 3)] + [("karpenter", True, 1)]
    for fleet in fleets:
        for scheduler, bill in {STOCK: 10, BURSAR: 8}.items():
            options = Options(*fleet, scheduler, 40, 30, 300)
            phase = {"bill": bill, "bound": 7, "evictions": 5, "outages": [], "one_zone": [], "broken_rules": []}
            phase |= fault if options.name == run else {}
            results = {
                "options": asdict(options),
                "void": phase.get("unsettled", []),
                "phases": dict.fromkeys(PHASES, phase),
                "versions": {},
                "seconds": 1,
                "cpu_seconds": {},
            }
            (tmp_path / options.name).mkdir()
            (tmp_path / options.name / "results.json").write_text(json.dumps(results))
    result = CliRunner().invoke(main, ["--table", "--out", str(tmp_path)])
    assert line in result.stderr
    assert "| Karpenter, spot allowed | 1 | 8.00 / 10.00 | 20.0% | 20 / 20 | 0 / 0 | 0 / 0 |" in result.stdout
    assert result.exit_code == (1 if fault else 0)
