"""Why a pod may not move, or a node may not go."""

import enum
from typing import NamedTuple


class Cause(enum.Enum):
    """Each value is the word that JSON has for it."""

    # Of a pod.
    PROTECTED = "Protected"
    NO_CONTROLLER = "NoController"
    LOCAL_STORAGE = "LocalStorage"
    SHARED_DISK = "SharedDisk"
    SINGLE_REPLICA = "SingleReplica"
    CONTROLLER = "Controller"
    GANG = "Gang"
    OTHER_SCHEDULER = "OtherScheduler"
    EXTENDER = "Extender"
    BUDGET = "DisruptionBudget"
    UNSETTLED = "WorkloadUnsettled"
    OUT_OF_SCOPE = "OutOfScope"
    BACKOFF = "Backoff"
    # Of a node.
    NEVER_REMOVED = "NeverRemoved"
    NOT_IN_SERVICE = "NotInService"
    NO_PRICE = "NoPrice"
    SUSPECT_PRICE = "SuspectPrice"
    NODE_POOL = "NodePool"
    MINIMUM_SIZE = "MinimumSize"
    # Found by the planner.
    NO_ROOM = "NoRoom"
    PREFERENCE = "Preference"
    SMALL_SAVING = "SmallSaving"
    MOVE_LIMIT = "MoveLimit"
    SPEND_LIMIT = "SpendLimit"
    SEARCH_LIMIT = "SearchLimit"
    # Found by the executor.
    GIVEN_UP = "GivenUp"


class Blocker(NamedTuple):
    cause: Cause
    reason: str
    """For people. It completes "the node stays: ...", and starts with the pod's name if a pod is the cause."""
    setting: str = ""
    """The one field under `spec.rebalance` that lifts it, such as `allow.localStorage`. Empty if none does."""
    kind: str = ""
    """The kind of controller to list, if the setting is `allow.controllers`."""
    finishes: bool = False
    """Whether the cause is a pod that runs to completion, and so will leave by itself."""

    def __str__(self) -> str:
        return self.reason
