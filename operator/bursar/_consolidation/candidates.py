"""May this pod move, and may this node go? The planner, the executor and the report all ask here."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterator

from bursar._api.installation import KUBE_SCHEDULER, own_namespace
from bursar._api.memory import backing_off
from bursar._api.rebalance import Allow, LabelSelector
from bursar._cluster import disruption
from bursar._cluster.blockers import Blocker, Cause
from bursar._cluster.budgets import Budgets, EmptySelector
from bursar._cluster.pod import SIZED_BY_VPA
from bursar._cluster.routing import is_never_routed
from bursar._cluster.sizes import NEW_POD_REQUESTS
from bursar._cluster.spec import Spec
from bursar._cluster.spot_choice import spot_choice, spot_percentage
from bursar._cluster.types import Labels
from bursar._cluster.workloads import Health, Replicas, Workload, with_template_size, workload_of
from bursar._consolidation.accelerator_models import AcceleratorModels
from bursar._consolidation.disks import disk_of_node, exclusive_disks
from bursar._consolidation.node_states import NodeStates
from bursar._consolidation.pools import pool_blocker, pool_of
from bursar._consolidation.settings import Settings
from bursar._consolidation.surge import allows_eviction_after_surge, may_start_first
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement
from bursar._engine.steering import DRAINING
from bursar._pricing.suspects import Suspects
from bursar.framework import Cluster, Mask, Node, Pod, Selector

_PASSING = (Cause.UNSETTLED, Cause.BUDGET)


class Candidates:
    """Judges workloads and pools as they were when first asked: make a new one after the cluster has changed."""

    def __init__(self, cluster: Cluster, settings: Settings, suspects: Suspects | None = None) -> None:
        self._suspects = suspects.nodes if suspects else {}
        self._cluster = cluster
        self._settings = settings
        self._nodes_backing_off = backing_off(settings.memory.nodes, cluster.now)
        self._workloads_backing_off = backing_off(settings.memory.workloads, cluster.now)
        self._selects_nodes = any(
            each.spec.rebalance and each.spec.rebalance.node_selector for each in settings.profiles.values()
        )
        self._allows: dict[str, Allow] = {}
        self._pools: dict[str, Blocker | None] = {}
        self._health: dict[Workload | None, Health] = {}
        self._verdicts: dict[Hashable, list[Blocker]] = {}
        self._starts_first: dict[Hashable, bool] = {}
        self._new_specs: dict[Hashable, Spec] = {}
        self._has_disks: dict[Spec, bool] = {}
        self._disk_users: dict[str, dict[str, list[Pod]]] = {}

    # Nodes

    def node_blocker(self, node: Node) -> Blocker | None:
        """What would keep the node even if its pods had moved."""
        if blocker := disruption.node_blocker(node, self._cluster):
            return blocker
        if suspect := self._suspects.get(node.name):
            return Blocker(Cause.SUSPECT_PRICE, suspect.reason)
        if (pool := pool_of(node)) not in self._pools:
            self._pools[pool] = pool_blocker(pool, self._cluster)
        return self._pools[pool]

    def blockers(self, node: Node) -> Iterator[Blocker]:
        """The node's own, and then one for each pod that keeps it. Lazy, since most callers need only the first."""
        if blocker := self.node_blocker(node):
            yield blocker
        yield from filter(None, map(self.pod_blocker, disruption.evictable_pods(node.name, self._cluster)))

    def in_service(self) -> Mask:
        """The nodes that any pod may be moved to, as the cluster is now."""
        return self._cluster.index(NodeStates).in_service & ~self._cluster.named(
            [*self._nodes_backing_off, *self._suspects]
        )

    # Whether a pod may move

    def pod_blocker(self, pod: Pod, *, evicts_first: bool = False) -> Blocker | None:
        """What keeps the pod from moving now. A lasting cause comes before DisruptionBudget and WorkloadUnsettled.

        With `evicts_first`, it is judged as if its replacement could not start beside it.
        """
        found = self._unnamed_blockers(pod, evicts_first)
        return _named(found[0], pod) if found else None

    def pod_blockers(self, pod: Pod, *, evicts_first: bool = False) -> list[Blocker]:
        """All that keep it, starting with those that no setting lifts."""
        return [_named(each, pod) for each in self._unnamed_blockers(pod, evicts_first)]

    def starts_first(self, pod: Pod) -> bool:
        """Whether its replacement may run beside it."""
        if (key := _likeness(pod)) not in self._starts_first:
            self._starts_first[key] = may_start_first(self.replacement_of(pod), self._cluster)
        return self._starts_first[key]

    def _unnamed_blockers(self, pod: Pod, evicts_first: bool) -> list[Blocker]:
        key = _likeness(pod), evicts_first
        if (shared := self._verdicts.get(key)) is None:
            shared = self._verdicts[key] = sorted(self._of_its_like(pod, evicts_first), key=_precedence)
        own = list(self._of_its_place(pod))
        return sorted([*own, *shared], key=_precedence) if own else shared

    def _of_its_place(self, pod: Pod) -> Iterator[Blocker]:
        """What may differ between the replicas of a workload."""
        if pod.uid in self._cluster.nominees:
            yield Blocker(Cause.PROTECTED, "is about to be placed there")
        rules = self.profile_of(pod).spec.rebalance if self._selects_nodes else None
        if rules and not selects(rules.node_selector, self._cluster.nodes[pod.node].labels):
            yield Blocker(Cause.OUT_OF_SCOPE, "is on a node that the policy's nodeSelector leaves out")
        if pod.spec.volumes and (blocker := self._disk_blocker(pod)):
            yield blocker

    def _of_its_like(self, pod: Pod, evicts_first: bool) -> Iterator[Blocker]:
        yield from self._of_its_policy(pod)
        allow = self._allowed(pod)
        for blocker in disruption.pod_blockers(pod, self._cluster.now, self._cluster):
            lifted_by_storage = blocker.cause is Cause.LOCAL_STORAGE and allow.local_storage
            lifted_by_kind = blocker.cause is Cause.CONTROLLER and blocker.kind in allow.controllers
            if not (lifted_by_storage or lifted_by_kind):
                yield blocker
        if pod.owner:
            yield from self._of_its_workload(pod, allow, evicts_first)
            yield from self._of_its_budgets(pod, evicts_first)
        elif disruption.is_safe_to_evict(pod):  # An autoscaler may delete it, but nothing would start it elsewhere.
            yield disruption.NO_CONTROLLER

    def _of_its_policy(self, pod: Pod) -> Iterator[Blocker]:
        profile = self.profile_of(pod)
        rules = profile.spec.rebalance
        if rules and not selects(rules.namespace_selector, self._cluster.namespace_labels(pod.namespace)):
            yield Blocker(Cause.OUT_OF_SCOPE, "is in a namespace that the policy's namespaceSelector leaves out")
        if self.is_served(pod):
            if profile.extenders_for(pod):
                yield Blocker(Cause.EXTENDER, "needs an extender, whose answer cannot be foreseen")
        elif not self._allowed(pod).other_schedulers and not is_add_on(pod):
            yield Blocker(Cause.OTHER_SCHEDULER, f"is scheduled by {pod.spec.scheduler_name}", "allow.otherSchedulers")
        if not self.is_served(pod) and pod.spec.tolerates(DRAINING):
            yield Blocker(Cause.PROTECTED, "tolerates every taint, so its replacement cannot be kept off the node")

    def _of_its_workload(self, pod: Pod, allow: Allow, evicts_first: bool) -> Iterator[Blocker]:
        workload = workload_of(pod)
        if backoff := self._workloads_backing_off.get(str(workload)):
            reason = f"belongs to {workload}, which backs off after a failed move"
            yield Blocker(Cause.BACKOFF, f"{reason} ({backoff.reason})" if backoff.reason else reason)
        if workload not in self._health:
            self._health[workload] = self._cluster.index(Replicas).health(pod)
        health = self._health[workload]
        if health.problem:
            yield Blocker(Cause.UNSETTLED, f"belongs to {workload}, which {health.problem}")
        may_be_down = allow.single_replicas or disruption.is_safe_to_evict(pod) or not disruption.is_replica(pod)
        if health.replicas < 2 and not may_be_down and (evicts_first or not self.starts_first(pod)):
            yield Blocker(Cause.SINGLE_REPLICA, "is its workload's only replica", "allow.singleReplicas")

    def _of_its_budgets(self, pod: Pod, evicts_first: bool) -> Iterator[Blocker]:
        budgets = self._cluster.index(Budgets).covering(pod, EmptySelector.COVERS_NAMESPACE)
        if len(budgets) > 1:
            yield Blocker(Cause.PROTECTED, "is under several disruption budgets, so Kubernetes refuses to evict it")
        if pod.namespace == "kube-system" and not (
            budgets or _is_of_deployment(pod) or disruption.is_safe_to_evict(pod)
        ):
            yield Blocker(Cause.PROTECTED, "is in kube-system and has no disruption budget")
        for key, status in budgets.items():
            if status.get("disruptionsAllowed", 0) > 0:
                continue
            if evicts_first or not (allows_eviction_after_surge(status) and self.starts_first(pod)):
                yield Blocker(Cause.BUDGET, f"is under the disruption budget {key}, which allows no eviction")

    def _disk_blocker(self, pod: Pod) -> Blocker | None:
        """A disk that lies on the node, or one that another pod would keep attached to it."""
        cluster = self._cluster
        if pod.spec not in self._has_disks:
            self._has_disks[pod.spec] = any(exclusive_disks(pod, cluster))
        if not self._has_disks[pod.spec]:
            return None
        if claim := disk_of_node(pod, cluster):
            return Blocker(Cause.LOCAL_STORAGE, f"has a volume that no other node can reach (the claim {claim})")
        if pod.node not in self._disk_users:
            self._disk_users[pod.node] = defaultdict(list)
            for each in cluster.pods_on(pod.node):
                for disk in () if each.deleting else exclusive_disks(each, cluster):
                    self._disk_users[pod.node][disk].append(each)
        for disk in exclusive_disks(pod, cluster):
            for other in self._disk_users[pod.node][disk]:
                if other.uid != pod.uid:
                    return Blocker(Cause.SHARED_DISK, f"shares the ReadWriteOnce disk {disk} with {other.key}")
        return None

    # Where it may move

    def is_served(self, pod: Pod) -> bool:
        """Whether bursar will place its replacement."""
        return pod.spec.scheduler_name in self._settings.profiles

    def profile_of(self, pod: Pod) -> Profile:
        return self._settings.profiles.get(pod.spec.scheduler_name) or self._settings.default

    def replacement_of(self, pod: Pod) -> Pod:
        key = pod.spec, pod.owner, SIZED_BY_VPA in pod.annotations, pod.annotations.get(NEW_POD_REQUESTS)
        if key not in self._new_specs:
            self._new_specs[key] = with_template_size(pod, self._cluster).spec
        if self._new_specs[key] is not pod.spec:
            pod = dataclasses.replace(pod, spec=self._new_specs[key])
        return as_replacement(pod, self._cluster)

    def restrictions(self, pod: Pod) -> Iterator[tuple[Blocker, Mask]]:
        """Each rule, beyond the filters, on where the pod may move, with the nodes that meet it.

        Call it with the pod taken off the cluster. `pod.node` is the node that it leaves.
        """
        cluster = self._cluster
        origin = cluster.row_of[pod.node]
        for preference in self.profile_of(pod).preferences(self.replacement_of(pod), cluster):
            reason = f"{pod.key} fits only where it would go against {preference.name}"
            yield Blocker(Cause.PREFERENCE, reason), preference.met >= preference.met[origin]
        spot = cluster.index(NodeStates).spot
        if not spot[origin] and (blocker := self._spot_blocker(pod)):
            yield blocker, ~spot
        alike = cluster.index(AcceleratorModels).alike(pod)
        if alike is not None and not self._allowed(pod).other_accelerators:
            reason = f"{pod.key} fits only on another model of accelerator"
            yield Blocker(Cause.PREFERENCE, reason, "allow.otherAccelerators"), alike

    def _spot_blocker(self, pod: Pod) -> Blocker | None:
        if self.is_served(pod) and any(plugin.name == "SpotShare" for plugin in self.profile_of(pod).plugins):
            return None
        percent = spot_percentage(spot_choice(pod, self._cluster) or "")
        if percent == 0:
            return Blocker(Cause.PREFERENCE, f"{pod.key} fits only on spot nodes, which its annotation rules out")
        if percent or self._allowed(pod).spot:
            return None
        return Blocker(Cause.PREFERENCE, f"{pod.key} fits only on spot nodes, and runs on demand", "allow.spot")

    def _allowed(self, pod: Pod) -> Allow:
        """What the run or the pod's own policy allows."""
        if (name := pod.spec.scheduler_name) not in self._allows:
            rules = self.profile_of(pod).spec.rebalance
            self._allows[name] = self._settings.limits.allow | (rules.allow if rules else Allow())
        return self._allows[name]


