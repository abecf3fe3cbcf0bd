"""The autoscalers that a replay can run under."""

import enum

from bursar._nodegroups.groups import CLUSTER_AUTOSCALER, KARPENTER


class Fleet(enum.StrEnum):
    CLUSTER_AUTOSCALER = CLUSTER_AUTOSCALER
    KARPENTER = KARPENTER
