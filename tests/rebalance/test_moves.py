"""The executor's moves, with the real ReplicaSet and disruption controllers."""

import dataclasses
import re
import subprocess

import pytest

from bursar._nodegroups.groups import NodeGroup
from tests.rebalance.scene import RECREATE, budget, refuse_evictions
from tests.support import ROOT, eventually, node, pod

EMPTIED, CLOSED = "bursar.dev/emptied", "bursar.dev/closed"
UNNEEDED = "DeletionCandidateOfClusterAutoscaler"
TIMEOUT = 301


def never_on(*nodes):
    return lambda body: None if body["spec"]["nodeName"] in nodes else 0


def test_an_only_replica_moves_under_a_strict_budget_once_its_replacement_is_available(kube, stage):
    executor = stage.operator
    kube.create(node("old", price=2), node("new", price=1), budget("web", maxUnavailable=0))
    stage.place("old", web=1, minReadySeconds=1)
    [old] = stage.pods("web")
    eventually(lambda: kube.get("poddisruptionbudgets", "web")["status"]["currentHealthy"])
    executor.sees(lambda cluster: cluster.objects["PodDisruptionBudget"]["default/web"]["status"]["currentHealthy"])
    executor.start(executor.command("old", "new", starts_first=True))
    eventually(lambda: stage.fill() == {"old": 1, "new": 1})
    assert stage.released() == [old]
    assert stage.floor().evicted == []

    executor.clock.step_until(lambda: stage.floor().evicted, 1)
    run = executor.finish()
    assert (run.problem, stage.fill(), stage.floor().violations) == ("", {"new": 1}, [])
    assert [(move.pod.name, move.to) for move in run.record.done.moves] == [(old, "new")]
    assert (stage.tainted(EMPTIED), stage.leftovers()) == ({"old"}, [])


def test_whatever_interrupts_a_move_the_ready_pod_lives_on_in_its_replica_set(kube, stage, bursar):
    executor = stage.operator
    kube.create(node("old", price=2), node("new", price=1))
    stage.place("old", web=1)
    stage.kubelet.start_up = lambda _: None
    [old] = stage.pods("web")

    def edit_policy(paused):
        kube.patch("schedulingpolicies", "bursar", {"spec": {"rebalance": {"interval": "1h", "paused": paused}}})

    def pause():
        edit_policy(True)
        executor.clock.step_until(lambda: not stage.released(), 3)
        assert executor.finish().halt.reason == "Paused"
        edit_policy(False)

    def kill_and_take_over():
        executor.kill()
        assert stage.released() == [old]
        executor.clean_up()

    def kill_and_mend_by_hand():
        executor.kill()
        [command] = re.findall(r"```sh\n(kubectl get pods.*?)```", (ROOT / "docs/rebalance.md").read_text(), re.DOTALL)
        subprocess.run(["sh", "-ec", command], env=stage.shell_environment(), check=True)
        assert not stage.released()
        executor.clean_up()

    def hand_back():
        assert "put back in its ReplicaSet" in bursar("hand-back").stdout
        reason = executor.finish().record.done.kept["old"].reason
        assert "was put back" in reason or "has paused" in reason

    for interrupt in (executor.cancel, pause, kill_and_take_over, kill_and_mend_by_hand, hand_back):
        executor.sees(lambda cluster: [each.name for each in cluster.pods.values() if each.owner] == [old])
        executor.start(executor.command("old", "new", starts_first=True))
        eventually(lambda: "new" in kube.placements().values())
        interrupt()
        eventually(lambda: list(kube.placements()) == [old])  # After a hand-back, one more waits for kube-scheduler.
        assert kube.get("pods", old)["metadata"]["ownerReferences"][0]["controller"], interrupt
        assert (stage.leftovers(), stage.floor().evicted) == ([], []), interrupt
    assert not executor.memory.workloads


