"""Whether a pod's replacement may start while the pod still runs.

The executor starts it by taking the label `pod-template-hash` off the old pod, so that its ReplicaSet makes another.
"""

from bursar._cluster.budgets import Budgets
from bursar._cluster.objects import DEPLOYMENT, DESIRED_REPLICAS, MAX_REPLICAS, UNREADABLE
from bursar._cluster.quotas import Quotas
from bursar._cluster.workloads import TEMPLATE_HASH, annotated_count, service_selectors
from bursar._consolidation.disks import exclusive_disks
from bursar.framework import Cluster, Json, Pod, controller_of, workload_of


def may_start_first(replacement: Pod, cluster: Cluster) -> bool:
    """Whether it may anywhere. Spread rules, anti-affinity and host ports are for the filters to judge."""
    return (
        _may_surge(replacement, cluster)
        and not any(exclusive_disks(replacement, cluster))
        and not _names_a_device_claim(replacement)
        and not _is_selected_by_hash(replacement, cluster)
        and cluster.index(Quotas).admit(replacement)
    )


def allows_eviction_after_surge(status: Json) -> bool:
    """Of a budget that allows none now: whether one more Ready pod is all that it lacks.

    The old pod still counts as healthy but has no controller, so the number that the budget wants stays the same.
    With more healthy pods than it wants, something else is in the way, such as a controller that it cannot find.
    """
    healthy = status.get("currentHealthy")
    return bool(healthy) and healthy == status.get("desiredHealthy")


def forbids_surge(deployment: Json) -> bool:
    strategy = deployment["spec"].get("strategy", {})
    return strategy.get("type") == "Recreate" or (strategy.get("rollingUpdate") or {}).get("maxSurge") in (0, "0", "0%")


def _may_surge(pod: Pod, cluster: Cluster) -> bool:
    replica_set = controller_of(pod, cluster)
    if TEMPLATE_HASH not in pod.labels or not replica_set:
        return False
    if any(owner.get("kind") != "Deployment" for owner in replica_set["metadata"].get("ownerReferences", ())):
        return False
    # A change of strategy reaches the annotations only with the next rollout or scaling, so the Deployment counts too.
    workload = workload_of(pod)
    deployment = workload and cluster.objects[DEPLOYMENT].get(f"{workload.namespace}/{workload.name}")
    if DEPLOYMENT in cluster.objects[UNREADABLE] or (deployment and forbids_surge(deployment)):
        return False
    desired = annotated_count(replica_set, DESIRED_REPLICAS)
    most = annotated_count(replica_set, MAX_REPLICAS)
    return desired is not None and most is not None and most > desired


def _names_a_device_claim(pod: Pod) -> bool:
    """Such a claim stays allocated on the old node while the old pod runs. One from a template is made anew."""
    return any(entry.get("resourceClaimName") for entry in pod.spec.resource_claims)


def _is_selected_by_hash(pod: Pod, cluster: Cluster) -> bool:
    """Without that label, the old pod would lose its traffic, or its budget's protection."""
    selectors = (*service_selectors(pod, cluster), *cluster.index(Budgets).selectors(pod))
    return any(requirement.key == TEMPLATE_HASH for selector in selectors for requirement in selector)
