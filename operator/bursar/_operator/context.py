"""What a controller works with."""

import asyncio
from dataclasses import dataclass, field

from bursar._cluster.informers import Informers
from bursar._kube.client import Client
from bursar._kube.outbox import Outbox
from bursar._operator.policies import Policies
from bursar._operator.settings import Settings
from bursar.framework import Cluster


@dataclass(frozen=True)
class Context:
    """A controller is cancelled when this replica stops leading, and should then take its listeners away."""

    settings: Settings
    client: Client
    cluster: Cluster
    informers: Informers
    outbox: Outbox
    policies: Policies
    reprice: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by the kopf timer each time that the pricing interval has passed."""
