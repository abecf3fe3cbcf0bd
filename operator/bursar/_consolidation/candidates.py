"""May this pod move, and may this node go? The planner and the executor both ask here."""

from collections.abc import Iterator, Sequence

from bursar._cluster.blockers import Blocker, Cause
from bursar._consolidation.settings import Settings
from bursar._engine.profile import Profile
from bursar._rebalance.movable import Movable, no_worse, replacement_of
from bursar.framework import Cluster, Mask, Node, Pod


class Candidates:
    """Judges workloads and pools as they were when first asked: make a new one after the cluster has changed."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster, self._settings = cluster, settings
        self._old = Movable(cluster, settings.profiles, settings.limits)

    def node_blocker(self, node: Node) -> Blocker | None:
        """What would keep the node even if its pods had moved."""
        reason = self._old.why_node_stays(node)
        return Blocker(Cause.NEVER_REMOVED, reason) if reason else None

    def pod_blocker(self, pod: Pod) -> Blocker | None:
        """What keeps the pod from moving now. A lasting cause comes before DisruptionBudget and WorkloadUnsettled."""
        reason = self._old.why_it_stays_now(pod)
        return Blocker(Cause.PROTECTED, f"{pod.key} {reason}") if reason else None

    def blockers(self, node: Node) -> Iterator[Blocker]:
        """The node's own, and then one for each pod that keeps it. Lazy, since most callers need only the first."""
        pods: Sequence[Pod] = [p for p in self._cluster.pods_on(node.name) if not p.is_daemon and not p.deleting]
        yield from filter(None, [self.node_blocker(node)])
        yield from filter(None, map(self.pod_blocker, pods))

    def starts_first(self, pod: Pod) -> bool:
        """Whether its replacement may run beside it."""
        return False

    def profile_of(self, pod: Pod) -> Profile:
        return self._settings.profiles.get(pod.spec.scheduler_name) or self._settings.default

    def replacement_of(self, pod: Pod) -> Pod:
        return replacement_of(pod, self._cluster)

    def in_service(self) -> Mask:
        """The nodes that any pod may be moved to, as the cluster is now."""
        return self._cluster.present & ~self._cluster.unschedulable

    def restrictions(self, pod: Pod) -> Iterator[tuple[Blocker, Mask]]:
        """Each rule, beyond the filters, on where the pod may move, with the nodes that meet it.

        Call it with the pod taken off the cluster. `pod.node` is the node that it leaves.
        """
        for name, nodes in no_worse(self.profile_of(pod), self.replacement_of(pod), pod.node, self._cluster):
            yield Blocker(Cause.PREFERENCE, f"{pod.key} fits only where it would go against {name}"), nodes
