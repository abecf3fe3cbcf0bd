"""Background work that cannot die unseen."""

import asyncio
import logging
import os
from collections.abc import Coroutine
from typing import Any, NoReturn

from bursar._errors import BursarError

log = logging.getLogger("bursar")


def die(error: BaseException) -> NoReturn:
    """kopf has no way to end with a failure and one plain line."""
    log.critical("%s", error, exc_info=None if isinstance(error, BursarError) else error)
    logging.shutdown()
    os._exit(1)


class Tasks:
    """If one raises, the process ends and the standby takes over."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[None]:
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.wait(self._running)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            die(error)
