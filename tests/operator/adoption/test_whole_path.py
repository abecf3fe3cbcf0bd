"""From the last release to an empty cluster, as the manual tells it."""

import json
import shutil
from pathlib import Path

import yaml

from bursar._analysis.snapshot.policies import read_policies
from bursar._api.installation import WEBHOOK_CONFIGURATION
from bursar._sandbox.process import free_port
from tests.manual.pages import blocks
from tests.support import ROOT, eventually, node, pod, policy
from tests.support.kube import Kube, condition
from tests.support.objects import namespace
from tests.support.operator import call_webhook_at, shipped_objects

RELEASED = Path(__file__).with_name("released")
LABEL, KUBE = "bursar.dev/scheduler", "default-scheduler"


def deployment(name, scheduler=None, **fields):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(schedulerName=scheduler, **fields)["spec"]}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template, "strategy": {"type": "Recreate"}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "shop"},
        "spec": spec,
    }


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_policy_file_of_the_last_release_opens_whole():
    [profile] = read_policies(str(RELEASED / "policy.yaml"))
    written = yaml.safe_load((RELEASED / "policy.yaml").read_text())["spec"]
    assert holds(profile.spec.model_dump(by_alias=True, mode="json"), written)


def test_upgrade_label_roll_hand_back_and_uninstall(
    kube, bursar, start_webhook, scheduler_of, start_controller_manager, kubelet
):
    def status(code):
        return json.loads(bursar("status", "-o", "json", status=code).stdout)

    def schedulers():
        return sorted(
            (each["metadata"]["labels"]["app"], each["spec"]["schedulerName"]) for each in kube.list("pods", "shop")
        )

    kube.kubectl("apply", "-f", RELEASED / "install.yaml")
    kube.kubectl("apply", "-f", RELEASED / "policy.yaml")
    stored = kube.get("schedulingpolicies", "released")["spec"]
    kube.kubectl("apply", "-f", "-", stdin=bursar("manifests", "--with", "webhook").stdout)
    [container] = kube.get("deployments", "bursar", "bursar-system")["spec"]["template"]["spec"]["containers"]
    assert "BURSAR_ADMISSION_ADDRESS" in [variable["name"] for variable in container["env"]]
    kube.create(node("a"), node("b", price=1), namespace("shop"), deployment("web"))
    start_controller_manager("deployment", "replicaset", "namespace")
    eventually(lambda: schedulers() == [("web", KUBE)] * 2)
    replica = start_webhook()
    kube.wait_policy("released")
    assert kube.get("schedulingpolicies", "released")["spec"] == stored
    eventually(lambda: kube.get("nodes", "a")["metadata"].get("annotations", {}).get("bursar.dev/cost") == "0.2")
    kube.patch("schedulingpolicies", "released", {"spec": {"pricing": {"sources": stored["pricing"]["sources"][:1]}}})
    eventually(lambda: condition(kube.get("schedulingpolicies", "released"), "PriceSources").get("status") == "True")

    kube.kubectl("label", "namespace", "shop", f"{LABEL}=bursar")
    scheduler_of.wait(pod(namespace="shop", schedulerName=None), "bursar")
    kube.kubectl("-n", "shop", "rollout", "restart", "deployment/web")
    kube.create(deployment("huge", "thrifty", cpu="64"))
    eventually(lambda: len(kube.placements("shop")) == 2)
    eventually(lambda: sum(bool(condition(each, "PodScheduled")) for each in kube.list("pods", "shop")) == 4)
    found = status(0)
    assert (found["leader"]["version"], found["costPerHour"]) == (bursar("--version").stdout.split()[-1], 1.2)
    assert [(each["podShare"], each["cpuPlaced"]) for each in found["namespaces"] if each["label"]] == [(1, 0.2)]
    assert (found["pending"], bool(found["webhook"]["lastCalled"])) == ({"Unschedulable: Insufficient cpu": 2}, True)

    before = schedulers()
    assert "deployment/huge in shop" in bursar("hand-back", "--dry-run").stdout
    assert (schedulers(), LABEL in kube.get("namespaces", "shop")["metadata"]["labels"]) == (before, True)
    assert "bursar still runs" in bursar("hand-back").stdout
    eventually(lambda: schedulers() == [("huge", KUBE)] * 2 + [("web", "bursar")] * 2)
    replica.stop()
    kube.kubectl("delete", "-f", ROOT / "manifests/optional/webhook.yaml", "-f", ROOT / "manifests", "--timeout=120s")
    bursar("hand-back")
    assert bursar("hand-back").stdout == "Nothing to hand back.\n"
    kube.kubectl("delete", "-f", ROOT / "crds")
    assert [each["metadata"].get("annotations") for each in kube.list("nodes")] == [
        None,
        {"bursar.dev/cost-override": "1"},
    ]
    assert not kube.exists("leases", "bursar", "kube-system")


