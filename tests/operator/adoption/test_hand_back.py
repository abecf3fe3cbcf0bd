"""`bursar hand-back` with no leader, against the real controller manager. Each printed command is run."""

import json

import pytest

from bursar._cluster.disruption import REPAIR_NODE, SCALE_DOWN_DISABLED
from bursar._consolidation.pools import take_over_command
from bursar._kube.client import with_client
from bursar._kube.resources import NODES
from bursar._operator.hand_back.run import HandBack
from bursar._operator.hand_back.steps import Change, Scope
from bursar._rebalance.api import guarded
from tests.manual.pages import Reader
from tests.nodegroups.clusters import node_pool
from tests.support import controller, eventually, node, pod, policy
from tests.support.autoscalers import karpenter_definitions
from tests.support.offline import cluster_of

KUBE = "default-scheduler"
EXPANDER = ["--grpc-expander-url=bursar-expander.bursar-system.svc:7000", "--grpc-expander-cert=/etc/bursar/ca.crt"]


def left_in(result):
    """The command for each thing that is left, by its kind and name."""
    lines = result.stdout.splitlines()
    assert not any(line.strip().startswith("kubectl delete nodes") for line in lines)
    return {line.split()[3]: lines[n + 1].strip() for n, line in enumerate(lines) if "Left to you" in line}


def stateful_set(name, **spec):
    return controller(name, 3, kind="StatefulSet", spec=spec)


def without_replicas(kind, name):
    body = controller(name, 0, kind=kind)
    del body["spec"]["replicas"]
    return body


