"""The things that happen in a cluster and may let a waiting pod in."""

import enum

from bursar._cluster.objects import DEPLOYMENT, QUOTA, SIZING, UNREADABLE


class Change(enum.IntFlag):
    NONE = 0
    NODE_ADDED = enum.auto()
    NODE_CHANGED = enum.auto()
    NODE_REMOVED = enum.auto()
    POD_ADDED = enum.auto()
    POD_CHANGED = enum.auto()
    """A placed pod was relabelled or resized, or began to terminate."""
    POD_REMOVED = enum.auto()
    NAMESPACE = enum.auto()
    STORAGE = enum.auto()
    OTHER = enum.auto()
    """Any other kind: workloads, budgets, pod groups, node metrics."""
    DEVICES = enum.auto()
    """A ResourceSlice, a ResourceClaim or a DeviceTaintRule."""
    DEVICE_CLASS = enum.auto()
    ANY = (1 << 11) - 1


_STORAGE_KINDS = ("PersistentVolume", "StorageClass", "CSI", "VolumeAttachment")


def change_of(kind: str) -> Change:
    if kind == "Namespace":
        return Change.NAMESPACE
    if kind in (DEPLOYMENT, QUOTA, *SIZING):  # They bear on moves and sizes, and on no pod that waits.
        return Change.NONE
    if kind == UNREADABLE:  # Whatever waited for a list may go on.
        return Change.OTHER | Change.DEVICES
    if kind.startswith(("Resource", "Device")):
        return Change.DEVICE_CLASS if kind == "DeviceClass" else Change.DEVICES
    return Change.STORAGE if kind.startswith(_STORAGE_KINDS) else Change.OTHER
