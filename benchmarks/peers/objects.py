"""The workloads as Kubernetes objects."""

from collections.abc import Iterator

from benchmarks.peers.instances import ZONES, Size
from benchmarks.peers.workload import Workload
from tests.nodegroups.clusters import ZONE, daemon_set
from tests.support import controller
from tests.support.storage import claim, volume

NAMESPACE = "shop"
UNRECORDED = "default"  # A namespace whose pods do not count as changes to the cluster.
KUBE_SCHEDULER = "default-scheduler"
RELEASE = "example.com/release"


def daemon(name: str, size: Size) -> dict:
    everywhere = {"tolerations": [{"operator": "Exists"}], "priorityClassName": "system-node-critical"}
    return daemon_set(name, **size.quantities(), schedulerName=KUBE_SCHEDULER, **everywhere)


def objects(workload: Workload) -> Iterator[dict]:
    """In the order in which to create them."""
    if workload.budget:
        yield {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": workload.name, "namespace": NAMESPACE},
            "spec": {"maxUnavailable": workload.budget, "selector": _selector(workload)},
        }
    if workload.kind == "Job":
        yield _job(workload)
    elif workload.kind == "StatefulSet":
        yield from _stateful_set(workload)
    else:
        yield _controller(workload)


def deployment_patch(workload: Workload) -> dict:
    template = {"metadata": {"annotations": {RELEASE: str(workload.release)}}}
    return {"spec": {"replicas": workload.replicas, "template": template}}


def _selector(workload: Workload) -> dict:
    return {"matchLabels": {"app": workload.name}}


def _controller(workload: Workload, **fields) -> dict:
    annotations = {RELEASE: str(workload.release)}
    if workload.protected:
        annotations["karpenter.sh/do-not-disrupt"] = "true"
    if workload.spread:
        over_zones = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": workload.spread}
        fields["topologySpreadConstraints"] = [over_zones | {"labelSelector": _selector(workload)}]
    return controller(
        workload.name,
        workload.replicas,
        kind=workload.kind,
        metadata={"namespace": NAMESPACE},
        annotations=annotations,
        schedulerName=KUBE_SCHEDULER,
        **workload.size.quantities(),
        **fields,
    )


def _job(workload: Workload) -> dict:
    body = _controller(workload, restartPolicy="Never")
    retry_when_evicted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    spec = {
        "parallelism": workload.replicas,
        "completions": workload.replicas,
        "podFailurePolicy": {"rules": [retry_when_evicted]},
        "template": body["spec"]["template"],
    }
    return body | {"apiVersion": "batch/v1", "spec": spec}


def _stateful_set(workload: Workload) -> Iterator[dict]:
    """Each replica has a disk in a zone of its own."""
    for number in range(workload.replicas):
        name = f"data-{workload.name}-{number}"
        in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [ZONES[number % len(ZONES)]]}]}
        affinity = {"required": {"nodeSelectorTerms": [in_zone]}}
        yield volume(name, storageClassName="", claimRef={"namespace": NAMESPACE, "name": name}, nodeAffinity=affinity)
        yield claim(storageClassName="", volumeName=name) | {"metadata": {"name": name, "namespace": NAMESPACE}}
    template = {"metadata": {"name": "data"}, "spec": claim(storageClassName="")["spec"]}
    yield _controller(workload, spec={"serviceName": workload.name, "volumeClaimTemplates": [template]})
