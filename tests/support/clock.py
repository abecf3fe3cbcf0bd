"""An event loop whose clock a test steps, so that timers fire without waiting."""

import asyncio
import time


class SteppedClock:
    """Create it inside the loop. It stands still between steps."""

    def __init__(self, monkeypatch):
        self.now = time.monotonic()
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    async def step(self, seconds):
        self.now += seconds
        for _ in range(5):
            await asyncio.sleep(0)
