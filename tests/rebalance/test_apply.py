"""Rebalancing for real, with pods that are slow to become Ready."""

import json
import signal
import time

from tests.support import ROOT, eventually, node, pod, replica

EMPTIED = "bursar.dev/emptied"
ROLE = ROOT / "manifests/optional/rebalancer.yaml"


def budget(name):
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": name}}}
    meta = {"name": name, "namespace": "default"}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": meta, "spec": spec}


def test_workloads_move_side_by_side_and_the_emptied_nodes_stay_empty(kube, scene, bursar, start_scheduler):
    kube.create(budget("web"))
    kube.kubectl("apply", "-f", ROLE)
    scene.decay(4, ["web", "api", "db"], cpu="600m", min_ready=1)
    scene.kubelet.start_up = lambda _: 1
    start_scheduler()
    answer = json.loads(bursar("rebalance", "--apply", "--max-parallel", "2", "-o", "json").stdout)
    assert answer["applied"]["nodes"] == answer["nodes"]
    assert scene.fill() == {"n0": 6, "n1": 6}
    floor = scene.floor()
    assert (floor.violations, len(floor.evicted), floor.most_at_once) == ([], 6, 2)
    assert not scene.marked()
    [event] = kube.events(answer["nodes"][0]["moves"][0]["pod"].split("/")[1], "Rebalanced")
    assert "emptying n3 saves 1.3 an hour" in event["message"]

    assert scene.tainted(EMPTIED) == {"n2", "n3"}
    new = [pod(f"{by}-{n}", cpu="10m", schedulerName=by) for by in ("bursar", "default-scheduler") for n in range(4)]
    kube.create(*new)
    assert {kube.wait_bound(each["metadata"]["name"]) for each in new} <= {"n0", "n1"}
    kube.patch("nodes", "n2", {"metadata": {"annotations": {"bursar.dev/emptied-until": "2020-01-01T00:00:00Z"}}})
    eventually(lambda: scene.tainted(EMPTIED) == {"n3"})


def test_a_rollout_is_left_alone_and_a_replacement_that_never_starts_costs_one_replica(
    kube, scene, bursar, start_apply
):
    kube.kubectl("apply", "-f", ROLE)
    scene.decay(4, ["web"], cpu="1")
    scene.kubelet.start_up = lambda body: 2 if body["spec"]["containers"][0]["image"] == "app" else None

    def set_image(image):
        template = {"spec": {"containers": [{"name": "main", "image": image}]}}
        strategy = {"rollingUpdate": {"maxUnavailable": 0}}
        kube.patch("deployments", "web", {"spec": {"template": template, "strategy": strategy}}, kind="strategic-merge")

    run = start_apply("--max-moves", "2")
    eventually(lambda: scene.floor().evicted)
    set_image("broken")
    assert "Deployment default/web, which is rolling out" in run.communicate(timeout=60)[0]
    assert (run.returncode, scene.floor().evicted) == (0, ["web"])

    set_image("app")
    eventually(lambda: kube.get("deployments", "web")["status"]["replicas"] == 4)
    scene.kubelet.start_up = lambda _: None
    assert "was not Ready within 2s" in bursar("rebalance", "--apply", "--timeout", "2s", status=1).stderr
    assert "degraded, with 3 of 4 replicas" in bursar("rebalance", "--apply").stdout
    floor = scene.floor()
    assert (floor.violations, floor.evicted, scene.fill().total()) == ([], ["web"] * 2, 3)
    assert not scene.marked()


