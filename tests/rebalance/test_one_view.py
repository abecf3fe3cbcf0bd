"""The leader and the commands plan alike, and what the leader knows outlasts edits and failovers."""

import json
import time

from tests.nodegroups.clusters import POOL, TYPE, ZONE, autoscaler_status, daemon_set, node_pool
from tests.support import ROOT, eventually, node, pod, policy, replica
from tests.support.autoscalers import karpenter_definitions
from tests.support.kube import condition

MOVABLE = {"kind": "Job", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
SHEET = "instance type,price\nlarge,0.8\nmedium,0.3\nsmall,0.1\n"


def group(name, cpu):
    labels = {POOL: name, TYPE: name, ZONE: "a"}
    return {"name": name, "allocatable": {"cpu": str(cpu), "memory": f"{cpu * 4}Gi"}, "labels": labels}


def remember(kube, text):
    kube.patch("configmaps", "bursar-memory", {"data": {"memory": text}}, "bursar-system")


def remembered(kube):
    return json.loads(kube.get("configmaps", "bursar-memory", "bursar-system")["data"]["memory"])


def status(kube):
    return kube.get("schedulingpolicies", "bursar").get("status", {}).get("rebalance", {})


def test_all_four_give_the_same_commands_for_the_same_cluster(kube, bursar, start_operator, tmp_path):
    meta = {"name": "prices", "namespace": "bursar-system"}
    kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"prices.csv": SHEET}})
    kube.create(autoscaler_status(large=(0, 9), medium=(0, 9), small=(0, 9)), daemon_set("logs", "100m"))
    for n in range(3):
        kube.create(node(f"old-{n}", cpu=16, memory="64Gi", labels=group("large", 16)["labels"]))
        for each in range(n + 1):
            body = replica(f"work-{n}-{each}", f"old-{n}", cpu=1, **MOVABLE)
            kube.patch("pods", kube.create(body)["metadata"]["name"], {"status": body["status"]}, subresource="status")
    remember(kube, json.dumps({"groups": {"small": {"until": time.time() + 3600, "reason": "no capacity"}}}))
    rules = {"interval": "1h", "planOnly": True, "replace": {}}
    groups = [group("medium", 8), group("small", 4)]
    kube.create(policy(pricing={"sources": [{"table": {"configMap": "prices"}}]}, nodeGroups=groups, rebalance=rules))
    start_operator()

    def answer(*command):
        return json.loads(bursar(*command, "-o", "json").stdout)

    plans = {"operator": eventually(lambda: status(kube).get("plan"))}
    bursar("snapshot", tmp_path / "cluster.json")
    plans["rebalance"] = answer("rebalance", "--replace")
    plans["report"] = answer("report")["plan"]
    plans["simulate"] = answer("simulate", "--snapshot", tmp_path / "cluster.json", "--rebalance")["plan"]
    commands = {
        who: [plan[key] for key in ("saving", "nodes", "replacements", "repairs")] for who, plan in plans.items()
    }
    assert commands == dict.fromkeys(plans, commands["operator"])
    # Two small nodes would be cheaper still, but for the back-off.
    launched = [each["group"] for command in plans["operator"]["replacements"] for each in command["launch"]]
    assert (launched, plans["operator"]["saving"]) == (["medium"], 2.1)
    assert "--replace shows that plan" in answer("rebalance")["notes"][-1]

    remember(kube, "not JSON")
    forgetful = bursar("rebalance", "--replace", "-o", "json")
    assert "cannot read the ConfigMap bursar-memory" in forgetful.stderr
    assert json.loads(forgetful.stdout)["saving"] == 2.2
    kube.patch("schedulingpolicies", "bursar", {"spec": {"rebalance": {"interval": "2h"}}})
    eventually(lambda: status(kube)["plan"]["time"] > plans["operator"]["time"])
    assert remembered(kube)["groups"].keys() == {"small"}  # The leader has put back what it knew.


def test_the_interval_and_the_memory_outlast_an_edit_and_a_failover(kube, scene, bursar, start_operator):
    def edit(**rules):
        scene.rebalance(**rules)
        kube.wait_policy()

    kube.kubectl("apply", "-f", ROOT / "manifests/optional/rebalancer.yaml")
    scene.decay(3, ["web"], cpu="1")
    backoff = {"until": time.time() + 3600, "failures": 2, "reason": "no capacity"}
    remember(kube, json.dumps({"groups": {"small": backoff}}))
    edit(interval="1h")
    began = eventually(lambda: status(kube).get("intervalStart"))
    edit(interval="1h", paused=True)
    eventually(lambda: scene.condition().get("reason") == "Paused")
    assert "has paused rebalancing" in bursar("status").stdout
    edit(interval="1h", paused=False, maxParallel=3)
    eventually(lambda: scene.condition().get("reason") == "Waiting")
    scene.operator.stop()
    assert status(kube)["intervalStart"] == began
    # As if the last run had ended 50 minutes ago.
    earlier = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 3000))
    patch = {"status": {"rebalance": {"intervalStart": earlier}}}
    kube.patch("schedulingpolicies", "bursar", patch, subresource="status")
    start_operator()
    edit(interval="55m")
    assert (status(kube)["intervalStart"], scene.floor().evicted) == (earlier, [])
    assert condition(kube.get("schedulingpolicies", "bursar"), "Rebalanced")["reason"] == "Waiting"

    scene.kubelet.start_up = lambda _: 1
    edit(interval="45m")
    eventually(lambda: scene.tainted())
    kube.patch("schedulingpolicies", "bursar", {"spec": {"preemption": False, "rebalance": {"interval": "2h"}}})
    eventually(lambda: scene.condition().get("reason") == "Emptied")
    assert "Emptied 2 node(s)" in scene.condition()["message"]
    eventually(lambda: status(kube)["intervalStart"] > began)
    memory = remembered(kube)
    assert (memory["groups"], memory["history"]["evicted"]) == ({"small": backoff}, 2)


def test_a_run_that_may_launch_waits_for_a_scale_up_but_not_for_ever(kube, scene):
    kube.kubectl("apply", "-f", ROOT / "manifests/optional/rebalancer.yaml")
    kube.create(pod("huge", cpu=1000))
    kube.wait_unschedulable("huge")
    scene.decay(2, ["web"], cpu="1")
    scene.rebalance(replace={})
    eventually(lambda: "waits for pending pods" in scene.operator.log())
    eventually(lambda: "Emptied" in scene.operator.log())
    log = scene.operator.log()
    assert log.index("waits for pending pods") < log.index("Moved")


def test_status_names_an_unmet_rule_and_a_pool_that_nobody_consolidates(kube, bursar, request):
    pool = node_pool(disruption={"consolidationPolicy": "WhenEmpty"})
    kube.create(*karpenter_definitions(), pool)
    scene = request.getfixturevalue("scene")
    scene.deploy([node("only", price=1, labels={"karpenter.sh/nodepool": "default"})], ["web"], replicas=2)
    kube.create(node("full", cpu="100m", price=1))
    kube.patch("schedulingpolicies", "bursar", {"spec": {"scores": None}})
    scene.rebalance(planOnly=True)
    [unmet] = eventually(lambda: status(kube).get("unmet"))
    assert unmet["workload"] == "Deployment default/web"
    printed = bursar("status", status=1).stdout
    assert (unmet["reason"] in printed, "nobody consolidates the NodePool default" in printed) == (True, True)
    assert max(map(len, printed.splitlines())) < 200

    scene.rebalance(planOnly=False, paused=True)
    eventually(lambda: scene.condition().get("reason") == "Paused")
    assert "No problems found" in bursar("status").stdout
