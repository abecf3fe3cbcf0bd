"""vCenter's VMs and hosts, and which VM each node is. No I/O."""

import hashlib
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bursar.framework import Node

HOST_LABEL = "alpha.cna.vmware.com/host"

_PROVIDER = "vsphere://"
_LONGEST_LABEL = 63


class Vm(NamedTuple):
    id: str
    name: str = ""
    uuid: str = ""
    host: str = ""
    """The host's id."""
    running: bool = True
    template: bool = False


class Host(NamedTuple):
    id: str
    name: str = ""
    cluster: str = ""
    """The id of its DRS cluster; empty for a host that stands alone."""


class Placement(NamedTuple):
    vm: str
    host: Host

    @property
    def label(self) -> str:
        """The host's name; if that is no label value, made into one that is still its own."""
        name = self.host.name
        value = re.sub(r"[^-\w.]", "-", name, flags=re.ASCII).strip("-_.")
        if value == name and len(name) <= _LONGEST_LABEL:
            return name
        return f"{value[: _LONGEST_LABEL - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}".lstrip("-")


@dataclass
class Inventory:
    vms: dict[str, Vm] = field(default_factory=dict)
    hosts: dict[str, Host] = field(default_factory=dict)

    def place(self, nodes: Iterable[Node]) -> dict[str, Placement]:
        """By node name. A node that could be any of several VMs is left out: a guess could put replicas together."""
        filed: defaultdict[str | uuid.UUID, list[Vm]] = defaultdict(list)
        for vm in self.vms.values():
            if not vm.template:
                filed[vm.name.lower()].append(vm)
                if bios := _uuid(vm.uuid):
                    filed[bios].append(vm)
        placements = {}
        for node in nodes:
            found = next((filed[key] for key in _keys(node) if key in filed), [])
            # A clone may keep the UUID of its original, and two folders may hold the same name.
            found = [vm for vm in found if vm.running] or found
            found = [vm for vm in found if vm.name.lower() in _names(node)] or found
            if len(found) == 1 and (host := self.hosts.get(found[0].host)) and host.name:
                placements[node.name] = Placement(found[0].id, host)
        return placements


def _keys(node: Node) -> Iterator[str | uuid.UUID]:
    """What a node's VM may be filed under, the surest first."""
    if node.provider_id.lower().startswith(_PROVIDER) and (bios := _uuid(node.provider_id.rpartition("/")[2])):
        yield bios
    if system := _uuid(node.system_uuid):
        yield system
        yield uuid.UUID(bytes=system.bytes_le)
    yield from _names(node)


def _names(node: Node) -> tuple[str, str]:
    return node.name, node.name.partition(".")[0]


def _uuid(text: str) -> uuid.UUID | None:
    try:
        return uuid.UUID(text.strip())
    except ValueError:
        return None