def test_after_the_command_or_the_leader_is_killed_the_floor_holds_and_the_work_is_finished(
    kube, scene, bursar, start_apply, start_operator
):
    scene.decay(4, ["web"], cpu="1")
    theirs = [{"key": "theirs", "effect": "PreferNoSchedule"}]
    kube.patch("nodes", "n3", {"spec": {"taints": theirs}})
    kube.kubectl("apply", "-f", ROLE)
    scene.kubelet.start_up = lambda _: 3
    run = start_apply()
    eventually(lambda: scene.floor().evicted)
    run.kill()
    assert scene.tainted() == {"n3"}
    scene.rebalance()
    eventually(lambda: len(scene.floor().evicted) == 2)
    assert theirs[0] in kube.get("nodes", "n3")["spec"]["taints"]

    scene.operator.kill()
    kube.delete("leases", "bursar", "kube-system")  # Only so that the test need not wait for it to run out.
    assert scene.marked()
    scene.kubelet.start_up = lambda _: 0
    start_operator()
    eventually(lambda: list(scene.fill().values()) == [4] and not scene.marked())
    assert scene.floor().violations == []


def test_people_control_the_operators_runs(kube, scene, bursar):
    scene.decay(4, ["web"], cpu="1")

    def wait_for(reason):
        eventually(lambda: scene.condition().get("reason") == reason)
        return scene.condition()["message"]

    scene.rebalance(planOnly=True)
    assert "Could empty 3 node(s)" in wait_for("Planned")
    assert kube.get("schedulingpolicies", "bursar")["status"]["rebalance"]["plan"]["nodes"][0]["name"] == "n3"
    scene.rebalance(planOnly=False)
    assert "has the role" in wait_for("Stopped")
    scene.rebalance(windows=[{"start": "00:00", "end": "00:01", "timeZone": _zone_where_it_is_day()}])
    wait_for("OutsideWindow")
    kube.kubectl("apply", "-f", ROLE)
    assert scene.floor().evicted == []

    scene.kubelet.start_up = lambda _: 1.5
    scene.rebalance(windows=None, maxDisruptionsPerHour=2)
    eventually(lambda: scene.floor().evicted)
    scene.rebalance(paused=True)
    wait_for("Paused")
    eventually(lambda: scene.fill().total() == 4 and not scene.marked())
    assert "has paused rebalancing" in bursar("rebalance", "--apply", status=1).stderr
    assert len(scene.floor().evicted) == 1

    scene.rebalance(paused=False)
    wait_for("HourlyLimit")
    floor = scene.floor()
    assert (floor.violations, len(floor.evicted)) == ([], 2)
    metrics = scene.operator.get("/metrics").data.decode()
    assert "bursar_rebalance_moves_total 2.0" in metrics
    assert "bursar_rebalance_saved_dollars_per_hour_total 2." in metrics


def _zone_where_it_is_day():
    return "UTC" if 1 <= time.gmtime().tm_hour < 23 else "Asia/Tokyo"


def test_nothing_is_evicted_without_a_leader_or_once_its_room_is_taken(kube, bursar, start_apply, start_operator):
    kube.create(node("cheap", price=1), node("costly", price=2), budget("web"), pod("anchor", nodeName="cheap"))
    web = kube.create(replica("web", "costly"))["metadata"]["name"]
    kube.patch("pods", web, {"status": {"phase": "Running"}}, subresource="status")
    # The plan sees room in the budget, but evictions are refused until its status is current.
    kube.patch("poddisruptionbudgets", "web", {"status": {"disruptionsAllowed": 1}}, subresource="status")
    assert "no leader" in bursar("rebalance", "--apply", "--allow-single-replicas", status=1).stderr

    def start():
        run = start_apply("--allow-single-replicas")
        eventually(lambda: "bursar.dev/rebalance-move" in kube.get("nodes", "costly")["metadata"]["annotations"])
        return run

    kube.kubectl("apply", "-f", ROLE)
    start_operator()
    run = start()
    assert "another rebalance" in bursar("rebalance", "--apply", status=1).stderr
    run.send_signal(signal.SIGTERM)
    assert "interrupted" in run.communicate(timeout=60)[0]
    run = start()
    kube.create(pod("squatter", cpu="3900m", nodeName="cheap"))
    assert "no longer fits on cheap" in run.communicate(timeout=60)[0]
    assert "deletionTimestamp" not in kube.get("pods", web)["metadata"]
    assert not kube.get("nodes", "costly")["spec"].get("taints")
