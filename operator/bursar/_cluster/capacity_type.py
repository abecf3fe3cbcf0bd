"""Telling spot nodes from on-demand ones."""

from bursar._cluster.types import Labels

_SPOT_LABELS = {
    "eks.amazonaws.com/capacityType": "spot",
    "karpenter.sh/capacity-type": "spot",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}


def is_spot(labels: Labels) -> bool:
    return any(labels.get(key, "").lower() == value for key, value in _SPOT_LABELS.items())
