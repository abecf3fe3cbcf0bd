"""Under cluster-autoscaler, a node is asked for with a pod that fits nothing but a new node of one group."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from bursar._api.policy import DEFAULT_SCHEDULER_NAME
from bursar._cluster.disruption import SAFE_TO_EVICT
from bursar._kube.client import Client
from bursar._kube.resources import PODS
from bursar._nodegroups.groups import NODE_GROUP_ANNOTATION, NodeGroup
from bursar._rebalance.launching.request import LAUNCH_LABEL, LaunchFailed, Requests, is_request
from bursar.framework import CPU, HOSTNAME, MEMORY, SPOT_CHOICE, Cluster, Json, Pod

_POLL_SECONDS, _MOST_POLLS = 0.05, 200
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# It holds its room once it is bound, and need never run, so no image is pulled.
_CONTAINER = {
    "name": "placeholder",
    "image": "bursar-placeholder",
    "imagePullPolicy": "Never",
    "securityContext": {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}


class Placeholders(Requests):
    def __init__(self, client: Client, cluster: Cluster, namespace: str) -> None:
        super().__init__(client)
        self._cluster, self._namespace = cluster, namespace

    async def ask(self, name: str, group: NodeGroup, pods: Sequence[Pod]) -> None:
        annotations = {
            NODE_GROUP_ANNOTATION: group.name,
            SAFE_TO_EVICT: "false",  # Keeps the node while others that it waits for are still booting.
            SPOT_CHOICE: "always" if group.template.is_spot else "never",
        }
        metadata = {"name": name, "labels": {LAUNCH_LABEL: "true"}, "annotations": annotations}
        body = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self._spec(group, pods)}
        await self._client.request("POST", PODS.path(namespace=self._namespace), body)

    async def node_for(self, name: str) -> str:
        if not (raw := await self._client.find(PODS, name, self._namespace)):
            raise LaunchFailed("its placeholder pod was deleted")
        return str(raw["spec"].get("nodeName") or "")

    async def open(self, name: str) -> None:
        raw = await self._if_there("DELETE", PODS.path(name, self._namespace))
        for _ in range(_MOST_POLLS):
            if raw and raw["metadata"].get("uid") in self._cluster.pods:
                await asyncio.sleep(_POLL_SECONDS)

    async def settle(self, name: str) -> None:
        """cluster-autoscaler removes a node that stays empty, unless the next plan has a use for it."""
        await self._if_there("DELETE", PODS.path(name, self._namespace))

    async def unsettled(self) -> list[str]:
        return [raw["metadata"]["name"] async for raw in self._client.items(PODS, self._namespace) if is_request(raw)]

    def _spec(self, group: NodeGroup, pods: Sequence[Pod]) -> Json:
        total = sum((Counter(pod.requests) for pod in pods), Counter[str]())
        requests = {name: f"{value}m" if name == CPU else str(value) for name, value in total.items()}
        limits = {name: value for name, value in requests.items() if name not in (CPU, MEMORY)}
        running = [name for name, node in self._cluster.nodes.items() if group.selector.items() <= node.labels.items()]
        elsewhere = [{"key": "metadata.name", "operator": "NotIn", "values": [name]} for name in running]
        alone = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {LAUNCH_LABEL: "true"}}}
        affinity: Json = {"podAntiAffinity": {_REQUIRED: [alone]}}
        if elsewhere:
            affinity["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": [{"matchFields": elsewhere}]}}
        return {
            "schedulerName": DEFAULT_SCHEDULER_NAME,
            "nodeSelector": dict(group.selector),
            "tolerations": [taint._asdict() for taint in group.template.taints],
            "affinity": affinity,
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0,
            "containers": [_CONTAINER | {"resources": {"requests": requests, "limits": limits}}],
        }
