"""The executor's only source of time, so that a test can step it."""

import asyncio
import time
from collections.abc import Callable

POLL_SECONDS = 0.05
"""For what the watches show."""
ASK_SECONDS = 0.5
"""For what takes a call to the API server."""


class Clock:
    def now(self) -> float:
        """Seconds since the epoch, for what is stored."""
        return time.time()

    def monotonic(self) -> float:
        """For deadlines."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def until(self, holds: Callable[[], object], timeout: float, every: float = POLL_SECONDS) -> bool:
        """False if the time ran out first."""
        deadline = self.monotonic() + timeout
        while not holds():
            if self.monotonic() > deadline:
                return False
            await self.sleep(every)
        return True
