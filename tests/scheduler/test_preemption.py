"""Preemption, under bursar and under the real kube-scheduler."""

import random

import pytest

from tests.support import consistently, eventually, node, pod, policy, priority_class
from tests.support.kube import ApiError, condition

HOSTNAME = "kubernetes.io/hostname"
PORT = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}


def pod_term(kind, app):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def random_case(seed):
    rng = random.Random(seed)
    running = [
        (f"n{n}", rng.choice([1, 2, 3, 9]), rng.choice([1, 1, 2]), rng.choice("abc"), {})
        for n in range(3)
        for _ in range(2)
    ]
    running += [(f"n{n}", 1, 4 - sum(cpu for at, _, cpu, *_ in running if at == f"n{n}"), "c", {}) for n in range(3)]
    return (
        running,
        {"a": rng.randint(0, 1)},
        {"cpu": rng.randint(1, 3), **rng.choice([{}, pod_term("podAntiAffinity", "b")])},
    )


# Each node has 4 CPUs. A running pod is (node, priority, CPUs, app, more spec); the later in the list, the younger.
CASES = {
    "lowest priority goes": ([("n0", 2, 4, "a", {}), ("n1", 1, 4, "a", {})], {}, {"cpu": 1}),
    "fewest victims": ([("n0", 1, 2, "a", {}), ("n0", 1, 2, "a", {}), ("n1", 1, 4, "a", {})], {}, {"cpu": 3}),
    "youngest goes": ([("n0", 1, 4, "a", {}), ("n1", 1, 4, "a", {})], {}, {"cpu": 1}),
    "others are reprieved": ([("n0", 3, 1, "a", {}), ("n0", 2, 2, "a", {}), ("n0", 1, 1, "a", {})], {}, {"cpu": 2}),
    "budget steers away": ([("n0", 1, 4, "a", {}), ("n1", 2, 4, "b", {})], {"a": 0}, {"cpu": 1}),
    "budget yields at last": ([("n0", 1, 4, "a", {})], {"a": 0}, {"cpu": 1}),
    "host port": ([("n0", 2, 1, "a", PORT), ("n0", 1, 1, "a", {})], {}, {"cpu": 1, **PORT}),
    "their anti-affinity": ([("n0", 1, 1, "a", pod_term("podAntiAffinity", "new"))], {}, {"cpu": 1}),
    "affinity to the only victim": ([("n0", 1, 4, "a", {})], {}, {"cpu": 1, **pod_term("podAffinity", "a")}),
    "equal priority is safe": ([("n0", 5, 4, "a", {})], {}, {"cpu": 1}),
    "larger than any node": ([("n0", 1, 4, "a", {})], {}, {"cpu": 5}),
    "never": ([("n0", 1, 4, "a", {})], {}, {"cpu": 1, "priorityClassName": "polite"}),
    **{f"random {seed}": random_case(seed) for seed in range(12)},
}


@pytest.fixture
def priorities(kube):
    kube.create(*(priority_class(f"p{value}", value) for value in (1, 2, 3, 5, 9)))
    kube.create(priority_class("polite", 5) | {"preemptionPolicy": "Never"})


def set_up(kube, prefix, scheduler, running, budgets, wanted):
    """One case on nodes of its own."""
    names = {at for at, *_ in running}
    kube.create(*(node(f"{prefix}-{at}", labels={"case": prefix, HOSTNAME: f"{prefix}-{at}"}) for at in names))
    for i, (at, priority, cpu, app, more) in enumerate(running):
        spec = {"nodeName": f"{prefix}-{at}", "priorityClassName": f"p{priority}", **more}
        kube.create(pod(f"{prefix}-{i}", cpu=str(cpu), labels={"app": app, "case": prefix}, **spec))
        kube.patch(
            "pods", f"{prefix}-{i}", {"status": {"startTime": f"2025-01-01T00:00:{i:02}Z"}}, subresource="status"
        )
    for app, allowed in budgets.items():
        spec = {"maxUnavailable": allowed, "selector": {"matchLabels": {"app": app, "case": prefix}}}
        metadata = {"name": prefix, "namespace": "default"}
        kube.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
        kube.patch("poddisruptionbudgets", prefix, {"status": {"disruptionsAllowed": allowed}}, subresource="status")
    spec = {"priorityClassName": "p5", **wanted, "cpu": str(wanted["cpu"])}
    kube.create(pod(prefix, labels={"app": "new"}, schedulerName=scheduler, nodeSelector={"case": prefix}, **spec))


def outcome(pods, prefix):
    mine = {name.removeprefix(prefix): each for name, each in pods.items() if f"{name}-".startswith(f"{prefix}-")}
    preemptor = mine[""]
    assert preemptor["spec"].get("nodeName") or condition(preemptor, "PodScheduled")
    nominated = preemptor["status"].get("nominatedNodeName", "").removeprefix(prefix)
    victims = sorted(name for name, each in mine.items() if each["metadata"].get("deletionTimestamp"))
    assert bool(nominated) == bool(victims)
    why_not = "" if victims else condition(preemptor, "PodScheduled").get("message", "").partition("preemption: ")[2]
    return nominated, victims, why_not


