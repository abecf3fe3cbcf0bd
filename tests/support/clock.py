"""Clocks that a test steps, so that timers fire without waiting."""

import asyncio
import contextlib
import time

from bursar._rebalance.clock import Clock
from tests.support.waiting import eventually


class SteppedClock:
    """Create it inside the loop. It stands still between steps."""

    def __init__(self, monkeypatch):
        self.now = time.monotonic()
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    async def step(self, seconds):
        self.now += seconds
        for _ in range(5):
            await asyncio.sleep(0)


class HeldClock(Clock):
    """For the executor. Its polls go on, but no deadline passes until the test steps it."""

    def __init__(self):
        self._stepped = 0.0

    def now(self):
        return time.time() + self._stepped

    def monotonic(self):
        return 1 + self._stepped

    async def sleep(self, seconds):
        await asyncio.sleep(min(seconds, 0.05))

    def step(self, seconds):
        self._stepped += seconds

    def step_until(self, check, seconds):
        """Steps again if the wait that is to run out had not begun yet."""
        for _ in range(30):
            self.step(seconds)
            with contextlib.suppress(AssertionError):
                return eventually(check, timeout=1)
        raise AssertionError("stepping the clock had no effect")