def test_a_rollout_a_scale_down_or_a_deletion_leaves_no_pod_outside_its_replica_set(kube, stage):
    executor = stage.operator
    apps = ["rolled", "shrunk", "deleted", "stalled"]
    kube.create_many([node(f"{app}-{side}", price=1) for app in apps for side in ("old", "new")])
    for app in apps:
        stage.place(f"{app}-old", **{app: 2 if app == "shrunk" else 1})
    stage.kubelet.start_up = lambda body: 0 if body["spec"]["containers"][0]["image"] == "next" else None
    before = {app: stage.pods(app) for app in apps}
    executor.start(*(executor.command(f"{app}-old", f"{app}-new", starts_first=True) for app in apps))
    eventually(lambda: len(stage.released()) == 4)

    stage.set_template("rolled", containers=[{"name": "main", "image": "next"}])
    kube.patch("deployments", "shrunk", {"spec": {"replicas": 1}})
    kube.delete("deployments", "deleted")
    stage.set_template("stalled", containers=[{"name": "main", "image": "broken"}])
    eventually(lambda: len(executor.run.record.done.kept) == 3 and len(stage.pods("stalled")) == 3)
    executor.clock.step_until(lambda: executor.memory.workloads, TIMEOUT)
    run = executor.finish()
    eventually(lambda: [len(stage.pods(app)) for app in apps] == [1, 1, 0, 2])
    assert stage.pods("shrunk")[0] in before["shrunk"]
    assert before["stalled"][0] in stage.pods("stalled")
    assert kube.get("pods", stage.pods("rolled")[0])["spec"]["containers"][0]["image"] == "next"
    assert (len(run.record.failures), stage.leftovers(), stage.floor().evicted) == (1, [], [])


@pytest.mark.parametrize("starts_first", [False, True])
def test_a_node_where_no_pod_starts_gets_one_move_which_is_undone_and_remembered(kube, stage, starts_first):
    executor = stage.operator
    apps = [f"app-{n}" for n in range(6)]
    kube.create(node("a", price=2), node("b", price=2), node("broken", price=1))
    stage.place("a", **dict.fromkeys(apps[:3], 2))
    stage.place("b", **dict.fromkeys(apps[3:], 2))
    stage.kubelet.start_up = never_on("broken")

    def commands():
        return [executor.command(name, "broken", starts_first=starts_first) for name in "ab"]

    executor.start(*commands())
    eventually(lambda: "broken" in kube.placements().values())
    executor.clock.step_until(lambda: executor.memory.nodes, TIMEOUT)
    run = executor.finish()
    assert "was not Ready within 300s on broken" in run.problem
    eventually(lambda: stage.fill() == {"a": 6, "b": 6} and "broken" not in kube.placements().values())
    assert len(stage.floor().evicted) == (0 if starts_first else 1)
    assert (list(executor.memory.nodes), len(executor.memory.workloads)) == (["broken"], 1)
    assert (stage.leftovers(), stage.tainted(EMPTIED)) == ([], set())

    assert executor.carry_out(*commands()).record.done.kept.keys() == {"a", "b"}
    assert executor.memory.moves.failures == 1


def test_back_offs_grow_and_end_with_a_success_and_repeated_failures_stop_bursar(kube, stage):
    executor, clock = stage.operator, stage.operator.clock
    kube.create(node("old", price=2), node("new", price=1))
    stage.place("old", web=1)
    stage.kubelet.start_up = never_on("new")

    def command():
        executor.sees(lambda cluster: [each.node for each in cluster.pods.values() if each.owner] == ["old"])
        return executor.command("old", "new", starts_first=True)

    minutes = []
    for failures in range(1, 6):
        executor.start(command())
        eventually(lambda: "new" in kube.placements().values())
        clock.step_until(lambda failures=failures: executor.memory.moves.failures == failures, TIMEOUT)
        run = executor.finish()
        minutes.append(round((executor.memory.workloads["Deployment default/web"].until - clock.now()) / 600) * 10)
        clock.step(minutes[-1] * 60 + 60)
    assert minutes == [30, 60, 120, 240, 480]
    assert run.halt.reason == "RepeatedFailures"

    stage.kubelet.start_up = lambda _: 0
    assert "To resume" in executor.carry_out(command()).problem
    assert stage.fill() == {"old": 1}
    executor.memory = executor.memory.model_copy(update={"moves": type(executor.memory.moves)()})
    assert executor.carry_out(command()).problem == ""
    assert (stage.fill(), executor.memory.workloads, executor.memory.nodes) == ({"new": 1}, {}, {})