def is_add_on(pod: Pod) -> bool:
    """A Deployment's pod that cannot be routed to bursar: one in kube-system, or bursar's own."""
    never_routed = is_never_routed(pod.namespace, pod.labels, own_namespace())
    return never_routed and pod.spec.scheduler_name == KUBE_SCHEDULER and _is_of_deployment(pod)


def _is_of_deployment(pod: Pod) -> bool:
    workload = workload_of(pod)
    return workload is not None and workload.kind == "Deployment"


def _likeness(pod: Pod) -> Hashable:
    """Pods that have the same are judged alike, wherever they are."""
    protected_since = pod.started if disruption.DO_NOT_DISRUPT in pod.annotations else 0
    return pod.spec, pod.owner, protected_since, tuple(pod.labels.items()), tuple(pod.annotations.items())


def _precedence(blocker: Blocker) -> tuple[bool, bool, bool]:
    """A setting is named only where nothing else would keep the pod for good."""
    return blocker.cause in _PASSING, blocker.cause is not Cause.OUT_OF_SCOPE, bool(blocker.setting)


def _named(blocker: Blocker, pod: Pod) -> Blocker:
    finishes = blocker.cause is not Cause.OUT_OF_SCOPE and disruption.runs_to_completion(pod)
    return Blocker(blocker.cause, f"{pod.key} {blocker.reason}", blocker.setting, blocker.kind, finishes)


def selects(selector: LabelSelector | None, labels: Labels) -> bool:
    return selector is None or Selector.parse(selector.model_dump(by_alias=True)).matches(labels)
