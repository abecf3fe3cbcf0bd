"""Which nodes satisfy a selector, a node affinity or a pod's tolerations."""

from collections.abc import Iterable

import numpy as np

from bursar._cluster.cluster import Cluster
from bursar._cluster.constraints import NodeRules, NodeTerm
from bursar._cluster.selectors import Requirement, Selector
from bursar._cluster.spec import Spec
from bursar._cluster.types import Ints, Mask

HARD_EFFECTS = ("NoSchedule", "NoExecute")


def matching_selector(cluster: Cluster, selector: Selector) -> Mask:
    mask = cluster.present.copy()
    for requirement in selector:
        mask &= _meeting(cluster, requirement)
    return mask


def matching_term(cluster: Cluster, term: NodeTerm) -> Mask:
    if not term.labels and not term.fields:
        return np.zeros(cluster.size, np.bool_)
    mask = matching_selector(cluster, term.labels)
    for field in term.fields:  # The API server allows only metadata.name here, with In or NotIn.
        named = cluster.named(field.values)
        mask &= named if field.operator == "In" else ~named
    return mask


def matching_any_term(cluster: Cluster, terms: Iterable[NodeTerm]) -> Mask:
    mask = np.zeros(cluster.size, np.bool_)
    for term in terms:
        mask |= matching_term(cluster, term)
    return mask


def matching_rules(cluster: Cluster, rules: NodeRules) -> Mask:
    """The nodes that a nodeSelector and a required node affinity allow."""

    def compute() -> Mask:
        mask = matching_selector(cluster, rules.selector)
        return mask if rules.required is None else mask & matching_any_term(cluster, rules.required)

    return cluster.memo(("rules", rules.selector, rules.required), compute)


def untolerated(cluster: Cluster, spec: Spec, effects: tuple[str, ...] = HARD_EFFECTS) -> Ints:
    """How many of each node's taints with these effects the pod does not tolerate."""
    return cluster.memo(
        ("taints", spec.tolerations, effects),
        lambda: cluster.taints.map(
            lambda taints: sum(taint.effect in effects and not spec.tolerates(taint) for taint in taints or ())
        ),
    )


def _meeting(cluster: Cluster, requirement: Requirement) -> Mask:
    domains = cluster.label(requirement.key)
    match requirement.operator:
        case "In":
            return domains.among(requirement.values)
        case "NotIn":
            return ~domains.among(requirement.values)
        case "Exists":
            return domains.has
        case "DoesNotExist":
            return ~domains.has
    return domains.map(requirement.accepts)