def owned_by(raw):
    owner = {key: raw[key] for key in ("apiVersion", "kind")} | {key: raw["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [owner | {"controller": True}]}


def test_no_pod_is_deleted_whose_successor_would_wait_and_the_printed_commands_finish_the_work(
    kube, bursar, start_controller_manager, kubelet, tmp_path
):
    def pods(scheduler):
        live = (raw for raw in kube.list("pods", "default") if "deletionTimestamp" not in raw["metadata"])
        return {raw["metadata"]["name"]: raw["metadata"]["uid"] for raw in live if scheduler in raw["spec"].values()}

    def apps(scheduler):
        return sorted(name.split("-")[0] for name in pods(scheduler))

    start_controller_manager("deployment", "replicaset", "statefulset", "daemonset", "job", "garbagecollector")
    job = {"template": {"spec": pod()["spec"] | {"restartPolicy": "Never"}}}
    batch = {"apiVersion": "batch/v1", "metadata": {"name": "batch", "namespace": "default"}}
    kube.create(
        node("a"),
        controller("paused", 3),
        stateful_set("canary", podManagementPolicy="Parallel", updateStrategy={"rollingUpdate": {"partition": 2}}),
        stateful_set("manual", updateStrategy={"type": "OnDelete"}),
        stateful_set("helm", podManagementPolicy="Parallel", updateStrategy={"type": "RollingUpdate"}),
        without_replicas("DaemonSet", "agent"),
        batch | {"kind": "Job", "spec": job},
        batch | {"kind": "CronJob", "spec": {"schedule": "@daily", "jobTemplate": {"spec": job}}},
        pod("bare"),
    )
    everything = sorted(["agent", "bare", "batch", "manual", *["canary", "helm", "paused"] * 3])
    eventually(lambda: apps("bursar") == everything)
    kube.patch("deployments", "paused", {"spec": {"paused": True}})
    before = pods("bursar")

    foreseen = left_in(bursar("hand-back", "--dry-run", status=1))
    assert pods("bursar") == before
    left = left_in(bursar("hand-back", status=1))
    waiting = ["bare", "canary-0", "canary-1", next(name for name in before if name.startswith("batch"))]
    assert set(left) == set(foreseen) == {"statefulset/canary", "job/batch", *(f"pod/{name}" for name in waiting)}
    eventually(lambda: apps(KUBE) == sorted(["agent", "canary", "manual", *["helm", "paused"] * 3]))
    assert pods("bursar") == {name: before[name] for name in waiting}
    assert kube.get("deployments", "paused")["spec"]["paused"]
    assert KUBE in str(kube.get("cronjobs", "batch")["spec"]["jobTemplate"])

    reader = Reader(kube, tmp_path)
    for name in ("statefulset/canary", "job/batch", "pod/bare"):
        reader.run(left[name])
    eventually(lambda: apps("bursar") == ["canary", "canary"])
    bursar("hand-back")
    eventually(lambda: apps(KUBE) == everything and not apps("bursar"))
    assert bursar("hand-back").stdout == "Nothing to hand back.\n"


def test_the_autoscalers_get_their_work_back_and_what_an_operator_owns_is_left(kube, bursar, tmp_path):
    def autoscaler(name, *command):
        body = controller(name, 0, schedulerName=KUBE)
        body["spec"]["template"]["spec"]["containers"][0]["command"] = list(command)
        return body

    def command_of(name):
        return kube.get("deployments", name)["spec"]["template"]["spec"]["containers"][0]["command"]

    def disruption(name):
        return kube.get("nodepools", name)["spec"]["disruption"]

    databases = json.loads(json.dumps(karpenter_definitions()[0]).replace("odePool", "osql").replace("odepool", "osql"))
    databases["spec"]["scope"] = "Namespaced"
    consolidating = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "10m"}
    when_empty = {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1h"}
    advised = node_pool("advised", disruption=consolidating)
    kube.create(*karpenter_definitions(), databases, advised, node_pool("unknown", disruption=when_empty))
    reader = Reader(kube, tmp_path)
    reader.run(take_over_command("advised", cluster_of(advised)))
    meta = {"name": "db", "namespace": "default"}
    spec = {"shards": [{"schedulerName": "bursar"}]}
    database = kube.create({"apiVersion": "karpenter.sh/v1", "kind": "Nosql", "metadata": meta, "spec": spec})
    kube.create(
        policy(rebalance={"interval": "5m"}, resize={"namespaceSelector": {}}),
        autoscaler("plain", "run", "--expander=grpc,least-waste", *EXPANDER, "--v=2"),
        autoscaler("script", "sh", "-c", f"run --expander=grpc {' '.join(EXPANDER)}"),
        controller("proxy", 1, metadata=owned_by(database)),
        pod("shard", metadata=owned_by(database)),
        pod("orphan", metadata=owned_by(database | {"metadata": {"name": ".", "uid": "gone"}})),
        controller("forged", 1, metadata=owned_by(database | {"kind": "X\n    kubectl delete nodes --all #"})),
        node("repair", annotations={REPAIR_NODE: "true", SCALE_DOWN_DISABLED: "true"}),
        node("theirs", annotations={REPAIR_NODE: "false", SCALE_DOWN_DISABLED: "true"}),
    )

    in_namespace = {"deployment/proxy", "deployment/forged", "nosql/db", "pod/shard", "pod/orphan"}
    assert set(left_in(bursar("hand-back", "-n", "default", status=1))) == in_namespace
    assert "paused" not in kube.get("schedulingpolicies", "bursar")["spec"]["rebalance"]
    left = left_in(bursar("hand-back", "--kubeconfig", kube.kubeconfig, status=1))
    assert set(left) == {*in_namespace, "nodepool/unknown", "deployment/script"}
    assert left["nosql/db"] == f"kubectl --kubeconfig={kube.kubeconfig} -n default edit nosql.karpenter.sh/db"
    spec = kube.get("schedulingpolicies", "bursar")["spec"]
    assert (spec["rebalance"]["paused"], "resize" in spec) == (True, False)
    assert command_of("plain") == ["run", "--expander=least-waste", "--v=2"]
    assert (disruption("advised"), disruption("unknown")) == (consolidating, when_empty)
    assert [raw["metadata"].get("annotations") for raw in kube.list("nodes")] == [None, {SCALE_DOWN_DISABLED: "true"}]
    reader.run(left["nodepool/unknown"])
    assert disruption("unknown")["consolidationPolicy"] == "WhenEmptyOrUnderutilized"


@pytest.mark.parametrize(("conflicts", "failures"), [(3, 0), (4, 1)])
def test_a_conflict_is_tried_again_and_stops_no_other_step(kube, conflicts, failures):
    kube.create(node("busy"), node("calm"))
    passes = []

    async def label_nodes(scope):
        passes.append(raws := kube.list("nodes"))
        if len(passes) <= conflicts:
            kube.patch("nodes", "busy", {"metadata": {"labels": {"pass": str(len(passes))}}})
        for raw in raws:
            yield Change(NODES, raw, "labelled", guarded({"metadata": {"labels": {"done": "yes"}}}, raw))

    said = []
    hand_back = HandBack(said.append, [], dry_run=False)
    with_client(
        str(kube.kubeconfig), None, lambda client: hand_back._take_all(label_nodes, Scope(client, [], set(), []))
    )
    assert said == ["node/calm: labelled", "node/busy: labelled"][: 2 - failures]
    assert [line.startswith("Failed: node/busy: ") for line in hand_back.left] == [True] * failures
    assert len(passes) == 4
