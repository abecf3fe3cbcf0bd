"""Pending pods reach the best node, through the real operator and API server."""

import sys

import pytest

from tests.support import consistently, eventually, node, pod, policy, priority_class
from tests.support.kube import condition

HOSTNAME = "kubernetes.io/hostname"


def test_pod_lands_on_the_cheapest_node_that_has_room(kube, operator):
    prices = ["0.80", "0.40", "0.40", "0.05", "1.60", "0.40"]
    kube.create(*(node(f"n{i}", cpu="900m", annotations={"hightower.com/cost": p}) for i, p in enumerate(prices)))
    kube.create(policy("cheap", schedulerName="hightower", scores=["CheapestNode"]))
    kube.wait_policy("cheap")

    kube.create(pod("first", cpu="500m", memory="128M", schedulerName="hightower"))
    assert kube.wait_bound("first") == "n3"
    kube.create(pod("second", cpu="500m", memory="128M", schedulerName="hightower"))
    assert kube.wait_bound("second") in {"n1", "n2", "n5"}
    [event] = eventually(lambda: kube.events("first", "Scheduled"))
    assert event["message"] == "Successfully assigned default/first to n3 (0.05 an hour)"


def test_new_node_lets_a_waiting_pod_in_before_the_sweep(kube, operator):
    kube.create(*(node(f"node{i}", unschedulable=True) for i in range(9)), pod("pod1"))
    eventually(
        lambda: kube.wait_unschedulable("pod1").startswith("0/9 nodes are available: 9 node(s) were unschedulable.")
    )
    kube.create(node("node10"))
    assert eventually(lambda: kube.node_of("pod1"), timeout=15) == "node10"


def test_burst_fills_the_room_exactly_and_deletions_let_more_in(kube, operator):
    kube.create_many([node(f"n{i}", cpu="2") for i in range(10)])
    kube.create_many([pod(f"p{i}", cpu="100m", memory="1Mi") for i in range(300)])

    def settled(waiting):
        pods = kube.list("pods", "default")
        bound = [p["metadata"]["name"] for p in pods if p["spec"].get("nodeName")]
        marked = [p for p in pods if (condition(p, "PodScheduled") or {}).get("reason") == "Unschedulable"]
        return (len(bound), len(marked)) == (200, waiting) and bound

    for name in eventually(lambda: settled(100))[:50]:
        kube.delete("pods", name, grace=0)
    eventually(lambda: settled(50))
    consistently(lambda: settled(50))


def test_kopf_run_takes_pods_that_were_waiting_by_priority_and_leaves_others_alone(kube, start_operator):
    kube.create(node("n", cpu="1"), priority_class("high", 10))
    kube.create(pod("old", cpu="1"), pod("urgent", cpu="1", priorityClassName="high"))
    kube.create(
        pod("foreign", cpu=None, schedulerName="other"), pod("gated", cpu=None, schedulingGates=[{"name": "a"}])
    )
    kube.create(pod("deleting", cpu=None, metadata={"finalizers": ["example.com/hold"]}))
    kube.delete("pods", "deleting")

    operator = start_operator(
        command=[sys.executable, "-m", "kopf", "run", "-A", "--standalone", "-m", "bursar.handlers"]
    )

    assert kube.wait_bound("urgent") == "n"
    assert "1 Insufficient cpu" in kube.wait_unschedulable("old")
    assert not any(kube.node_of(name) for name in ("foreign", "gated", "deleting"))
    assert not kube.get("pods", "foreign")["status"].get("conditions")
    kube.patch("pods", "gated", {"spec": {"schedulingGates": None}})
    assert kube.wait_bound("gated") == "n"
    assert operator.stop() == 0


def test_pods_of_other_schedulers_take_room_until_they_finish(kube, operator):
    kube.create(node("n", cpu="1"), pod("theirs", cpu="1", schedulerName="other", nodeName="n"))
    kube.create(pod("probe", cpu="2"))
    kube.wait_unschedulable("probe")
    kube.create(pod("ours", cpu="1"))
    assert "Insufficient cpu" in kube.wait_unschedulable("ours")
    kube.patch("pods", "theirs", {"status": {"phase": "Succeeded"}}, subresource="status")
    assert eventually(lambda: kube.node_of("ours"), timeout=15) == "n"


