import ast
import itertools
from pathlib import Path
from random import Random

import pytest

from tests.chaos import checker
from tests.chaos.faults import Faults
from tests.chaos.run import plan, run
from tests.chaos.workload import ZONE, _pod_rule
from tests.support import node, pod

PORT = {"container": {"ports": [{"hostPort": 80}]}}
APART = _pod_rule("podAntiAffinity", "x", ZONE)
X = {"labels": {"app": "x"}}
PAIR = {"labels": {checker.GANG_LABEL: "g"}, "annotations": {checker.GANG_SIZE: "2"}}
ELSEWHERE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["z"]}]}]}


def test_a_short_storm_breaks_no_rule():
    faults = ["gone_410", "land_binds_late", "terminate_leader", "remake_node", "fail_500", "silence_watches"]
    result = run(seed=1, pods=360, faults=faults, nodes=10)
    assert result.violations == []
    assert min(result.counts[what] for what in ("binds", "affinity binds", "device binds")) > 0


def test_the_checker_catches_a_bug_put_in_on_purpose():
    result = run(seed=1, pods=200, faults=["silence_watches"], nodes=5, bug="release-on-bind", patience=0)
    assert any("overfilled" in violation for violation in result.violations)


def test_the_checker_catches_a_device_that_is_given_out_twice():
    result = run(seed=1, pods=200, faults=["gone_410"], nodes=10, bug="forget-devices", patience=0)
    assert any("given out twice" in violation for violation in result.violations)


def test_the_full_run_has_every_kind_of_fault():
    assert set(plan(100, Random(1))) == set(Faults.names())


def test_the_checker_imports_only_the_standard_library():
    imports = [each for each in ast.walk(ast.parse(Path(checker.__file__).read_text())) if hasattr(each, "names")]
    assert {getattr(each, "module", each.names[0].name) for each in imports} == {"re", "collections", "fractions"}


def history(*steps):
    """Each step is a pod, and the node that it is then bound to, if any."""
    nodes = [node(name, cpu=1, labels={ZONE: "z"}) for name in "ab"]
    events = [("ADDED", body) for body in (*nodes, node("t", cpu=1, taints=[{"key": "k", "effect": "NoSchedule"}]))]
    for body, name in steps:
        events.append(("ADDED", body))
        if name:
            events.append(("MODIFIED", body | {"spec": body["spec"] | {"nodeName": name}}))
    versions = itertools.count(1)
    return checker.replay(
        {"type": kind, "object": body | {"metadata": body["metadata"] | {"resourceVersion": next(versions)}}}
        for kind, body in events
    )


def preempted():
    return pod(nodeName="a") | {"status": {"conditions": [{"reason": "PreemptionByScheduler"}]}}


@pytest.mark.parametrize(
    ("said", "steps"),
    {
        "overfilled cpu": [(pod(cpu="600m"), "a"), (pod(cpu="401m"), "a")],
        "node selector": [(pod(nodeSelector={ZONE: "y"}), "a")],
        "node affinity": [
            (pod(affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ELSEWHERE}}), "a")
        ],
        "taint": [(pod(), "t")],
        "host port": [(pod(**PORT), "a"), (pod(**PORT), "a")],
        "pod affinity": [(pod(**_pod_rule("podAffinity", "x", ZONE)), "a")],
        "pod anti-affinity": [(pod(**X), "a"), (pod(**APART), "b")],
        "another pod's anti-affinity": [(pod(**APART), "a"), (pod(**X), "b")],
        "before its gang was whole": [(pod(**PAIR), "a")],
        "no pod of higher priority": [(preempted(), None)],
        "is pending, and fits on b": [(pod(cpu=1), "a"), (pod(cpu=1), None)],
        "the gang g is pending": [(pod(cpu=1, **PAIR), None), (pod(cpu=1, **PAIR), None)],
        "1 of 2 members": [(pod(cpu=1), "a"), (pod(cpu=1, **PAIR), None), (pod(cpu=1, **PAIR), "b")],
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_checker_knows_each_rule(said, steps):
    world = history(*steps)
    [found] = world.violations + world.unfinished()
    assert said in found


def test_the_checker_accepts_an_exact_fit_and_a_gang_that_cannot_start():
    world = history((pod(cpu="600m"), "a"), (pod(cpu="400m"), "a"), *[(pod(cpu=1, **PAIR), None) for _ in "12"])
    assert world.violations + world.unfinished() == []
