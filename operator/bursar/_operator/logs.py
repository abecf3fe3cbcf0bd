"""Keeps the log short: a cause that makes every call fail is said once, and kopf speaks only when it matters."""

import asyncio
import logging
import re
import time
from typing import Any

log = logging.getLogger("bursar")

_QUIET_SECONDS = 300
_OUTAGE_QUIET_SECONDS = 30
_FORBIDDEN = re.compile(
    r'User "(?P<user>[^"]*)" cannot (?P<verb>\w+) resource "(?P<resource>[^"]+)" in API group "(?P<group>[^"]*)"'
)
_OUTAGE = re.compile("cannot reach the cluster|did not accept the credentials|Cannot renew the credentials")
_NOT_LEADER = "this replica is not the leader"


class _SaidOnce(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not logging.WARNING <= record.levelno < logging.CRITICAL:
            return True
        message = record.getMessage()
        if found := _FORBIDDEN.search(message):
            resource = f"{found['resource']} in the API group {found['group']}" if found["group"] else found["resource"]
            record.msg, record.args = f"Missing permission: {found['user']} cannot {found['verb']} {resource}", ()
            record.levelno, record.levelname, record.exc_info = logging.ERROR, "ERROR", None
            return self._is_news(record.msg, _QUIET_SECONDS)
        if found := _OUTAGE.search(message):
            return self._is_news(found[0], _OUTAGE_QUIET_SECONDS)
        return _NOT_LEADER not in message  # Losing the Lease has a line of its own.

    def _is_news(self, cause: str, seconds: float) -> bool:
        if time.monotonic() < self._quiet_until.get(cause, 0):
            return False
        self._quiet_until[cause] = time.monotonic() + seconds
        return True


class _FromKopf(logging.Handler):
    """bursar's own watches report an outage and a missing CRD, so kopf's accounts of them are dropped."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if _FORBIDDEN.search(message) or not message.startswith(("Request attempt", "Unresolved resources")):
            record.name = log.name
            log.handle(record)


def configure() -> None:
    log.addFilter(_SaidOnce())
    asyncio.get_running_loop().set_exception_handler(_log_lost_error)
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)
    if not log.isEnabledFor(logging.DEBUG):  # `kopf run --verbose` still shows the rest.
        kopf = logging.getLogger("kopf")
        kopf.setLevel(logging.WARNING)
        kopf.addHandler(_FromKopf())
        kopf.propagate = False


def _log_lost_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """kopf mutes asyncio's logger, which would hide a bug in a task or a callback."""
    if "exception" in context and ("handle" in context or isinstance(context.get("future"), asyncio.Task)):
        log.error("%s", context["message"], exc_info=context["exception"])
