"""Takes a pod out of its ReplicaSet, which then starts a replacement beside it; and puts it back.

The pod keeps the labels that its Service and its budget select, and stays owned, so that it goes with its Deployment.
Once it is back, the ReplicaSet has one pod too many, and deletes one that is not Ready before one that is.
"""

from collections.abc import AsyncIterator

from bursar._cluster.workloads import TEMPLATE_HASH
from bursar._kube.client import Client
from bursar._kube.resources import PODS
from bursar._rebalance.api import edit
from bursar.framework import Json, Pod

RELEASED_LABEL = "bursar.dev/pod-template-hash"
"""Has the hash while the pod is outside its ReplicaSet, so that anyone can find the pod and put it back."""


async def release(client: Client, pod: Pod) -> bool:
    """False if the pod is gone, or is no longer its ReplicaSet's."""

    def patch_for(raw: Json) -> Json | None:
        now = Pod.parse(raw)
        if (now.uid, now.owner) != (pod.uid, pod.owner) or now.deleting or TEMPLATE_HASH not in now.labels:
            return None
        owners = [each | {"controller": False} for each in raw["metadata"]["ownerReferences"]]
        return {"metadata": {"labels": release_labels(now), "ownerReferences": owners}}

    return await edit(client, PODS, pod.name, pod.namespace, patch_for)


def release_labels(pod: Pod) -> Json:
    return {TEMPLATE_HASH: None, RELEASED_LABEL: pod.labels.get(TEMPLATE_HASH)}


async def put_back(client: Client, name: str, namespace: str) -> bool:
    """False if the pod was not released."""
    return await edit(client, PODS, name, namespace, put_back_patch)


def put_back_patch(raw: Json) -> Json | None:
    meta = raw["metadata"]
    revision = (meta.get("labels") or {}).get(RELEASED_LABEL)
    if revision is None or meta.get("deletionTimestamp"):
        return None
    metadata: Json = {"labels": {TEMPLATE_HASH: revision, RELEASED_LABEL: None}}
    owners = meta.get("ownerReferences") or ()
    if owners and not any(each.get("controller") for each in owners):
        # The ReplicaSet would adopt it anyway. This way, the pod is at no moment an orphan that looks whole.
        metadata["ownerReferences"] = [
            each | {"controller": each["kind"] == "ReplicaSet" and each["name"].endswith(revision)} for each in owners
        ]
    return {"metadata": metadata}


def is_released(pod: Pod) -> bool:
    return RELEASED_LABEL in pod.labels and not pod.deleting


async def released_pods(client: Client, namespace: str = "") -> AsyncIterator[Json]:
    async for page in client.pages(PODS, namespace, labels=RELEASED_LABEL):
        for raw in page["items"] or ():
            yield raw