def test_the_same_failure_is_written_once(kube, start_operator):
    kube.create(node("n", cpu="1"), pod("big", cpu="2"))
    operator = start_operator()
    kube.wait_unschedulable("big")
    version = kube.get("pods", "big")["metadata"]["resourceVersion"]
    for turn in range(3):
        kube.patch("nodes", "n", {"metadata": {"labels": {"turn": str(turn)}}})
    eventually(
        lambda: (
            'result="unschedulable"} 1.0\n'
            not in operator.get("/metrics")
            .data.decode()
            .split("# HELP scheduler_schedule_attempts_total")[1]
            .split("# HELP")[0]
        )
    )
    assert operator.stop() == 0
    start_operator()
    consistently(lambda: kube.get("pods", "big")["metadata"]["resourceVersion"] == version)
    assert len(kube.events("big", "FailedScheduling")) == 1


def test_pod_at_permit_keeps_its_room_and_blocks_nobody(kube, operator):
    kube.create(node("node4", cpu="1"), node("node0", cpu="1"))
    kube.create(policy("bursar", scores=["NodeNumber"], permits=[{"name": "NodeNumber"}]))
    kube.wait_policy("bursar")
    kube.create(pod("pod4", cpu="1"), pod("rival4", cpu="1"))
    assert kube.wait_bound("rival4") == "node0"
    assert not kube.node_of("pod4")
    assert kube.wait_bound("pod4") == "node4"


def test_pod_deleted_at_permit_gives_its_room_back(kube, operator):
    kube.create(node("node9", cpu="1"), policy("slow", permits=[{"name": "NodeNumber"}]))
    kube.wait_policy("slow")
    kube.create(pod("held", cpu="1", schedulerName="slow"), pod("next", cpu="1"))
    kube.wait_unschedulable("next")
    kube.delete("pods", "held", grace=0)
    assert eventually(lambda: kube.node_of("next"), timeout=8) == "node9"


def test_forty_anti_affine_replicas_on_thirty_nodes_get_one_node_each(kube, operator):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "a"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    kube.create_many([node(f"n{i}", labels={HOSTNAME: f"n{i}"}) for i in range(30)])
    kube.create_many([pod(f"p{i}", labels={"app": "a"}, affinity=affinity) for i in range(40)])

    def nodes_used():
        used = [p["spec"]["nodeName"] for p in kube.list("pods", "default") if p["spec"].get("nodeName")]
        return len(used) == len(set(used)) == 30

    eventually(nodes_used)
    consistently(nodes_used)


@pytest.mark.parametrize("what", ["pod", "namespace"])
def test_relabelling_wakes_a_pod_that_waits_for_affinity(kube, operator, what):
    term = {
        "topologyKey": HOSTNAME,
        "labelSelector": {"matchLabels": {"app": "db"}},
        "namespaceSelector": {"matchLabels": {"team": "a"}},
    }
    labellings = {
        "pod": lambda: kube.patch("pods", "db", {"metadata": {"labels": {"app": "db"}}}),
        "namespace": lambda: kube.patch("namespaces", "default", {"metadata": {"labels": {"team": "a"}}}),
    }
    kube.create(node("n", labels={HOSTNAME: "n"}), pod("db", nodeName="n"))
    last = labellings.pop(what)
    labellings.popitem()[1]()
    kube.create(pod("web", affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}))
    eventually(lambda: "didn't match pod affinity rules" in kube.wait_unschedulable("web"))
    last()
    assert eventually(lambda: kube.node_of("web"), timeout=15) == "n"


@pytest.mark.recent
def test_pod_with_resource_claims_is_told_why_it_stays_pending(kube, operator):
    kube.create(node("n"), pod("p", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    eventually(lambda: "could not find ResourceClaim" in kube.wait_unschedulable("p"))


def test_sigterm_in_a_burst_leaves_no_bind_unreported(kube, start_operator):
    kube.create_many([node(f"n{i}", cpu="100") for i in range(5)] + [pod(f"p{i}") for i in range(400)])
    operator = start_operator(wait=False)
    eventually(lambda: "Successfully assigned" in operator.log())
    assert operator.stop() == 0
    bound = [p for p in kube.list("pods", "default") if p["spec"].get("nodeName")]
    assert len(bound) == operator.log().count("Successfully assigned")
    assert not kube.get("leases", "bursar", "kube-system")["spec"]["holderIdentity"]
