"""Under Karpenter, a node is asked for with a NodeClaim in the user's pool, made as Karpenter makes its own."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence

from bursar._cluster.disruption import DO_NOT_DISRUPT
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import NODES, OPTIONAL, PODS
from bursar._nodegroups.discovery.karpenter import NODE_POOL, is_chosen
from bursar._nodegroups.groups import NodeGroup
from bursar._rebalance.launching.request import LAUNCH_LABEL, LaunchFailed, Requests, is_request, is_true
from bursar._rebalance.marks import read
from bursar.framework import Json, Pod, Requirement, amount

(_CLAIMS,), (_POOLS,) = OPTIONAL["NodeClaim"], OPTIONAL["NodePool"]
_HASH = "karpenter.sh/nodepool-hash"
_CORDON_SECONDS = 1


class Claims(Requests):
    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._pools: dict[str, Json] = {}
        """As they were before this run's first claim."""
        self._asked: defaultdict[str, Counter[str]] = defaultdict(Counter)

    async def ask(self, name: str, group: NodeGroup, pods: Sequence[Pod]) -> None:
        if not (pool := self._pools.get(group.pool) or await read(self._client, _POOLS, group.pool)):
            raise LaunchFailed(f"the NodePool {group.pool} is gone")
        self._pools[group.pool] = pool
        # Karpenter does not check a pool's limits for a claim that it did not make.
        asked, used = self._asked[group.pool], (pool.get("status") or {}).get("resources") or {}
        asked.update(group.template.capacity)
        for resource, most in (pool["spec"].get("limits") or {}).items():
            if asked[resource] and amount(resource, used.get(resource, 0)) + asked[resource] > amount(resource, most):
                raise LaunchFailed(f"it would pass the limit on {resource} of the NodePool {group.pool}")
        await self._client.request("POST", _CLAIMS.path(), _claim(name, group, pool))

    async def node_for(self, name: str) -> str:
        claim = await read(self._client, _CLAIMS, name)
        if not claim or claim["metadata"].get("deletionTimestamp"):
            raise LaunchFailed("its NodeClaim was deleted, as Karpenter does when the cloud has no capacity")
        return str(claim.get("status", {}).get("nodeName", "")) if is_true(claim, "Initialized") else ""

    async def open(self, name: str) -> None:
        """The node stays protected until it has been filled."""

    async def settle(self, name: str) -> None:
        claim = await read(self._client, _CLAIMS, name)
        if not claim or not is_request(claim):
            return
        node = (claim.get("status") or {}).get("nodeName")
        if node and not await self._is_in_use(node):
            # Deleting a claim evicts its pods whatever the budgets, so none may be on its way there.
            await self._if_there("PATCH", NODES.path(node), {"spec": {"unschedulable": True}})
            await asyncio.sleep(_CORDON_SECONDS)
        if not node or not await self._is_in_use(node):
            await self._if_there("DELETE", _CLAIMS.path(name))
            return
        pool = await read(self._client, _POOLS, claim["metadata"]["labels"][NODE_POOL]) or {}
        theirs = _template_metadata(pool, "annotations").get(DO_NOT_DISRUPT)
        metadata = {"labels": {LAUNCH_LABEL: None}, "annotations": {DO_NOT_DISRUPT: theirs}}
        # Karpenter copied both to the node, where alone the annotation counts. The claim's label goes last.
        await self._if_there("PATCH", NODES.path(node), {"metadata": metadata, "spec": {"unschedulable": None}})
        await self._if_there("PATCH", _CLAIMS.path(name), {"metadata": metadata})

    async def unsettled(self) -> list[str]:
        try:
            return [raw["metadata"]["name"] async for raw in self._client.items(_CLAIMS) if is_request(raw)]
        except ApiError as error:
            if error.status != 404:
                raise
            return []

    async def _is_in_use(self, node: str) -> bool:
        pods = self._client.items(PODS, fields=f"spec.nodeName={node}")
        return bool([raw async for raw in pods if not Pod.parse(raw).is_daemon])


def _template_metadata(pool: Json, key: str) -> Json:
    return (pool.get("spec", {}).get("template", {}).get("metadata") or {}).get(key) or {}


def _claim(name: str, group: NodeGroup, pool: Json) -> Json:
    meta, spec = pool["metadata"], pool["spec"]["template"]["spec"]
    requirements, node_class = spec.get("requirements") or (), spec["nodeClassRef"]
    labels = {
        # Without a value for each of the pool's own keys, the claim would count as drifted.
        **{
            each.key: group.template.labels.get(each.key) or min(each.values)
            for each in map(Requirement.parse, requirements)
            if is_chosen(each)
        },
        **_template_metadata(pool, "labels"),
        NODE_POOL: meta["name"],
        f"{node_class['group']}/{node_class['kind'].lower()}": node_class["name"],
        LAUNCH_LABEL: "true",
    }
    hashes = {key: value for key, value in (meta.get("annotations") or {}).items() if key.startswith(_HASH)}
    kept = [
        {k: v for k, v in each.items() if k != "minValues"}
        for each in requirements
        if each["key"] not in group.selector
    ]
    narrowed = [{"key": key, "operator": "In", "values": [value]} for key, value in group.selector.items()]
    return {
        "apiVersion": _CLAIMS.api_version,
        "kind": _CLAIMS.kind,
        "metadata": {
            "name": name,
            "labels": labels,
            "annotations": {**_template_metadata(pool, "annotations"), **hashes, DO_NOT_DISRUPT: "true"},
            "ownerReferences": [
                {"apiVersion": _POOLS.api_version, "kind": _POOLS.kind, "name": meta["name"], "uid": meta["uid"]}
            ],
        },
        "spec": spec | {"requirements": [*kept, *narrowed]},
    }
