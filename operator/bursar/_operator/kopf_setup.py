"""What it takes for kopf to keep up with a scheduler's load."""

import itertools
import logging
from typing import Any

import kopf

from bursar._kube.resources import PENDING_PODS


class _NoDiffBase(kopf.DiffBaseStorage):
    """The handlers never ask what changed, so kopf need not copy each pod to find out."""

    def build(self, body: kopf.Body, extra_fields: Any = None) -> Any:
        return None

    def fetch(self, body: kopf.Body) -> None:
        return None

    def store(self, body: kopf.Body, patch: kopf.Patch, essence: kopf.BodyEssence) -> None:
        return None


def configure(settings: kopf.OperatorSettings) -> None:
    settings.watching.field_selectors["v1", "pods"] = PENDING_PODS
    settings.watching.chunk_size = 500
    settings.watching.server_timeout = 30
    settings.watching.client_timeout = 40  # Exposes a watch that has gone silent.
    settings.queueing.idle_timeout = 0.05
    settings.networking.error_backoffs = itertools.repeat(1)  # Outlasts an API server's restart.
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.finalizer = "bursar.dev/finalizer"  # Or kopf would strip other operators' finalizers.
    settings.posting.enabled = False
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)


def drop_timer_finalizers() -> None:
    """A finalizer on a policy would hang an uninstall once the operator is gone. kopf has no public switch for it."""
    for handler in kopf.get_default_registry()._spawning.get_all_handlers():
        object.__setattr__(handler, "requires_finalizer", False)
