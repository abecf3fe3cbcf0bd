"""What real controllers write, as the operator's watches and a snapshot each read it."""

import asyncio

from bursar._analysis.snapshot.file import read_snapshot
from bursar._analysis.snapshot.state import build_state
from bursar._cluster.informers import Informers
from bursar._consolidation.candidates import Candidates
from bursar._consolidation.settings import Settings
from bursar._engine.profile import Profile
from bursar._kube.client import Client
from bursar._kube.credentials import Credentials
from bursar.framework import Cluster
from tests.support import controller, eventually, namespace, node

RECREATE = {"strategy": {"type": "Recreate", "rollingUpdate": None}}
NO_SURGE = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
BUDGETS = {
    "one": {"minAvailable": 1},
    "all": {"minAvailable": "100%"},
    "none-down": {"maxUnavailable": 0},
    "two": {"minAvailable": 2},
}


def mounting(name, path):
    mounts = [{"name": "files", "mountPath": path}]
    return controller(name, 1, volumes=[{"name": "files", "emptyDir": {}}], container={"volumeMounts": mounts})


def budget(name):
    spec = {"selector": {"matchLabels": {"app": name}}, **BUDGETS[name]}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}


def causes(cluster):
    candidates = Candidates(cluster, Settings({"bursar": Profile()}))
    blockers = {pod.labels["app"]: candidates.pod_blocker(pod) for pod in cluster.pods.values()}
    return {name: blocker and blocker.cause.value for name, blocker in blockers.items()}


async def watched(kubeconfig):
    async with Client(Credentials(str(kubeconfig))) as client:
        informers = Informers(client, Cluster())
        watching = asyncio.create_task(informers.run())
        await informers.wait_synced()
        watching.cancel()
        return informers.cluster


def test_which_only_replicas_move(kube, operator_kubeconfig, start_controller_manager, start_kubelet, bursar, tmp_path):
    meta = {"name": "one-pod", "namespace": "tight"}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": meta, "spec": {"hard": {"pods": "1"}}}
    kube.create(node("a", price=1), namespace("tight"), quota, *map(budget, BUDGETS))
    wanted = [
        *(controller(name, 1) for name in ("plain", "changed", *BUDGETS)),
        controller("recreate", 1, spec=RECREATE),
        controller("no-surge", 1, spec=NO_SURGE),
        controller("quota", 1, metadata={"namespace": "tight"}),
        mounting("tmp", "/tmp"),
        mounting("data", "/srv/private"),
    ]
    for each in wanted:
        each["spec"]["template"]["spec"]["nodeName"] = "a"
    kube.create(*wanted)
    start_kubelet(run_pods=True)
    start_controller_manager("deployment", "replicaset", "disruption", "resourcequota")
    eventually(lambda: sum(each["status"].get("readyReplicas", 0) for each in kube.list("deployments")) == len(wanted))
    eventually(lambda: all(each["status"]["currentHealthy"] for each in kube.list("poddisruptionbudgets", "default")))
    kube.patch("deployments", "changed", {"spec": RECREATE})
    eventually(lambda: kube.get("deployments", "changed")["status"]["observedGeneration"] == 2)
    # This is why Deployments are watched: the ReplicaSet still says that it may surge.
    (replica_set,) = kube.list("replicasets", labelSelector="app=changed")
    assert replica_set["metadata"]["annotations"]["deployment.kubernetes.io/max-replicas"] == "2"

    expected = {
        **dict.fromkeys(("plain", "one", "all", "none-down", "tmp")),
        **dict.fromkeys(("changed", "recreate", "no-surge", "quota"), "SingleReplica"),
        "two": "DisruptionBudget",
        "data": "LocalStorage",
    }
    assert causes(asyncio.run(watched(operator_kubeconfig))) == expected
    file = tmp_path / "snapshot.json"
    bursar("snapshot", file)
    assert "/tmp" not in file.read_text()
    assert "/srv" not in file.read_text()
    assert causes(build_state(read_snapshot(str(file))).cluster) == expected
