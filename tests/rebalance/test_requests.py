"""`bursar rebalance --apply` asks the leader, and the run lasts only while the command does."""

import json
import signal

from tests.rebalance.scene import start_scene
from tests.support import ROOT, eventually, node, pod, replica

OPTIONAL = ROOT / "manifests/optional"
MOVABLE = {"kind": "Job", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}


def apply_request(name, **spec):
    return {"apiVersion": "bursar.dev/v1alpha1", "kind": "RebalanceRequest", "metadata": {"name": name}, "spec": spec}


def held_move(kube):
    """One pod to move, whose eviction is refused for as long as its budget's status is not current."""
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    meta = {"name": "web", "namespace": "default"}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": meta, "spec": spec}
    kube.create(node("cheap", price=1), node("costly", price=2), budget, pod("anchor", nodeName="cheap"))
    name = kube.create(replica("web", "costly", **MOVABLE))["metadata"]["name"]
    kube.patch("pods", name, {"status": {"phase": "Running"}}, subresource="status")
    kube.patch("poddisruptionbudgets", "web", {"status": {"disruptionsAllowed": 1}}, subresource="status")
    kube.kubectl("apply", "-f", OPTIONAL / "rebalancer.yaml")


def is_draining(kube):
    return "bursar.dev/rebalancing" in [each["key"] for each in kube.get("nodes", "costly")["spec"].get("taints", ())]


def test_a_run_ends_with_its_command_or_its_leader_and_no_request_is_left(kube, bursar, start_apply, start_operator):
    def start():
        run = start_apply()
        eventually(lambda: is_draining(kube))
        return run

    held_move(kube)
    assert "no leader" in bursar("rebalance", "--apply", status=1).stderr
    kube.create(apply_request("abandoned", heartbeat=7))
    leader = start_operator()  # With no policy at all.

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        run = start()
        if number == signal.SIGINT:
            assert "another rebalance is running" in bursar("rebalance", "--apply", status=1).stderr
        run.send_signal(number)
        assert "stopped after 0 eviction(s): interrupted" in run.communicate(timeout=60)[0]
        assert (run.returncode, is_draining(kube)) == (1, False)

    start().kill()
    eventually(lambda: not kube.list("rebalancerequests") and not is_draining(kube))
    assert "request abandoned stopped: nothing was heard" in leader.log()
    assert leader.log().count("nothing was heard") == 2

    run = start()
    leader.kill()
    kube.delete("leases", "bursar", "kube-system")  # Only so that the test need not wait for it to run out.
    start_operator()
    assert "the leader has" in run.communicate(timeout=60)[0]
    assert run.returncode == 1
    eventually(lambda: not kube.list("rebalancerequests") and not is_draining(kube))


def test_the_requester_role_is_enough_and_the_leader_plans_with_the_given_prices(kube, scene, bursar, tmp_path):
    def apply(*flags, status=0):
        return bursar("rebalance", "--apply", "--kubeconfig", user, *flags, status=status)

    def bind(role):
        kube.kubectl("apply", "-f", OPTIONAL / f"{role}.yaml")
        kube.kubectl(
            "create", "clusterrolebinding", role, f"--clusterrole=bursar-{role}", "--serviceaccount=default:me"
        )

    scene.deploy([node(f"n{n}") for n in range(3)], ["web"], cpu="1")
    kube.kubectl("create", "serviceaccount", "me")
    user = kube.control_plane.service_account_kubeconfig("default", "me")
    assert "--with requester" in apply(status=1).stderr

    bind("requester")
    refused = apply("--max-moves=1", status=1)
    assert "estimates from OpenCost's default rates" in refused.stdout
    assert "rebalancer" in refused.stderr

    bind("reader")
    kube.kubectl("apply", "-f", OPTIONAL / "rebalancer.yaml")
    (tmp_path / "prices.csv").write_text("node,price\nn0,3\nn1,1\nn2,2\n")
    answer = json.loads(apply("--prices", tmp_path / "prices.csv", "-o", "json").stdout)
    applied = answer["applied"]
    assert (answer["saving"], applied["saving"], applied["moves"], applied["stopped"]) == (5, 5, 2, None)
    assert (scene.fill(), scene.floor().violations) == ({"n1": 3}, [])
    assert not kube.list("rebalancerequests")

    kube.kubectl("delete", "-f", ROOT / "crds/rebalancerequests.yaml")
    assert "CRD is not installed" in apply(status=1).stderr


def test_with_only_the_crds_a_narrower_policy_ends_the_run_after_the_move_under_way(
    kube, request, start_operator, start_apply
):
    kube.delete("deployments", "bursar", "bursar-system")  # Its pods would never start here.
    scene = start_scene(request, lambda: start_operator({"BURSAR_NAMESPACE": "absent"}, kubeconfig=kube.kubeconfig))
    scene.decay(3, ["web"], cpu="1")
    scene.kubelet.start_up = lambda _: 3
    run = start_apply()
    eventually(lambda: len(kube.list("pods", "default")) > 3)
    scene.rebalance(interval="1h", namespaceSelector={"matchLabels": {"may": "move"}})
    printed = run.communicate(timeout=60)[0]
    assert "stopped after 1 eviction(s): the policy bursar has changed" in printed
    assert (run.returncode, sorted(scene.fill().values()), scene.floor().violations) == (1, [1, 2], [])
