"""The executor's only source of time, so that a test can step it."""

import asyncio
import time


class Clock:
    def now(self) -> float:
        """Seconds since the epoch, for what is stored."""
        return time.time()

    def monotonic(self) -> float:
        """For deadlines."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
