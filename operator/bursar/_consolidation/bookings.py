"""The room that an autoscaler keeps for pods that do not exist: those of ProvisioningRequests and CapacityBuffers."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from bursar._cluster.disruption import evictable_pods
from bursar._cluster.pod import PROVISIONING_REQUEST
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar.framework import Cluster, Mask, Pod, Taint

_REQUEST = "ProvisioningRequest"
_BUFFER = "CapacityBuffer"
_ENDED = ("Failed", "BookingExpired", "CapacityRevoked")
_BOOKED = Taint("bursar.dev/booked", "", "NoSchedule")
"""Only in a plan, and never written."""


class _Booking(NamedTuple):
    kind: str
    namespace: str
    name: str
    template: str
    pods: int
    is_provisioned: bool = True


def book_room(cluster: Cluster, profile: Profile) -> list[str]:
    """Nominates the pods, as the autoscaler does in its own simulation. Use it in a transaction. Returns notes."""
    notes = []
    consumers = [pod for pod in cluster.pods.values() if PROVISIONING_REQUEST in pod.annotations]
    of_requests = {pod.node for pod in consumers}
    for number, booking in enumerate(_bookings(cluster, consumers)):
        named = f"the {booking.kind} {booking.namespace}/{booking.name}"
        if f"{booking.namespace}/{booking.template}" not in cluster.objects["PodTemplate"]:
            notes.append(f"No room is kept for {named}, whose PodTemplate {booking.template} was not found.")
            continue
        nodes = _nominate(booking, number, cluster, profile)
        notes.append(f"Room for {len(nodes):,} of {booking.pods:,} pod(s) is kept for {named}.")
        if booking.kind == _REQUEST:
            of_requests.update(nodes)
    # A pod that moved there would keep the node after the request's own pods have ended.
    for name in of_requests & cluster.nodes.keys():
        node = cluster.nodes[name]
        cluster.put_node(dataclasses.replace(node, taints=(*node.taints, _BOOKED)))
    return notes


def _bookings(cluster: Cluster, consumers: list[Pod]) -> Iterator[_Booking]:
    started = Counter(f"{pod.namespace}/{pod.annotations[PROVISIONING_REQUEST]}" for pod in consumers)
    for key, raw in sorted(cluster.objects[_REQUEST].items()):
        namespace, _, name = key.partition("/")
        true = {each["type"] for each in raw.get("status", {}).get("conditions") or () if each["status"] == "True"}
        pod_sets = raw.get("spec", {}).get("podSets", ())
        if true.isdisjoint(_ENDED) and started[key] < sum(each["count"] for each in pod_sets):
            for each in pod_sets:
                template = each["podTemplateRef"]["name"]
                yield _Booking(_REQUEST, namespace, name, template, each["count"], "Provisioned" in true)
    for key, raw in sorted(cluster.objects[_BUFFER].items()):
        namespace, _, name = key.partition("/")
        status = raw.get("status", {})
        if status.get("replicas") and status.get("podTemplateRef"):
            yield _Booking(_BUFFER, namespace, name, status["podTemplateRef"]["name"], status["replicas"])


def _nominate(booking: _Booking, number: int, cluster: Cluster, profile: Profile) -> list[str]:
    """Returns the node of each pod that has found room. `number` tells apart pod sets that share a template."""
    template = cluster.objects["PodTemplate"][f"{booking.namespace}/{booking.template}"]["template"]
    name = f"{booking.name} ({booking.kind})"
    metadata = template.get("metadata", {}) | {"namespace": booking.namespace, "name": name}
    model = Pod.parse({"metadata": metadata, "spec": template["spec"]})
    # The nodes that were launched for a request are empty. A buffer takes any free room.
    first = _empty_nodes(cluster) if booking.kind == _REQUEST else None
    nodes: list[str] = []
    while len(nodes) < booking.pods:
        pod = dataclasses.replace(model, uid=f"{model.key}/{number}/{len(nodes)}")
        node = decide(profile, pod, cluster, among=first).node
        if node:
            cluster.put_pod(dataclasses.replace(pod, node=node.name), nominated=True)
            nodes.append(node.name)
        elif first is not None and booking.is_provisioned:
            first = None
        else:
            break
    return nodes


def _empty_nodes(cluster: Cluster) -> Mask:
    return cluster.named(name for name in cluster.nodes if not evictable_pods(name, cluster))
