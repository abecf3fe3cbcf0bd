"""Gangs, through the operator."""

import itertools

import pytest
import yaml

from tests.support import ROOT, consistently, eventually, node, pod, policy, priority_class
from tests.support.objects import definition

POD_GROUP_CRD = definition("scheduling.x-k8s.io", "v1alpha1", "PodGroup", "podgroups", scope="Namespaced")


def member(name, size=None, cpu=4, **spec):
    annotations = {"bursar.dev/gang-size": str(size)} if size else {}
    labels = {"scheduling.x-k8s.io/pod-group": name.split("-")[0]}
    return pod(name, cpu=cpu, labels=labels, annotations=annotations, **spec)


def gang(name, size, **spec):
    return [member(f"{name}-{number}", size, **spec) for number in range(size)]


def pod_group(name, **spec):
    meta = {"name": name, "namespace": "default"}
    return {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": meta, "spec": spec}


def nodes(count):
    return [node(f"n{number}") for number in range(count)]


def bound(kube, prefix):
    return sorted(name for name, at in kube.placements().items() if at and name.startswith(prefix))


def nominated(kube):
    return [each["metadata"]["name"] for each in kube.list("pods") if each["status"].get("nominatedNodeName")]


def test_a_gang_that_cannot_fit_holds_nothing_and_goes_in_whole_once_it_can(kube, operator):
    kube.create(*nodes(2), *gang("job", 3))
    for number in range(3):
        eventually(lambda n=number: "Insufficient cpu" in kube.wait_unschedulable(f"job-{n}"))
    for name in ("other-0", "other-1"):
        kube.create(pod(name, cpu=4))
        kube.wait_bound(name)
    assert not bound(kube, "job")
    assert not nominated(kube)
    for name in ("other-0", "other-1"):
        kube.delete("pods", name, grace=0)
    kube.create(node("n2"))
    eventually(lambda: len(bound(kube, "job")) == 3)

    home = kube.node_of("job-1")
    kube.delete("pods", "job-1", grace=0)
    kube.create(member("job-new", 3))
    assert kube.wait_bound("job-new") == home


def test_a_pod_group_says_how_many_are_needed(kube, start_operator):
    kube.create(POD_GROUP_CRD, *nodes(2), member("job-0", cpu=2), member("job-1", cpu=2))
    start_operator()
    assert "PodGroup default/job does not exist" in kube.wait_unschedulable("job-0")
    kube.create(pod_group("job", minMember=3))
    eventually(lambda: "needs 3 members" in kube.wait_unschedulable("job-1"))
    assert not bound(kube, "job")
    kube.create(member("job-2", cpu=2), member("job-3", cpu=5))
    eventually(lambda: bound(kube, "job") == ["job-0", "job-1", "job-2"])
    assert "Insufficient cpu" in kube.wait_unschedulable("job-3")

    kube.create(pod_group("spark", minMember=1, minResources={"cpu": "5"}), member("spark-driver", cpu=1))
    eventually(lambda: "minResources" in kube.wait_unschedulable("spark-driver"))
    kube.create(node("n2"))
    kube.wait_bound("spark-driver")


def test_two_gangs_that_each_fit_alone_take_turns(kube, start_operator):
    kube.create(*nodes(4), *itertools.chain(*zip(gang("a", 3), gang("b", 3), strict=True)))
    start_operator()
    eventually(lambda: bound(kube, "") == ["a-0", "a-1", "a-2"])
    kube.wait_unschedulable("b-2")
    for name in bound(kube, "a"):
        kube.delete("pods", name, grace=0)
    eventually(lambda: bound(kube, "") == ["b-0", "b-1", "b-2"])


@pytest.mark.parametrize("done", [1, 2])
def test_a_half_bound_gang_is_finished_before_other_pods_take_its_room(kube, start_operator, done):
    kube.create(*nodes(3), pod("older", cpu=4), *gang("job", 3))
    for number in range(done):
        kube.bind(f"job-{number}", f"n{number}")
    start_operator()
    eventually(lambda: bound(kube, "") == ["job-0", "job-1", "job-2"])


def overtake(kube):
    """A gang of two waits for a pod that was there first, and small pods then take each node in turn."""
    kube.create(*nodes(2), pod("first", cpu=1, nodeName="n0"), *gang("job", 2))
    eventually(lambda: "Insufficient cpu" in kube.wait_unschedulable("job-1"))
    for at in ("n0", "n1"):
        kube.create(pod(f"small-{at}", cpu=1, nodeSelector={"kubernetes.io/hostname": at}))
        kube.wait_bound(f"small-{at}")
    kube.delete("pods", "first", grace=0)


def test_a_stream_of_small_pods_does_not_starve_a_gang(kube, operator):
    overtake(kube)
    eventually(lambda: "holds room" in operator.log())
    kube.delete("pods", "small-n0", grace=0)
    kube.create(pod("late", cpu=1))
    kube.wait_unschedulable("late")
    kube.patch("pods", "job-0", {"metadata": {"annotations": {"edited": "yes"}}})
    kube.patch("pods", "job-1", {"metadata": {"annotations": {"edited": "yes"}}})
    consistently(lambda: not bound(kube, "late") and not nominated(kube))
    kube.delete("pods", "small-n1", grace=0)
    eventually(lambda: bound(kube, "") == ["job-0", "job-1"])


def test_a_hold_ends_at_its_timeout(kube, start_operator):
    kube.create(policy(permits=[{"name": "Gang", "args": {"holdSeconds": 2}}]))
    operator = start_operator()
    overtake(kube)
    eventually(lambda: "holds room" in operator.log())
    kube.create(pod("late", cpu=1))
    kube.wait_bound("late")
    assert "gives up the room" in operator.log()


def test_a_gang_preempts_only_if_all_of_it_will_then_fit(kube, operator):
    kube.create(priority_class("high", 10), priority_class("top", 20), *nodes(4))
    kube.create(
        pod("low-0", cpu=4, nodeName="n0"),
        pod("low-1", cpu=4, nodeName="n1"),
        pod("top", cpu=4, nodeName="n2", priorityClassName="top"),
    )

    def terminating():
        return [each["metadata"]["name"] for each in kube.list("pods") if "deletionTimestamp" in each["metadata"]]

    kube.create(*gang("large", 4, priorityClassName="high"))
    eventually(lambda: "Insufficient cpu" in kube.wait_unschedulable("large-3"))
    assert not terminating()
    assert not nominated(kube)

    kube.create(*gang("job", 2, priorityClassName="high"))
    eventually(lambda: terminating() and nominated(kube) == ["job-0", "job-1"])
    kube.create(pod("thief", cpu=4))
    kube.wait_unschedulable("thief")
    consistently(lambda: len(terminating()) == 1 and not bound(kube, "job"))
    kube.delete("pods", terminating()[0], grace=0)
    eventually(lambda: bound(kube, "job") == ["job-0", "job-1"])
    assert not terminating()


def test_a_policy_may_turn_gangs_off_and_an_extender_is_never_bypassed(kube, start_operator):
    extender = {"urlPrefix": "http://extender.invalid", "filterVerb": "filter"}
    kube.create(
        policy("loose", permits=[{"name": "Gang", "enabled": False}]),
        policy("asking", extenders=[extender]),
        *nodes(1),
        member("alone-0", 5, cpu=1, schedulerName="loose"),
        *gang("asks", 2, cpu=1, schedulerName="asking"),
    )
    start_operator()
    kube.wait_bound("alone-0")
    eventually(lambda: "needs an extender" in str(kube.get("pods", "asks-1")["status"]))
    assert not bound(kube, "asks")


def test_the_example_runs(kube, operator, start_controller_manager):
    example = ROOT / "manifests/examples/gang.yaml"
    start_controller_manager("job")
    kube.create(*nodes(1))
    kube.kubectl("apply", "-f", example)
    eventually(lambda: len(bound(kube, "training")) == yaml.safe_load(example.read_text())["spec"]["parallelism"])


def test_the_retry_of_a_member_goes_in_after_another_has_succeeded(kube, start_operator):
    first = start_operator()
    kube.create(*nodes(3), *gang("job", 3))
    eventually(lambda: len(bound(kube, "job")) == 3)
    for name, phase in (("job-0", "Succeeded"), ("job-2", "Failed")):
        kube.patch("pods", name, {"status": {"phase": phase}}, subresource="status")
    first.stop()
    start_operator()
    kube.create(member("job-retry", 3))
    assert kube.wait_bound("job-retry")


def test_a_gang_too_large_for_one_turn_preempts_and_is_bound_whole(kube, start_operator):
    zoned = [node(f"n{number}", labels={"zone": "a"}) for number in range(150)]
    low = [pod(f"low-{n}", cpu=4, nodeName=f"n{n}", terminationGracePeriodSeconds=0) for n in range(150)]
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"scheduling.x-k8s.io/pod-group": "job"}}}
    together = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    kube.create(priority_class("high", 10))
    kube.create_many([*zoned, *low, *gang("job", 140, priorityClassName="high", affinity=together)])
    start_operator()
    eventually(lambda: len(bound(kube, "job")) == 140, interval=0.5)
    assert len(bound(kube, "low")) == 10
