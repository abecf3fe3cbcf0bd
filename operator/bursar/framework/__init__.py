"""The interfaces that plugins are written against. What this module exports is bursar's whole public Python API.

A plugin is a class, registered under the entry-point group `bursar.plugins`. It does no I/O and judges all nodes at
once: it reads the cluster's columns, one row a node, and returns an array of the same length.
"""

from bursar._cluster.change import Change
from bursar._cluster.cluster import Cluster
from bursar._cluster.node import Node
from bursar._cluster.pod import Pod
from bursar._cluster.types import Mask
from bursar.framework._plugin import Args, Filter, Permit, Refusal, Reserve, Score, Scores, Unschedulable, Wait

__all__ = [
    "Args",
    "Change",
    "Cluster",
    "Filter",
    "Mask",
    "Node",
    "Permit",
    "Pod",
    "Refusal",
    "Reserve",
    "Score",
    "Scores",
    "Unschedulable",
    "Wait",
]
