"""Which pods' required rules a move of VMs breaks. No I/O."""

import dataclasses
from collections.abc import Mapping

from bursar._engine.filtering import run_filters
from bursar._engine.profile import Profile
from bursar._vsphere.inventory import HOST_LABEL
from bursar.framework import Cluster, Pod

_FILTERS = ("NodeAffinity", "PodTopologySpread", "InterPodAffinity")


def broken_by(moves: Mapping[str, str], cluster: Cluster) -> dict[Pod, str]:
    """`moves` gives nodes their new hosts. The filters run on each pod before and after, to find new refusals."""
    moved = [cluster.nodes[name] for name in moves]
    hosts = {*moves.values(), *(node.labels[HOST_LABEL] for node in moved)}
    pods = [
        pod
        for node in cluster.nodes.values()
        if node.labels.get(HOST_LABEL) in hosts
        for pod in cluster.pods_on(node.name)
        if _minds_hosts(pod) and not pod.deleting and pod.uid not in cluster.nominees
    ]
    before = _complaints(pods, cluster)
    try:
        for node in moved:
            cluster.put_node(dataclasses.replace(node, labels={**node.labels, HOST_LABEL: moves[node.name]}))
        after = _complaints(pods, cluster)
    finally:
        for node in moved:
            cluster.put_node(node)
    return {pod: min(new) for pod in pods if (new := after[pod] - before[pod])}


def _minds_hosts(pod: Pod) -> bool:
    spec = pod.spec
    selectors = [spec.node_rules.selector, *(term.labels for term in spec.node_rules.required or ())]
    return (
        any(term.weight is None and term.topology_key == HOST_LABEL for term in spec.pod_terms)
        or any(spread.hard and spread.topology_key == HOST_LABEL for spread in spec.spread)
        or any(requirement.key == HOST_LABEL for selector in selectors for requirement in selector)
    )


def _complaints(pods: list[Pod], cluster: Cluster) -> dict[Pod, set[str]]:
    filters = [plugin for plugin in Profile().filters if plugin.name in _FILTERS]
    complaints = {}
    for pod in pods:
        with cluster.without([pod]):
            verdict = run_filters(filters, pod, cluster, cluster.named([pod.node]))
        complaints[pod] = {refusal.reason for refusals in verdict.refusals.values() for refusal in refusals}
    return complaints
