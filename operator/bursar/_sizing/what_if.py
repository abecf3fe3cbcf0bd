"""The cluster as it would be with the advised requests."""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping

from bursar._cluster.cluster import Cluster
from bursar._cluster.pod import Pod
from bursar._cluster.sizes import quantity
from bursar._cluster.spec import Spec
from bursar._cluster.types import Json
from bursar._cluster.workloads import controller_of
from bursar._sizing.advice import ContainerAdvice

_ByContainer = Mapping[str, Mapping[str, int]]


def resized(cluster: Cluster, advice: Iterable[ContainerAdvice]) -> Cluster:
    """A copy. The templates change too, so that a pod that moves keeps its new size."""
    sizes: dict[str, dict[str, dict[str, int]]] = defaultdict(dict)
    for each in advice:
        for pod in each.pods if each.advised else ():
            sizes[pod.uid][each.key.container] = each.advised
    after = cluster.copier()()
    done = set()
    for pod in cluster.pods.values():
        if pod.uid not in sizes:
            continue
        after.put_pod(_with_sizes(pod, sizes[pod.uid]), nominated=pod.uid in cluster.nominees)
        if pod.owner and (pod.namespace, pod.owner) not in done and (controller := controller_of(pod, cluster)):
            done.add((pod.namespace, pod.owner))
            controller = copy.deepcopy(controller)
            _set_requests(controller["spec"].get("template", {}).get("spec", {}), sizes[pod.uid])
            after.put_object(pod.owner.kind, controller)
    return after


def _with_sizes(pod: Pod, sizes: _ByContainer) -> Pod:
    spec = pod.spec.raw
    _set_requests(spec, sizes)
    return dataclasses.replace(pod, spec=Spec.parse(spec, {}, pod.namespace))


def _set_requests(spec: Json, sizes: _ByContainer) -> None:
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        if size := sizes.get(container.get("name")):
            resources = container.get("resources") or {}
            requests = {resource: quantity(resource, value) for resource, value in size.items()}
            container["resources"] = resources | {"requests": (resources.get("requests") or {}) | requests}
