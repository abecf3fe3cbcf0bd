"""Schedules the pods that an extender is interested in, beside the serial loop."""

from typing import TYPE_CHECKING

from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._scheduler.queue import Entry

if TYPE_CHECKING:
    from bursar._scheduler.scheduler import Scheduler


class Consulting:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler

    def takes(self, entry: Entry, profile: Profile, began: float) -> bool:
        """True if it has taken over the attempt."""
        if profile.spec.extenders:
            raise BursarError("extenders are not supported yet")
        return False

    async def run(self) -> None:
        """Runs for as long as this replica leads."""
