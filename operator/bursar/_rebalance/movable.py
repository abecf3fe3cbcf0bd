"""What a rebalance must leave alone, beyond what `_cluster.disruption` pins: it restarts pods, and does so now."""

from collections.abc import Iterator, Mapping

from bursar._api.rebalance import Allow, RebalanceLimits
from bursar._cluster.disruption import evictable_pods, is_being_removed, is_safe_to_evict, why_node_stays, why_pinned
from bursar._cluster.objects import CONTROLLERS
from bursar._cluster.workloads import Health, Replicas, Workload, with_template_size, workload_of
from bursar._consolidation.pools import why_pool_keeps
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement
from bursar._nodegroups.groups import NodeGroup
from bursar.framework import GANG_LABEL, Cluster, Mask, Node, Pod, Selector


def replacement_of(pod: Pod, cluster: Cluster) -> Pod:
    return as_replacement(with_template_size(pod, cluster), cluster)


def no_worse(profile: Profile, replacement: Pod, origin: str, cluster: Cluster) -> Iterator[tuple[str, Mask]]:
    """Each preference of the pod, with the nodes that meet it as well as its old one. The old pod must be gone."""
    for preference in profile.preferences(replacement, cluster):
        yield preference.name, preference.met >= preference.met[cluster.row_of[origin]]


def with_room(profile: Profile, pod: Pod, nodes: Mask, cluster: Cluster) -> Mask:
    """A quick test, before the filters."""
    for resource, amount in profile.fit.needs(pod, cluster).items() if profile.fit else ():
        nodes = nodes & (cluster.free(resource) >= amount)
    return nodes


def above_minimum(group: NodeGroup, cluster: Cluster) -> int:
    """How many of a group's nodes are worth emptying. Those that are empty already will be the first to go."""
    return sum(bool(evictable_pods(name, cluster)) for name in group.nodes) - group.min_size


def at_minimum(group: NodeGroup) -> str:
    return f"its group {group.name} has a minimum size of {group.min_size}"


class Movable:
    """Answers for the cluster as it was when first asked: make a new one after it has changed."""

    def __init__(self, cluster: Cluster, profiles: Mapping[str, Profile], limits: RebalanceLimits) -> None:
        self._cluster, self.profiles, self.limits = cluster, profiles, limits
        self._health: dict[Workload | None, Health] = {}

    def why_node_stays(self, node: Node) -> str:
        if is_being_removed(node.taints):
            return "it is about to be removed"
        return why_node_stays(node) or why_pool_keeps(node, self._cluster)

    def why_not_emptied(self, node: Node) -> str:
        """Empty if the node could go, and each of its pods could be evicted at once."""
        reasons = (
            f"{pod.key} {why}"
            for pod in evictable_pods(node.name, self._cluster)
            if (why := self.why_it_stays_now(pod))
        )
        return self.why_node_stays(node) or next(reasons, "")

    def why_it_stays_now(self, pod: Pod) -> str:
        """Empty for a pod that could be evicted at once."""
        return self.why_pod_stays(pod) or self.why_not_now(pod) or why_pinned(pod, self._cluster)

    def why_pod_stays(self, pod: Pod) -> str:
        """Completes "the pod ...". Empty if it may be moved when its workload and its budget can spare it."""
        cluster, profile = self._cluster, self.profiles.get(pod.spec.scheduler_name)
        if pod.uid in cluster.nominees:
            return "is about to be placed there"
        if profile is None:
            return f"is scheduled by {pod.spec.scheduler_name}"
        if reason := why_pinned(pod, cluster, budget_may_recover=True):
            return reason
        if profile.extenders_for(pod):
            return "needs an extender, whose answer cannot be foreseen"
        return self._why_out_of_scope(pod, profile) or ("" if is_safe_to_evict(pod) else self._why_harmed(pod, profile))

    def why_not_now(self, pod: Pod) -> str:
        """Empty if its workload can spare one replica."""
        problem = self._health_of(pod).problem
        return problem and f"belongs to {workload_of(pod)}, which {problem}"

    def _health_of(self, pod: Pod) -> Health:
        if (workload := workload_of(pod)) not in self._health:
            self._health[workload] = self._cluster.index(Replicas).health(pod)
        return self._health[workload]

    def _why_out_of_scope(self, pod: Pod, profile: Profile) -> str:
        cluster, rules = self._cluster, profile.spec.rebalance
        if rules and rules.namespace_selector:
            selector = Selector.parse(rules.namespace_selector.model_dump(by_alias=True))
            if not selector.matches(cluster.namespace_labels(pod.namespace)):
                return "is in a namespace that the policy's namespaceSelector leaves out"
        if rules and rules.node_selector:
            selector = Selector.parse(rules.node_selector.model_dump(by_alias=True))
            if not selector.matches(cluster.nodes[pod.node].labels):
                return "is on a node that the policy's nodeSelector leaves out"
        return ""

    def _why_harmed(self, pod: Pod, profile: Profile) -> str:
        """Why a restart would cost an outage or lose work."""
        allowed: list[Allow] = [rules.allow for rules in (self.limits, profile.spec.rebalance) if rules]
        kind = pod.owner.kind if pod.owner else ""
        if pod.labels.get(GANG_LABEL) or pod.spec.group:
            return "is in a gang"
        if kind not in CONTROLLERS:
            return (
                "" if any(kind in each.controllers for each in allowed) else f"belongs to a {kind}, and may lose work"
            )
        if self._health_of(pod).replicas < 2 and not any(each.single_replicas for each in allowed):
            return "is its workload's only replica"
        return ""
