"""What a duty works with."""

import asyncio
from dataclasses import dataclass, field

from bursar._kube.client import Client
from bursar._kube.outbox import Outbox
from bursar._operator.policies import Policies
from bursar._operator.settings import Settings
from bursar._view.view import View
from bursar.framework import Cluster


@dataclass(frozen=True)
class Context:
    """A duty is cancelled when this replica stops leading, and should then take its listeners away."""

    settings: Settings
    client: Client
    cluster: Cluster
    view: View
    outbox: Outbox
    policies: Policies
    reprice: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by the kopf timer each time that the pricing interval has passed."""