@pytest.mark.recent
def test_victims_are_those_of_kube_scheduler(kube, priorities, start_operator, start_scheduler):
    for number, case in enumerate(CASES.values()):
        set_up(kube, f"ours{number}", "bursar", *case)
        set_up(kube, f"theirs{number}", "default-scheduler", *case)
    start_operator(), start_scheduler()

    def agree():
        pods = {each["metadata"]["name"]: each for each in kube.list("pods", "default")}
        ours, theirs = (
            {name: outcome(pods, f"{side}{n}") for n, name in enumerate(CASES)} for side in ("ours", "theirs")
        )
        assert ours == theirs
        return ours

    outcomes = eventually(agree)
    consistently(agree)
    assert outcomes["others are reprieved"][1] == ["-1"]
    assert sum(bool(victims) for _, victims, _ in outcomes.values()) >= 18


def test_nominated_room_is_kept_until_the_victim_has_left(kube, priorities, start_operator):
    kube.create(node("dear", price=2), node("inexpensive", price=1))
    for at in ("dear", "inexpensive"):
        kube.create(pod(f"on-{at}", cpu="3", nodeName=at, priorityClassName="p1"))
    kube.create(pod("urgent", cpu="4", priorityClassName="p5"))
    start_operator()

    [event] = eventually(lambda: kube.events("on-inexpensive", "Preempted"))
    urgent = kube.get("pods", "urgent")
    assert event["message"] == f"Preempted by pod {urgent['metadata']['uid']} on node inexpensive"
    assert urgent["status"]["nominatedNodeName"] == "inexpensive"
    assert condition(kube.get("pods", "on-inexpensive"), "DisruptionTarget")["reason"] == "PreemptionByScheduler"

    kube.create(pod("small", cpu="1", nodeSelector={HOSTNAME: "inexpensive"}))
    assert "Insufficient cpu" in kube.wait_unschedulable("small")
    kube.delete("pods", "on-inexpensive", grace=0)
    assert kube.wait_bound("urgent") == "inexpensive"
    assert not kube.node_of("small")
    assert not kube.get("pods", "on-dear")["metadata"].get("deletionTimestamp")


@pytest.mark.parametrize("cause", ["node deleted", "outranked"])
def test_stale_nomination_is_cleared(kube, priorities, start_operator, cause):
    kube.create(node("n"), pod("low", cpu="4", nodeName="n", priorityClassName="p1"))
    kube.create(pod("urgent", cpu="4", priorityClassName="p5"))
    start_operator()
    eventually(lambda: kube.events("low", "Preempted"))
    if cause == "outranked":
        kube.create(pod("more-urgent", cpu="4", priorityClassName="p9"))
    else:
        kube.delete("nodes", "n")
    eventually(lambda: "nominatedNodeName" not in kube.get("pods", "urgent")["status"], timeout=20)


def test_pod_that_is_only_reserved_loses_its_room_but_lives(kube, priorities, operator):
    kube.create(node("node9"), policy("slow", permits=[{"name": "NodeNumber"}]))
    kube.wait_policy("slow")
    kube.create(pod("held", cpu="4", schedulerName="slow"), pod("witness", cpu="1"))
    kube.wait_unschedulable("witness")
    kube.create(pod("urgent", cpu="4", priorityClassName="p5"))
    assert kube.wait_bound("urgent") == "node9"
    assert not kube.get("pods", "held")["metadata"].get("deletionTimestamp")


@pytest.mark.recent
def test_refused_eviction_is_reported_once_and_tried_again(kube, priorities, operator):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "keep"}}
    rules = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "kept"}]}
    binding = {"policyName": "keep", "validationActions": ["Deny"]}
    kube.create(node("n"), pod("low", cpu="4", nodeName="n", terminationGracePeriodSeconds=0))
    kube.create(common | {"kind": "ValidatingAdmissionPolicy", "spec": rules})
    kube.create(common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})

    def protected():
        try:
            kube.request("DELETE", "/api/v1/namespaces/default/pods/low", {"dryRun": ["All"]})
        except ApiError:
            return True

    eventually(protected)
    kube.create(pod("urgent", cpu="4", priorityClassName="p5"))
    eventually(lambda: "preemption failed" in condition(kube.get("pods", "urgent"), "PodScheduled").get("message", ""))
    consistently(lambda: len(kube.events("urgent", "FailedScheduling")) <= 2, duration=3.5)
    kube.delete("validatingadmissionpolicybindings", "keep")
    assert kube.wait_bound("urgent") == "n"
