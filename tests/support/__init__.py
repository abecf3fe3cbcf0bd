"""What tests share. The fixtures are in tests/conftest.py."""

from pathlib import Path

from tests.support.objects import controller, namespace, node, pod, policy, priority_class, replica
from tests.support.waiting import consistently, eventually

ROOT = Path(__file__).parents[2]

__all__ = [
    "ROOT",
    "consistently",
    "controller",
    "eventually",
    "namespace",
    "node",
    "pod",
    "policy",
    "priority_class",
    "replica",
]
