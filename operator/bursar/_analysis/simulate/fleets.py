"""The ways in which nodes come and go."""

import enum

from bursar._nodegroups.groups import CLUSTER_AUTOSCALER, KARPENTER


class Fleet(enum.StrEnum):
    AUTOSCALED = "autoscaled"
    """The scheduler sees the running nodes. Another is started only for a pod that fits none of them."""
    STANDBY = "standby"
    """The scheduler sees every node, running or not."""
    CLUSTER_AUTOSCALER = CLUSTER_AUTOSCALER
    KARPENTER = KARPENTER

    @property
    def evicts(self) -> bool:
        """Whether its autoscaler drains nodes, or removes only those that are empty."""
        return self in (Fleet.CLUSTER_AUTOSCALER, Fleet.KARPENTER)
