"""What a controller works with."""

from dataclasses import dataclass, field
from functools import cached_property

from bursar._cluster.informers import Informers
from bursar._kube.client import Client
from bursar._kube.outbox import Outbox
from bursar._operator.activity import Activity
from bursar._operator.interruptions import Interruptions
from bursar._operator.node_groups import NodeGroups
from bursar._operator.policies import Policies
from bursar._operator.prices import Prices
from bursar._operator.settings import Settings
from bursar._scheduler.queue import Queue
from bursar._servers.certificates import Certificates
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
    prices: Prices
    queue: Queue = field(default_factory=Queue)

    @cached_property
    def activity(self) -> Activity:
        return Activity(self.settings.namespace)

    @cached_property
    def certificates(self) -> Certificates:
        hosts = (host for host, _ in self.settings.listeners.values())
        return Certificates(self.settings.namespace, self.settings.tls_dir, hosts)

    @cached_property
    def interruptions(self) -> Interruptions:
        return Interruptions(self.client, self.settings.namespace)

    @cached_property
    def node_groups(self) -> NodeGroups:
        return NodeGroups(self.client, self.cluster, self.policies, self.prices)
