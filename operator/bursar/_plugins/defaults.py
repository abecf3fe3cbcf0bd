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

# One point of a preference that someone wrote down is worth more than all that price and default spread can give.
DEFAULT_SCORES: tuple[dict[str, Any], ...] = (
    {"name": "TaintToleration", "weight": 1500},
    {"name": "NodeAffinity", "weight": 1000},
    {"name": "InterPodAffinity", "weight": 1000},
    {"name": "PodTopologySpread", "weight": 1000, "args": {"defaultingType": "List"}},
    {"name": "MarginalCost", "weight": 5},
    {"name": "ReplicaSpread", "weight": 1},
)
