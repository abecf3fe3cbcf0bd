"""The chains that a policy starts from."""

from typing import Any

# In kube-scheduler's order, which decides whose reason a node is counted under.
STANDARD_FILTERS = (
    "NodeUnschedulable",
    "NodeName",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
    "DynamicResources",
    "NodeDeclaredFeatures",
)
STANDARD_PERMITS = ("Gang",)

# One point of a preference that someone wrote down is worth more than all that the scores after it can give, and
# Availability's smallest step is worth more than price and default spread.
DEFAULT_SCORES: tuple[dict[str, Any], ...] = (
    {"name": "TaintToleration", "weight": 30_000},
    {"name": "NodeAffinity", "weight": 20_000},
    {"name": "InterPodAffinity", "weight": 20_000},
    {"name": "PodTopologySpread", "weight": 20_000, "args": {"defaultingType": "List"}},
    {"name": "DynamicResources", "weight": 20_000},
    {"name": "Availability", "weight": 150},
    {"name": "MarginalCost", "weight": 5},
    {"name": "ReplicaSpread", "weight": 1},
)