def test_once_a_node_has_started_one_pod_the_others_go_side_by_side(kube, stage):
    executor = stage.operator
    kube.create(node("old", price=2), node("other", price=2), node("new", price=1))
    stage.place("old", a=2, b=2, c=2, strategy=RECREATE)
    stage.kubelet.start_up = lambda _: None
    executor.start(executor.command("old", "new"))
    for count in (1, 3, 2):
        eventually(lambda count=count: len(stage.starting()) == count)
        assert len({name.split("-")[0] for name in stage.starting()}) == count
        for name in stage.starting():
            stage.kubelet.make_ready(name)
    assert executor.finish().problem == ""
    assert (stage.fill(), stage.floor().violations) == ({"new": 6}, [])


@pytest.mark.recent
def test_a_move_is_checked_against_the_cluster_as_it_is_now(kube, stage):
    executor = stage.operator
    sources = ["full", "refused", "shrunk", "protected", "budgeted"]
    kube.create_many([node(name, price=2) for name in (*sources, "new", "small")])
    kube.create(*refuse_evictions("refused"), budget("budgeted", minAvailable=2))
    for name in sources:
        stage.place(name, **{name: 2}, strategy=RECREATE)
    commands = [executor.command(name, "small" if name == "full" else "new") for name in sources]
    kube.create(pod("squatter", cpu="3500m", nodeName="small"))
    for name in sources:  # So that no pod is redirected.
        kube.patch("nodes", name, {"spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}})
    kube.patch("deployments", "shrunk", {"spec": {"replicas": 1}})
    kube.patch(
        "pods", stage.pods("protected")[1], {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}
    )
    eventually(lambda: len(stage.pods("shrunk")) == 1 and stage.is_eviction_refused("refused"))
    executor.sees(lambda cluster: len(cluster.pods_on("shrunk")) == 1)

    executor.start(*commands)
    kept = executor.run.record.done.kept
    eventually(lambda: len(kept) == 4)
    executor.clock.step_until(lambda: len(kept) == 5, TIMEOUT)
    said = ["no longer fits on small", "not today", "only replica", "do-not-disrupt", "disruption budget"]
    assert [words in kept[name].reason for name, words in zip(sources, said, strict=True)] == [True] * 5, kept
    assert executor.finish().record.evictions == 0
    assert (stage.floor().evicted, stage.leftovers()) == ([], [])
    assert executor.memory.workloads.keys() == {"Deployment default/refused", "Deployment default/budgeted"}


def test_a_repair_closes_no_node_and_the_closed_nodes_are_those_of_the_last_plan(kube, stage):
    executor = stage.operator
    kube.create_many([node(name, price=1) for name in ("both", "second", "jobs", "more-jobs")])
    stage.place("both", web=2)
    stage.kubelet.start_up = lambda _: None
    command = executor.command("both", "second", starts_first=True, repairs="web on one node")
    del command.moves[1]
    executor.start(command, closed=["jobs", "more-jobs"])
    [starting] = eventually(stage.starting)
    assert stage.tainted() == set()
    stage.kubelet.make_ready(starting)
    assert executor.finish().record.done.commands[0].repairs == "web on one node"
    assert (stage.fill(), stage.tainted(EMPTIED), stage.leftovers()) == ({"both": 1, "second": 1}, set(), [])
    assert stage.tainted(CLOSED) == {"jobs", "more-jobs"}
    assert "bursar.dev/closed-until" in kube.get("nodes", "jobs")["metadata"]["annotations"]

    executor.carry_out(closed=["jobs"])
    assert stage.tainted(CLOSED) == {"jobs"}


def test_a_pod_of_kube_scheduler_takes_no_planned_room_and_no_node_that_is_to_be_emptied(kube, stage, start_scheduler):
    executor = stage.operator
    kube.create(node("first", price=2, cpu=64), node("second", price=2, cpu=64))
    kube.create(node("snug", price=1, cpu="900m"), node("busy", price=1), pod("anchor", cpu=3, nodeName="busy"))
    start_scheduler()
    stage.place("first", theirs=1, scheduler="default-scheduler")
    stage.place("second", ours=2)
    commands = executor.command("first", "busy", starts_first=True), executor.command("second", "snug")
    run = executor.carry_out(*commands, max_parallel=1, allow={"otherSchedulers": True})
    assert (run.problem, stage.fill()) == ("", {"busy": 2, "snug": 2})
    assert (stage.tainted(EMPTIED), stage.leftovers()) == ({"first", "second"}, [])


def test_only_replicas_take_turns_at_a_quota_and_the_leaders_own_pod_moves_last(kube, stage, monkeypatch):
    executor = stage.operator
    kube.create_many([node(name, price=1) for name in ("own", "old", "new")])
    stage.place("own", leader=1)
    stage.place("old", a=1, b=1, c=1)
    meta = {"name": "one-spare", "namespace": "default"}
    kube.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": meta, "spec": {"hard": {"pods": "5"}}})
    executor.sees(lambda cluster: "used" in str(cluster.objects["ResourceQuota"]))
    monkeypatch.setattr("tests.rebalance.executor.NAMESPACE", "default")
    [own] = stage.pods("leader")
    monkeypatch.setattr("socket.gethostname", lambda: own)
    run = executor.carry_out(*(executor.command(name, "new", starts_first=True) for name in ("own", "old")))
    floor = stage.floor()
    assert (run.problem, stage.fill(), floor.violations) == ("", {"new": 4}, [])
    assert (floor.started_first, floor.evicted[-1]) == (4, "leader")


def test_a_command_goes_on_when_an_autoscaler_comes_for_its_nodes(kube, stage):
    executor = stage.operator
    kube.create(*(node(name, price=2) for name in ("first", "second")), node("new", price=1))
    stage.place("first", web=1)
    stage.place("second", api=1)
    one, other = (executor.command(name, "new", starts_first=True) for name in ("first", "second"))
    stage.kubelet.start_up = lambda body: 1 if body["metadata"]["labels"]["app"] == "web" else 0
    executor.start(dataclasses.replace(one, moves=one.moves + other.moves, emptied=one.emptied + other.emptied))
    eventually(stage.released)
    taints = [*kube.get("nodes", "second")["spec"]["taints"], {"key": UNNEEDED, "effect": "PreferNoSchedule"}]
    kube.patch("nodes", "second", {"spec": {"taints": taints}})
    run = executor.finish()
    assert (run.record.done.kept, stage.floor().violations) == ({}, [])
    eventually(lambda: stage.fill() == {"new": 2})


def test_pods_whose_room_is_taken_go_elsewhere_and_a_node_that_must_stay_does_not_end_the_command(kube, stage):
    executor = stage.operator
    kube.create(*(node(name, price=2) for name in ("first", "second")), node("taken", price=1), node("spare", price=1))
    stage.place("first", web=1)
    stage.place("second", api=1)
    one, other = (executor.command(name, "taken", starts_first=True) for name in ("first", "second"))
    room = one.moves[0].pod.requests["cpu"]
    kube.create(pod("squatter", cpu=4, nodeName="taken"), pod("anchor", cpu=f"{4000 - room}m", nodeName="spare"))
    kube.create(node("last-resort", price=1), pod("lodger", nodeName="last-resort"))
    executor.sees(lambda cluster: all(cluster.pods_on(name) for name in ("taken", "spare", "last-resort")))
    preferred = NodeGroup("preferred", one.emptied[0], nodes=("first", "second", "taken", "spare"), preference=1)
    groups = [preferred, dataclasses.replace(preferred, name="other", nodes=("last-resort",), preference=0)]
    both = dataclasses.replace(one, moves=one.moves + other.moves, emptied=one.emptied + other.emptied)
    executor.start(both, groups=groups)
    eventually(lambda: "first" not in stage.fill())
    executor.clock.step_until(lambda: executor.run.record.done.kept, 1)
    run = executor.finish()
    assert [(move.pod.node, move.to) for move in run.record.done.moves] == [("first", "spare")]
    assert "no longer fits on taken" in run.record.done.kept["second"].reason
    assert (run.problem, stage.tainted(EMPTIED), stage.floor().violations) == ("", {"first"}, [])