def test_status_and_explain_name_what_is_wrong(kube, bursar, start_webhook):
    kube.create(node("a"), namespace("shop", {LABEL: "brusar"}), pod("waits"), pod("lost", schedulerName="bursaar"))
    kube.create(policy("broken", scores=["NoSuchScore"]))
    printed = bursar("status", status=1).stdout
    for words in ("no leader", "no price for a", f"shop {LABEL}=bursar", "not installed", "keeps default/lost pending"):
        assert words in printed
    assert "no leader runs" in bursar("explain", "waits").stdout
    assert "no policy serves the scheduler name bursaar" in bursar("explain", "lost").stdout

    start_webhook(called=False)
    kube.wait_policy("broken", ready=False)
    kube.patch("namespaces", "shop", {"metadata": {"labels": {LABEL: "bursar"}}})
    kube.kubectl("apply", "-f", ROOT / "manifests/optional/reader.yaml")
    kube.kubectl(
        "create", "clusterrolebinding", "reader", "--clusterrole=bursar-reader", "--serviceaccount=default:reader"
    )
    kube.kubectl("create", "serviceaccount", "reader")
    call_webhook_at(kube, f"127.0.0.1:{free_port()}")  # Nothing listens there.
    reader = kube.control_plane.service_account_kubeconfig("default", "reader")

    def missed():
        name = kube.create(pod(None, namespace="shop", schedulerName=None, metadata={"generateName": "p"}))
        printed = bursar("status", "--kubeconfig", reader, status=1).stdout
        assert "not being called" in printed, name
        return printed

    printed = eventually(missed)
    assert ("policy broken" in printed, "no leader" in printed, "may not read" in printed) == (True, False, False)


def test_overlay_sets_the_image_and_picks_optional_parts(kube, tmp_path):
    for name in ("crds", "manifests"):
        shutil.copytree(ROOT / name, tmp_path / "bursar" / name)
    shutil.copy(ROOT / "kustomization.yaml", tmp_path / "bursar")
    base = kube.kubectl("kustomize", tmp_path / "bursar")
    everything = [body for folder in ("crds", "manifests") for body in shipped_objects(folder)]
    assert sorted(map(repr, map(identity, yaml.safe_load_all(base)))) == sorted(map(repr, map(identity, everything)))
    manual = (ROOT / "docs/operating.md").read_text()
    (tmp_path / "kustomization.yaml").write_text(next(body for _, body in blocks(manual) if "resources:" in body))
    kube.kubectl("apply", "-k", tmp_path)
    [container] = kube.get("deployments", "bursar", "bursar-system")["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["env"][0]["name"]) == (
        "registry.example/bursar:0.2.0",
        "BURSAR_ADMISSION_ADDRESS",
    )
    assert kube.exists("mutatingwebhookconfigurations", WEBHOOK_CONFIGURATION)


def identity(body):
    return body["kind"], body["metadata"]["name"]


def test_lease_has_its_own_level_of_priority(kube, operator_kubeconfig):
    kube.kubectl("apply", "-f", ROOT / "manifests/15-priority.yaml")
    level = kube.get("prioritylevelconfigurations", "leader-election")["metadata"]["uid"]
    [user] = yaml.safe_load(operator_kubeconfig.read_text())["users"]
    account = Kube(kube.control_plane, user["user"]["token"])

    def level_of(path):
        return account._pool.request("GET", path, headers=account._authorization).headers[
            "X-Kubernetes-PF-PriorityLevel-UID"
        ]

    eventually(lambda: level_of(kube.path("leases", "bursar", "kube-system")) == level)
    assert level_of("/api/v1/pods") != level
