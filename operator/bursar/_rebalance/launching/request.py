"""What the two ways of asking for a node have in common."""

import abc
from collections.abc import Sequence

from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._nodegroups.groups import NodeGroup
from bursar.framework import Json, Pod

LAUNCH_LABEL = "bursar.dev/launch"
"""On each placeholder pod and NodeClaim, until its launch has been settled."""


class LaunchFailed(BursarError):
    pass


class Requests(abc.ABC):
    """Each request is an object in the API server, so that anyone can settle those of a run that was killed."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @abc.abstractmethod
    async def ask(self, name: str, group: NodeGroup, pods: Sequence[Pod]) -> None:
        """For one node that will hold these pods."""

    @abc.abstractmethod
    async def node_for(self, name: str) -> str:
        """Empty while there is none. Raises LaunchFailed if none will come."""

    @abc.abstractmethod
    async def open(self, name: str) -> None:
        """The pods are about to move to its node."""

    @abc.abstractmethod
    async def settle(self, name: str) -> None:
        """Leaves the node to the autoscaler if it is in use, and otherwise gives it up."""

    @abc.abstractmethod
    async def unsettled(self) -> list[str]:
        pass

    async def _if_there(self, method: str, path: str, body: Json | None = None) -> Json | None:
        try:
            return await (
                self._client.patch(path, body or {}) if method == "PATCH" else self._client.request(method, path)
            )
        except ApiError as error:
            if error.status != 404:
                raise
            return None


def is_request(raw: Json) -> bool:
    meta = raw["metadata"]
    return LAUNCH_LABEL in (meta.get("labels") or {}) and not meta.get("deletionTimestamp")


def is_true(raw: Json, condition: str) -> bool:
    conditions = (raw.get("status") or {}).get("conditions") or ()
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)
