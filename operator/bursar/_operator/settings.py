"""The BURSAR_* variables."""

import os
from dataclasses import dataclass
from typing import Self

from bursar._errors import BursarError


@dataclass(frozen=True)
class Settings:
    http_host: str
    http_port: int
    http_address_given: bool
    namespace: str
    """Where price tables and Secrets are read."""

    @classmethod
    def from_environment(cls) -> Self:
        given = os.environ.get("BURSAR_HTTP_ADDRESS", "")
        if not (address := host_and_port(given or "127.0.0.1:8080")):
            raise BursarError(f"BURSAR_HTTP_ADDRESS is {given!r}; write it as HOST:PORT, such as 127.0.0.1:8080")
        return cls(*address, bool(given), os.environ.get("BURSAR_NAMESPACE") or "bursar-system")


def host_and_port(text: str) -> tuple[str, int] | None:
    """Where to listen. As in Go, `:8080` means every address."""
    host, colon, port = text.strip().rpartition(":")
    if not colon or not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        return None
    return host.strip("[]") or "0.0.0.0", int(port)
