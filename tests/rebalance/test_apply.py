"""Rebalancing for real: the operator places, and kube-controller-manager recreates pods and keeps the budgets."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from tests.support import ROOT, eventually, node, pod, policy
from tests.support.kube import condition

SPREADING = [{"name": "NodeResourcesFit"}]


def deployment(name, replicas, cpu):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(cpu=cpu)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def budget(name):
    meta, spec = (
        {"name": name, "namespace": "default"},
        {"maxUnavailable": 1, "selector": {"matchLabels": {"app": name}}},
    )
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": meta, "spec": spec}


def is_ready(raw):
    return raw["status"]["phase"] == "Running" and "deletionTimestamp" not in raw["metadata"]


def ready(kube):
    return [raw for raw in kube.list("pods", "default") if is_ready(raw)]


def fill(kube):
    return Counter(raw["spec"]["nodeName"] for raw in ready(kube))


def marked(kube):
    return [
        raw["metadata"]["name"]
        for raw in kube.list("nodes")
        if raw["spec"].get("taints")
        or raw["spec"].get("unschedulable")
        or "rebalanc" in str(raw["metadata"]["annotations"])
    ]


@pytest.fixture
def decayed(kube, start_operator, start_controller_manager, start_kubelet):
    """Spreads Deployments evenly, under a policy that would spread their replacements too."""

    def make(nodes, apps, cpu):
        kube.create(policy(scores=SPREADING), *(node(f"n{n}", price=1 + n / 10) for n in range(nodes)))
        kube.create(*(deployment(app, nodes, cpu) for app in apps), *map(budget, apps))
        start_controller_manager("deployment", "replicaset", "disruption")
        kubelet, operator = start_kubelet(run_pods=True), start_operator()
        eventually(lambda: sorted(fill(kube).values()) == [len(apps)] * nodes)
        eventually(lambda: all(kube.get("poddisruptionbudgets", app)["status"]["disruptionsAllowed"] for app in apps))
        return operator, kubelet

    return make


@pytest.fixture
def start_apply(kube):
    started = []

    def start():
        command = [sys.executable, "-m", "bursar", "rebalance", "--apply"]
        env = os.environ | {"KUBECONFIG": str(kube.kubeconfig)}
        started.append(subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_ten_nodes_at_30_percent_end_as_three_as_planned_with_no_budget_broken(kube, decayed, bursar):
    decayed(10, ["web", "api", "db"], "400m")
    before = kube.request("GET", kube.path("pods", "", "default"))
    assert json.loads(bursar("rebalance", "-o", "json").stdout)["moves"] == 21
    assert len(fill(kube)) == 10

    answer = json.loads(bursar("rebalance", "--apply", "-o", "json").stdout)
    assert answer["applied"]["nodes"] == answer["nodes"]
    eventually(lambda: fill(kube) == {"n0": 10, "n1": 10, "n2": 10})
    assert Counter(raw["metadata"]["labels"]["app"] for raw in ready(kube)) == {"web": 10, "api": 10, "db": 10}
    assert not marked(kube)

    up, fewest = {raw["metadata"]["uid"]: raw["metadata"]["labels"]["app"] for raw in before["items"]}, 10
    last = {raw["metadata"]["uid"] for raw in ready(kube)}
    for event in kube.watch("pods", resourceVersion=before["metadata"]["resourceVersion"], timeoutSeconds=30):
        meta = event["object"]["metadata"]
        up.pop(meta["uid"], None)
        if event["type"] != "DELETED" and is_ready(event["object"]):
            up[meta["uid"]] = meta["labels"]["app"]
        fewest = min(fewest, *Counter(up.values()).values())
        if up.keys() == last:
            break
    assert (up.keys(), fewest) == (last, 9)
    assert "Nothing to move" in bursar("rebalance", "--apply").stdout


def test_a_run_that_cannot_go_on_leaves_no_mark(kube, decayed, bursar, start_apply):
    operator, kubelet = decayed(4, ["web"], "1")
    kubelet.stop()  # No replacement becomes ready, so the budget is spent after one move.
    assert "disruption budget" in bursar("rebalance", "--apply", "--timeout", "4s", status=1).stderr
    assert not marked(kube)
    assert len(ready(kube)) == 3

    kube.delete("poddisruptionbudgets", "web")
    quota = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "huge", "namespace": "default"}}
    huge = {"ephemeral-storage": "1Ti"}
    kube.create(quota | {"spec": {"limits": [{"type": "Container", "default": huge, "defaultRequest": huge}]}})
    assert "does not fit: 0/4 nodes" in bursar("rebalance", "--apply", status=1).stderr
    assert not marked(kube)
    assert len(ready(kube)) == 2

    operator.stop()
    kube.patch("deployments", "web", {"spec": {"replicas": 3}})
    eventually(lambda: all(kube.placements().values()))
    run = start_apply()
    eventually(lambda: marked(kube))
    assert "another rebalance" in bursar("rebalance", "--apply", status=1).stderr
    run.send_signal(signal.SIGTERM)
    assert "interrupted" in run.communicate(timeout=60)[1]
    assert not marked(kube)


@pytest.mark.parametrize("by", ["the next run", "the operator"])
def test_what_a_killed_run_left_is_cleaned_up(kube, bursar, start_apply, start_operator, by):
    theirs = [{"key": "theirs", "effect": "PreferNoSchedule"}]
    kube.create(node("cheap", price=1), node("dear", price=2, taints=theirs))
    kube.create(*(pod(at, nodeName=at, owner="ReplicaSet") for at in ("cheap", "dear")))
    run = start_apply()
    eventually(lambda: "deletionTimestamp" in kube.get("pods", "dear")["metadata"])
    run.kill()
    assert len(kube.get("nodes", "dear")["spec"]["taints"]) == 2
    start_operator() if by == "the operator" else bursar("rebalance", "--apply")
    eventually(lambda: kube.get("nodes", "dear")["spec"]["taints"] == theirs)
    assert "rebalanc" not in str(kube.get("nodes", "dear")["metadata"]["annotations"])


def test_a_policy_rebalances_at_an_interval_once_the_operator_may_evict(kube, decayed):
    decayed(3, ["web"], "1")

    def status():
        return condition(kube.get("schedulingpolicies", "bursar"), "Rebalanced") or {}

    kube.kubectl("apply", "-f", ROOT / "manifests/examples/rebalance.yaml")
    kube.patch("schedulingpolicies", "bursar", {"spec": {"rebalance": {"interval": "1s"}}})
    eventually(lambda: "has the role" in status().get("message", ""))
    kube.kubectl("apply", "-f", ROOT / "manifests/optional/rebalancer.yaml")
    eventually(lambda: fill(kube) == {"n0": 3} and status().get("status") == "True" and not marked(kube))


def test_a_pod_is_not_evicted_once_its_room_is_taken(kube, start_apply):
    kube.create(node("cheap", price=1), node("dear", price=2), budget("web"))
    kube.create(pod("anchor", nodeName="cheap"), pod("web", nodeName="dear", owner="ReplicaSet", labels={"app": "web"}))
    kube.patch("pods", "web", {"status": {"phase": "Running"}}, subresource="status")
    # The plan sees room in the budget, but evictions are refused until its status is current.
    kube.patch("poddisruptionbudgets", "web", {"status": {"disruptionsAllowed": 1}}, subresource="status")
    run = start_apply()
    eventually(lambda: "bursar.dev/rebalance-move" in kube.get("nodes", "dear")["metadata"]["annotations"])
    kube.create(pod("squatter", cpu="3900m", nodeName="cheap"))
    assert "no longer fits on cheap" in run.communicate(timeout=60)[1]
    assert "deletionTimestamp" not in kube.get("pods", "web")["metadata"]
    assert not marked(kube)
