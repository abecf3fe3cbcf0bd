"""Schedules the members of a gang together."""

from typing import TYPE_CHECKING

from bursar._engine.profile import Profile
from bursar._scheduler.queue import Entry

if TYPE_CHECKING:
    from bursar._scheduler.scheduler import Scheduler


class Gangs:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler

    def takes(self, entry: Entry, profile: Profile, began: float) -> bool:
        """True if it has taken over the attempt."""
        return False

    async def run(self) -> None:
        """Runs for as long as this replica leads."""
